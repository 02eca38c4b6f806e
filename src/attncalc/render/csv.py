"""CSV: each table under its name, with an empty row between tables."""

import csv
import io
import re

from attncalc.document import Cell, Document, Matrix, Table
from attncalc.render.medium import Medium
from attncalc.text import visible

_IN_PLACE_OF = {"hidden": "-inf", "zero": "0", "blank": ""}


def _text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a label as a formula."""
    text = visible(text)
    return f"'{text}" if re.match(r"\s*[-=+@＝＋－＠]", text) else text


def _cell(cell: Cell) -> str:
    text = _IN_PLACE_OF.get(cell.role, "-inf" if cell.text == "-∞" else cell.text)
    return text if text[-1:].isdigit() else _text(text)


def render(document: Document, medium: Medium) -> str:
    tables = []
    for block in document.blocks:
        if isinstance(block, Matrix):
            lines = zip(block.row_labels, block.cells, strict=True)
            rows = [[_text(label), *map(_cell, cells)] for label, cells in lines]
            tables.append([[_text(block.name)], ["", *map(_text, block.column_labels)], *rows])
        elif isinstance(block, Table):
            rows = [list(map(_text, row)) for row in (block.header, *block.rows)]
            tables.append([[_text(block.name)], *rows])
    stream = io.StringIO()
    rows = [row for table in tables for row in ([], *table)][1:]
    csv.writer(stream, lineterminator="\n").writerows(rows)
    if not medium.ascii_only:
        return stream.getvalue()
    charset = Medium(ascii_only=True).charset(document.language)
    return "\n".join(map(charset.text, stream.getvalue().split("\n")))
