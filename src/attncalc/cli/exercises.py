"""`quiz`."""

from typing import Annotated

import typer

from attncalc.cli import options as o
from attncalc.cli.command import Command
from attncalc.messages import InputError

TOPICS = ("score", "softmax", "mix", "qkv", "causal", "multihead", "rope", "grouped", "decode")
SIZES = ("small", "medium", "large")


def quiz(
    topic: Annotated[str, o.one_of("--topic", "What to practise", TOPICS)] = "qkv",
    size: Annotated[str, o.one_of("--size", "Two, three or four tokens", SIZES)] = "medium",
    seed: Annotated[
        o.Whole, o.whole("--seed", "The same seed gives the same exercises.", 0)
    ] = None,
    count: Annotated[o.Whole, o.whole("--count", "How many; needs --output.", 1, 1000)] = None,
    output: Annotated[
        o.Text, o.text("--output", "Write problem files, worksheets and keys here.", "FOLDER")
    ] = None,
    key: Annotated[bool, o.flag("--key", "Print the worked key.")] = False,
    interactive: Annotated[bool, o.flag("--interactive", "Ask step by step, and mark.")] = False,
    format_name: Annotated[
        o.Text, o.one_of("--format", "Worksheet and key", o.TEXT_FORMATS, "svg")
    ] = None,
    as_json: o.Json = False,
    lang: o.Lang = None,
    plain: o.Ascii = False,
) -> int:
    """Make exercises, with worksheets and worked keys.

    By default it prints one problem file with blank answers, which `check` marks. With --format
    it prints the worksheet.

    \b
    Example:
      attncalc quiz --topic causal --seed 7 --count 3 --output week5
    """
    import os

    from attncalc.cli import handouts
    from attncalc.cli.output import Destination
    from attncalc.quiz.draws import draw

    chosen = Destination(format_name, as_json, None).format if format_name or as_json else None
    others = {"--output": output, "--count": count, "--key": key, "--format": chosen}
    for name in (name for name, value in others.items() if value and interactive):
        raise InputError("cli.clash", first="--interactive", second=name)
    if (count or 1) > 1 and not output:
        raise InputError("cli.needs-option", option="--count", needed="--output")
    if chosen == "svg" and (output or not key):  # only a key has weights to draw
        error = InputError("read.not-a-choice", key="--format", text=chosen)
        raise error.suggest("read.choices", names=", ".join(o.TEXT_FORMATS))
    if key and seed is None and not output:
        raise InputError("cli.needs-option", option="--key", needed="--seed")
    seed = int.from_bytes(os.urandom(2)) if seed is None else seed
    exercises = [draw(topic, size, seed, number + 1) for number in range(count or 1)]
    if interactive:
        from attncalc.cli.tutor import tutor

        return tutor(exercises[0])
    if output:
        handouts.write_all(exercises, output, chosen)
    else:
        handouts.print_one(exercises[0], chosen, key)
    return 0


def register(app: typer.Typer, name: str) -> None:
    app.command(name, cls=Command)(quiz)
