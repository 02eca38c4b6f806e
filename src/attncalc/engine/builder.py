"""Turn a problem into its plan. Every option is decided here, so the evaluator sees none."""

from typing import NamedTuple

from attncalc.engine import ops, positions, scores, weights
from attncalc.engine.arithmetic import HIDDEN
from attncalc.engine.plan import Axis, Plan, Step
from attncalc.engine.problem import ROPE_PAIRINGS, Layer, Problem, Projection, of_head


class _Scope(NamedTuple):
    """Where new steps go: one layer, and perhaps one of its heads."""

    problem: Problem
    steps: list[Step]
    layer_index: int
    head_index: int | None = None

    @property
    def layer(self) -> Layer:
        return self.problem.layers[self.layer_index]

    @property
    def head(self) -> int:
        return self.head_index or 0

    def add(
        self,
        name: str,
        op: ops.Op,
        *inputs: Step,
        rows: Axis | None = None,
        columns: tuple[Axis, int] | None = None,
    ) -> Step:
        """Append a step. Its axes are those of its first input unless they are given."""
        layer = self.layer_index + 1
        head = None if self.head_index is None or self.layer.heads == 1 else self.head_index + 1
        number = layer if len(self.problem.layers) > 1 else self.problem.layer_number
        prefix = f"layer{number}." if number else ""
        prefix += f"head{head}." if head else ""
        rows = rows or inputs[0].rows
        axis, width = columns or (inputs[0].columns, inputs[0].shape[1])
        height = len(self.problem.tokens if rows == "query" else self.problem.key_tokens)
        sources = tuple(step.id for step in inputs)
        step = Step(prefix + name, name, op, sources, rows, axis, (height, width), layer, head)
        self.steps.append(step)
        return step

    def given(self, name: str, rows: Axis, columns: Axis = "feature") -> Step:
        values = self.problem.inputs[name]
        if values.ndim == 3:
            values = of_head(values, self.head)
        return self.add(name, ops.Given(values), rows=rows, columns=(columns, values.shape[1]))

    def project(self, name: str, source: Step, projection: Projection, rows: Axis) -> Step:
        op = ops.Project(projection, name[0].upper())
        columns: tuple[Axis, int] = ("feature", projection.weight.shape[1])
        return self.add(name, op, source, rows=rows, columns=columns)


_ROWS: dict[str, Axis] = {"q": "query", "k": "key", "v": "key"}


def build(problem: Problem) -> Plan:
    steps: list[Step] = []
    scope = _Scope(problem, steps, 0)
    x = _embedded(scope) if "x" in problem.inputs else None
    memory = scope.given("memory", "key") if "memory" in problem.inputs else None
    for index in range(len(problem.layers)):
        scope = scope._replace(layer_index=index)
        if index:
            x = scope.add("x", ops.Same(), steps[-1])
        _layer(scope, x, memory)
    return Plan(steps)


def _embedded(scope: _Scope) -> Step:
    problem = scope.problem
    x = scope.given("x", "query", "input")
    if problem.position_matrix is not None:
        op: ops.Op = ops.Given(problem.position_matrix)
    elif problem.positions == "sinusoidal":
        op = positions.Sinusoid(x.shape[1], problem.position_base)
    else:
        return x
    encoding = scope.add("positions", op, rows="query", columns=("input", x.shape[1]))
    return scope.add("positioned", ops.Add(), x, encoding)


def _layer(scope: _Scope, x: Step | None, memory: Step | None) -> None:
    layer = scope.layer
    if x is None:
        sources = {
            n: scope.given(n, rows) for n, rows in _ROWS.items() if n in scope.problem.inputs
        }
    else:
        sources = {"q": x, "k": memory or x, "v": memory or x}
    if len(layer.projections) == 1:
        sources = _projected(scope, sources)

    contexts = []
    for index in range(layer.heads):
        head = scope._replace(head_index=index)
        own = _projected(head, sources) if len(layer.projections) > 1 else _split(head, sources)
        attention = _weights(head, own)
        if "v" in own:
            columns = (own["v"].columns, own["v"].shape[1])
            contexts.append(head.add("context", ops.Mix(), attention, own["v"], columns=columns))
    if not contexts:
        return

    result = contexts[0]
    if layer.heads > 1:
        width = sum(context.shape[1] for context in contexts)
        result = scope.add("context", ops.Concatenate(), *contexts, columns=("feature", width))
    if layer.output:
        result = scope.project("output", result, layer.output, "query")
    if layer.residual and x:
        scope.add("residual", ops.Add(), x, result)


