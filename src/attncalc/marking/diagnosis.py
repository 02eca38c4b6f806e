"""Name a wrong step's mistake by replaying the known ones, alone and in pairs."""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from attncalc.engine import Arithmetic, Array, Plan, Step
from attncalc.marking.answers import Answer
from attncalc.marking.mistakes import MISTAKES, possible_mistakes
from attncalc.marking.precision import distance, precision_of
from attncalc.marking.replays import too_coarse
from attncalc.marking.rewrites import Change, attempt
from attncalc.marking.tolerance import Judge

_PAIRS_UP_TO = 100_000  # cells in the plan
_CELLS_PER_SLIP = 6  # a mistake is still named when one cell in so many has slipped besides
_CLOSEST = 6  # candidates that are judged in full


class Suspect(NamedTuple):
    names: tuple[str, ...]
    change: Change
    replay: Array
    off: float  # from the answer, over all its cells
    whole: bool = False  # it gives every cell


class Diagnosis(NamedTuple):
    explanations: list[tuple[str, ...]]  # likeliest first; each one mistake, or two together
    change: Change
    replay: Array | None

    @property
    def mistakes(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.explanations for name in names))


def _size(off: Array) -> float:
    return float(np.minimum(off, 1e150).mean())


class Detective:
    def __init__(
        self,
        plan: Plan,
        with_own: Callable[[Plan], Plan],
        judge: Judge,
        step: Step,
        answer: Answer,
        expected: Array,
        rows: Array,
    ) -> None:
        """`expected` follows from the learner's earlier values; `rows` are the wrong ones."""
        self.plan, self.with_own, self.judge = plan, with_own, judge
        self.step, self.answer, self.expected, self.rows = step, answer, expected, rows
        self.fits_shape = answer.values.shape == expected.shape
        self.gap = _size(distance(answer.values, expected)[rows]) if self.fits_shape else np.inf

    def _replay(self, change: Change) -> Array | None:
        values = attempt(self.with_own(self.plan.replacing(change)), self.step.id, Arithmetic())
        return values[self.step.id] if values else None

    def _changes_anything(self, replay: Array) -> bool:
        same_shape = replay.shape == self.expected.shape
        return not same_shape or not np.allclose(replay, self.expected, rtol=1e-9, atol=0)

    def _fitting(self, tried: list[tuple[tuple[str, ...], Change, Array | None]]) -> list[Suspect]:
        given, suspects = self.answer.values, []
        for names, change, replay in tried:
            if replay is not None and replay.shape == given.shape:
                off = distance(given, replay)
                if _size(off[self.rows]) < self.gap * 0.6:
                    suspects.append(Suspect(names, change, replay, _size(off)))
        # Differences far below the last digit are no reason to upset the usual order.
        half_unit = float(precision_of(self.answer).half_unit.min())
        grain = half_unit / 50 + 1e-12
        suspects.sort(key=lambda suspect: round(suspect.off / grain))
        fitting: list[Suspect] = []
        for suspect in suspects[:_CLOSEST]:
            if fitting and fitting[0].whole and suspect.off > 10 * (fitting[0].off + half_unit):
                break  # far behind one that explains everything
            fitting += filter(None, [self._judged(suspect, len(tried))])
        return [suspect for suspect in fitting if suspect.whole] or fitting

    def _judged(self, suspect: Suspect, among: int) -> Suspect | None:
        plan = self.with_own(self.plan.replacing(suspect.change))
        case = (plan, plan[self.step.id], self.answer, suspect.replay)
        misfits = self.judge.wrong_cells(*case)
        cells = self.answer.filled & self.rows[:, None]
        alone = len(suspect.names) == 1
        if misfits[self.rows].sum() > (cells.sum() // _CELLS_PER_SLIP if alone else 0):
            return None
        suspect = suspect._replace(whole=not misfits.any())
        if alone or not self.fits_shape:
            return suspect
        # Among hundreds of pairs, one may fit a cell or two by luck.
        widths = self.judge.allowance(*case)[cells]
        reach = distance(self.answer.values, self.expected)[cells].max()
        return suspect if among * np.prod(np.minimum(1, widths / reach)) < 0.5 else None

    def _pairs(self, singles: list[tuple[str, Change]]) -> Iterator[tuple[tuple[str, ...], Change]]:
        for (first, change), (second, other) in combinations(singles, 2):
            if first == second:
                continue
            if {step.id for step in change}.isdisjoint(step.id for step in other):
                yield (first, second), change + other
            elif second == "mask-after-softmax":  # it wraps whatever gives the weights
                for way in MISTAKES[second](self.plan.replacing(change)):
                    yield (first, second), change + way

    def diagnose(self) -> Diagnosis:
        reached = self.with_own(self.plan).leading_to([self.step.id])
        singles = [
            (name, change)
            for name, change in possible_mistakes(self.plan)
            if any(step.id in reached for step in change)
        ]
        tried = [((name,), change, self._replay(change)) for name, change in singles]
        suspects = self._fitting(list(tried))
        whole = bool(suspects) and suspects[0].whole
        case = (reached, self.step, self.answer, self.expected)
        if self.fits_shape and not whole and too_coarse(*case):
            return Diagnosis([("rounding",)], [], None)
        if not whole and sum(step.cells for step in reached) <= _PAIRS_UP_TO:
            effective = [
                single
                for single, (_, _, replay) in zip(singles, tried, strict=True)
                if replay is None or self._changes_anything(replay)
            ]
            pairs = [(names, way, self._replay(way)) for names, way in self._pairs(effective)]
            together = self._fitting(pairs)
            suspects = together if not suspects or (together and together[0].whole) else suspects
        explanations = list(dict.fromkeys(suspect.names for suspect in suspects))
        if not suspects:
            return Diagnosis(explanations, [], None)
        return Diagnosis(explanations, suspects[0].change, suspects[0].replay)
