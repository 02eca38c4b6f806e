"""The classic mistakes, each a rewrite of the plan. Some can be made in more than one way.

`quiz` rejects a draw in which one of these would not show, so a change here changes what a seed
gives. New mistakes go into `variants.py`, or follow from the plan in `derived.py`.
"""

from collections.abc import Callable, Iterator

import numpy as np

from attncalc.engine import HIDDEN, Arithmetic, Plan, Step
from attncalc.engine.ops import copies, linear, scores
from attncalc.engine.ops.base import Op, Region
from attncalc.engine.ops.positions import Alibi, Rotate
from attncalc.engine.ops.weights import DivideBySum, Softmax
from attncalc.engine.problem import ROPE_PAIRINGS, Array, Projection
from attncalc.marking.rewrites import Change, instead, masked_weights, named, sibling, zeroed_after

Mistake = Callable[[Plan], Iterator[Change]]


def _d_k(plan: Plan, step: Step) -> float | None:
    if isinstance(step.op, scores.DivideByRoot):
        return step.op.d_k
    raw = sibling(plan, step, "scores")
    if raw and raw.inputs:
        return plan[raw.inputs[0]].shape[1]
    if isinstance(step.op, scores.Multiply) and 1e-6 < step.op.factor < 1:
        return step.op.factor**-2
    return None


def _rescaled(op_for: Callable[[float], Op]) -> Mistake:
    def mistake(plan: Plan) -> Iterator[Change]:
        yield [s._replace(op=op_for(d)) for s in named(plan, "scaled") if (d := _d_k(plan, s))]

    return mistake


def _skipped(name: str) -> Mistake:
    def mistake(plan: Plan) -> Iterator[Change]:
        yield [step._replace(op=copies.Same()) for step in named(plan, name)]

    return mistake


def _scale_by_d_model(plan: Plan) -> Iterator[Change]:
    for width in dict.fromkeys(s.shape[1] for s in plan if s.name in ("x", "q") and not s.head):
        scaled = named(plan, "scaled")
        # Where the model's width is d_k, dividing by its root is no mistake.
        if not all(isinstance(s.op, scores.DivideByRoot) and s.op.d_k == width for s in scaled):
            yield [step._replace(op=scores.DivideByRoot(width)) for step in scaled]


def _scaled_anyway(plan: Plan) -> Iterator[Change]:
    unscaled = [s for s in named(plan, "scores") if s.inputs and not sibling(plan, s, "scaled")]
    yield [
        instead(
            step,
            lambda calc, at, q, k, op=step.op: calc.divide(
                op.apply(calc, at, q, k), calc.root(q.shape[-1])
            ),
        )
        for step in unscaled
    ]


def _softmax_instead(function: Callable[..., Array]) -> Mistake:
    def mistake(plan: Plan) -> Iterator[Change]:
        softmaxes = [step for step in plan if isinstance(step.op, Softmax)]
        yield [instead(step, function) for step in softmaxes if step.over_keys]
        yield from ([instead(step, function)] for step in softmaxes if not step.over_keys)

    return mistake


def _down_columns(calc: Arithmetic, at: Region, given: Array) -> Array:
    return Softmax().apply(calc, at, given.swapaxes(-1, -2)).swapaxes(-1, -2)


def _scores_transposed(plan: Plan) -> Iterator[Change]:
    yield [
        step._replace(inputs=step.inputs[::-1]).resized(*step.shape[::-1])
        for step in plan
        if isinstance(step.op, linear.Dot)
    ]


def _projection_transposed(plan: Plan) -> Iterator[Change]:
    turned = [
        step._replace(op=step.op.but(projection=Projection(weight.T, bias)))
        for step in plan
        if isinstance(step.op, linear.Project)
        for weight, bias in [step.op.projection]
        if weight.shape[0] == weight.shape[1]
    ]
    groups = (("q", "k", "v"), ("q", "k", "v", "output"), ("q",), ("k",), ("v",), ("output",))
    for ids in dict.fromkeys(tuple(s.id for s in turned if s.name in group) for group in groups):
        yield [step for step in turned if step.id in ids]


def _mixed_x(plan: Plan) -> Iterator[Change]:
    whole, split = [], []
    for mix in (step for step in plan if isinstance(step.op, linear.Mix)):
        values = source = plan[mix.inputs[1]]
        while source.name == "v" and source.inputs:
            source = plan[source.inputs[0]]
        if source.name != "v":
            whole.append(mix._replace(inputs=(mix.inputs[0], source.id)))
            if (
                isinstance(values.op, copies.Columns)
                and plan[values.inputs[0]].shape == source.shape
            ):

                def mixed(
                    calc: Arithmetic, at: Region, a: Array, x: Array, op: Op = values.op
                ) -> Array:
                    return calc.matmul(a, op.apply(calc, at, x))

                split.append(instead(mix, mixed, mix.inputs[0], source.id))
    yield split
    yield whole


