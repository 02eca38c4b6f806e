"""Many honest ways of rounding, worked at once along a leading axis."""

import random
from collections.abc import Callable
from itertools import product

import numpy as np

from attncalc.engine import Arithmetic, Array
from attncalc.engine.ops.copies import Edited

_PRODUCTS_AT_ONCE = 4_000_000
_CELLS_LOOKED_AT = 10_000
# Inputs that are all multiples of 1/64 or 1/20 were chosen so, and were not rounded for print.
# For the other entries, the index is the number of decimals.
_GRAINS = np.array([64, 20, *(10**decimals for decimals in range(2, 9))])


def shortened(value: Array, unit: Array | float, push: Array | float = 0.5) -> Array:
    """Rounded half up to the unit; or with a push of 0, cut off."""
    return np.asarray(np.copysign(np.floor(np.abs(value) / unit + (push + 1e-9)) * unit, value))


class Crowd(Arithmetic):
    """`shifts` says who always subtracts the maximum; the others do where they must."""

    def __init__(self, unit: Array, shifts: Array) -> None:
        super().__init__()
        self.size = len(shifts)
        self.unit = unit
        self.shifts = shifts

    def each(self, trait: Array, value: Array) -> Array:
        """One entry for each member, shaped to meet the value."""
        return trait.reshape(-1, *[1] * (max(value.ndim, 3) - 1))

    def spread(self, value: Array) -> Array:
        return np.broadcast_to(value, (self.size, *value.shape)) if value.ndim < 3 else value

    def exact(self, known: Array | float) -> Array:
        return super().take(known)

    def root(self, number: float) -> Array:
        return self.finished(self.exact(np.sqrt(number)), "root")

    def shift(self, scores: Array) -> Array:
        largest = super().shift(scores)
        must = (largest > 20) | (largest < self._lowest_exponent(largest))
        return np.where(self.each(self.shifts, largest) | must, largest, 0)

    def _lowest_exponent(self, largest: Array) -> Array | float:
        return np.asarray(np.log(self.each(self.unit, largest) / 2))

    def matmul(self, left: Array, right: Array) -> Array:
        return np.asarray(self.rounded(left[..., None] * right[..., None, :, :]).sum(axis=-2))


class Habits(Crowd):
    """Every combination of rounding, or not, the inputs, the root, the exponentials and each
    product, and of subtracting the maximum or not; at each of some precisions."""

    def __init__(self, precisions: list[tuple[int, bool]]) -> None:
        """A precision is a number of decimals, and whether the rest is cut off, not rounded."""
        rows = [(*p, *traits) for p in precisions for traits in product((False, True), repeat=5)]
        self.places, *traits = np.array(rows).T
        self.cuts, self.inputs, self.roots, self.exponentials, self.products, shifts = (
            trait.astype(bool) for trait in traits
        )
        super().__init__(10.0**-self.places, shifts)

    def _written(self, value: Array, who: Array) -> Array:
        unit = self.each(self.unit, value)
        short = shortened(value, unit, np.where(self.each(self.cuts, value), 0, 0.5))
        return np.where(self.each(who, value), short, value)

    def take(self, given: Array | float) -> Array:
        return self._written(self.exact(given), self.inputs)

    def rounded(self, value: Array) -> Array:
        return self._written(value, self.products)

    def exp(self, value: Array) -> Array:
        return self._written(np.exp(value), self.exponentials)

    def wave(self, function: Callable[[Array], Array], angles: Array) -> Array:
        return self._written(function(angles), self.exponentials | self.products)

    def finished(self, value: Array, step: str) -> Array:
        return self._written(value, self.roots if step == "root" else ~self.products)


