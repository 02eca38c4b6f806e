"""Standard output and standard error, whatever their encoding and whoever has stopped reading."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, BinaryIO, TextIO

from attncalc.messages import InputError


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


def has_colour(stream: TextIO) -> bool:
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb" and stream.isatty()


def write(content: str | bytes) -> None:
    if isinstance(content, bytes):
        sys.stdout.buffer.write(content)
    else:
        sys.stdout.write(content)


def to_stderr(text: str) -> None:
    with suppress(OSError):
        sys.stderr.write(text)
        sys.stderr.flush()
