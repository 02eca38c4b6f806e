"""Where a page's own formulas differ from what is worked from its matrices."""

import re
from collections.abc import Iterator, Mapping
from math import isclose, sqrt

from attncalc.messages import Message
from attncalc.reading.pages.changes import functions
from attncalc.reading.pages.names import compact, meaning
from attncalc.reading.pages.outline import Outline
from attncalc.reading.pages.statements import Statement
from attncalc.reading.syntax.tree import Source

_NUMBER = r"(\d{1,9}(?:\.\d{1,9})?)"
_ROOT = r"sqrt|√|(?:\*\*|\^) ?\(?-?0?\.5|根号"
_UNSCALED = (
    r"(?i)unscaled (?:dot|att)|no scaling|without scaling|(?:not|n't) scale|不(?:做|进行)?缩放"
)
_SCORES = r"(?i)\bq\w{0,8} ?(?:@|%\*%|\*) ?(?:t\()?k|(?:matmul|dot)\(q"
_WIDTH = rf"\bd_?\{{?k\}}? ?(?:=|<-) ?{_NUMBER}|/ ?(?:\w{{1,8}}\.|\\)?sqrt[({{]{_NUMBER}[)}}]"
_DIVISOR = rf"(?i)(?:\.T|[ᵀ']|\bscores|\^\{{?T\}}?)\)? ?/ ?{_NUMBER}(?! ?\*\*|\.?\d)"


def scale_hint(source: Source, widths: tuple[int, ...]) -> Message | None:
    """`widths` are what d_k may be. With none, the scores would not be scaled."""
    text = source.text
    if said := re.search(_UNSCALED, text):
        return Message("page.hint-unscaled", source.place(said.start())) if widths else None
    roots = [(m, sqrt(float(m[1] or m[2]))) for m in re.finditer(_WIDTH, text)]
    divisors = [(m, float(m[1])) for m in re.finditer(_DIVISOR, text)]
    if not widths:
        said = re.search(_ROOT, text) or next((match for match, _ in divisors), None)
        return said and Message("page.hint-scaled", source.place(said.start()))
    for match, divisor in roots + divisors:
        if not any(isclose(divisor, sqrt(width), rel_tol=0.01) for width in widths):
            return Message("page.hint-divisor", source.place(match.start()), divisor=f"{divisor:g}")
    product = re.search(_SCORES, text)
    if product and not divisors and not re.search(rf"(?i){_ROOT}|scale", text):
        if re.search(r"softmax|exp\(", text):
            return Message("page.hint-unscaled", source.place(product.start()))
    return None


def _is_as_worked(value: str, letter: str, taken: Mapping[str, set[str]]) -> bool:
    """Whether the formula is X·W, or X itself where there is no W."""

    def names(*keys: str) -> str:
        return "|".join(re.escape(name) for key in keys for name in (key, *taken.get(key, ())))

    x = rf"(?:{names('x', *['memory'] * (letter != 'q'))})\d*"
    if f"w_{letter}" not in taken:
        return bool(re.fullmatch(rf"{x}(?:\.(?:copy|clone))?", compact(value)))
    w = rf"(?:{names(f'w_{letter}')}|w{letter})t?"
    bias = rf"(?:\+(?:{names(f'b_{letter}')}))?"
    named = meaning(value)
    is_named = named and named.is_formula and named.key == letter
    return bool(is_named or re.fullmatch(rf"(?:{x}{w}|{w}{x}){bias}", compact(value)))


def other_projections(
    outline: Outline, source: Source, statements: list[Statement], took: list[Statement]
) -> Iterator[Message]:
    """Where Q, K or V is worked from X, but the page makes it in another way."""
    taken: dict[str, set[str]] = {}
    for statement in took:
        if statement.name:
            taken.setdefault(statement.name.key, set()).add(compact(statement.typed))
    if "x" not in taken or "" in taken["x"]:  # a list of vectors has no name to compare
        return
    if "w_q" not in taken and (
        layer := re.search(r"\b(?:Linear|Dense|Multi[Hh]eadAttention)\(", outline.text)
    ):
        yield Message("page.layer", source.place(layer.start()))
        return
    inside = list(functions(outline.marked))[:100]
    for statement in statements:
        name, value = statement.name, outline.text[slice(*statement.side)][:200]
        if not name or name.key not in ("q", "k", "v") or (statement.matrix and statement.is_alone):
            continue
        if statement.typed[:1] in "\"'":  # a label in a print call
            continue
        if not outline.is_code(statement.start) or any(a <= statement.start < b for a, b in inside):
            continue
        # In `Q, K, V = …, …, …` only the first value is seen, beside the last name.
        is_several = (
            outline.text[max(0, statement.start - 3) : statement.start].rstrip().endswith(",")
        )
        if not any(
            _is_as_worked(value, letter, taken) for letter in ("qkv" if is_several else name.key)
        ):
            worked = f"X·W_{name.key.upper()}" if f"w_{name.key}" in taken else "X"
            place = source.place(statement.start)
            yield Message("page.other-formula", place, name=name.key.upper(), worked=worked)
            return
