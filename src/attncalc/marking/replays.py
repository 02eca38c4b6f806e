"""Answers that are just what some fixed way of rounding gives."""

from collections.abc import Iterator

import numpy as np

from attncalc.engine import Arithmetic, Array, Plan, Step
from attncalc.engine.ops.copies import Concatenate
from attncalc.marking.answers import Answer
from attncalc.marking.methods import equivalent_plans
from attncalc.marking.precision import FEWEST_DECIMALS, ON_PAPER, distance, precision_of
from attncalc.marking.rewrites import attempt
from attncalc.marking.simulated_rounding import Crowd, Habits, Shortcuts, shortened

_HABIT_CELLS = 8000  # nobody works more than this on paper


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


def by_habit(plan: Plan, step: Step, answer: Answer) -> Array:
    """The cells of each row, within a head, that are just what one way of rounding gives."""
    carried, half_unit = precision_of(answer)
    finest = max(FEWEST_DECIMALS, min(int(carried.max()), ON_PAPER))
    habits = Habits([(decimals, False) for decimals in range(FEWEST_DECIMALS, finest + 1)])
    cells: Array = np.zeros(answer.values.shape, dtype=bool)
    joined = plan[step.id].inputs if isinstance(plan[step.id].op, Concatenate) else ()
    edges = np.cumsum([plan[head].shape[1] for head in joined], dtype=int)[:-1]
    heads = np.split(np.arange(answer.values.shape[1]), edges)
    reach = half_unit * 1.001 + 1e-12
    # Many habits carry fewer decimals than were written, so one of them may match a cell by chance.
    # Such a habit counts only if it gives the whole step, and that has more than one cell.
    several = answer.filled.sum() > 1
    step = step.resized(*answer.values.shape)
    for replay in _replays(plan, step, habits):
        fits: Array = distance(answer.values, replay) <= reach
        for columns in heads:
            rows = fits[..., columns].all(axis=2) & (habits.places[:, None] == carried)
            cells[:, columns] |= rows.any(axis=0)[:, None]
        cells |= several and bool(fits.all(axis=(1, 2)).any())
    if finest > FEWEST_DECIMALS and not cells.all():
        shortcuts = Shortcuts(range(FEWEST_DECIMALS, min(finest, 4)))
        for replay in _replays(plan, step, shortcuts):
            fits = np.asarray((distance(answer.values, replay) <= reach).all(axis=(1, 2)))
            cells |= bool((fits & (several | (shortcuts.places == 1))).any())
    return cells


def too_coarse(plan: Plan, step: Step, answer: Answer, expected: Array) -> bool:
    """Whether values cut off, or carried with one decimal, give this answer."""
    given = answer.values
    most = int(np.where(answer.filled, answer.decimals, 0).max())
    if most > ON_PAPER:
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
