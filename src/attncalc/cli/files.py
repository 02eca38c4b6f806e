"""Writing files: whole or not at all, and never over an input."""

import errno
import io
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from attncalc.cli import streams
from attncalc.messages import InputError

_MOST_LINKS = 40


def _descriptor(path: Path) -> int | None:
    """The open file that a path such as /dev/stdout stands for."""
    for _ in range(_MOST_LINKS):
        folder = os.path.realpath(path.parent)
        if re.fullmatch(rf"/dev/fd|/proc/{os.getpid()}(/task/\d+)?/fd", folder):
            return int(path.name) if re.fullmatch("[0-9]{1,9}", path.name) else None
        if not path.is_symlink():
            return None
        path = Path(folder, path.readlink())
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))


def _replace(path: Path, write: Callable[[BinaryIO], object]) -> None:
    target = Path(os.path.realpath(path))
    mode = target.stat().st_mode & 0o777 if target.exists() else None
    if mode is not None and not (mode & 0o222 and os.access(target, os.W_OK)):
        raise InputError("cli.read-only", path=path)
    draft = target.with_name(f".{target.name[:50]}.{os.getpid()}.tmp")
    try:
        with draft.open("xb") as stream:
            write(stream)
        if mode is not None:
            draft.chmod(mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_file(
    path: Path, write: Callable[[BinaryIO], object], inputs: Iterable[Path] = ()
) -> None:
    refuse_input(path, inputs)
    try:
        descriptor = _descriptor(path)
        if descriptor is None and (path.is_file() or not path.exists()):
            _replace(path, write)
            return
        # A pipe, a device or the shell's own redirection is written to, and cannot be sought in.
        content = io.BytesIO()
        write(content)
        opened = path if descriptor is None else os.dup(descriptor)
        with streams.until_pipe_closes(), open(opened, "wb") as stream:  # noqa: PTH123
            stream.write(content.getbuffer())
    except OSError as error:
        raise InputError("cli.cannot-write", path=path, cause=error.strerror or error) from None


def write_text(path: Path, text: str, inputs: Iterable[Path] = ()) -> None:
    write_file(path, lambda stream: stream.write(_encoded(path, text)), inputs)


def _encoded(path: Path, text: str) -> bytes:
    # Excel reads a CSV file as UTF-8 only if it starts with this mark.
    mark = "\ufeff" * (path.suffix.lower() == ".csv" and not text.isascii())
    return (mark + text).encode(errors="backslashreplace")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError("cli.cannot-write", path=folder, cause=error.strerror) from None


def refuse_input(path: Path, inputs: Iterable[Path]) -> None:
    for source in inputs:
        with suppress(OSError):
            if path.is_file() and path.samefile(source):
                raise InputError("cli.over-input", path=path)


def write_new_files(folder: str, files: Mapping[Path, str]) -> None:
    """All of them, or none if one exists and differs: it may hold someone's answers by now."""
    try:
        for path, text in files.items():
            if path.exists() and path.read_bytes() != _encoded(path, text):
                raise InputError("quiz.exists", path=path)
    except OSError as error:
        raise InputError("cli.cannot-write", path=folder, cause=error.strerror) from None
    for path in files:
        make_folder(path.parent)
    for path, text in files.items():
        write_text(path, text)
