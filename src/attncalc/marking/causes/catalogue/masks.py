"""Mistakes in hiding keys."""

from collections.abc import Callable, Iterator

import numpy as np

from attncalc.engine import HIDDEN, Arithmetic, Array, Plan
from attncalc.engine.ops import scores
from attncalc.engine.ops.base import Region
from attncalc.engine.ops.positions import Alibi, Rotate
from attncalc.marking.causes.cause import USUAL, Cause, Family, Mistake, skipped
from attncalc.marking.changes import (
    Change,
    instead,
    masked_weights,
    with_op,
    zeroed_after,
)

_VERY_LOW = -1e30  # as code writes in place of -inf


def _filled(mask: scores.Mask, low: float) -> Callable[..., Array]:
    return lambda calc, at, given: np.where(mask.visible(at), given, low)


def _mask_inverted(plan: Plan) -> Iterator[Change]:
    masks = [(step, mask.visible(step.whole())) for _, step, mask in masked_weights(plan)]
    yield [step._replace(op=scores.Mask(keep=~seen)) for step, seen in masks]
    # A row that is hidden whole by -1e9 keeps its weights if that is added, else is uniform.
    yield [
        step._replace(op=scores.Mask(keep=~seen | seen.all(axis=1, keepdims=True)))
        for step, seen in masks
    ]
    yield [
        instead(step, lambda calc, at, given, seen=seen: np.where(seen, _VERY_LOW, given))
        for step, seen in masks
    ]
    square = [(step, seen) for step, seen in masks if step.shape[0] == step.shape[1]]
    yield [step._replace(op=scores.Mask(keep=seen.T)) for step, seen in square]


def _mask_with_zero(plan: Plan) -> Iterator[Change]:
    yield [instead(step, _filled(mask, 0)) for _, step, mask in masked_weights(plan)]


def _mask_after_softmax(plan: Plan) -> Iterator[Change]:
    yield [zeroed_after(*found) for found in masked_weights(plan)]


def _causal_offset(plan: Plan) -> Iterator[Change]:
    masks = [(s, m) for _, s, m in masked_weights(plan) if (m.left, m.right) != (None, None)]
    if not masks:
        return
    queries, keys = int(masks[0][0].whole().rows[-1]) + 1, masks[0][0].shape[1]
    for offset in {0, keys - queries} - {masks[0][1].offset}:
        moved = [step._replace(op=mask.but(offset=offset)) for step, mask in masks]
        yield moved
        positions = [
            step._replace(op=step.op.but(offset=offset))
            for step in plan
            if isinstance(step.op, Rotate | Alibi) and step.per_query
        ]
        yield moved + positions if positions else []


def _layers_of(mask: scores.Mask, at: Region) -> dict[str, Array]:
    """What each of the masks that make up this one lets through."""
    parts = {name: vars(mask).get(name) for name in ("left", "right", "keep")}
    return {
        name: scores.Mask(mask.offset, **{name: part}).visible(at)
        for name, part in parts.items()
        if part is not None
    }


def _other_views(mask: scores.Mask, at: Region) -> Iterator[tuple[str, Array]]:
    seen, is_self = mask.visible(at), at.distances(mask.offset) == 0
    others = seen & ~is_self
    blind = ~others.any(axis=1, keepdims=True)
    # A row that is left with no key gives zeros, or keeps its own, or if -1e9 is added, all.
    for kept in (others, others | (blind & seen), others | blind):
        yield "mask-diagonal", kept
    for step in (1, -1):
        left, right = (side and max(0, side + step) for side in (mask.left, mask.right))
        left = step if mask.left == 0 < step else left
        for sides in ({"left": left, "right": right}, {"left": left}, {"right": right}):
            yield "mask-window", mask.but(**sides).visible(at)
    layers = _layers_of(mask, at)
    for name, layer in layers.items() if len(layers) > 1 else ():
        rest = np.all([other for key, other in layers.items() if key != name], axis=0)
        yield "mask-skipped", rest
        for flipped in (~layer, ~layer | is_self)[: 1 + (name != "keep")]:
            yield "mask-inverted", rest & flipped
            yield "mask-inverted", (rest & flipped) | ~(rest & flipped).any(axis=1, keepdims=True)


