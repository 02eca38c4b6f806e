"""`check`."""

from typing import TYPE_CHECKING, Annotated

import typer

from attncalc.cli import options as o
from attncalc.cli.command import Command
from attncalc.messages import InputError

if TYPE_CHECKING:
    from attncalc.marking.tolerance import Fixed


def _fixed(atol: str | None, rtol: str | None) -> "Fixed | None":
    from attncalc.marking.tolerance import Fixed

    def number(name: str, text: str | None) -> float:
        try:
            value = float(text or 0)
        except ValueError:
            value = -1
        if not 0 <= value < float("inf"):
            raise InputError("check.tolerance", key=name, text=text)
        return value

    return Fixed(number("--atol", atol), number("--rtol", rtol)) if atol or rtol else None


def check(
    file: Annotated[
        o.Text, o.argument("FILE", "The problem, or a folder of problems with their answers.")
    ] = None,
    answers: Annotated[
        o.Text, o.argument("ANSWERS", "Answers as YAML, JSON or .npz, or a folder of them.")
    ] = None,
    hint: Annotated[bool, o.flag("--hint", "Say where and what kind, but not the answer.")] = False,
    explain: Annotated[
        bool, o.flag("--explain", "Work every wrong step, not only the first.")
    ] = False,
    atol: Annotated[o.Text, o.text("--atol", "A fixed absolute tolerance.", "X")] = None,
    rtol: Annotated[o.Text, o.text("--rtol", "A fixed relative tolerance.", "X")] = None,
    query: Annotated[o.Text, o.text("--query", "Mark only this token's rows.", "TOKEN")] = None,
    head: o.Head = None,
    layer: o.Layer = None,
    step: o.Step = None,
    decimals: o.Decimals = None,
    causal: o.Causal = None,
    heads: o.Heads = None,
    scale: o.Scale = None,
    temperature: o.Temperature = None,
    format_name: o.TextFormat = None,
    as_json: o.Json = False,
    output: o.Output = None,
    lang: o.Lang = None,
    plain: o.Ascii = False,
    encoding: o.Encoding = None,
    batch: o.Batch = None,
) -> int:
    """Mark answers: find the first wrong step, name the mistake.

    The answers stand under `answers:` in FILE, or in ANSWERS. The exit status is 1 if one is wrong.

    \b
    Example:
      attncalc example homework | attncalc check
    """
    from attncalc.cli.output import Destination
    from attncalc.cli.submissions import Marker
    from attncalc.marking.report import Telling

    destination = Destination(format_name, as_json, output)
    keys = o.overrides(causal=causal, heads=heads, scale=scale, temperature=temperature)
    marker = Marker(keys, encoding, batch, _fixed(atol, rtol), query, (head, layer, step))
    return marker.deliver(file, answers, destination, Telling(decimals, hint, explain))


def register(app: typer.Typer, name: str) -> None:
    app.command(name, cls=Command)(check)
