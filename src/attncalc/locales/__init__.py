"""Every sentence the program says, in English and Chinese.

A key `area.name` is found in `area.txt`, with the English after `name:` and the Chinese under it.
`{name}` is an argument, `$...$` is notation, backticks mark something to type, and ␣ is a space.
"""

import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from attncalc.text import Line, Span, as_text

LANGUAGES = ("en", "zh")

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


class Language:
    def __init__(self, code: str = "en", in_python: bool = False) -> None:
        """`in_python` takes the sentences of python.txt for those that speak of flags."""
        self.code, self.in_python = code, in_python

    def say(self, key: str, /, **arguments: object) -> Line:
        """An argument that is a Line keeps its spans."""
        area, name = key.split(".", 1)
        if self.in_python and f"{area}-{name}" in catalogue("python"):
            area, name = "python", f"{area}-{name}"
        spans: list[Span] = []
        for index, part in enumerate(
            _MARKED.split(catalogue(area)[name][LANGUAGES.index(self.code)])
        ):
            if index % 2:
                filled = _ARGUMENT.sub(lambda match: str(arguments[match[1]]), part[1:-1])
                spans.append(Span("math" if part[0] == "$" else "code", filled))
                continue
            for position, piece in enumerate(_ARGUMENT.split(part)):
                value = arguments[piece] if position % 2 else piece
                spans.extend(value if isinstance(value, tuple) else [Span("text", str(value))])
        return tuple(span for span in spans if span.text)

    def text(self, key: str, /, **arguments: object) -> str:
        return as_text(self.say(key, **arguments))

    def texts(self, prefix: str, names: str) -> list[str]:
        """Such as a table's header. The names are parted by spaces."""
        return [self.text(prefix + name) for name in names.split()]

    def unfilled(self, area: str) -> dict[str, str]:
        """An area's sentences with their `{arguments}` still in them, for a page's script."""
        return {name: pair[LANGUAGES.index(self.code)] for name, pair in catalogue(area).items()}


ENGLISH = Language()
IN_PYTHON = Language(in_python=True)


@cache
def catalogue(area: str) -> dict[str, list[str]]:
    text = Path(__file__).with_name(f"{area}.txt").read_text(encoding="utf-8").replace("␣", " ")
    return {name: pair for name, *pair in re.findall(r"(?m)^([\w-]+): (.*)\n *(.*)", text)}
