"""Sums and matrix products."""

from functools import reduce

import numpy as np

from attncalc.engine.arithmetic import Arithmetic
from attncalc.engine.ops.base import Elementwise, Parameter, Product, Region
from attncalc.engine.problem import Array, Projection

_CELLS_AT_ONCE = 1 << 20


class Add(Elementwise):
    """A + B"""

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return calc.add(*inputs)


class Average(Elementwise):
    """The mean of the heads, cell by cell."""

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return calc.divide(reduce(calc.add, inputs), calc.exact(len(inputs)))


class Project(Product):
    """X·W + b"""

    projection: Projection
    letter: str  # the subscript of W and b
    shared_by_heads: bool = False

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        weight, bias = self.projection
        product = calc.matmul(inputs[0], calc.take(weight))  # [n, in] -> [n, out]
        return product if bias is None else calc.add(product, calc.take(bias))

    def parameters(self) -> list[Parameter]:
        held = zip("Wb", self.projection, strict=True)
        return [
            Parameter(f"{n}_{self.letter}", values, self.shared_by_heads)
            for n, values in held
            if values is not None
        ]


class Dot(Product):
    """Q·Kᵀ"""

    row_inputs = 1

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        queries, keys = inputs
        return calc.matmul(queries, keys.swapaxes(-1, -2))  # [n, d_k], [m, d_k] -> [n, m]


class Additive(Product):
    """w_a · tanh(qᵢ + kⱼ)"""

    w_a: Array
    shared_by_heads: bool
    row_inputs = 1

    def parameters(self) -> list[Parameter]:
        return [Parameter("w_a", self.w_a, self.shared_by_heads)]

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        queries, keys = inputs
        w_a = calc.take(self.w_a)[..., None, :]
        rows = max(1, _CELLS_AT_ONCE // keys.size)
        blocks = []
        for start in range(0, queries.shape[-2], rows):
            pairs = calc.add(queries[..., start : start + rows, None, :], keys[..., None, :, :])
            blocks.append(calc.total(calc.multiply(w_a, calc.tanh(pairs)))[..., 0])
        return np.concatenate(blocks, axis=-2)


class Mix(Product):
    """A·V"""

    row_inputs = 1

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return calc.matmul(*inputs)  # [n, m], [m, d_v] -> [n, d_v]
