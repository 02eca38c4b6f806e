"""From a file to its text."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import from_bytes

from attncalc.messages import InputError, Message, Place
from attncalc.reading import limits
from attncalc.text import size_text

# With "ascii" among them, the library settles for UTF-8 wherever that reads as text.
_ENCODINGS = ["ascii", "utf_8", "gb18030"]
_ENCODINGS += [f"utf_{bits}{order}" for bits in (16, 32) for order in ("", "_le", "_be")]
# Of names in a zip. Code page 850 has the letters of the standard's 437, and more.
_NAME_ENCODINGS = ["utf_8", "gb18030", "cp850"]
WORKBOOKS = (".xlsx", ".ods")
_ARRAY_FILES = (b"\x93NUMPY", b"PK\x03\x04")
_CHUNK = 1 << 20


def file_error(error: OSError, path: Path | str, place: Place | None = None) -> InputError:
    if isinstance(error, FileNotFoundError):
        return InputError("read.no-file", place, path=path)
    if isinstance(error, IsADirectoryError):
        return InputError("read.folder", place, path=path)
    return InputError("read.unreadable", place, path=path, cause=error.strerror or error)


def _too_large(name: str) -> InputError:
    return InputError("read.too-large", Place(name), limit=size_text(limits.TEXT_BYTES))


def read_stream(stream: BinaryIO, name: str) -> bytes:
    chunks: list[bytes] = []
    size = 0
    while chunk := stream.read(_CHUNK):
        if b"\0" * 8 in chunk:  # no text has these; it stops /dev/zero at once
            raise _binary(chunks[0] if chunks else chunk, name)
        size += len(chunk)
        if size > limits.TEXT_BYTES:
            raise _too_large(name)
        chunks.append(chunk)
    return b"".join(chunks)


def read_file(path: Path, place: Place | None = None) -> bytes:
    try:
        if path.stat().st_size > limits.TEXT_BYTES:
            raise _too_large(str(path))
        with path.open("rb") as stream:
            if path.suffix.lower() in WORKBOOKS:
                return stream.read(limits.TEXT_BYTES)
            return read_stream(stream, str(path))
    except OSError as error:
        raise file_error(error, path, place) from None


def _binary(data: bytes, name: str) -> InputError:
    error = InputError("read.binary", Place(name))
    return error.suggest("read.binary-fix") if data.startswith(_ARRAY_FILES) else error


def _decode_as(data: bytes, encoding: str, name: str) -> str:
    try:
        return data.decode(encoding)
    except LookupError:
        raise InputError("read.unknown-encoding", encoding=encoding) from None
    except UnicodeError as error:
        before = data[: getattr(error, "start", 0)]
        place = Place(name, before.count(b"\n") + 1, len(before) - before.rfind(b"\n"))
        raise InputError("read.undecodable", place, encoding=encoding).suggest(
            "read.encoding-fix"
        ) from None


def _detect(data: bytes, name: str, warn: Callable[[Message], None]) -> str:
    match = from_bytes(data, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise InputError("read.no-encoding", Place(name)).suggest("read.encoding-fix")
    if match.encoding == "gb18030":
        warn(Message("read.gbk", Place(name)))
    return str(match)


def decode_names(
    names: list[bytes],
    place: str,
    encoding: str | None,
    warn: Callable[[Message], None],
    doubts_utf8: bool,
) -> list[str]:
    """Names that share one encoding. An `encoding` of 16 or 32 bits is meant for the files."""
    if names and (not encoding or _decode_as(b"/\0\0\0", encoding, place) != "/\0\0\0"):
        match = from_bytes(b"\n".join(names), cp_isolation=_NAME_ENCODINGS).best()
        encoding = match.encoding if match else _NAME_ENCODINGS[-1]
        if doubts_utf8 or encoding != "utf_8":
            warn(Message("class.names-in", Place(place), encoding=encoding))
    return [name.decode(encoding or "", "replace") for name in names]


def decode_exactly(
    data: bytes, name: str, encoding: str | None, warn: Callable[[Message], None]
) -> str:
    if data.startswith(_ARRAY_FILES):
        raise _binary(data, name)
    text = _decode_as(data, encoding, name) if encoding else _detect(data, name, warn)
    if "\0" in text:
        raise _binary(data, name)
    return text.lstrip("\ufeff").rstrip("\x1a")


def decode(data: bytes, name: str, encoding: str | None, warn: Callable[[Message], None]) -> str:
    """With every kind of line ending as a line feed."""
    text = decode_exactly(data, name, encoding, warn)
    return re.sub("\r+\n|\r", "\n", text) if "\r" in text else text
