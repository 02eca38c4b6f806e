"""Llama, and the families that differ from it in a few options: Mistral, Qwen and Gemma 2."""

from collections.abc import Callable

from attncalc.engine.architecture import Architecture, Readout
from attncalc.engine.problem import Attention, Norm
from attncalc.models.checkpoint import Settings
from attncalc.models.families.family import Family, Names, activation
from attncalc.models.families.rope import Rope, rope

# What transformers takes for a setting that config.json leaves out.
_LLAMA = {
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "num_hidden_layers": 32,
    "intermediate_size": 11008,
    "vocab_size": 32000,
}
_MISTRAL = _LLAMA | {"intermediate_size": 14336, "num_key_value_heads": 8, "sliding_window": 4096}
_QWEN2 = _MISTRAL | {"intermediate_size": 22016, "num_key_value_heads": 32, "vocab_size": 151936}
_GEMMA2 = {
    "hidden_size": 2304,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "num_hidden_layers": 26,
    "intermediate_size": 9216,
    "vocab_size": 256000,
    "sliding_window": 4096,
    "tie_word_embeddings": True,
    "attn_logit_softcapping": 50,
    "final_logit_softcapping": 30,
}


def like_llama(settings: Settings, biases: tuple[str, ...] = ()) -> Architecture:
    width, heads = settings.count("hidden_size"), settings.count("num_attention_heads")
    kv_heads = settings.count("num_key_value_heads", heads)
    d_head = settings.count("head_dim", width // heads)
    if heads % kv_heads:
        raise settings.unhandled("num_key_value_heads")
    return Architecture(
        width,
        heads,
        kv_heads,
        d_head,
        settings.count("num_hidden_layers"),
        biases,
        settings.count("intermediate_size"),
        gated=True,
        activation=activation(settings, "hidden_act", "silu"),
        norm=Norm("rms", settings.number("rms_norm_eps", 1e-6)),
        vocabulary=settings.count("vocab_size"),
        tied=settings.flag("tie_word_embeddings"),
        positions="rope-half",
        options=Attention(causal=settings.flag("is_causal", True)),
    )


def _rope(settings: Settings, d_head: int) -> Rope:
    settings.require("rope_interleaved", False)
    return rope(settings, d_head, settings.positive("rope_theta", 10000))


def attention_biases(settings: Settings) -> tuple[str, ...]:
    return ("qkv", "o") if settings.flag("attention_bias") else ()


def with_windows(
    model: Architecture,
    settings: Settings,
    slides: Callable[[int], bool],
    size: str = "sliding_window",
    layer_type: str = "sliding_attention",
) -> Architecture:
    """`slides` says which layers have the window, unless `layer_types` does."""
    chosen = [slides(index) for index in range(model.layers)]
    if (types := settings.values.get("layer_types")) is not None:
        known = (layer_type, "full_attention")
        if (
            not isinstance(types, list)
            or len(types) != model.layers
            or any(t not in known for t in types)
        ):
            raise settings.unhandled("layer_types")
        chosen = [kind == layer_type for kind in types]
    if not any(chosen) or settings.values.get(size) is None:
        return model
    if not model.options.causal:
        raise settings.unhandled("is_causal")
    window = (settings.count(size) - 1, None)
    if all(chosen):
        return model._replace(options=model.options._replace(window=window))
    return model._replace(
        options_of=lambda options, index: (
            options._replace(window=window) if chosen[index] else options
        )
    )


def _llama(settings: Settings) -> Architecture:
    settings.require("sliding_window")
    biases = attention_biases(settings)
    if settings.flag("mlp_bias"):
        biases += ("ffn",)
    return like_llama(settings.over(_LLAMA), biases)


def _mistral(settings: Settings) -> Architecture:
    settings = settings.over(_MISTRAL)
    return with_windows(like_llama(settings), settings, lambda index: True)


def _qwen(settings: Settings, biases: tuple[str, ...]) -> Architecture:
    model = like_llama(settings, biases)
    if not settings.flag("use_sliding_window"):
        return model
    first = settings.count("max_window_layers", 28, least=0)
    return with_windows(model, settings, lambda index: index >= first)


def _qwen2(settings: Settings) -> Architecture:
    return _qwen(settings.over(_QWEN2), ("qkv",))


def _qwen3(settings: Settings) -> Architecture:
    model = _qwen(settings.over(_QWEN2 | {"head_dim": 128}), attention_biases(settings))
    return model._replace(qk_norm=True)


def _gemma2(settings: Settings) -> Architecture:
    settings = settings.over(_GEMMA2)
    settings.require("use_bidirectional_attention", False)
    model = like_llama(settings, attention_biases(settings))
    divisor = settings.positive("query_pre_attn_scalar", 256)
    of_scores, of_logits = (
        None if settings.values[name] is None else settings.positive(name)
        for name in ("attn_logit_softcapping", "final_logit_softcapping")
    )
    model = model._replace(
        activation=activation(settings, "hidden_activation", "gelu_pytorch_tanh"),
        output_norms=True,
        embedding_scale=model.d_model**0.5,
        readout=Readout(logit_cap=of_logits),
        options=model.options._replace(
            scale="auto" if divisor == model.d_head else divisor**-0.5, softcap=of_scores
        ),
    )
    return with_windows(model, settings, lambda index: index % 2 == 0)


NAMES = Names(
    "layers.{}.",
    {
        "norm1": "input_layernorm",
        **{name: f"self_attn.{name}_proj" for name in "qkvo"},
        **{f"{name}-norm": f"self_attn.{name}_norm" for name in "qk"},
        "norm2": "post_attention_layernorm",
        "gate": "mlp.gate_proj",
        "gated-up": "mlp.up_proj",
        "down": "mlp.down_proj",
    },
    {"words": "embed_tokens", "last-norm": "norm", "unembed": "lm_head"},
)
_GEMMA2_NORMS = {
    "output-norm1": "post_attention_layernorm",
    "norm2": "pre_feedforward_layernorm",
    "output-norm2": "post_feedforward_layernorm",
}
_CONTEXT = "max_position_embeddings"

LLAMA = Family(_llama, NAMES, (_CONTEXT, 2048), rope=_rope)
MISTRAL = Family(_mistral, NAMES, (_CONTEXT, 131072), rope=_rope)
QWEN2 = Family(_qwen2, NAMES, (_CONTEXT, 32768), rope=_rope)
QWEN3 = Family(_qwen3, NAMES, (_CONTEXT, 32768), rope=_rope)
GEMMA2 = Family(
    _gemma2,
    NAMES._replace(in_layer={**NAMES.in_layer, **_GEMMA2_NORMS}),
    (_CONTEXT, 8192),
    gain_offset=1,
    rope=_rope,
)
