"""Other right ways to the same result, which round differently and write other values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from attncalc.engine import Arithmetic, Array, Plan, Step
from attncalc.engine.ops import copies, linear
from attncalc.engine.ops.base import Op, Region
from attncalc.engine.ops.scores import Adjustment, DivideByRoot
from attncalc.engine.ops.weights import Softmax
from attncalc.marking.rewrites import (
    Change,
    Instead,
    instead,
    masked_weights,
    named,
    sibling,
    zeroed_after,
)


def _scale_first(plan: Plan) -> Change:
    def scored(scale: Op) -> Op:
        return Instead(
            lambda calc, at, q, k: linear.Dot().apply(
                calc, at, calc.finished(scale.apply(calc, at, q), "scaled"), k
            )
        )

    change = []
    for scaled in named(plan, "scaled"):
        raw = sibling(plan, scaled, "scores")
        if raw and isinstance(raw.op, linear.Dot) and isinstance(scaled.op, Adjustment):
            change.append(raw._replace(op=scored(scaled.op)))
            change.append(scaled._replace(op=copies.Same()))
    return change


def _by_reciprocal(plan: Plan) -> Change:
    def scaled(calc: Arithmetic, at: Region, given: Array, d_k: int) -> Array:
        return calc.multiply(given, calc.finished(calc.exact(d_k**-0.5), "root"))

    return [
        instead(step, lambda calc, at, given, d_k=step.op.d_k: scaled(calc, at, given, d_k))
        for step in plan
        if isinstance(step.op, DivideByRoot)
    ]


def making_up_one(plan: Plan, but: Step | None = None) -> Plan:
    """Each largest weight taken as 1 minus the others, in every step but one."""

    def made_up(calc: Arithmetic, at: Region, shares: Array) -> Array:
        shares = calc.finished(shares, "weights")
        largest = np.arange(shares.shape[-1]) == shares.argmax(axis=-1, keepdims=True)
        totals = calc.total(shares)
        return np.where(largest & (totals > 0), shares + 1 - totals, shares)

    steps = (s for s in plan if isinstance(s.op, Softmax) and not (but and s.id == but.id))
    return plan.replacing(_then(step, Instead(made_up)) for step in steps)


def _renormalised(plan: Plan) -> Change:
    def shares(calc: Arithmetic, kept: Array, unrounded: Array) -> Array:
        # Where rounding left nothing of a row, a person would go back for more digits.
        kept = np.where(calc.total(kept) > 0, kept, unrounded)
        totals = calc.total(kept)
        return calc.divide(kept, np.where(totals > 0, totals, 1))

    def weights(zeroed: Op) -> Op:
        return Instead(
            lambda calc, at, given: shares(
                calc,
                calc.finished(zeroed.apply(calc, at, given), "weights"),
                zeroed.apply(Arithmetic(), at, given),
            )
        )

    steps = [zeroed_after(*found) for found in masked_weights(plan)]
    return [step._replace(op=weights(step.op)) for step in steps]


def scalings(plan: Plan, step: Step) -> list[Plan]:
    """The plan itself, and with the other ways of scaling that leave this step as it is."""
    changes = [_by_reciprocal(plan), _scale_first(plan) if step.name != "scores" else []]
    return [plan, *(plan.replacing(change) for change in changes if change)]


def equivalent_plans(plan: Plan, step: Step) -> Iterator[Plan]:
    renormalised = [_renormalised(plan), _renormalised(making_up_one(plan))]
    for scaling in scalings(plan, step):
        yield scaling
        yield from (scaling.replacing(change) for change in renormalised if change)


class Form(NamedTuple):
    """A step as another method writes it."""

    name: str
    plan: Plan
    needs_sequel: bool  # by itself it could as well be a mistake


def _then(step: Step, op: Op) -> Step:
    return instead(
        step, lambda calc, at, *given: op.apply(calc, at, step.op.apply(calc, at, *given))
    )


def other_forms(plan: Plan, step: Step) -> Iterator[Form]:
    scales = [
        s for s in named(plan, "scaled") if s.layer == step.layer and step.head in (None, s.head)
    ]
    if step.name in ("q", "scores") and scales:
        yield Form("scaled-first", plan.replacing([_then(step, scales[0].op)]), True)
    if step.name == "masked" and scales and step.inputs == (scales[0].id,):
        unscaled = step._replace(inputs=scales[0].inputs)
        yield Form("masked-first", plan.replacing([unscaled]), True)
    if step.name == "scaled" and (tempered := sibling(plan, step, "tempered")):
        yield Form("tempered", plan.replacing([_then(step, tempered.op)]), False)
    weights = sibling(plan, step, "weights")
    if (
        weights
        and isinstance(weights.op, Softmax)
        and (step.name == "scaled" or step.id in weights.inputs)
    ):
        lowered = Instead(lambda calc, at, given: given - Arithmetic().shift(given))
        yield Form("shifted", plan.replacing([_then(step, lowered)]), False)
