"""Standard output and standard error, whatever their encoding and whoever has stopped reading."""

import errno
import io
import os
import sys
import time
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from contextvars import ContextVar
from typing import Any, BinaryIO, TextIO

from attncalc.locales import language, say
from attncalc.messages import InputError, Message, Place
from attncalc.render.charset import Charset
from attncalc.text import as_text

plain: ContextVar[bool] = ContextVar("plain", default=False)

_EXCERPT = 70  # characters of a long line that are shown around the caret
_PATIENCE = 1.0  # seconds before a progress bar appears


@contextmanager
def until_pipe_closes() -> Iterator[None]:
    """A reader who leaves has all that they want."""
    try:
        yield
    except OSError as error:
        if not isinstance(error, BrokenPipeError) and error.errno != errno.EINVAL:  # on Windows
            raise


class _Outlet(io.BufferedIOBase):
    """Standard output's bytes: all are written, or their reader has left, or it is an error."""

    def __init__(self, stream: BinaryIO | None) -> None:
        self._stream = stream  # None if whoever started us has closed it

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._stream is not None and self._stream.isatty()

    def write(self, data: Any) -> int:
        try:
            with until_pipe_closes():
                self._write_all(memoryview(data))
        except OSError as error:
            raise InputError("cli.cannot-write", path="<stdout>", cause=error.strerror) from None
        return len(data)

    def _write_all(self, rest: memoryview) -> None:
        while rest:
            count = self._stream.write(rest) if self._stream else 0  # unbuffered, it may be short
            if not count or not self._stream:
                cause = errno.EAGAIN if self._stream else errno.EBADF
                raise OSError(cause, os.strerror(cause))
            self._stream.flush()
            rest = rest[count:]


@contextmanager
def guarded() -> Iterator[None]:
    """Whoever prints inside this, Typer's help too, meets no encoding error and no OSError."""
    outlet: Any = _Outlet(sys.stdout.buffer if sys.stdout else None)
    encoding = sys.stdout.encoding if sys.stdout else "utf-8"
    stdout = io.TextIOWrapper(outlet, encoding, "backslashreplace", write_through=True)
    with redirect_stdout(stdout), redirect_stderr(sys.stderr or io.StringIO()):
        yield


def charset_of(stream: TextIO) -> Charset:
    return Charset(stream.encoding, plain.get(), chinese=language.get() == "zh")


def has_colour(stream: TextIO) -> bool:
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb" and stream.isatty()


def write(content: str | bytes) -> None:
    if isinstance(content, bytes):
        sys.stdout.buffer.write(content)
    else:
        sys.stdout.write(content)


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
    label = charset.text(as_text(say(f"cli.{kind}")))
    if has_colour(sys.stderr) and os.name == "posix":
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
            full, empty = "#-" if charset_of(sys.stderr).ascii_only else "━─"
            share = done / total
            left = (now - self._started) * (1 - share) / share
            bar = (full * round(share * 30)).ljust(30, empty)
            _to_stderr(f"\r{bar} {share:4.0%} {left:5.0f} s")

    def __exit__(self, *exception: object) -> None:
        if self._visible:
            _to_stderr("\r" + " " * 46 + "\r")
