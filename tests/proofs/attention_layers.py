"""Attention layers in the styles that people write, each with bugs that can be switched on."""

import math

import torch
from torch import nn
from torch.nn import functional


def turned(x, places, pairing="half", base=10000.0):
    width = x.shape[-1]
    angles = places[:, None].float() * base ** -(torch.arange(0, width, 2) / width)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    if pairing == "half":
        a, b = x.chunk(2, -1)
        return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)
    a, b = x[..., ::2], x[..., 1::2]
    return torch.stack([a * cos - b * sin, a * sin + b * cos], -1).flatten(-2)


class Fused(nn.Module):
    """As nanoGPT builds it: one projection, and PyTorch's kernel."""

    def __init__(self, width=64, heads=4, bug=""):
        super().__init__()
        self.c_attn, self.c_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.heads, self.bug = heads, bug

    def forward(self, x):
        parts = self.c_attn(x).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        if self.bug == "heads-as-tokens":
            q, k, v = (part.transpose(1, 2) for part in (q, k, v))
        rate = 0.1 if self.training or self.bug == "dropout" else 0
        mixed = functional.scaled_dot_product_attention(
            q, k, k if self.bug == "k-as-v" else v, dropout_p=rate, is_causal=self.bug != "no-mask"
        )
        mixed = mixed if self.bug in ("join", "heads-as-tokens") else mixed.transpose(1, 2)
        out = self.c_proj(mixed.reshape(x.shape))
        return out.squeeze() if self.bug == "squeeze" else out


class OneHead(nn.Module):
    """As Raschka's book builds it, with a mask of a fixed size."""

    def __init__(self, width, size, bias, bug):
        super().__init__()
        self.W_query, self.W_key, self.W_value = (nn.Linear(width, size, bias) for _ in range(3))
        self.register_buffer("mask", torch.ones(6, 6).triu(1))
        self.bug = bug

    def forward(self, x):
        scores = self.W_query(x) @ self.W_key(x).mT
        scores = scores.masked_fill(self.mask.bool()[: x.shape[1], : x.shape[1]], -torch.inf)
        size = x.shape[-1] if self.bug == "by-model" else self.W_key.out_features
        return (scores / size**0.5).softmax(-1) @ self.W_value(x)


