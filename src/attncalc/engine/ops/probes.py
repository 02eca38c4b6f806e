"""What can be read off a softmax. No other step needs these, so they are worked only on request."""

import numpy as np

from attncalc.engine.arithmetic import HIDDEN, Arithmetic
from attncalc.engine.ops.base import Elementwise, Region
from attncalc.engine.ops.weights import SATURATED, Softmax
from attncalc.engine.problem import Array


class LogSumExp(Elementwise):
    """ln Σ e^sⱼ"""

    softmax: Softmax

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        scores = self.softmax.competing(calc, inputs[0])
        shift = calc.shift(scores)
        total = calc.total(calc.exp(calc.subtract(scores, shift)))
        return calc.add(shift, calc.curve(np.log, total))

    def may_hide(self, at: Region, *inputs: Array) -> Array | bool:
        return np.asarray((inputs[0] == HIDDEN).all(axis=-1, keepdims=True))


class Jacobian(Elementwise):
    """Of one row of weights: aᵢ × (1 - aᵢ) on the diagonal, and aᵢ × (0 - aⱼ) elsewhere."""

    row: int
    is_whole: bool  # the row sums to 1
    row_inputs = 0

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        across = inputs[0][..., [self.row], :]
        down, diagonal = across.swapaxes(-1, -2), np.eye(across.shape[-1], dtype=bool)
        slopes = calc.multiply(down, calc.subtract(calc.exact(diagonal), across))
        return calc.balanced(slopes, diagonal & (down > SATURATED) & self.is_whole)
