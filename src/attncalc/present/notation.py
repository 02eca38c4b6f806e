"""The name, symbol and formula of each step, and the labels of its rows and columns."""

from attncalc.engine.ops import base, copies, linear, positions, scores, weights
from attncalc.engine.plan import Axis, Plan, Step
from attncalc.engine.problem import Problem
from attncalc.locales import say
from attncalc.text import Line, math, numbered, words

# In these templates {0} and {1} are the symbols of the step's inputs.
_FORMULAS: dict[type[base.Op], str] = {
    linear.Add: "{0} + {1}",
    linear.Additive: "w_a·tanh(q_i + k_j)",
    positions.Sinusoid: "(sin θ, cos θ)",
    positions.Rotate: "rotate({0}, θ)",
    positions.Alibi: "{0} - m×|i - j|",
    scores.DivideByRoot: "{0} / √d_k",
    scores.Multiply: "{0} × scale",
    scores.Divide: "{0} / T",
    scores.Softcap: "c×tanh({0} / c)",
    scores.AddBias: "{0} + B",
    scores.Mask: "mask({0})",
    weights.Softmax: "softmax({0})",
    weights.DivideBySum: "{0} / Σ {0}",
    weights.Drop: "keep × {0} / (1 - p)",
}


def symbol(step: Step) -> str:
    base = step.kind.symbol
    return f"{base}_{step.head}" if step.head and base in "QKVZ" else base


class Notation:
    def __init__(self, problem: Problem, plan: Plan) -> None:
        self.problem = problem
        self.plan = plan
        self.transposed = problem.layout == "columns"

    def say(self, key: str, /, **arguments: object) -> Line:
        """A sentence in which {row} and {column} follow the layout."""
        row, column = ("column", "row") if self.transposed else ("row", "column")
        return say(key, row=say(f"steps.{row}"), column=say(f"steps.{column}"), **arguments)

    def name(self, step: Step) -> Line:
        joined = isinstance(step.op, copies.Concatenate)
        return say("steps.concatenation" if joined else f"steps.{step.name}")

    def formula(self, step: Step) -> Line:
        right = self._right_side(step.op, [symbol(self.plan[source]) for source in step.inputs])
        return math(f"{symbol(step)} = {right}" if right else symbol(step))

    def _right_side(self, op: base.Op, inputs: list[str]) -> str:
        def product(left: str, right: str) -> str:
            return f"{right}·{left}" if self.transposed else f"{left}·{right}"

        match op:
            case linear.Project():
                weight = f"W_{op.letter}" + "ᵀ" * (self.problem.layout == "out-in")
                bias = "" if op.projection.bias is None else f" + b_{op.letter}"
                return product(inputs[0], weight) + bias
            case linear.Dot():
                return product(inputs[0], f"{inputs[1]}ᵀ")
            case linear.Mix():
                return product(*inputs)
            case copies.Columns():
                first, last = op.run * op.width + 1, (op.run + 1) * op.width
                run = str(first) if first == last else f"{first}…{last}"
                return f"{inputs[0]}[{run}, :]" if self.transposed else f"{inputs[0]}[:, {run}]"
            case copies.Concatenate():
                heads = inputs if len(inputs) < 5 else [inputs[0], "…", inputs[-1]]
                return f"[{('; ' if self.transposed else ' | ').join(heads)}]"
        return _FORMULAS.get(type(op), "").format(*inputs)

    def labels(self, axis: Axis) -> tuple[str, ...]:
        problem = self.problem
        named = {"query": problem.tokens, "key": problem.key_tokens, "input": problem.features}
        return named.get(axis.name) or numbered(axis.size)

    def row_label(self, step: Step, row: int) -> str:
        return self.labels(step.rows)[row]

    def column_label(self, step: Step, column: int) -> str:
        return self.labels(step.columns)[column]

    def cell(self, step: Step, row: int, column: int) -> Line:
        labels = [self.row_label(step, row), self.column_label(step, column)]
        first, second = labels[::-1] if self.transposed else labels
        if isinstance(step.op, linear.Dot):
            return (*words(first), *math(" · "), *words(second))
        return (*math(symbol(step)), *words(f"[{first}, {second}]"))