def _mixed_k(plan: Plan) -> Iterator[Change]:
    mixes = [step for step in plan if isinstance(step.op, linear.Mix)]
    for name in ("k", "k_rotated"):
        yield [
            s._replace(inputs=(s.inputs[0], k.id)) for s in mixes if (k := sibling(plan, s, name))
        ]


def _mask_inverted(plan: Plan) -> Iterator[Change]:
    masks = [(step, mask.visible(step.whole())) for _, step, mask in masked_weights(plan)]
    yield [step._replace(op=scores.Mask(keep=~seen)) for step, seen in masks]
    # A row that is hidden whole by -1e9 keeps its weights if that is added, else is uniform.
    yield [
        step._replace(op=scores.Mask(keep=~seen | seen.all(axis=1, keepdims=True)))
        for step, seen in masks
    ]
    yield [
        instead(step, lambda calc, at, given, seen=seen: np.where(seen, -1e30, given))
        for step, seen in masks
    ]
    square = [(step, seen) for step, seen in masks if step.shape[0] == step.shape[1]]
    yield [step._replace(op=scores.Mask(keep=seen.T)) for step, seen in square]


def _mask_with_zero(plan: Plan) -> Iterator[Change]:
    yield [
        instead(step, lambda calc, at, given, mask=mask: np.where(mask.visible(at), given, 0))
        for _, step, mask in masked_weights(plan)
    ]


def _mask_after_softmax(plan: Plan) -> Iterator[Change]:
    yield [zeroed_after(*found) for found in masked_weights(plan)]


def _heads_reshaped(plan: Plan) -> Iterator[Change]:
    def split(columns: copies.Columns) -> Callable[..., Array]:
        return lambda calc, at, whole: whole.reshape(
            *whole.shape[:-2], -1, whole.shape[-2], columns.width
        )[..., columns.run, :, :]

    def join(calc: Arithmetic, at: Region, *heads: Array) -> Array:
        return np.stack(heads, axis=-3).reshape(*heads[0].shape[:-1], -1)

    splits = [instead(step, split(step.op)) for step in plan if isinstance(step.op, copies.Columns)]
    joins = [instead(step, join) for step in plan if isinstance(step.op, copies.Concatenate)]
    yield from (splits, joins, splits + joins if splits else [])


def _heads_averaged(plan: Plan) -> Iterator[Change]:
    def mean(calc: Arithmetic, at: Region, *heads: Array) -> Array:
        return calc.divide(np.sum(heads, axis=0), calc.exact(len(heads)))

    yield [instead(step, mean) for step in plan if isinstance(step.op, copies.Concatenate)]


def _rope_pairing(plan: Plan) -> Iterator[Change]:
    other = dict(zip(ROPE_PAIRINGS, ROPE_PAIRINGS[::-1], strict=True))
    yield [
        step._replace(op=step.op.but(pairing=other[step.op.pairing]))
        for step in plan
        if isinstance(step.op, Rotate)
    ]


def _kv_head_order(plan: Plan) -> Iterator[Change]:
    change = []
    for step in plan:
        if isinstance(step.op, copies.Columns) and step.head:
            run = (step.head - 1) % (plan[step.inputs[0]].shape[1] // step.op.width)
            change += [step._replace(op=step.op.but(run=run))] * (run != step.op.run)
    yield change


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


# The commonest come first: between mistakes that fit equally well, the order decides.
MISTAKES: dict[str, Mistake] = {
    "no-scale": _skipped("scaled"),
    "mask-skipped": _skipped("masked"),
    "scale-no-root": _rescaled(scores.Divide),
    "scale-by-d-model": _scale_by_d_model,
    "scale-multiplied": _rescaled(lambda d_k: scores.Multiply(d_k**0.5)),
    "scores-transposed": _scores_transposed,
    "softmax-wrong-axis": _softmax_instead(_down_columns),
    "divide-by-sum": _softmax_instead(DivideBySum().apply),
    "no-softmax": _softmax_instead(lambda calc, at, given: np.where(given == HIDDEN, 0, given)),
    "projection-transposed": _projection_transposed,
    "mixed-x": _mixed_x,
    "mixed-k": _mixed_k,
    "causal-offset": _causal_offset,
    "mask-inverted": _mask_inverted,
    "mask-with-zero": _mask_with_zero,
    "mask-after-softmax": _mask_after_softmax,
    "heads-reshaped": _heads_reshaped,
    "heads-averaged": _heads_averaged,
    "no-output-projection": _skipped("output"),
    "rope-pairing": _rope_pairing,
    "kv-head-order": _kv_head_order,
    "scaled-anyway": _scaled_anyway,
    "no-temperature": _skipped("tempered"),
}
