"""Find out how a file's bytes spell its text."""

import codecs
import re
from pathlib import Path
from typing import BinaryIO

from attncalc.messages import InputError, Message, Place
from attncalc.reading import limits
from attncalc.text import size_text

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ARRAY_FILES = (b"\x93NUMPY", b"PK\x03\x04")
_CHUNK = 1 << 20
# A run of one alphabet in everyday use: Latin, Greek, Cyrillic, Armenian, Hebrew or Arabic.
_ONE_ALPHABET = (
    "[\xa0-\u017f\u0218-\u021b]+|[\u0386-\u03ce]+|[\u0400-\u045f]+"
    "|[\u0531-\u0587]+|[\u05d0-\u05ea]+|[\u060c-\u06d2]+"
)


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
        if b"\0" * 8 in chunk:  # no encoding of text has these, so an endless device stops here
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
            return read_stream(stream, str(path))
    except OSError as error:
        raise file_error(error, path, place) from None


def _binary(data: bytes, name: str) -> InputError:
    error = InputError("read.binary", Place(name))
    return error.suggest("read.binary-fix") if data.startswith(_ARRAY_FILES) else error


def _gbk_that_passes_for_utf8(data: bytes, text: str) -> bool:
    """学习 in GBK is valid UTF-8 too, but reads as ѧϰ: letters that no language puts together."""
    runs = re.findall("[^\x00-\x7f]+", text)
    if any(max(run) > "\u07ff" for run in runs):
        return False
    letters = [re.sub("[\xa0-\xbf×÷]", "", run) for run in runs]
    if not re.search("[A-Za-z][^\x00-\x7f]|[^\x00-\x7f][A-Za-z]", text) and max(map(len, runs)) < 3:
        letters = ["".join(letters)]  # short words that stand alone should share an alphabet too
    if all(re.fullmatch(_ONE_ALPHABET, run) for run in letters if run):
        return False
    try:
        data.decode("gb2312")
    except UnicodeDecodeError:
        return False
    return True


def _as_gbk(data: bytes) -> str | None:
    """Western text often decodes as GBK too, into lone ideographs that swallow a letter."""
    try:
        text = data.decode("gb18030")
    except UnicodeDecodeError:
        return None
    runs = re.findall("([A-Za-z]?)([^\x00-\x7f]+)([A-Za-z]?)", text)
    doubtful = sum(
        len(run) == 1 and bool(before or after or run.encode("gb18030")[-1] < 0x80)
        for before, run, after in runs
    )
    return text if doubtful * 2 <= len(runs) else None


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


def _detect(data: bytes, name: str, warnings: list[Message]) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return _decode_as(data, encoding, name)
    if data.startswith(_ARRAY_FILES) or b"\0" in data:
        start = data[:400]
        for zeros, others, encoding in ((1, 0, "utf-16-le"), (0, 1, "utf-16-be")):
            if start[zeros::2].count(0) > len(start) / 4 > 5 * start[others::2].count(0):
                return _decode_as(data, encoding, name)
        raise _binary(data, name)
    try:
        text = data.decode("utf-8")
        if text.isascii() or not _gbk_that_passes_for_utf8(data, text):
            return text
        chinese: str | None = data.decode("gb18030")
    except UnicodeDecodeError:
        if len(re.findall(rb"[\x01-\x08\x0e-\x1a]", data[:4096])) * 50 > len(data[:4096]):
            raise _binary(data, name) from None
        chinese = _as_gbk(data)
    if chinese is None:
        return _decode_as(data, "utf-8", name)
    warnings.append(Message("read.gbk", Place(name)))
    return chinese


def decode(data: bytes, name: str, encoding: str | None, warnings: list[Message]) -> str:
    text = _decode_as(data, encoding, name) if encoding else _detect(data, name, warnings)
    if "\0" in text:
        raise _binary(data, name)
    if "\r" in text:
        text = re.sub("\r+\n|\r", "\n", text)
    return text.lstrip("\ufeff").rstrip("\x1a")
