"""Code that changes a matrix after it is given, so that the page means other numbers."""

import re
from collections.abc import Iterator

from attncalc.reading.pages.outline import MARK, Outline
from attncalc.reading.pages.statements import Statement

_ASSIGNS = (
    r"(?P<index>(?:\[[^\n=]{0,80}\]|\([^\n=]{0,80}\)|\.data|\.shape)*)(?:, *\w+)* *"
    r"(?P<sign>(?:[-+*/@^.]|\*\*|//)?=(?!=)|<<?-)(?P<value>[^\n;]{0,400})"
)
_ONE_LINE_BLOCK = r"[ \t]*(?:for|if|elif|else|while|with)\b[^\n]{0,120}?[:)]"
_METHODS = r"[a-z]\w*_|sort|fill|resize|append|extend|insert|pop|reverse|put"
_IN_PLACE = rf"(?:\.data|\[[^\n]{{0,80}}?\])?\.(?:{_METHODS})\("
_CHANGERS = r"\b(?:fill_diagonal|shuffle|copyto|put|place|putmask|init\.\w+_)\("
_CONVERTS = (
    r"\s*(?:(?:\w+\.)*(?:(?:as_?)?(?:array|tensor|matrix)|from_numpy|Tensor|Parameter|double)\()?{0}"
    r"(?:, *(?:dtype *= *[\w.]*(?:float|double)\w*|requires_grad *= *\w+))*\)?"
    r"(?:\.(?:float|double|clone|copy|detach|numpy|cuda|cpu|to|requires_grad_)\([\w.'\" ]*\)"
    r"|\.astype\([\w.]*float\d*\)|\.unsqueeze\(0\))*\s*"
)


def is_copy_of(typed: str, value: str) -> bool:
    """Whether the value is that variable, at most in another type."""
    return bool(re.fullmatch(_CONVERTS.format(re.escape(typed)), value))


def functions(marked: str) -> Iterator[tuple[int, int]]:
    """Where each outermost Python, R or MATLAB function stands. Its variables are its own."""
    start = None
    for line in re.finditer(r"(?m)^[^\s)].*|\Z", marked):
        if start is not None:
            yield start, line.start()
        is_function = re.match(r"def |class |function |[\w.]+ *(?:<-|=) *function\b", line[0])
        start = line.start() if is_function else None


def first_change(outline: Outline, given: Statement) -> int | None:
    """Where the page changes the matrix that this statement gives."""
    name, marked = re.escape(given.typed), outline.marked
    pattern = re.compile(
        rf"(?m)(?:(?:^(?:{_ONE_LINE_BLOCK})?|[;$])[ \t]*(?:\w+, *){{0,8}}"
        rf"(?:self\.)?{name}{_ASSIGNS})"
        rf"|(?<![\w.]){name}(?!\.requires_grad_){_IN_PLACE}|{_CHANGERS}{name}\b"
        rf"|\b(?:diag|dim)\({name}\) *<-"
    )
    others = [span for span in functions(marked) if not span[0] <= given.start < span[1]][::-1]
    for change in pattern.finditer(marked, given.side[1]):
        while others and others[-1][1] <= change.start():
            others.pop()
        if others and others[-1][0] <= change.start():
            continue
        at, value = change.start() + change[0].index(given.typed), change["value"]
        if value is None or change["sign"] not in ("=", "<-", "<<-"):
            return at
        is_code = outline.is_code(at) or re.search(r"\w\.[a-z]|@", value)
        if change["index"]:
            is_restated = not is_code and MARK in value  # prose that points at one row
            if not is_restated:
                return at
        elif MARK not in value and not is_copy_of(given.typed, value):
            # Prose may define a matrix again in words or by a formula, but not by itself.
            if is_code or re.search(rf"(?<![\w\\]){name}(?![\w^])", value.split("$")[0]):
                return at
    return None
