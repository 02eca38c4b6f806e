"""An array as a labelled Matrix: its digits, heat, marks and sums, whole or by its corners."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from attncalc.document import Block, Cell, Matrix, Paragraph
from attncalc.engine.arithmetic import HIDDEN, floats
from attncalc.engine.problem import Array
from attncalc.locales import say
from attncalc.present.digits import DEFAULT_DECIMALS, places_of, written
from attncalc.text import Line, as_text, shape_text

_READABLE_CELLS = 2500
_READABLE_SIDE = 200
_CORNER = 3


class Style(NamedTuple):
    decimals: int | None = None  # None: the default, and none for a matrix of whole numbers
    hand: int | None = None
    explain: bool = False
    shorten: bool = False  # show large matrices by their corners
    full: bool = False  # write out every term and every line of the working
    cell_workings: bool = False  # for a page that shows a cell's arithmetic on demand
    widest: int = _READABLE_SIDE  # columns that are features, not keys

    @property
    def places(self) -> int:
        return next(n for n in (self.decimals, self.hand, DEFAULT_DECIMALS) if n is not None)

    def places_for(self, values: Array, is_weights: bool = False) -> int:
        if self.decimals is not None:
            return self.decimals
        numbers = floats(values)
        if not is_weights and (numbers == np.floor(numbers)).all():
            return 0
        if values.dtype == object:  # what a person carries forward is shown whole
            typed = [places for places in map(places_of, values.flat) if places < 14]
            return max([self.places, *typed])
        return self.places


def kept_indices(count: int, short: bool) -> list[int | None]:
    """None is the gap."""
    if not short or count <= 3 * _CORNER:
        return list(range(count))
    return [*range(_CORNER), None, *range(count - _CORNER, count)]


def transposed(matrix: Matrix) -> Matrix:
    cells = [list(row) for row in zip(*matrix.cells, strict=True)]
    queries: Literal["columns"] | None = "columns" if matrix.queries else None
    return Matrix(matrix.name, matrix.column_labels, matrix.row_labels, cells, queries)


def matrix_blocks(
    name: str,
    values: Array,
    labels: tuple[Sequence[str], Sequence[str]],
    style: Style,
    *,
    turn: bool = False,
    by_key: bool = False,
    is_weights: bool = False,
    unseen: Array | None = None,
    row_sums: Array | None = None,
    column_sums: Array | None = None,
    working: Callable[[int, int], Line] | None = None,
) -> list[Block]:
    """`unseen` marks the weights of hidden keys; `working` gives a cell's equation."""
    height, width = values.shape
    short = style.shorten and (
        values.size > _READABLE_CELLS
        or height > _READABLE_SIDE
        or width > (_READABLE_SIDE if by_key else style.widest)
    )
    rows, columns = kept_indices(height, short), kept_indices(width, short)
    places = style.places_for(values, is_weights)
    hottest = float(np.abs(floats(values)).max()) or 1.0 if is_weights else 1.0

    def cell(row: int | None, column: int | None) -> Cell:
        if row is None or column is None:
            return Cell("⋮" if column is not None else "⋯", "gap")
        value = values[row, column]
        if value == HIDDEN:
            return Cell("-∞", "hidden")
        if unseen is not None and unseen[row, column]:
            return Cell("·", "zero")
        heat = max(0.0, float(value) / hottest) if is_weights else None
        return Cell(written(value, places), "", heat, working(row, column) if working else ())

    def total(sums: Any, index: int | None) -> Cell:
        return Cell("⋮", "gap") if index is None else Cell(written(sums[index], places), "total")

    cells = [[cell(row, column) for column in columns] for row in rows]
    row_labels, column_labels = (
        ["⋯" if index is None else names[index] for index in indices]
        for names, indices in zip(labels, (rows, columns), strict=True)
    )
    if row_sums is not None:
        column_labels.append(as_text(say("steps.sum")))
        for line, row in zip(cells, rows, strict=True):
            line.append(total(row_sums, row))
    if column_sums is not None:
        row_labels.append(as_text(say("steps.sum")))
        cells.append([total(column_sums, column) for column in columns])
    matrix = Matrix(name, row_labels, column_labels, cells, "rows" if is_weights else None)
    blocks: list[Block] = [transposed(matrix) if turn else matrix]
    if None in rows or None in columns:
        blocks.append(_summary(floats(values), style.places, turn))
    return blocks


def _summary(values: Array, places: int, turn: bool) -> Paragraph:
    finite = np.isfinite(values)
    numbers = values if finite.all() else values[finite] if finite.any() else np.zeros(1)
    with np.errstate(all="ignore"):
        figures = {"least": numbers.min(), "mean": numbers.mean(dtype=float), "most": numbers.max()}
    texts = {name: written(value, places) for name, value in figures.items()}
    shape = shape_text(values.shape, turn)
    return Paragraph(say("steps.corners", shape=shape, **texts), "note")
