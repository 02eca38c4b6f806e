"""Rows of a spreadsheet, saved as CSV or pasted, with their titles, header and labels."""

import csv
import re
from typing import NamedTuple

from attncalc.reading.numbers import DIGITS, NotANumber, narrow, parse_number
from attncalc.reading.tree import Items, Node, Scalar

_LABEL_HEADINGS = {
    *("", "#", "token", "tokens", "token id", "word", "label", "name", "id", "idx", "index"),
    *("unnamed: 0", "词", "词元", "序号", "编号"),
}
_FAILED_NUMBER = r"(?i)[-+.\d?].+|[-+\d?]|nan|n/?a|null|none|true|false|#[a-z/0]+[!?]?|"
_GROUPED = r"[-+]?[1-9]\d{0,2},\d{3}"

Row = list[Scalar]


class Sheet(NamedTuple):
    cells: Node
    labels: tuple[str, ...] = ()
    header: tuple[str, ...] = ()


def _is_word(text: str) -> bool:
    """A label or heading, as opposed to a number or a failed attempt at one."""
    if re.fullmatch(_FAILED_NUMBER, narrow(text), re.DOTALL):
        return False
    try:
        parse_number(text)
    except (NotANumber, OverflowError):
        return True
    return text.lower() in ("e", "pi")


def _is_plain_number(text: str) -> bool:
    return bool(re.fullmatch(rf"[-+]?{DIGITS}", narrow(text).replace(",", ".")))


def _delimiter(text: str) -> str | None:
    """Judged by the last rows, as a title may hold any punctuation. None is white space."""
    lines = [re.sub(r'"[^"]*"', "0", line.strip(" ")) for line in text.rsplit("\n", 40)]
    lines = [line for line in lines if re.search(r"\d", line)][-2:]
    for delimiter in ("\t", ";", ",", "|"):
        if lines and delimiter in lines[-1].strip():
            return delimiter
    return None


def _split(node: Node, text: str, start: int | None, delimiter: str | None) -> list[Row]:
    rows = []
    for line in re.finditer(r"[^\n]+", text):
        if delimiter is None:
            pieces = re.findall(r"(?:[^\s/*]|[ ]*[/*][ ]*(?=[\d(√s]))+|\S+", line[0])
        else:
            if re.search(rf'(?:^|{re.escape(delimiter)})"[^"]+$', line[0]):
                raise node.error("matrix.broken-quote")
            try:
                pieces = next(csv.reader([line[0]], delimiter=delimiter, skipinitialspace=True))
            except csv.Error:
                pieces = line[0].split(delimiter)
        row, position = [], line.start()
        for piece in map(str.strip, pieces):
            position = max(position, text.find(piece, position, line.end()))
            at = node.start if start is None else start + position
            row.append(Scalar(node.source, at, at + len(piece), piece, "cell"))
            position += len(piece)
        if any(cell.text for cell in row) and not re.fullmatch(r"[\s|:-]*\|[\s|:-]*", line[0]):
            rows.append(row)
    return rows


def _without_empty_edges(rows: list[Row]) -> list[Row]:
    while all(row and not row[0].text for row in rows):
        rows = [row[1:] for row in rows]
    width = max(max(i for i, cell in enumerate(row) if cell.text) for row in rows) + 1
    return [row[:width] for row in rows]


def _with_decimal_points(rows: list[Row], delimiter: str | None) -> None:
    cells = [cell for row in rows for cell in row]
    commas = [cell for cell in cells if "," in cell.text and _is_plain_number(cell.text)]
    if not commas:
        return
    mixed = any("." in cell.text for cell in cells)
    if mixed or (delimiter != ";" and all(re.fullmatch(_GROUPED, c.text) for c in commas)):
        raise commas[0].error("matrix.thousands", text=commas[0].text)
    for cell in commas:
        cell.text = cell.text.replace(",", ".")


def _is_counting(texts: list[str], *starts: int) -> bool:
    return any(texts == [str(start + n) for n in range(len(texts))] for start in starts)


def _all_have_points(rows: list[Row]) -> bool:
    return all(re.search(r"[.,]|\de", cell.text) for row in rows for cell in row)


