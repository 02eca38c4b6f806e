"""Lines from each query to the keys that it attends to."""

from attncalc.document import Document, Matrix
from attncalc.locales import Language
from attncalc.render.drawing import SOFT, Picture, extent, framed, in_a_grid, plain
from attncalc.render.medium import Medium
from attncalc.render.svg import titled_maps

_GAP = 170  # between the queries and the keys


def _lines(matrix: Matrix, least_left: int = 0) -> tuple[Picture, int]:
    """Queries on the left and keys on the right, joined by lines as strong as their weights.

    Also where the lines start.
    """
    queries, keys, cells = matrix.row_labels, matrix.column_labels, matrix.cells
    if matrix.queries == "columns":
        queries, keys, cells = keys, queries, [list(row) for row in zip(*cells, strict=True)]
    left = max(least_left, round(max(map(extent, queries))) + 8)
    right, step = left + _GAP, 24
    parts = [
        f'<text x="{right + 6}" y="{key * step + 17}">{plain(label)}</text>'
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
            f'<text x="{left - 6}" y="{query * step + 17}" text-anchor="end">{plain(label)}</text>'
        )
        parts.append(f'<g class="query" tabindex="0">{name}{lines}</g>')
    width, height = right + max(map(extent, keys)) + 10, max(len(queries), len(keys)) * step
    return Picture("".join(parts), width, height), left


def inline(matrix: Matrix) -> str:
    """For a web page, whose style sheet colours the lines."""
    picture, _ = _lines(matrix)
    return (
        f'<svg class="links" width="{picture.width:.0f}" height="{picture.height}" role="group" '
        f'aria-label="{plain(matrix.name)}">{picture.body}</svg>'
    )


def _titled(matrix: Matrix, language: Language) -> Picture:
    picture, left = _lines(matrix, least_left=64)
    queries, keys = language.texts("steps.axis-", "queries keys")
    head = (
        f'<text y="18" font-size="16" font-weight="600">{plain(matrix.name)}</text>'
        f'<g font-size="12" fill="{SOFT}"><text x="{left - 6}" y="42" text-anchor="end">{queries}'
        f'</text><text x="{left + _GAP + 6}" y="42">{keys}</text></g>'
    )
    body = picture.at(0, 48).replace("<line ", '<line stroke="#0b5cad" ')
    width = max(picture.width, left + _GAP + 48, extent(matrix.name, 17))
    return Picture(head + body, width, picture.height + 48)


def render(document: Document, medium: Medium) -> str:
    language = Language(document.language)
    pictures = [_titled(matrix, language) for matrix in titled_maps(document)]
    return framed(in_a_grid(pictures), document, medium)
