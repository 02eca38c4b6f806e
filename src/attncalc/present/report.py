"""The Document of a worked problem: each step's heading, working and table."""

from collections.abc import Iterator, Sequence

import numpy as np

from attncalc.document import Block, Document, Heading, Paragraph
from attncalc.engine import kinds
from attncalc.engine.arithmetic import HIDDEN
from attncalc.engine.ops import copies, linear, scores, weights
from attncalc.engine.plan import Step
from attncalc.engine.problem import Array
from attncalc.locales import language, say
from attncalc.present import remarks
from attncalc.present.notation import Notation
from attncalc.present.tables import Style, matrix_blocks
from attncalc.present.working import Working
from attncalc.solve.solution import Solution
from attncalc.text import Line, as_text, math, numbered, shape_text, words

_WORKED_IN_FULL = 100  # cells that need arithmetic, in a problem that is small
_CELL_WORKINGS = 50_000


def step_heading(notation: Notation, step: Step) -> Heading:
    shape = shape_text(step.shape, notation.transposed)
    return Heading(3, notation.name(step), notation.formula(step), f"{shape}, {step.id}")


def parameter_blocks(step: Step, notation: Notation, style: Style) -> Iterator[Block]:
    """The matrices that an op holds, as the problem file wrote them."""
    op, turn = step.op, notation.problem.layout != "in-out"
    held: list[tuple[str, Array, bool]] = []
    if isinstance(op, linear.Project):
        held.append((f"W_{op.letter}", op.projection.weight, turn))
        if op.projection.bias is not None:
            held.append((f"b_{op.letter}", op.projection.bias[None], notation.transposed))
    elif isinstance(op, linear.Additive):
        held.append(("w_a", op.w_a[None], notation.transposed))
    for name, values, turn in held:
        labels = numbered(len(values)), numbered(values.shape[1])
        shape = shape_text(values.shape, turn)
        yield Paragraph(say("steps.parameter", name=math(name), shape=shape), "note")
        if style.hand is not None:
            from attncalc.engine.hand import Hand

            values = Hand(style.hand).take(values)
        yield from matrix_blocks(name, values, labels, style, turn=turn)


def _not_replaced(work: Solution) -> list[Step]:
    """The shown steps, less those that only led to a step which the piped input replaces."""
    replaced = [work.plan[key] for key, values in work.edits.items() if not np.isnan(values).all()]
    if not replaced:
        return work.shown
    plan = work.plan.replacing(step._replace(inputs=()) for step in replaced)
    needed = plan.leading_to(step.id for step in work.result)
    return [step for step in work.shown if step.id in needed]


