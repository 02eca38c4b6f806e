"""Find the answers for `check`, in one file or in a folder, and send out their marks."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from attncalc.cli import inputs, streams
from attncalc.cli.output import Destination
from attncalc.engine.builder import build
from attncalc.engine.plan import Plan
from attncalc.engine.problem import Problem
from attncalc.marking.answers import Answer, AnswerReader
from attncalc.marking.report import Reporter, Telling, marking_object
from attncalc.marking.tolerance import Fixed
from attncalc.marking.verdicts import Marking, mark
from attncalc.messages import InputError, Message, Place, as_input_error
from attncalc.reading.context import Context
from attncalc.reading.loading import Loaded, load
from attncalc.reading.problem.labels import find_label
from attncalc.reading.syntax.decoding import file_error
from attncalc.solve.view import View, result_steps
from attncalc.text import some_of

_SUFFIXES = (".yaml", ".yml", ".json", ".npz", ".npy")


class Marker(NamedTuple):
    overrides: Mapping[str, str]
    encoding: str | None
    batch: int | None
    fixed: Fixed | None
    query: str | None
    only: tuple[int | None, int | None, str | None]  # head, layer, step

    def _load(self, file: str | None) -> Loaded:
        context = Context(self.encoding, self.batch)
        return load(inputs.tree_of(file, context, "check"), context, self.overrides)

    def _narrowed(
        self, problem: Problem, plan: Plan, answers: dict[str, Answer], row: int | None
    ) -> dict[str, Answer]:
        head, layer, step = self.only
        asked = result_steps(problem, plan, View("run", row, head, layer, step))
        kept = {}
        for key, answer in answers.items():
            own = plan[key]
            if row is not None and own.per_query:
                others = np.arange(len(answer.values))[:, None] != row
                answer = answer._replace(values=np.where(others, np.nan, answer.values))
            inside = layer in (None, own.layer) and (not head or own.head in (None, head))
            if (own in asked if step else inside) and answer.filled.any():
                kept[key] = answer
        if not kept:
            raise InputError("check.nothing")
        return kept

    def _mark(self, loaded: Loaded, answers: str | None, files: list[Path]) -> Marking:
        problem, plan = loaded.problem, build(loaded.problem)
        row = None if self.query is None else find_label(self.query, problem.tokens)
        context = Context(self.encoding, self.batch) if answers else loaded.context
        reader = AnswerReader(problem, plan, context, row)
        try:
            if answers == "-":
                given = reader.read_tree(inputs.tree_of(answers, context, "check"))
            elif answers:
                given = reader.read_file(Path(answers))
            elif loaded.answers:
                given = reader.read(loaded.answers)
            elif loaded.saved:
                given = reader.read_tree(loaded.saved)
            else:
                raise InputError("check.no-answers", Place(loaded.name))
        finally:
            files += context.files
        streams.warn(context.warnings)
        return mark(problem, plan, self._narrowed(problem, plan, given, row), self.fixed)

    def _class(
        self, loaded: Loaded | None, folder: Path, files: list[Path]
    ) -> dict[str, Marking | InputError]:
        try:
            found = sorted(p for p in folder.iterdir() if not p.name.startswith("."))
            found = [p for p in found if p.is_file() or not p.exists()]  # a broken link is told
        except OSError as error:
            raise file_error(error, folder) from None
        known = [path for path in files if path.exists()]
        found = [path for path in found if not (path.exists() and any(map(path.samefile, known)))]
        paths = [path for path in found if path.suffix.lower() in _SUFFIXES]
        if not paths:
            raise InputError("check.empty-folder", path=folder, suffixes=", ".join(_SUFFIXES))
        if skipped := [path.name for path in found if path not in paths]:
            streams.notify(Message("check.skipped", names=some_of(skipped, 8)))
        results: dict[str, Marking | InputError] = {}
        files += paths
        for path in paths:
            try:
                own = loaded or self._load(str(path))
                results[path.name] = self._mark(own, str(path) if loaded else None, files)
            except Exception as failure:  # one file never stops the rest
                results[path.name] = fault = as_input_error(failure)
                fault.message.place = fault.message.place or Place(str(path))
                streams.report(fault)
        return results

    def deliver(
        self,
        file: str | None,
        answers: str | None,
        destination: Destination,
        telling: Telling,
    ) -> int:
        last = answers or file
        folder = Path(last) if last and _is_folder(last) else None
        loaded = None if folder and not answers else self._load(file)
        files = list(loaded.context.files) if loaded else []
        if loaded and answers:
            streams.warn(loaded.context.warnings)
        if loaded and not folder:
            marking = self._mark(loaded, answers, files)
            destination.protect(files)
            if destination.format == "json":
                destination.json(marking_object(marking, telling.hint))
            else:
                destination.document(Reporter(marking, telling).document())
            return int(marking.first_wrong is not None)

        from attncalc.marking.classroom import class_document, class_object, exit_status

        results = self._class(loaded, folder or Path(), files)
        destination.protect(files)
        if destination.format == "json":
            destination.json(class_object(results, telling.hint))
        else:
            destination.document(class_document(results))
        return int(exit_status(results))


def _is_folder(name: str) -> bool:
    try:
        return Path(name).is_dir()
    except OSError:
        return False  # reading it as a file will say what is wrong
