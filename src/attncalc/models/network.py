"""A checkpoint's tensors, put where its family's architecture wants them."""

from functools import cache

import numpy as np

from attncalc.engine.architecture import Weights
from attncalc.engine.problem import Array, Layer, Norm, Problem, Projection
from attncalc.models.checkpoint import Settings, Tensors
from attncalc.models.families import Family, family_of


class _Stored(Weights):
    def __init__(self, family: Family, tensors: Tensors, names: dict[str, str]) -> None:
        self.family, self.tensors, self.names = family, tensors, names
        self._fused = cache(self._read)

    def _read(self, role: str, d_in: int, d_out: int, bias: bool) -> Projection:
        name, get = self.names[role], self.tensors.get
        is_in_out = self.family.stores_in_out
        weight = (
            get(f"{name}.weight", d_in, d_out)
            if is_in_out
            else get(f"{name}.weight", d_out, d_in).T
        )
        return Projection(weight, get(f"{name}.bias", d_out) if bias else None)

    def linear(self, role: str, d_in: int, d_out: int, bias: bool) -> Projection:
        if role in self.names:
            return self._read(role, d_in, d_out, bias)
        weight, added = self._fused("qkv", d_in, 3 * d_out, bias)
        own = slice("qkv".index(role) * d_out, ("qkv".index(role) + 1) * d_out)
        return Projection(weight[:, own], None if added is None else added[own])

    def norm(self, role: str, like: Norm, width: int) -> Norm:
        name, get = self.names[role], self.tensors.get
        beta = get(f"{name}.bias", width) if like.kind == "layer" else None
        return like._replace(gamma=get(f"{name}.weight", width), beta=beta)


class Network:
    """Layers count from 0 here, as in the tensors' names."""

    def __init__(self, settings: Settings, tensors: Tensors) -> None:
        self.family, self.tensors = family_of(settings), tensors
        settings.require("quantization_config")
        self.architecture = self.family.architecture(settings)
        self.context = settings.count(*self.family.context)
        self.layers, self.heads = self.architecture.layers, self.architecture.heads
        self.causal = self.architecture.options.causal

    def _weights(self, index: int) -> Weights:
        start = self.family.layer.format(index)
        names = {role: start + name for role, name in self.family.in_layer.items()}
        return _Stored(self.family, self.tensors, {**self.family.outside, **names})

    def embedding(self, ids: list[int], tokens: tuple[str, ...]) -> Problem:
        model, names = self.architecture, self.family.outside
        rows = {"words": ids, "types": [0], "places": list(range(len(ids)))}
        x = sum(
            self.tensors.get(f"{names[table]}.weight", len(wanted), model.d_model, rows=wanted)
            for table, wanted in rows.items()
            if table in names
        )
        norm = model.normed(self._weights(0), "first-norm") if model.embedding_norm else None
        return Problem(
            tokens, tokens, {"x": np.asarray(x)}, (Layer((), norms=(norm,) if norm else ()),)
        )

    def block(self, index: int, x: Array, tokens: tuple[str, ...]) -> Problem:
        return self.architecture.problem(
            x, tokens, self.architecture.layer(self._weights(index), index)
        )

    def before_attention(self, index: int, x: Array, tokens: tuple[str, ...]) -> Problem:
        model = self.architecture
        norm = model.normed(self._weights(index), "norm1") if model.norms_first else None
        return Problem(tokens, tokens, {"x": x}, (Layer((), norms=(norm,) if norm else ()),))

    def attention(self, index: int, x: Array, tokens: tuple[str, ...]) -> Problem:
        """`x` is what enters the attention, after any norm."""
        part = self.architecture.attention(self._weights(index), index)
        return self.architecture.problem(x, tokens, Layer((part,)))
