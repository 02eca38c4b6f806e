"""How far from the exact value an honest answer can lie. docs/check.md derives the rule."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from attncalc.check.answers import Answer
from attncalc.check.crowds import Crowd, Habits, Noisy, Shortcuts, shortened
from attncalc.check.methods import equivalent_plans, making_up_one, scalings
from attncalc.check.rewrites import attempt
from attncalc.engine.arithmetic import Arithmetic
from attncalc.engine.ops import Concatenate
from attncalc.engine.plan import Plan, Step
from attncalc.engine.problem import Array
from attncalc.reading.matrices import BINARY, FRACTION

_FEWEST_DECIMALS = 2
_FRACTION_DECIMALS = 3  # where a step has only fractions
_ON_PAPER = 6  # decimals; more than that came from a program
_LEARNERS = 128
_MARGIN = 1.25  # on the furthest of them
_SIMULATED_CELLS = 8_000_000
_HABIT_CELLS = 8000  # nobody works more than this on paper
_FLOAT32 = 8 * 2.0**-24  # a few units in the last place, for sums taken in any order
_FLOAT16 = 2 * 2.0**-11


class Fixed(NamedTuple):
    """--atol and --rtol, in place of the derived rule."""

    atol: float
    rtol: float


class Precision(NamedTuple):
    carried: Array  # the decimals that each row was worked with
    half_unit: Array  # of the last digit that each cell shows


def precision_of(answer: Answer) -> Precision:
    decimals = np.where(answer.filled & np.isfinite(answer.values), answer.decimals, FRACTION)
    most = int(decimals.max())
    by_row = decimals.max(axis=1)
    # 0.5 among longer numbers has lost its zeros, and nobody works with fewer than two decimals.
    usual = max(most, _FEWEST_DECIMALS) if most != FRACTION else _FRACTION_DECIMALS
    has_fractions = (answer.filled & np.isfinite(answer.values) & (decimals == FRACTION)).any()
    usual = max(usual, _FRACTION_DECIMALS) if has_fractions and most < _FEWEST_DECIMALS else usual
    carried = np.where(by_row >= _FEWEST_DECIMALS, by_row, usual)
    shown = np.where(decimals >= _FEWEST_DECIMALS, decimals, carried[:, None])
    size = np.abs(np.nan_to_num(answer.values))
    tenths = most == 1 and (np.round(np.minimum(size, 1e9) * 10) % 10 != 0).any()
    three_figures = (decimals >= 0) & (size >= 100 / 10.0 ** np.clip(decimals, 0, 2))
    shown = np.where(three_figures, np.minimum(decimals, shown), 1 if tenths else shown)
    return Precision(carried, 0.5 * 10.0 ** -shown.astype(float))


def distance(given: Array, expected: Array) -> Array:
    """0 where a cell is blank, or hidden in both."""
    with np.errstate(all="ignore"):
        return np.where(np.isnan(given) | (given == expected), 0, np.abs(given - expected))


def _epsilon(answer: Answer) -> float:
    values = answer.values[np.isfinite(answer.values)]
    with np.errstate(all="ignore"):
        halves = (answer.decimals == BINARY).all() and (values.astype(np.float16) == values).all()
    return _FLOAT16 if halves and (values * 16 % 1).any() else _FLOAT32


def _spreads(
    plan: Plan, step: Step, answer: Answer, expected: Array, decimals: int
) -> Iterator[Array]:
    """How far simulated learners who carry so many decimals stray in each cell, by each method."""
    plan = plan.leading_to([step.id])
    size = min(_LEARNERS, max(4, _SIMULATED_CELLS // sum(s.cells for s in plan)))
    methods = [plan]
    if size == _LEARNERS and decimals <= _ON_PAPER:
        methods = [*scalings(plan, step), making_up_one(plan, step)]
    for method in methods:
        crowd = Noisy(size, min(decimals, 16), _epsilon(answer), printed_inputs=decimals != BINARY)
        if values := attempt(method, step.id, crowd):
            off = distance(crowd.spread(values[step.id]), expected)
            strays = np.nan_to_num(off, posinf=0).max(axis=0)
            # A few learners say little about one cell, so each row's cells are pooled.
            yield _MARGIN * strays if size == _LEARNERS else 3 * strays.max(axis=1)[:, None]


def _replays(plan: Plan, step: Step, crowd: Crowd) -> Iterator[Array]:
    """The step by each method and member: rounded, and with the digits of its last operation."""
    plan = plan.leading_to([step.id])
    if sum(s.cells for s in plan) > _HABIT_CELLS:
        return
    for method in equivalent_plans(plan, step):
        last = method[step.id]
        values = attempt(method, step.id, crowd)
        if values and values[step.id].shape[-2:] == step.shape:
            yield crowd.spread(values[step.id])
            inputs = [values[source] for source in last.inputs]
            with np.errstate(all="ignore"):
                yield crowd.spread(last.op.apply(Arithmetic(), last.whole(), *inputs))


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
        coarse = half_unit > 10.0**-_FEWEST_DECIMALS  # must be the right value, rightly rounded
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
        if step.name == "weights":
            wrong &= ~_makes_up_one(answer, wrong)[:, None]
        return wrong & ~_by_habit(plan, step, answer) if wrong.any() else wrong


def _makes_up_one(answer: Answer, wrong: Array) -> Array:
    """The rows in which one weight was taken as 1 minus the others, which are right."""
    with np.errstate(all="ignore"):
        sums_to_one = np.abs(answer.values.sum(axis=1) - 1) < 1e-9
    impossible = wrong & (answer.values <= 0)
    return np.asarray(sums_to_one & (wrong.sum(axis=1) == 1) & ~impossible.any(axis=1))


def _by_habit(plan: Plan, step: Step, answer: Answer) -> Array:
    """The cells of each row, within a head, that are just what one way of rounding gives."""
    carried, half_unit = precision_of(answer)
    finest = max(_FEWEST_DECIMALS, min(int(carried.max()), _ON_PAPER))
    habits = Habits([(decimals, False) for decimals in range(_FEWEST_DECIMALS, finest + 1)])
    cells = np.zeros(answer.values.shape, dtype=bool)
    joined = isinstance(plan[step.id].op, Concatenate)
    edges = np.cumsum(
        [plan[head].shape[1] for head in plan[step.id].inputs[:-1]] * joined, dtype=int
    )
    heads = np.split(np.arange(cells.shape[1]), edges)
    # Where fewer decimals were carried than written there are many ways to hit by luck, so the
    # whole step must fit, and it must have more than one cell.
    several = answer.filled.sum() > 1
    step = step._replace(shape=(len(carried), answer.values.shape[1]))
    for replay in _replays(plan, step, habits):
        fits = distance(answer.values, replay) <= half_unit * 1.001
        for columns in heads:
            rows = fits[..., columns].all(axis=2) & (habits.decimals[:, None] == carried)
            cells[:, columns] |= rows.any(axis=0)[:, None]
        cells |= several and bool(fits.all(axis=(1, 2)).any())
    if finest > _FEWEST_DECIMALS and not cells.all():
        shortcuts = Shortcuts(range(_FEWEST_DECIMALS, min(finest, 4)))
        for replay in _replays(plan, step, shortcuts):
            fits = np.asarray(
                (distance(answer.values, replay) <= half_unit * 1.001).all(axis=(1, 2))
            )
            cells |= bool((fits & (several | (shortcuts.places == 1))).any())
    return cells


def too_coarse(plan: Plan, step: Step, answer: Answer, expected: Array) -> bool:
    """Whether values cut off, or carried with one decimal, give this answer."""
    given = answer.values
    most = int(np.where(answer.filled, answer.decimals, 0).max())
    if most > _ON_PAPER:
        return False
    with np.errstate(all="ignore"):
        for unit in 10.0 ** -np.arange(max(most, 0) + 1):
            gaps = (distance(given, shortened(expected, unit, push)) for push in (0, 0.5))
            if (np.minimum(*gaps) < 1e-9).all():
                return True
    habits = Habits([(1, False), *((n, True) for n in range(1, max(most, 1) + 1))])
    reach = 0.5 * 10.0 ** -max(most, 1) * 1.001
    return np.isfinite(given).sum() > 1 and any(
        (distance(given, replay) <= reach).all(axis=(1, 2)).any()
        for replay in _replays(plan, step, habits)
    )
