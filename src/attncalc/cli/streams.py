"""Standard output and standard error, whatever their encoding and whoever has stopped reading."""

import io
import os
import sys
import time
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from typing import TextIO

from attncalc.locales import language, say
from attncalc.messages import InputError, Message, Place
from attncalc.render.charset import Charset
from attncalc.text import plain as plain_text

plain: ContextVar[bool] = ContextVar("plain", default=False)

_EXCERPT = 70  # characters of a long line that are shown around the caret
_PATIENCE = 1.0  # seconds before a progress bar appears


def never_fail_to_encode() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # closed by whoever started us
            setattr(sys, name, io.StringIO())
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def charset_of(stream: TextIO) -> Charset:
    return Charset(stream.encoding, plain.get(), chinese=language.get() == "zh")


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()


def write(content: str | bytes) -> None:
    try:
        if isinstance(content, bytes):
            sys.stdout.flush()
            sys.stdout.buffer.write(content)
        else:
            sys.stdout.write(content)
        sys.stdout.flush()
    except BrokenPipeError:
        pass  # the reader has all it wants
    except OSError as error:
        raise InputError("cli.cannot-write", path="<stdout>", cause=error.strerror) from None


def _to_stderr(text: str) -> None:
    with suppress(OSError):
        sys.stderr.write(text)
        sys.stderr.flush()


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in text
    )


def _excerpt(place: Place, charset: Charset) -> str:
    line, column = place.source_line.replace("\t", " "), place.column - 1
    start = max(0, column - _EXCERPT // 2) if len(line) > _EXCERPT else 0
    stop = start + _EXCERPT
    before = "... " * bool(start) + charset.text(line[start:column])
    after = charset.text(line[column:stop]) + " ..." * (stop < len(line))
    margin = " " * len(str(place.line))
    return f" {place.line} | {before}{after}\n {margin} | {' ' * _width(before)}^\n"


def _diagnostic(kind: str, message: Message, fix: Message | None = None) -> None:
    charset, place = charset_of(sys.stderr), message.place
    label = charset.text(plain_text(say(f"cli.{kind}")))
    if sys.stderr.isatty() and not os.environ.get("NO_COLOR") and os.name == "posix":
        label = f"\x1b[1;{31 if kind == 'error' else 35}m{label}\x1b[0m"
    text = f"{charset.text(str(place))}: " if place else ""
    text += f"{label}{charset.text(str(message))}\n"
    if place and place.source_line:
        text += _excerpt(place, charset)
    if fix:
        text += f"  {charset.text(str(fix))}\n"
    _to_stderr(text)


def report(error: InputError) -> None:
    _diagnostic("error", error.message, error.fix)


def warn(warnings: Iterable[Message]) -> None:
    for warning in warnings:
        _diagnostic("warning", warning)


def notify(message: Message) -> None:
    _diagnostic("note", message)


class ProgressBar:
    """Shown on a terminal once the work has proved slow, and wiped when it ends."""

    def __init__(self) -> None:
        self._started = self._drawn = time.monotonic()
        self._visible = False

    def __enter__(self) -> "ProgressBar":
        return self

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        if now - self._started < _PATIENCE or now - self._drawn < 0.1 or not done:
            return
        if sys.stderr.isatty():
            self._drawn, self._visible = now, True
            full, empty = "#-" if charset_of(sys.stderr).plain else "━─"
            share = done / total
            left = (now - self._started) * (1 - share) / share
            bar = (full * round(share * 30)).ljust(30, empty)
            _to_stderr(f"\r{bar} {share:4.0%} {left:5.0f} s")

    def __exit__(self, *exception: object) -> None:
        if self._visible:
            _to_stderr("\r" + " " * 46 + "\r")
