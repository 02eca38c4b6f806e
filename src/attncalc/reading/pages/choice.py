"""Whether a text is a problem file or a page, where its name does not settle that."""

import re
from pathlib import PurePath

from attncalc.messages import InputError, Place
from attncalc.reading.context import Context, parse_text
from attncalc.reading.fields import folded, proper_names
from attncalc.reading.keys import PROBLEM_KEYS
from attncalc.reading.syntax.tree import Entries, Node

_PAGES = (".py", ".m", ".r", ".md", ".markdown", ".rmd", ".qmd", ".tex", ".txt")
_ENTRY = r"""[{｛]|["']?[\w$.]+(?:[ -]\w+)?["']? *[:：]"""


def _is_mostly_yaml(text: str) -> bool:
    lines = re.findall(r"(?m)^(?![\s#]|---|```|\.\.\.).+", text[:100_000])
    entries = [line for line in lines if re.match(rf"{_ENTRY}|[-\]}}]", line)]
    return not lines or (bool(re.match(_ENTRY, lines[0])) and len(entries) * 3 >= len(lines) * 2)


def _as_problem_file(text: str, name: str) -> Node | None:
    try:
        root = parse_text(text, name)
    except InputError:
        return None
    known = proper_names(PROBLEM_KEYS)
    is_known = isinstance(root, Entries) and all(folded(k.text) in known for k, _ in root.pairs)
    return root if is_known else None


def page_or_problem(text: str, name: str, context: Context, as_answers: bool) -> Node:
    suffix = PurePath(name).suffix.lower()
    first = re.search(r"(?m)^[ \t]*(?![\s#]|---|```|%YAML)(.+)", text)
    if first and re.match(_ENTRY, first[1]) and (root := _as_problem_file(text, name)):
        return root
    # A slip in a problem file must stay an error: as a page, its other keys would be passed over.
    is_yaml = _is_mostly_yaml(text) and (suffix not in _PAGES or as_answers or "=" not in text)
    if is_yaml:
        return parse_text(text, name)
    from attncalc.reading.pages.problem import read_page

    if page := read_page(text, name, context, as_answers):
        return page
    if suffix in _PAGES:
        raise InputError("page.nothing", Place(name)).suggest("page.form")
    return parse_text(text, name)
