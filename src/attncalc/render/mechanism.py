"""Every step in one picture. A product stands where its factors' row and column meet."""

from typing import NamedTuple

from attncalc.document import Cell, Document, Heading, Matrix, Source
from attncalc.locales import Language
from attncalc.messages import InputError
from attncalc.render.drawing import SOFT, Picture, extent, fill, formula, framed, plain
from attncalc.render.medium import Medium
from attncalc.text import as_text

_MOST_CELLS = 3000
_HEIGHT = 24  # of a cell
_CAPTION = 42  # the room under a matrix
_GAP = 14
_END = 'text-anchor="end"'
_MARKED = "#e8890c"


class _Step(NamedTuple):
    matrix: Matrix
    formula: str
    above: Matrix | None = None  # its second operand, as it enters the product
    is_product: bool = False


def _without_sums(matrix: Matrix) -> Matrix:
    cells = [[cell for cell in row if cell.role != "total"] for row in matrix.cells]
    return matrix._replace(cells=cells, column_labels=matrix.column_labels[: len(cells[0])])


def _as_it_enters(matrix: Matrix, source: Source) -> Matrix:
    if source.row != "column":
        return matrix
    return matrix._replace(
        cells=[list(column) for column in zip(*matrix.cells, strict=True)],
        row_labels=matrix.column_labels,
        column_labels=matrix.row_labels,
        symbol=f"{matrix.symbol}ᵀ",
    )


def _rows_for(matrix: Matrix, labels: list[str]) -> Matrix:
    """With --query, a later step has fewer rows than the one that it starts from."""
    if len(labels) == len(matrix.cells) or not set(labels) <= set(matrix.row_labels):
        return matrix
    cells = [matrix.cells[matrix.row_labels.index(label)] for label in labels]
    return matrix._replace(cells=cells, row_labels=labels)


def _bands(document: Document) -> list[list[_Step]]:
    """Each band starts from one matrix, and goes on for as long as its rows do."""
    steps: dict[str, _Step] = {}
    written = ""
    for block in document.blocks:
        if isinstance(block, Heading):
            written = as_text(block.formula)
        elif isinstance(block, Matrix) and block.id:
            steps[block.id] = _Step(_without_sums(block), written)
    bands: list[list[_Step]] = []
    for step in steps.values():
        matrix, sources = step.matrix, step.matrix.sources
        if not sources or sources[0].id not in steps:
            continue
        if sources[1:] and sources[1].id in steps:
            above = _as_it_enters(steps[sources[1].id].matrix, sources[1])
            step = step._replace(above=above, is_product="all" in sources[1][1:])
        band = bands[-1] if bands else []
        ends = [one.matrix.id for one in band[-1:]]
        ends += (
            [band[0].matrix.id]
            if band and band[-1].matrix.sources[0].id == band[0].matrix.id and step.is_product
            else []
        )
        if sources[0].id not in ends or len(band[0].matrix.cells) != len(matrix.cells):
            start = steps[sources[0].id]
            bands.append(
                band := [start._replace(matrix=_rows_for(start.matrix, matrix.row_labels))]
            )
        band.append(step)
    last = list(steps.values())[-1:]
    is_drawn = bands and bands[-1][-1].matrix.id == last[0].matrix.id
    return bands if is_drawn or not last else [*bands, last]


def _cell_width(*matrices: Matrix | None) -> int:
    texts = (cell.text for m in matrices if m for row in m.cells for cell in row)
    return max(30, round(max(extent(text, 12) for text in texts)) + 8)


def _cell(cell: Cell, x: int, y: int, width: int, is_given: bool) -> str:
    colours = ("#f1f3f5" if is_given else "#ffffff", "#1b1f24")
    background, ink = fill(cell) if cell.heat is not None or cell.role else colours
    return (
        f'<rect x="{x}" y="{y}" width="{width}" height="{_HEIGHT}" fill="{background}" '
        f'stroke="#c5ccd3"/><text x="{x + width / 2:g}" y="{y + 16}" fill="{ink}">'
        f"{plain(cell.text)}</text>"
    )


def _grid(matrix: Matrix, width: int) -> Picture:
    is_given = not matrix.sources and ":" in matrix.id
    cells = "".join(
        _cell(cell, column * width, row * _HEIGHT, width, is_given)
        for row, line in enumerate(matrix.cells)
        for column, cell in enumerate(line)
    )
    body = f'<g font-size="12" text-anchor="middle">{cells}</g>'
    return Picture(body, width * len(matrix.cells[0]), _HEIGHT * len(matrix.cells))


