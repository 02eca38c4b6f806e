"""Simulated learners, in plain Python and decimals. They share no code with the engine.

`python tests/learners.py 5000` prints the figures that docs/check.md quotes.
"""

import math
import random
import sys
from collections import Counter
from decimal import ROUND_HALF_UP, Decimal

from support import cli

MISTAKES = {
    "no-scale": None,
    "scale-no-root": None,
    "scale-by-d-model": "x",
    "scale-multiplied": None,
    "softmax-wrong-axis": None,
    "divide-by-sum": None,
    "no-softmax": None,
    "scores-transposed": "square",
    "projection-transposed": "square weights",
    "mixed-x": "square weights",
    "mixed-k": None,
    "mask-skipped": "causal",
    "mask-inverted": "causal",
    "mask-with-zero": "causal",
    "mask-after-softmax": "causal",
    "heads-reshaped": "heads",
    "heads-averaged": "heads alone",
    "no-output-projection": "w_o",
    "rope-pairing": "positions",
    "kv-head-order": "kv_heads",
    "causal-offset": "offset",
}
NOTICEABLE = 10  # units of the last digit; honest rounding alone moves an answer by about 5


def transposed(matrix):
    return [list(column) for column in zip(*matrix, strict=True)]


def draw_problem(dice, needs=None):
    """A homework problem, in whole numbers or with one or two decimals."""
    places = dice.choice([0, 1, 2, 2])

    def matrix(rows, columns):
        if not places:
            return [[dice.choice([-1, 0, 0, 1, 1, 2]) for _ in range(columns)] for _ in range(rows)]
        return [[round(dice.uniform(-1, 1.3), places) for _ in range(columns)] for _ in range(rows)]

    tokens, d_k = dice.randint(2, 5), 4 if needs == "positions" else dice.choice([2, 2, 3, 4])
    heads = 2 if needs in ("heads", "heads alone") or dice.random() < 0.2 else 1
    kv_heads = heads
    if needs == "kv_heads":
        heads, kv_heads = 4, 2
    queries = tokens - 1 if needs == "offset" else tokens
    problem = {"heads": heads, "kv_heads": kv_heads} if heads > 1 else {}
    widths = {"q": heads * d_k, "k": kv_heads * d_k, "v": kv_heads * d_k}
    if needs in ("x", "square weights") or (needs != "offset" and dice.random() < 0.5):
        width = heads * d_k if needs == "square weights" else heads * d_k + dice.choice([1, 2])
        problem["x"] = matrix(tokens, width)
        problem |= {f"w_{name}": matrix(width, size) for name, size in widths.items()}
    else:
        problem |= {n: matrix(queries if n == "q" else tokens, size) for n, size in widths.items()}
    if needs in ("causal", "offset") or dice.random() < 0.3:
        problem |= {"causal": True, "offset": tokens - queries}
    if needs == "w_o" or (needs != "heads alone" and dice.random() < 0.2):
        problem["w_o"] = matrix(heads * d_k, heads * d_k)
    if needs == "positions" or (d_k % 2 == 0 and dice.random() < 0.1):
        problem["positions"] = dice.choice(["rope-half", "rope-interleaved"])
    return problem