def _masks(plan: Plan) -> Iterator[Cause]:
    masks = [(step, mask) for _, step, mask in masked_weights(plan)]
    for views in zip(*(_other_views(mask, step.whole()) for step, mask in masks), strict=False):
        change = [
            s._replace(op=scores.Mask(keep=v)) for (s, _), (_, v) in zip(masks, views, strict=True)
        ]
        name = views[0][0]
        yield Cause(
            name,
            change,
            USUAL,
            {},
            f"one-{name}" if name in ("mask-skipped", "mask-inverted") else "",
        )
    # Filled with -1e9, a row that is left with no key weighs all keys evenly.
    filled = [
        instead(step, _filled(mask.but(offset=mask.offset - 1), _VERY_LOW))
        for step, mask in masks
        if (mask.left, mask.right) == (None, 0)
    ]
    yield Cause("mask-diagonal", filled, USUAL)
    for moved, sentence in ((1, "mask-later"), (-1, "mask-earlier")):
        causal = [s._replace(op=m.but(offset=m.offset + moved)) for s, m in masks if m.right == 0]
        yield Cause("off-by-one", causal, 0.2, {}, sentence)
    for marks_seen in (True, False):
        added = [
            instead(step, lambda calc, at, s, m=mask, one=marks_seen: s + (m.visible(at) == one))
            for step, mask in masks
        ]
        yield Cause("mask-added", added, USUAL)


def _padding_on_queries(plan: Plan) -> Iterator[Cause]:
    """A padded query is then left with no key, and gets zeros, even weights or its own."""
    masks = [
        (step, mask.but(keep=None).visible(step.whole()), mask.keep[0, step.whole().rows, None])
        for _, step, mask in masked_weights(plan)
        if mask.keep is not None
        and (mask.keep == mask.keep[0]).all()
        and step.whole().rows[-1] + 1 == step.shape[1]
    ]
    for filling in (HIDDEN, 0.0):
        change = [
            instead(
                step,
                lambda calc, at, given, seen=seen, real=real, filling=filling: np.where(
                    real, np.where(seen, given, HIDDEN), filling
                ),
            )
            for step, seen, real in masks
        ]
        # It is the commonest way to transpose a mask.
        yield Cause("padding-on-queries", change, 1.5)


def _adjusted_late(plan: Plan) -> Iterator[Cause]:
    """The step before the mask, done to its -inf too, which a bounded function makes finite."""

    def worked(mask: scores.Mask, before: scores.Adjustment) -> Callable[..., Array]:
        def hidden_too(calc: Arithmetic, at: Region, given: Array) -> Array:
            return np.where(
                mask.visible(at), given, before.cells(calc, at, np.full_like(given, HIDDEN))
            )

        return hidden_too

    change, told = [], {}
    for _, step, mask in masked_weights(plan):
        if isinstance((before := plan[step.inputs[0]]).op, scores.Adjustment):
            change.append(instead(step, worked(mask, before.op)))
            told = {"step": before.name, "other": step.name}
    yield Cause("step-late", change, USUAL, told, "late")


def of_other_item(plan: Plan, other: Plan, item: int) -> Cause:
    """The mask of another item of the batch."""
    masks = with_op(plan, scores.Mask, scores.AddBias)
    change = [step._replace(op=other[step.id].op) for step in masks if step.id in other]
    return Cause("mask-of-other-item", change, USUAL, {"item": item}, "other-item")


COMMON: dict[str, Mistake] = {
    "mask-skipped": skipped("masked"),
    "causal-offset": _causal_offset,
    "mask-inverted": _mask_inverted,
    "mask-with-zero": _mask_with_zero,
    "mask-after-softmax": _mask_after_softmax,
}
OTHERS: tuple[Family, ...] = (
    _masks,
    _padding_on_queries,
    _adjusted_late,
)