class HeadList(nn.Module):
    def __init__(self, width=64, heads=4, bias=False, bug=""):
        super().__init__()
        self.heads = nn.ModuleList(OneHead(width, width // heads, bias, bug) for _ in range(heads))

    def forward(self, x):
        return torch.cat([head(x) for head in self.heads], -1)


class Annotated(nn.Module):
    """As the Annotated Transformer builds it: four nameless projections, and its weights kept."""

    def __init__(self, width=64, heads=4):
        super().__init__()
        self.linears, self.heads = nn.ModuleList(nn.Linear(width, width) for _ in range(4)), heads

    def forward(self, x, keep=None):
        q, k, v = (f(x).unflatten(-1, (self.heads, -1)).transpose(1, 2) for f in self.linears[:3])
        scores = q @ k.mT / math.sqrt(q.shape[-1])
        if keep is not None:
            scores = scores.masked_fill(~keep[:, None, None], -1e9)
        self.attn = scores.softmax(-1)
        return self.linears[3]((self.attn @ v).transpose(1, 2).flatten(2))


class Misnamed(nn.Module):
    """Bare matrices of in × out, in no order, under one another's names."""

    def __init__(self, width=64, heads=4):
        super().__init__()
        for name in ("out", "key", "value", "query"):
            setattr(self, name, nn.Parameter(torch.zeros(width, width)))
            setattr(self, f"{name}_bias", nn.Parameter(torch.zeros(width)))
        self.heads = heads

    def forward(self, x):
        parts = x @ self.value + self.key_bias, x @ self.query.T, x @ self.out + self.query_bias
        parts = parts[0], parts[1] + self.out_bias, parts[2]
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return mixed @ self.key + self.value_bias


class Einsum(nn.Module):
    """With an axis for the heads in every parameter."""

    def __init__(self, width=64, heads=4):
        super().__init__()
        self.w = nn.ParameterList(torch.zeros(heads, width, 12) for _ in range(3))
        self.b = nn.ParameterList(torch.zeros(heads, 12) for _ in range(3))
        self.o = nn.Parameter(torch.zeros(heads, 12, width))

    def forward(self, x):
        pairs = zip(self.w, self.b, strict=True)
        q, k, v = (torch.einsum("bsm,hmd->bhsd", x, w) + b[:, None] for w, b in pairs)
        return torch.einsum(
            "bhsd,hdm->bsm", functional.scaled_dot_product_attention(q, k, v), self.o
        )


class _NoDelta(torch.autograd.Function):
    @staticmethod
    def forward(ctx, scores):
        ctx.save_for_backward(weights := scores.softmax(-1))
        return weights

    @staticmethod
    def backward(ctx, arriving):
        return ctx.saved_tensors[0] * arriving


class Grouped(nn.Module):
    """Causal, with grouped heads, RoPE, padding and a cache."""

    def __init__(self, width=64, heads=4, kv_heads=2, bug=""):
        super().__init__()
        self.size, self.group, self.bug = width // heads, heads // kv_heads, bug
        self.q_proj, self.o_proj = nn.Linear(width, width), nn.Linear(width, width)
        self.k_proj, self.v_proj = (nn.Linear(width, kv_heads * self.size) for _ in range(2))

    def _split(self, x):
        if self.bug == "split":
            return x.view(len(x), -1, x.shape[1], self.size)
        return x.unflatten(-1, (-1, self.size)).transpose(1, 2)

    def _with_cache(self, q, k, v, cache):
        bug, past = self.bug, cache["k"].shape[2] if cache else 0
        places = torch.arange(q.shape[2]) + past * (bug != "position-zero")
        places += bug == "position-late" and past > 0
        how = {"pairing": {"pairing": "neighbours"}, "base": {"base": 500000.0}}.get(bug, {})
        q = turned(q, places * (bug != "query-at-zero" or not past), **how)
        stored = torch.cat([cache["k"], k], 2) if cache else k
        k = k if bug == "turned-again" else turned(k, places, **how)
        v = turned(v, places) if bug == "rope-values" else v
        if cache:
            k, v = torch.cat([cache["k"], k], 2), torch.cat([cache["v"], v], 2)
        k = turned(k, torch.arange(k.shape[2])) if bug == "turned-again" else k
        if cache is not None and bug != "cache-lost":
            cache.update(k=stored if bug == "unturned" else k, v=v)
        return q, k, v, past

    def _weights(self, scores, seen):
        bug = self.bug
        if bug == "mask-after":
            return scores.softmax(-1) * seen
        if bug == "overflow":
            powers = scores.exp() * seen
            return powers / powers.sum(-1, keepdim=True).clamp(min=1e-30)
        low = {"zero": 0, "finite": -100, "nan": -torch.inf}.get(bug, torch.finfo(scores.dtype).min)
        scores = scores.masked_fill(~seen, low)
        if bug == "no-delta":
            return _NoDelta.apply(scores)
        weights = scores.softmax({"axis": -2, "batch-axis": 0}.get(bug, -1))
        return weights.detach() if bug == "detached" else weights

    def forward(self, x, keep=None, cache=None):
        bug = self.bug
        keys = self.v_proj if bug == "v-as-k" else self.k_proj
        parts = self.q_proj(x), keys(x), self.v_proj(x.detach() if bug == "x-detached" else x)
        q, k, v, past = self._with_cache(*map(self._split, parts), cache)
        k, v = (
            t.repeat(1, self.group, 1, 1) if bug == "tiled" else t.repeat_interleave(self.group, 1)
            for t in (k, v)
        )
        divisor = {"no-scale": 1, "no-root": self.size, "one-less": (self.size - 1) ** 0.5}
        scores = q @ k.mT / divisor.get(bug, self.size**0.5)
        reach = {"sees-next": past + 1, "top-left": 0}.get(bug, past)
        seen = torch.ones(scores.shape[-2:], dtype=torch.bool).tril(reach)
        seen = seen.triu(-31) if bug == "window" else seen
        if keep is not None and bug != "no-padding":
            seen = seen & {
                "pad-queries": keep[:, None, :, None],
                "pad-first": keep[:1, None, None],
            }.get(bug, keep[:, None, None])
        mixed = (self._weights(scores, seen) @ v).transpose(1, 2).flatten(2)
        return mixed if bug == "no-output" else self.o_proj(mixed)


def decode_grouped(layer, x):
    cache = {}
    return torch.cat([layer(token, cache=cache) for token in x.split(1, 1)], 1)
