"""`cost`."""

from typing import Annotated

import typer

from attncalc.cli import options as o
from attncalc.cli.command import Command
from attncalc.messages import InputError

_DTYPES = ("float64", "float32", "float16", "bfloat16")
_WIDEST = 1_000_000


def cost(
    file: o.File = None,
    tokens: Annotated[o.Whole, o.whole("--tokens", "The length, with or without a file.")] = None,
    d_model: Annotated[o.Whole, o.whole("--d-model", "The width of x.", 1, _WIDEST)] = None,
    heads: Annotated[o.Whole, o.whole("--heads", "The number of heads.", 1, 1024)] = None,
    kv_heads: Annotated[o.Whole, o.whole("--kv-heads", "Key/value heads, if fewer.")] = None,
    d_head: Annotated[
        o.Whole, o.whole("--d-head", "A head's width, if not d-model / heads.", 1, _WIDEST)
    ] = None,
    layers: Annotated[
        o.Whole, o.whole("--layers", "Layers, each with its own weights.", 1, 256)
    ] = None,
    bias: Annotated[bool, o.flag("--bias", "Give each projection a bias.")] = False,
    dtype: Annotated[str, o.one_of("--dtype", "The size of a number", _DTYPES)] = "float64",
    causal: o.Causal = None,
    format_name: o.TextFormat = None,
    as_json: o.Json = False,
    output: o.Output = None,
    lang: o.Lang = None,
    plain: o.Ascii = False,
    encoding: o.Encoding = None,
    batch: Annotated[
        o.Whole,
        o.whole("--batch", "The number of sequences; with a file, which item of its batch."),
    ] = None,
) -> None:
    """Count parameters, multiply-adds and memory.

    Give a problem file, or sizes alone.

    \b
    Example:
      attncalc cost --tokens 1024 --d-model 768 --heads 12 --dtype float32
    """
    from attncalc.cli import inputs, streams
    from attncalc.cli.output import Destination
    from attncalc.cost.counting import Cost, Lengths, Sizes
    from attncalc.cost.report import cost_document
    from attncalc.reading.context import Context
    from attncalc.reading.loading import load

    destination = Destination(format_name, as_json, output)
    context, with_biases = Context(encoding, batch), None
    sizes = {"--kv-heads": kv_heads, "--d-head": d_head, "--layers": layers, "--bias": bias}
    if d_model:
        if file:
            raise InputError("cli.clash", first="--d-model", second=file)
        if not tokens:
            raise InputError("cli.needs-option", option="--d-model", needed="--tokens")
        shape = Sizes(
            d_model, heads or 1, kv_heads or heads or 1, d_head, layers or 1, bias, bool(causal)
        )
        problem, lengths = shape.problem(), Lengths(tokens, tokens, batch or 1)
        if not bias:
            with_biases = Cost(shape._replace(bias=True).problem(), lengths, dtype, True).parameters
    else:
        for name in (name for name, value in sizes.items() if value):
            raise InputError("cli.needs-option", option=name, needed="--d-model")
        try:
            root = inputs.tree_of(file, context, "cost")
        except InputError as error:
            raise (
                error.suggest("cost.sizes-fix") if error.message.key == "cli.no-input" else error
            ) from None
        problem = load(root, context, o.overrides(heads=heads, causal=causal)).problem
        lengths = Lengths(tokens or len(problem.tokens), tokens or len(problem.key_tokens))
    destination.protect(context.files)
    streams.warn(context.warnings)
    figures = Cost(problem, lengths, dtype, bool(d_model) or problem.tied_layers)
    if destination.format == "json":
        destination.json(figures.as_json())
    else:
        destination.document(cost_document(figures, with_biases))


def register(app: typer.Typer, name: str) -> None:
    app.command(name, cls=Command)(cost)
