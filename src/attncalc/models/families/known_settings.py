"""The settings of a config.json that do not change what `cost` counts, and those that may."""

import re
from collections.abc import Container, Iterable, Mapping
from typing import Any

# A setting that is not understood, with one of these words in its name, is taken to bear on it.
OF_EXPERTS = {"expert", "experts", "moe", "rank"}
OF_SIZES = {*OF_EXPERTS, "size", "dim", "heads", "layer", "layers", "bias", "shared", "window"}

_WITHOUT_EFFECT = {
    "the file": r"_name_or_path|architectures|auto_map|id2label|label2id|\w+_version",
    "running": r"use_cache|return_dict|output_(attentions|hidden_states|router_logits)|ep_size",
    "kernels": r"_?(attn|cache|experts)_implementation\w*|chunk_size_feed_forward|pretraining_tp",
    "training": r"initializer_range|\w+_(dropout|pdrop)|\w*aux_loss\w*|seq_aux|router_jitter_noise",
    "tokens": r"\w+_token_id",
    "positions": r"(original_)?max_position_embeddings|initial_context_length|interpolate_factor",
    "RoPE": r"rope_(theta|scaling|parameters|interleave|local_base_freq)|partial_rotary_factor",
    "scales": r"query_pre_attn_scalar|(attn|floor)_scale|attn_temperature_tuning|\w+_softcapping",
    "norms": r"(rms|layer)_norm_eps|use_qk_norm",  # Llama 4's has no gain
    "activations": r"hidden_act(ivation)?|swiglu_(alpha|limit)",
    "routing": r"n_group|topk_(group|method)|norm_topk_prob|routed_scaling_factor|scoring_func",
}


def unread(values: Mapping[str, Any], read: Container[str] = ()) -> list[str]:
    """Those that are set, and are neither `read` nor known to have no effect."""
    others = (key for key in values if values[key] and key not in read)
    return [key for key in others if not re.fullmatch("|".join(_WITHOUT_EFFECT.values()), key)]


def speaking_of(words: set[str], keys: Iterable[str]) -> list[str]:
    return [key for key in keys if not words.isdisjoint(key.split("_"))]
