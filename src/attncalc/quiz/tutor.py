"""The interactive quiz: ask for each row of each step, and mark as the answers come."""

from collections.abc import Callable

from attncalc.document import Paragraph
from attncalc.engine import Step
from attncalc.marking.answers import Answer, AnswerReader
from attncalc.marking.report import Reporter
from attncalc.marking.verdicts import Examiner
from attncalc.messages import InputError, Tell
from attncalc.present.display import Display
from attncalc.quiz.papers import Papers
from attncalc.reading.context import Context
from attncalc.reading.syntax.tree import Entries, Node, Scalar, Source

_TRIES = 2


class Tutor:
    """`ask` gives what is typed after a prompt, or "" at the end. `show()` leaves a line empty."""

    def __init__(
        self, papers: Papers, ask: Callable[[str], str], show: Callable[..., None], tell: Tell
    ) -> None:
        self.papers, self.ask, self.show, self.tell, self.say = papers, ask, show, tell, papers.say
        self.reader = AnswerReader(papers.problem, papers.plan, Context(), None)
        self.examiner = Examiner(papers.problem)
        self.answers: dict[str, Answer] = {}

    def _row(self, step: Step, label: str) -> tuple[Scalar, Node]:
        while True:
            typed = self.ask(f"  {label}: ")
            if not typed or typed.strip().lower() in ("q", "quit"):
                raise EOFError
            text = typed.strip() or "?"
            source = Source("<stdin>", text)
            pair = (Scalar(source, 0, 0, label), Scalar(source, 0, len(text), text))
            try:
                width = self.reader.one(Entries(source, 0, 0, [pair]), step).values.shape[1]
                if width == step.shape[1]:
                    return pair
                raise InputError("check.row-length", step=step.id, shape=width, other=step.shape[1])
            except InputError as error:
                error.message.place = None
                self.tell("error", error)

    def _verdict(self, step: Step) -> str:
        papers = self.papers
        self.show()
        self.show(papers.question(step))
        for tries_left in reversed(range(_TRIES)):
            rows = [self._row(step, label) for label in papers.notation.labels(step.rows)]
            answer = self.reader.one(Entries(Source("<stdin>"), 0, 0, rows), step)
            if not answer.filled.any():
                self.show(Paragraph(self.say("quiz.skipped"), "note"))
                return "wrong" if step.id in self.answers else "unfinished"
            self.answers[step.id] = answer
            marking = self.examiner.mark(self.answers)
            last = marking.marks[-1]
            again = last.verdict == "wrong" and tries_left > 0
            brief = again or last.verdict == "correct"
            reporter = Reporter(marking._replace(marks=[last]), Display(papers.language), brief)
            self.show(*reporter.verdict(last))
            if not again:
                break
            self.show(Paragraph(self.say("quiz.again"), "note"))
        return last.verdict if answer.filled.all() or last.verdict == "wrong" else "unfinished"

    def run(self) -> bool:
        """Whether no step was still wrong after its second try."""
        asked, verdicts = self.papers.asked, list[str]()
        self.show(*self.papers.statement(), Paragraph(self.say("quiz.how-to-answer")))
        try:
            verdicts.extend(map(self._verdict, asked))
        except EOFError:
            self.show()
            verdicts += ["wrong"] * (asked[len(verdicts)].id in self.answers)
        sound = sum(verdict not in ("wrong", "unfinished") for verdict in verdicts)
        self.show(Paragraph(self.say("quiz.score", sound=sound, total=len(asked))))
        return "wrong" not in verdicts
