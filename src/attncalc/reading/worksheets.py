"""A worksheet from `quiz`, in Markdown or CSV, read back once it has been filled in."""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from attncalc.locales import catalogue
from attncalc.reading.context import Context
from attncalc.reading.matrices import cells
from attncalc.reading.matrices.cells import Row
from attncalc.reading.syntax.tree import Entries, Items, Node, Scalar, Source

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


def _rows(source: Source, delimiter: str) -> Iterator[Row]:
    """An empty line gives an empty row."""
    for line in re.finditer(r"(?m)^.*$", source.text):
        if delimiter != "|":
            yield next(
                iter(cells.split(Node(source, line.start()), line[0], line.start(), delimiter)), []
            )
        elif not re.fullmatch(r"[\s|:]*-[\s|:-]*", line[0]):
            yield _markdown_row(source, line) if line[0].strip() else []


def _parts(rows: Iterator[Row]) -> Iterator[_Table | Row]:
    """A table starts at a header with an empty corner, and the line before that names it."""
    table: _Table | None = None
    name: Scalar | None = None
    for row in rows:
        if name and row and not row[0].text and any(cell.text for cell in row) and not table:
            while not row[-1].text:
                row.pop()
            yield (table := _Table(name, row, []))
        elif table and row and row[0].text:
            table.rows.append(row)
        elif not row:
            table = None
        elif row[0].text:
            name = row[0]
            yield row


def _matrix(table: _Table, delimiter: str, context: Context) -> Node:
    width, source = len(table.header), table.name.source
    rows = []
    for row in table.rows:
        if any(cell.text for cell in row[width : width + 1]):
            raise row[width].error("class.long-row", count=width - 1)
        rows.append([*row[1:width], *(_key(row[0], "") for _ in range(width - len(row)))])
    for cell in (cell for row in rows for cell in row):
        if re.fullmatch(_DATE, cell.text):
            raise cell.error("class.date", text=cell.text)
        if cell.text.lower() in ("#name?", "=-inf"):  # what a spreadsheet makes of -inf
            context.warn("class.minus-inf", cell, text=cell.text)
            cell.text = "-inf"
        if cell.text in _BLANKS:
            cell.text = "?"
        elif re.fullmatch(r"[-+−]?(0,\d+|\d+,(\d\d?|\d{4,}))", cell.text) or delimiter == ";":
            cell.text = cell.text.replace(",", ".")  # it cannot be a thousands separator
    start = table.header[0].start
    return Items(
        source, start, start, [Items(source, r[0].start, r[0].start, list(r)) for r in rows]
    )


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
    marker = re.search(rf'(?m)^(## |"?)(?:{heading})"?[,;\t ]*$', text)
    corner = marker and re.compile(r'(?m)^(?:"")?([,;\t]|\|(?= *\|))').search(text, marker.end())
    if not marker or not corner or (marker[1] == "## ") != (corner[1] == "|"):
        return None
    source, delimiter = Source(name, text), corner[1]
    parts = list(_parts(_rows(source, delimiter)))
    lines = [part for part in parts if not isinstance(part, _Table)]
    tables = [part for part in parts if isinstance(part, _Table) and part.rows]
    answers = [
        (_step_id(table.name), _matrix(table, delimiter, context))
        for table in tables
        if table.name.start > marker.start()
    ]
    top = Node(source, marker.start())
    pairs: list[tuple[Scalar, Node]] = [
        (_key(top, "title"), lines[0][0]),
        (_key(top, "student"), Entries(source, 0, 0, list(_student(lines)))),
        (_key(top, "answers"), Entries(source, top.start, top.start, answers)),
    ]
    sheet = Worksheet(source, 0, 0, pairs)
    sheet.givens = [_matrix(t, delimiter, context) for t in tables if t.name.start < marker.start()]
    return sheet
