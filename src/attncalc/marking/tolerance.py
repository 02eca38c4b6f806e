"""How far from the exact value an honest answer can lie. docs/check.md derives the rule."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from attncalc.engine import Array, Plan, Step, kinds
from attncalc.marking.answers import Answer
from attncalc.marking.methods import making_up_one, scalings
from attncalc.marking.precision import FEWEST_DECIMALS, ON_PAPER, distance, precision_of
from attncalc.marking.replays import by_habit
from attncalc.marking.rewrites import attempt
from attncalc.marking.simulated_rounding import Noisy
from attncalc.reading.matrices.reader import BINARY, NAN

_LEARNERS = 128
_MARGIN = 1.25  # on the furthest of them
_SIMULATED_CELLS = 8_000_000
_FLOAT32 = 8 * 2.0**-24  # a few units in the last place, for sums taken in any order
_FLOAT16 = 2 * 2.0**-11


class Fixed(NamedTuple):
    """--atol and --rtol, in place of the derived rule."""

    atol: float
    rtol: float


def _epsilon(answer: Answer) -> float:
    values = answer.values[np.isfinite(answer.values)]
    with np.errstate(all="ignore"):
        halves = (
            np.isin(answer.decimals, (BINARY, NAN)).all()
            and (values.astype(np.float16) == values).all()
        )
    return _FLOAT16 if halves and (values * 16 % 1).any() else _FLOAT32


def _spreads(
    plan: Plan, step: Step, answer: Answer, expected: Array, decimals: int
) -> Iterator[Array]:
    """How far simulated learners who carry so many decimals stray in each cell, by each method."""
    plan = plan.leading_to([step.id])
    size = min(_LEARNERS, max(4, _SIMULATED_CELLS // sum(s.cells for s in plan)))
    methods = [plan]
    if size == _LEARNERS and decimals <= ON_PAPER:
        methods = [*scalings(plan, step), making_up_one(plan, step)]
    for method in methods:
        crowd = Noisy(size, min(decimals, 16), _epsilon(answer), printed_inputs=decimals != BINARY)
        if values := attempt(method, step.id, crowd):
            off = distance(crowd.spread(values[step.id]), expected)
            strays = np.nan_to_num(off, posinf=0).max(axis=0)
            # With few learners one cell's spread is unreliable, so the row's largest is used.
            yield _MARGIN * strays if size == _LEARNERS else 3 * strays.max(axis=1)[:, None]


class Judge:
    def __init__(self, fixed: Fixed | None) -> None:
        self.fixed = fixed

    def allowance(self, plan: Plan, step: Step, answer: Answer, expected: Array) -> Array:
        size = np.abs(np.nan_to_num(expected, neginf=0))
        if self.fixed:
            return np.asarray(self.fixed.atol + self.fixed.rtol * size)
        carried, half_unit = precision_of(answer)
        allowed = half_unit * (1 + 1e-9) + _epsilon(answer) * size
        off, base = distance(answer.values, expected), allowed
        coarse = half_unit > 10.0**-FEWEST_DECIMALS  # must be the right value, rightly rounded
        # Simulate no more than it takes to settle every cell.
        for decimals in set(carried[np.any(off > base, axis=1)].tolist()):
            rows = (carried == decimals)[:, None]
            for spread in _spreads(plan, step, answer, expected, decimals):
                widened = spread + np.where(coarse, half_unit / 10, base)
                allowed = np.where(rows, np.maximum(allowed, widened), allowed)
                if not (rows & (off > allowed)).any():
                    break
        return np.asarray(allowed)

    def wrong_cells(self, plan: Plan, step: Step, answer: Answer, expected: Array) -> Array:
        off = distance(answer.values, expected)
        wrong: Array = off > self.allowance(plan, step, answer, expected)
        if self.fixed or not wrong.any() or (answer.decimals == BINARY).any():
            return wrong
        if step.kind is kinds.WEIGHTS:
            wrong &= ~_makes_up_one(answer, wrong)[:, None]
        return wrong & ~by_habit(plan, step, answer) if wrong.any() else wrong


def _makes_up_one(answer: Answer, wrong: Array) -> Array:
    """The rows in which one weight was taken as 1 minus the others, which are right."""
    with np.errstate(all="ignore"):
        sums_to_one = np.abs(answer.values.sum(axis=1) - 1) < 1e-9
    impossible = wrong & (answer.values <= 0)
    return np.asarray(sums_to_one & (wrong.sum(axis=1) == 1) & ~impossible.any(axis=1))
