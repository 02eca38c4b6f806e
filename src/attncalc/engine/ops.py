"""What an op is, and the ops that move, project and combine rows."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from attncalc.engine.arithmetic import HIDDEN, Arithmetic
from attncalc.engine.problem import Array, Projection

_CELLS_AT_ONCE = 1 << 20


class Region(NamedTuple):
    """The rows and columns of a step that are being computed, counting from 0."""

    rows: Array
    columns: range

    def of(self, matrix: Array) -> Array:
        """This part of a matrix, in which a single row stands for every row."""
        columns = slice(self.columns.start, self.columns.stop)
        return matrix[:, columns] if len(matrix) == 1 else matrix[self.rows, columns]

    def distances(self, offset: int) -> Array:
        """How far each key lies after each query's own position."""
        keys = np.arange(self.columns.start, self.columns.stop)
        return np.asarray(keys - (self.rows[:, None] + offset))


class Op:
    # How many leading inputs give one row to each row of the result. None is all of them.
    row_inputs: ClassVar[int | None] = None

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        raise NotImplementedError

    def may_hide(self, at: Region, *inputs: Array) -> Array | bool:
        """Where -inf in the result marks a hidden cell, and is no overflow."""
        return False


@dataclass(eq=False, repr=False)
class Given(Op):
    """A matrix of the problem."""

    values: Array

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return calc.take(self.values if len(at.rows) == len(self.values) else at.of(self.values))

    def may_hide(self, at: Region, *inputs: Array) -> Array | bool:
        return np.asarray(at.of(self.values) == HIDDEN)


@dataclass(eq=False, repr=False)
class Edited(Op):
    """Another op, with someone's own values in every cell that is not NaN."""

    original: Op
    values: Array
    row_inputs = 0

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        whole = Region(np.arange(len(self.values)), at.columns)
        blank = np.isnan(self.values)
        cells = self.written(calc, np.where(blank, 0, self.values))
        if blank.any():
            cells = np.where(blank, self.original.apply(calc, whole, *inputs), cells)
        return cells[..., at.rows, :]

    def written(self, calc: Arithmetic, values: Array) -> Array:
        return calc.take(values)

    def may_hide(self, at: Region, *inputs: Array) -> Array | bool:
        return True


class Same(Op):
    """Its input under another name."""

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return inputs[0]


class Add(Op):
    """A + B"""

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return calc.add(*inputs)


@dataclass(eq=False, repr=False)
class Project(Op):
    """X·W + b"""

    projection: Projection
    letter: str  # the subscript of W and b

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        weight, bias = self.projection
        product = calc.matmul(inputs[0], calc.take(weight))  # [n, in] -> [n, out]
        return product if bias is None else calc.add(product, calc.take(bias))


@dataclass(eq=False, repr=False)
class Columns(Op):
    """Run number `run` (from 0) of the equal runs of `width` columns."""

    run: int
    width: int

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return inputs[0][..., self.run * self.width : (self.run + 1) * self.width]


class Concatenate(Op):
    """The heads side by side."""

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return np.concatenate(inputs, axis=-1)


class Dot(Op):
    """Q·Kᵀ"""

    row_inputs = 1

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        queries, keys = inputs
        return calc.matmul(queries, keys.swapaxes(-1, -2))  # [n, d_k], [m, d_k] -> [n, m]


@dataclass(eq=False, repr=False)
class Additive(Op):
    """w_a · tanh(qᵢ + kⱼ)"""

    w_a: Array
    row_inputs = 1

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        queries, keys = inputs
        w_a = calc.take(self.w_a)[..., None, :]
        rows = max(1, _CELLS_AT_ONCE // keys.size)
        blocks = []
        for start in range(0, queries.shape[-2], rows):
            pairs = calc.add(queries[..., start : start + rows, None, :], keys[..., None, :, :])
            blocks.append(calc.total(calc.multiply(w_a, calc.tanh(pairs)))[..., 0])
        return np.concatenate(blocks, axis=-2)


class Mix(Op):
    """A·V"""

    row_inputs = 1

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        return calc.matmul(*inputs)  # [n, m], [m, d_v] -> [n, d_v]


COPIES = (Given, Edited, Same, Columns, Concatenate)  # these do no arithmetic of their own
