"""The options that commands share. Values are checked here, so errors come in both languages."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from attncalc.locales import LANGUAGES
from attncalc.messages import InputError
from attncalc.render.formats import FORMATS

ALL_FORMATS = tuple(name for name, row in FORMATS.items() if not row.is_array)
TEXT_FORMATS = tuple(name for name in ALL_FORMATS if name != "svg")  # for output with no weights
MOST_SHOWN_DECIMALS = 17


def whole(name: str, help_text: str, least: int = 1, most: int = 10**12) -> Any:
    def parse(text: str) -> int:
        text = str(text).strip()
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            key = "read.not-between" if most < 10**12 else "read.not-at-least"
            raise InputError(key, key=name, text=text, least=least, most=most)
        return int(text)

    return typer.Option(name, help=help_text, callback=parse, metavar="N")


def one_of(name: str, help_text: str, choices: tuple[str, ...], unlisted: str = "") -> Any:
    """`unlisted` is a choice that works only beside some other option, and so is not offered."""

    def parse(text: str) -> str:
        if text.lower() not in (*choices, *unlisted.split()):
            error = InputError("read.not-a-choice", key=name, text=text)
            raise error.suggest("read.choices", names=", ".join(choices))
        return text.lower()

    def complete(incomplete: str) -> list[str]:
        return [choice for choice in choices if choice.startswith(incomplete)]

    return typer.Option(
        name,
        help=f"{help_text}: {', '.join(choices)}.",
        callback=parse,
        autocompletion=complete,
        metavar="NAME",
    )


def text(name: str, help_text: str, metavar: str) -> Any:
    return typer.Option(name, help=help_text, metavar=metavar)


def flag(name: str, help_text: str) -> Any:
    return typer.Option(name, help=help_text)


def argument(metavar: str, help_text: str, complete: Callable[..., list[str]] | None = None) -> Any:
    return typer.Argument(metavar=metavar, help=help_text, autocompletion=complete)


Text = str | None
Whole = int | None

File = Annotated[Text, argument("FILE", "A YAML or JSON problem; - is standard input.")]
Explain = Annotated[bool, flag("--explain", "Show the pen-and-paper working.")]
Query = Annotated[Text, text("--query", "Only this token, by label or number.", "TOKEN")]
HeadNumber = Annotated[Whole, whole("--head", "Only this head.")]
LayerNumber = Annotated[Whole, whole("--layer", "Only this layer.")]
StepId = Annotated[Text, text("--step", "Only this step, such as scores or head2.q.", "ID")]
Decimals = Annotated[
    Whole, whole("--decimals", "Decimals shown (default 4).", 0, MOST_SHOWN_DECIMALS)
]
HandDecimals = Annotated[
    Whole, whole("--hand", "Round to N decimals as you go, like a person.", 0, 12)
]
Full = Annotated[bool, flag("--full", "Shorten no matrix and no sum; work every token.")]
Causal = Annotated[
    bool | None, flag("--causal/--no-causal", "Hide later tokens, whatever the file says.")
]
Heads = Annotated[Whole, whole("--heads", "Split into this many heads.")]
ScaleText = Annotated[Text, text("--scale", "Multiplier of the scores, none or auto.", "S")]
Temperature = Annotated[Text, text("--temperature", "Divisor of the scaled scores.", "T")]
Offset = Annotated[Text, text("--offset", "How many keys come before the first query.", "N")]
Layout = Annotated[
    Text, one_of("--layout", "Which way matrices lie", ("in-out", "out-in", "columns"))
]
AnyFormat = Annotated[Text, one_of("--format", "Output", ALL_FORMATS)]
TextFormat = Annotated[Text, one_of("--format", "Output", TEXT_FORMATS)]
Json = Annotated[bool, flag("--json", "Short for --format json.")]
OutputFile = Annotated[Text, text("--output", "Write here; the suffix picks the format.", "FILE")]
Lang = Annotated[Text, one_of("--lang", "Language", LANGUAGES)]
Ascii = Annotated[bool, flag("--ascii", "Use plain characters only.")]
Encoding = Annotated[Text, text("--encoding", "The input's encoding, such as gbk.", "E")]
DtypeName = Annotated[Text, one_of("--dtype", "Precision", ("float64", "float32"))]
Batch = Annotated[Whole, whole("--batch", "Which item of a batch to work.")]


def overrides(**given: object) -> dict[str, str]:
    """The problem file's keys that options replace."""
    return {name: str(value) for name, value in given.items() if value is not None}


def require(needed: str, is_given: object, **options: object) -> None:
    """Each of these options makes sense only beside the `needed` one."""
    for name, value in options.items():
        if value is not None and value is not False and not is_given:
            raise InputError(
                "cli.needs-option", option=f"--{name.replace('_', '-')}", needed=needed
            )


def require_one_arithmetic(hand: int | None, dtype: str | None) -> None:
    if hand is not None and dtype == "float32":
        raise InputError("cli.two-arithmetics")
