"""The steps that a plan has only when they are asked for."""

from attncalc.engine import kinds
from attncalc.engine.kinds import Kind
from attncalc.engine.ops.base import Op
from attncalc.engine.ops.probes import Jacobian, LogSumExp
from attncalc.engine.ops.weights import Softmax
from attncalc.engine.plan import Axis, Plan, Step
from attncalc.engine.problem import Problem


def _softmaxes(plan: Plan) -> list[tuple[Step, Softmax]]:
    return [(step, step.op) for step in plan if isinstance(step.op, Softmax) and step.over_keys]


def _beside(weights: Step, kind: Kind, op: Op) -> Step:
    return weights._replace(id=weights.id.removesuffix(weights.name) + kind.name, kind=kind, op=op)


def with_lse(plan: Plan) -> Plan:
    return plan.replacing(
        _beside(step, kinds.LSE, LogSumExp(op))._replace(columns=Axis("feature", 1))
        for step, op in _softmaxes(plan)
    )


def with_jacobians(plan: Plan, row: int) -> Plan:
    return plan.replacing(
        _beside(step, kinds.JACOBIAN, Jacobian(row, op.sums_to_one))._replace(
            rows=step.columns, inputs=(step.id,)
        )
        for step, op in _softmaxes(plan)
    )


def with_every_extra(problem: Problem, plan: Plan, row: int | None = None) -> Plan:
    """All that the problem allows, for reading what someone else has worked."""
    if problem.objective and not problem.objective.fault:
        from attncalc.engine.backward import backward

        plan = backward(problem, plan).plan
    if row is not None or len(problem.tokens) == 1:
        plan = with_jacobians(plan, row or 0)
    return with_lse(plan)
