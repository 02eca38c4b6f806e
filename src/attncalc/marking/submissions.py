"""Mark one person's answers to a problem, within the part that the options name."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from attncalc.engine import Array, Plan
from attncalc.engine.ops.linear import Average
from attncalc.engine.ops.scores import Mask
from attncalc.marking.answers import Answer, AnswerReader
from attncalc.marking.points import cells_of, steps_to_work
from attncalc.marking.ranges import Fixed
from attncalc.marking.verdicts import Examiner, Marking
from attncalc.messages import InputError, Place, Tell
from attncalc.reading.context import Context
from attncalc.reading.loading import Loaded
from attncalc.reading.problem.labels import find_label
from attncalc.reading.syntax.tree import Node
from attncalc.solve.view import View, result_steps


class Options(NamedTuple):
    fixed: Fixed | None = None
    query: str | None = None
    only: View = View()  # the head, layer or step to mark
    tell: Tell = lambda kind, message: None
    spares_blind_rows: bool = False  # libraries disagree on a query that sees no key


class Marker:
    def __init__(self, loaded: Loaded, options: Options) -> None:
        self.loaded, self.options, self.problem = loaded, options, loaded.problem
        query = options.query
        self.row = None if query is None else find_label(query, self.problem.tokens)
        self.examiner = Examiner(loaded.problem, options.fixed, self.row)
        self.plan = self.examiner.plan

    def _without_averages(self) -> Plan:
        return Plan([s for s in self.plan if not isinstance(s.op, Average)], self.plan.result)

    @cached_property
    def _in_view(self) -> set[str]:
        only = self.options.only
        head, layer, step = only.head, only.layer, only.step
        is_narrowed = (head, layer, step) != (None,) * 3
        named = (
            {s.id for s in result_steps(self.problem, self._without_averages(), only)}
            if is_narrowed
            else set()
        )
        if step:
            return named | {
                s.id for s in self.plan if s.name == step and named.issuperset(s.inputs or [s.id])
            }
        return {
            s.id
            for s in self.plan
            if layer in (None, s.layer) and (not head or s.head in (None, head))
        }

    def _narrowed(self, answers: Mapping[str, Answer]) -> dict[str, Answer]:
        kept = {}
        for key, answer in answers.items():
            if self.row is not None and self.plan[key].per_query:
                others = np.arange(len(answer.values))[:, None] != self.row
                answer = answer._replace(values=np.where(others, np.nan, answer.values))
            if key in self._in_view and answer.filled.any():
                kept[key] = answer
        if not kept:
            raise InputError("check.nothing")
        return kept

    def _without_blind_rows(self, answer: Answer) -> Answer:
        masks = [step for step in self.plan if isinstance(step.op, Mask)]
        values, heads = answer.values.copy(), self.problem.layers[-1].attention.heads
        if values.shape == self.plan.last.shape and len(masks) == heads:
            for head, step in zip(np.array_split(values, heads, axis=1), masks, strict=True):
                head[step.op.blind_rows(*step.shape)] = np.nan
        return answer._replace(values=values)

    def _cells(self, rows_by_step: Mapping[str, tuple[int, ...]]) -> dict[str, Array]:
        return {
            key: cells_of(step, [self.row] if self.row is not None and step.per_query else rows)
            for key, rows in rows_by_step.items()
            if (step := self.plan[key]).id in self._in_view
        }

    def reader(self, context: Context) -> AnswerReader:
        return AnswerReader(self.problem, self.plan, context, self.row, self.options.only)

    @cached_property
    def stated(self) -> dict[str, Array]:
        """The cells that the problem's own `answers:` ask for, whether blank or filled in."""
        reader = self.reader(self.loaded.context.copy())
        if self.loaded.answers:
            with suppress(InputError):  # they may all be blank
                reader.read(self.loaded.answers)
        return self._cells({key: answer.rows for key, answer in reader.named.items()})

    @cached_property
    def homework(self) -> dict[str, Array]:
        """What a whole class is asked, which cannot depend on what each hands in."""
        return self.stated or self._cells({step.id: () for step in steps_to_work(self.plan)})

    def mark(
        self,
        answers: Path | Node | None = None,
        context: Context | None = None,
        diagnoses: bool = True,
    ) -> Marking:
        """With no `answers`, those in the problem's own file."""
        loaded = self.loaded
        context = context or (loaded.context.for_another_file() if answers else loaded.context)
        reader = self.reader(context)
        try:
            if isinstance(answers, Path):
                given = reader.read_file(answers)
            elif loaded.answers and not answers:
                given = reader.read(loaded.answers)
            elif tree := answers or loaded.saved:
                given = reader.read_tree(tree)
            else:
                raise InputError("check.no-answers", Place(loaded.name))
        finally:  # they may say why nothing is left to mark
            for note in context.notes if answers else ():
                self.options.tell("note", note)
            for warning in context.warnings:
                self.options.tell("warning", warning)
        asked = (answers and self.stated) or self._cells(dict.fromkeys(reader.named, ()))
        given = self._narrowed(given)
        if self.options.spares_blind_rows:
            given = {key: self._without_blind_rows(answer) for key, answer in given.items()}
        return self.examiner.mark(given, diagnoses)._replace(asked=asked)
