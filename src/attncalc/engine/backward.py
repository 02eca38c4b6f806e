"""Append the backward pass to a plan, as ordinary steps."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from attncalc.engine import kinds
from attncalc.engine.derivatives import DELTA, RULES, Term
from attncalc.engine.kinds import Kind
from attncalc.engine.ops import gradients as back
from attncalc.engine.ops import losses
from attncalc.engine.ops.base import Op, Parameter
from attncalc.engine.ops.copies import Given
from attncalc.engine.plan import Axis, Plan, Step
from attncalc.engine.problem import NO_ATTENTION, Array, Objective, Problem
from attncalc.messages import InputError

EMBEDDINGS = "grad.embeddings"
_ONE = Axis("feature", 1)
_NORM_NAMES = {"γ": "gamma", "β": "beta"}
_KEY_NAMES = {"s_sink": "sinks", "B_rel": "relative_bias"}


class Backward(NamedTuple):
    plan: Plan
    parameters: dict[str, Parameter]  # by the id of the gradient


def required_objective(problem: Problem) -> Objective:
    if problem.objective is None:
        raise InputError("solve.no-objective").suggest("solve.objective-fix")
    if problem.objective.fault:
        raise problem.objective.fault
    return problem.objective


def token_words(problem: Problem) -> Array:
    """Where the embeddings are tied: each token's place among them."""
    assert problem.unembed
    places = {word: place for place, word in enumerate(problem.unembed.vocabulary)}
    return np.array([places[token] for token in problem.tokens])


def _gradient_step(step: Step) -> Step:
    kind = Kind(f"grad.{step.name}", f"d{step.kind.symbol}", "gradient")
    return step._replace(id=f"grad.{step.id}", kind=kind, gradient_of=step.id)


