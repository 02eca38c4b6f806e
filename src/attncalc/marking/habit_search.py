"""Find the way of rounding that gives an answer digit for digit, and name it."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import e

import numpy as np

from attncalc.engine import Array, Step
from attncalc.marking.habits import ON_PAPER_CELLS, UNROUNDED, Habit, Habits, Rounding, throughout
from attncalc.marking.precision import FEWEST, Precision, distance
from attncalc.marking.reworking import (
    Reworker,
    Starts,
    Values,
    last_digit,
)
from attncalc.marking.rewrites import Change
from attncalc.messages import Message
from attncalc.present.digits import written

_KEPT = 60  # the closest habits, which the search goes on with
_CONSTANTS = ("root", "e")
_STAGES = {"root": "scaled", "exp": "weights", "total": "weights"}
_STAGES |= {name: name for name in ("scaled", "weights", "context")}


class Search:
    def __init__(
        self,
        reworker: Reworker,
        step: Step,
        starts: Starts,
        given: Array,
        precision: Precision,
        change: Change,
    ) -> None:
        self.reworker, self.step, self.starts = reworker, step, starts
        self.given, self.precision, self.change = given, precision, change
        self.unrounded = reworker.values(step.id, starts, change)
        self.places: dict[str, float] = {}
        is_small = sum(value.size for value in self.unrounded.values()) <= ON_PAPER_CELLS
        if is_small and precision.on_paper:
            reworker.value(step.id, starts, change, probe := Habits([{}], {}))
            self.places = probe.places

    def _misses(self, habits: Sequence[Habit], unrounded: Values) -> Array:
        """Each habit's distance from the answer in half units, as [habit, cell]."""
        calc = Habits(habits, unrounded)
        values = (
            self.reworker.value(self.step.id, self.starts, self.change, calc)
            if self.places
            else None
        )
        if values is None or values.shape[1:] != self.given.shape:
            return np.full((len(habits), 1), np.inf)
        units = distance(self.given, values) / self.precision.half_unit
        return np.nan_to_num(units, nan=1e9, posinf=1e9).clip(max=1e9).reshape(len(habits), -1)

    def _first_fit(self, habits: Sequence[Habit], unrounded: Values) -> Habit | None:
        fits = np.flatnonzero(self._misses(habits, unrounded).max(axis=1) <= 1.001)
        return habits[fits[0]] if len(fits) else None

    def _roundings(self, place: str) -> Iterator[Rounding]:
        most, figures = int(self.precision.decimals.max()), self.precision.figures
        if place == "makes-up":
            yield Rounding(other=True)
            return
        is_own_step = place == self.step.name and self.step.op.computes
        levels = [(n, False) for n in range(FEWEST, min(most + 1, 5) + 1)]
        levels += [(n, True) for n in range(FEWEST, min(figures + 1, 5) + 1)]
        for digits, as_figures in levels:
            for other in (False, True)[: 1 + (place not in ("e", "total", "inputs", "wave"))]:
                if other or not is_own_step:
                    yield Rounding(digits, as_figures, False, other)

    def _by_stage(self) -> Iterator[Habit]:
        """Each stage of the work at a precision of its own."""
        most = max(self.precision.figures, int(self.precision.decimals.max()))
        stages = {p: _STAGES.get(p, p if p == self.step.name else "") for p in self.places}
        names = sorted(set(stages.values()))
        for as_figures in (False, True)[: 1 + bool(self.precision.figures)]:
            own = self.precision.figures if as_figures else int(self.precision.decimals.max())
            usual = list(throughout(self.places, Rounding(own, as_figures)))
            usual += [habit | {"makes-up": Rounding(other=True)} for habit in usual]
            choices = [
                [own] if n == self.step.name else range(FEWEST, min(most, 4) + 1) for n in names
            ]
            for chosen in product(*choices):
                levels = dict(zip(names, chosen, strict=True))
                digits = {place: levels[stage] for place, stage in stages.items()}
                for habit in usual:
                    yield {
                        p: r if r.digits != own else Rounding(digits[p], *r[1:])
                        for p, r in habit.items()
                        if p in digits
                    }

    def _shortcuts(self, habit: Habit) -> int:
        """At how many places it is coarser than the answer. The constants count as one."""
        most, figures = int(self.precision.decimals.max()), self.precision.figures
        coarse = {p for p, r in habit.items() if r.digits < (figures if r.as_figures else most)}
        return len(coarse - set(_CONSTANTS)) + (not coarse.isdisjoint(_CONSTANTS))

    def simple(self) -> Habit | None:
        """One place rounded, or all of them alike."""
        most, figures = int(self.precision.decimals.max()), self.precision.figures
        habits = [
            {p: r}
            for p in sorted(self.places, key=lambda p: p != "root")
            for r in self._roundings(p)
        ]
        for rounding in (Rounding(most), *[Rounding(figures, True)] * bool(figures)):
            habits += throughout(self.places, rounding)
        return self._first_fit(habits, self.unrounded) if self.places else None

    def mixed(self) -> Habit | None:
        """A precision of its own at each place, found place by place.

        A few cells can be hit by chance, so there must be a cell for each shortcut.
        """
        cells, kept = int(np.isfinite(self.given).sum()), [{}, *self._by_stage()]
        for place in ["", *self.places, *self.places]:
            roundings = (UNROUNDED, *self._roundings(place))
            habits = [h | {place: r} for r in roundings for h in kept] if place else kept
            if cells < len(self.places):
                habits = [habit for habit in habits if self._shortcuts(habit) <= cells] or [{}]
            misses = self._misses(habits, self.unrounded)
            if len(fits := np.flatnonzero(misses.max(axis=1) <= 1.001)):
                return self._fewest(min((habits[i] for i in fits), key=self._shortcuts))
            _, closest = np.unique(np.square(misses).sum(axis=1).round(6), return_index=True)
            kept = [habits[index] for index in closest[:_KEPT]]
        return None

    def _fewest(self, habit: Habit) -> Habit:
        """Without the roundings that make no difference."""
        while fewer := [{p: r for p, r in habit.items() if p != place} for place in habit]:
            if (found := self._first_fit(fewer, self.unrounded)) is None:
                break
            habit = found
        return habit

    def is_too_coarse(self) -> bool:
        """Whether cutting off, one decimal, or exponentials that vanish give this answer."""
        most = int(self.precision.decimals.max())
        roundings = [Rounding(1), Rounding(most), Rounding(1, True), Rounding(FEWEST, True)]
        roundings += [Rounding(n, cuts=True) for n in range(1, most + 1)]
        habits = [{p: r} for r in roundings for p in self.places if p not in ("e", "makes-up")]
        habits = [h for h in habits if h != {"root": Rounding(1, True)}]  # 2 for √3 is no rounding
        habits += [habit for rounding in roundings for habit in throughout(self.places, rounding)]
        habits = (
            habits
            if np.isfinite(self.given).sum() > 1
            else [{self.step.name: r} for r in roundings]
        )
        return bool(self.places) and self._first_fit(habits, {}) is not None

    def told(self, habit: Habit | None) -> Message | None:
        if habit is None:
            return None
        told = []
        groups: dict[tuple[int, bool], list[Message]] = {}
        for place, rounding in habit.items():
            if place not in self.places or rounding.digits == UNROUNDED.digits:
                continue
            if place in _CONSTANTS:
                digits = np.array(rounding.digits), np.array(rounding.as_figures)
                number = e if place == "e" else self.places[place] ** (-1 if rounding.other else 1)
                unit = last_digit(np.array(number), *digits)
                told.append(constant_taken(number, max(0, -round(float(np.log10(unit))))))
            elif place != self.step.name or rounding.other:
                is_step = place not in ("exp", "total", "inputs", "wave")
                key = (
                    "step-products" if is_step and rounding.other else "step" if is_step else place
                )
                groups.setdefault(rounding[:2], []).append(Message(f"rounding.{key}", step=place))
        for (count, as_figures), places in groups.items():
            what = Message("rounding.every-step") if len(places) > 3 else Message.joined(places)
            told.append(
                Message(
                    "rounding.figures" if as_figures else "rounding.decimals",
                    what=what,
                    count=count,
                )
            )
        return (
            Message("rounding.habit", ways=Message.joined(told))
            if told
            else Message("rounding.in-range")
        )


def constant_taken(number: float, decimals: int) -> Message:
    square = round(max(number, 1 / number) ** 2, 6)
    name = "e" if number == e else f"{number:.6g}"
    if square % 1 == 0:
        name = f"1/√{square:g}" if number < 1 else f"√{square:g}"
    return Message("rounding.constant", name=name, value=written(number, decimals))
