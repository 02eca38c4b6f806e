"""Interval arithmetic: how low and how high a step can come out, if any number on the way may be
rounded or left as it is. An array is [low or high, way, rows, columns]."""

from collections.abc import Callable, Sequence
from math import e
from typing import NamedTuple

import numpy as np

from attncalc.engine import HIDDEN, Array
from attncalc.marking.precision import FEW_UNITS, ON_PAPER
from attncalc.marking.reworking import (
    GROSS,
    Pencil,
    Start,
    Values,
    is_endless,
    last_digit,
    shortened,
)

_PRODUCTS_AT_ONCE = 50_000
_CELLS_LOOKED_AT = 10_000
PLAIN_SCORES = (-3, 20)  # a row whose largest score lies outside has it subtracted


class Way(NamedTuple):
    digits: int
    as_figures: bool = False
    shifts: bool = False  # subtracts each row's maximum before the exponentials
    root: int = 0  # the decimals to which the scale is cut short; negative for its reciprocal
    base: int = 0  # likewise for e
    makes_up: int = 0  # takes a weight as 1 minus the others: 1 the largest, 2 the last
    tiny: int = 0  # takes a weight below so many thousandths as 0


def print_unit(values: Array) -> float:
    """The last digit of an input that may have been rounded for print, or 0."""
    sample = values[np.isfinite(values)][:_CELLS_LOOKED_AT]
    # Multiples of 1/64, such as 0.125, were chosen so.
    for decimals, grain in ((0, 100), (0, 64), *((n, 10**n) for n in range(3, 9))):
        if np.allclose(sample * grain, np.rint(sample * grain), rtol=1e-13, atol=0):
            return 10.0**-decimals if decimals else 0.0
    return 0.0


def _ordered(*candidates: Array) -> Array:
    every = np.concatenate(np.broadcast_arrays(*candidates))
    return np.stack([every.min(axis=0), every.max(axis=0)])


