"""The range that each cell may lie in: points 1 to 4 of the rule in docs/check.md."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from attncalc.engine import Array, Step
from attncalc.marking.answers import Answer
from attncalc.marking.bounds import Bounds, Way
from attncalc.marking.habits import usual_reach
from attncalc.marking.noise import noise
from attncalc.marking.precision import FEW_UNITS, FEWEST, as_worked, distance, outside
from attncalc.marking.reworking import GROSS, Reworker, Starts, Values
from attncalc.marking.rewrites import Change

_NONE: Starts = {}
_MARGIN = 1.5  # over the furthest of the usual ways of rounding
_UNROUNDED = 12  # decimals
COARSEST = [Way(FEWEST, figures, shifts) for figures in (False, True) for shifts in (False, True)]


class Fixed(NamedTuple):
    """A tolerance in place of the rule, as --atol and --rtol give it."""

    atol: float | Array
    rtol: float
    with_noise: bool = False  # a program's own rounding is allowed besides


class Earlier(NamedTuple):
    """The steps that the learner wrote before this one."""

    written: Starts = _NONE
    exact: Starts = _NONE  # the same cells, with their exact values
    behind: Starts = _NONE  # the same cells, with any digits that may have been left unwritten
    is_sound: bool = True  # none that leads to this step is wrong


class Ranges:
    """Those of one answered step. With a `change`, as another method or a mistake works it."""

    def __init__(
        self,
        reworker: Reworker,
        step: Step,
        answer: Answer,
        earlier: Earlier,
        fixed: Fixed | None,
        change: Sequence[Step] = (),
    ) -> None:
        self.reworker, self.step, self.given = reworker, step, answer.values
        self.answer, self.earlier, self.fixed, self.change = answer, earlier, fixed, change
        self.precision = as_worked(reworker.plan, step, answer)
        self.exact_values = reworker.values(step.id, {}, change) if change else reworker.exact
        self.own_values = reworker.values(step.id, earlier.written, change)
        own = self.own_values.get(step.id)
        if own is None or own.shape != self.given.shape or np.isnan(own).any():
            self.own_values, self.earlier = self.exact_values, Earlier()
        self.own = self.own_values.get(step.id, np.empty(0))
        exact = self.exact_values.get(step.id, self.own)
        self.exact = exact if exact.shape == self.own.shape else self.own
        self._reaches: dict[object, Array | None] = {}
        self._sums = np.ones((2, len(self.given)))

    @cached_property
    def noise(self) -> Array | float:
        """What the floating point of a program may add to each cell."""
        if not (self.fixed.with_noise if self.fixed else not self.precision.on_paper):
            return 0.0
        for change in (self.change, ()):
            found = noise(
                self.reworker, self.step, self.earlier.written, change, self.precision.number_type
            )
            if found is not None and found.shape == self.given.shape:
                return found
        return 0.0

    def slack(self, value: Array) -> Array:
        size = np.where(np.isfinite(value), np.abs(value), 0)
        if self.fixed:
            return np.asarray(self.fixed.atol + self.fixed.rtol * size + self.noise)
        return np.asarray(self.precision.half_unit * (1 + 1e-9) + FEW_UNITS * size + self.noise)

    def is_at(self, value: Array) -> Array:
        """The cells that are this value, rightly rounded."""
        return np.asarray(distance(self.given, value) <= self.slack(value))

    @cached_property
    def is_plainly_right(self) -> bool:
        at_exact = self.is_at(self.exact)
        return bool(at_exact.all() or (at_exact | self.is_at(self.own)).all())

    def _ways(self, decimals: int) -> list[Way]:
        if not self.precision.on_paper:
            return [Way(min(decimals, 16))]
        # 0.39 could have two figures, but must then come out digit for digit.
        figures, is_short = self.precision.figures, (self.answer.decimals <= FEWEST).all()
        is_plain = (
            figures == FEWEST
            and is_short
            and (self.step.op.normalizes or not (np.abs(self.given) > 1).any())
        )
        readings = [(decimals, False), *[(figures, True)] * bool(figures and not is_plain)]
        return [Way(*reading, shifts) for reading in readings for shifts in (False, True)]

    def _furthest(
        self, ways: Sequence[Way], starts: Starts, change: Change, loose: bool
    ) -> Array | None:
        """How far the usual ways of rounding move each row, if this step follows unwritten ones."""
        worked = self.reworker.unwritten(self.step.id, starts, change)
        if not self.precision.on_paper or sum(step.op.computes for step in worked) < 2:
            return None
        readings = frozenset(way[:2] for way in ways)
        key = (self.step.id, readings, tuple(id(step.op) for step in change), loose)
        written, known = (
            self.earlier.written,
            self._reaches if starts or change else self.reworker.shared,
        )
        if key not in known:
            known[key] = usual_reach(self.reworker, self.step, written, change, readings, loose)
        reach: Array | None = known[key]
        return reach

    def _ends(
        self,
        ways: Sequence[Way],
        starts: Starts,
        near: Values,
        change: Sequence[Step] = (),
        loose: bool = False,
    ) -> Array:
        """[low or high, way, rows, columns], with the last digit's own half unit."""
        change, count = [*self.change, *change], len(ways)
        furthest = self._furthest(ways, starts, change, loose) if near else None
        if furthest is not None:
            ways = [*ways, *(way._replace(digits=_UNROUNDED, as_figures=False) for way in ways)]
        calc = Bounds(ways, near, loose)
        known = {} if starts or change else self.reworker.shared
        key = (self.step.id, tuple(ways), loose, bool(near))
        if key not in known:
            known[key] = self.reworker.value(self.step.id, starts, change, calc), calc.sums
        ends, sums = known[key]
        middle = near.get(self.step.id, self.own)
        if ends is None or ends.shape[2:] != self.given.shape:
            ends = calc.exact(middle)
        ends = np.where(np.isfinite(ends), ends, middle)
        if self.step.op.normalizes and sums.shape[-2] in (1, len(self.given)):
            sums = np.broadcast_to(sums, (2, len(ways), len(self.given), 1))[..., 0]
            self._sums = np.stack(
                [
                    np.minimum(self._sums[0], sums[0].min(axis=0)),
                    np.maximum(self._sums[1], sums[1].max(axis=0)),
                ]
            )
        if furthest is not None and furthest.shape[0] == len(self.given):
            # Intervals alone assume the worst of every rounding at once, which passes gross errors.
            reach = _MARGIN * furthest + self.precision.half_unit
            ends = ends[:, :count].clip(ends[0, count:] - reach, ends[1, count:] + reach)
        ends = ends[:, :count]
        low, high = ends[0] - self.slack(ends[0]), ends[1] + self.slack(ends[1])
        if self.step.op.normalizes and near:
            reach = np.where(self._hidden, 0, np.maximum(GROSS, self.slack(middle)) + 1e-9)
            low, high = np.maximum(low, middle - reach), np.minimum(high, middle + reach)
        return np.stack([low, high])

    @cached_property
    def _hidden(self) -> Array:
        scores = self.own_values.get(self.step.inputs[0]) if self.step.op.normalizes else None
        is_known = scores is not None and scores.shape == self.given.shape and not self.change
        return np.asarray(is_known and scores == -np.inf)

    def _range(self, starts: Starts, near: Values) -> Array:
        whole = np.empty((2, *self.given.shape))
        for decimals in set(np.minimum(self.precision.decimals, 16).tolist()):
            rows = np.minimum(self.precision.decimals, 16) == decimals
            low, high = self._ends(self._ways(decimals), starts, near)
            whole[:, rows] = low.min(axis=0)[rows], high.max(axis=0)[rows]
        return whole

    @cached_property
    def _ranges(self) -> tuple[Array, Array]:
        """From the learner's own numbers, and from the exact ones."""
        if self.fixed:
            own, exact = (
                np.stack([v - self.slack(v), v + self.slack(v)]) for v in (self.own, self.exact)
            )
            return own, exact
        own = self._range(self.earlier.written, self.own_values)
        is_same = self.own is self.exact or np.array_equal(self.own, self.exact)
        return own, own if is_same else self._range(self.earlier.exact, self.exact_values)

    @cached_property
    def accepted(self) -> Array:
        """[low or high, rows, columns]. After a wrong step, the exact value passes besides."""
        own, exact = self._ranges
        if not self.earlier.is_sound or self.fixed:
            return own
        return np.stack([np.minimum(own[0], exact[0]), np.maximum(own[1], exact[1])])

    @property
    def _off(self) -> Array:
        return np.asarray(~self.is_at(self.own) & ~self.is_at(self.exact))

    @cached_property
    def out_of_range(self) -> Array:
        if self.own.shape != self.given.shape:
            return self.answer.filled
        if self.is_plainly_right:
            return np.zeros(self.given.shape, dtype=bool)
        off = self._off & outside(self.given, *self.accepted)
        return np.asarray(off & outside(self.given, *self._ranges[1]))

    @cached_property
    def loosest(self) -> Array:
        """As `accepted`, had everything unwritten been carried with two decimals or figures."""
        if not self.precision.on_paper:
            return self.accepted
        low, high = self._ends(COARSEST, self.earlier.behind, {}, loose=True)
        return np.stack([low.min(axis=0), high.max(axis=0)])

    @cached_property
    def bad_sums(self) -> Array:
        """The rows of weights with a sum that their digits cannot give."""
        if not self.step.op.sums_to_one or self.fixed or self.is_plainly_right:
            return np.zeros(len(self.given), dtype=bool)
        _ = self.accepted  # which finds how far a rounded denominator can move each sum
        slack = np.where(self._hidden, 0, self.slack(self.given)).sum(axis=1) + 1e-9
        with np.errstate(all="ignore"):
            totals = self.given.sum(axis=1)
        is_off = (totals < self._sums[0] - slack) | (totals > self._sums[1] + slack)
        return np.asarray(is_off & (np.abs(self.own.sum(axis=1) - 1) < 1e-6))
