"""BERT, GPT-2 and Llama: what enters each layer's attention, and what becomes of its output."""

import numpy as np

from attncalc.engine.problem import Array, Attention, Layer, Problem, Projection
from attncalc.messages import InputError
from attncalc.models import blocks
from attncalc.models.checkpoint import Settings, Tensors


class Family:
    """Layers count from 0 here, as in the tensors' names."""

    layers: int
    heads: int
    width: int
    context: int  # the most tokens that it can take

    def __init__(self, settings: Settings, tensors: Tensors, activation: tuple[str, str]) -> None:
        self.settings = settings
        self.tensors = tensors
        for name in ("quantization_config", "auto_map", "pruned_heads"):
            settings.require(name)
        settings.require("add_cross_attention", False)
        self.causal = settings.flag("is_causal", True)
        settings.require(activation[0], *blocks.ACTIVATIONS)
        self.activation = blocks.ACTIVATIONS[settings.values.get(activation[0]) or activation[1]]

    def embed(self, ids: list[int]) -> Array:
        raise NotImplementedError

    def attention(self, index: int, x: Array, tokens: tuple[str, ...]) -> Problem:
        raise NotImplementedError

    def after(self, index: int, x: Array, attended: Array) -> Array:
        """The next layer's input, from this one's and the output of its attention."""
        raise NotImplementedError

    def _linear(self, name: str, d_in: int, d_out: int | None, bias: bool = True) -> Projection:
        weight = self.tensors.get(f"{name}.weight", d_out, d_in).T
        return Projection(
            weight, self.tensors.get(f"{name}.bias", weight.shape[1]) if bias else None
        )

    def _layer_norm(self, name: str, x: Array, epsilon: float) -> Array:
        gain, bias = (self.tensors.get(f"{name}.{part}", self.width) for part in ("weight", "bias"))
        return blocks.layer_norm(x, gain, bias, epsilon)

    def _rows(self, name: str, rows: list[int]) -> Array:
        return self.tensors.get(f"{name}.weight", len(rows), self.width, rows=rows)

    def _require_split(self, name: str) -> None:
        if self.width % self.heads:
            raise self.settings.unhandled(name)


class Bert(Family):
    def __init__(self, settings: Settings, tensors: Tensors) -> None:
        super().__init__(settings, tensors, ("hidden_act", "gelu"))
        settings.require("position_embedding_type", "absolute")
        self.layers = settings.count("num_hidden_layers", 12)
        self.heads = settings.count("num_attention_heads", 12)
        self.width = settings.count("hidden_size", 768)
        self.context = settings.count("max_position_embeddings", 512)
        self.causal = self.causal and settings.flag("is_decoder")
        self.epsilon = settings.number("layer_norm_eps", 1e-12)
        self._require_split("num_attention_heads")

    def embed(self, ids: list[int]) -> Array:
        tables = {"word": ids, "token_type": [0], "position": list(range(len(ids)))}
        word, kind, position = (
            self._rows(f"embeddings.{n}_embeddings", r) for n, r in tables.items()
        )
        return self._layer_norm("embeddings.LayerNorm", word + kind + position, self.epsilon)

    def attention(self, index: int, x: Array, tokens: tuple[str, ...]) -> Problem:
        stem, size = f"encoder.layer.{index}.attention", (self.width, self.width)
        weights = {n[0]: self._linear(f"{stem}.self.{n}", *size) for n in ("query", "key", "value")}
        output = self._linear(f"{stem}.output.dense", *size)
        attention = Attention((weights,), output, self.heads, self.heads, causal=self.causal)
        return Problem(tokens, tokens, {"x": x}, (Layer((attention,)),))

    def after(self, index: int, x: Array, attended: Array) -> Array:
        stem = f"encoder.layer.{index}"
        x = self._layer_norm(f"{stem}.attention.output.LayerNorm", x + attended, self.epsilon)
        up = self._linear(f"{stem}.intermediate.dense", self.width, None)
        down = self._linear(f"{stem}.output.dense", up.weight.shape[1], self.width)
        fed = blocks.linear(self.activation(blocks.linear(x, up)), down)
        return self._layer_norm(f"{stem}.output.LayerNorm", x + fed, self.epsilon)


