"""Text for a terminal that cannot show every character."""

import re

from attncalc.text import escaped, visible

_PLAIN = {
    "×": "x",
    "·": "*",
    "≈": "~=",
    "√": "sqrt",
    "ᵀ": "^T",
    "∞": "inf",
    "→": "->",
    "Σ": "sum",
    "θ": "theta",
    "…": "...",
    "⋯": "...",
    "⋮": ":",
    "≤": "<=",
    "÷": "/",
    "±": "+-",
    "✓": "ok",
    "✗": "X",
}


class Charset:
    def __init__(self, encoding: str | None, plain: bool = False, chinese: bool = False) -> None:
        """With `plain`, only ASCII is used, but for the letters of Chinese sentences."""
        self.encoding = "ascii" if plain and not chinese else encoding or "utf-8"
        self.plain = plain or not self._encodes("".join(_PLAIN) + "╭│")

    def _encodes(self, text: str) -> bool:
        try:
            text.encode(self.encoding)
        except (UnicodeError, LookupError):
            return False
        return True

    def text(self, text: str) -> str:
        text = visible(text)
        if text.isascii() or not self.plain:
            return text
        return "".join(_PLAIN.get(c) or (c if self._encodes(c) else escaped(c)) for c in text)

    def math(self, notation: str) -> str:
        if self.plain and "√" in notation:
            notation = re.sub(r"√([\w.]+)", r"sqrt(\1)", notation)
        return self.text(notation.replace("×", "*") if self.plain else notation)
