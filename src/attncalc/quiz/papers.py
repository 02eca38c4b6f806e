"""What is handed out for an exercise: its problem file, its worksheet and its worked key."""

import json
from collections.abc import Iterator
from typing import Any

from attncalc.document import Block, Cell, Document, Heading, Matrix, Output, Paragraph, titled
from attncalc.engine import Arithmetic, Step, evaluate, kinds
from attncalc.engine.hand import Hand
from attncalc.messages import Progress
from attncalc.present.display import Display
from attncalc.present.notation import Notation
from attncalc.present.ops import entry_of
from attncalc.present.report import parameter_blocks, report
from attncalc.present.tables import matrix_blocks
from attncalc.quiz.draws import D_K, Exercise
from attncalc.reading.keys import FORMAT
from attncalc.solve.solution import Audience, solve_view
from attncalc.solve.view import View
from attncalc.text import as_text
from attncalc.writing import listed, problem_keys, yaml_lines

DECIMALS = 2


class Papers:
    def __init__(self, exercise: Exercise) -> None:
        self.problem, self.plan, self.asked, self.language = exercise
        self.notation = Notation(self.problem, self.plan, self.language)
        self.say = self.language.say

    def _problem_keys(self, solved: bool = False) -> dict[str, Any]:
        blanks = {step.id: [["?"] * step.shape[1]] * step.shape[0] for step in self.asked}
        answers = self._answers() if solved else blanks
        return {"format": FORMAT, **problem_keys(self.problem), "answers": answers}

    def _answers(self) -> dict[str, Any]:
        values = evaluate(self.plan, Hand(DECIMALS)).values
        return {step.id: listed(values[step.id]) for step in self.asked}

    def problem_file(self) -> str:
        keys = ("quiz.fill-in", "quiz.then-check")
        comments = [f"# {self.language.text(key, decimals=DECIMALS)}" for key in keys]
        return "\n".join(comments + yaml_lines(self._problem_keys())) + "\n"

    def statement(self) -> Iterator[Block]:
        part, display = self.problem.layers[0].attention, Display(self.language)
        yield from titled(self.problem.title)
        yield Paragraph(self.say("quiz.task", d_k=D_K, decimals=DECIMALS))
        if part.heads > 1:
            key = "quiz.heads" if part.kv_heads == part.heads else "quiz.grouped"
            yield Paragraph(self.say(key, heads=part.heads, kv_heads=part.kv_heads))
        if part.causal:
            yield Paragraph(self.say("quiz.causal"))
        for step in self.plan.of_kind(kinds.Q_ROTATED):
            yield Paragraph(entry_of(step, self.notation).purpose())
        givens = self.plan.leading_to(step.id for step in self.plan if not step.inputs)
        for step, values in zip(
            givens, evaluate(givens, Arithmetic()).values.values(), strict=True
        ):
            heading = entry_of(step, self.notation).heading()
            labels = self.notation.margins(step, range(len(values)))
            yield from [heading, *matrix_blocks(as_text(heading.line), values, labels, display)]
        for step in self.plan:
            yield from parameter_blocks(step, self.notation, display)

    def question(self, step: Step) -> Heading:
        heading = entry_of(step, self.notation).heading()
        if step.head is None:
            return heading
        section = self.say("steps.head", head=step.head, heads=step.part.heads)
        return heading._replace(line=self.say("steps.within", section=section, name=heading.line))

    def _worksheet(self, progress: Progress) -> Document:
        blocks = [*self.statement(), Heading(2, self.say("quiz.your-answers"))]
        for step in self.asked:
            cells = [[Cell("______", "blank")] * step.shape[1]] * step.shape[0]
            labels = self.notation.margins(step, range(len(cells)))
            blocks += [self.question(step), Matrix(step.id, *labels, cells)]
        return Document(self.problem.title, self.language.code, blocks)

    def _key(self, progress: Progress) -> Document:
        title = self.language.text("quiz.key", title=self.problem.title)
        done = solve_view(self.problem._replace(title=title), View(), Hand(DECIMALS), Audience())
        shown = [step for step in done.shown if step.id in self.plan]
        display = Display(self.language, hand=DECIMALS, explain=True, full=True)
        return report(done._replace(shown=shown, result=shown[-1:]), display, progress)

    def output(self, key: bool) -> Output:
        """The worked key or the worksheet. As JSON, each is the problem file with its answers."""
        return Output(self._key if key else self._worksheet, lambda: self._problem_keys(key))

    def files(self, name: str, as_json: bool, suffix: str) -> dict[str, str | Output]:
        """Keys and worksheets have folders of their own, so that the problems can be handed out."""
        text = json.dumps(self._problem_keys()) + "\n" if as_json else self.problem_file()
        return {
            f"{name}.{'json' if as_json else 'yaml'}": text,
            f"worksheets/{name}{suffix}": self.output(key=False),
            f"keys/{name}{suffix}": self.output(key=True),
            f"keys/{name}.yaml": "\n".join(yaml_lines({"answers": self._answers()})) + "\n",
        }
