"""`check` for a class: read the roster, mark, and write the feedback and the gradebook."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from attncalc.classroom import feedback, report
from attncalc.classroom.collecting import FEEDBACK
from attncalc.classroom.grading import Grader
from attncalc.classroom.marks import Marks, grades_for, mark_class
from attncalc.classroom.originals import Original, Originals, originals_in
from attncalc.classroom.rosters import Column, Roster
from attncalc.cli import files
from attncalc.cli.destination import Destination
from attncalc.cli.gradebooks import write_gradebook
from attncalc.marking import Options, SheetMarker
from attncalc.messages import InputError, Message
from attncalc.present.display import Display
from attncalc.reading.context import Context
from attncalc.reading.syntax.tree import Node
from attncalc.render.csv import plain_rows

_LARGEST_MAXIMUM = 100_000


class ClassOptions(NamedTuple):
    roster: str | None
    column: str | None
    out_of: str | None
    gradebook: str | None
    feedback: str | None
    output: str | None


def _out_of(text: str) -> float:
    with suppress(ValueError):
        if 0 < (value := float(text)) <= _LARGEST_MAXIMUM:
            return int(value) if value.is_integer() else value
    raise InputError("class.out-of", text=text, most=f"{_LARGEST_MAXIMUM:,}")


class ClassCheck:
    def __init__(self, asked: ClassOptions, destination: Destination, context: Context) -> None:
        """All that can be refused before the marking is."""
        self.asked, self.destination, self.context = asked, destination, context
        self.terminal = destination.terminal
        for option, name in (("--output", asked.output), ("--gradebook", asked.gradebook)):
            if name and asked.feedback and Path(name).stem.endswith(FEEDBACK):
                if Path(name).resolve().parent == Path(asked.feedback).resolve():
                    raise InputError("cli.same-destination", first=option, second="--feedback")
        self.out_of = None if asked.out_of is None else _out_of(asked.out_of)
        self.roster = Roster(Path(asked.roster), context) if asked.roster else None
        self.column = (
            self.roster.column(asked.column, bool(asked.gradebook)) if self.roster else None
        )
        suffixes = ("", ".csv", ".txt", *((".xls", ".tsv") if self.column else ()))
        if asked.gradebook and Path(asked.gradebook).suffix.lower() not in suffixes:
            raise InputError("class.gradebook-suffix", path=asked.gradebook)
        if self.column:
            self._scale_to(self.column)

    def _scale_to(self, column: Column) -> None:
        if column.maximum and (self.out_of or 0) > column.maximum:
            message = Message("class.over-maximum", name=column.heading, most=column.most)
            self.terminal.tell("warning", message)
        self.out_of = self.out_of or column.maximum
        if not self.out_of:
            self.terminal.tell("note", Message("class.no-maximum", name=column.heading))

    def mark(
        self,
        problems: Path | Node | None,
        handed_in: Path,
        keys: Mapping[str, str],
        options: Options,
    ) -> Marks:
        """`problems` is a folder of originals, or one, or None where each file holds its own."""
        said: list[tuple[Any, Message | InputError]] = []  # held back while the bar is drawn
        options = options._replace(tell=lambda kind, message: said.append((kind, message)))
        context, originals = self.context, []
        try:
            with self.terminal.progress_bar() as bar:
                if isinstance(problems, Path):
                    originals = originals_in(problems, context, keys, options, bar)
                elif problems:
                    originals = [Original(SheetMarker(problems, context, keys, options))]
                said += [("warning", warning) for warning in context.warnings]
                grader = Grader(Originals(originals), handed_in, context, keys, options)
                return mark_class(grader, self.roster, self.out_of, bar)
        finally:
            for kind, message in said:
                self.terminal.tell(kind, message)

    def _gradebook(self, marks: Marks, path: Path) -> bytes:
        if not self.roster or not self.column:
            return files.encoded(path, plain_rows(report.gradebook(marks.outcomes)))
        grades = grades_for(marks, self.roster, self.column, self.terminal.tell)
        return self.roster.filled(self.column, grades, path.suffix.lower())

    def write(self, marks: Marks, display: Display, hint: bool) -> int:
        """Gives the exit status."""
        asked, destination, inputs = self.asked, self.destination, self.context.files
        destination.protect(inputs)
        files.refuse_inputs(map(Path, filter(None, (asked.gradebook, asked.feedback))), inputs)
        if asked.feedback:
            each = feedback.reports(
                marks.outcomes, display, hint, files.is_zip_name(asked.feedback)
            )
            destination.send_each(Path(asked.feedback), each, inputs)
            note = Message("class.wrote-feedback", count=len(each), path=asked.feedback)
            self.terminal.tell("note", note)
            if not asked.output and destination.format.name != "json":
                destination = Destination(self.terminal, None, False)  # --format was the reports'
        if asked.gradebook:
            path = Path(asked.gradebook)
            write_gradebook(path, self._gradebook(marks, path), inputs, self.terminal.tell)
        destination.send(report.class_output(marks, self.terminal.language, hint))
        return report.exit_status(marks.outcomes)