class Learner:
    def __init__(self, dice, decimals, mistakes=()):
        self.unit = Decimal(1).scaleb(-decimals)
        self.mistakes = mistakes
        self.every_product = dice.random() < 0.5
        self.rounds_exponentials = self.every_product or dice.random() < 0.5
        self.subtracts_maximum = dice.random() < 0.4
        self.scaling = dice.choice(["root", "root", "reciprocal", "queries first", "calculator"])
        self.renormalises = dice.random() < 0.15 and not mistakes
        self.makes_up_one = dice.random() < 0.15 and not mistakes

    def write(self, value):
        return value.quantize(self.unit, ROUND_HALF_UP)

    def product(self, a, b):
        return self.write(a * b) if self.every_product else a * b

    def times(self, left, right):
        columns = transposed(right)
        return [[self.write(sum(map(self.product, r, c))) for c in columns] for r in left]

    def scale(self, matrix, d_k, d_model):
        root = Decimal(d_model if "scale-by-d-model" in self.mistakes else d_k).sqrt()
        if "no-scale" in self.mistakes:
            return matrix
        if "scale-no-root" in self.mistakes:
            factor = 1 / Decimal(d_k)
        elif "scale-multiplied" in self.mistakes:
            factor = self.write(root)
        elif self.scaling == "root":
            return [[self.write(cell / self.write(root)) for cell in row] for row in matrix]
        else:
            factor = self.write(1 / root) if self.scaling == "reciprocal" else 1 / root
        return [[self.write(cell * factor) for cell in row] for row in matrix]

    def softmax(self, row):
        seen = [score for score in row if score is not None]
        if not seen:
            return [Decimal(0)] * len(row)
        if "no-softmax" in self.mistakes:
            return [score or Decimal(0) for score in row]
        if "divide-by-sum" in self.mistakes:
            parts = [score or Decimal(0) for score in row]
        else:
            shift = max(seen) if self.subtracts_maximum or not -3 < max(seen) < 20 else 0
            parts = [Decimal(0) if score is None else (score - shift).exp() for score in row]
            parts = list(map(self.write, parts)) if self.rounds_exponentials else parts
        weights = [self.write(part / sum(parts)) for part in parts]
        if self.makes_up_one:
            largest = weights.index(max(weights))
            weights[largest] += 1 - sum(weights)
        return weights

    def weights(self, scaled, offset, written):
        if offset is None:
            masked = scaled
        else:
            offset = 0 if "causal-offset" in self.mistakes else offset
            inverted = "mask-inverted" in self.mistakes

            def hide(matrix, filler):
                return [
                    [
                        cell if (j <= i + offset) != inverted else filler
                        for j, cell in enumerate(row)
                    ]
                    for i, row in enumerate(matrix)
                ]

            kept = hide(list(map(self.softmax, scaled)), Decimal(0))
            if "mask-after-softmax" in self.mistakes:
                return kept
            if self.renormalises and min(map(sum, kept)) > Decimal("0.1"):
                return [[self.write(cell / sum(row)) for cell in row] for row in kept]
            masked = hide(scaled, Decimal(0) if "mask-with-zero" in self.mistakes else None)
            masked = scaled if "mask-skipped" in self.mistakes else masked
            written["masked"] = masked
        if "softmax-wrong-axis" in self.mistakes:
            return transposed(map(self.softmax, transposed(masked)))
        return list(map(self.softmax, masked))

    def rotate(self, matrix, pairing, start):
        width = len(matrix[0])
        halves = (pairing == "rope-half") != ("rope-pairing" in self.mistakes)
        turned = [list(row) for row in matrix]
        for position, row in enumerate(matrix):
            for pair in range(width // 2):
                i, j = (pair, pair + width // 2) if halves else (2 * pair, 2 * pair + 1)
                angle = (start + position) / 10000 ** (2 * pair / width)
                cos, sin = (self.write(Decimal(wave(angle))) for wave in (math.cos, math.sin))
                a, b = row[i], row[j]
                turned[position][i] = self.write(self.product(a, cos) - self.product(b, sin))
                turned[position][j] = self.write(self.product(a, sin) + self.product(b, cos))
        return turned

    def split(self, matrix, run, width):
        if "heads-reshaped" not in self.mistakes:
            return [row[run * width : (run + 1) * width] for row in matrix]
        cells = [cell for row in matrix for cell in row][run * width * len(matrix) :]
        return [cells[row * width : (row + 1) * width] for row in range(len(matrix))]

    def head(self, problem, q, k, v, d_model):
        written = {}
        if "positions" in problem:
            start = 0 if "causal-offset" in self.mistakes else problem.get("offset", 0)
            q, k = (
                self.rotate(q, problem["positions"], start),
                self.rotate(k, problem["positions"], 0),
            )
        d_k = len(q[0])
        early = self.scaling == "queries first"
        q = self.scale(q, d_k, d_model) if early else q
        scores = self.times(q, transposed(k))
        scores = transposed(scores) if "scores-transposed" in self.mistakes else scores
        if not early:
            written["scores"] = scores
        written["scaled"] = scores if early else self.scale(scores, d_k, d_model)
        written["weights"] = self.weights(written["scaled"], problem.get("offset"), written)
        written["context"] = self.times(written["weights"], v)
        return written

    def solve(self, problem):
        """Everything written down, by step id, in order."""
        given = {
            key: [[Decimal(str(cell)) for cell in row] for row in value]
            for key, value in problem.items()
            if isinstance(value, list)
        }
        steps = {}
        if "x" in given:
            turn = transposed if "projection-transposed" in self.mistakes else list
            steps = {name: self.times(given["x"], turn(given[f"w_{name}"])) for name in "qkv"}
        q, k, v = ((steps or given)[name] for name in "qkv")
        v = given["x"] if "mixed-x" in self.mistakes else k if "mixed-k" in self.mistakes else v
        heads, kv_heads = problem.get("heads", 1), problem.get("kv_heads", 1)
        d_k, contexts = len(q[0]) // heads, []
        for head in range(heads):
            shared = (
                head % kv_heads if "kv-head-order" in self.mistakes else head * kv_heads // heads
            )
            parts = self.split(q, head, d_k), self.split(k, shared, d_k), self.split(v, shared, d_k)
            written = self.head(problem, *parts, d_model=len(given.get("x", q)[0]))
            steps |= {f"head{head + 1}." * (heads > 1) + name: m for name, m in written.items()}
            contexts.append(written["context"])
        by_token = list(zip(*contexts, strict=True))
        if "heads-averaged" in self.mistakes:
            joined = [[self.write(sum(c) / heads) for c in transposed(rows)] for rows in by_token]
        else:
            joined = [[cell for row in rows for cell in row] for rows in by_token]
        steps["context"] = joined
        if "w_o" in given:
            skipped = "no-output-projection" in self.mistakes
            steps["output"] = joined if skipped else self.times(joined, given["w_o"])
        return steps


def hand_in(dice, problem, steps, how):
    """The marking of all the steps, some of them, or only the last."""
    last = list(steps)[-1]
    share = {"all": 1, "some": 0.4, "last": 0}[how]
    answers = {
        key: [["-inf" if cell is None else str(cell) for cell in row] for row in matrix]
        for key, matrix in steps.items()
        if key == last or dice.random() < share
    }
    outcome = cli("check", "--json", stdin={**problem, "answers": answers})
    assert outcome.status in (0, 1), outcome.err
    return outcome.json


def honest_trial(seed):
    """Whether a learner who makes no mistake is marked right."""
    dice = random.Random(f"honest {seed}")
    problem = draw_problem(dice, dice.choice([None, *MISTAKES.values()]))
    steps = Learner(dice, dice.choice([2, 3, 4])).solve(problem)
    return hand_in(dice, problem, steps, dice.choice(["all", "some", "last", "last"]))["correct"]


def mistaken_trial(seed, count=1):
    """The mistakes made and those named first, or None if they hardly change the answer."""
    dice = random.Random(f"mistaken {seed}")
    made = [list(MISTAKES)[seed % len(MISTAKES)]]
    while len(made) < count:
        other = dice.choice([name for name, needs in MISTAKES.items() if needs is None])
        made += [other] * (other.count("scale") + made[0].count("scale") < 2 and other != made[0])
    problem, decimals = draw_problem(dice, MISTAKES[made[0]]), dice.choice([2, 3, 4])
    try:
        steps = Learner(dice, decimals, made).solve(problem)
        others = [Learner(dice, 20, made[:i] + made[i + 1 :]).solve(problem) for i in range(count)]
        exactly = Learner(dice, 20, made).solve(problem)
    except ArithmeticError:  # the mistake divides by zero, which its maker would notice
        return None
    last = list(steps)[-1]
    for other in others:
        pairs = zip(*([c for row in s[last] for c in row] for s in (exactly, other)), strict=False)
        if max(abs(a - b) for a, b in pairs) < NOTICEABLE * Decimal(10) ** -decimals:
            return None
    marking = hand_in(
        dice, problem, steps, dice.choice(["all", "some", "last"]) if count == 1 else "last"
    )
    return made, marking["steps"][marking["first_wrong"]]["mistakes"][:2] if marking[
        "first_wrong"
    ] else None


def named_share(trials):
    trials = list(filter(None, trials))
    return sum(set(made) <= set(named or ()) for made, named in trials), len(trials)


def main(count):
    failed = [seed for seed in range(count) if not honest_trial(seed)]
    print(f"honest learners marked wrong: {len(failed)} of {count}", *failed)
    for together in (1, 2):
        trials = list(
            filter(None, (mistaken_trial(seed, together) for seed in range(count // together)))
        )
        named, total = named_share(trials)
        passed = sum(names is None for _, names in trials)
        print(
            f"{together} at once: {named} of {total} named ({named / total:.1%}), {passed} passed"
        )
        misses = Counter(made[0] for made, names in trials if not set(made) <= set(names or ()))
        print("  misses:", dict(misses.most_common()))


if __name__ == "__main__":
    main(int(sys.argv[1]))
