"""Every source of causes, in the order in which they are tried. A whole class shares one."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from attncalc.engine import Plan, Step
from attncalc.marking.causes.catalogue import (
    block,
    gradients,
    heads,
    masks,
    positions,
    products,
    sampling,
    scale,
    softmax,
)
from attncalc.marking.causes.cause import (
    RARE,
    SMALL,
    UNUSUAL,
    USUAL,
    Candidate,
    Cause,
    Places,
    combined,
)
from attncalc.marking.causes.fitted import Fitter, coarse_rounding
from attncalc.marking.causes.generic import derived, unusual
from attncalc.marking.causes.slips import SLIP, slips
from attncalc.marking.changes import only_in
from attncalc.marking.replay import Replayer, Starts, cache_key
from attncalc.marking.rule.accept import Judgement
from attncalc.messages import Message

_SUBJECTS = (scale, softmax, masks, products, heads, positions, block, gradients, sampling)
COMMON = {name: ways for subject in _SUBJECTS for name, ways in subject.COMMON.items()}
# Between common mistakes that fit equally well, these come first.
_COMMONEST = (
    "no-scale",
    "mask-skipped",
    "scale-no-root",
    "scale-by-d-model",
    "scale-multiplied",
    "scores-transposed",
    "softmax-wrong-axis",
    "divide-by-sum",
    "no-softmax",
)
_CACHED = 100  # lists of candidates
TOGETHER = 0.01  # the prior of making two mistakes, beside their own

OtherItems = Callable[[], Iterable[tuple[int, Plan]]]  # of the batch, with their numbers


def _names_step(cause: Cause, step: Step) -> bool:
    return any(cause.details.get(key) in (step.name, step.id) for key in ("step", "other"))


class Registry:
    def __init__(self, replayer: Replayer, other_items: OtherItems) -> None:
        self.replayer, self.plan, self.other_items = replayer, replayer.plan, other_items
        self._replayed: dict[object, list[Candidate]] = {}

    @cached_property
    def _classic(self) -> list[Cause]:
        names = dict.fromkeys((*_COMMONEST, *COMMON))
        return [Cause(name, change) for name in names for change in COMMON[name](self.plan)]

    @cached_property
    def _catalogue(self) -> list[Cause]:
        found = [c for s in _SUBJECTS for family in s.OTHERS for c in family(self.plan)]
        if any(
            step.part.keep is not None or step.part.score_bias is not None for step in self.plan
        ):
            found += [masks.of_other_item(self.plan, plan, n) for n, plan in self.other_items()]
        possible = (cause for cause in (*self._classic, *found) if cause.change)
        return sorted(possible, key=lambda cause: -cause.prior)

    def _common(self) -> Iterator[tuple[Cause, ...]]:
        return ((cause,) for cause in self._catalogue if cause.prior >= 1)

    @cached_property
    def _rarer_causes(self) -> list[Cause]:
        found = [*(cause for cause in self._catalogue if cause.prior < 1), *derived(self.plan)]
        return sorted(found, key=lambda cause: -cause.prior)

    def _rarer(self) -> Iterator[tuple[Cause, ...]]:
        return zip(self._rarer_causes, strict=True)

    @cached_property
    def _unusual_causes(self) -> list[Cause]:
        return list(unusual(self.plan))

    def _unusual(self) -> Iterator[tuple[Cause, ...]]:
        return zip(self._unusual_causes, strict=True)

    def _pairs(self) -> Iterator[tuple[Cause, ...]]:
        for first, second in combinations([c for c in self._classic if c.change], 2):
            if first.name == second.name:
                continue
            if {step.id for step in first.change}.isdisjoint(step.id for step in second.change):
                yield first, second
            elif second.name == "mask-after-softmax":  # it wraps whatever gives the weights
                for change in COMMON[second.name](self.plan.replacing(first.change)):
                    yield first, second._replace(change=change)

    def _as_made(self, cause: Cause, worked: set[str], starts: Starts) -> Cause | None:
        """None if it was made in a step that the learner wrote, which has its own verdict."""
        if not (made := [self.plan[step.id] for step in cause.change if step.id in worked]):
            return None
        passed = [self.plan[step.id] for step in cause.change if step.id in starts]
        passed = [step for step in passed if step.id not in worked]
        if not {type(s.op) for s in passed} <= {type(s.op) for s in made}:
            return None
        if any(_names_step(cause, step) for step in made):
            return cause
        if any(_names_step(cause, step) for step in passed):
            return None
        for step in (self.plan[key] for key in starts if _names_step(cause, self.plan[key])):
            return cause._replace(remark=Message("causes.when-used", step=step.id))
        return cause

    def _replay(
        self, step: Step, starts: Starts, group: Iterable[tuple[Cause, ...]]
    ) -> Iterator[Candidate]:
        worked = {s.id for s in self.replayer.unwritten(step.id, starts)}
        unchanged = self.replayer.values(step.id, starts)
        for causes in group:
            made = tuple(filter(None, (self._as_made(c, worked, starts) for c in causes)))
            if len(made) == len(causes):
                values = self.replayer.values(
                    step.id, starts, combined(made), None, False, unchanged
                )
                if step.id in values:
                    yield Candidate(made, values[step.id])

    def _is_small(self, step: Step, starts: Starts) -> bool:
        return sum(s.cells for s in self.replayer.chain(step.id, starts)) <= SMALL

    def _listed(
        self, step: Step, starts: Starts, group: Callable[[], Iterable[tuple[Cause, ...]]]
    ) -> Iterable[Candidate]:
        if not self._is_small(step, starts):
            return self._replay(step, starts, group())
        if len(self._replayed) > _CACHED:
            self._replayed.clear()
        if (key := (step.id, group.__name__, cache_key(starts))) not in self._replayed:
            self._replayed[key] = list(self._replay(step, starts, group()))
        return self._replayed[key]

    def common(self, judgement: Judgement) -> Iterable[Candidate]:
        return self._listed(judgement.step, judgement.earlier.written, self._common)

    def rarer(self, judgement: Judgement) -> Iterable[Candidate]:
        return self._listed(judgement.step, judgement.earlier.written, self._rarer)

    def slips(self, judgement: Judgement) -> Iterable[Candidate]:
        return slips(judgement) if judgement.own.fits else ()

    def coarse(self, judgement: Judgement) -> Iterable[Candidate]:
        return coarse_rounding(judgement) if judgement.own.fits and judgement.own.by_hand else ()

    def unusual(self, judgement: Judgement) -> Iterator[Candidate]:
        if self._is_small(judgement.step, starts := judgement.earlier.written):
            yield from self._listed(judgement.step, starts, self._unusual)
            yield from self._listed(judgement.step, starts, self._pairs)
            yield from self._replay(
                judgement.step, starts, zip(self._partly(judgement), strict=True)
            )

    def unused(self, judgement: Judgement) -> Iterator[Candidate]:
        """A common mistake, in work that did not go on from the values that were written."""
        if not (starts := judgement.earlier.written):
            return
        remark = Message("causes.not-used", step=", ".join(starts))
        for (cause,), values, _ in self._listed(judgement.step, {}, self._common):
            yield Candidate((cause._replace(prior=UNUSUAL, remark=remark),), values, True)

    def _fitted(
        self, judgement: Judgement, family: Callable[[Fitter], Iterator[Cause]]
    ) -> Iterable[Candidate]:
        step, starts = judgement.step, judgement.earlier.written
        if not judgement.own.fits or (judgement.wrong.sum() < 2 and step.name != "masked"):
            return ()
        fitter = Fitter(self.replayer, step, starts, judgement.given, judgement.wrong)
        return self._replay(step, starts, zip(family(fitter), strict=True))

    def plainly_seen(self, judgement: Judgement) -> Iterable[Candidate]:
        return self._fitted(judgement, Fitter.plainly_seen)

    def fitted(self, judgement: Judgement) -> Iterator[Candidate]:
        yield from self._fitted(judgement, Fitter.likely)

    def fitted_unusual(self, judgement: Judgement) -> Iterator[Candidate]:
        if self._is_small(judgement.step, judgement.earlier.written):
            yield from self._fitted(judgement, Fitter.unusual)

    def _partly(self, judgement: Judgement) -> Iterator[Cause]:
        """A usual mistake that was made for some queries only, in one head, or in one step."""
        step, rows = judgement.step, np.asarray(judgement.wrong.any(axis=1))
        for cause in (c for c in self._catalogue if c.prior >= USUAL):
            parts = []
            if step.per_query and not rows.all() and all(s.per_query for s in cause.change):
                where = Places(step.rows, tuple(np.flatnonzero(rows).tolist()))
                change = only_in(self.plan, cause.change, rows)
                parts.append((change, Message("causes.only-rows", rows=where)))
            numbers = {changed.head for changed in cause.change}
            for head in numbers if len(numbers) > 1 and None not in numbers else ():
                change = [changed for changed in cause.change if changed.head == head]
                parts.append((change, Message("causes.only-head", head=head)))
            names = dict.fromkeys(changed.name for changed in cause.change)
            is_one_op = len({type(self.plan[changed.id].op) for changed in cause.change}) == 1
            for name in names if len(names) > 1 and is_one_op else ():
                change = [changed for changed in cause.change if changed.name == name]
                parts.append((change, Message("causes.only-step", step=name)))
            for change, remark in parts:
                yield cause._replace(change=change, prior=cause.prior * RARE, remark=remark)


class Source(NamedTuple):
    """Its candidates have at most this prior, so it is spared where a cause is clearly ahead."""

    candidates: Callable[[Registry, Judgement], Iterable[Candidate]]
    prior: float
    is_fitted: bool = False
    is_sweeping: bool = False  # it moves many cells, and so is spared where one alone is off


SOURCES = (
    Source(Registry.common, 1),
    Source(Registry.rarer, USUAL),
    Source(Registry.plainly_seen, USUAL),
    Source(Registry.slips, SLIP),
    Source(Registry.coarse, USUAL, is_sweeping=True),
    Source(Registry.unusual, UNUSUAL, is_sweeping=True),
    Source(Registry.unused, UNUSUAL),
    Source(Registry.fitted, 0.1, is_fitted=True),
    Source(Registry.fitted_unusual, UNUSUAL, is_fitted=True),
)