class Shortcuts(Crowd):
    """Every choice of places at which to round to two or three decimals, exact elsewhere."""

    PLACES = ("root", "projection", "scores", "scaled", "exponential", "weights")

    def __init__(self, precisions: range) -> None:
        choices = product(precisions, *[(False, True)] * len(self.PLACES))
        decimals, *places = np.array(list(choices)).T
        self.at = dict(zip(self.PLACES, np.array(places, dtype=bool), strict=True))
        self.places = np.sum(places, axis=0)
        super().__init__(10.0**-decimals, np.zeros(len(decimals), dtype=bool))

    def _at(self, place: str, value: Array) -> Array:
        short = shortened(value, self.each(self.unit, value))
        return np.where(self.each(self.at[place], value), short, value)

    def take(self, given: Array | float) -> Array:
        return self.spread(self.exact(given))

    def finished(self, value: Array, step: str) -> Array:
        place = "projection" if step in ("q", "k", "v") else step
        return self._at(place, value) if place in self.at else self.spread(value)

    def exp(self, value: Array) -> Array:
        return self._at("exponential", np.exp(value))

    def matmul(self, left: Array, right: Array) -> Array:
        return np.asarray(left @ right)


class Noisy(Crowd):
    """Every rounding that a person or a float32 could make, replaced by a random error."""

    decimals: int

    def __init__(self, size: int, decimals: int, epsilon: float, printed_inputs: bool) -> None:
        super().__init__(np.full(size, 10.0**-decimals), np.arange(size) % 2 == 0)
        self.decimals = decimals
        self.epsilon = epsilon
        self.printed_inputs = printed_inputs
        self._random = random.Random(0)

    def _lowest_exponent(self, largest: Array) -> Array | float:
        return -min(self.decimals, 3)  # smaller exponentials would widen everyone's allowance

    def blurred(self, value: Array, reach: Array | float) -> Array:
        value = self.spread(value)
        bits = np.frombuffer(self._random.randbytes(value.size), dtype=np.int8)
        error = (bits.reshape(value.shape) + 0.5) / 127.5 * reach
        return np.where(np.isfinite(value), value + error, value)

    def _reach(self, value: Array) -> Array:
        """Up to half a unit, but less for a value that is all but round already."""
        unit = 10.0**-self.decimals
        machine = self.epsilon * np.abs(value)
        if self.decimals > 6:
            return np.asarray(unit / 2 + machine)
        gap = np.abs(value - np.rint(value / unit) * unit)
        return np.where(gap > unit * 1e-7, np.minimum(4 * gap, unit / 2) + machine, 0)

    def rounded(self, value: Array) -> Array:
        return self.blurred(value, self._reach(value))

    def finished(self, value: Array, step: str) -> Array:
        return self.rounded(value) if step == "root" else value

    def _print_unit(self, values: Array) -> float:
        """The last digit of an input that may have been rounded for print, or 0."""
        if not self.printed_inputs:
            return 0.0
        multiples = values[np.isfinite(values)][:_CELLS_LOOKED_AT, None] * _GRAINS
        is_whole = (np.abs(multiples - np.rint(multiples)) <= 1e-13 * np.abs(multiples)).all(axis=0)
        decimals = int(is_whole.argmax())
        # Two decimals are taken as meant, unless the answers have no more.
        return 10.0**-decimals if decimals >= min(self.decimals, 3) else 0.0

    def take(self, given: Array | float) -> Array:
        values = self.exact(given)
        return self.blurred(values, np.maximum(self._reach(values), self._print_unit(values) / 2))

    def matmul(self, left: Array, right: Array) -> Array:
        terms = left.shape[-1]
        if left.size * right.shape[-1] <= _PRODUCTS_AT_ONCE:
            return super().matmul(left, right)
        sizes = np.sqrt(np.square(left) @ np.square(right))
        reach = 10.0**-self.decimals / 2 * terms**0.5 + self.epsilon * sizes
        return self.blurred(left @ right, reach)


class Written(Edited):
    """Values that later steps start from, which may be off by as much as `reach`."""

    reach: Array

    def written(self, calc: Arithmetic, values: Array) -> Array:
        if isinstance(calc, Noisy):
            return calc.rounded(calc.blurred(values, self.reach))
        return calc.take(values)
