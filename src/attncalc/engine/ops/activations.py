"""The bends of a feed-forward layer."""

import math
from collections.abc import Callable

import numpy as np

from attncalc.engine.arithmetic import Arithmetic
from attncalc.engine.ops.base import Elementwise, Region
from attncalc.engine.problem import Array


def normal_share(x: Array) -> Array:
    """The share of a standard normal distribution that lies below x."""
    tails = np.fromiter(map(math.erfc, (x / -math.sqrt(2)).ravel().tolist()), x.dtype, x.size)
    return np.asarray(tails.reshape(x.shape) / 2)


def gelu_angle(x: Array) -> Array:
    return np.asarray(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * normal_share(x),
    "gelu-tanh": lambda x: x / 2 * (1 + np.tanh(gelu_angle(x))),
    "silu": lambda x: x * sigmoid(x),
}


def _gelu_tanh_slope(x: Array) -> Array:
    bent, inner = np.tanh(gelu_angle(x)), math.sqrt(2 / math.pi) * (1 + 3 * 0.044715 * x * x)
    return np.asarray((1 + bent) / 2 + x / 2 * (1 - bent * bent) * inner)


SLOPES: dict[str, Callable[[Array], Array]] = {
    "relu": lambda x: (x > 0).astype(x.dtype),
    "gelu": lambda x: normal_share(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    "gelu-tanh": _gelu_tanh_slope,
    "silu": lambda x: sigmoid(x) * (1 + x * sigmoid(-x)),
}


class Activate(Elementwise):
    """f(H); or with a gate, f(G) × H, cell by cell."""

    function: str

    def bent(self, calc: Arithmetic, x: Array) -> Array:
        if self.function == "relu":  # it only picks a number, so there is nothing to round
            return np.asarray(np.maximum(x, calc.exact(0)))
        return calc.curve(ACTIVATIONS[self.function], x)

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        bent = self.bent(calc, inputs[0])
        return calc.multiply(bent, inputs[1]) if inputs[1:] else bent
