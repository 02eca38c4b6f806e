"""A small grammar for numbers as people write them. Nothing is ever run.

    number  = [sign] factor {("/" | "*") factor}
    factor  = atom ["^" [sign] atom] [root]
    atom    = digits | "(" sum ")" | root | frac atom atom | exp atom | constant
    sum     = number {sign number}

A bare `1 - 2` is no number: in a row without commas it could as well be two.
"""

import math
import re
import unicodedata
from collections.abc import Mapping

from attncalc.reading import limits

DIGITS = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_PLAIN = re.compile(rf"[-+]?{DIGITS}")
_INFINITY = r"""(?:\.?inf(?:inity)?|∞|\\infty|(?:np|numpy|math|torch)\.inf)"""
_TOKEN = rf"\s*({DIGITS}|\\?[a-z_][a-z_.]*(?:32\(|64\()?|\*\*|\S)"
_CLOSERS = {"(": ")", "{": "}"}
_ROOTS = {"√", "sqrt", "\\sqrt", "math.sqrt", "np.sqrt"}
_FRACTIONS = {"\\frac", "\\dfrac", "\\tfrac"}
_EXPONENTIALS = {"exp", "\\exp", "math.exp", "np.exp"}
_WRAPPERS = {"np.float32(", "np.float64(", "np.int32(", "np.int64("}
_TIMES = {"*", "×", "·", "\\cdot", "\\times"}
_CONSTANTS = {"e": math.e, "pi": math.pi, "π": math.pi, "\\pi": math.pi}

# One character for one, so that positions hold. NFKC would also turn 2² into 22.
_ASCII = {
    **{wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)},
    **dict.fromkeys(map(ord, "−–‐‑‒﹣"), ord("-")),
    **dict.fromkeys(map(ord, "\xa0\u2002\u2003\u2007\u2009\u202f\u3000"), ord(" ")),
    **dict.fromkeys(map(ord, "÷⁄∕"), ord("/")),
}


class NotANumber(ValueError):
    pass


def narrow(text: str) -> str:
    """Full-width and typographic characters as their ASCII twins."""
    return text if text.isascii() else text.translate(_ASCII)


def decimals_typed(text: str) -> int | None:
    """How many decimals a plain number shows: 2 for 0.50, 5 for 1.2e-4, None for 1/2."""
    text = narrow(text).strip().lower()
    if not _PLAIN.fullmatch(text):
        return None
    digits, _, exponent = text.partition("e")
    return min(99, max(0, len(digits.partition(".")[2]) - int(exponent[:9] or 0)))


class _Parser:
    def __init__(self, text: str, names: Mapping[str, float]) -> None:
        text = re.sub(r"(\\[dt]?frac)\s*(\d)(\d)", r"\1{\2}{\3}", text)
        if re.search(r"\\sqrt\s*\d\d", text):  # TeX takes one digit, a reader all
            raise NotANumber
        text = re.sub(r"\\math(?:bf|rm)|\\left|\\right|\\[,;!]|\$", "", text)
        self.matches = list(re.finditer(_TOKEN, text))[::-1]
        self.names = {**_CONSTANTS, **names}

    def peek(self) -> str:
        return self.matches[-1][1] if self.matches else ""

    def take(self) -> str:
        if not self.matches:
            raise NotANumber
        return self.matches.pop()[1]

    def sign(self) -> int:
        return -1 if self.peek() in ("+", "-") and self.take() == "-" else 1

    def number(self) -> float:
        value = self.sign() * self.factor(may_touch_root=True)
        while self.peek() == "/" or self.peek() in _TIMES:
            if self.take() == "/":
                value /= self.sign() * self.factor(may_touch_root=False)  # 1/2√2 reads two ways
            else:
                value *= self.sign() * self.factor(may_touch_root=True)
        return value

    def factor(self, may_touch_root: bool) -> float:
        value = self.atom()
        if self.peek() in ("^", "**"):
            self.take()
            value = math.pow(value, self.sign() * self.atom())
        if may_touch_root and self.peek() in _ROOTS and not self.matches[-1][0][0].isspace():
            value *= self.atom()
        return value

    def atom(self) -> float:
        token = self.take()
        if _PLAIN.fullmatch(token):
            return float(token)
        if token in _CLOSERS or token in _WRAPPERS:
            value = self.number()
            while self.peek() in ("+", "-"):
                value += self.number()
            if self.take() != _CLOSERS[token[-1]]:
                raise NotANumber
            return value
        if token in _ROOTS:
            return math.sqrt(self.atom())
        if token in _FRACTIONS:
            return self.atom() / self.atom()
        if token in _EXPONENTIALS:
            return math.exp(self.atom())
        if token in self.names:
            return self.names[token]
        if len(token) == 1 and unicodedata.name(token, "").startswith("VULGAR FRACTION"):
            return unicodedata.numeric(token)
        raise NotANumber


def parse_number(text: str, names: Mapping[str, float] = {}) -> float:
    """The value, infinite only if so spelled. Raises NotANumber or OverflowError."""
    text = narrow(text).strip().lower()
    if len(text) > limits.NUMBER_LENGTH:
        raise NotANumber
    if _PLAIN.fullmatch(text):
        value = float(text)
    elif re.fullmatch(rf"""\$?[-+]? ?(?:{_INFINITY}|float\(['"]-?inf['"]\))\$?""", text):
        return -math.inf if text.count("-") == 1 else math.inf
    elif text.count("(") + text.count("{") + text.count("√") > limits.DEPTH:
        raise NotANumber
    else:
        parser = _Parser(text, names)
        try:
            value = parser.number()
        except (ZeroDivisionError, ValueError):
            raise NotANumber from None
        if parser.matches:
            raise NotANumber
    if not math.isfinite(value):
        raise OverflowError
    return value
