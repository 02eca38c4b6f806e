"""`model`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from attncalc.cli import options as o
from attncalc.cli.command import Command
from attncalc.messages import InputError


def model(
    name: Annotated[str, o.argument("NAME", "A name on the Hugging Face hub, or a folder.")],
    text: Annotated[str, o.argument("TEXT", "The sentence, in quotes.")],
    query: Annotated[o.Text, o.text("--query", "Where this token looks.", "TOKEN")] = None,
    key: Annotated[
        o.Text, o.text("--key", "Rank heads by the query's link to this.", "TOKEN")
    ] = None,
    layer: o.Layer = None,
    head: o.Head = None,
    step: o.Step = None,
    explain: o.Explain = False,
    export: Annotated[
        o.Text, o.text("--export", "Save the head as a problem file.", "FILE")
    ] = None,
    decimals: o.Decimals = None,
    hand: o.Hand = None,
    full: o.Full = False,
    format_name: o.Format = None,
    as_json: o.Json = False,
    output: o.Output = None,
    lang: o.Lang = None,
    plain: o.Ascii = False,
    dtype: o.Dtype = None,
) -> None:
    """Show a trained model's attention on a sentence.

    It takes BERT, GPT-2 and Llama models, and needs the `models` extra. With no --layer it
    surveys all heads.

    \b
    Example:
      attncalc model distilbert/distilgpt2 "The cat sat on the mat." --query sat
    """
    from attncalc.cli import heads, streams
    from attncalc.cli.output import Destination
    from attncalc.cli.results import Display
    from attncalc.models.forward import Model
    from attncalc.solve.view import View

    of_a_layer = {
        "--head": head,
        "--step": step,
        "--explain": explain,
        "--export": export,
        "--hand": hand is not None,
    }
    for option in (option for option, value in of_a_layer.items() if value and not layer):
        raise InputError("cli.needs-option", option=option, needed="--layer")
    if key is not None and query is None:
        raise InputError("cli.needs-option", option="--key", needed="--query")
    if export and not head:
        raise InputError("cli.needs-option", option="--export", needed="--head")
    if export and Path(export).suffix.lower() not in ("", ".yaml", ".yml", ".json"):
        error = InputError("cli.suffix", suffix=Path(export).suffix)
        raise error.suggest("read.choices", names=".yaml, .json")
    if export and output and os.path.realpath(export) == os.path.realpath(output):
        raise InputError("cli.clash", first=f"--export {export}", second=f"--output {output}")
    if key is not None and layer:
        raise InputError("cli.clash", first="--key", second="--layer")
    destination = Destination(format_name, as_json, output, arrays=True)
    if destination.format == "svg" and not layer and query is None:
        raise InputError("cli.needs-option", option="--format svg", needed="--layer")

    loaded = Model(name, text, dtype or "float64")
    streams.warn(loaded.store.warnings)
    if head and head > loaded.family.heads:
        raise InputError("solve.no-head", head=head, count=loaded.family.heads)
    row, column = (None if label is None else loaded.sentence.find(label) for label in (query, key))
    if loaded.family.causal and row is not None and column is not None and column > row:
        raise InputError("model.later-key", query=query, key=key)
    display = Display(decimals, hand, dtype, explain, full)
    if layer:
        heads.deliver_layer(
            loaded, layer, View("model", row, head, None, step), display, destination, export
        )
    else:
        heads.deliver_survey(loaded, row, column, display, destination)


def register(app: typer.Typer, name: str) -> None:
    app.command(name, cls=Command)(model)
