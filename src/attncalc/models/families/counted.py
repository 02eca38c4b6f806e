"""The families that `cost` counts and `model` does not run. All are built much as Llama is."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from attncalc.engine.architecture import Architecture, Experts, LatentSizes
from attncalc.models.checkpoint import Settings
from attncalc.models.families.family import Family
from attncalc.models.families.llama import NAMES, attention_biases, like_llama, with_windows

_SIZES = (
    *("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers"),
    *("num_attention_heads", "num_key_value_heads", "head_dim"),
)
_PROJECTIONS = {"gate": "gate_proj", "gated-up": "up_proj", "down": "down_proj"}


def _family(
    architecture: Callable[[Settings], Architecture],
    sizes: tuple[int | None, ...],
    modules: Mapping[str, str],
    aliases: Mapping[str, str] | None = None,
    **defaults: object,
) -> Family:
    """`sizes` are the defaults of `_SIZES`, and `modules` the names that differ from Llama's."""
    known = dict(zip(_SIZES, sizes, strict=True)) | defaults
    return Family(
        lambda settings: architecture(settings.over(known)),
        NAMES._replace(in_layer={**NAMES.in_layer, **modules}),
        None,
        aliases=aliases or {},
        defaults=known,
    )


def _modules(start: str, parent: str, *names: str) -> dict[str, str]:
    """Those of a feed-forward layer."""
    own = zip(_PROJECTIONS, names or _PROJECTIONS.values(), strict=True)
    return {start + role: f"{parent}.{name}" for role, name in own}


def _experts(settings: Settings, total: str, width: str, layers: Collection[int]) -> Experts:
    count, chosen = settings.count(total), settings.count("num_experts_per_tok")
    if chosen > count:
        raise settings.unhandled("num_experts_per_tok")
    return Experts(count, chosen, settings.count(width), layers)


def _indices(settings: Settings, name: str) -> list[int] | None:
    values = settings.values[name]
    if values is None or (isinstance(values, list) and all(type(n) is int for n in values)):
        return values
    raise settings.unhandled(name)


def _with_one_window(settings: Settings) -> Architecture:
    return with_windows(like_llama(settings), settings, lambda index: True)


def _mixtral(settings: Settings) -> Architecture:
    model = _with_one_window(settings)
    layers = range(model.layers)
    return model._replace(
        experts=_experts(settings, "num_local_experts", "intermediate_size", layers)
    )


def _deepseek_v3(settings: Settings) -> Architecture:
    settings.require("moe_layer_freq", 1)
    has_biases = settings.flag("attention_bias")
    model = like_llama(settings, ("o",) if has_biases else ())
    sparse = range(settings.count("first_k_dense_replace", 0, least=0), model.layers)
    experts = _experts(settings, "n_routed_experts", "moe_intermediate_size", sparse)
    latent = LatentSizes(
        settings.count("q_lora_rank", 0, least=0),
        settings.count("kv_lora_rank"),
        settings.count("qk_rope_head_dim"),
        settings.count("v_head_dim"),
        has_biases,
    )
    shared = experts.d_ff * settings.count("n_shared_experts", 0, least=0)
    return model._replace(
        kv_heads=model.heads,
        d_head=settings.count("qk_nope_head_dim") + latent.shared_key,
        latent=latent,
        experts=experts._replace(shared_d_ff=shared),
    )


def _qwen3_moe(settings: Settings) -> Architecture:
    model = like_llama(settings, attention_biases(settings))._replace(qk_norm=True)
    if settings.flag("use_sliding_window"):
        model = with_windows(model, settings, lambda index: True)
    if not settings.count("num_experts", least=0):
        return model
    step, dense = settings.count("decoder_sparse_step"), _indices(settings, "mlp_only_layers")
    sparse = {*range(step - 1, model.layers, step)} - {*(dense or ())}
    return model._replace(
        experts=_experts(settings, "num_experts", "moe_intermediate_size", sparse)
    )


def _gemma3(settings: Settings) -> Architecture:
    settings.require("use_bidirectional_attention", False)
    model = like_llama(settings, attention_biases(settings))
    period = settings.count("sliding_window_pattern")
    model = with_windows(model, settings, lambda index: (index + 1) % period != 0)
    return model._replace(qk_norm=True, output_norms=True)


def _gpt_oss(settings: Settings) -> Architecture:
    model = like_llama(settings, (*attention_biases(settings), "ffn"))
    model = model._replace(options=model.options._replace(sinks=np.zeros(model.heads)))
    experts = _experts(settings, "num_local_experts", "intermediate_size", range(model.layers))
    settings.require("experts_per_token", experts.chosen)
    model = with_windows(model, settings, lambda index: index % 2 == 0)
    return model._replace(experts=experts._replace(router_bias=True))