def _has_header(rows: list[Row]) -> bool:
    first = [cell.text for cell in rows[0]]
    if len(rows) == 1:
        return False
    if factor := re.search(r"\S*[\d)] *[*×]$", " ".join(first)):
        raise rows[0][0].error("matrix.leftover", text=factor[0])
    # pandas numbers its columns, which makes a header look like a row.
    if len(first) > 1 and _is_counting(first[1:], 0, 1) and not _is_plain_number(first[0]):
        named = first[0].lower() in _LABEL_HEADINGS
        if not first[0] or (named and first[1] == "0"):
            return True
        if named or (len(first) > 2 and _all_have_points([row[1:] for row in rows[1:]])):
            raise rows[0][0].error("matrix.header-or-row")
    if len(first) > 1 and _is_counting(first, 0) and _all_have_points(rows[1:]):
        raise rows[0][0].error("matrix.header-or-row")
    words = sum(_is_word(text) for text in first)
    return words > 0 and not any(map(_is_plain_number, first[1:])) and not _has_values(first)


def _has_labels(rows: list[Row], heading: Row) -> bool:
    column, width = [row[0].text for row in rows], len(rows[0])
    if width == 1:
        return False
    if sum(map(_is_word, column)) * 2 > len(rows):
        return True
    if len(heading) == width and heading[0].text.lower() in _LABEL_HEADINGS:
        return True
    if len(heading) > 1 and len(rows) > 1 and _is_counting(column, 0, 1):
        if len(heading) == width - 1:  # R writes no heading over its row names
            return True
        if _all_have_points([row[1:] for row in rows]):
            raise rows[0][0].error("matrix.labels-or-numbers")
    return False


def _has_values(texts: list[str]) -> bool:
    """Whether a row is a label followed by numbers, blanks or slips of the finger."""
    return len(texts) > 1 and not any(map(_is_word, texts[1:])) and any(texts[1:])


def _matlab_rows(node: Node, text: str) -> str:
    """`1 2; 3 4` has rows between its semicolons, where a spreadsheet has cells."""
    if ";" not in text or "\t" in text.strip():
        return text
    pieces = [piece.strip() for piece in re.split("[;\n]", text) if piece.strip()]
    if all(re.match(r"[-+.\d]\S*,? +[-+.\d]", piece) for piece in pieces):
        return text.replace(";", "\n")
    if "\n" not in text.strip():
        raise node.error("matrix.semicolons")
    return text


def read_sheet(
    node: Node,
    text: str,
    start: int | None,
    *,
    pasted: bool = False,
    header: bool | None = None,
    labels: bool | None = None,
) -> Sheet:
    """`header` and `labels` are found out when they are None."""
    if not re.search(r"[\t,;]", text.strip().rpartition("\n")[2]):
        text = (
            text.translate({ord("，"): ",", ord("；"): ";"})
            if re.search(r"\d[，；]", text)
            else text
        )
    if pasted:
        text = _matlab_rows(node, text)
        text = re.sub(r"\A\s*\w+ *=", lambda name: re.sub(".", " ", name[0]), text)
    if declared := re.match(r"sep=(.)\n", text):
        delimiter: str | None = declared[1]
        text = " " * 5 + text[5:]
    else:
        delimiter = _delimiter(text)
    rows = _split(node, text, start, delimiter)
    if not rows:
        raise node.error("matrix.empty")
    rows = _without_empty_edges(rows)

    heading: Row = []
    if header:
        while len(rows) > 2 and sum(bool(cell.text) for cell in rows[0]) == 1 < len(rows[-1]):
            rows.pop(0)
        heading = rows.pop(0)
    while header is None and _has_header(rows):
        heading = rows.pop(0)
    if not rows:
        raise node.error("matrix.empty")
    names: tuple[str, ...] = ()
    for again in (False, True):  # an index may stand before the tokens
        if _has_labels(rows, [] if again else heading) if labels is None else labels and not again:
            names, rows = tuple(row[0].text for row in rows), [row[1:] or row for row in rows]
        if not names or not _is_counting(list(names), 0, 1):
            break
    if delimiter and sum(bool(cell.text) for cell in heading) > len(rows[0]) + 2 * bool(names):
        raise heading[0].error("matrix.header-width", header=len(heading), row=len(rows[0]))
    for cell in (cell for row in rows for cell in row if cell.text[:1] == "("):
        if re.fullmatch(r"\([\d.,]+\)", cell.text):  # an accountant's minus
            raise cell.error("matrix.accounting", text=cell.text)
    _with_decimal_points(rows, delimiter)

    width = len(rows[0])
    headings = tuple(cell.text for cell in heading[-width:]) if len(heading) >= width else ()
    lines: list[Node] = [Items(node.source, r[0].start, r[-1].end, list(r)) for r in rows]
    cells = lines[0] if pasted and len(lines) == 1 else Items(node.source, node.start, 0, lines)
    if names == tuple(map(str, range(len(names)))):
        names = ()  # the index that pandas writes
    return Sheet(cells, names, headings if all(headings) else ())
