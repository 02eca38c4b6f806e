"""Slips in one cell or row of a step: each a row of that step, as it was miswritten."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from attncalc.engine import Arithmetic, Array, Step
from attncalc.engine.ops.base import Product
from attncalc.engine.ops.linear import Add
from attncalc.marking.reworking import Values, shortened

_TERMS = 16  # longer sums are not worked by hand


class Slips(NamedTuple):
    name: str
    sentence: str
    odds: float
    rows: Array  # [slip, columns]
    columns: Array  # the cell of each slip, or -1 for the whole row


def _one_by_one(name: str, sentence: str, odds: float, row: Array, cells: Array) -> Slips:
    """`cells` is [way, columns]: each of its cells, in a row that is otherwise right."""
    ways, columns = np.nonzero(np.isfinite(cells) & np.isfinite(row) & (cells != row))
    rows = np.tile(row, (len(ways), 1))
    rows[np.arange(len(ways)), columns] = cells[ways, columns]
    return Slips(name, sentence, odds, rows, columns)


def exchanged_digits(values: Array, decimals: Array | int) -> Array:
    """[place, ...]: with the digit at that place and the one before it exchanged, or NaN."""
    digits = np.rint(shortened(np.abs(values), 10.0**-decimals) * 10.0**decimals)
    places = np.arange(8).reshape(-1, *[1] * values.ndim)
    lower, upper = digits // 10.0**places % 10, digits // 10.0 ** (places + 1) % 10
    exists = (digits >= 10.0 ** (places + 1)) | (places + 1 < decimals)
    swapped = np.copysign(digits + (lower - upper) * 9 * 10.0**places, values) / 10.0**decimals
    return np.where(exists & (lower != upper), swapped, np.nan)


def _exchanged_cells(row: Array) -> Array:
    """[pair, columns]: the row with each two of its first cells exchanged."""
    pairs = list(combinations(range(min(len(row), _TERMS)), 2))
    rows = np.tile(row, (len(pairs), 1))
    for changed, (first, second) in zip(rows, pairs, strict=True):
        changed[[first, second]] = row[[second, first]]
    return rows


def _without_terms(step: Step, values: Values, row: int) -> Array:
    """[term, columns]: the row with each term of its sums left out."""
    own = values[step.id][row]
    if step.op.normalizes and len(own) <= _TERMS:  # out of the denominator
        return np.asarray(own / (1 - own[:, None]))
    is_by_row = isinstance(step.op, Product) and not vars(step.op).get("transposed", [False])[0]
    if not is_by_row or values[step.inputs[0]].shape[1] > _TERMS:
        return np.empty((0, len(own)))
    first, *others = (values[source] for source in step.inputs)
    rows = first[row] * (1 - np.eye(first.shape[1]))
    return step.op.apply(Arithmetic(), step.whole(), rows, *others)


def slips_in(step: Step, values: Values, row: int, decimals: int) -> Iterator[Slips]:
    matrix = values[step.id]
    own, without = matrix[row], _without_terms(step, values, row)

    def whole(name: str, sentence: str, odds: float, rows: Array) -> Slips:
        return Slips(name, sentence, odds, rows, np.full(len(rows), -1))

    yield _one_by_one("slip-sign", "sign", 1, own, -own[None])
    places = next((n for n in range(decimals) if np.array_equal(matrix, matrix.round(n))), decimals)
    yield _one_by_one("slip-digits", "digits", 0.3, own, exchanged_digits(own, places))
    point = own * np.array([[10], [0.1]])
    yield _one_by_one("slip-point", "point", 0.2, own, point)
    yield whole("slip-place", "cells-exchanged", 0.1, _exchanged_cells(own))
    if isinstance(step.op, Product | Add):
        sizes = [1, *[0.1] * bool(places), *[10] * bool((np.abs(matrix) >= 10).any())]
        carries = np.outer(sizes, [1, -1]).reshape(-1, 1)
        yield _one_by_one("slip-cell", "carry", 0.05, own, own + carries)
    yield whole("slip-row", "row", 0.5, np.delete(matrix, row, axis=0)[: 4 * _TERMS])
    yield whole("slip-term", "row-term", 0.2, without)
    yield whole("slip-sign", "row-sign", 0.1, np.where(np.isfinite(own), -own, own)[None])
    if not step.op.normalizes:
        yield _one_by_one("slip-term", "term", 0.3, own, without)
        yield _one_by_one("slip-sign", "term-sign", 0.15, own, 2 * without - own)
        yield _one_by_one("slip-term", "term-twice", 0.05, own, 2 * own - without)
