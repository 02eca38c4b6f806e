"""What is told about a page: what was taken, what was left, and which options may apply."""

import re
from collections.abc import Iterator, Mapping

from attncalc.messages import Message, Place
from attncalc.reading.pages.statements import Statement
from attncalc.reading.syntax.tree import Source

_LISTED = 24  # matrices in one note
_WEIGHT = r"\b[Ww]_?\{?[QKVqkv](?:uery|ey|alue)?\}?"
# What a page may say that changes the result, and the option that says it here.
_OPTIONS = {
    r"(?:num_heads|n_heads?|heads|nhead) *(?:=|<-|:) *(?:[2-9]|1\d)": "heads",
    r"(?:is_)?causal *(?:=|<-|:) *(?i:true)|\b(?:tril|triu|upper\.tri)\(": "causal",
    r"temperature *(?:=|<-|:) *(?!1\b(?!\.\d*[1-9]))[\d.]": "temperature",
    rf"{_WEIGHT}(?:\.T\b|\^\{{?(?:T|\\top)| *(?:@|\*|%\*%|\\cdot)? *[Xx]\b(?! *=))": "layout",
}


def _told(source: Source, statement: Statement, is_used: bool) -> Message:
    line, typed = source.place(statement.start).line, re.sub(r"[{}*]", "", statement.typed[:30])
    if not statement.name or not is_used:
        return Message("page.named" if typed else "page.unnamed", name=typed, line=line)
    key = statement.name.key
    is_plain = not typed or typed.lower() == key or statement.name.part
    return Message("page.named" if is_plain else "page.as", name=typed or key, key=key, line=line)


def notes(
    source: Source, statements: list[Statement], used: Mapping[str, list[Statement]]
) -> Iterator[Message]:
    """`used` has the statements that were taken, and those that are answers."""
    sides = {statement.side for group in used.values() for statement in group}
    left = {
        s.side: s
        for s in statements
        if s.matrix and s.side not in sides  # and is more than a citation, such as [1]
        if re.search(r"\d[^\d]+\d", source.text[s.side[0] : min(s.side[1], s.side[0] + 400)])
    }
    for key, group in {**used, "left": list(left.values())}.items():
        first = sorted(group, key=lambda statement: statement.start)[:_LISTED]
        told = [_told(source, statement, key in used) for statement in first]
        told += [Message("page.more", count=len(group) - _LISTED)] * (len(group) > _LISTED)
        if told:
            yield Message(
                f"page.{key}", Place(source.name), matrices=Message.joined(told, "page.and")
            )


def hints(source: Source) -> dict[str, Message]:
    found = ((re.search(pattern, source.text), option) for pattern, option in _OPTIONS.items())
    return {
        option: Message(f"page.hint-{option}", source.place(match.start()))
        for match, option in found
        if match
    }
