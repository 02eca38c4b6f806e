"""The ops of the backward pass. `derivatives.py` says which of them each forward op needs.

They work whole matrices, never some rows alone.
"""

from functools import reduce
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from attncalc.engine.arithmetic import HIDDEN, Arithmetic, side_by_side
from attncalc.engine.ops.activations import SLOPES
from attncalc.engine.ops.base import Elementwise, Op, Parameter, Product, Region
from attncalc.engine.ops.norms import Standardize, Unit
from attncalc.engine.ops.weights import SATURATED
from attncalc.engine.problem import Array


def _column_totals(calc: Arithmetic, matrix: Array) -> Array:
    return calc.total(matrix.swapaxes(-1, -2)).swapaxes(-1, -2)


def tanh_slope(calc: Arithmetic, x: Array) -> Array:
    bent = calc.tanh(x)
    return calc.subtract(calc.exact(1), calc.multiply(bent, bent))


class Passed(Elementwise):
    """A later gradient as it is, or a head's run of its columns."""

    columns: range
    computes, storage = False, "view"

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return inputs[0][..., self.columns.start : self.columns.stop]

    def copied_from(self) -> int | None:
        return self.columns.start


class Joined(Elementwise):
    """The heads' gradients side by side."""

    computes = False

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return side_by_side(inputs)

    def copied_from(self) -> int | None:
        return 0


class Total(Elementwise):
    """The sum over every use of a value. Each input is added to its own run of the columns."""

    runs: tuple[range, ...]

    def groups(self) -> dict[range, list[int]]:
        """For each stretch of columns, the inputs that reach it."""
        edges = sorted({edge for run in self.runs for edge in (run.start, run.stop)})
        return {
            range(start, stop): [index for index, run in enumerate(self.runs) if start in run]
            for start, stop in pairwise(edges)
        }

    def combined(self, calc: Arithmetic, terms: list[Array]) -> Array:
        return reduce(calc.add, terms)

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        def term(index: int, stretch: range) -> Array:
            start = stretch.start - self.runs[index].start
            return inputs[index][..., start : start + len(stretch)]

        groups = self.groups().items()
        return side_by_side([self.combined(calc, [term(i, s) for i in uses]) for s, uses in groups])


class Again(Elementwise):
    """A forward op that only multiplies or turns its input does the like to the gradient."""

    forward: Op

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return self.forward.apply(calc, at, *inputs)


class MatrixProduct(Product):
    """Of two inputs, or of one and a weight matrix. Either factor may be transposed."""

    transposed: tuple[bool, bool]
    weight: Parameter | None = None
    row_inputs = 0

    def factors(self, calc: Arithmetic, *inputs: Array) -> list[Array]:
        both = [*inputs, calc.take(self.weight.values)] if self.weight else inputs
        return [m.swapaxes(-1, -2) if t else m for m, t in zip(both, self.transposed, strict=True)]

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return calc.matmul(*self.factors(calc, *inputs))


class TokenTotal(Elementwise):
    """The sum over the tokens, for a bias that was added to each."""

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return _column_totals(calc, inputs[0])


class Delta(Elementwise):
    """δ = Σ A × dA, for each row."""

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return calc.total(calc.multiply(*inputs))


class SoftmaxGradient(Elementwise):
    """A × (dA - δ)"""

    is_whole: bool  # each row of A sums to 1

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        weights, gradient, delta = inputs
        cells = calc.multiply(weights, calc.subtract(gradient, delta))
        return calc.balanced(cells, (weights > SATURATED) & self.is_whole)


class SinkGradient(Elementwise):
    """The sum over the queries of -(the sink's weight) × δ."""

    def sunk(self, calc: Arithmetic, weights: Array) -> Array:
        return calc.subtract(calc.total(weights), calc.exact(1))

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        weights, delta = inputs
        return _column_totals(calc, calc.multiply(self.sunk(calc, weights), delta))


class BucketTotal(Elementwise):
    """For each bucket of distances, the sum over the cells that fall into it."""

    buckets: Array  # [queries, keys]

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        cells = inputs[0].reshape(*inputs[0].shape[:-2], 1, -1)
        members = (self.buckets.ravel() == bucket for bucket in at.columns)
        return side_by_side([calc.total(np.where(m, cells, calc.exact(0))) for m in members])