class _Report:
    def __init__(self, work: Solution, style: Style) -> None:
        self.work = work
        self.style = style
        self.notation = Notation(work.problem, work.plan)
        places = style.places if style.hand is None else style.hand
        self.working = Working(work.trace, self.notation, places, style.full)
        self.focus = self._focus()
        size = sum(work.matrix(step).size for step in work.shown)
        self.cell_workings = style.cell_workings and size <= _CELL_WORKINGS

    def _focus(self) -> int | None:
        """The token whose working is shown; None for every token."""
        work = self.work
        if work.view.query is not None:
            return work.view.query
        copied = (copies.Copy, scores.Mask)
        cells = sum(step.cells for step in work.shown if not isinstance(step.op, copied))
        tokens = len(work.problem.tokens)
        if self.style.full or tokens == 1 or (cells <= _WORKED_IN_FULL and tokens <= 4):
            return None
        # Under a causal mask the first token sees only itself, and shows nothing.
        return 1 if tokens < 4 or not work.problem.layers[0].attention.causal else 2

    def blocks(self) -> Iterator[Block]:
        work, style = self.work, self.style
        if style.hand is not None:
            yield Paragraph(say("steps.by-hand", decimals=style.hand), "note")
        if style.explain and self.focus is not None and work.view.query is None:
            yield Paragraph(say("explain.one-token", token=work.problem.tokens[self.focus]), "note")
        if work.left_out:
            names = ", ".join(dict.fromkeys(step.name for step in work.left_out))
            shape = shape_text(work.left_out[0].shape)
            yield Paragraph(say("steps.left-out", steps=names, shape=shape), "note")
        section: tuple[int, int | None] = (0, None)
        for step in _not_replaced(work):
            if (step.layer, step.head) != section and (title := self._section(step)):
                yield Heading(2, title)
            section = (step.layer, step.head)
            if work.problem.tile and isinstance(step.op, linear.Mix):
                from attncalc.present.tiles import tile_blocks

                yield from tile_blocks(work, step, style, self.working.writer, self.focus)
            yield from self._step(step)
        yield from remarks.closing_lines(work, style.places)

    def _section(self, step: Step) -> Line:
        layers = self.work.problem.layers
        if step.head:
            part = say("steps.head", head=step.head, heads=step.part.heads)
        else:
            joins = isinstance(step.op, copies.Concatenate)
            part = say("steps.all-heads") if joins else ()
        if len(layers) == 1:
            return part
        return say("steps.layer-part" if part else "steps.layer", layer=step.layer, part=part)

    def _labels(self, step: Step) -> tuple[list[str], tuple[str, ...]]:
        rows = self.notation.labels(step.rows)
        columns = self.notation.labels(step.columns)
        return [rows[row] for row in self.work.rows(step)], columns

    def _step(self, step: Step) -> Iterator[Block]:
        work, style = self.work, self.style
        if not style.explain:
            yield from self._on_the_way(step)
        yield step_heading(self.notation, step)
        if style.explain or isinstance(step.op, copies.Edited):
            yield Paragraph(remarks.purpose(step, self.notation))
        yield from remarks.settings(step, work, self.working.writer)
        if style.explain:
            yield from parameter_blocks(step, self.notation, style)
            yield from self._worked_rows(step)
        yield from self._table(step)
        if isinstance(step.op, copies.Given) and style.decimals is None and style.hand is None:
            yield from remarks.tiny_inputs(work.matrix(step), style.places)
        yield from remarks.saturation(step, work)

    def _worked_rows(self, step: Step) -> Iterator[Block]:
        rows = self.work.rows(step)
        if self.focus is not None:
            rows = [self.focus if self.focus in rows else rows[0]]
        for row in rows:
            blocks = self.working.row(step, row)
            if blocks and not isinstance(step.op, scores.Mask) and step.shape[0] > 1:
                key = (
                    "explain.for-key"
                    if not step.per_query and self.focus is not None
                    else "explain.for"
                )
                yield Paragraph(say(key, token=self.notation.row_label(step, row)), "note")
            yield from blocks

    def _on_the_way(self, step: Step) -> Iterator[Block]:
        """What `softmax` and `mix` show before their result."""
        work, working, turn = self.work, self.working, self.notation.transposed
        rows = work.rows(step)
        if work.view.command == "softmax" and isinstance(step.op, weights.Softmax):
            parts = [working.parts(step, row) for row in rows]
            shifted = any(part.shift for part in parts)
            name = say("steps.exponentials")
            shape = shape_text(step.shape, turn)
            yield Heading(3, name, math("e^(s - max)" if shifted else "e^(s)"), shape)
            if shifted:
                yield Paragraph(self.notation.say("steps.shifted"), "note")
            yield from matrix_blocks(
                as_text(name),
                np.array([part.values for part in parts]),
                self._labels(step),
                self.style._replace(decimals=self.style.places),
                turn=turn,
                by_key=True,
                unseen=self._unseen(step),
                row_sums=np.array([part.total for part in parts]),
            )
        elif work.view.command == "mix" and isinstance(step.op, linear.Mix) and len(rows) == 1:
            name = say("steps.weighted", token=work.problem.tokens[rows[0]])
            weighted = working.weighted(step, rows[0])
            shape = shape_text(weighted.shape, turn)
            yield Heading(3, name, math("a_j × v_j"), shape)
            labels = (work.problem.key_tokens, self._labels(step)[1])
            sums = work.matrix(step)[0]
            yield from matrix_blocks(
                as_text(name), weighted, labels, self.style, turn=turn, column_sums=sums
            )

    def _unseen(self, step: Step) -> Array | None:
        if not step.op.normalizes:
            return None
        return np.asarray(self.work.matrix(self.work.plan[step.inputs[0]]) == HIDDEN)

    def _table(self, step: Step) -> Iterator[Block]:
        work = self.work
        values, rows, unseen = work.matrix(step), work.rows(step), self._unseen(step)
        is_weights = step.kind.holds == "weights"
        section = self._section(step) if step.head or len(work.problem.layers) > 1 else ()
        name = as_text(self.notation.name(step))

        def working(index: int, column: int) -> Line:
            return self.working.cell(step, rows[index], column)

        with np.errstate(all="ignore"):
            row_sums = work.trace.calc.total(values)[:, 0] if is_weights else None
        yield from matrix_blocks(
            as_text(say("steps.within", section=section, name=name)) if section else name,
            values,
            self._labels(step),
            self.style,
            turn=self.notation.transposed,
            by_key=step.over_keys,
            is_weights=is_weights,
            unseen=unseen,
            row_sums=row_sums,
            working=working if self.cell_workings else None,
        )
        if unseen is not None and unseen.any():
            yield Paragraph(say("steps.hidden-legend"), "note")


def titled(title: str, description: str, level: int = 1) -> list[Block]:
    blocks: list[Block] = [Heading(level, words(" ".join(title.split())))] if title else []
    paragraphs = (" ".join(text.split()) for text in description.split("\n\n"))
    return blocks + [Paragraph(words(text)) for text in paragraphs if text]


def step_blocks(work: Solution, style: Style) -> list[Block]:
    return list(_Report(work, style).blocks())


def report(work: Solution, style: Style, comparisons: Sequence[Solution] = ()) -> Document:
    blocks = titled(work.problem.title, work.problem.description) + step_blocks(work, style)
    for other in comparisons:
        title = as_text(say("steps.compare", title=other.problem.title))
        blocks += titled(title, other.problem.description, 2)
        ends = [step for step in other.shown if step.kind is kinds.WEIGHTS or step in other.result]
        blocks += step_blocks(other._replace(shown=ends), style._replace(explain=False))
    return Document(work.problem.title or "attncalc", language.get(), blocks)
