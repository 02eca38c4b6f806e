"""A worksheet from `quiz`, in Markdown or CSV, read back once it has been filled in."""

import html
import re
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

from attncalc.locales import catalogue
from attncalc.messages import InputError
from attncalc.reading.context import Context
from attncalc.reading.matrices import cells
from attncalc.reading.matrices.cells import Row
from attncalc.reading.matrices.reader import MatrixReader
from attncalc.reading.syntax.tree import Entries, Items, Labelled, Node, Scalar, Source

_DATE = (
    r"\d{1,4}([-/])\d{1,2}\1\d{2,4}|\d{4}([-/])\d\d?\2\d\d?|\d+-[A-Za-z]{3}|[A-Za-z]{3}-\d+|.*月.*"
)
_BLANKS = ("", "?", "？")


class Worksheet(Entries):
    """Its title, student and answers, under the keys of a file of answers."""

    __slots__ = ("givens",)
    givens: list[Node]  # the matrices of the question


class _Table(NamedTuple):
    name: Scalar
    header: Row
    rows: list[Row]


def _in_any_language(key: str) -> str:
    return "|".join(map(re.escape, catalogue("quiz")[key]))


def _markdown_cell(source: Source, start: int, raw: str) -> Scalar:
    text = re.sub(r"\\([^\w\s]|_)", r"\1", html.unescape(re.sub("</?span>", "", raw)))
    start += len(raw) - len(raw.lstrip())
    return Scalar(source, start, start, text.strip("_ \t\xa0\u3000"), "cell")


def _markdown_row(source: Source, line: re.Match[str]) -> Row:
    text = cells.without_emphasis(line[0])
    if not text.lstrip().startswith("|"):
        return [_markdown_cell(source, line.start(), line[0].lstrip("# "))]
    pieces = re.finditer(r"\|((?:\\.|[^|\\])*)", text.rstrip().removesuffix("|"))
    return [_markdown_cell(source, line.start() + p.start(1), p[1]) for p in pieces]


def _rows(source: Source, delimiter: str) -> list[Row]:
    """Without the empty ones, which people add and remove."""
    if delimiter != "|":
        return cells.without_empty_edges(cells.split(Node(source), source.text, 0, delimiter))
    lines = re.finditer(r"(?m)^(?![ \t|:-]*$).+", source.text)
    return [_markdown_row(source, line) for line in lines]


def _has_numbers(row: Row) -> bool:
    return any(cell.text for cell in row[1:])


def _tables(rows: list[Row]) -> Iterator[_Table]:
    """A table starts at a header with an empty corner, under a line that only names it."""
    starts = [
        index
        for index, (above, row) in enumerate(pairwise(rows))
        if not _has_numbers(above) and not row[0].text and _has_numbers(row[:2])
    ]
    for start, stop in pairwise([*starts, len(rows)]):
        (name, *_), header, *body = (
            rows[start:stop] if stop > start + 1 else rows[start : start + 2]
        )
        header = [header[0], *takewhile(lambda cell: cell.text, header[1:])]
        yield _Table(name, header, [row for row in body if row[0].text and _has_numbers(row)])


def _as_meant(cell: Scalar, delimiter: str, context: Context) -> str:
    """A cell that is no number costs only its own share of a point."""
    text = cell.text
    if text.lower() in ("#name?", "=-inf"):  # what a spreadsheet makes of -inf
        context.warn("class.minus-inf", cell, text=text)
        return "-inf"
    if delimiter == ";" and re.fullmatch(r"-?[\d.]+,\d+", text):
        text = text.replace(".", "")
    if delimiter == ";" or re.fullmatch(r"[-+−]?(0,\d+|\d+,(\d\d?|\d{4,}))", text):
        text = text.replace(",", ".")  # it cannot be a thousands separator
    if text in _BLANKS:
        return "?"
    if re.fullmatch(_DATE, text):
        context.warn("class.date", cell, text=text)
        return "?"
    try:
        MatrixReader(context, "", "answers").cell(_key(cell, text))
    except InputError:
        context.warn("class.not-a-number", cell, text=cell.text[:40])
        return "?"
    return text


def _matrix(table: _Table, delimiter: str, context: Context) -> Labelled:
    width, source, rows = len(table.header), table.name.source, list[Node]()
    for row in table.rows:
        if any(cell.text for cell in row[width : width + 1]):
            raise row[width].error("class.long-row", count=width - 1)
        read: list[Node] = [
            _key(cell, _as_meant(cell, delimiter, context)) for cell in row[1:width]
        ]
        read += [_key(row[0], "?")] * (width - len(row))
        rows.append(Items(source, row[0].start, row[0].start, read))
    matrix = Labelled(source, table.header[0].start, table.header[0].start, rows)
    matrix.rows = [row[0].text for row in table.rows]
    matrix.columns = [cell.text for cell in table.header[1:]]
    return matrix


def _key(near: Node, text: str) -> Scalar:
    return Scalar(near.source, near.start, near.start, text, "cell")


def _step_id(name: Scalar) -> Scalar:
    """It ends a Markdown heading, as in `(2 × 2, scores)`."""
    found = re.search(r", ([\w.]+)\)$", name.text)
    return _key(name, found[1]) if found else name


def _student(lines: list[Row]) -> Iterator[tuple[Scalar, Node]]:
    for key, label in (("name", "student-name"), ("id", "student-id")):
        for row in lines:
            line = " ".join(cell.text for cell in row)
            if found := re.fullmatch(rf"(?:{_in_any_language(label)})(?:[:：]| |$)(.*)", line):
                yield _key(row[0], key), _key(row[0], found[1].strip("_ *"))
                break


def read_worksheet(text: str, name: str, context: Context) -> Worksheet | None:
    """None if the text is no worksheet."""
    heading = _in_any_language("your-answers")
    marker = re.search(rf'(?m)^(## |[,;\t"]{{0,40}})(?:{heading})[,;\t "]*$', text)
    corner = marker and re.compile(r'(?m)^(?:"")?([,;\t]|\|(?= *\|))').search(text, marker.end())
    if not marker or not corner or (marker[1] == "## ") != (corner[1] == "|"):
        return None
    source, delimiter = Source(name, text), corner[1]
    lines = _rows(source, delimiter)
    tables = list(_tables(lines))
    answers: list[tuple[Scalar, Node]] = [
        (_step_id(table.name), _matrix(table, delimiter, context))
        for table in tables
        if table.name.start > marker.start()
    ]
    top = Node(source, marker.start())
    pairs: list[tuple[Scalar, Node]] = [
        (_key(top, "title"), lines[0][0]),
        (_key(top, "student"), Entries(source, 0, 0, list(_student(lines[:4])))),
        (_key(top, "answers"), Entries(source, top.start, top.start, answers)),
    ]
    sheet = Worksheet(source, 0, 0, pairs)
    sheet.givens = [_matrix(t, delimiter, context) for t in tables if t.name.start < marker.start()]
    return sheet
