"""One HTML page that holds everything it needs, and may load nothing."""

import json
import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from html import escape
from itertools import repeat
from pathlib import Path

from attncalc.document import (
    Block,
    Cell,
    Document,
    Equation,
    Heading,
    Matrix,
    Paragraph,
    SideBySide,
    Student,
    Table,
)
from attncalc.locales import Language
from attncalc.render import lines, svg
from attncalc.render.medium import Medium
from attncalc.render.palette import heat_colours
from attncalc.text import Line, as_text, visible

_IMPORT = re.compile(r'(?m)^import [^;]+ from "\./([\w.-]+)";\n')
_LINKED_UP_TO = 64  # tokens
# A phone's keyboard for numbers may have no minus sign, so these are fields for text.
TEXT_FIELD = (
    'type="text" autocomplete="off" autocapitalize="off" spellcheck="false" enterkeyhint="next"'
)


def safe(text: str) -> str:
    return escape(visible(text))


def _math(notation: str) -> str:
    text = re.sub(r"_([A-Za-z0-9]+)", r"<sub>\1</sub>", escape(notation))
    text = re.sub(r"\^\(((?:[^()]|\([^()]*\))*)\)", r"<sup>\1</sup>", text)
    return f'<span class="math">{text.replace("ᵀ", "<sup>T</sup>")}</span>'


def _line(line: Line) -> str:
    forms = {"text": "{}", "code": "<code>{}</code>"}
    return "".join(_math(t) if kind == "math" else forms[kind].format(safe(t)) for kind, t in line)


def _cell(cell: Cell, field: str = "") -> str:
    attributes = f' class="{cell.role}"' if cell.role else ""
    if cell.heat is not None:
        attributes += ' style="background:{};color:{}"'.format(*heat_colours(cell.heat))
    if cell.working:
        attributes += f' tabindex="-1" data-working="{safe(as_text(cell.working))}"'
    return f"<td{attributes}>{field if cell.role == 'blank' else safe(cell.text)}</td>"


def _table(name: str, header: str, rows: list[str], attributes: str = "") -> str:
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    return (
        f'<div class="scroll"><table aria-label="{safe(name)}"{attributes}>'
        f"<thead><tr>{header}</tr></thead><tbody>\n{body}\n</tbody></table></div>"
    )


def data_attributes(**values: object) -> str:
    """Attributes for the page's script."""
    return "".join(f' data-{name}="{escape(json.dumps(v))}"' for name, v in values.items() if v)


def _matrix(matrix: Matrix, number: int, has_fields: bool) -> str:
    def cell(row: str, column: str, content: Cell) -> str:
        name = safe(f"{matrix.name}, {row}, {column}")
        return _cell(content, f'<input {TEXT_FIELD} aria-label="{name}">' if has_fields else "")

    columns = matrix.column_labels
    header = "".join(f'<th scope="col">{safe(label)}</th>' for label in columns)
    rows = [
        f'<th scope="row">{safe(label)}</th>{"".join(map(cell, repeat(label), columns, cells))}'
        for label, cells in zip(matrix.row_labels, matrix.cells, strict=True)
    ]
    data = data_attributes(id=matrix.id, sources=matrix.sources, turned=matrix.is_turned)
    table = _table(matrix.name, f"<td></td>{header}", rows, data)
    table = table.replace('tabindex="-1"', 'tabindex="0"', 1)  # Tab stops at the first cell
    maps = svg.heat_maps([matrix])
    linked = maps and max(len(matrix.cells), len(columns)) <= _LINKED_UP_TO
    anchor = f' id="m{number}"' if maps else ""
    return f'<div class="figure"{anchor}>{table}{lines.inline(maps[0]) if linked else ""}</div>'


def block_html(block: Block, number: int, has_fields: bool) -> str:
    match block:
        case Heading():
            detail = f" <small>{safe(block.detail)}</small>" if block.detail else ""
            title = f"{_line(block.line)} {_line(block.formula)}".strip() + detail
            return f"<h{block.level}>{title}</h{block.level}>"
        case Paragraph():
            return f'<p class="{block.tone}">{_line(block.line)}</p>'
        case Equation():
            return f'<p class="equation">{_line(block.line)}</p>'
        case Matrix():
            return _matrix(block, number, has_fields)
        case Student():
            return ""  # a worksheet's page sets it above all else
        case SideBySide():
            groups = (
                "".join(block_html(b, number, has_fields) for b in group) for group in block.groups
            )
            return f'<div class="beside">{"".join(f"<section>{g}</section>" for g in groups)}</div>'
        case Table():
            kinds = [
                "" if i in block.numeric else ' class="words"' for i in range(len(block.header))
            ]

            def cells(tag: str, texts: list[str]) -> str:
                pairs = zip(kinds, texts, strict=True)
                return "".join(f"<{tag}{kind}>{safe(text)}</{tag}>" for kind, text in pairs)

            return _table(
                block.name, cells("th", block.header), [cells("td", r) for r in block.rows]
            )


def _grid_of_heads(blocks: list[Block]) -> str:
    tiles = [
        f'<a href="#m{number}">{svg.thumbnail(matrix)}{safe(matrix.name)}</a>'
        for number, block in enumerate(blocks)
        for matrix in svg.heat_maps([block])
    ]
    return f'<nav class="heads">{"".join(tiles)}</nav>' if len(tiles) > 1 else ""


@cache
def asset(name: str) -> str:
    return Path(__file__).with_name("assets").joinpath(name).read_text(encoding="utf-8")


def _modules(name: str) -> dict[str, str]:
    """A script after those that it imports, by name. A page holds them as one module."""
    imported = (_modules(other) for other in _IMPORT.findall(asset(name)))
    earlier = {other: text for modules in imported for other, text in modules.items()}
    return earlier | {name: _IMPORT.sub("", asset(name))}


def page(document: Document, body: str, styles: list[str], script_name: str = "") -> str:
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    if script_name:
        script = "".join(_modules(script_name).values())
        policy += f"; script-src 'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'"
        body += f'\n<script type="module">{script}</script>'
    return f"""<!DOCTYPE html>
<html lang="{document.language}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{safe(document.title)}</title>
<style>
{"".join(map(asset, ["html.css", *styles]))}</style>
</head>
<body>
{body}
</body>
</html>
"""


def render(document: Document, medium: Medium) -> str:
    if document.is_worksheet:
        from attncalc.render.worksheet import worksheet_page

        return medium.markup(worksheet_page(document))
    blocks = document.blocks
    parts = [block_html(block, number, False) for number, block in enumerate(blocks)]
    sections = (
        i for i, block in enumerate(blocks) if isinstance(block, Heading) and block.level > 1
    )
    parts.insert(next(sections, 0), _grid_of_heads(blocks))
    body = "<main>\n" + "\n".join(filter(None, parts)) + "\n</main>"
    if any(c.working for b in blocks if isinstance(b, Matrix) for row in b.cells for c in row):
        hint = Language(document.language).text("steps.point-at-a-cell")
        body += f'<div id="working" role="status">{hint}</div>'
        return medium.markup(page(document, body, [], "html.js"))
    return medium.markup(page(document, body, []))
