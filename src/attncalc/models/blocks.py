"""The parts of a transformer that are not attention."""

import math
from collections.abc import Callable

import numpy as np

from attncalc.engine.problem import Array, Projection


def linear(x: Array, projection: Projection) -> Array:
    weight, bias = projection
    return np.asarray(x @ weight if bias is None else x @ weight + bias)


def rms_norm(x: Array, gain: Array, epsilon: float) -> Array:
    return np.asarray(gain * x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + epsilon))


def layer_norm(x: Array, gain: Array, bias: Array, epsilon: float) -> Array:
    return np.asarray(rms_norm(x - x.mean(axis=-1, keepdims=True), gain, epsilon) + bias)


def _gelu(x: Array) -> Array:
    erf = np.fromiter(map(math.erf, (x / math.sqrt(2)).ravel().tolist()), x.dtype, x.size)
    return np.asarray(x / 2 * (1 + erf.reshape(x.shape)))


def _gelu_by_tanh(x: Array) -> Array:
    return np.asarray(x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))))


def _silu(x: Array) -> Array:
    return np.asarray(x / 2 * (1 + np.tanh(x / 2)))  # x·sigmoid(x), which cannot overflow


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": _gelu,
    "gelu_new": _gelu_by_tanh,
    "gelu_pytorch_tanh": _gelu_by_tanh,
    "relu": lambda x: np.maximum(x, 0),
    "silu": _silu,
    "swish": _silu,
}
