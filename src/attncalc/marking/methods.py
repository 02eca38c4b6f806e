"""Other right ways to the same result, which round differently and write other values."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from attncalc.engine import Arithmetic, Array, Plan, Step
from attncalc.engine.ops import linear
from attncalc.engine.ops.base import Op, Region
from attncalc.engine.ops.norms import Standardize
from attncalc.engine.ops.weights import Normalize, Softmax
from attncalc.marking.rewrites import (
    Change,
    Instead,
    followed_by,
    masked_weights,
    named,
    sibling,
    zeroed_after,
)

_TINY_EPS = 1e-5  # on paper, nobody adds this


def _scale_first(plan: Plan, written: Container[str]) -> Change:
    """The two steps change places, so that the first holds the scaled queries."""
    change = []
    for scaled in named(plan, "scaled"):
        raw = sibling(plan, scaled, "scores")
        if raw and isinstance(raw.op, linear.Dot) and raw.id not in written:
            queries, keys = raw.inputs
            change.append(raw._replace(op=scaled.op, inputs=(queries,)))
            change.append(scaled._replace(op=raw.op, inputs=(raw.id, keys)))
    return change


class _Renormalised(Normalize):
    zeroed: Op

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return calc.shares(self.zeroed.apply(calc, at, *inputs))


def _renormalised(plan: Plan) -> Change:
    zeroed = (zeroed_after(*found) for found in masked_weights(plan) if found[0].op.sums_to_one)
    return [step._replace(op=_Renormalised(step.op)) for step in zeroed]


def _without_eps(plan: Plan) -> Change:
    norms = [(step, step.op) for step in plan if isinstance(step.op, Standardize)]
    return [
        s._replace(op=op.but(norm=op.norm._replace(eps=0)))
        for s, op in norms
        if 0 < op.norm.eps <= _TINY_EPS
    ]


def other_orders(plan: Plan, step: Step, written: Container[str]) -> dict[str, Change]:
    """Other right ways to this step's value, which round at other places."""
    reached = plan.leading_to([step.id])
    changes = {"scaled-first": _scale_first(plan, written), "renormalised": _renormalised(plan)}
    ends = {"scaled-first": "scaled", "renormalised": "weights"}
    changes["no-eps"] = _without_eps(plan)
    return {
        name: change
        for name, change in changes.items()
        if any(s.id in reached and s.name == ends.get(name, s.name) for s in change)
    }


class Form(NamedTuple):
    """A step as another method writes it."""

    name: str
    change: Change
    needs_sequel: bool  # by itself it could as well be a mistake


def other_forms(plan: Plan, step: Step) -> Iterator[Form]:
    scales = [
        s
        for s in named(plan, "scaled")
        if s.layer == step.layer and s.part is step.part and step.head in (None, s.head)
    ]
    if step.name in ("q", "scores") and scales:
        yield Form("scaled-first", [followed_by(step, scales[0].op)], True)
    if step.name == "masked" and scales and step.inputs == (scales[0].id,):
        unscaled = step._replace(inputs=scales[0].inputs)
        yield Form("masked-first", [unscaled], True)
    if step.name == "scaled" and (tempered := sibling(plan, step, "tempered")):
        yield Form("tempered", [followed_by(step, tempered.op)], False)
    weights = sibling(plan, step, "weights")
    if (
        weights
        and isinstance(weights.op, Softmax)
        and weights.op.sums_to_one
        and (step.name == "scaled" or step.id in weights.inputs)
    ):
        lowered = Instead(lambda calc, at, given: calc.subtract(given, Arithmetic().shift(given)))
        yield Form("shifted", [followed_by(step, lowered)], False)
