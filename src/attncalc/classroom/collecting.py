"""The files that a class handed in, from a folder or a zip. Nothing is unpacked to disk."""

import io
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from attncalc.messages import InputError, Place
from attncalc.reading import limits
from attncalc.reading.syntax.decoding import decode, file_error, read_file
from attncalc.text import size_text

_UTF8_NAME = 0x800  # a flag of a zip's entry
_ENCRYPTED = 0x1


class HandedIn(NamedTuple):
    name: str  # within the folder or zip, with / between its parts
    place: str  # for messages
    read: Callable[[], bytes]
    path: Path | None = None  # None inside a zip

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()


def is_zip(path: str) -> bool:
    return path.lower().endswith(".zip")


def _raise(error: InputError) -> bytes:
    raise error


def _name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & _UTF8_NAME and not name.isascii():
        with suppress(InputError, UnicodeError):  # zipfile took the bytes for code page 437
            name = decode(name.encode("cp437"), name, None, lambda warning: None)
    return name.replace("\\", "/")


class Collector:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._count = self._unpacked = 0

    def _counted(self, files: int) -> None:
        if self._count + files > limits.SUBMISSIONS:
            raise InputError("class.too-many", Place(str(self.root)), limit=limits.SUBMISSIONS)
        self._count += files

    def _unpack(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo, place: str) -> bytes:
        if entry.file_size > limits.ZIPPED_FILE_BYTES:
            raise InputError(
                "class.too-large", Place(place), limit=size_text(limits.ZIPPED_FILE_BYTES)
            )
        self._unpacked += entry.file_size
        if self._unpacked > limits.ZIPPED_BYTES:
            raise InputError(
                "class.zip-too-large", Place(place), limit=size_text(limits.ZIPPED_BYTES)
            )
        # The other methods unpack all at once, whatever size the entry claims.
        is_plain = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if entry.flag_bits & _ENCRYPTED or not is_plain:
            raise InputError("class.locked", Place(place))
        try:
            with archive.open(entry) as stream:
                return stream.read(entry.file_size + 1)
        except Exception as error:  # a damaged entry raises errors of many kinds
            raise InputError("class.bad-zip", Place(place), cause=error) from None

    def _in_zip(self, file: HandedIn) -> list[HandedIn]:
        try:
            archive = zipfile.ZipFile(file.path or io.BytesIO(file.read()))
        except FileNotFoundError as error:
            raise file_error(error, file.place) from None
        except InputError:
            raise
        except Exception as error:
            raise InputError("class.bad-zip", Place(file.place), cause=error) from None
        self._counted(len(archive.filelist))
        names = [(_name(entry), entry) for entry in archive.filelist]
        return [
            HandedIn(
                f"{file.name}/{name}" if file.name else name,
                place := f"{file.place}/{name}",
                partial(self._unpack, archive, entry, place),
            )
            for name, entry in names
            if not name.endswith("/")
        ]

    def _on_disk(self, path: Path, error: OSError | None = None) -> HandedIn:
        read: Callable[[], bytes] = partial(read_file, path)
        if error:
            read = partial(_raise, file_error(error, path))
        elif os.path.exists(path) and not path.is_file():  # noqa: PTH110 (a pipe would never end)
            read = partial(_raise, InputError("class.not-a-file", Place(str(path))))
        return HandedIn(path.relative_to(self.root).as_posix(), str(path), read, path)

    def _in_folder(self, deep: bool) -> Iterator[HandedIn]:
        failures: list[OSError] = []
        for parent, folders, names in os.walk(self.root, onerror=failures.append):
            shut = [n for n in folders if not deep or n[0] == "." or Path(parent, n).is_symlink()]
            folders[:] = [name for name in folders if name not in shut]
            self._counted(len(names) + len(folders))
            yield from (self._on_disk(Path(parent, name)) for name in names + shut)
        for error in failures:
            if Path(error.filename) == self.root:
                raise file_error(error, self.root)
            yield self._on_disk(Path(error.filename), error)

    def _opened(self, file: HandedIn) -> list[HandedIn]:
        """A student's own zip is opened too, but no zip within that."""
        try:
            return (is_zip(file.name) and self._in_zip(file)) or [file]
        except InputError as error:
            return [file._replace(read=partial(_raise, error))]

    def files(self, deep: bool) -> list[HandedIn]:
        if self.root.is_dir():
            found = list(self._in_folder(deep))
        elif is_zip(self.root.name):
            found = self._in_zip(HandedIn("", str(self.root), bytes, self.root))
        else:
            found = [self._on_disk(self.root)._replace(name=self.root.name)]
        opened = (inner for file in found for inner in (self._opened(file) if deep else [file]))
        return sorted(opened, key=lambda file: file.name)