class Gpt2(Family):
    def __init__(self, settings: Settings, tensors: Tensors) -> None:
        super().__init__(settings, tensors, ("activation_function", "gelu_new"))
        self.layers = settings.count("n_layer", 12)
        self.heads = settings.count("n_head", 12)
        self.width = settings.count("n_embd", 768)
        self.context = settings.count("n_positions", 1024)
        self.epsilon = settings.number("layer_norm_epsilon", 1e-5)
        self.scaled = settings.flag("scale_attn_weights", True)
        self.scaled_by_depth = settings.flag("scale_attn_by_inverse_layer_idx")
        self._require_split("n_head")

    def _conv(self, name: str, d_in: int, d_out: int | None) -> Projection:
        weight = self.tensors.get(f"{name}.weight", d_in, d_out)  # stored in × out
        return Projection(weight, self.tensors.get(f"{name}.bias", weight.shape[1]))

    def embed(self, ids: list[int]) -> Array:
        return np.asarray(self._rows("wte", ids) + self._rows("wpe", list(range(len(ids)))))

    def attention(self, index: int, x: Array, tokens: tuple[str, ...]) -> Problem:
        weight, bias = self._conv(f"h.{index}.attn.c_attn", self.width, 3 * self.width)
        thirds = map(Projection, np.split(weight, 3, axis=1), np.split(np.asarray(bias), 3))
        attention = Attention(
            (dict(zip("qkv", thirds, strict=True)),),
            self._conv(f"h.{index}.attn.c_proj", self.width, self.width),
            self.heads,
            self.heads,
            scale="auto" if self.scaled else "none",
            temperature=index + 1 if self.scaled_by_depth else 1,
            causal=self.causal,
        )
        normed = self._layer_norm(f"h.{index}.ln_1", x, self.epsilon)
        return Problem(tokens, tokens, {"x": normed}, (Layer((attention,)),))

    def after(self, index: int, x: Array, attended: Array) -> Array:
        x = x + attended
        up = self._conv(f"h.{index}.mlp.c_fc", self.width, None)
        down = self._conv(f"h.{index}.mlp.c_proj", up.weight.shape[1], self.width)
        normed = self._layer_norm(f"h.{index}.ln_2", x, self.epsilon)
        return np.asarray(x + blocks.linear(self.activation(blocks.linear(normed, up)), down))


class Llama(Family):
    def __init__(self, settings: Settings, tensors: Tensors) -> None:
        super().__init__(settings, tensors, ("hidden_act", "silu"))
        self.layers = settings.count("num_hidden_layers", 32)
        self.heads = settings.count("num_attention_heads", 32)
        self.kv_heads = settings.count("num_key_value_heads", self.heads)
        self.width = settings.count("hidden_size", 4096)
        self.d_k = settings.count("head_dim", self.width // self.heads)
        self.context = settings.count("max_position_embeddings", 2048)
        self.epsilon = settings.number("rms_norm_eps", 1e-6)
        self.attention_bias = settings.flag("attention_bias")
        self.mlp_bias = settings.flag("mlp_bias")
        self.base = self._rope_base()
        if self.heads % self.kv_heads:
            raise settings.unhandled("num_key_value_heads")
        if self.d_k % 2:
            raise settings.unhandled("head_dim", self.d_k)

    def _rope_base(self) -> float:
        settings = self.settings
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

    def _norm(self, name: str, x: Array) -> Array:
        return blocks.rms_norm(x, self.tensors.get(f"{name}.weight", self.width), self.epsilon)

    def embed(self, ids: list[int]) -> Array:
        return self._rows("embed_tokens", ids)

    def attention(self, index: int, x: Array, tokens: tuple[str, ...]) -> Problem:
        stem, bias = f"layers.{index}.self_attn", self.attention_bias
        weights = {
            name: self._linear(f"{stem}.{name}_proj", self.width, heads * self.d_k, bias)
            for name, heads in (("q", self.heads), ("k", self.kv_heads), ("v", self.kv_heads))
        }
        output = self._linear(f"{stem}.o_proj", self.heads * self.d_k, self.width, bias)
        attention = Attention((weights,), output, self.heads, self.kv_heads, causal=self.causal)
        inputs = {"x": self._norm(f"layers.{index}.input_layernorm", x)}
        return Problem(
            tokens,
            tokens,
            inputs,
            (Layer((attention,)),),
            positions="rope-half",
            position_base=self.base,
        )

    def after(self, index: int, x: Array, attended: Array) -> Array:
        x, stem = x + attended, f"layers.{index}.mlp"
        normed = self._norm(f"layers.{index}.post_attention_layernorm", x)
        gate = self._linear(f"{stem}.gate_proj", self.width, None, self.mlp_bias)
        inner = gate.weight.shape[1]
        up = self._linear(f"{stem}.up_proj", self.width, inner, self.mlp_bias)
        down = self._linear(f"{stem}.down_proj", inner, self.width, self.mlp_bias)
        gated = self.activation(blocks.linear(normed, gate)) * blocks.linear(normed, up)
        return np.asarray(x + blocks.linear(gated, down))


_FAMILIES = {"bert": Bert, "gpt2": Gpt2, "llama": Llama}


def family_of(settings: Settings, tensors: Tensors) -> Family:
    kind = str(settings.values.get("model_type"))
    if kind not in _FAMILIES:
        raise InputError("model.family", settings.place, kind=kind, known=", ".join(_FAMILIES))
    family: Family = _FAMILIES[kind](settings, tensors)
    return family
