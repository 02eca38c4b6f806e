"""Tensors as attention code holds them, brought to the keys of a problem."""

from collections.abc import Mapping

import numpy as np

from attncalc.engine import Array
from attncalc.messages import InputError
from attncalc.reading.fields import folded, proper_names
from attncalc.reading.keys import PROBLEM_KEYS
from attncalc.reading.matrices.number_types import FLOAT32, NumberType, stated_type, type_shown_by
from attncalc.reading.syntax.tree import array_of
from attncalc.text import shape_text

STANDARD = "bhsd"  # batch, heads, sequence, width
_MASKS = ("keep", "hide", "mask", "score_bias")


def stated_keys(keys: Mapping[str, object]) -> dict[str, object]:
    """As an argument, `scale=None` is the default. In a file, null could mean no scale."""
    return {key: value for key, value in keys.items() if value is not None or key != "scale"}


class Tensors:
    """All with the same `axes`, and held as [batch, heads, sequence, width]."""

    def __init__(self, axes: str, **given: object) -> None:
        letters = set(str(axes))
        if len(letters) != len(str(axes)) or not set("sd") <= letters <= set(STANDARD):
            raise InputError("api.axes", axes=axes)
        self.axes, self.typed = axes, {key: array_of(value, key) for key, value in given.items()}
        self.held = {key: self._standard(key) for key in given}
        q, k, v = (self.held[key].shape for key in "qkv")
        self.batch = max(q[0], k[0], v[0])
        self._require(k[0] in (1, q[0]) or q[0] == 1, "k", "q")
        self._require(v[:3] == k[:3], "v", "k")
        self._require(q[1] % k[1] == 0, "k", "q")

    def _standard(self, key: str) -> Array:
        values, axes = self.typed[key], self.axes
        if values.dtype.kind not in "iuf" or not values.size:
            raise InputError("api.not-numbers", key=key)
        if values.ndim != len(axes):
            shape = shape_text(values.shape or (1,))
            raise InputError("api.rank", key=key, shape=shape, axes=axes, count=len(axes))
        order = [axes.index(letter) for letter in STANDARD if letter in axes]
        return values.transpose(order)[tuple(slice(None) if a in axes else None for a in STANDARD)]

    def _require(self, fits: bool, key: str, other: str) -> None:
        if not fits:
            raise self.misfit(key, other)

    def misfit(self, key: str, other: str) -> InputError:
        shapes = [shape_text(self.typed[name].shape) for name in (key, other)]
        return InputError(
            "api.misfit", key=key, shape=shapes[0], other_key=other, other=shapes[1], axes=self.axes
        )

    def _mask(self, key: str, value: object, heads: int) -> Array:
        mask, queries, keys = array_of(value, key), *(self.held[n].shape[2] for n in "qk")
        scores, shape = (self.batch, heads, queries, keys), (1,) * (4 - mask.ndim) + mask.shape
        if mask.ndim > 4 or any(size not in (1, n) for size, n in zip(shape, scores, strict=True)):
            shapes = {"shape": shape_text(mask.shape), "scores": shape_text(scores)}
            error = InputError("api.broadcast", key=key, **shapes)
            is_padding = mask.shape == (self.batch, keys)
            raise error.suggest("api.padding-fix", key=key) if is_padding else error
        return np.broadcast_to(mask.reshape(shape), (*shape[:3], keys))

    def problem(self, keys: Mapping[str, object]) -> dict[str, object]:
        # As scaled_dot_product_attention takes them: the shapes tell of grouped heads.
        keys = {key: value for key, value in keys.items() if key != "enable_gqa"}
        names = {key: proper_names(PROBLEM_KEYS).get(folded(key)) for key in keys}
        stated = next((keys[key] for key in keys if names[key] == "heads"), None)
        heads = stated if isinstance(stated, int) else self.held["q"].shape[1]
        masks = {
            key: self._mask(key, value, heads)
            for key, value in keys.items()
            if names[key] in _MASKS and hasattr(value, "__array__")
        }
        if "scoring" not in keys and "heads" not in names.values():
            self._require(self.held["q"].shape[3] == self.held["k"].shape[3], "k", "q")
        return {**{key: self.held[key] for key in "qkv"}, **stated_keys(keys), **masks}

    def cast_down_to(self) -> NumberType | None:
        """The type that a wide `out` has passed through, if its inputs have not."""
        out, q = self.typed["out"], self.typed["q"]
        if stated_type(out) is not FLOAT32 or (shown := type_shown_by(out)) is FLOAT32:
            return None
        return shown if type_shown_by(q) is FLOAT32 and (q * 16 % 1).any() else None

    def in_own_order(self, results: Array) -> Array:
        """From [batch, sequence, heads × width]."""
        split = results.reshape(*results.shape[:2], self.held["q"].shape[1], -1).swapaxes(1, 2)
        order = [STANDARD.index(letter) for letter in self.axes]
        kept = split[tuple(slice(None) if letter in self.axes else 0 for letter in STANDARD)]
        return kept.transpose(np.argsort(np.argsort(order)))
