"""Where a result goes and in which format. A file is written whole or not at all."""

import errno
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

from attncalc.cli import streams
from attncalc.document import Document
from attncalc.locales import language
from attncalc.messages import InputError
from attncalc.render.charset import Charset

SUFFIXES = {
    "table": (".txt",),
    "json": (".json",),
    "markdown": (".md", ".markdown"),
    "latex": (".tex",),
    "html": (".html", ".htm"),
    "svg": (".svg",),
    "csv": (".csv",),
    "npy": (".npy",),
    "npz": (".npz",),
}
_MOST_LINKS = 40
_UNSEEN = "[\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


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
    write_file(path, lambda stream: stream.write(text.encode(errors="backslashreplace")), inputs)


def refuse_input(path: Path, inputs: Iterable[Path]) -> None:
    for source in inputs:
        with suppress(OSError):
            if path.is_file() and path.samefile(source):
                raise InputError("cli.over-input", path=path)


def rendered(document: Document, format_name: str) -> str:
    """For a file, or for a pipe in any format but the terminal's."""
    if format_name == "table":
        from attncalc.render import table

        charset = Charset("utf-8", streams.plain.get(), chinese=language.get() == "zh")
        return table.render(document, charset, width=100)
    module = import_module(f"attncalc.render.{format_name}")
    text = str(module.render(document))
    if not streams.plain.get() or format_name == "latex":
        return text
    if format_name == "csv":
        charset = Charset("utf-8", ascii_only=True, chinese=language.get() == "zh")
        return "\n".join(map(charset.text, text.split("\n")))
    return text.encode("ascii", "xmlcharrefreplace").decode()


def show(document: Document) -> None:
    from rich.console import Console

    from attncalc.render import table

    screen = Console()
    colours: Any = (
        None if os.environ.get("NO_COLOR") or screen.legacy_windows else screen.color_system
    )
    streams.write(
        table.render(document, streams.charset_of(sys.stdout), screen.width or 80, colours)
    )


class Destination:
    def __init__(
        self, format_name: str | None, as_json: bool, output: str | None, arrays: bool = False
    ) -> None:
        """With `arrays`, the command can also write .npy and .npz."""
        if as_json and format_name not in (None, "json"):
            raise InputError("cli.two-formats", first="--json", second=f"--format {format_name}")
        asked = "json" if as_json else format_name
        self.path = None if output in (None, "-") else Path(output or "")
        self.inputs: list[Path] = []
        suffix = self.path.suffix.lower() if self.path else ""
        known = {s: f for f, own in SUFFIXES.items() for s in own if arrays or f[:2] != "np"}
        implied = known.get(suffix)
        if asked and implied and asked != implied and implied != "table":
            raise InputError(
                "cli.two-formats", first=f"--format {asked}", second=f"--output {output}"
            )
        self.format = asked or implied or "table"
        self._unknown_suffix = None if asked or implied or not suffix else ", ".join(known)

    def protect(self, inputs: list[Path]) -> None:
        """Call this once the inputs are read, before any long work."""
        self.inputs = inputs
        if self.path:
            refuse_input(self.path, inputs)
            if self._unknown_suffix:
                error = InputError("cli.suffix", suffix=self.path.suffix)
                raise error.suggest("read.choices", names=self._unknown_suffix)

    @property
    def is_screen(self) -> bool:
        return self.format == "table" and self.path is None

    def _text(self, text: str) -> None:
        if self.path:
            write_text(self.path, text, self.inputs)
        else:
            streams.write(text.encode(errors="backslashreplace"))

    def document(self, document: Document) -> None:
        if self.is_screen:
            show(document)
            return
        text = rendered(document, self.format)
        # Excel reads a CSV file as UTF-8 only if it starts with this mark.
        marked = self.format == "csv" and self.path and not text.isascii()
        self._text("\ufeff" + text if marked else text)

    def json(self, content: Mapping[str, Any]) -> None:
        import json

        narrow = streams.plain.get() or (
            not self.path and streams.charset_of(sys.stdout).ascii_only
        )
        text = json.dumps(content, ensure_ascii=narrow, allow_nan=False)
        if not text.isascii():
            text = re.sub(_UNSEEN, lambda match: f"\\u{ord(match[0]):04x}", text)
        self._text(text + "\n")

    def arrays(self, write: Callable[[BinaryIO], object]) -> None:
        assert self.path is not None  # only a suffix chooses these formats
        write_file(self.path, write, self.inputs)
