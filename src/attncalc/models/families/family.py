"""What describes a family, and the settings that several read alike."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from attncalc.engine.architecture import Architecture
from attncalc.models.checkpoint import Settings
from attncalc.models.families.rope import Rope

_ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_new": "gelu-tanh",
    "gelu_fast": "gelu-tanh",
    "gelu_pytorch_tanh": "gelu-tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}


class Names(NamedTuple):
    """The tensors of a stack of layers, by role."""

    layer: str  # starts the names of a layer's tensors; {} is its index, from 0
    in_layer: Mapping[str, str]  # "qkv" is the three in one tensor
    outside: Mapping[str, str]


class Family(NamedTuple):
    architecture: Callable[[Settings], Architecture]
    names: Names
    context: tuple[str, int] | None  # the setting for its number of positions, and its default
    decoder: Names | None = None
    stores_in_out: bool = False  # as GPT-2's Conv1D does
    fuses_by_head: bool = False  # "qkv" holds the first head's three, then the second's
    gain_offset: float = 0  # added to each norm's stored gains
    # From the settings and a head's width. It changes no count, so `cost` does not read it.
    rope: Callable[[Settings, int], Rope] | None = None
    aliases: Mapping[str, str] = {}  # its config's `attribute_map`, by the family's own names
    shared_embeddings: tuple[str, ...] = ()  # names under which any stack's embeddings may be kept
    # For a family that is only counted: each setting that it reads, with `transformers`' default.
    defaults: Mapping[str, object] = {}


def activation(settings: Settings, name: str, default: str) -> str:
    if (chosen := str(settings.values.get(name) or default)) not in _ACTIVATIONS:
        raise settings.unhandled(name, chosen)
    return _ACTIVATIONS[chosen]


def split(
    settings: Settings, width: int, heads_name: str, default: int
) -> tuple[int, int, int, int]:
    """The width, the heads, the key/value heads and a head's width."""
    heads = settings.count(heads_name, default)
    if width % heads:
        raise settings.unhandled(heads_name)
    return width, heads, heads, width // heads
