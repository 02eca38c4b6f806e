"""`quiz --interactive`: ask for each row of each step, and mark as the answers come."""

import errno
import os
import sys

from attncalc.cli import streams
from attncalc.cli.output import show
from attncalc.document import Block, Document, Paragraph
from attncalc.engine.plan import Step
from attncalc.locales import language, say
from attncalc.marking.answers import Answer, AnswerReader
from attncalc.marking.report import Reporter, Telling
from attncalc.marking.verdicts import mark
from attncalc.messages import InputError
from attncalc.quiz import papers
from attncalc.quiz.draws import Exercise
from attncalc.reading.context import Context
from attncalc.reading.syntax.tree import Entries, Node, Scalar, Source

_TRIES = 2


def _show(*blocks: Block) -> None:
    show(Document("", language.get(), list(blocks)))


def _ask_row(reader: AnswerReader, step: Step, label: str) -> tuple[Scalar, Node]:
    while True:
        streams.write(streams.charset_of(sys.stdout).text(f"  {label}: "))
        if sys.stdin is None:
            raise InputError("read.unreadable", path="<stdin>", cause=os.strerror(errno.EBADF))
        typed = sys.stdin.buffer.readline().decode(sys.stdin.encoding or "utf-8", "replace")
        if not sys.stdin.isatty():
            streams.write(streams.charset_of(sys.stdout).text(typed.strip()) + "\n")
        if not typed or typed.strip().lower() in ("q", "quit"):
            raise EOFError
        text = typed.strip() or "?"
        source = Source("<stdin>", text)
        pair = (Scalar(source, 0, 0, label), Scalar(source, 0, len(text), text))
        try:
            width = reader.one(Entries(source, 0, 0, [pair]), step).values.shape[1]
            if width == step.shape[1]:
                return pair
            raise InputError("check.row-length", step=step.id, shape=width, other=step.shape[1])
        except InputError as error:
            error.message.place = None
            streams.report(error)


def _ask(reader: AnswerReader, step: Step) -> Answer:
    labels = reader.notation.labels(step.rows)
    pairs = [_ask_row(reader, step, label) for label in labels]
    return reader.one(Entries(Source("<stdin>"), 0, 0, pairs), step)


def tutor(exercise: Exercise) -> int:
    """The exit status: 1 if a step was still wrong after its second try."""
    problem, plan = exercise.problem, exercise.plan
    reader = AnswerReader(problem, plan, Context(), None)
    answers: dict[str, Answer] = {}
    verdicts = []
    _show(*papers.statement(exercise), Paragraph(say("quiz.how-to-answer")))
    try:
        for step in exercise.asked:
            streams.write("\n")
            _show(papers.question(exercise, step))
            for tries_left in reversed(range(_TRIES)):
                answer = _ask(reader, step)
                if not answer.filled.any():
                    _show(Paragraph(say("quiz.skipped"), "note"))
                    verdicts += ["wrong"] * (step.id in answers)
                    break
                answers[step.id] = answer
                marking = mark(problem, plan, answers)
                last = marking.marks[-1]
                again = last.verdict == "wrong" and tries_left > 0
                brief = again or last.verdict == "correct"
                _show(*Reporter(marking._replace(marks=[last]), Telling(hint=brief)).verdict(last))
                if not again:
                    finished = answer.filled.all() or last.verdict == "wrong"
                    verdicts.append(last.verdict if finished else "unfinished")
                    break
                _show(Paragraph(say("quiz.again"), "note"))
    except EOFError:
        streams.write("\n")
        verdicts += ["wrong"] * (len(answers) - len(verdicts))
    sound = sum(verdict not in ("wrong", "unfinished") for verdict in verdicts)
    _show(Paragraph(say("quiz.score", sound=sound, total=len(exercise.asked))))
    return int("wrong" in verdicts)
