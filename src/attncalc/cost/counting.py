"""The counts, from what each step states about itself."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from attncalc.engine import Axis, Step, build, kinds
from attncalc.engine.problem import Attention, Layer, Problem, Projection
from attncalc.engine.tiled import BLOCK
from attncalc.messages import InputError
from attncalc.reading.keys import FORMAT

BYTES = {"float64": 8, "float32": 4, "float16": 2, "bfloat16": 2}


class Lengths(NamedTuple):
    queries: int
    keys: int
    sequences: int = 1

    def of(self, axis: Axis) -> int:
        return {"query": self.queries, "key": self.keys}.get(axis.name, axis.size)


class Sizes(NamedTuple):
    d_model: int
    heads: int
    kv_heads: int
    d_head: int | None
    layers: int
    bias: bool
    causal: bool

    def problem(self) -> Problem:
        """A problem of one token whose weights have shapes and take no memory."""
        d_model, heads, kv_heads = self[:3]
        if self.d_head is None and d_model % heads:
            raise InputError("cost.split", width=d_model, heads=heads)
        if heads % kv_heads:
            raise InputError("problem.kv-heads", heads=heads, kv_heads=kv_heads)
        width = self.d_head or d_model // heads

        def projection(d_in: int, d_out: int) -> Projection:
            weight = np.broadcast_to(0.0, (d_in, d_out))
            return Projection(weight, weight[0] if self.bias else None)

        counts = {"q": heads, "k": kv_heads, "v": kv_heads}
        weights = {name: projection(d_model, count * width) for name, count in counts.items()}
        output = projection(heads * width, d_model)
        layer = Layer((Attention((weights,), output, heads, kv_heads, causal=self.causal),))
        x = np.broadcast_to(0.0, (1, d_model))
        return Problem(("",), ("",), {"x": x}, (layer,) * self.layers)


class Figures(NamedTuple):
    shape: tuple[int, int]
    parameters: int
    multiply_adds: int
    bytes: int


class Cost:
    """Where all layers are alike, only two are built, and the second stands for the rest."""

    def __init__(self, of: Problem | Sizes, dtype: str, tokens: int | None, batch: int = 1) -> None:
        self.sizes = of if isinstance(of, Sizes) else None
        problem = of.problem() if isinstance(of, Sizes) else of
        self.problem, self.dtype = problem, dtype
        self.lengths = Lengths(
            tokens or len(problem.tokens), tokens or len(problem.key_tokens), batch
        )
        built = problem.layers[:2] if self.sizes or problem.tied_layers else problem.layers
        self.plan = build(problem._replace(layers=built))
        self._unbuilt = len(problem.layers) - len(built)

    def times(self, step: Step) -> int:
        return 1 + self._unbuilt * (step.layer == 2)

    def _figures(self, step: Step, lengths: Lengths) -> Figures:
        shape = lengths.of(step.rows), lengths.of(step.columns)
        cells = lengths.sequences * shape[0] * shape[1]
        is_reused = self.problem.tied_layers and step.layer > 1
        held = [p for p in step.op.parameters() if not p.shared_by_heads or step.head in (None, 1)]
        return Figures(
            shape,
            0 if is_reused else sum(parameter.values.size for parameter in held),
            cells * step.op.multiply_adds(lengths.of(self.plan.first_input_columns(step))),
            0 if step.op.storage == "view" else cells * BYTES[self.dtype],
        )

    @cached_property
    def groups(self) -> list[tuple[Step, int]]:
        """One step for all that cost the same in other heads and layers, and their number."""
        found: dict[object, tuple[Step, int]] = {}
        for step in self.plan:
            held = [(p.values.size, p.shared_by_heads and step.head) for p in step.op.parameters()]
            inner = self.plan.first_input_columns(step)
            key = (step.kind, step.layer, not step.head, step.rows, step.columns, inner, *held)
            first, count = found.get(key, (step, 0))
            found[key] = first, count + self.times(step)
        return list(found.values())

    def of(self, step: Step) -> Figures:
        return self._figures(step, self.lengths)

    @property
    def parameters(self) -> int:
        return sum(self.of(step).parameters * count for step, count in self.groups)

    def parameters_with_biases(self) -> int | None:
        if not self.sizes or self.sizes.bias:
            return None
        return Cost(self.sizes._replace(bias=True), self.dtype, 1).parameters

    def _cached_width(self) -> int:
        """Numbers kept for each key. Where nothing is projected, keys and values are both x."""
        kept: dict[int, int] = {}
        bare: dict[int, int] = {}
        for step, count in self.groups:
            if step.kind.holds == "cache" and step.op.storage != "view":
                kept[step.layer] = kept.get(step.layer, 0) + step.columns.size * count
            elif step.kind in (kinds.X, kinds.MEMORY):
                bare[step.layer] = step.columns.size * count
        return sum((bare | kept).values())

    def totals(self, longer: int = 1) -> dict[str, int]:
        queries, keys, sequences = self.lengths
        lengths = Lengths(queries * longer, keys * longer, sequences)
        each = [(step, count, self._figures(step, lengths)) for step, count in self.groups]
        stored = sum(count * figures.bytes for _, count, figures in each)
        square = sum(
            n * figures.bytes for step, n, figures in each if step.over_keys and step.inputs
        )
        size = BYTES[self.dtype]
        block = min(BLOCK[0], lengths.queries) * min(BLOCK[1], lengths.keys) * size
        return {
            "tokens": lengths.queries,
            "multiply_adds": sum(count * figures.multiply_adds for _, count, figures in each),
            "bytes": stored,
            "bytes_tiled": min(stored - square + block, stored),
            "kv_cache_bytes": self._cached_width() * sequences * lengths.keys * size,
        }

    def doubling(self) -> list[dict[str, int]]:
        return [self.totals(longer) for longer in (1, 2, 4, 8)]

    def as_json(self) -> dict[str, Any]:
        steps = {step.id: self.of(step)._asdict() for step in self.plan}
        second = [(s.id.partition(".")[2], steps[s.id]) for s in self.plan if s.layer == 2]
        for layer in range(3, 3 + self._unbuilt):
            steps.update((f"layer{layer}.{name}", figures) for name, figures in second)
        return {
            "format": FORMAT,
            "command": "cost",
            "dtype": self.dtype,
            **({"batch": self.lengths.sequences} if self.lengths.sequences > 1 else {}),
            "steps": steps,
            "parameters": self.parameters,
            **self.totals(),
            "doubling": self.doubling(),
        }
