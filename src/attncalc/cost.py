"""What a plan costs: shapes, parameters, multiply-adds and bytes. Nothing is computed."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from attncalc.document import Block, Document, Heading, Paragraph, Table
from attncalc.engine import ops
from attncalc.engine.builder import build
from attncalc.engine.plan import Plan, Step
from attncalc.engine.problem import Array, Layer, Problem, Projection
from attncalc.engine.tiled import BLOCK
from attncalc.locales import language, phrases, say
from attncalc.messages import InputError
from attncalc.present.report import titled
from attncalc.reading.keys import FORMAT
from attncalc.text import shape_text, size_text

BYTES = {"float64": 8, "float32": 4, "float16": 2, "bfloat16": 2}
_DOUBLINGS = (1, 2, 4, 8)


class Lengths(NamedTuple):
    queries: int
    keys: int
    sequences: int = 1

    def shape(self, step: Step) -> tuple[int, int]:
        rows = self.queries if step.rows == "query" else self.keys
        return rows, self.keys if step.columns == "key" else step.shape[1]


def sized_problem(
    d_model: int, heads: int, kv_heads: int, d_head: int | None, layers: int, bias: bool
) -> Problem:
    """A problem of one token whose weights have shapes and take no memory."""
    if d_head is None and d_model % heads:
        raise InputError("cost.split", width=d_model, heads=heads)
    if heads % kv_heads:
        raise InputError("problem.kv-heads", heads=heads, kv_heads=kv_heads)
    width = d_head or d_model // heads

    def projection(d_in: int, d_out: int) -> Projection:
        zeros = (np.broadcast_to(0.0, (d_in, d_out)), np.broadcast_to(0.0, (d_out,)))
        return Projection(zeros[0], zeros[1] if bias else None)

    def layer() -> Layer:
        counts = {"q": heads, "k": kv_heads, "v": kv_heads}
        weights = {name: projection(d_model, count * width) for name, count in counts.items()}
        return Layer((weights,), projection(heads * width, d_model), heads, kv_heads)

    x = np.broadcast_to(0.0, (1, d_model))
    return Problem(("",), ("",), {"x": x}, tuple(layer() for _ in range(layers)))


def _parameters(step: Step) -> list[Array]:
    if isinstance(step.op, ops.Project):
        return [array for array in step.op.projection if array is not None]
    return [step.op.w_a] if isinstance(step.op, ops.Additive) else []


def _multiply_adds(plan: Plan, step: Step, lengths: Lengths) -> int:
    if not isinstance(step.op, ops.Project | ops.Dot | ops.Additive | ops.Mix):
        return 0
    rows, columns = lengths.shape(step)
    return lengths.sequences * rows * columns * lengths.shape(plan[step.inputs[0]])[1]


def _cells(step: Step, lengths: Lengths) -> int:
    rows, columns = lengths.shape(step)
    return 0 if isinstance(step.op, ops.Columns | ops.Same) else lengths.sequences * rows * columns


def _cached_width(plan: Plan, layer: int) -> int:
    """Numbers kept for each key. Where nothing is projected, keys and values are both x."""
    own = [step for step in plan if step.layer == layer]
    kept = [step for step in own if step.name in ("k", "v")]
    whole = [step for step in kept if not isinstance(step.op, ops.Columns)]
    sources = [step for step in own if step.name in ("x", "memory")][-1:]
    return sum(step.shape[1] for step in whole or sources)


def _totals(plan: Plan, lengths: Lengths, size: int) -> dict[str, int]:
    square = [step for step in plan if step.columns == "key"]
    stored = sum(_cells(step, lengths) for step in plan)
    block = min(BLOCK[0], lengths.queries) * min(BLOCK[1], lengths.keys)
    tiled = stored - sum(_cells(step, lengths) for step in square if step.inputs) + block
    cached = sum(_cached_width(plan, layer) for layer in range(1, plan.last.layer + 1))
    return {
        "tokens": lengths.queries,
        "multiply_adds": sum(_multiply_adds(plan, step, lengths) for step in plan),
        "bytes": stored * size,
        "bytes_tiled": min(tiled, stored) * size,
        "kv_cache_bytes": cached * lengths.sequences * lengths.keys * size,
    }


def cost_object(problem: Problem, lengths: Lengths, dtype: str) -> dict[str, Any]:
    plan, size = build(problem), BYTES[dtype]
    counted: set[tuple[int, str]] = set()
    steps: dict[str, dict[str, Any]] = {}
    for step in plan:
        # A layer that is used again, or one w_a for all heads, is one set of parameters.
        layer = problem.layers[step.layer - 1]
        shared = step.name == "scores" and layer.w_a is not None and len(layer.w_a) == 1
        owner = (id(layer), step.name if shared else f"{step.head}.{step.name}")
        steps[step.id] = {
            "shape": list(lengths.shape(step)),
            "parameters": 0 if owner in counted else sum(a.size for a in _parameters(step)),
            "multiply_adds": _multiply_adds(plan, step, lengths),
            "bytes": _cells(step, lengths) * size,
        }
        counted.add(owner)
    longer = (Lengths(lengths.queries * n, lengths.keys * n, lengths.sequences) for n in _DOUBLINGS)
    return {
        "format": FORMAT,
        "command": "cost",
        "dtype": dtype,
        **({"batch": lengths.sequences} if lengths.sequences > 1 else {}),
        "steps": steps,
        "parameters": sum(step["parameters"] for step in steps.values()),
        **_totals(plan, lengths, size),
        "doubling": [_totals(plan, length, size) for length in longer],
    }


_words = partial(phrases, "cost.")


def _step_rows(problem: Problem, steps: dict[str, Any]) -> list[list[str]]:
    """Steps that are alike in every head and layer make one row."""
    groups: dict[tuple[str, tuple[int, ...]], list[dict[str, int]]] = {}
    for step in build(problem):
        if steps[step.id]["bytes"]:
            name = f"head.{step.name}" if step.head else step.name
            groups.setdefault((name, tuple(steps[step.id]["shape"])), []).append(steps[step.id])
    rows = []
    for (name, shape), alike in groups.items():
        parameters, work, size = (
            sum(s[k] for s in alike) for k in ("parameters", "multiply_adds", "bytes")
        )
        figures = [
            f"{parameters:,}" if parameters else "",
            f"{work:,}" if work else "",
            size_text(size),
        ]
        rows.append([name, shape_text(shape), str(len(alike)), *figures])
    return rows


def cost_document(problem: Problem, cost: dict[str, Any], with_biases: int | None) -> Document:
    title, doubling = _words("title", "doubling")
    header = _words("step", "shape", "count", "parameters", "multiply-adds", "bytes")
    parameter_bytes = size_text(cost["parameters"] * BYTES[cost["dtype"]])
    blocks: list[Block] = [
        *titled(problem.title, ""),
        Heading(3, say("cost.title"), detail=cost["dtype"]),
        Table(title, header, _step_rows(problem, cost["steps"]), numeric=(1, 2, 3, 4, 5)),
        Paragraph(
            say("cost.total-parameters", count=f"{cost['parameters']:,}", size=parameter_bytes)
        ),
    ]
    if "batch" in cost:
        blocks.insert(-2, Paragraph(say("cost.batch", count=f"{cost['batch']:,}"), "note"))
    if with_biases:
        blocks.append(Paragraph(say("cost.with-biases", count=f"{with_biases:,}"), "note"))
    rows = [
        [
            f"{line['tokens']:,}",
            f"{line['multiply_adds']:,}",
            *(size_text(line[key]) for key in ("bytes", "bytes_tiled", "kv_cache_bytes")),
        ]
        for line in cost["doubling"]
    ]
    blocks += [
        Paragraph(say("cost.total-work", count=f"{cost['multiply_adds']:,}")),
        Paragraph(say("cost.total-cache", size=size_text(cost["kv_cache_bytes"]))),
        Heading(3, say("cost.doubling")),
        Table(
            doubling,
            _words("tokens", "multiply-adds", "stored", "tiled", "cache"),
            rows,
            (0, 1, 2, 3, 4),
        ),
        Paragraph(say("cost.method", block=shape_text(BLOCK)), "note"),
    ]
    return Document(problem.title or title, language.get(), blocks)