def _llama4(settings: Settings) -> Architecture:
    model = like_llama(settings, attention_biases(settings))
    step, listed = settings.count("interleave_moe_layer_step"), _indices(settings, "moe_layers")
    sparse = range(step - 1, model.layers, step) if listed is None else listed
    experts = _experts(settings, "num_local_experts", "intermediate_size", sparse)
    period = settings.count("no_rope_layer_interval")
    # Against its name, a 1 marks a layer that has RoPE. Those are the chunked ones.
    has_rope = _indices(settings, "no_rope_layers") or [
        (index + 1) % period for index in range(model.layers)
    ]
    if len(has_rope) < model.layers:
        raise settings.unhandled("no_rope_layers")
    model = with_windows(
        model, settings, lambda i: bool(has_rope[i]), "attention_chunk_size", "chunked_attention"
    )
    return model._replace(
        d_ff=settings.count("intermediate_size_mlp"),
        experts=experts._replace(shared_d_ff=experts.d_ff),
        windows_are_chunks=True,
    )


_EXPERTS = _modules("expert-", "mlp.experts")
_FUSED = ("gate_up_proj", "gate_up_proj", "down_proj")
_LATENT_MODULES = {
    "q-down": "self_attn.q_a_proj",
    "q": "self_attn.q_b_proj",
    **dict.fromkeys(("kv-down", "shared-key"), "self_attn.kv_a_proj_with_mqa"),
    **dict.fromkeys("kv", "self_attn.kv_b_proj"),
}

COUNTED = {
    "mixtral": _family(
        _mixtral,
        (32000, 4096, 14336, 32, 32, 8, None),
        _modules("expert-", "block_sparse_moe.experts", "w1", "w3", "w2"),
        {"num_local_experts": "num_experts"},
        num_local_experts=8,
        num_experts_per_tok=2,
        sliding_window=None,
    ),
    "deepseek_v3": _family(
        _deepseek_v3,
        (129280, 7168, 18432, 61, 128, None, None),
        _LATENT_MODULES | _EXPERTS | _modules("shared-", "mlp.shared_experts"),
        {"n_routed_experts": "num_local_experts"},
        n_routed_experts=256,
        n_shared_experts=1,
        num_experts_per_tok=8,
        moe_intermediate_size=2048,
        first_k_dense_replace=3,
        moe_layer_freq=1,
        q_lora_rank=1536,
        kv_lora_rank=512,
        qk_rope_head_dim=64,
        qk_nope_head_dim=128,
        qk_head_dim=None,  # their sum
        v_head_dim=128,
        attention_bias=False,
    ),
    "qwen3_moe": _family(
        _qwen3_moe,
        (151936, 2048, 6144, 24, 32, 4, None),
        _EXPERTS,
        {"num_experts": "num_local_experts"},
        num_experts=128,
        num_experts_per_tok=8,
        moe_intermediate_size=768,
        decoder_sparse_step=1,
        mlp_only_layers=None,
        attention_bias=False,
        use_sliding_window=False,
        sliding_window=4096,
        max_window_layers=None,  # which this family does not heed
    ),
    "gemma3_text": _family(
        _gemma3,
        (262208, 2304, 9216, 26, 8, 4, 256),
        {},
        tie_word_embeddings=True,
        attention_bias=False,
        sliding_window=4096,
        sliding_window_pattern=6,
        use_bidirectional_attention=False,
        _sliding_window_pattern=None,  # saved beside `layer_types`
    ),
    "gpt_oss": _family(
        _gpt_oss,
        (201088, 2880, 2880, 36, 64, 8, 64),
        _modules("expert-", "mlp.experts", *_FUSED),
        {"num_local_experts": "num_experts"},
        num_local_experts=128,
        num_experts_per_tok=4,
        experts_per_token=None,
        attention_bias=True,
        sliding_window=128,
    ),
    "phi3": _family(
        _with_one_window,
        (32064, 3072, 8192, 32, 32, None, None),
        dict.fromkeys("qkv", "self_attn.qkv_proj") | _modules("", "mlp", *_FUSED),
        sliding_window=None,
    ),
    "ministral3": _family(
        _with_one_window, (131072, 4096, 14336, 34, 32, 8, 128), {}, sliding_window=None
    ),
    "llama4_text": _family(
        _llama4,
        (202048, 5120, 8192, 48, 40, 8, 128),
        _modules("", "feed_forward")
        | _modules("expert-", "feed_forward.experts", *_FUSED)
        | _modules("shared-", "feed_forward.shared_expert"),
        num_local_experts=16,
        num_experts_per_tok=1,
        intermediate_size_mlp=16384,
        interleave_moe_layer_step=1,
        moe_layers=None,
        no_rope_layers=None,
        no_rope_layer_interval=4,
        attention_chunk_size=8192,
        attention_bias=False,
    ),
}
COUNTED["kimi_k2"] = COUNTED["deepseek_v3"]  # which its own code is
