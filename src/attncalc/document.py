"""What there is to say, with no markup of any format."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from attncalc.messages import Progress
from attncalc.text import Line, words

Tone = Literal["plain", "note", "good", "follow", "bad"]
# A hidden score is -inf and its weight is zero; a gap stands for what a shortened matrix omits.
CellRole = Literal["", "hidden", "zero", "wrong", "follow", "blank", "gap", "total"]


class Heading(NamedTuple):
    level: int  # 1 is the document's title
    line: Line
    formula: Line = ()
    detail: str = ""


class Paragraph(NamedTuple):
    line: Line
    tone: Tone = "plain"


class Equation(NamedTuple):
    line: Line


class Cell(NamedTuple):
    text: str
    role: CellRole = ""
    heat: float | None = None  # from 0 to 1
    working: Line = ()


class Matrix(NamedTuple):
    name: str  # its heading says this too; it is for formats that keep nothing but matrices
    row_labels: list[str]
    column_labels: list[str]
    cells: list[list[Cell]]
    queries: Literal["rows", "columns"] | None = None  # for attention weights: who is looking


class Table(NamedTuple):
    name: str
    header: list[str]
    rows: list[list[str]]
    numeric: tuple[int, ...] = ()  # the columns to align right


Block = Heading | Paragraph | Equation | Matrix | Table


class Document(NamedTuple):
    title: str
    language: str
    blocks: list[Block]


def titled(title: str, description: str = "", level: int = 1) -> list[Block]:
    blocks: list[Block] = [Heading(level, words(" ".join(title.split())))] if title else []
    paragraphs = (" ".join(text.split()) for text in description.split("\n\n"))
    return blocks + [Paragraph(words(text)) for text in paragraphs if text]


class Output(NamedTuple):
    """What a command gives, in each form that a format may ask for."""

    document: Callable[[Progress], Document]
    json: Callable[[], Mapping[str, Any]] = dict
    result: Callable[[], Any] = list  # an array
    steps: Callable[[], Mapping[str, Any]] = dict  # arrays by step id
