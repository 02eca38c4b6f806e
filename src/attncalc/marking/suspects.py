"""The mistakes that a problem allows, and what each gives. A whole class shares them."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from typing import Literal

import numpy as np

from attncalc.engine import Array, Step
from attncalc.marking.derived import derived, unusual
from attncalc.marking.mistakes import MISTAKES
from attncalc.marking.precision import distance
from attncalc.marking.reworking import Reworker, Start, Starts
from attncalc.marking.rewrites import (
    RARE,
    SMALL,
    USUAL,
    Guess,
    Instead,
    combined,
    followed_by,
    only_in,
)
from attncalc.marking.slips import slips_in
from attncalc.marking.variants import variants
from attncalc.messages import Message
from attncalc.text import some_of

Tried = tuple[tuple[Guess, ...], Array]  # one mistake or two together, and the step that they give
Group = Literal["classic", "rarer", "unusual", "pairs"]
_UNWRITTEN = 0.02  # a slip in a step that was not handed in is one of very many


def slipped(
    step: Step, own: Array, row: int, column: int, off: Array, name: str, sentence: str, odds: float
) -> Guess:
    """The step with `off` added to one row."""
    rows = np.arange(step.shape[0])[:, None] == row
    moved = Instead(lambda calc, at, right: np.where(rows, right + off, right))
    cell = own[row, column], own[row, column] + off[column]
    became = Message("causes.became", right=f"{cell[0]:.4g}", wrong=f"{cell[1]:.4g}")
    return Guess(
        name,
        [followed_by(step, moved)],
        odds,
        {"step": step.id, "row": row + 1, "column": column + 1},
        sentence,
        remark=became if column >= 0 else None,
    )


class Suspects:
    def __init__(self, reworker: Reworker) -> None:
        self.reworker, self.plan = reworker, reworker.plan
        self._known: dict[tuple[str, Group], list[Tried]] = {}

    @cached_property
    def _classic(self) -> list[Guess]:
        found = ((name, change) for name, ways in MISTAKES.items() for change in ways(self.plan))
        return [Guess(name, change) for name, change in found]

    @cached_property
    def _unusual(self) -> list[Guess]:
        return list(unusual(self.plan))

    @cached_property
    def _rarer(self) -> list[Guess]:
        return sorted([*variants(self.plan), *derived(self.plan)], key=lambda guess: -guess.odds)

    def _pairs(self, worked: set[str]) -> Iterator[tuple[Guess, ...]]:
        guesses = [g for g in self._classic if not worked.isdisjoint(s.id for s in g.change)]
        for first, second in combinations(guesses, 2):
            if first.name == second.name:
                continue
            if {step.id for step in first.change}.isdisjoint(step.id for step in second.change):
                yield first, second
            elif second.name == "mask-after-softmax":  # it wraps whatever gives the weights
                for change in MISTAKES[second.name](self.plan.replacing(first.change)):
                    yield first, second._replace(change=change)

    def is_small(self, step: Step, starts: Starts) -> bool:
        return sum(s.cells for s in self.reworker.chain(step.id, starts)) <= SMALL

    def _replayed(self, step: Step, starts: Starts, group: Group) -> Iterator[Tried]:
        worked = {s.id for s in self.reworker.unwritten(step.id, starts)}
        passed_over = {s.id for s in self.reworker.chain(step.id, {})} - worked
        tried = (
            self._pairs(worked)
            if group == "pairs"
            else zip(getattr(self, f"_{group}"), strict=True)
        )
        for guesses in tried:
            change = combined(guesses)
            if not worked.isdisjoint(changed.id for changed in change):
                if (replay := self.reworker.value(step.id, starts, change)) is not None:
                    yield self._doubted(guesses, passed_over), replay

    def _doubted(self, guesses: tuple[Guess, ...], passed_over: set[str]) -> tuple[Guess, ...]:
        """A mistake in several steps is less likely if the written work leaves out some of them."""
        first = guesses[0]
        is_cut = not passed_over.isdisjoint(step.id for step in first.change)
        if is_cut and len({type(self.plan[step.id].op) for step in first.change}) > 1:
            return first._replace(odds=first.odds * RARE), *guesses[1:]
        return guesses

    def listed(self, step: Step, starts: Starts, *groups: Group) -> Iterator[Tried]:
        """The likeliest first."""
        for group in groups:
            if starts or not self.is_small(step, starts):
                yield from self._replayed(step, starts, group)
                continue
            if (step.id, group) not in self._known:
                self._known[step.id, group] = list(self._replayed(step, starts, group))
            yield from self._known[step.id, group]

    def partly(self, step: Step, starts: Starts, given: Array, wrong: Array) -> Iterator[Tried]:
        """A common mistake that was made for some queries only, in one head, or in one step."""
        rows = np.asarray(wrong.any(axis=1))
        for (guess,), replay in self.listed(step, starts, "classic", "rarer"):
            if guess.odds < USUAL or replay.shape != given.shape:
                continue
            parts = []
            if step.per_query and not rows.all() and all(s.per_query for s in guess.change):
                where = Message(
                    "causes.only-rows",
                    rows=some_of([str(row + 1) for row in np.flatnonzero(rows)], 6),
                )
                parts.append((only_in(self.plan, guess.change, rows), where))
            ops = {type(self.plan[changed.id].op) for changed in guess.change}
            heads = {changed.head for changed in guess.change}
            for head in heads if len(heads) > 1 and None not in heads else ():
                change = [changed for changed in guess.change if changed.head == head]
                parts.append((change, Message("causes.only-head", head=head)))
            names = dict.fromkeys(changed.name for changed in guess.change)
            for name in names if len(names) > 1 and len(ops) == 1 else ():
                change = [changed for changed in guess.change if changed.name == name]
                parts.append((change, Message("causes.only-step", step=name)))
            for change, where in parts:
                if (partial := self.reworker.value(step.id, starts, change)) is not None:
                    yield (
                        (guess._replace(change=change, odds=guess.odds * RARE, remark=where),),
                        partial,
                    )

    def slips(
        self, step: Step, starts: Starts, given: Array, wrong: Array, decimals: int
    ) -> Iterator[Tried]:
        """The closest slips in this step, or in any unwritten one that leads to it."""
        values, rows = self.reworker.values(step.id, starts), np.flatnonzero(wrong.any(axis=1))
        chain = self.reworker.unwritten(step.id, starts)
        is_on_paper = all(s.cells <= 100 for s in chain) and len(chain) < 60
        for source in chain if is_on_paper else [step] * (step.cells <= SMALL):
            own = values[source.id]
            if (source is not step and not source.op.computes) or own.shape != source.shape:
                continue
            # A query's row touches no other, unless it goes on to be a key.
            is_confined = source is step or (
                source.per_query
                and source.layer == step.layer
                and source.kind.holds != "tokens"
                and not step.gradient_of
            )
            if is_confined and len(rows) > 1:
                continue
            found = [
                (row, slips, index)
                for row in (
                    rows.tolist() if is_confined and step.rows == source.rows else range(len(own))
                )
                for slips in slips_in(source, values, row, decimals)
                if source is not step
                or slips.name != "slip-digits"  # those are read from the answer
                for index in range(min(len(slips.rows), 2 * SMALL // source.cells))
            ]
            stack = np.tile(own, (len(found), 1, 1))
            for matrix, (row, slips, index) in zip(stack, found, strict=True):
                matrix[row] = slips.rows[index]
            replays = (
                stack
                if source is step
                else self.reworker.value(step.id, {**starts, source.id: Start(stack, stack, True)})
            )
            if replays is None or replays.shape[1:] != given.shape:
                continue
            misses = np.nan_to_num(distance(given, replays), nan=1e9).clip(max=1e9)
            # With two keys, a whole row of the context tells of a single weight.
            moves = np.nan_to_num(replays - values[step.id], posinf=0, neginf=0)[:, wrong]
            freedom = int(np.linalg.matrix_rank(moves, 1e-6)) if len(moves) else 0
            for best in np.argsort(misses.sum(axis=(1, 2)).round(9), kind="stable")[:3].tolist():
                row, slips, index = found[best]
                off = np.where(slips.rows[index] == own[row], 0, slips.rows[index] - own[row])
                odds = slips.odds * (1 if source is step else _UNWRITTEN)
                guess = slipped(
                    source,
                    own,
                    row,
                    int(slips.columns[index]),
                    off,
                    slips.name,
                    slips.sentence,
                    odds,
                )
                yield (guess._replace(freedom=freedom),), replays[best]
