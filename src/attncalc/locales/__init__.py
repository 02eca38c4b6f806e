"""Every sentence the program says, in English and Chinese.

A key `area.name` is found in the module `area` as a pair (English, Chinese). In a sentence,
`{name}` is an argument, `$...$` is notation and backticks mark something to type.
"""

import os
import re
from collections.abc import Mapping
from contextvars import ContextVar
from importlib import import_module

from attncalc.text import Line, Span, as_text

LANGUAGES = ("en", "zh")
Catalogue = dict[str, tuple[str, str]]

language: ContextVar[str] = ContextVar("language", default="en")

_MARKED = re.compile(r"(\$[^$]*\$|`[^`]*`)")
_ARGUMENT = re.compile(r"\{(\w+)\}")


def default_language(environment: Mapping[str, str] = os.environ) -> str:
    for name in ("ATTNCALC_LANG", "LC_ALL", "LC_MESSAGES", "LANG"):
        if setting := environment.get(name):
            break
    else:
        import locale

        setting = locale.getlocale()[0] or ""  # Windows sets none of those variables
    return "zh" if setting.lower().startswith(("zh", "chinese")) else "en"


def say(key: str, /, **arguments: object) -> Line:
    """The sentence in the current language. An argument that is a Line keeps its spans."""
    area, name = key.split(".", 1)
    catalogue: Catalogue = import_module(f"{__name__}.{area}").SENTENCES
    spans: list[Span] = []
    for index, part in enumerate(_MARKED.split(catalogue[name][LANGUAGES.index(language.get())])):
        if index % 2:
            filled = _ARGUMENT.sub(lambda match: str(arguments[match[1]]), part[1:-1])
            spans.append(Span("math" if part[0] == "$" else "code", filled))
            continue
        for position, piece in enumerate(_ARGUMENT.split(part)):
            value = arguments[piece] if position % 2 else piece
            spans.extend(value if isinstance(value, tuple) else [Span("text", str(value))])
    return tuple(span for span in spans if span.text)


def phrases(prefix: str, *names: str) -> list[str]:
    """Short texts with no arguments, such as a table's header."""
    return [as_text(say(prefix + name)) for name in names]
