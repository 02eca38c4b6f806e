"""What every op states about itself."""

from typing import ClassVar, Literal, NamedTuple, Self, dataclass_transform

import numpy as np

from attncalc.engine.arithmetic import Arithmetic
from attncalc.engine.problem import Array


class Region(NamedTuple):
    """The rows and columns of a step that are being computed, counting from 0."""

    rows: Array
    columns: range

    @classmethod
    def cell(cls, row: int, column: int) -> "Region":
        return cls(np.array([row]), range(column, column + 1))

    def of(self, matrix: Array) -> Array:
        """This part of a matrix, in which a single row stands for every row."""
        columns = slice(self.columns.start, self.columns.stop)
        return matrix[slice(None) if len(matrix) in (1, len(self.rows)) else self.rows, columns]

    def distances(self, offset: int) -> Array:
        """How far each key lies after each query's own position."""
        keys = np.arange(self.columns.start, self.columns.stop)
        return np.asarray(keys - (self.rows[:, None] + offset))


class Parameter(NamedTuple):
    symbol: str  # "W_Q"
    values: Array  # a matrix or a vector
    shared_by_heads: bool = False


@dataclass_transform(eq_default=False)
class Op:
    """A subclass takes the fields that it declares. Dataclasses would slow every start-up."""

    fields: ClassVar[tuple[str, ...]] = ()
    # How many leading inputs give one row to each row of the result. None is all of them.
    row_inputs: ClassVar[int | None] = None
    computes: ClassVar[bool] = True  # as opposed to copying numbers
    storage: ClassVar[Literal["own", "problem", "view"]] = "own"  # whose memory its result is in
    normalizes: ClassVar[bool] = False  # it turns each row of scores into weights
    sums_to_one: ClassVar[bool] = False  # and gives all of the weight to the keys
    divides_by_own_size: ClassVar[bool] = False  # as a norm does with each row
    needs_positive: ClassVar[bool] = False  # a negative input makes its result meaningless
    failure: ClassVar[str] = "solve.overflow"  # what is said when its result is no number

    def __init_subclass__(cls) -> None:
        cls.fields = (*cls.fields, *cls.__annotations__)

    def __init__(self, *values: object, **named: object) -> None:
        vars(self).update(zip(self.fields, values, strict=False), **named)

    def but(self, **changes: object) -> Self:
        """A copy with these fields changed."""
        return type(self)(**{**vars(self), **changes})

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        raise NotImplementedError

    def multiply_adds(self, width: int) -> int:
        """Those of a matrix product in one cell, where the first input is `width` wide."""
        raise NotImplementedError

    def parameters(self) -> list[Parameter]:
        return []

    def table(self, at: Region) -> Array | None:
        """A number for each cell that the op holds and does not learn, such as a mask."""
        return None

    def may_hide(self, at: Region, *inputs: Array) -> Array | bool:
        """Where -inf in the result marks a hidden cell, and is no overflow."""
        return False

    def copied_from(self) -> int | None:
        """If it only copies from its inputs, laid side by side: the column where it starts."""
        return None

    def blind_rows(self, queries: int, keys: int) -> list[int]:
        """The rows that it hides whole, whatever its input."""
        return []


class Product(Op):
    """Each cell is a sum over a row of the first input."""

    def multiply_adds(self, width: int) -> int:
        return width


class Elementwise(Op):
    """No matrix product: a few operations for each cell, which `cost` does not count."""

    def multiply_adds(self, width: int) -> int:
        return 0
