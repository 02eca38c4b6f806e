"""Pictures of attention weights: labelled heat maps, and lines from token to token."""

import math
import unicodedata
from html import escape
from typing import NamedTuple

from attncalc.document import Block, Cell, Document, Heading, Matrix
from attncalc.messages import InputError
from attncalc.render.medium import Medium
from attncalc.render.palette import heat_colours
from attncalc.text import as_text, visible

_FONT = "font-family=\"system-ui, 'Segoe UI', 'Noto Sans', 'DejaVu Sans', sans-serif\""
_SIZE = 14
_NUMBERED_UP_TO = 24  # columns; beyond that the cells are too small to hold their digits
_MARGIN = 20


class Picture(NamedTuple):
    body: str
    width: float
    height: float


def _text(text: str) -> str:
    return escape(visible(text).replace("\ufffe", "?").replace("\uffff", "?"))


def _extent(text: str, size: float = _SIZE) -> float:
    """A generous guess, since the viewer chooses the font."""
    wide = sum(unicodedata.east_asian_width(c) in "WF" or c in "mwMW@" for c in text)
    return size * (0.66 * len(visible(text)) + 0.36 * wide)


def heat_maps(blocks: list[Block]) -> list[Matrix]:
    """The matrices of attention weights, without their sums."""
    maps = []
    for block in blocks:
        if isinstance(block, Matrix) and block.queries:
            rows = [[cell for cell in row if cell.role != "total"] for row in block.cells]
            rows = [row for row in rows if row]
            labels = block.row_labels[: len(rows)], block.column_labels[: len(rows[0])]
            maps.append(Matrix(block.name, *labels, rows, block.queries))
    return maps


def _fill(cell: Cell) -> tuple[str, str]:
    return ("#e4e4e4", "#555555") if cell.heat is None else heat_colours(cell.heat)


def _heat_map(matrix: Matrix) -> Picture:
    numbered = len(matrix.column_labels) <= _NUMBERED_UP_TO
    widest = max(_extent(cell.text, 12) for row in matrix.cells for cell in row)
    width, height = (max(44, round(widest) + 12), 32) if numbered else (18, 18)
    longest = max(map(_extent, matrix.column_labels))
    slanted = longest > width + 4
    left = round(max(map(_extent, matrix.row_labels))) + 10
    top = 34 + round(longest * 0.75 + 12 if slanted else 22)
    parts = [f'<text y="18" font-size="16" font-weight="600">{_text(matrix.name)}</text>']
    for column, label in enumerate(matrix.column_labels):
        at = f"translate({left + (column + 0.5) * width:g},{top - 8})"
        how = (
            f'transform="{at} rotate(-45)"' if slanted else f'transform="{at}" text-anchor="middle"'
        )
        parts.append(f"<text {how}>{_text(label)}</text>")
    for row, (label, cells) in enumerate(zip(matrix.row_labels, matrix.cells, strict=True)):
        y = top + row * height
        middle = y + height // 2 + 5
        parts.append(f'<text x="{left - 8}" y="{middle}" text-anchor="end">{_text(label)}</text>')
        for column, cell in enumerate(cells):
            x, (background, ink) = left + column * width, _fill(cell)
            box = f'x="{x}" y="{y}" width="{width - 1}" height="{height - 1}" fill="{background}"'
            if numbered:
                where = f'x="{x + width // 2}" y="{middle - 1}" text-anchor="middle" font-size="12"'
                parts.append(f'<rect {box}/><text {where} fill="{ink}">{_text(cell.text)}</text>')
            else:
                parts.append(f"<rect {box}><title>{_text(cell.text)}</title></rect>")
    across = left + len(matrix.column_labels) * width + (longest * 0.75 - width / 2) * slanted
    down = top + len(matrix.cells) * height
    return Picture("\n".join(parts), max(across, _extent(matrix.name, 17)), down)


def thumbnail(matrix: Matrix) -> str:
    squares = "".join(
        f'<rect x="{column}" y="{row}" width="1" height="1" fill="{_fill(cell)[0]}"/>'
        for row, cells in enumerate(matrix.cells)
        for column, cell in enumerate(cells)
    )
    box = f"0 0 {len(matrix.column_labels)} {len(matrix.cells)}"
    return f'<svg viewBox="{box}" shape-rendering="crispEdges" aria-hidden="true">{squares}</svg>'


def links(matrix: Matrix) -> str:
    """Queries on the left and keys on the right, joined by lines as strong as their weights."""
    queries, keys, cells = matrix.row_labels, matrix.column_labels, matrix.cells
    if matrix.queries == "columns":
        queries, keys, cells = keys, queries, [list(row) for row in zip(*cells, strict=True)]
    left = round(max(map(_extent, queries))) + 8
    right, step = left + 170, 24
    parts = [
        f'<text x="{right + 6}" y="{key * step + 17}">{_text(label)}</text>'
        for key, label in enumerate(keys)
    ]
    for query, (label, row) in enumerate(zip(queries, cells, strict=True)):
        lines = "".join(
            f'<line x1="{left}" y1="{query * step + 12}" x2="{right}" y2="{key * step + 12}" '
            f'stroke-opacity="{cell.heat:.2f}" stroke-width="{0.5 + 2.5 * cell.heat:.1f}"/>'
            for key, cell in enumerate(row)
            if cell.heat and cell.heat > 0.07
        )
        name = (
            f'<text x="{left - 6}" y="{query * step + 17}" text-anchor="end">{_text(label)}</text>'
        )
        parts.append(f'<g class="query" tabindex="0">{name}{lines}</g>')
    width, height = right + max(map(_extent, keys)) + 10, max(len(queries), len(keys)) * step
    return (
        f'<svg class="links" width="{width:.0f}" height="{height}" role="group" '
        f'aria-label="{_text(matrix.name)}">{"".join(parts)}</svg>'
    )


def render(document: Document, medium: Medium) -> str:
    pictures = [_heat_map(matrix) for matrix in heat_maps(document.blocks)]
    if not pictures:
        raise InputError("cli.no-picture")
    across = len(pictures) if len(pictures) < 4 else math.ceil(math.sqrt(len(pictures)))
    width = round(max(picture.width for picture in pictures)) + 2 * _MARGIN
    height = round(max(picture.height for picture in pictures)) + 2 * _MARGIN
    first = document.blocks[0]
    title = as_text(first.line) if isinstance(first, Heading) and first.level == 1 else ""
    top = 36 if title else 0
    size = (
        max(across * width, round(_extent(title, 20)) + 2 * _MARGIN),
        math.ceil(len(pictures) / across) * height + top,
    )
    caption = f'<text x="{_MARGIN}" y="38" font-size="20" font-weight="700">{_text(title)}</text>'
    groups = "\n".join(
        f'<g transform="translate({i % across * width + _MARGIN},'
        f'{i // across * height + _MARGIN + top})">'
        f"\n{picture.body}\n</g>"
        for i, picture in enumerate(pictures)
    )
    return medium.markup(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{size[0]}" height="{size[1]}" '
        f'viewBox="0 0 {size[0]} {size[1]}" {_FONT} font-size="{_SIZE}" fill="#1b1f24" '
        f'role="img" xml:lang="{document.language}">\n<title>{_text(document.title)}</title>\n'
        f'<rect width="100%" height="100%" fill="#ffffff"/>\n{caption}\n{groups}\n</svg>\n'
    )
