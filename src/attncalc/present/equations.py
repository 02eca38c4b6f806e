"""Equations with the numbers put in. Each `=` holds exactly for the digits printed."""

import math
from collections.abc import Callable, Mapping
from decimal import Context, Decimal, localcontext
from itertools import pairwise
from typing import Any, NamedTuple

from attncalc.present.digits import meant, places_of, written
from attncalc.text import Line
from attncalc.text import math as notation

_EXTRA_DECIMALS = 8
_CHECKING = Context(prec=400, traps=[])
_FUNCTIONS: dict[str, Callable[[float], float]] = {
    "tanh": math.tanh,
    "cos": math.cos,
    "sin": math.sin,
    "exp": math.exp,
}


class Term(NamedTuple):
    """A number, or an operation on terms. "…" is the sum of the terms that are left out."""

    kind: str
    parts: tuple["Term", ...] = ()
    value: Any = None


def term(value: Any) -> Term:
    return value if isinstance(value, Term) else Term("number", value=value)


def _operation(kind: str) -> Callable[..., Term]:
    return lambda *parts: Term(kind, tuple(map(term, parts)))


plus, minus, times, over = map(_operation, "+-×/")
exp, tanh, cos, sin, root, vector = map(_operation, ("exp", "tanh", "cos", "sin", "√", "[]"))


class _Shown(NamedTuple):
    text: str
    values: tuple[Decimal, ...]  # of the digits shown; several for a vector
    faithful: bool  # no number in it was rounded for display
    rational: bool = True  # `values` is exact
    call: tuple[str, Decimal] | None = None  # the function and argument, if that is all it is


class Writer:
    def __init__(self, decimals: int, carried: bool, spellings: Mapping[float, str]) -> None:
        """With `carried`, the values are a person's own and are shown whole."""
        self.decimals = decimals
        self.carried = carried
        self.spellings = spellings

    def _number(self, value: Any, decimals: int) -> _Shown:
        number = meant(value, decimals)
        if spelling := self.spellings.get(abs(float(value))):
            return _Shown(f"({'-' * (number < 0)}{spelling})", (number,), True)
        places = places_of(number)
        if self.carried and isinstance(value, Decimal):
            carried = min(decimals, -int(value.as_tuple().exponent))
            text = written(number, places and max(places, carried))
            return _Shown(text, (number,), True)
        whole = places <= decimals and math.isclose(number, value, rel_tol=1e-6)
        text = written(value, places if whole else decimals)
        return _Shown(text, (Decimal(text),), whole and Decimal(text) == number)

    def _show(self, node: Term, decimals: int) -> _Shown:
        if node.kind == "number":
            return self._number(node.value, decimals)
        if node.kind == "…":
            return _Shown("…", (meant(node.value, decimals),), self.carried, self.carried)
        parts = [self._show(part, decimals) for part in node.parts]
        faithful = all(part.faithful for part in parts)
        rational = all(part.rational for part in parts)
        first = parts[0].values[0]
        if node.kind == "[]":
            text = f"[{', '.join(part.text for part in parts)}]"
            return _Shown(text, tuple(part.values[0] for part in parts), faithful)
        if node.kind == "√":
            return _Shown(
                f"√{parts[0].text}", (first.sqrt(),), faithful, first.sqrt() ** 2 == first
            )
        if node.kind in _FUNCTIONS:
            inner = parts[0].text
            inner = inner[1:-1] if node.parts[0].kind == "number" and inner[0] == "(" else inner
            text = f"{'e^' if node.kind == 'exp' else node.kind}({inner})"
            value = _FUNCTIONS[node.kind](
                min(float(first), 700) if node.kind == "exp" else float(first)
            )
            call = (node.kind, first) if rational else None
            return _Shown(text, (Decimal(repr(value)),), faithful, rational and first == 0, call)
        return _Shown(_joined(node, parts), _worked(node.kind, parts), faithful, rational)

    def _close_to(self, node: Term, result: _Shown) -> _Shown:
        """With more decimals where the usual would not lead to the result: 0.0000 × 90000."""
        slack = Decimal(1).scaleb(-self.decimals) * (2 + Decimal(len(node.parts)) / 2)
        for decimals in range(self.decimals, self.decimals + _EXTRA_DECIMALS + 1):
            shown = self._show(node, decimals)
            pairs = zip(shown.values, result.values, strict=True)
            if shown.faithful or all(abs(a - b) <= slack + abs(b) / 10**5 for a, b in pairs):
                return shown
        return self._show(node, self.decimals)

    def chain(self, label: Line, *forms: Any) -> Line:
        """label = form = form …, ending on the value. Without a label it starts at a form."""
        with localcontext(_CHECKING):
            last = self._show(term(forms[-1]), self.decimals)
            shown = [*(self._close_to(term(form), last) for form in forms[:-1]), last]
            text = f" {'=' if shown[0].faithful else '≈'} " if label else ""
            text += shown[0].text
            for before, after in pairwise(shown):
                if after.text != before.text:
                    text += f" {'=' if _equal(before, after) else '≈'} {after.text}"
        return (*label, *notation(text))


def _equal(left: _Shown, right: _Shown) -> bool:
    if left.call and left.call == right.call:
        return True
    # A typed 1/3 is held to 16 digits, and 3 × 1/3 is 1 all the same.
    spelled = "/" in left.text.replace(" / ", "") or "(√" in left.text
    slack = Decimal("1e-15") if spelled else 0
    pairs = zip(left.values, right.values, strict=True)
    return left.rational and right.rational and all(abs(a - b) <= slack * abs(b) for a, b in pairs)


def _worked(kind: str, parts: list[_Shown]) -> tuple[Decimal, ...]:
    first, *rest = (part.values[0] for part in parts)
    if kind == "+":
        return (sum(rest, first),)
    if kind == "-":
        return (first - rest[0],)
    if kind == "/":
        return (first / rest[0] if rest[0] else Decimal("Infinity"),)
    return tuple(first * value for value in parts[1].values)


def _joined(node: Term, parts: list[_Shown]) -> str:
    texts = [part.text for part in parts]
    if node.kind == "+" and all(part.kind in ("number", "…") for part in node.parts):
        return " + ".join(texts).replace("+ -", "- ")
    for index, part in enumerate(node.parts):
        loose = part.kind in ("+", "-") and node.kind in ("×", "/")
        if loose or (texts[index].startswith("-") and (index or node.kind == "×")):
            texts[index] = f"({texts[index]})"
    tight = node.kind == "×" and node.parts[1].kind != "[]"
    return (node.kind if tight else f" {node.kind} ").join(texts)
