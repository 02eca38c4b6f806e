"""The project's own notation as TeX, for LaTeX and for Markdown's math."""

import re

from attncalc.text import GREEK, with_plain_scripts

_SIGNS = {
    "×": r" \times ",
    "·": r" \cdot ",
    "≈": r" \approx ",
    "ᵀ": r"^{\top}",
    "∞": r"\infty ",
    "→": r" \to ",
    "Σ": r"\sum ",
    **{sign: f"\\{name} " for sign, name in GREEK.items()},
    "√": r"\surd ",
    "…": r"\dots ",
    "⋯": r"\cdots ",
    "⋮": r"\vdots ",
    "≤": r" \le ",
    "÷": r" \div ",
    "|": r"\vert ",
}


def to_tex(notation: str) -> str:
    text = re.sub(r"(\d)e([-+]\d+)", r"\1×10^(\2)", with_plain_scripts(notation))
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "{,}", text)  # no space after a thousands separator
    text = re.sub(r"_(\w+?)(?=ᵀ|\b)", r"_{\1}", text)
    text = re.sub(r"[A-Za-z]{2,}", lambda word: rf"\mathrm{{{word[0]}}}", text)
    text = re.sub(r"√(d_\{[^ ]*\}|[\d.]+|[a-z]\b|\([\d.]+\))", r"\\sqrt{\1}", text)
    text = re.sub(r"\^\(((?:[^()]|\([^()]*\))*)\)", r"^{\1}", text)
    text = re.sub(r"√\(((?:[^()]|\([^()]*\))*)\)", r"\\sqrt{\1}", text)
    return " ".join("".join(_SIGNS.get(c, c) for c in text).split())
