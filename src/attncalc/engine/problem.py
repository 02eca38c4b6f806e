"""A checked problem. Whatever layout was typed, here a token is a row and weights are in × out."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]
Scale = float | Literal["auto", "none", "1/sqrt(d_k)"]
ROPE_PAIRINGS = ("rope-half", "rope-interleaved")


class Projection(NamedTuple):
    weight: Array  # [in, out]
    bias: Array | None = None  # [out]


class Dropout(NamedTuple):
    p: float
    keep: Array | None = None  # [heads or 1, queries or 1, keys]
    seed: int = 0


class Attention(NamedTuple):
    # By "q", "k" and "v": no set, one whose columns the heads share out, or one for each head.
    projections: tuple[Mapping[str, Projection], ...] = ()
    output: Projection | None = None
    heads: int = 1
    kv_heads: int = 1
    w_a: Array | None = None  # [heads or 1, d_k]; present for additive scoring
    scale: Scale = "auto"
    temperature: float = 1.0
    softcap: float | None = None
    score_bias: Array | None = None  # [heads or 1, queries or 1, keys]
    causal: bool = False
    offset: int | None = None
    window: tuple[int | None, int | None] = (None, None)  # left, right
    keep: Array | None = None  # [heads or 1, queries or 1, keys]
    normalize: str = "softmax"
    dropout: Dropout | None = None
    heads_stated: bool = False  # `heads: 1` is a multi-head problem of one head
    scope: str = ""  # starts its steps' ids; empty for a layer's first attention


Part = Attention


class Layer(NamedTuple):
    parts: tuple[Part, ...]
    residual: bool = False  # around each part

    @property
    def attention(self) -> Attention:
        return self.parts[0]


class Problem(NamedTuple):
    tokens: tuple[str, ...]
    key_tokens: tuple[str, ...]
    # Any of x, memory, q, k, v; or scores or weights, as [heads, queries, keys].
    inputs: Mapping[str, Array]
    layers: tuple[Layer, ...] = ()
    tied_layers: bool = False  # every layer uses the first one's weights
    d_k: int | None = None
    positions: str | None = None
    position_matrix: Array | None = None
    position_base: float = 10000.0
    title: str = ""
    description: str = ""
    features: tuple[str, ...] = ()
    layout: str = "in-out"
    tile: int | None = None
    layer_number: int | None = None  # for the step ids of one layer taken from a model
    spellings: Mapping[float, str] = {}  # how a number with no finite decimal was typed: "1/3"


def of_head(stack: Array, head: int) -> Array:
    """One head's entry (counting from 0) of an array that may hold one entry for all."""
    entry: Array = stack[head if len(stack) > 1 else 0]
    return entry