class SharesGradient(Elementwise):
    """(dA - δ) / Σ S, where the scores were divided by their sum."""

    def totals(self, calc: Arithmetic, scores: Array) -> Array:
        return calc.total(np.where(scores == HIDDEN, calc.exact(0), scores))

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        scores, gradient, delta = inputs
        cells = calc.divide(calc.subtract(gradient, delta), self.totals(calc, scores))
        return np.where(scores == HIDDEN, calc.exact(0), cells)


class TanhGradient(Elementwise):
    """dY × (1 - tanh²(S / c))"""

    cap: float

    def slopes(self, calc: Arithmetic, scores: Array) -> Array:
        shown = np.where(scores == HIDDEN, calc.exact(0), scores)
        return tanh_slope(calc, calc.divide(shown, calc.take(self.cap)))

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return calc.multiply(inputs[0], self.slopes(calc, inputs[1]))


class ActivationGradient(Elementwise):
    """dY × f'(H); with a gate, dY × f'(G) × H."""

    function: str

    def slopes(self, calc: Arithmetic, x: Array) -> Array:
        return calc.curve(SLOPES[self.function], x)

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        gradient, x, *gated = inputs
        return reduce(calc.multiply, [gradient, self.slopes(calc, x), *gated])


class AdditiveGradient(Elementwise):
    """Of w_a · tanh(qᵢ + kⱼ). Each column is a sum over the keys, the queries or both."""

    w_a: Array
    towards: Literal["q", "k", "w"]

    def terms(self, calc: Arithmetic, column: int, gradient: Array, q: Array, k: Array) -> Array:
        """[queries, keys]"""
        pairs = calc.add(q[..., [column]], k[..., [column]].swapaxes(-1, -2))
        if self.towards == "w":
            return calc.multiply(gradient, calc.tanh(pairs))
        weighted = calc.multiply(gradient, calc.take(self.w_a[[column]]))
        return calc.multiply(weighted, tanh_slope(calc, pairs))

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        def summed(terms: Array) -> Array:
            totals = calc.total(terms.swapaxes(-1, -2) if self.towards == "k" else terms)
            return _column_totals(calc, totals) if self.towards == "w" else totals

        return side_by_side([summed(self.terms(calc, c, *inputs)) for c in range(len(self.w_a))])


class NormWay(NamedTuple):
    """The gradient on its way back through a norm. `mean`, `overlap` and `root` are columns."""

    gained: Array
    mean: Array
    standard: Array
    overlap: Array
    root: Array


class NormGradient(Elementwise):
    """(g - mean(g) - n × mean(g × n)) / root, where g = gamma × dY and n is the standard row."""

    forward: Standardize | Unit

    def way(self, calc: Arithmetic, gradient: Array, x: Array) -> NormWay:
        mean = calc.exact(0)
        if isinstance(self.forward, Unit):  # as RMSNorm, with a sum in place of each mean
            root = self.forward.lengths(calc, x)
            unit = calc.divide(x, root)
            return NormWay(gradient, mean, unit, calc.total(calc.multiply(gradient, unit)), root)
        (kind, _, gamma, _), moments = self.forward.norm, self.forward.moments(calc, x)
        gained = gradient if gamma is None else calc.multiply(calc.take(gamma), gradient)
        overlap = calc.mean(calc.multiply(gained, moments.standard))
        mean = calc.mean(gained) if kind == "layer" else mean
        return NormWay(gained, mean, moments.standard, overlap, moments.root)

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        gained, mean, standard, overlap, root = self.way(calc, *inputs)
        rest = calc.subtract(calc.subtract(gained, mean), calc.multiply(standard, overlap))
        return calc.divide(rest, root)


class GainGradient(Elementwise):
    """The sum over the tokens of dY × n, where n is the standard row."""

    forward: Standardize

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        standard = self.forward.moments(calc, inputs[1]).standard
        return _column_totals(calc, calc.multiply(inputs[0], standard))


class WordTotal(Elementwise):
    """For each word, the sum over the tokens that are that word."""

    words: Array  # of each token, its place in the vocabulary

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return calc.matmul(calc.exact(at.rows[:, None] == self.words), inputs[0])