def _outline(x: float, y: float, width: float, height: float) -> str:
    return (
        f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" fill="{_MARKED}" '
        f'fill-opacity="0.14" stroke="{_MARKED}" stroke-width="2"/>'
    )


def _centred(text: str, x: float, y: float, style: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="middle" {style}>{text}</text>'


def _key_labels(matrix: Matrix) -> list[str]:
    """Column labels that say more than a count."""
    labels = matrix.column_labels
    return [] if labels == [str(n + 1) for n in range(len(labels))] else labels


def _band(band: list[_Step]) -> Picture:
    labels = band[0].matrix.row_labels
    top = 26 + max(len(step.above.cells) * _HEIGHT + _GAP if step.above else 0 for step in band)
    top += 16 * any(_key_labels(step.matrix) for step in band)
    bottom, x = top + len(labels) * _HEIGHT, max(map(extent, labels)) + 8
    parts = [
        f'<text x="{x - 8:g}" y="{top + row * _HEIGHT + 17}" {_END}>{plain(label)}</text>'
        for row, label in enumerate(labels)
    ]
    placed: dict[str, tuple[float, float]] = {}  # by id: the left edge and the width
    marks: dict[str, str] = {}
    edge = x
    for step in band:
        matrix, above, keys = step.matrix, step.above, _key_labels(step.matrix)
        width = max([_cell_width(matrix, above), *(round(extent(key, 10)) for key in keys)])
        grid = _grid(matrix, width)
        room = max(grid.width, extent(step.formula.replace("_", ""), 11), extent(matrix.name, 10.5))
        left = x + (room - grid.width) / 2 if placed else x
        middle, head = left + grid.width / 2, top - 6
        if placed and not step.is_product:
            parts.append(
                _centred(
                    "→", (edge + left) / 2, (top + bottom) / 2 + 6, f'font-size="18" fill="{SOFT}"'
                )
            )
        parts.append(grid.at(left, top))
        if above:
            upper = _grid(above, width)
            y = top - _GAP - upper.height
            parts.append(upper.at(left, y))
            head = round(y) - 6
            parts.append(
                _centred(formula(above.symbol), middle, head - 16 * bool(keys), 'font-weight="600"')
            )
            if step.is_product:
                start, span = placed[matrix.sources[0].id]
                marks[matrix.sources[0].id] = _outline(start, top, span, _HEIGHT)
                marks[f"into {matrix.id}"] = _outline(left, y, width, upper.height) + _outline(
                    left, top, width, _HEIGHT
                )
        for column, key in enumerate(keys):
            parts.append(
                _centred(
                    plain(key), left + (column + 0.5) * width, head, f'font-size="11" fill="{SOFT}"'
                )
            )
        parts.append(
            _centred(formula(step.formula), middle, bottom + 19, 'font-size="13" font-weight="600"')
        )
        parts.append(
            _centred(plain(matrix.name), middle, bottom + 36, f'font-size="11" fill="{SOFT}"')
        )
        placed[matrix.id], edge = (left, grid.width), left + grid.width
        x = middle + room / 2 + 2 * _GAP
    overhang = max(
        0,
        extent(max(band[0].formula, band[0].matrix.name, key=len), 11) / 2
        - placed[band[0].matrix.id][1] / 2
        - placed[band[0].matrix.id][0],
    )
    body = Picture("\n".join([*parts, *marks.values()]), x, 0).at(overhang, 0)
    return Picture(body, x + overhang - 2 * _GAP, bottom + _CAPTION)


def render(document: Document, medium: Medium) -> str:
    cells = sum(len(b.cells) * len(b.cells[0]) for b in document.blocks if isinstance(b, Matrix))
    if cells > _MOST_CELLS:
        raise InputError("cli.large-mechanism", cells=f"{cells:,}", limit=f"{_MOST_CELLS:,}")
    note = Language(document.language).text("steps.mechanism")
    parts, y, width = (
        [f'<text y="12" font-size="12" fill="{SOFT}">{note}</text>'],
        24.0,
        extent(note, 10),
    )
    for picture in map(_band, _bands(document)):
        parts.append(picture.at(0, y))
        y, width = y + picture.height + _GAP, max(width, picture.width)
    if not parts[1:]:
        raise InputError("cli.no-picture")
    return framed(Picture("\n".join(parts), width, y - _GAP), document, medium)