class _Pass:
    def __init__(self, problem: Problem, plan: Plan) -> None:
        self.problem, self.plan = problem, plan
        self.steps = list(plan)
        self.terms: dict[str, list[Term]] = defaultdict(list)  # by the id of the gradient
        self.of_parameters: dict[str, tuple[Step, Parameter]] = {}

    def _start(self, loss: str | None, values: tuple[Array, ...]) -> None:
        """The loss, and the gradient of each step of the result."""
        results, last = self.plan.result, self.plan.last
        op: Op | None = None
        if loss is None:
            starts = [Term(0, [], Given(gradient)) for gradient in values]
        elif loss == "sum":
            op, starts = losses.SumLoss(), [Term(0, [], losses.Ones())] * len(results)
        elif loss == "mse":
            op, cells = losses.SquaredError(values), sum(target.size for target in values)
            starts = [
                Term(0, [key], losses.SquaredErrorGradient(target, cells))
                for key, target in zip(results, values, strict=True)
            ]
        else:
            op = losses.CrossEntropy(*values)
            starts = [Term(0, results, losses.ProbabilityGradient(*values))]
            self.terms[f"grad.{last.inputs[0]}"] = [Term(0, results, losses.LogitGradient(*values))]
        if op:
            where = last.layer, None, NO_ATTENTION, "loss"
            self.steps.append(Step("loss", kinds.LOSS, op, results, _ONE, _ONE, *where))
        self.terms.update((f"grad.{key}", [t]) for key, t in zip(results, starts, strict=True))

    def _append(self, step: Step) -> None:
        """As the one term that reaches it, or as the sum of its terms."""
        terms, whole = self.terms.pop(step.id), range(step.columns.size)
        if len(terms) == 1:
            op = terms[0].op or back.Passed(whole)
            self.steps.append(step._replace(op=op, inputs=tuple(terms[0].inputs)))
            return
        sources, number = [], 0
        for term in terms:
            if term.op:
                number += 1
                name, symbol, holds, _ = step.kind
                kind = Kind(f"{name}.part{number}", f"{symbol}^({number})", holds)
                part = step._replace(id=f"{step.id}.part{number}", kind=kind)
                self.steps.append(part._replace(op=term.op, inputs=tuple(term.inputs)))
            sources.append(self.steps[-1].id if term.op else term.inputs[0])
        runs = tuple(term.columns or whole for term in terms)
        op = back.Joined() if sum(map(len, runs)) == len(whole) else back.Total(runs)
        self.steps.append(step._replace(op=op, inputs=tuple(sources)))

    def _parameter_step(self, step: Step, parameter: Parameter) -> Step:
        problem, symbol = self.problem, parameter.symbol
        if symbol in _NORM_NAMES:
            name = f"{step.name}.{_NORM_NAMES[symbol]}"
        else:
            name = f"{step.section}.{symbol.lower()}".removeprefix("cross").lstrip(".")
            name = _KEY_NAMES.get(symbol, name.removesuffix("_u"))
        head = None if parameter.shared_by_heads else step.head
        is_layered = len(problem.layers) > 1 and not problem.tied_layers
        layer = f"layer{step.layer}" if is_layered and step.section != "unembed" else ""
        scope = ".".join(
            filter(None, ("grad", layer, step.part.scope, f"head{head}" if head else ""))
        )
        if parameter.values.ndim == 1:
            axes = _ONE, Axis("feature", parameter.values.size)
        else:
            axes = self.plan[step.inputs[0]].columns, step.columns
        is_typed_in_layout = parameter.values.ndim > 1 and symbol != "W_a"
        kind = Kind(
            f"grad.{name}", f"d{symbol}", "projection" if is_typed_in_layout else "gradient"
        )
        return step._replace(
            id=f"{scope}.{name}",
            kind=kind,
            rows=axes[0],
            columns=axes[1],
            head=head,
            gradient_of=step.id,
            parameter=symbol,
        )

    def _hand_back(self, step: Step) -> None:
        if step.kind is kinds.SAMPLING:
            raise InputError("solve.through-sampling")
        own = self.steps[-1]
        widths = [self.plan[key].columns.size for key in step.inputs]
        parameters = {parameter.symbol: parameter for parameter in step.op.parameters()}
        terms = list(RULES[type(step.op)](step.op, step, own.id, widths))
        delta = own.id.removesuffix(step.name) + ("delta" if step.over_keys else "unembed.delta")
        if any(DELTA in term.inputs for term in terms):
            sums = own._replace(id=delta, kind=kinds.DELTA, columns=_ONE)
            self.steps.append(sums._replace(op=back.Delta(), inputs=(step.id, own.id)))
        for term in reversed(terms):  # each goes to the front, so a sum reads in forward order
            if isinstance(term.target, int):
                key = f"grad.{step.inputs[term.target]}"
            else:
                held = self._parameter_step(step, parameters[term.target])
                key = held.id
                self.of_parameters.pop(key, None)
                self.of_parameters[key] = held, parameters[term.target]
            inputs = [delta if source == DELTA else source for source in term.inputs]
            self.terms[key].insert(0, term._replace(inputs=inputs))

    def _tie_embeddings(self) -> None:
        """The words' vectors are both the input and the output's weights."""
        step, weight = self.of_parameters.pop("grad.unembed.w")
        (used,) = self.terms.pop(step.id)
        first = next(iter(self.plan))
        table = step._replace(
            id=EMBEDDINGS,
            kind=Kind(EMBEDDINGS, "dE", "gradient"),
            rows=step.columns,
            columns=first.columns,
            parameter="E",
        )
        looked_up = Term(0, [f"grad.{first.id}"], back.WordTotal(token_words(self.problem)))
        self.terms[EMBEDDINGS] = [looked_up, used._replace(inputs=used.inputs[::-1])]
        self.of_parameters[EMBEDDINGS] = table, Parameter("E", weight.values.T)

    def run(self) -> Backward:
        loss, values, _ = required_objective(self.problem)
        self._start(loss, values)
        for step in reversed(self.plan.steps.values()):
            if f"grad.{step.id}" in self.terms:
                self._append(_gradient_step(step))
                if not (loss == "cross-entropy" and step is self.plan.last):
                    self._hand_back(step)
        if self.problem.unembed and self.problem.unembed.tied:
            self._tie_embeddings()
        held = list(reversed(self.of_parameters.values()))
        for step, _ in held:
            self._append(step)
        return Backward(Plan(self.steps, self.plan.result), {s.id: p for s, p in held})


def backward(problem: Problem, plan: Plan) -> Backward:
    if not problem.unembed or not problem.unembed.sampling:
        return _Pass(problem, plan).run()
    # A model learns from all of its probabilities. The cut is for choosing a token, after that.
    learned = _Pass(problem, plan.leading_to(plan.last.inputs)).run()
    return learned._replace(
        plan=Plan([*plan, *(s for s in learned.plan if s.id not in plan)], plan.result)
    )
