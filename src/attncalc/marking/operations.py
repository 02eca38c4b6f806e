"""One operation of a step taken for another. A step's operations are found by watching it work."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from attncalc.engine import HIDDEN, Arithmetic, Array, Plan, Step
from attncalc.marking.rewrites import SMALL, UNUSUAL, Guess, instead


class Other(NamedTuple):
    formula: str
    function: Callable[..., Array]  # of the arithmetic, and the operation's arguments


def _power(formula: str, function: Callable[[Array], Array]) -> Other:
    return Other(formula, lambda calc, s: calc.rounded(np.where(s == HIDDEN, 0, function(s))))


def _over(formula: str, divisor: Callable[[Array], Array]) -> Other:
    return Other(formula, lambda calc, p: np.where(p == 0, 0, calc.divide(p, divisor(p) + 0 * p)))


def _terms(formula: str, cell: Callable[[Array, Array], Array]) -> Other:
    """`cell` is given every row and column, with the terms along the last axis."""
    return Other(
        formula,
        lambda calc, a, b: cell(a[..., None, :], b.swapaxes(-1, -2)[..., None, :, :]),
    )


def _sums(p: Array) -> Array:
    return np.asarray(p.sum(axis=-1, keepdims=True))


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.sqrt(_sums(rows * rows)))


# By the method of `Arithmetic`: its own formula, and what people do in its place.
OTHERS: dict[str, tuple[str, list[Other]]] = {
    "add": (
        "a + b",
        [
            Other("a - b", lambda calc, a, b: calc.subtract(a, b)),
            Other("b - a", lambda calc, a, b: calc.subtract(b, a)),
            Other("a × b", lambda calc, a, b: calc.multiply(a, b)),
            Other("a + 2b", lambda calc, a, b: a + 2 * b),
            Other("(a + b) / 2", lambda calc, a, b: calc.rounded((a + b) / 2)),
            Other("a", lambda calc, a, b: a + 0 * b),
        ],
    ),
    "subtract": (
        "a - b",
        [
            Other("a + b", lambda calc, a, b: calc.add(a, b)),
            Other("b - a", lambda calc, a, b: calc.subtract(b, a)),
            Other("a", lambda calc, a, b: a + 0 * b),
        ],
    ),
    "multiply": ("a × b", [Other("a / b", lambda calc, a, b: calc.divide(a, b))]),
    "divide": (
        "a / b",
        [
            Other("a × b", lambda calc, a, b: calc.multiply(a, b)),
            Other("b / a", lambda calc, a, b: calc.divide(b, a)),
        ],
    ),
    "matmul": (
        "Σ aᵢ × bᵢ",
        [
            Other("(Σ aᵢ × bᵢ) / n", lambda calc, a, b: calc.matmul(a, b) / a.shape[-1]),
            Other("Σ |aᵢ × bᵢ|", lambda calc, a, b: calc.matmul(np.abs(a), np.abs(b))),
            Other("a₁ × b₁", lambda calc, a, b: calc.matmul(a[..., :1], b[..., :1, :])),
            Other("Σ aᵢ × bᵢ, i < n", lambda calc, a, b: calc.matmul(a[..., :-1], b[..., :-1, :])),
            Other("Σ aᵢ × bᵢ, i > 1", lambda calc, a, b: calc.matmul(a[..., 1:], b[..., 1:, :])),
            _terms("Σ (aᵢ + bᵢ)", lambda a, b: (a + b).sum(axis=-1)),
            _terms("(Σ aᵢ) × (Σ bᵢ)", lambda a, b: a.sum(axis=-1) * b.sum(axis=-1)),
            _terms("Σ bᵢ", lambda a, b: (0 * a + b).sum(axis=-1)),
            _terms("(Σ bᵢ) / n", lambda a, b: (0 * a + b).mean(axis=-1)),
            _terms("max aᵢ × bᵢ", lambda a, b: (a * b).max(axis=-1)),
            _terms("cos(a, b)", lambda a, b: (_unit(a) * _unit(b)).sum(axis=-1)),
            _terms("-|a - b|²", lambda a, b: -np.square(a - b).sum(axis=-1)),
            _terms("-|a - b|", lambda a, b: -np.sqrt(np.square(a - b).sum(axis=-1))),
        ],
    ),
    "exp": (
        "e^s",
        [
            _power("s²", np.square),
            _power("|s|", np.abs),
            _power("max(0, s)", lambda s: np.maximum(0, s)),
            _power("1 + s", lambda s: 1 + s),
            _power("s^e", lambda s: s**np.e),
            _power("ln s", np.log),
            _power("ln(1 + e^s)", lambda s: np.logaddexp(0, s)),
            _power("3^s", lambda s: 3.0**s),
            _power("e^0 = 0", lambda s: np.exp(s) * (s != 0)),
            _power("e^(-x) = -e^x", lambda s: np.copysign(np.exp(np.abs(s)), s + 0.0)),
        ],
    ),
    "shares": (
        "pᵢ / Σ pⱼ",
        [
            _over("pᵢ / n", lambda p: np.array(p.shape[-1])),
            _over("pᵢⱼ / Σ p₁ₖ", lambda p: _sums(p)[..., :1, :]),
            _over("pᵢⱼ / Σ pⱼₖ", lambda p: _sums(p).swapaxes(-1, -2)),
            _over("pᵢ / (1 + Σ pⱼ)", lambda p: 1 + _sums(p)),
            _over("pᵢ / (Σ pⱼ - pᵢ)", lambda p: _sums(p) - p),
            _over("pᵢ / (p₁ + … + pᵢ)", lambda p: p.cumsum(axis=-1)),
            Other("Σ pⱼ / pᵢ", lambda calc, p: np.where(p == 0, 0, 1 / calc.shares(p))),
            Other("1 - pᵢ / Σ pⱼ", lambda calc, p: np.where(p == 0, 0, 1 - calc.shares(p))),
            Other("ln(pᵢ / Σ pⱼ)", lambda calc, p: np.where(p == 0, 0, np.log(calc.shares(p)))),
        ],
    ),
    "tanh": ("tanh x", [Other("x", lambda calc, x: x)]),
    "wave": (
        "sin θ, cos θ",
        [
            Other("sin θ, sin θ", lambda calc, wave, angles: calc.wave(np.sin, angles)),
            Other("cos θ, cos θ", lambda calc, wave, angles: calc.wave(np.cos, angles)),
        ],
    ),
}


class Altered:
    """An arithmetic with some of its methods replaced."""

    def __init__(self, calc: Arithmetic, methods: Mapping[str, Callable[..., Array]]) -> None:
        vars(self).update(methods, _calc=calc)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._calc, name)


def _calls(plan: Plan, step: Step) -> Counter[str]:
    calc, calls = Arithmetic(), Counter[str]()

    def watched(method: str) -> Callable[..., Array]:
        return lambda *given: calls.update([method]) or getattr(calc, method)(*given)

    watching: Any = Altered(calc, {method: watched(method) for method in OTHERS})
    step.op.apply(watching, step.whole(), *(np.ones(plan[key].shape) for key in step.inputs))
    return calls


def _with_other(step: Step, method: str, other: Other, only_call: int | None) -> Step:
    def worked(calc: Arithmetic, *arguments: Any) -> Array:
        calls = count()

        def replaced(*given: Any) -> Array:
            is_chosen = only_call in (None, next(calls))
            return other.function(calc, *given) if is_chosen else getattr(calc, method)(*given)

        def no_shift(scores: Array) -> Array:  # which only cancels in a true softmax
            return calc.exact(0)

        altered: Any = Altered(calc, {method: replaced, "shift": no_shift})
        return step.op.apply(altered, *arguments)

    return instead(step, worked)


def other_operations(plan: Plan, step: Step) -> Iterator[Guess]:
    for method, calls in _calls(plan, step).items() if step.cells <= SMALL else ():
        formula, others = OTHERS[method]
        for other in others:
            # Dot products are seldom mistaken where a weight is given to multiply by.
            odds = UNUSUAL / (2 if method == "matmul" and step.op.parameters() else 1)
            told = {"step": step.name, "right": formula, "wrong": other.formula}
            for call in (None, *range(calls)) if 1 < calls <= 4 else (None,):
                change = [_with_other(step, method, other, call)]
                yield Guess("other-operation", change, odds, told, "operation")
