"""One layer's weights and heads, read and checked against what enters the layer."""

from collections.abc import Mapping
from typing import NamedTuple

from attncalc.engine.problem import ROPE_PAIRINGS, Array, Attention, Layer, Problem, Projection
from attncalc.messages import InputError
from attncalc.reading import limits
from attncalc.reading.fields import Fields
from attncalc.reading.keys import HEAD_KEYS, INIT_KEYS
from attncalc.reading.problem import rules
from attncalc.reading.problem.options import OptionReader
from attncalc.reading.problem.shapes import ShapeError, Shapes, Sized
from attncalc.reading.syntax.tree import Items
from attncalc.text import shape_text


class _Widths(NamedTuple):
    d_k: int | None  # None when it is not known, or differs between the heads
    context: int | None  # None when there are no values


def count_heads(fields: Fields) -> int:
    return fields.count("heads", limits.HEADS)


class LayerReader:
    def __init__(self, fields: Fields, shapes: Shapes, problem: Problem, x: Sized | None) -> None:
        rules.check_keys(fields)
        self.fields = fields
        self.shapes = shapes
        self.problem = problem
        self.x = x
        self.heads = count_heads(fields)
        self.kv_heads = fields.integer("kv_heads", 1) if "kv_heads" in fields else self.heads
        self.queries = len(problem.tokens)
        if self.heads % self.kv_heads:
            raise fields["kv_heads"].error(
                "problem.kv-heads", heads=self.heads, kv_heads=self.kv_heads
            )

    def read(self) -> tuple[Layer, int | None]:
        """The layer, and the width of its result if it has one."""
        fields = self.fields
        projections, output = self._drawn() if "init" in fields else (self._projections(), None)
        widths = self._widths(projections)
        output = output or self._output(widths.context)
        width = output.weight.shape[1] if output else widths.context
        attention = Attention(
            projections=projections,
            output=output,
            heads=self.heads,
            kv_heads=self.kv_heads,
            w_a=self._w_a(widths.d_k),
            heads_stated="heads" in fields,
        )
        residual = self._residual(width)
        options = OptionReader(fields, self.shapes, self.problem, self.heads)
        return Layer((options.add_to(attention, widths.d_k),), residual), width

    def _sources(self) -> dict[str, Sized]:
        inputs = self.problem.inputs
        if self.x is None:
            return {n: self.shapes.sized(n, *inputs[n].shape) for n in "qkv" if n in inputs}
        memory = self.x
        if "memory" in inputs:
            memory = self.shapes.sized("memory", *inputs["memory"].shape)
        return {"q": self.x, "k": memory, "v": memory}

    def _projection(self, fields: Fields, letter: str, source: Sized) -> Projection:
        weight = self.shapes.weight(fields, f"w_{letter}", source)
        if f"b_{letter}" not in fields:
            return Projection(weight)
        target = self._sized_weight(letter, weight)
        return Projection(weight, self.shapes.vector(fields, f"b_{letter}", target))

    def _sized_weight(self, letter: str, weight: Array) -> Sized:
        typed = shape_text(weight.shape, turn=self.shapes.layout != "in-out")
        return Sized(f"w_{letter}", typed, weight.shape[1])

    def _head_fields(self) -> list[Fields]:
        node = self.fields["heads"] if "heads" in self.fields else None
        if isinstance(node, Items):
            return [Fields(item, HEAD_KEYS, "heads") for item in node.items]
        return [self.fields] if "w_q" in self.fields else []

    def _projections(self) -> tuple[Mapping[str, Projection], ...]:
        sets = self._head_fields()
        letters = "qkv" if any("w_v" in own for own in sets) else "qk"
        sources = self._sources()
        for own in sets:
            rules.check_needs(own)
        return tuple({n: self._projection(own, n, sources[n]) for n in letters} for own in sets)

    def _drawn(self) -> tuple[tuple[Mapping[str, Projection], ...], Projection | None]:
        from attncalc.engine.seeds import TorchStream

        init = Fields(self.fields["init"], INIT_KEYS, "init")
        stream = TorchStream(init.integer("seed", 0, 2**64 - 1), init.choice("like"))
        sources = self._sources()
        d_out = init.integer("d_out", 1)
        sets = self.heads if init.flag("per_head") else 1
        widest = max(d_out * sets * init.flag("output"), *(s.width for s in sources.values()))
        if 4 * sets * d_out * widest > limits.ARRAY_CELLS:
            raise init["d_out"].error("problem.init-size", limit=f"{limits.ARRAY_CELLS:,}")
        if sets > 1 and "kv_heads" in self.fields:
            raise self.fields.key("kv_heads").error(
                "problem.clash", key="per_head", other="kv_heads"
            )
        d_kv = d_out * self.kv_heads // self.heads if d_out % self.heads == 0 else d_out
        projections = tuple(
            {
                name: stream.projection(
                    source.width, d_out if name == "q" else d_kv, init.flag("bias")
                )
                for name, source in sources.items()
            }
            for _ in range(sets)
        )
        if not init.flag("output"):
            return projections, None
        if "w_o" in self.fields:
            raise self.fields.key("w_o").error("problem.clash", key="output: true", other="w_o")
        return projections, stream.projection(d_out * sets, d_out * sets, bias=True)

    def _widths(self, projections: tuple[Mapping[str, Projection], ...]) -> _Widths:
        if not projections:
            return self._head_widths(self._sources(), self.fields, self.heads, self.kv_heads)
        split = (self.heads, self.kv_heads) if len(projections) == 1 else (1, 1)
        owners = self._head_fields() or [self.fields] * len(projections)
        each = [
            self._head_widths(
                {n: self._sized_weight(n, p.weight) for n, p in own.items()}, owner, *split
            )
            for own, owner in zip(projections, owners, strict=True)
        ]
        alike = len({widths.d_k for widths in each}) == 1
        if not alike and "w_a" in self.fields:
            raise self.fields.key("w_a").error("problem.unequal-heads", key="w_a")
        return _Widths(
            each[0].d_k if alike else None, sum(widths.context or 0 for widths in each) or None
        )

    def _head_widths(
        self, parts: dict[str, Sized], owner: Fields, heads: int, kv_heads: int
    ) -> _Widths:
        widths = {}
        for name, part in parts.items():
            key = "heads" if name == "q" or "kv_heads" not in self.fields else "kv_heads"
            runs = heads if name == "q" else kv_heads
            if part.width % runs:
                raise ShapeError(
                    "problem.split",
                    self.fields[key].place,
                    source=part.name,
                    other=part.shape,
                    width=part.width,
                    heads=runs,
                )
            widths[name] = part.width // runs
        if "q" in widths:
            if widths["q"] != widths["k"]:
                node = owner.get(parts["k"].name, owner.node)
                rule = "keys" if heads == kv_heads else "grouped"
                raise self.shapes.misfit(node, parts["k"].name, parts["k"].shape, parts["q"], rule)
            if self.problem.positions in ROPE_PAIRINGS and widths["q"] % 2:
                raise self.fields["positions"].error("problem.rope-odd", width=widths["q"])
        context = widths["v"] * heads if "v" in widths else None
        return _Widths(widths.get("q", self.problem.d_k), context)

    def _needs_values(self, key: str) -> InputError:
        needed = "v" if self.x is None else "w_v"
        return self.fields.needs(key, needed)

    def _output(self, context: int | None) -> Projection | None:
        if "w_o" not in self.fields:
            return None
        if context is None:
            raise self._needs_values("w_o")
        source = self.shapes.sized("context", self.queries, context)
        return self._projection(self.fields, "o", source)

    def _residual(self, width: int | None) -> bool:
        if not self.fields.flag("residual") or self.x is None:
            return False
        if width is None:
            raise self._needs_values("residual")
        if width != self.x.width:
            shape = self.shapes.typed((self.queries, width))
            raise self.shapes.misfit(self.fields["residual"], "residual", shape, self.x, "residual")
        return True

    def _w_a(self, d_k: int | None) -> Array | None:
        fields = self.fields
        if fields.choice("scoring", "dot") == "dot":
            if "w_a" in fields:
                raise fields.needs("w_a", "scoring: additive")
            return None
        if "w_a" not in fields:
            raise fields.needs("scoring", "w_a", "scoring: additive")
        assert d_k is not None  # additive scoring starts from queries, all equally wide
        values = self.shapes.grid(fields, "w_a").values
        if values.shape == (self.heads, d_k):
            return values
        return self.shapes.vector(fields, "w_a", self.shapes.sized("q", self.queries, d_k))[None]
