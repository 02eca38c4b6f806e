"""A class from its files to its outcomes, with all that the teacher is told on the way."""

import re
from typing import NamedTuple

from attncalc.classroom.collecting import ANSWER_SUFFIXES
from attncalc.classroom.grading import Grader, Submission, tell_names
from attncalc.classroom.outcomes import Outcome, outcomes_of
from attncalc.classroom.platforms import Download
from attncalc.classroom.rosters import Column, Enrolled, Roster
from attncalc.messages import InputError, Message, Progress, Tell

_EXCUSED = "ex"  # in Canvas


class Marks(NamedTuple):
    outcomes: list[Outcome]
    files: list[Submission]


def _tell_of_files(marks: Marks, download: Download, tell: Tell) -> None:
    counted = {one.work.file for one in marks.outcomes if one.work}
    rows = [row for row in marks.files if row.file in counted or row.is_answers]
    for row in rows:
        if row.error:
            tell("error" if row.is_answers and row.file in counted else "warning", row.error)
    told = {row.file for row in rows}
    names = (row.file for row in marks.files if row.file not in told)
    tell_names(
        tell, "check.skipped", [name for name in names if not download.is_platforms_own(name)]
    )


def _tell_of_roster(marks: Marks, download: Download, roster: Roster, tell: Tell) -> None:
    if roster.platform and roster.platform is not download.platform:
        tell("warning", Message("class.other-platform", roster.place, name=roster.platform.name))
    elif roster.platform and not any(one.work and one.enrolled for one in marks.outcomes):
        tell("warning", Message("class.other-assignment", roster.place))
    strays = [one.work.file for one in marks.outcomes if one.work and not one.enrolled]
    tell_names(tell, "class.not-on-roster", strays, is_warning=True)


def mark_class(
    grader: Grader, roster: Roster | None, out_of: float | None, progress: Progress
) -> Marks:
    files, download = grader.grade(progress)
    tell, originals = grader.options.tell, grader.originals.every
    outcomes = outcomes_of(files, download, roster)
    if not originals:  # nothing says that another kind of file is anyone's work
        outcomes = [o for o in outcomes if o.sender or o.enrolled or (o.work and o.work.is_answers)]
    usual = {original.sheet.max_points for original in originals}
    most = usual.pop() if len(usual) == 1 else 0
    outcomes = [
        one._replace(unscaled_max=(one.work and one.work.max_points) or most, out_of=out_of)
        for one in outcomes
    ]
    marks = Marks(outcomes, files)
    if download.platform:
        count = sum(one.sender is not None for one in outcomes)
        tell("note", Message("class.platform", name=download.platform.name, count=count))
    _tell_of_files(marks, download, tell)
    if not download.platform and not any(row.is_answers for row in files):
        suffixes = ", ".join(ANSWER_SUFFIXES)
        raise InputError("check.empty-folder", path=grader.handed_in, suffixes=suffixes)
    if roster:
        _tell_of_roster(marks, download, roster, tell)
    return marks


def grades_for(marks: Marks, roster: Roster, column: Column, tell: Tell) -> dict[Enrolled, str]:
    """The cells to fill in."""
    grades, excused, replaced = {}, [], []
    for one in marks.outcomes:
        if not one.enrolled or not one.has_grade:
            continue
        before = roster.cell(one.enrolled, column)
        if before.casefold() == _EXCUSED:
            excused.append(one.label)
            continue
        grades[one.enrolled] = one.points_text
        is_grade = re.fullmatch(r"-?\d+([.,]\d+)?", before)
        if is_grade and float(before.replace(",", ".")) != float(one.points_text):
            replaced.append(f"{one.label} ({before} → {one.points_text})")
    tell_names(tell, "class.excused", excused)
    tell_names(tell, "class.replaced", replaced, is_warning=True)
    return grades
