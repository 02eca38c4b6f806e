"""A marking as a Document and as JSON."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from attncalc.document import (
    Block,
    Cell,
    CellRole,
    Document,
    Equation,
    Heading,
    Matrix,
    Paragraph,
    Tone,
)
from attncalc.engine.ops import linear
from attncalc.engine.ops.weights import Normalize
from attncalc.engine.plan import Step
from attncalc.locales import language, say
from attncalc.marking.answers import misshapen
from attncalc.marking.precision import precision_of
from attncalc.marking.verdicts import Mark, Marking
from attncalc.present.digits import DEFAULT_DECIMALS, written
from attncalc.present.notation import Notation
from attncalc.present.report import step_heading, titled
from attncalc.present.tables import transposed
from attncalc.present.working import Working
from attncalc.reading.keys import FORMAT
from attncalc.reading.matrices.reader import FRACTION, NAN
from attncalc.text import Line, as_text, joined, words

_TONES: dict[str, Tone] = {"correct": "good", "follow-through": "follow", "wrong": "bad"}
_ROWS, _COLUMNS, _WORKED_CELLS = 12, 16, 4


def _number(value: float) -> float | None:
    return float(value) + 0.0 if np.isfinite(value) else None


def _cells_object(mark: Mark, hint: bool) -> list[dict[str, Any]]:
    cells = []
    for row, column in np.argwhere(mark.cells).tolist() if mark.verdict == "wrong" else []:
        given = _number(mark.answer.values[row, column])
        cell = {"row": row + 1, "column": column + 1, "given": given}
        if not hint:
            exists = row < mark.step.shape[0] and column < mark.step.shape[1]
            cell["expected"] = _number(mark.expected[row, column]) if exists else None
        cells.append(cell)
    return cells


def marking_object(marking: Marking, hint: bool) -> dict[str, Any]:
    first = marking.first_wrong
    steps = {
        mark.step.id: {
            "verdict": mark.verdict,
            "mistakes": mark.diagnosis.mistakes,
            "cells": _cells_object(mark, hint),
            "properties": [m.key.removeprefix("check.broken-") for m in mark.properties],
        }
        for mark in marking.marks
    }
    return {
        "format": FORMAT,
        "command": "check",
        "correct": first is None,
        "first_wrong": first.step.id if first else None,
        "steps": steps,
    }


class Telling(NamedTuple):
    decimals: int | None = None
    hint: bool = False  # give no right value away
    explain: bool = False  # work every wrong step


class Reporter:
    def __init__(self, marking: Marking, telling: Telling) -> None:
        self.marking = marking
        self.decimals, self.hint, self.explain = telling
        self.notation = Notation(marking.problem, marking.plan)

    def _places(self, mark: Mark) -> int:
        if self.decimals is not None:
            return self.decimals
        return min(8, max(DEFAULT_DECIMALS, int(precision_of(mark.answer).carried.max())))

    def _given(self, mark: Mark, row: int, column: int) -> Cell:
        value, decimals = mark.answer.values[row, column], int(mark.answer.decimals[row, column])
        if np.isnan(value):
            return Cell("?", "gap")
        places = self._places(mark) if decimals == FRACTION else min(decimals, 8)
        sign: CellRole = "wrong" if mark.verdict == "wrong" else "follow"
        text = "NaN" if decimals == NAN else written(value, places)
        return Cell(text, sign if mark.cells[row, column] else "")

    def _comparison(self, mark: Mark) -> Iterator[Block]:
        step, filled = mark.step, mark.answer.filled
        if filled.shape != step.shape:
            yield Paragraph(misshapen(mark.answer, step, self.marking.problem).message.line())
            return
        rows, columns = np.flatnonzero(filled.any(axis=1)), np.arange(step.shape[1])
        if len(rows) > _ROWS or len(columns) > _COLUMNS:
            if not mark.cells.any():
                return
            rows = np.flatnonzero(mark.cells.any(axis=1))[: _ROWS // 2]
            columns = np.flatnonzero(mark.cells[rows].any(axis=0))[: _COLUMNS // 2]
            yield Paragraph(say("check.first-cells"), "note")
        whole = self.decimals is None and (mark.expected == np.floor(mark.expected)).all()
        places = 0 if whole else self._places(mark)
        labels, cells = [], []
        for row in rows.tolist():
            token = self.notation.row_label(step, row)
            labels.append(as_text(say("check.yours", token=token)))
            cells.append([self._given(mark, row, column) for column in columns.tolist()])
            if not self.hint and not mark.method:
                labels.append(as_text(say("check.right", token=token)))
                right = (
                    written(mark.expected[row, c], places) if filled[row, c] else ""
                    for c in columns
                )
                cells.append([Cell(text) for text in right])
        header = [self.notation.column_label(step, column) for column in columns.tolist()]
        matrix = Matrix(as_text(self.notation.name(step)), labels, header, cells)
        yield transposed(matrix) if self.notation.transposed else matrix

    def _reasons(self, mark: Mark) -> Iterator[Block]:
        explanations = mark.diagnosis.explanations
        for rank, names in enumerate(explanations[:3]):
            texts = [
                say("check.mistake", name=name, text=say(f"mistakes.{name}")) for name in names
            ]
            key = "check.or" if rank else "check.likely" if len(names) == 1 else "check.likely-two"
            yield Paragraph(say(key, mistakes=joined(say("steps.space"), texts)))
        if not explanations:
            yield Paragraph(say("check.unexplained"))
        yield from (Paragraph(message.line()) for message in mark.properties)

    def _source(self, step: Step, column: int) -> tuple[Step, int]:
        """The step that computes a cell which this one only copies."""
        plan = self.marking.plan
        while (start := step.op.copied_from()) is not None:
            column += start
            for source in step.inputs:
                if column < plan[source].shape[1]:
                    step = plan[source]
                    break
                column -= plan[source].shape[1]
        return step, column

    def _working(self, mark: Mark) -> Iterator[Block]:
        trace = mark.own
        row = min(int(mark.cells.any(axis=1).argmax()), mark.step.shape[0] - 1)
        columns = np.flatnonzero(mark.cells[row, : mark.step.shape[1]]).tolist() or [0]
        sources = [self._source(mark.step, column) for column in columns[:_WORKED_CELLS]]
        last = sources[0][0]
        if not all(
            step.id in trace.values and set(step.inputs) <= set(trace.values) for step, _ in sources
        ):
            return
        working = Working(trace, self.notation, self._places(mark), full=False)
        # From where the mistake was made, if that is in a step which the learner did not write.
        changed = {step.id for step in mark.diagnosis.change}
        blocks: list[Block] = []
        for step in trace.plan.leading_to([last.id]):
            if step.id in changed or not changed.isdisjoint(step.inputs):
                changed.add(step.id)
                if step.id != last.id and step.rows.name == last.rows.name and step.over_keys:
                    blocks += working.row(step, row)
        if isinstance(last.op, Normalize | linear.Mix) or last.name == "masked":
            blocks += working.row(last, row)
        else:
            blocks += [Equation(line) for s, c in sources if (line := working.cell(s, row, c))]
        if blocks:
            yield Paragraph(
                say("check.working", token=self.notation.row_label(mark.step, row)), "note"
            )
            yield from blocks

    def _place(self, mark: Mark) -> Line:
        if mark.cells.shape != mark.step.shape:
            return self.notation.name(mark.step)
        row, column = np.argwhere(mark.cells)[0].tolist()
        return self.notation.cell(mark.step, row, column)

    def verdict(self, mark: Mark) -> Iterator[Block]:
        counts = {"wrong": f"{mark.cells.sum():,}", "filled": f"{mark.answer.filled.sum():,}"}
        yield Paragraph(say(f"check.{mark.verdict}", **counts), _TONES[mark.verdict])
        if mark.method:
            yield Paragraph(say(f"check.method-{mark.method}"), "note")
        if mark.verdict == "wrong" or not self.hint:
            yield from self._comparison(mark)
        if mark.verdict == "wrong":
            yield from self._reasons(mark)
            if (self.explain or mark is self.marking.first_wrong) and not self.hint:
                yield from self._working(mark)

    def document(self) -> Document:
        marking, first = self.marking, self.marking.first_wrong
        blocks = titled(marking.problem.title, "")
        for mark in marking.marks:
            blocks += [step_heading(self.notation, mark.step), *self.verdict(mark)]
        blocks.append(Heading(3, say("check.summary")))
        if first is None:
            blanks = sum(int((~mark.answer.filled).sum()) for mark in marking.marks)
            key = "check.right-so-far" if blanks else "check.all-right"
            blocks.append(Paragraph(say(key, blanks=blanks), "good"))
        else:
            names = words(" + ".join(next(iter(first.diagnosis.explanations), ())))
            key = "check.first-wrong-by" if first.diagnosis.explanations else "check.first-wrong"
            line = say(key, step=first.step.id, place=self._place(first), mistakes=names)
            blocks.append(Paragraph(line, "bad"))
        return Document(marking.problem.title or "attncalc check", language.get(), blocks)
