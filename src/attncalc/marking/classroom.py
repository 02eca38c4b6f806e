"""A class's markings together: who went wrong where, and the commonest mistakes."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

from attncalc.document import Block, Document, Heading, Output, Paragraph, Table
from attncalc.locales import Language
from attncalc.marking.report import marking_object
from attncalc.marking.verdicts import Marking
from attncalc.messages import InputError
from attncalc.reading.keys import FORMAT
from attncalc.text import as_text

Results = Mapping[str, Marking | InputError]


def _likeliest(marking: Marking) -> list[str]:
    return list(dict.fromkeys(name for mark in marking.marks for name in mark.diagnosis.likeliest))


def _commonest(results: Results) -> dict[str, int]:
    markings = (result for result in results.values() if isinstance(result, Marking))
    return dict(Counter(name for marking in markings for name in _likeliest(marking)).most_common())


def exit_status(results: Results) -> int:
    return max(2 if isinstance(r, InputError) else bool(r.first_wrong) for r in results.values())


def _class_object(results: Results, language: Language, hint: bool) -> dict[str, Any]:
    files = {
        name: {"error": result.text(language)}
        if isinstance(result, InputError)
        else marking_object(result, hint)
        for name, result in results.items()
    }
    return {
        "format": FORMAT,
        "command": "check",
        "correct": not exit_status(results),
        "files": files,
        "mistakes": _commonest(results),
    }


def _row(name: str, result: Marking | InputError, language: Language) -> list[str]:
    say, words = language.say, partial(language.texts, "check.class-")
    if isinstance(result, InputError):
        blank = result.message.key in ("check.nothing", "check.no-answers")
        return [name, *words("blank" if blank else "unreadable"), "", "", ""]
    first = result.first_wrong
    sound = sum(mark.verdict != "wrong" for mark in result.marks)
    blanks = any(not mark.answer.filled.all() for mark in result.marks)
    verdict = words("wrong" if first else "partly" if blanks else "correct")
    steps = as_text(say("check.class-count", count=sound, total=len(result.marks)))
    mistakes = ", ".join(language.text(f"short.{name}") for name in _likeliest(result))
    return [name, *verdict, steps, first.step.id if first else "", mistakes]


def _class_document(results: Results, language: Language) -> Document:
    say, words = language.say, partial(language.texts, "check.class-")
    title, common = words("title commonest")
    header = words("file verdict steps first-wrong mistakes")
    right = sum(isinstance(r, Marking) and not r.first_wrong for r in results.values())
    blocks: list[Block] = [
        Heading(1, say("check.class-title")),
        Table(title, header, [_row(name, result, language) for name, result in results.items()]),
        Paragraph(say("check.class-total", right=right, total=len(results))),
    ]
    if counts := _commonest(results):
        rows = [
            [name, str(count), as_text(say(f"mistakes.{name}"))] for name, count in counts.items()
        ]
        blocks.append(Heading(3, say("check.class-commonest")))
        blocks.append(Table(common, words("mistakes files meaning"), rows, numeric=(1,)))
    return Document(title, language.code, blocks)


def class_output(results: Results, language: Language, hint: bool) -> Output:
    return Output(
        lambda _: _class_document(results, language), lambda: _class_object(results, language, hint)
    )