class Bounds(Pencil):
    """`unrounded` holds the steps as they are with no rounding, to which weights must stay close.

    With `loose_inputs`, an input may have been rounded for print, or by the learner.
    """

    def __init__(self, ways: Sequence[Way], unrounded: Values, loose_inputs: bool = False) -> None:
        super().__init__()
        self.ways = Way(*np.array(ways).T)  # each field an array, with an entry for each way
        self.count = len(ways)
        self.on_paper = min(way.digits for way in ways) <= ON_PAPER
        self.unrounded, self.loose_inputs = unrounded, loose_inputs
        self.sums = np.ones((2, 1, 1, 1))  # of the last weights, before they are rounded

    def _each(self, trait: object, value: Array) -> Array:
        return np.reshape(np.asarray(trait), (-1, *[1] * (value.ndim - 2)))

    def _unit(self, value: Array) -> Array:
        return last_digit(
            value, self._each(self.ways.digits, value), self._each(self.ways.as_figures, value)
        )

    def _widened(self, value: Array, reach: Array | float) -> Array:
        return np.where(
            np.isfinite(value),
            value + np.array([-1, 1]).reshape(2, *[1] * (value.ndim - 1)) * reach,
            value,
        )

    def rounded(self, value: Array) -> Array:
        value = self._widened(value, FEW_UNITS / 2 * np.abs(value))
        if not self.on_paper:
            return value
        unit = self._unit(value)
        short, longer = shortened(value, unit), shortened(value, unit / 10)
        low = np.minimum(value[0], np.minimum(short[0], longer[0]))
        return np.stack([low, np.maximum(value[1], np.maximum(short[1], longer[1]))])

    def exact(self, known: Array | float) -> Array:
        matrix = np.atleast_2d(np.asarray(known, dtype=np.float64))
        return np.broadcast_to(matrix, (2, self.count, *matrix.shape))

    def start(self, start: Start) -> Array:
        return np.stack([self.exact(start.low)[0], self.exact(start.high)[0]])

    def _constant(self, number: float) -> Array:
        """It may be rounded, or its reciprocal may: 1.41 or 0.71 for √2."""
        value, sides = self.exact(number), []
        for side, sign in ((number, 1), (1 / (number or 1), -1)):
            short = self.rounded(self.exact(side)) if is_endless(side) else self.exact(side)
            sides.append(np.where(short.all(axis=0), short**sign, value))
        cut = self._each(self.ways.root, value)
        power = np.where((cut < 0) == (abs(number) > 1), -1.0, 1.0)
        forced = shortened(value**power, 10.0 ** -np.abs(cut)) ** power
        is_cut = (
            (cut != 0)
            & np.isfinite(forced)
            & (forced != 0)
            & (is_endless(number) or is_endless(1 / (number or 1)))
        )
        return np.where(is_cut, forced, _ordered(*sides))

    def take(self, given: Array | float) -> Array:
        if np.ndim(given) == 0:
            return self._constant(float(given))
        value = self.exact(given)
        if not self.on_paper:
            value = self.rounded(value)
        if self.loose_inputs:
            value = _ordered(
                self._widened(value, print_unit(np.asarray(given)) / 2), self.rounded(value)
            )
        return value

    def root(self, number: float) -> Array:
        return self._constant(float(np.sqrt(number)))

    def subtract(self, left: Array, right: Array) -> Array:
        return np.asarray(left - right[::-1])

    def multiply(self, left: Array, right: Array) -> Array:
        if left is right:  # a square is never negative
            return self.rounded(_ordered(left * left, left.prod(axis=0, keepdims=True).clip(min=0)))
        return self.rounded(_ordered(left * right, left * right[::-1]))

    def divide(self, left: Array, right: Array) -> Array:
        return self.rounded(_ordered(left / right, left / right[::-1]))

    def matmul(self, left: Array, right: Array) -> Array:
        if left[0, 0].size * right.shape[-1] <= _PRODUCTS_AT_ONCE:
            return np.asarray(self.multiply(left[..., None], right[..., None, :, :]).sum(axis=-2))
        # Too many products to round one by one: by midpoints and radii.
        (a, a_off), (b, b_off) = ((m.mean(axis=0), (m[1] - m[0]) / 2) for m in (left, right))
        middle = np.stack([a @ b] * 2)
        reach = np.abs(a) @ (b_off + FEW_UNITS / 2 * np.abs(b)) + a_off @ (np.abs(b) + b_off)
        return self._widened(
            middle, reach + self.on_paper * self._unit(middle) * a.shape[-1] ** 0.5
        )

    def curve(self, function: Callable[[Array], Array], value: Array) -> Array:
        return self.rounded(_ordered(function(value)))

    def wave(self, function: Callable[[Array], Array], angles: Array) -> Array:
        ends = function(self.rounded(self.exact(angles)))
        return self.rounded(_ordered(ends, self.exact(function(angles))))

    def shift(self, scores: Array) -> Array:
        largest = scores.max(axis=-1, keepdims=True).mean(axis=0)
        must = (largest < PLAIN_SCORES[0]) | (largest > PLAIN_SCORES[1]) | (not self.on_paper)
        wanted = (self._each(self.ways.shifts, scores).astype(bool) | must) & (largest != HIDDEN)
        return np.stack([np.where(wanted, largest, 0)] * 2)

    def exp(self, value: Array) -> Array:
        cut, digits = self._each(self.ways.base, value), self._each(self.ways.digits, value)
        decimals = np.where(
            cut, cut, np.maximum(2, digits - self._each(self.ways.as_figures, value))
        )
        short = np.log(shortened(np.array(e), 10.0**-decimals))
        return self.rounded(np.exp(_ordered(value * short, value * np.where(cut, short, 1))))

    def shares(self, parts: Array) -> Array:
        totals = self.total(parts)
        if (parts < 0).any():
            return self.divide(parts, self.rounded(totals))
        # A part is least when the others are greatest. The sum may be rounded too.
        whole = parts + (totals - parts)[::-1]
        short = shortened(totals, unit := self._unit(totals))
        errors = np.where(
            short[0] == short[1], (short - totals)[::-1], self._widened(0 * totals, unit / 2)
        )
        errors = _ordered(errors, 0 * errors) * self.on_paper
        self.sums = np.where(totals[0] > unit[0], totals[0] / (totals[0] + errors[::-1]), 1)
        shares = self.rounded(np.where(whole > 0, parts / whole, 0) * self.sums)
        if not np.any(self.ways.makes_up):
            return shares
        keys = np.arange(parts.shape[-1])
        last = np.where(parts[1] > 0, keys, 0).max(axis=-1, keepdims=True)
        which = self._each(self.ways.makes_up, parts)
        chosen = (keys == np.where(which == 1, parts[1].argmax(axis=-1, keepdims=True), last)) & (
            which > 0
        )
        return np.where(chosen & (totals[1] > 0), 1 - (self.total(shares) - shares)[::-1], shares)

    def finished(self, value: Array) -> Array:
        value, near = self.rounded(value), self.unrounded.get(self.step.id)
        if self.step.op.normalizes and near is not None:
            if np.any(self.ways.tiny):  # what is dropped may go to the other keys
                dropped = near * (near < self._each(self.ways.tiny, value) / 1000)
                value = np.where(
                    dropped > 0, 0, np.stack([value[0], value[1] / (1 - self.total(dropped))])
                )
            return np.asarray(value.clip(near - GROSS, near + GROSS))
        if self.step.op.divides_by_own_size and near is not None:
            # Intervals forget that a row and its size move together, and would grow without end.
            reach = 4 * GROSS * np.maximum(1, np.abs(near))
            low, high = np.fmax(value[0], near - reach), np.fmin(value[1], near + reach)
            return np.stack([np.minimum(low, near), np.maximum(high, near)])
        return value
