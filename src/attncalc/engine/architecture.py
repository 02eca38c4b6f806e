"""A whole model by its sizes and options. Its weights come from elsewhere, or are only shapes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from attncalc.engine.problem import (
    NO_ATTENTION,
    Array,
    Attention,
    FeedForward,
    Layer,
    Norm,
    Part,
    Problem,
    Projection,
    Unembed,
)


class Weights:
    """Shapes that take no memory. A checkpoint gives numbers in their place."""

    def linear(self, role: str, d_in: int, d_out: int, bias: bool) -> Projection:
        weight = np.broadcast_to(0.0, (d_in, d_out))
        return Projection(weight, weight[0] if bias else None)

    def norm(self, role: str, like: Norm, width: int) -> Norm:
        row = np.broadcast_to(0.0, width)
        return like._replace(gamma=row, beta=row if like.kind == "layer" else None)


class Architecture(NamedTuple):
    d_model: int
    heads: int
    kv_heads: int
    d_head: int
    layers: int
    biases: tuple[str, ...] = ()  # of "qkv", "o" and "ffn"
    d_ff: int = 0
    gated: bool = False
    activation: str = "relu"
    norm: Norm | None = None
    norms_first: bool = True  # and then a last one
    vocabulary: int = 0
    tied: bool = False
    learned_positions: int = 0
    token_types: int = 0
    embedding_norm: bool = False
    is_encoder: bool = False  # it gives vectors, and no next token
    pooler: bool = False
    positions: str | None = None
    position_base: float = 10000.0
    options: Attention = NO_ATTENTION
    # Where layers differ: the options of the layer with this index.
    options_of: Callable[[Attention, int], Attention] | None = None

    def attention(self, weights: Weights, index: int) -> Attention:
        counts = {"q": self.heads, "k": self.kv_heads, "v": self.kv_heads}
        projections = {
            name: weights.linear(name, self.d_model, count * self.d_head, "qkv" in self.biases)
            for name, count in counts.items()
        }
        output = weights.linear("o", self.heads * self.d_head, self.d_model, "o" in self.biases)
        options = self.options_of(self.options, index) if self.options_of else self.options
        return options._replace(
            projections=(projections,), output=output, heads=self.heads, kv_heads=self.kv_heads
        )

    def _feed_forward(self, weights: Weights) -> FeedForward:
        sizes, bias = (self.d_model, self.d_ff), "ffn" in self.biases
        return FeedForward(
            weights.linear("up", *sizes, bias),
            weights.linear("down", self.d_ff, self.d_model, bias),
            weights.linear("gate", *sizes, bias) if self.gated else None,
            self.activation,
        )

    def normed(self, weights: Weights, role: str) -> Norm | None:
        return self.norm and weights.norm(role, self.norm, self.d_model)

    def layer(self, weights: Weights, index: int) -> Layer:
        parts: list[Part] = [self.attention(weights, index)]
        parts += [self._feed_forward(weights)] if self.d_ff else []
        norms = filter(None, (self.normed(weights, f"norm{n + 1}") for n in range(len(parts))))
        return Layer(tuple(parts), bool(self.d_ff or self.norm), tuple(norms), self.norms_first)

    def problem(self, x: Array, tokens: tuple[str, ...], *layers: Layer) -> Problem:
        return Problem(
            tokens,
            tokens,
            {"x": x},
            layers,
            positions=self.positions,
            position_base=self.position_base,
        )

    def outline(self) -> Problem:
        """A problem of one token, for counting."""
        shapes = Weights()
        layers = [
            self.layer(shapes, index) for index in range(self.layers if self.options_of else 1)
        ]
        problem = self.problem(
            np.broadcast_to(0.0, (1, self.d_model)), ("",), *layers * (self.layers // len(layers))
        )
        if not self.vocabulary or self.is_encoder:
            return problem
        output = shapes.linear("unembed", self.d_model, self.vocabulary, bias=False)
        return problem._replace(unembed=Unembed(output, tied=self.tied))
