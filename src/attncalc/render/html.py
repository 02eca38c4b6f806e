"""One HTML page that holds everything it needs, and may load nothing."""

import re
from base64 import b64encode
from hashlib import sha256
from html import escape
from pathlib import Path

from attncalc.document import Block, Cell, Document, Equation, Heading, Matrix, Paragraph, Table
from attncalc.locales import Language
from attncalc.render import svg
from attncalc.render.medium import Medium
from attncalc.render.palette import heat_colours
from attncalc.text import Line, as_text, visible

_LINKED_UP_TO = 64  # tokens


def _text(text: str) -> str:
    return escape(visible(text))


def _math(notation: str) -> str:
    text = re.sub(r"_([A-Za-z0-9]+)", r"<sub>\1</sub>", escape(notation))
    text = re.sub(r"\^\(((?:[^()]|\([^()]*\))*)\)", r"<sup>\1</sup>", text)
    return f'<span class="math">{text.replace("ᵀ", "<sup>T</sup>")}</span>'


def _line(line: Line) -> str:
    forms = {"text": "{}", "code": "<code>{}</code>"}
    return "".join(_math(t) if kind == "math" else forms[kind].format(_text(t)) for kind, t in line)


def _cell(cell: Cell) -> str:
    attributes = f' class="{cell.role}"' if cell.role else ""
    if cell.heat is not None:
        attributes += ' style="background:{};color:{}"'.format(*heat_colours(cell.heat))
    if cell.working:
        attributes += f' tabindex="-1" data-working="{_text(as_text(cell.working))}"'
    return f"<td{attributes}>{'' if cell.role == 'blank' else _text(cell.text)}</td>"


def _table(name: str, header: str, rows: list[str]) -> str:
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    return (
        f'<div class="scroll"><table aria-label="{_text(name)}"><thead><tr>{header}</tr></thead>'
        f"<tbody>\n{body}\n</tbody></table></div>"
    )


def _matrix(matrix: Matrix, number: int) -> str:
    header = "".join(f'<th scope="col">{_text(label)}</th>' for label in matrix.column_labels)
    rows = [
        f'<th scope="row">{_text(label)}</th>{"".join(map(_cell, cells))}'
        for label, cells in zip(matrix.row_labels, matrix.cells, strict=True)
    ]
    table = _table(matrix.name, f"<td></td>{header}", rows)
    table = table.replace('tabindex="-1"', 'tabindex="0"', 1)  # Tab stops at the first cell
    maps = svg.heat_maps([matrix])
    linked = maps and max(len(matrix.cells), len(matrix.column_labels)) <= _LINKED_UP_TO
    return f'<div class="figure" id="m{number}">{table}{svg.links(maps[0]) if linked else ""}</div>'


def _block(block: Block, number: int) -> str:
    match block:
        case Heading():
            detail = f" <small>{_text(block.detail)}</small>" if block.detail else ""
            title = f"{_line(block.line)} {_line(block.formula)}".strip() + detail
            return f"<h{block.level}>{title}</h{block.level}>"
        case Paragraph():
            return f'<p class="{block.tone}">{_line(block.line)}</p>'
        case Equation():
            return f'<p class="equation">{_line(block.line)}</p>'
        case Matrix():
            return _matrix(block, number)
        case Table():
            kinds = [
                "" if i in block.numeric else ' class="words"' for i in range(len(block.header))
            ]

            def cells(tag: str, texts: list[str]) -> str:
                pairs = zip(kinds, texts, strict=True)
                return "".join(f"<{tag}{kind}>{_text(text)}</{tag}>" for kind, text in pairs)

            return _table(
                block.name, cells("th", block.header), [cells("td", r) for r in block.rows]
            )


def _grid_of_heads(blocks: list[Block]) -> str:
    tiles = [
        f'<a href="#m{number}">{svg.thumbnail(matrix)}{_text(matrix.name)}</a>'
        for number, block in enumerate(blocks)
        for matrix in svg.heat_maps([block])
    ]
    return f'<nav class="heads">{"".join(tiles)}</nav>' if len(tiles) > 1 else ""


def render(document: Document, medium: Medium) -> str:
    blocks = document.blocks
    style, script = (
        Path(__file__).with_suffix(suffix).read_text(encoding="utf-8") for suffix in (".css", ".js")
    )
    parts = [_block(block, number) for number, block in enumerate(blocks)]
    sections = (
        i for i, block in enumerate(blocks) if isinstance(block, Heading) and block.level > 1
    )
    parts.insert(next(sections, 0), _grid_of_heads(blocks))
    body = "\n".join(parts)
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    panel = ""
    if any(c.working for b in blocks if isinstance(b, Matrix) for row in b.cells for c in row):
        policy += f"; script-src 'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'"
        hint = _line(Language(document.language).say("steps.point-at-a-cell"))
        panel = f'<div id="working" role="status">{hint}</div>\n<script>{script}</script>\n'
    return medium.markup(f"""<!DOCTYPE html>
<html lang="{document.language}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{_text(document.title)}</title>
<style>
{style}</style>
</head>
<body>
<main>
{body}
</main>
{panel}</body>
</html>
""")
