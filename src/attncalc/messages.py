"""Errors and warnings, held as catalogue keys until someone reads them."""

import os
from typing import NamedTuple

from attncalc.locales import say
from attncalc.text import Line, visible


class Place(NamedTuple):
    """Where something stands in a file. Lines and columns count from 1; 0 is unknown."""

    file: str
    line: int = 0
    column: int = 0
    source_line: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


class Message:
    def __init__(self, key: str, place: Place | None = None, /, **arguments: object) -> None:
        self.key = key
        self.place = place
        self.arguments = arguments

    def line(self) -> Line:
        filled = {
            name: value.line() if isinstance(value, Message) else value
            for name, value in self.arguments.items()
        }
        return say(self.key, **filled)

    def __str__(self) -> str:
        return visible("".join(f"`{s.text}`" if s.kind == "code" else s.text for s in self.line()))


class InputError(ValueError):
    """Input that cannot be worked. Its text names the place, the cause and, if sure, the fix."""

    def __init__(self, key: str, place: Place | None = None, /, **arguments: object) -> None:
        super().__init__(key)
        self.message = Message(key, place, **arguments)
        self.fix: Message | None = None

    def suggest(self, key: str, /, **arguments: object) -> "InputError":
        self.fix = Message(key, **arguments)
        return self

    def __str__(self) -> str:
        place = f"{self.message.place}: " if self.message.place else ""
        return f"{place}{self.message}" + (f" {self.fix}" if self.fix else "")


def as_input_error(error: Exception) -> InputError:
    """Any failure as a message. With ATTNCALC_DEBUG set, a bug keeps its traceback."""
    if isinstance(error, InputError):
        return error
    if isinstance(error, MemoryError):
        return InputError("cli.out-of-memory")
    if isinstance(error, OSError):
        return InputError("cli.system", cause=error)
    if os.environ.get("ATTNCALC_DEBUG"):
        raise error
    return InputError("cli.bug", cause=repr(error)[:200])
