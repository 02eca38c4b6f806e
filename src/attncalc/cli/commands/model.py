import os
from pathlib import Path
from typing import Annotated

import typer

from attncalc.cli import options as o
from attncalc.messages import InputError, Message


def command(
    ctx: typer.Context,
    name: Annotated[str, o.argument("NAME")],
    text: Annotated[str, o.argument("TEXT")],
    query: Annotated[o.Text, o.text("--query", "TOKEN")] = None,
    key: Annotated[o.Text, o.text("--key", "TOKEN")] = None,
    layer: o.LayerNumber = None,
    head: o.HeadNumber = None,
    step: o.StepId = None,
    explain: o.Explain = False,
    export: Annotated[o.Text, o.text("--export", "FILE")] = None,
    decimals: o.Decimals = None,
    figures: o.Figures = None,
    hand: o.HandDecimals = None,
    full: o.Full = False,
    format_name: o.AnyFormat = None,
    as_json: o.Json = False,
    output: o.OutputFile = None,
    lang: o.Lang = None,
    ascii_only: o.Ascii = False,
    dtype: o.DtypeName = None,
) -> None:
    from attncalc.cli.destination import Destination
    from attncalc.cli.files import write_text
    from attncalc.models.forward import Model
    from attncalc.models.views import LayerView, survey, survey_output
    from attncalc.solve.view import View

    o.require(
        "--layer",
        layer,
        head=head,
        step=step,
        explain=explain,
        export=export,
        hand=hand,
        figures=figures,
    )
    o.require("--query", query is not None, key=key)
    o.require("--head", head, export=export)
    o.require_one_arithmetic(hand, dtype)
    if export and Path(export).suffix.lower() not in ("", ".yaml", ".yml", ".json"):
        error = InputError("cli.suffix", suffix=Path(export).suffix)
        raise error.suggest("read.choices", names=".yaml, .json")
    if export and output and os.path.realpath(export) == os.path.realpath(output):
        raise InputError("cli.clash", first=f"--export {export}", second=f"--output {output}")
    if key is not None and layer:
        raise InputError("cli.clash", first="--key", second="--layer")
    terminal = ctx.obj
    destination = Destination(terminal, format_name, as_json, output, arrays=True)
    form, display = destination.format, destination.display(decimals, hand, explain, full, figures)
    if form.is_picture and not layer and query is None:
        raise InputError("cli.needs-option", option=f"--format {form.name}", needed="--layer")

    model = Model(name, text, dtype or "float64")
    terminal.warn(model.store.warnings)
    row, column = model.find(head, query, key)
    with terminal.progress_bar() as bar:
        if layer:
            one = LayerView(
                model, layer, View("model", row, head, None, step), terminal.language, bar
            )
            result = one.output(display, destination.audience(display), form.takes != "document")
        else:
            found = survey(model, row, column, form.takes == "json", bar)
            result = survey_output(model, found, display, form.pictured)
    destination.protect(model.store.files)
    if export:
        write_text(Path(export), one.exported(export.lower().endswith(".json")), model.store.files)
        terminal.tell("note", Message("cli.wrote", path=Path(export)))
    destination.send(result)
