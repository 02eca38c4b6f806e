"""What the parts of the reader share while they read one problem."""

from pathlib import Path

from attncalc.messages import Message, Place
from attncalc.reading.decoding import decode, read_file
from attncalc.reading.json_tree import NotJson, parse_json
from attncalc.reading.tree import Node


class Context:
    def __init__(self, encoding: str | None = None, batch: int | None = None) -> None:
        self.encoding = encoding
        self.batch = batch
        self.batch_size = 1  # of the inputs met so far
        self.folder = Path()  # where `{file: ...}` starts from
        self.files: list[Path] = []  # everything read, which no output may replace
        self.warnings: list[Message] = []
        self.spellings: dict[float, str] = {}

    def warn(self, key: str, node: Node, /, **arguments: object) -> None:
        message = Message(key, node.place, **arguments)
        if not any((old.key, old.place) == (key, message.place) for old in self.warnings):
            self.warnings.append(message)

    def text_of(self, path: Path, place: Place | None = None) -> str:
        self.files.append(path)
        return decode(read_file(path, place), str(path), self.encoding, self.warnings)

    def tree_of_file(self, path: Path) -> Node:
        self.folder = path.parent
        return parse_text(self.text_of(path), str(path))

    def tree_of_bytes(self, data: bytes, name: str) -> Node:
        return parse_text(decode(data, name, self.encoding, self.warnings), name)


def _without_fence(text: str) -> str:
    """A file copied from Markdown may still stand between its lines of backticks."""
    if not text[:100].lstrip().startswith("```") or not text[-100:].rstrip().endswith("```"):
        return text
    before, _, inside = text.rstrip().removesuffix("```").partition("```")
    return before + "\n" + inside.partition("\n")[2]


def parse_text(text: str, name: str) -> Node:
    text = _without_fence(text)
    try:
        return parse_json(text, name)
    except NotJson:
        from attncalc.reading.yaml_tree import parse_yaml

        return parse_yaml(text, name)
