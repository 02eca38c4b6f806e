from typing import Annotated

import typer

from attncalc.cli import options as o
from attncalc.messages import InputError

_DTYPES = ("float64", "float32", "float16", "bfloat16")
_WIDEST = 1_000_000


def command(
    ctx: typer.Context,
    file: o.File = None,
    tokens: Annotated[o.Whole, o.whole("--tokens")] = None,
    d_model: Annotated[o.Whole, o.whole("--d-model", 1, _WIDEST)] = None,
    heads: Annotated[o.Whole, o.whole("--heads", 1, 1024)] = None,
    kv_heads: Annotated[o.Whole, o.whole("--kv-heads")] = None,
    d_head: Annotated[o.Whole, o.whole("--d-head", 1, _WIDEST)] = None,
    layers: Annotated[o.Whole, o.whole("--layers", 1, 256)] = None,
    bias: Annotated[bool, o.flag("--bias")] = False,
    dtype: Annotated[str, o.one_of("--dtype", _DTYPES)] = "float64",
    causal: o.Causal = None,
    format_name: o.TextFormat = None,
    as_json: o.Json = False,
    output: o.OutputFile = None,
    lang: o.Lang = None,
    ascii_only: o.Ascii = False,
    encoding: o.Encoding = None,
    batch: Annotated[
        o.Whole,
        o.whole("--batch"),
    ] = None,
) -> None:
    from attncalc.cli import inputs
    from attncalc.cli.destination import Destination
    from attncalc.cost.counting import Cost, Sizes
    from attncalc.cost.report import cost_output
    from attncalc.reading.context import Context
    from attncalc.reading.loading import load

    terminal, context = ctx.obj, Context(encoding, batch)
    destination = Destination(terminal, format_name, as_json, output)
    if d_model and file:
        raise InputError("cli.clash", first="--d-model", second=file)
    o.require("--tokens", tokens, d_model=d_model)
    o.require("--d-model", d_model, kv_heads=kv_heads, d_head=d_head, layers=layers, bias=bias)
    if d_model:
        counts = (heads or 1, kv_heads or heads or 1, d_head, layers or 1)
        cost = Cost(Sizes(d_model, *counts, bias, bool(causal)), dtype, tokens, batch or 1)
    else:
        try:
            root = inputs.tree_of(file, context, "cost", terminal)
        except InputError as error:
            if error.message.key == "cli.no-input":
                error.suggest("cost.sizes-fix")
            raise
        problem = load(root, context, o.overrides(heads=heads, causal=causal)).problem
        cost = Cost(problem, dtype, tokens)
    destination.protect(context.files)
    terminal.warn(context.warnings)
    destination.send(cost_output(cost, terminal.language))
