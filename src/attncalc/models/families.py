"""Each family of models: which options its settings choose, and where its weights are."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from attncalc.engine.architecture import Architecture
from attncalc.engine.problem import Attention, Norm
from attncalc.messages import InputError
from attncalc.models.checkpoint import Settings
from attncalc.models.store import Store, read_json

_ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_new": "gelu-tanh",
    "gelu_pytorch_tanh": "gelu-tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}


class Family(NamedTuple):
    architecture: Callable[[Settings], Architecture]
    layer: str  # starts the names of a layer's tensors; {} is its index, from 0
    in_layer: Mapping[str, str]  # by role; "qkv" is the three in one tensor
    outside: Mapping[str, str]
    context: tuple[str, int]  # the setting for the most tokens that it takes, and its default
    stores_in_out: bool = False  # as GPT-2's Conv1D does


def _activation(settings: Settings, name: str, default: str) -> str:
    settings.require(name, *_ACTIVATIONS)
    return _ACTIVATIONS[settings.values.get(name) or default]


def _split(
    settings: Settings, width: int, heads_name: str, default: int
) -> tuple[int, int, int, int]:
    """The width, the heads, the key/value heads and a head's width."""
    heads = settings.count(heads_name, default)
    if width % heads:
        raise settings.unhandled(heads_name)
    return width, heads, heads, width // heads


def _bert(settings: Settings) -> Architecture:
    settings.require("position_embedding_type", "absolute")
    return Architecture(
        *_split(settings, settings.count("hidden_size", 768), "num_attention_heads", 12),
        settings.count("num_hidden_layers", 12),
        ("qkv", "o", "ffn"),
        settings.count("intermediate_size", 3072),
        activation=_activation(settings, "hidden_act", "gelu"),
        norm=Norm("layer", settings.number("layer_norm_eps", 1e-12)),
        norms_first=False,
        vocabulary=settings.count("vocab_size", 30522),
        learned_positions=settings.count("max_position_embeddings", 512),
        token_types=settings.count("type_vocab_size", 2),
        embedding_norm=True,
        is_encoder=True,
        pooler=True,
        options=Attention(causal=settings.flag("is_decoder") and settings.flag("is_causal", True)),
    )


def _by_depth(options: Attention, index: int) -> Attention:
    return options._replace(temperature=index + 1)


def _gpt2(settings: Settings) -> Architecture:
    width = settings.count("n_embd", 768)
    is_scaled = settings.flag("scale_attn_weights", True)
    return Architecture(
        *_split(settings, width, "n_head", 12),
        settings.count("n_layer", 12),
        ("qkv", "o", "ffn"),
        settings.count("n_inner", 4 * width),
        activation=_activation(settings, "activation_function", "gelu_new"),
        norm=Norm("layer", settings.number("layer_norm_epsilon", 1e-5)),
        vocabulary=settings.count("vocab_size", 50257),
        tied=settings.flag("tie_word_embeddings", True),
        learned_positions=settings.count("n_positions", 1024),
        options=Attention(
            scale="auto" if is_scaled else "none", causal=settings.flag("is_causal", True)
        ),
        options_of=_by_depth if settings.flag("scale_attn_by_inverse_layer_idx") else None,
    )


def _rope_base(settings: Settings) -> float:
    settings.require("partial_rotary_factor", 1)
    settings.require("rope_interleaved", False)
    settings.require("sliding_window")
    # `transformers` passes over all of rope_parameters where there is a rope_scaling.
    name = "rope_scaling" if settings.values.get("rope_scaling") else "rope_parameters"
    rope = settings.values.get(name) or {}
    plain = {"rope_type": "default", "type": "default", "partial_rotary_factor": 1}
    if not isinstance(rope, dict):
        raise settings.unhandled(name)
    if any(key != "rope_theta" and plain.get(key) != value for key, value in rope.items()):
        raise settings.unhandled(name)
    if "rope_theta" in rope:
        settings.values["rope_theta"] = rope["rope_theta"]
    return settings.number("rope_theta", 10000)


def _llama(settings: Settings) -> Architecture:
    width, heads = settings.count("hidden_size", 4096), settings.count("num_attention_heads", 32)
    kv_heads, d_head = (
        settings.count("num_key_value_heads", heads),
        settings.count("head_dim", width // heads),
    )
    if heads % kv_heads:
        raise settings.unhandled("num_key_value_heads")
    if d_head % 2:
        raise settings.unhandled("head_dim", d_head)
    return Architecture(
        width,
        heads,
        kv_heads,
        d_head,
        settings.count("num_hidden_layers", 32),
        ("qkv", "o") * settings.flag("attention_bias") + ("ffn",) * settings.flag("mlp_bias"),
        settings.count("intermediate_size", 11008),
        gated=True,
        activation=_activation(settings, "hidden_act", "silu"),
        norm=Norm("rms", settings.number("rms_norm_eps", 1e-6)),
        vocabulary=settings.count("vocab_size", 32000),
        tied=settings.flag("tie_word_embeddings"),
        positions="rope-half",
        position_base=_rope_base(settings),
        options=Attention(causal=settings.flag("is_causal", True)),
    )


FAMILIES = {
    "bert": Family(
        _bert,
        "encoder.layer.{}.",
        {
            **{name[0]: f"attention.self.{name}" for name in ("query", "key", "value")},
            "o": "attention.output.dense",
            "norm1": "attention.output.LayerNorm",
            "up": "intermediate.dense",
            "down": "output.dense",
            "norm2": "output.LayerNorm",
        },
        {
            "words": "embeddings.word_embeddings",
            "types": "embeddings.token_type_embeddings",
            "places": "embeddings.position_embeddings",
            "first-norm": "embeddings.LayerNorm",
        },
        ("max_position_embeddings", 512),
    ),
    "gpt2": Family(
        _gpt2,
        "h.{}.",
        {
            "norm1": "ln_1",
            "qkv": "attn.c_attn",
            "o": "attn.c_proj",
            "norm2": "ln_2",
            "up": "mlp.c_fc",
            "down": "mlp.c_proj",
        },
        {"words": "wte", "places": "wpe"},
        ("n_positions", 1024),
        stores_in_out=True,
    ),
    "llama": Family(
        _llama,
        "layers.{}.",
        {
            "norm1": "input_layernorm",
            **{name: f"self_attn.{name}_proj" for name in "qkvo"},
            "norm2": "post_attention_layernorm",
            **{name: f"mlp.{name}_proj" for name in ("gate", "up", "down")},
        },
        {"words": "embed_tokens"},
        ("max_position_embeddings", 2048),
    ),
}


def family_of(settings: Settings) -> Family:
    kind = str(settings.values.get("model_type"))
    if kind not in FAMILIES:
        raise InputError("model.family", settings.place, kind=kind, known=", ".join(FAMILIES))
    for name in ("auto_map", "pruned_heads"):
        settings.require(name)
    settings.require("add_cross_attention", False)
    return FAMILIES[kind]


def described(name: str, files: list[Path]) -> tuple[Architecture, object]:
    """From `config.json` alone, with the type that its weights are stored in."""
    if name.lower().endswith(".json"):
        settings = Settings(read_json(Path(name)), name)
        files.append(Path(name))
    else:
        settings = Settings((store := Store(name)).config(), f"{name}/config.json")
        files += store.files
    for idle in ("rope_scaling", "rope_parameters"):  # they change no count
        settings.values.pop(idle, None)
    stored_as = settings.values.get("dtype") or settings.values.get("torch_dtype")
    return family_of(settings).architecture(settings), stored_as
