"""Mistakes whose size is read from the answer: a factor, or a mask."""

from collections.abc import Callable, Iterator

import numpy as np

from attncalc.engine import HIDDEN, Array, Step
from attncalc.engine.ops import scores
from attncalc.marking.precision import distance
from attncalc.marking.reworking import Reworker, Starts
from attncalc.marking.rewrites import Change, Guess, Instead, followed_by, instead, sibling
from attncalc.marking.variants import rescaled

_CELLS_AT_ONCE = 100_000
_WIDEST = 6  # the natural logarithm of the largest factor


def _best_factor(misses: Callable[[Array], Array], at_once: int) -> float:
    low, high = -float(_WIDEST), float(_WIDEST)
    while high - low > 1e-7:
        powers = np.linspace(low, high, at_once)
        best = int(misses(np.exp(powers)).argmin())
        low, high = powers[max(best - 1, 0)], powers[min(best + 1, at_once - 1)]
    return float(np.exp(low))


def _scale(reworker: Reworker, step: Step, starts: Starts, given: Array) -> Iterator[Guess]:
    plan, chain = reworker.plan, reworker.unwritten(step.id, starts)
    worked = {s.id for s in chain}

    def scaled_by(factors: Array) -> Change:
        return rescaled(plan, Instead(lambda calc, at, raw: raw * factors[:, None, None]))

    def misses(factors: Array) -> Array:
        values = reworker.value(step.id, starts, scaled_by(factors))
        if values is None or values.shape[1:] != given.shape:
            return factors
        return np.asarray(np.square(distance(given, values).clip(max=1e9)).sum(axis=(1, 2)))

    if not worked.isdisjoint(s.id for s in scaled_by(np.ones(1))):
        at_once = int(np.clip(_CELLS_AT_ONCE // sum(s.cells for s in chain), 7, 129))
        divisor = 1 / _best_factor(misses, at_once)
        square = round(divisor**2)
        is_root = square > 1 and abs(square**0.5 / divisor - 1) < 0.005 and square**0.5 % 1
        details = {"divisor": f"{divisor:.3g}", "count": square}
        change = rescaled(plan, Instead(lambda calc, at, raw: calc.rounded(raw / divisor)))
        if abs(np.log(divisor)) < _WIDEST - 0.1:
            yield Guess("scale-other", change, 0.05, details, "root" if is_root else "divisor")


def _multiple(step: Step, given: Array, own: Array) -> Iterator[Guess]:
    both = np.isfinite(given) & np.isfinite(own)
    if own[both].any() and (factor := given[both] @ own[both] / (own[both] @ own[both])):
        times = Instead(lambda calc, at, right: np.where(right == HIDDEN, right, right * factor))
        details = {"step": step.name, "factor": f"{factor:.3g}", "divisor": f"{1 / factor:.3g}"}
        yield Guess("factor", [followed_by(step, times)], 0.03, details, "factor")


def _mask(reworker: Reworker, step: Step, given: Array, own: Array) -> Iterator[Guess]:
    if not step.op.normalizes and step.name != "masked":
        return
    nothing = 0 if step.op.normalizes else HIDDEN
    mask = scores.Mask(keep=np.where(np.isnan(given), own, given) != nothing)
    if masked := sibling(reworker.plan, step, "masked"):
        yield Guess("mask-other", [masked._replace(op=mask)], 0.01)
    else:
        hiding = instead(step, lambda calc, at, s: step.op.apply(calc, at, mask.apply(calc, at, s)))
        yield Guess("mask-other", [hiding], 0.01, {}, "mask-unasked")


def fitted(
    reworker: Reworker, step: Step, starts: Starts, given: Array, own: Array
) -> Iterator[Guess]:
    yield from _scale(reworker, step, starts, given)
    yield from _multiple(step, given, own)
    yield from _mask(reworker, step, given, own)
