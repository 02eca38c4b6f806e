"""Find the answers to a problem, in one file or in a folder, and mark them."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from attncalc.engine import Plan, Problem, build
from attncalc.marking.answers import Answer, AnswerReader
from attncalc.marking.ranges import Fixed
from attncalc.marking.verdicts import Examiner, Marking
from attncalc.messages import InputError, Message, Place, Tell, as_input_error
from attncalc.reading.context import Context
from attncalc.reading.loading import Loaded, load, problem_tree
from attncalc.reading.problem.labels import find_label
from attncalc.reading.syntax.decoding import file_error
from attncalc.reading.syntax.tree import Node
from attncalc.solve.view import View, result_steps
from attncalc.text import some_of

_SUFFIXES = (".yaml", ".yml", ".json", ".npz", ".npy")


class Marker(NamedTuple):
    context: Context  # gathers every file that is read
    overrides: Mapping[str, str]
    fixed: Fixed | None
    query: str | None
    only: View  # the head, layer or step to mark
    tell: Tell

    def _narrowed(
        self, problem: Problem, plan: Plan, answers: dict[str, Answer], row: int | None
    ) -> dict[str, Answer]:
        _, _, head, layer, step = self.only
        asked = (
            {s.id for s in result_steps(problem, build(problem), self.only)}
            if self.only[2:] != (None,) * 3
            else set()
        )
        kept = {}
        for key, answer in answers.items():
            own = plan[key]
            if row is not None and own.per_query:
                others = np.arange(len(answer.values))[:, None] != row
                answer = answer._replace(values=np.where(others, np.nan, answer.values))
            is_asked = key in asked or (own.name == step and asked.issuperset(own.inputs or [key]))
            inside = layer in (None, own.layer) and (not head or own.head in (None, head))
            if (is_asked if step else inside) and answer.filled.any():
                kept[key] = answer
        if not kept:
            raise InputError("check.nothing")
        return kept

    def mark(
        self, loaded: Loaded, answers: Path | Node | None = None, examiner: Examiner | None = None
    ) -> Marking:
        """With no `answers`, those in the problem's own file."""
        examiner = examiner or Examiner(loaded.problem, self.fixed)
        problem, plan = loaded.problem, examiner.plan
        row = None if self.query is None else find_label(self.query, problem.tokens)
        context = self.context.for_another_file() if answers else loaded.context
        reader = AnswerReader(problem, plan, context, row, self.only)
        if isinstance(answers, Path):
            given = reader.read_file(answers)
        elif loaded.answers and not answers:
            given = reader.read(loaded.answers)
        elif tree := answers or loaded.saved:
            given = reader.read_tree(tree)
        else:
            raise InputError("check.no-answers", Place(loaded.name))
        for note in context.notes if answers else ():
            self.tell("note", note)
        for warning in context.warnings:
            self.tell("warning", warning)
        return examiner.mark(self._narrowed(problem, plan, given, row))

    def _files_in(self, folder: Path) -> list[Path]:
        try:
            found = sorted(p for p in folder.iterdir() if not p.name.startswith("."))
            known = [path for path in self.context.files if path.exists()]
            # A broken link stays, to be told of.
            found = [
                p
                for p in found
                if not p.exists() or (p.is_file() and not any(map(p.samefile, known)))
            ]
        except OSError as error:
            raise file_error(error, folder) from None
        paths = [path for path in found if path.suffix.lower() in _SUFFIXES]
        if not paths:
            raise InputError("check.empty-folder", path=folder, suffixes=", ".join(_SUFFIXES))
        if skipped := [path.name for path in found if path not in paths]:
            self.tell("note", Message("check.skipped", names=some_of(skipped, 8)))
        self.context.files += paths
        return paths

    def mark_class(self, loaded: Loaded | None, folder: Path) -> dict[str, Marking | InputError]:
        """With no problem `loaded`, each file holds its own."""
        results: dict[str, Marking | InputError] = {}
        examiner = loaded and Examiner(loaded.problem, self.fixed)
        for path in self._files_in(folder):
            try:
                context = self.context.for_another_file()
                own = loaded or load(problem_tree(path, context), context, self.overrides)
                results[path.name] = self.mark(own, path if loaded else None, examiner)
            except Exception as failure:  # one file never stops the rest
                results[path.name] = error = as_input_error(failure)
                error.message.place = error.message.place or Place(str(path))
                self.tell("error", error)
        return results
