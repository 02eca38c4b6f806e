"""How finely an answer was written."""

from typing import NamedTuple

import numpy as np

from attncalc.engine import Array
from attncalc.marking.answers import Answer
from attncalc.reading.matrices.reader import BINARY, FRACTION

FEWEST_DECIMALS = 2
_FRACTION_DECIMALS = 3  # where a step has only fractions
ON_PAPER = 6  # decimals; more than that came from a program


class Precision(NamedTuple):
    carried: Array  # the decimals that each row was worked with
    half_unit: Array  # of the last digit that each cell shows


def precision_of(answer: Answer) -> Precision:
    decimals = np.where(answer.filled & np.isfinite(answer.values), answer.decimals, FRACTION)
    # 0.30000000000000004 is a program's way of writing 0.3.
    if (tails := (decimals > 14) & (decimals != BINARY)).any():
        values = np.clip(np.where(tails, answer.values, 0), -1e9, 1e9)
        for places in range(ON_PAPER, FEWEST_DECIMALS - 1, -1):
            is_short = np.isclose(values, values.round(places), rtol=1e-13, atol=0)
            decimals = np.where(tails & is_short, places, decimals)
    most = int(decimals.max())
    by_row = decimals.max(axis=1)
    # 0.5 beside 0.25 means 0.50. A row with fewer than two decimals is taken to have dropped zeros.
    usual = max(most, FEWEST_DECIMALS) if most != FRACTION else _FRACTION_DECIMALS
    has_fractions = (answer.filled & np.isfinite(answer.values) & (decimals == FRACTION)).any()
    usual = max(usual, _FRACTION_DECIMALS) if has_fractions and most < FEWEST_DECIMALS else usual
    carried = np.where(by_row >= FEWEST_DECIMALS, by_row, usual)
    shown = np.where(decimals >= FEWEST_DECIMALS, decimals, carried[:, None])
    size = np.abs(np.nan_to_num(answer.values))
    tenths = most == 1 and (np.round(np.minimum(size, 1e9) * 10) % 10 != 0).any()
    three_figures = (decimals >= 0) & (size >= 100 / 10.0 ** np.clip(decimals, 0, 2))
    shown = np.where(three_figures, np.minimum(decimals, shown), 1 if tenths else shown)
    return Precision(carried, 0.5 * 10.0 ** -shown.astype(float))


def distance(given: Array, expected: Array) -> Array:
    """0 where a cell is blank, or hidden in both."""
    with np.errstate(all="ignore"):
        return np.where(np.isnan(given) | (given == expected), 0, np.abs(given - expected))
