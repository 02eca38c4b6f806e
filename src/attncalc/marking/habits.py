"""An arithmetic that rounds as a person might, such as "weights to two decimals"."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, product
from math import e
from typing import NamedTuple

import numpy as np

from attncalc.engine import HIDDEN, Array, Step
from attncalc.marking.precision import distance
from attncalc.marking.reworking import (
    GROSS,
    Pencil,
    Reworker,
    Start,
    Starts,
    Values,
    is_endless,
    last_digit,
    shortened,
)
from attncalc.marking.rewrites import Change

ON_PAPER_CELLS = 2000  # nobody works more than this by hand


class Rounding(NamedTuple):
    """What is done at one place: in a step, or to its "exp", "total", "root" and so on."""

    digits: int = 99
    as_figures: bool = False
    cuts: bool = False  # and does not round
    other: bool = False  # each product too; the root's reciprocal; the maximum subtracted first


UNROUNDED = Rounding()
Habit = dict[str, Rounding]  # by place; elsewhere nothing is rounded


class Habits(Pencil):
    """Many habits at once, along a leading axis. One that makes a weight gross gives NaN."""

    def __init__(self, habits: Sequence[Habit], unrounded: Values) -> None:
        super().__init__()
        self.habits, self.unrounded = habits, unrounded
        self.places: dict[str, float] = {}  # those that were met; for a constant, its value
        self._tables: dict[str, Array] = {}

    def _at(self, place: str, value: Array) -> list[Array]:
        if place not in self._tables:
            self.places.setdefault(place, 0)
            fields = chain.from_iterable([habit.get(place, UNROUNDED) for habit in self.habits])
            self._tables[place] = np.fromiter(fields, int).reshape(-1, 4).T
        return list(self._tables[place].reshape(4, -1, *[1] * (value.ndim - 1)))

    def _short(self, place: str, value: Array) -> Array:
        digits, as_figures, cuts, _ = self._at(place, value)
        if digits.min() == UNROUNDED.digits:
            return value
        short = shortened(value, last_digit(value, digits, as_figures), 0.5 * (1 - cuts))
        return np.where(digits < UNROUNDED.digits, short, value)

    def exact(self, known: Array | float) -> Array:
        matrix = np.atleast_2d(np.asarray(known, dtype=np.float64))
        return np.broadcast_to(matrix, (len(self.habits), *matrix.shape))

    def start(self, start: Start) -> Array:
        return self.exact(start.low)

    def take(self, given: Array | float) -> Array:
        return (
            self._short("inputs", self.exact(given))
            if np.ndim(given)
            else self._constant(float(given))
        )

    def root(self, number: float) -> Array:
        return self._constant(float(np.sqrt(number)))

    def _constant(self, number: float) -> Array:
        value = self.exact(number)
        if not number or not (is_endless(number) or is_endless(1 / number)):
            return value
        power = np.where(self._at("root", value)[3] == (abs(number) > 1), -1.0, 1.0)
        self.places["root"] = max(abs(number), 1 / abs(number))
        return np.asarray(self._short("root", value**power) ** power)

    def rounded(self, value: Array) -> Array:
        return np.where(
            self._at(self.step.name, value)[3], self._short(self.step.name, value), value
        )

    def matmul(self, left: Array, right: Array) -> Array:
        return np.asarray(self.rounded(left[..., None] * right[..., None, :, :]).sum(axis=-2))

    def wave(self, function: Callable[[Array], Array], angles: Array) -> Array:
        return self._short("wave", self.exact(function(angles)))

    def shift(self, scores: Array) -> Array:
        largest = scores.max(axis=-1, keepdims=True)
        wanted = (self._at("exp", scores)[3] > 0) | (np.abs(largest) > 30)
        return np.where(wanted & (largest != HIDDEN), largest, 0)

    def exp(self, value: Array) -> Array:
        return self._short("exp", np.exp(value * np.log(self._short("e", self.exact(e)))))

    def shares(self, parts: Array) -> Array:
        totals = self._short("total", self.total(parts))
        return np.asarray(parts / np.where(totals == 0, 1, totals))

    def finished(self, value: Array) -> Array:
        value, near = self._short(self.step.name, value), self.unrounded.get(self.step.id)
        if self.step.op.sums_to_one:
            is_largest = np.arange(value.shape[-1]) == value.argmax(axis=-1, keepdims=True)
            makes_up = is_largest & (self._at("makes-up", value)[3] > 0) & (value > 0)
            value = value + makes_up * (1 - self.total(value))
        if self.step.op.normalizes and near is not None:
            return np.where(np.abs(value - near) > GROSS, np.nan, value)
        return value


def throughout(places: Iterable[str], rounding: Rounding) -> Iterator[Habit]:
    """The same rounding at every place, with and without its usual exceptions."""
    for products, shifts, reciprocal, exponentials, totals in product((False, True), repeat=5):
        yield dict.fromkeys(places, rounding._replace(other=products)) | {
            **dict.fromkeys(("e", "inputs", "makes-up"), UNROUNDED),
            "root": rounding._replace(other=reciprocal),
            "exp": (rounding if exponentials else UNROUNDED)._replace(other=shifts),
            "total": rounding if totals else UNROUNDED,
        }


def usual_reach(
    reworker: Reworker,
    step: Step,
    starts: Starts,
    change: Change,
    readings: Iterable[tuple[int, bool]],
    rounds_inputs: bool,
) -> Array | None:
    """For each row, the furthest that a usual way of rounding moves any of its cells."""
    unrounded = reworker.values(step.id, starts, change)
    if step.id not in unrounded or sum(value.size for value in unrounded.values()) > ON_PAPER_CELLS:
        return None
    places = ["wave", *(s.name for s in reworker.chain(step.id, starts, change))]
    habits = []
    for rounding in (Rounding(*reading) for reading in readings):
        for index, habit in enumerate(throughout(places, rounding)):
            habit["inputs"] = rounding if rounds_inputs else UNROUNDED
            habit["makes-up"] = Rounding(other=index % 4 == 2)
            habits.append(habit)
    values = reworker.value(step.id, starts, change, Habits(habits, unrounded))
    if values is None:
        return None
    return np.asarray(distance(values, unrounded[step.id]).max(axis=(0, 2))[:, None])
