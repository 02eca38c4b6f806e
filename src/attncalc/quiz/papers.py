"""What is handed out for an exercise: its problem file, its worksheet and its worked key."""

from collections.abc import Iterator
from typing import Any

from attncalc.document import Block, Cell, Document, Heading, Matrix, Paragraph
from attncalc.engine import kinds
from attncalc.engine.hand import Hand
from attncalc.engine.ops.copies import Given
from attncalc.engine.plan import Step, evaluate
from attncalc.locales import language, say
from attncalc.present.notation import Notation
from attncalc.present.remarks import purpose
from attncalc.present.report import parameter_blocks, report, step_heading, titled
from attncalc.present.tables import Style, matrix_blocks
from attncalc.quiz.draws import D_K, Exercise
from attncalc.reading.keys import FORMAT
from attncalc.solve.solution import work
from attncalc.solve.view import View
from attncalc.text import as_text
from attncalc.writing import listed, problem_keys, yaml_lines

DECIMALS = 2


def _blanks(exercise: Exercise) -> dict[str, Any]:
    return {step.id: [["?"] * step.shape[1]] * step.shape[0] for step in exercise.asked}


def problem_object(exercise: Exercise) -> dict[str, Any]:
    return {"format": FORMAT, **problem_keys(exercise.problem), "answers": _blanks(exercise)}


def problem_file(exercise: Exercise) -> str:
    lines = [
        f"# {as_text(say(f'quiz.{key}', decimals=DECIMALS))}" for key in ("fill-in", "then-check")
    ]
    return "\n".join(lines + yaml_lines(problem_object(exercise))) + "\n"


def key_answers(exercise: Exercise) -> dict[str, Any]:
    values = evaluate(exercise.plan, Hand(DECIMALS)).values
    return {step.id: listed(values[step.id]) for step in exercise.asked}


def _labels(notation: Notation, step: Step) -> tuple[list[str], list[str]]:
    return list(notation.labels(step.rows)), list(notation.labels(step.columns))


def statement(exercise: Exercise) -> Iterator[Block]:
    problem, notation = exercise.problem, Notation(exercise.problem, exercise.plan)
    layer = problem.layers[0].attention
    yield from titled(problem.title, "")
    yield Paragraph(say("quiz.task", d_k=D_K, decimals=DECIMALS))
    if layer.heads > 1:
        key = "quiz.heads" if layer.kv_heads == layer.heads else "quiz.grouped"
        yield Paragraph(say(key, heads=layer.heads, kv_heads=layer.kv_heads))
    if layer.causal:
        yield Paragraph(say("quiz.causal"))
    rotations = exercise.plan.of_kind(kinds.Q_ROTATED)
    yield from (Paragraph(purpose(step, notation)) for step in rotations)
    for step in exercise.plan:
        if isinstance(step.op, Given):
            yield step_heading(notation, step)
            name = as_text(notation.name(step))
            yield from matrix_blocks(name, step.op.values, _labels(notation, step), Style())
    for step in exercise.plan:
        yield from parameter_blocks(step, notation, Style())


def question(exercise: Exercise, step: Step) -> Heading:
    heading = step_heading(Notation(exercise.problem, exercise.plan), step)
    if step.head is None:
        return heading
    section = say("steps.head", head=step.head, heads=exercise.problem.layers[0].attention.heads)
    return heading._replace(line=say("steps.within", section=section, name=heading.line))


def worksheet(exercise: Exercise) -> Document:
    notation = Notation(exercise.problem, exercise.plan)
    blocks = [*statement(exercise), Heading(2, say("quiz.your-answers"))]
    for step in exercise.asked:
        cells = [[Cell("______", "blank")] * step.shape[1]] * step.shape[0]
        blocks += [question(exercise, step), Matrix(step.id, *_labels(notation, step), cells)]
    return Document(exercise.problem.title, language.get(), blocks)


def worked_key(exercise: Exercise) -> Document:
    problem = exercise.problem._replace(
        title=as_text(say("quiz.key", title=exercise.problem.title))
    )
    done = work(problem, View(), Hand(DECIMALS))
    shown = [step for step in done.shown if step.id in exercise.plan]
    done = done._replace(shown=shown, result=shown[-1:])
    return report(done, Style(hand=DECIMALS, explain=True, full=True))
