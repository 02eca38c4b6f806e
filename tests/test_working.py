"""--explain: every printed equation is read back and worked again."""

import math
import re
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction

import numpy as np
import pytest
from support import CONFIGS, SENTENCE, cli, random_problem

NUMBER = r"\d+(?:\.\d+)?"
FUNCTIONS = {name: getattr(math, name) for name in ("exp", "tanh", "cos", "sin", "sqrt")}


def equations(*arguments, stdin=""):
    """Each chain as (form, relation, form), without its label."""
    outcome = cli("run", "--explain", "--full", *arguments, stdin=stdin, COLUMNS="100000")
    assert outcome.status == 0, outcome.err
    for line in outcome.out.splitlines():
        if line.startswith("  "):
            parts = re.split(r" ([=≈]) ", line.strip())
            parts = [parts[0].split(": ")[1], *parts[1:]] if ": " in parts[0] else parts[2:]
            yield from zip(parts[:-2:2], parts[1::2], parts[2::2], strict=True)


def value(form):
    """Exact, unless there is a function in it."""
    code = re.sub(NUMBER, lambda number: f"F('{number[0]}')", re.sub(r"√(\d+)", r"sqrt(\1)", form))
    code = code.replace("e^", "exp").replace("×", "*").replace("[", "array([").replace("]", "])")
    return np.atleast_1d(eval(code, {"F": Fraction, "array": np.array, **FUNCTIONS}))


def assert_true_to_its_digits(left, relation, right, decimals):
    off = max(abs(value(left) - value(right)))
    if relation == "=":
        assert off <= (1e-14 if re.search("[a-z√]", left) else 0), (left, right)
    else:
        terms = len(re.findall(NUMBER, left))
        assert off <= (4 + terms) * 10.0**-decimals + 3e-5 * max(abs(value(right))), (left, right)


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.stem)
@pytest.mark.parametrize("decimals", [2, 4])
def test_the_examples_equations_are_true(path, decimals):
    links = list(equations(path, "--decimals", decimals))
    assert len(links) > 10
    for link in links:
        assert_true_to_its_digits(*link, decimals)


@pytest.mark.parametrize("seed", range(40))
def test_random_equations_are_true(seed):
    for link in equations(stdin=random_problem(seed, most_tokens=3, decimals=2)):
        assert_true_to_its_digits(*link, 4)


def on_a_calculator(number, decimals):
    exact = (
        Decimal(number.numerator) / number.denominator
        if isinstance(number, Fraction)
        else Decimal(number)
    )
    return Fraction(exact.quantize(Decimal(1).scaleb(-decimals), ROUND_HALF_UP))


@pytest.mark.parametrize("seed", range(40))
def test_by_hand_every_line_adds_up_exactly(seed):
    problem = random_problem(seed, most_tokens=3, decimals=2)
    for left, relation, right in equations("--hand", 3, stdin=problem):
        if relation == "=":
            assert_true_to_its_digits(left, relation, right, 3)
        elif not re.search("[a-z√]", right) and not re.search("cos|sin|tanh|√", left):
            terms = (
                [left] if re.search(r"[e/\[]", left) else left.replace(" - ", " + -").split(" + ")
            )
            rounded = sum(np.array([on_a_calculator(cell, 3) for cell in value(t)]) for t in terms)
            assert (rounded == value(right)).all(), (left, right)


def test_rounded_weights_are_not_called_saturated():
    assert "Saturated" not in cli("softmax", 6, 0, "--hand", 2).out
    assert "Saturated" in cli("softmax", 9, 0, "--hand", 2).out


def test_the_working_of_a_score_and_a_softmax():
    shown = cli("run", CONFIGS / "simple.yaml", "--query", "journey", "--explain").prose
    assert (
        "journey · Your = 0.55×0.43 + 0.87×0.15 + 0.66×0.89 = 0.2365 + 0.1305 + 0.5874 = 0.9544"
        in shown
    )
    assert "e^(1.495) ≈ 4.4593" in shown and "subtract" not in shown


@pytest.mark.parametrize(
    ("scores", "why"), [((1000, 1001), "too large"), ((-1000, -999), "too small")]
)
def test_the_maximum_is_subtracted_where_it_must_be(scores, why):
    shown = cli("softmax", *scores, "--explain").prose
    assert why in shown and "= e^(-1) ≈ 0.3679" in shown


def test_a_tiny_weight_gets_the_digits_that_its_product_needs():
    assert (
        "0.00001 × [300000] = [3]"
        in cli("run", "--explain", stdin={"weights": [0.99999, 1e-5], "v": [[0], [3e5]]}).out
    )


def test_how_much_is_worked():
    large, small = cli("run", SENTENCE, "--explain"), cli("run", CONFIGS / "tiny.yaml", "--explain")
    assert (
        "--query" in large.out and "Your · Your" not in large.out and "journey · step" in large.out
    )
    assert "--query" not in small.out and "I · I" in small.out and "see · see" in small.out
    assert "weight parameter" in large.prose and "not weight parameters" in large.prose
