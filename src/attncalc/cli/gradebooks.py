"""Writing a gradebook without ever destroying what a teacher has typed into an earlier one."""

from contextlib import suppress
from hashlib import sha256
from itertools import count
from pathlib import Path

from attncalc.cli import files
from attncalc.messages import Message, Tell


def _checksum_file(path: Path) -> Path:
    """It says what was last written, so that an edit can be told from new marks."""
    return path.with_name(f".{path.name[:50]}.sha256")


def _checksum(content: bytes) -> bytes:
    return sha256(content).hexdigest().encode()


def _free_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.old{number or ''}") for number in count())
    return next(name for name in names if not name.exists())


def write_gradebook(path: Path, content: bytes, inputs: list[Path], tell: Tell) -> None:
    files.refuse_input(path, inputs)
    is_file = files.is_plain_file(path)
    if is_file and path.exists() and (before := path.read_bytes()) not in (content, b""):
        record = _checksum_file(path)
        if not record.is_file():  # it may have been edited, or only be from an earlier release
            other = _free_name(path)
            files.write_bytes(other, before)
            tell("warning", Message("class.set-aside", path=path, other=other))
        elif record.read_bytes() != _checksum(before):
            tell("warning", Message("class.edited", path=path))
            write_gradebook(path.with_stem(f"{path.stem}.new"), content, inputs, tell)
            return
    files.write_bytes(path, content)
    if is_file:
        with suppress(OSError):
            _checksum_file(path).write_bytes(_checksum(content))
    tell("note", Message("class.wrote-gradebook", path=path))
