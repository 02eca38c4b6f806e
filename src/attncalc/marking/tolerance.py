"""Whether each cell is right: in its range, or given by an honest habit, and not impossible."""

from collections.abc import Iterator
from functools import cached_property
from itertools import product
from math import e

import numpy as np

from attncalc.engine import Array
from attncalc.marking.bounds import Way
from attncalc.marking.habit_search import Search, constant_taken
from attncalc.marking.habits import ON_PAPER_CELLS
from attncalc.marking.methods import other_orders
from attncalc.marking.precision import FEWEST, distance, outside
from attncalc.marking.ranges import COARSEST, Earlier, Ranges
from attncalc.marking.reworking import GROSS
from attncalc.marking.rewrites import Change
from attncalc.messages import Message

_FAINT = 15  # halves of the last digit
_SLIGHT, _NEVER_ROUNDING = 0.03, 4 * GROSS  # of the step's size


class Judgement(Ranges):
    passed_by: Message | None = None  # the habit, if one was needed

    @property
    def size(self) -> float:
        """Of the step's largest value. It is at least 1, but gradients are small by nature."""
        least = 0 if self.step.gradient_of else 1
        return float(np.abs(np.nan_to_num(self.own, neginf=0)).max(initial=least))

    def with_change(self, change: Change, earlier: Earlier) -> "Judgement":
        return Judgement(self.reworker, self.step, self.answer, earlier, self.fixed, change)

    def _makes_up_one(self, wrong: Array) -> Array:
        """The rows in which the largest or the last weight was taken as 1 minus the others."""
        with np.errstate(all="ignore"):
            sums_to_one = np.abs(self.given.sum(axis=1) - 1) < 1e-9
        keys = np.arange(self.given.shape[1])
        last = np.where(self.given > 0, keys, 0).max(axis=1, keepdims=True)
        is_usual = (keys == last) | (self.own >= self.own.max(axis=1, keepdims=True) - 0.01)
        impossible = (
            ~is_usual | (self.given <= 0) | self._hidden | (distance(self.given, self.own) > GROSS)
        )
        return np.asarray(
            sums_to_one & (wrong.sum(axis=1) == 1) & ~(wrong & impossible).any(axis=1)
        )

    @cached_property
    def _orders(self) -> dict[str, Change]:
        return (
            {} if self.change else other_orders(self.reworker.plan, self.step, self.earlier.written)
        )

    def _dropping_tiny(self, ways: list[Way]) -> list[Way]:
        """These ways with 0 for 0.0018, if an unwritten step has such a weight."""
        earlier = self.reworker.unwritten(self.step.id, self.earlier.written, self.change)[:-1]
        weights = [self.own_values[step.id] for step in earlier if step.op.normalizes]
        limits = {n for n in (1, 5, 10) for a in weights if ((a > 0) & (a < n / 1000)).any()}
        return [way._replace(tiny=limit) for limit in limits for way in ways]

    def has_tiny_weights(self) -> bool:
        return self.precision.on_paper and bool(self._dropping_tiny([Way(FEWEST)]))

    def _other_ranges(self) -> Iterator[tuple[Message, Array]]:
        """Each further thing that honest work may have done, with the ranges of its ways."""
        behind, near = self.earlier.behind, self.own_values
        ways = self._ways(int(self.precision.decimals.min(initial=16)))
        if behind:
            yield Message("rounding.more-digits"), self._ends(ways, behind, near)
        yield Message("rounding.printed"), self._ends(ways, behind, near, loose=True)
        if not self.precision.on_paper:
            return
        if tiny := self._dropping_tiny(ways):
            yield Message("rounding.tiny"), self._ends(tiny, behind, near)
        if not self.step.op.normalizes:
            made_up = [way._replace(makes_up=which) for way in ways for which in (1, 2)]
            yield Message("rounding.makes-up"), self._ends(made_up, behind, near)
        for name, change in self._orders.items():
            yield Message(f"rounding.{name}"), self._ends(ways, behind, near, change)

    def _with_short_constants(self, places: dict[str, float]) -> Message | None:
        """√2 = 1.41, 1/√2 = 0.71 and e = 2.72 are honest at any precision."""
        roots = (0, 2, -2, 3, -3) if "root" in places else (0,)
        ways = self._ways(int(self.precision.decimals.min()))
        ways += self._dropping_tiny(ways)
        pairs = [
            (root, base) for base, root in product((0, 2, 3) if "e" in places else (0,), roots)
        ][1:]
        every = [way._replace(root=root, base=base) for root, base in pairs for way in ways]
        for change in ([], *self._orders.values()) if pairs else ():
            ends = self._ends(every, self.earlier.behind, self.own_values, change)
            for index in np.flatnonzero(~outside(self.given, *ends).any(axis=(1, 2)))[:1]:
                root, base = pairs[index // len(ways)]
                told = [constant_taken(places["root"] ** np.sign(root), abs(root))] if root else []
                told += [constant_taken(e, base)] * bool(base)
                return Message("rounding.habit", ways=Message.joined(told))
        return None

    @cached_property
    def search(self) -> Search:
        return Search(
            self.reworker,
            self.step,
            self.earlier.written,
            self.given,
            self.precision,
            list(self.change),
        )

    def _excuse(self, wrong: Array) -> Array:
        """The cells that stay wrong whatever else honest work may have done."""
        low, high = self.loosest
        margin = np.maximum(
            np.nan_to_num(high - low) / 2,
            GROSS * np.maximum(1, np.abs(np.nan_to_num(low, neginf=0))),
        )
        is_far = (
            self.precision.on_paper
            and (outside(self.given, low - margin, high + margin) & wrong).any()
        )
        if is_far and (not self.earlier.behind or wrong.sum() == 1):
            return wrong
        for reason, ends in self._other_ranges():
            fits = np.asarray((~outside(self.given, *ends) | ~wrong).all(axis=2).any(axis=0))
            if (wrong & fits[:, None]).any():
                wrong, self.passed_by = wrong & ~fits[:, None], reason
            if not wrong.any() or is_far:
                return wrong
        if not self.precision.on_paper or self.given.size > ON_PAPER_CELLS:
            return wrong
        found = self._with_short_constants(self.search.places)
        if not found and not self.change and not outside(self.given, *self.loosest).any():
            found = self.search.told(self.search.simple())
        self.passed_by = found or self.passed_by
        return wrong & (found is None)

    def pass_if_reproduced(self) -> bool:
        """Whether some precision for each unwritten step gives the answer digit for digit.

        The search takes up to a second, so it is for answers that no plain mistake explains.
        """
        if self.fixed or self.own.shape != self.given.shape or not self.precision.on_paper:
            return False
        if distance(self.given, self.own).max() > _NEVER_ROUNDING * self.size:
            return False
        is_spread = 4 * (~self.is_at(self.own)).sum() > self.answer.filled.sum()
        orders = (self.with_change(order, self.earlier) for order in self._orders.values())
        for worked in (self, *orders) if is_spread else ():
            if worked.search.places and not outside(self.given, *worked.loosest).any():
                if found := worked.search.told(worked.search.mixed()):
                    self.wrong, self.passed_by = np.zeros_like(self.wrong), found
                    return True
        return False

    def is_blurred(self) -> bool:
        """Whether many cells are a little off, as two digits in the unwritten steps leave them."""
        if self.fixed or self.own.shape != self.given.shape or not self.precision.on_paper:
            return False
        every = distance(self.given, self.own)
        is_off = ~self.is_at(self.own)
        is_far = is_off & (every > every.max() / 10)
        # One cell or one row is a slip.
        rows = min(2, self.answer.filled.any(axis=1).sum())
        is_spread = is_far.sum() > 1 and is_far.any(axis=1).sum() >= rows
        is_spread &= is_off.sum() >= self.answer.filled.sum() / 4
        is_faint = (every <= _FAINT * self.precision.half_unit).all()
        if not (is_spread or is_faint) or every.max() > GROSS * self.size:
            return False
        low, high = self._ends(COARSEST, self.earlier.behind, self.own_values)
        return not outside(self.given, low.min(axis=0), high.max(axis=0)).any()

    def pass_if_blurred(self) -> bool:
        """For an answer that no mistake gives: its way of rounding need not be found."""
        worked = self.reworker.unwritten(self.step.id, self.earlier.written)[:-1]
        if not any(step.op.computes for step in worked) or not self.is_blurred():
            return False
        if self.bad_sums.any() or distance(self.given, self.own).max() > _SLIGHT * self.size:
            return False
        self.wrong, self.passed_by = np.zeros_like(self.wrong), Message("rounding.two-digits")
        return True

    @cached_property
    @np.errstate(all="ignore")
    def wrong(self) -> Array:
        wrong = self.out_of_range
        if self.fixed or self.own.shape != self.given.shape or self.is_plainly_right:
            return wrong
        if self.step.op.sums_to_one and (made_up := self._makes_up_one(wrong)).any():
            wrong, self.passed_by = wrong & ~made_up[:, None], Message("rounding.makes-up")
        impossible = self.bad_sums & ~wrong.any(axis=1)
        if wrong.any():
            wrong = self._excuse(wrong)
        if impossible.any() and not self.change and self.search.simple():
            return wrong
        return np.asarray(wrong | (self._off & impossible[:, None]))

    def reason(self, with_search: bool) -> Message | None:
        """Why a right answer is not the exact value, rightly rounded."""
        if self.wrong.any() or self.fixed or self.is_at(self.exact).all():
            return None
        if self.is_plainly_right:
            return Message("rounding.own")
        if with_search and not self.passed_by:
            return self.search.told(self.search.simple()) or Message("rounding.in-range")
        return self.passed_by or Message("rounding.in-range")
