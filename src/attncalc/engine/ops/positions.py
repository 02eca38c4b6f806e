"""The ops that tell attention where a token stands. Positions count from 0, as in the papers."""

from typing import Self

import numpy as np

from attncalc.engine.arithmetic import Arithmetic
from attncalc.engine.ops.base import Elementwise, Region
from attncalc.engine.ops.scores import Adjustment
from attncalc.engine.problem import Array


def _angles(positions: Array, pairs: Array, width: int, base: float) -> Array:
    return np.asarray(positions[:, None] / base ** (2 * pairs / width))


class Sinusoid(Elementwise):
    """sin(p / base^(2i/d)) in column 2i, and the cosine in column 2i + 1."""

    width: int
    base: float
    ids: Array | None = None

    def positions(self, rows: Array) -> Array:
        return rows if self.ids is None else self.ids[rows]

    def angles(self, rows: Array) -> Array:
        return _angles(self.positions(rows), np.arange(self.width) // 2, self.width, self.base)

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        angles = self.angles(at.rows)
        even = np.arange(self.width) % 2 == 0
        return np.where(even, calc.wave(np.sin, angles), calc.wave(np.cos, angles))


class Rotate(Elementwise):
    """RoPE: pair i of the columns, (a, b), becomes (a·cos θ - b·sin θ, a·sin θ + b·cos θ)."""

    pairing: str
    width: int
    base: float
    offset: int
    ids: Array | None = None  # of the keys
    backward: bool = False

    def positions(self, rows: Array) -> Array:
        return rows + self.offset if self.ids is None else self.ids[rows + self.offset]

    def moved(self, places: int) -> Self:
        if self.ids is None:
            return self.but(offset=self.offset + places)
        return self.but(ids=self.ids + places)

    def pairs(self) -> tuple[slice, slice]:
        if self.pairing == "rope-half":
            return slice(0, self.width // 2), slice(self.width // 2, self.width)
        return slice(0, self.width, 2), slice(1, self.width, 2)

    def angles(self, rows: Array) -> Array:
        angles = _angles(self.positions(rows), np.arange(self.width // 2), self.width, self.base)
        return -angles if self.backward else angles

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        first, second = self.pairs()
        a, b = inputs[0][..., first], inputs[0][..., second]
        angles = self.angles(at.rows)
        cos, sin = calc.wave(np.cos, angles), calc.wave(np.sin, angles)
        turned = np.empty_like(inputs[0])
        turned[..., first] = calc.subtract(calc.multiply(a, cos), calc.multiply(b, sin))
        turned[..., second] = calc.add(calc.multiply(a, sin), calc.multiply(b, cos))
        return turned


def alibi_exponent(head: int, heads: int) -> float:
    """The slope of a head (from 0) is 2 to this power, as in Press, Smith and Lewis (2022)."""
    whole = 1 << (heads.bit_length() - 1)
    if head < whole:
        return -8 * (head + 1) / whole
    return -4 * (2 * (head - whole) + 1) / whole  # every other slope of twice as many heads


class Alibi(Adjustment):
    """S - slope × |i - j|"""

    exponent: float
    offset: int

    def slope(self, calc: Arithmetic) -> Array:
        slope = calc.exact(2.0**self.exponent)
        return slope if self.exponent.is_integer() else calc.rounded(slope)

    def cells(self, calc: Arithmetic, at: Region, scores: Array) -> Array:
        distances = calc.exact(np.abs(at.distances(self.offset)))
        return calc.subtract(scores, calc.multiply(self.slope(calc), distances))