def _projected(scope: _Scope, sources: dict[str, Step]) -> dict[str, Step]:
    return {
        name: scope.project(name, sources[name], projection, _ROWS[name])
        for name, projection in scope.layer.projections[scope.head].items()
    }


def _split(scope: _Scope, sources: dict[str, Step]) -> dict[str, Step]:
    layer = scope.layer
    if layer.heads == 1:
        return sources
    own = {}
    for name, source in sources.items():
        runs = layer.heads if name == "q" else layer.kv_heads
        width = source.shape[1] // runs
        op = ops.Columns(scope.head // (layer.heads // runs), width)
        own[name] = scope.add(name, op, source, rows=_ROWS[name], columns=("feature", width))
    return own


def _weights(scope: _Scope, own: dict[str, Step]) -> Step:
    problem, layer = scope.problem, scope.layer
    if "weights" in problem.inputs:
        step = scope.given("weights", "query", "key")
    else:
        if "scores" in problem.inputs:
            step, d_k = scope.given("scores", "query", "key"), problem.d_k
        else:
            step, d_k = _scores(scope, own["q"], own["k"]), own["q"].shape[1]
        for name, op in _adjustments(scope, d_k).items():
            if op:
                step = scope.add(name, op, step)
        normalize = weights.Softmax() if layer.normalize == "softmax" else weights.DivideBySum()
        step = scope.add("weights", normalize, step)
    if layer.dropout:
        p, keep, seed = layer.dropout
        keep = None if keep is None else of_head(keep, scope.head)
        step = scope.add("dropped", weights.Drop(p, keep, (seed, step.layer, scope.head)), step)
    return step


def _scores(scope: _Scope, q: Step, k: Step) -> Step:
    problem, layer = scope.problem, scope.layer
    if problem.positions in ROPE_PAIRINGS:
        turn = (problem.positions, q.shape[1], problem.position_base)
        q = scope.add("q_rotated", positions.Rotate(*turn, layer.offset or 0), q)
        k = scope.add("k_rotated", positions.Rotate(*turn, 0), k, rows="key")
    op = ops.Dot() if layer.w_a is None else ops.Additive(of_head(layer.w_a, scope.head))
    return scope.add("scores", op, q, k, columns=("key", len(problem.key_tokens)))


def _adjustments(scope: _Scope, d_k: int | None) -> dict[str, ops.Op | None]:
    """What happens to the raw scores, in order, by step name."""
    layer = scope.layer
    bias = None if layer.score_bias is None else of_head(layer.score_bias, scope.head)
    exponent = positions.alibi_exponent(scope.head, layer.heads)
    has_alibi = scope.problem.positions == "alibi"
    has_bias = bias is not None and ((bias != 0) & (bias != HIDDEN)).any()
    return {
        "scaled": _scale(scope.problem, layer, d_k),
        "tempered": scores.Divide(layer.temperature) if layer.temperature != 1 else None,
        "capped": scores.Softcap(layer.softcap) if layer.softcap else None,
        "alibi": positions.Alibi(exponent, layer.offset or 0) if has_alibi else None,
        "biased": scores.AddBias(bias) if bias is not None and has_bias else None,
        "masked": _mask(layer, scope.head),
    }


def unscaled_reason(problem: Problem, layer: Layer) -> str | None:
    """Why the scores are left as they are, or None when they are scaled."""
    if layer.scale != "auto":
        return "none" if layer.scale == "none" else None
    if layer.w_a is not None:
        return "additive"
    if "scores" in problem.inputs and problem.d_k is None:
        return "bare-scores"
    if "x" in problem.inputs and not layer.projections and layer.heads == 1:
        return "bare-x"
    return None


def _scale(problem: Problem, layer: Layer, d_k: int | None) -> ops.Op | None:
    if not isinstance(layer.scale, str):
        return scores.Multiply(layer.scale)
    return None if d_k is None or unscaled_reason(problem, layer) else scores.DivideByRoot(d_k)


def _mask(layer: Layer, head: int) -> ops.Op | None:
    keep = None if layer.keep is None else of_head(layer.keep, head)
    if layer.score_bias is not None:
        allowed = of_head(layer.score_bias, head) != HIDDEN
        if not allowed.all():
            keep = allowed if keep is None else keep & allowed
    left, right = layer.window
    right = 0 if layer.causal else right
    if keep is None and left is None and right is None:
        return None
    return scores.Mask(layer.offset or 0, left, right, keep)
