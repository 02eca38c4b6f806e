import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from attncalc.cli import options as o
from attncalc.messages import InputError


def _tolerance(name: str, text: str | None) -> float:
    with suppress(ValueError):
        if 0 <= (value := float(text or 0)) < float("inf"):
            return value
    raise InputError("check.tolerance", key=name, text=text)


def command(
    ctx: typer.Context,
    file: Annotated[o.Text, o.argument("FILE")] = None,
    answers: Annotated[o.Text, o.argument("ANSWERS")] = None,
    hint: Annotated[bool, o.flag("--hint")] = False,
    explain: Annotated[bool, o.flag("--explain")] = False,
    atol: Annotated[o.Text, o.text("--atol", "X")] = None,
    rtol: Annotated[o.Text, o.text("--rtol", "X")] = None,
    query: Annotated[o.Text, o.text("--query", "TOKEN")] = None,
    head: o.HeadNumber = None,
    layer: o.LayerNumber = None,
    step: o.StepId = None,
    decimals: o.Decimals = None,
    causal: o.Causal = None,
    heads: o.Heads = None,
    scale: o.ScaleText = None,
    temperature: o.Temperature = None,
    offset: o.Offset = None,
    layout: o.Layout = None,
    format_name: o.TextFormat = None,
    as_json: o.Json = False,
    output: o.OutputFile = None,
    lang: o.Lang = None,
    ascii_only: o.Ascii = False,
    encoding: o.Encoding = None,
    batch: o.Batch = None,
) -> int:
    from attncalc.cli import inputs
    from attncalc.cli.destination import Destination
    from attncalc.marking.ranges import Fixed
    from attncalc.marking.report import Reporter
    from attncalc.marking.submissions import Marker
    from attncalc.reading.context import Context
    from attncalc.reading.loading import load
    from attncalc.solve.view import View

    terminal, context = ctx.obj, Context(encoding, batch)
    destination = Destination(terminal, format_name, as_json, output)
    keys = o.overrides(
        causal=causal,
        heads=heads,
        scale=scale,
        temperature=temperature,
        offset=offset,
        layout=layout,
    )
    fixed = Fixed(_tolerance("--atol", atol), _tolerance("--rtol", rtol)) if atol or rtol else None
    marker = Marker(
        context, keys, fixed, query, View("run", None, head, layer, step), terminal.tell
    )
    is_class = os.path.isdir(answers or file or "")  # noqa: PTH112 (Path's raises on a long name)
    loaded = None
    if answers or not is_class:
        loaded = load(inputs.tree_of(file, context, "check", terminal), context, keys)
    piped = inputs.tree_of("-", context, "check", terminal, True) if answers == "-" else None
    terminal.warn(context.warnings if answers else ())
    if loaded and not is_class:
        marking = marker.mark(loaded, piped or (Path(answers) if answers else None))
        destination.protect(context.files)
        display = destination.display(decimals, None, explain, full=False)
        destination.send(Reporter(marking, display, hint).output())
        return int(marking.first_wrong is not None)

    from attncalc.marking.classroom import class_output, exit_status

    results = marker.mark_class(loaded, Path(answers or file or ""))
    destination.protect(context.files)
    destination.send(class_output(results, terminal.language, hint))
    return int(exit_status(results))
