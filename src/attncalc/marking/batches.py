"""Mark every item of a batch, and keep the first that is wrong."""

from collections.abc import Callable
from pathlib import Path

from attncalc.marking.submissions import Marker, Options
from attncalc.marking.verdicts import Batch, Marking
from attncalc.messages import InputError
from attncalc.reading.context import Context
from attncalc.reading.loading import Loaded
from attncalc.reading.syntax.tree import Node


def _item(
    loaded: Loaded, answers: Path | Node | None, options: Options, diagnoses: bool
) -> tuple[Marking, int]:
    """Its marking, and the size of the batch."""
    own = loaded.context.for_another_file()
    own.folder = own.folder if answers else loaded.context.folder
    marking = Marker(loaded, options).mark(answers, own, diagnoses)
    if own.takes_batches and loaded.context.batch_size not in (1, own.batch_size):
        sizes = {"size": own.batch_size, "other": loaded.context.batch_size}
        raise InputError("check.batch-sizes", **sizes)
    return marking, own.batch_size


def _has_judged(marking: Marking) -> bool:
    return any(mark.judgement.answer.filled.any() for mark in marking.marks)


def mark_items(
    load: Callable[[Context], Loaded],
    context: Context,
    answers: Path | Node | None,
    options: Options,
) -> Marking:
    """All, unless the context has chosen one. A problem that is no batch stands for every item."""
    first = load(context if context.batch else context.for_item(1))
    for warning in first.context.warnings:
        options.tell("warning", warning)
    shown, size = _item(first, answers, options, diagnoses=True)
    if context.batch:
        return shown
    wrong, quiet = [1] * bool(shown.first_wrong), options._replace(tell=Options().tell)
    has_judged = _has_judged(shown)
    for item in range(2, size + 1):
        marking, _ = _item(load(context.for_item(item)), answers, quiet, diagnoses=not wrong)
        has_judged = has_judged or _has_judged(marking)
        if marking.first_wrong:
            shown = shown if wrong else marking
            wrong.append(item)
    if options.spares_blind_rows and not has_judged:
        raise InputError("api.all-hidden")
    return shown._replace(batch=Batch(size, min(wrong, default=1), tuple(wrong)))
