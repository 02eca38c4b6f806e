"""A whole model by its sizes and options. Its weights come from elsewhere, or are only shapes."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from attncalc.engine.problem import (
    NO_ATTENTION,
    Array,
    Attention,
    FeedForward,
    Latent,
    Layer,
    Norm,
    Part,
    Problem,
    Projection,
    Routing,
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

    def table(self, role: str, like: Array) -> Array:
        return like


class Readout(NamedTuple):
    """What happens around the projection to the vocabulary."""

    activation: str | None = None  # of a hidden layer with a norm, as BERT has
    scale: float = 1  # of the vectors
    logit_cap: float | None = None


_PLAIN = Readout()


class Experts(NamedTuple):
    total: int
    chosen: int  # for each token
    d_ff: int
    layers: Collection[int]  # from 0; the others have an ordinary feed-forward layer
    shared_d_ff: int = 0
    router_bias: bool = False


class LatentSizes(NamedTuple):
    queries: int  # 0 where they are projected from x itself
    keys_and_values: int
    shared_key: int  # of `d_head`
    d_value: int
    biases: bool = False  # of the projections from x


class Quantized(NamedTuple):
    """The part of a model's weights that a method has packed."""

    method: str
    parameters: int
    bytes: int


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
    output_norms: bool = False
    qk_norm: bool = False
    parallel: bool = False
    vocabulary: int = 0
    tied: bool = False
    learned_positions: int = 0
    padding_id: int | None = None  # RoBERTa's positions start after it, and it has no segments
    token_types: int = 0
    embedding_scale: float = 1
    embedding_norm: bool = False
    is_encoder: bool = False  # it gives vectors, and no next token
    has_cache: bool = True  # it keeps keys and values, to read one token after another
    pooler: bool = False
    readout: Readout = _PLAIN
    positions: str | None = None
    position_base: float = 10000.0
    options: Attention = NO_ATTENTION
    # Where layers differ: the options of the layer with this index.
    options_of: Callable[[Attention, int], Attention] | None = None
    cross: Attention | None = None
    decoder: "Architecture | None" = None  # then this is its encoder
    # These are only counted.
    experts: Experts | None = None
    latent: LatentSizes | None = None
    windows_are_chunks: bool = False  # a query sees no further back than the start of its own

    def _with_latents(self, weights: Weights, options: Attention, sizes: LatentSizes) -> Attention:
        def narrowed(role: str, width: int) -> tuple[Projection, Norm]:
            down = weights.linear(role, self.d_model, width, sizes.biases)
            return down, weights.norm(f"{role}-norm", Norm("rms"), width)

        latent = Latent(
            narrowed("q-down", sizes.queries) if sizes.queries else None,
            narrowed("kv-down", sizes.keys_and_values),
            weights.linear("shared-key", self.d_model, sizes.shared_key, sizes.biases),
        )
        shapes = {
            "q": (sizes.queries or self.d_model, self.d_head),
            "k": (sizes.keys_and_values, self.d_head - sizes.shared_key),
            "v": (sizes.keys_and_values, sizes.d_value),
        }
        projections = {
            name: weights.linear(name, source, self.heads * width, False)
            for name, (source, width) in shapes.items()
        }
        output = weights.linear("o", self.heads * sizes.d_value, self.d_model, "o" in self.biases)
        return options._replace(projections=(projections,), output=output, latent=latent)

    def _projected(self, weights: Weights, options: Attention) -> Attention:
        options = options._replace(heads=self.heads, kv_heads=self.kv_heads)
        if self.latent:
            return self._with_latents(weights, options, self.latent)
        start = f"{options.scope}-" if options.scope else ""
        counts = {"q": self.heads, "k": self.kv_heads, "v": self.kv_heads}
        projections = {
            name: weights.linear(
                start + name, self.d_model, count * self.d_head, "qkv" in self.biases
            )
            for name, count in counts.items()
        }
        output = weights.linear(
            f"{start}o", self.heads * self.d_head, self.d_model, "o" in self.biases
        )
        return options._replace(projections=(projections,), output=output)

    def attention(self, weights: Weights, index: int, cross: bool = False) -> Attention:
        if cross and self.cross:
            return self._projected(weights, self.cross)
        options = self.options_of(self.options, index) if self.options_of else self.options
        if self.qk_norm and self.norm:
            norms = (weights.norm(f"{name}-norm", self.norm, self.d_head) for name in "qk")
            options = options._replace(qk_norm=tuple(norms))
        if bias := options.relative_bias:
            bias = bias._replace(table=weights.table("relative", bias.table))
        return self._projected(weights, options._replace(relative_bias=bias))

    def _dense(self, weights: Weights, d_ff: int, start: str = "") -> FeedForward:
        sizes, bias = (self.d_model, d_ff), "ffn" in self.biases
        return FeedForward(
            weights.linear(start + ("gated-up" if self.gated else "up"), *sizes, bias),
            weights.linear(f"{start}down", d_ff, self.d_model, bias),
            weights.linear(f"{start}gate", *sizes, bias) if self.gated else None,
            self.activation,
        )

    def _has_experts(self, index: int) -> bool:
        return bool(self.experts and index in self.experts.layers)

    def _feed_forward(self, weights: Weights, index: int) -> FeedForward:
        if not self.experts or not self._has_experts(index):
            return self._dense(weights, self.d_ff)
        total, _, d_ff, _, shared_d_ff, router_bias = self.experts
        routing = Routing(
            weights.linear("router", self.d_model, total, router_bias),
            self._dense(weights, shared_d_ff, "shared-") if shared_d_ff else None,
        )
        return self._dense(weights, d_ff, "expert-")._replace(routing=routing)

    def normed(self, weights: Weights, role: str) -> Norm | None:
        return self.norm and weights.norm(role, self.norm, self.d_model)

    def layer(self, weights: Weights, index: int, count: int = 3) -> Layer:
        """With no more than `count` of its parts."""
        parts: list[Part] = [self.attention(weights, index)]
        parts += [self.attention(weights, index, cross=True)] if self.cross and count > 1 else []
        parts += [self._feed_forward(weights, index)] if self.d_ff and count > len(parts) else []

        def norms(role: str) -> tuple[Norm, ...]:
            each = (self.normed(weights, f"{role}{n + 1}") for n in range(len(parts)))
            return tuple(filter(None, each))

        return Layer(
            tuple(parts),
            bool(self.d_ff or self.norm),
            norms("norm"),
            self.norms_first,
            norms("output-norm") if self.output_norms else (),
            self.parallel,
        )

    def problem(self, x: Array, tokens: tuple[str, ...], *layers: Layer) -> Problem:
        return Problem(
            tokens,
            tokens,
            {"x": x},
            layers,
            positions=self.positions,
            position_base=self.position_base,
        )

    def _outlined_layers(self) -> list[Layer]:
        """Layers that cost the same are one object."""
        layers: list[Layer] = []
        built: dict[object, Layer] = {}
        for index in range(self.layers):
            options = self.options_of(self.options, index) if self.options_of else self.options
            key = options.window, self._has_experts(index)
            if key not in built:
                built[key] = self.layer(Weights(), index)
            layers.append(built[key])
        return layers

    def outline(self) -> Problem:
        """A problem of one token, for counting. A decoder's layers follow its encoder's."""
        x = np.broadcast_to(0.0, (1, self.d_model))
        problem = self.problem(x, ("",), *self._outlined_layers())
        if self.decoder:
            problem = problem._replace(
                inputs={"x": x, "memory": x},
                layers=(*problem.layers, *self.decoder._outlined_layers()),
                memory_tokens=("",),
            )
        if not self.vocabulary or self.is_encoder:
            return problem
        output = Weights().linear("unembed", self.d_model, self.vocabulary, bias=False)
        return problem._replace(unembed=Unembed(output, tied=self.tied))
