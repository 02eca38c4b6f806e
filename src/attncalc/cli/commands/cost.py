from typing import TYPE_CHECKING, Annotated, Any

import typer

from attncalc.cli import options as o
from attncalc.messages import InputError, Message

if TYPE_CHECKING:
    from attncalc.engine.architecture import Architecture

_DTYPES = ("float64", "float32", "float16", "bfloat16", "float8", "int8")
_SHORT = {
    "fp64": "float64",
    "fp32": "float32",
    "fp16": "float16",
    "half": "float16",
    "bf16": "bfloat16",
    "fp8": "float8",
}
_BIASES = ("qkv", "o", "ffn")
_WIDEST = 1_000_000
_OF_LENGTH = ("--window", "--batch", "--causal", "--no-causal")  # they change no parameter


def _architecture(d_model: int, heads: int, sizes: dict[str, Any]) -> "Architecture":
    from attncalc.engine.architecture import Architecture
    from attncalc.engine.problem import Norm

    kv_heads = sizes["kv_heads"] or heads
    if sizes["d_head"] is None and d_model % heads:
        raise InputError("cost.split", width=d_model, heads=heads)
    if heads % kv_heads:
        raise InputError("problem.kv-heads", heads=heads, kv_heads=kv_heads)
    biases = (sizes["biases"] or "").lower().replace(",", " ").split()
    for name in set(biases) - set(_BIASES):
        raise InputError("cost.biases", text=name)
    o.require("--d-ff", sizes["d_ff"], gated=sizes["gated"], **{"biases ffn": "ffn" in biases})
    o.require("--vocab", sizes["vocab"], tied=sizes["tied"])
    return Architecture(
        d_model,
        heads,
        kv_heads,
        sizes["d_head"] or d_model // heads,
        sizes["layers"] or 1,
        _BIASES if sizes["bias"] else tuple(biases),
        sizes["d_ff"] or 0,
        sizes["gated"],
        norm=sizes["norm"] and Norm(sizes["norm"]),
        vocabulary=sizes["vocab"] or 0,
        tied=sizes["tied"],
        learned_positions=sizes["max_positions"] or 0,
    )


def command(
    ctx: typer.Context,
    file: o.File = None,
    model: Annotated[o.Text, o.text("--model", "MODEL")] = None,
    tokens: Annotated[o.Whole, o.length("--tokens")] = None,
    d_model: Annotated[o.Whole, o.whole("--d-model", 1, _WIDEST)] = None,
    heads: Annotated[o.Whole, o.whole("--heads", 1, 1024)] = None,
    kv_heads: Annotated[o.Whole, o.whole("--kv-heads")] = None,
    d_head: Annotated[o.Whole, o.whole("--d-head", 1, _WIDEST)] = None,
    layers: Annotated[o.Whole, o.whole("--layers", 1, 256)] = None,
    d_ff: Annotated[o.Whole, o.whole("--d-ff", 1, 10 * _WIDEST)] = None,
    gated: Annotated[bool, o.flag("--gated")] = False,
    vocab: Annotated[o.Whole, o.whole("--vocab", 1, 100 * _WIDEST)] = None,
    tied: Annotated[bool, o.flag("--tied")] = False,
    max_positions: Annotated[o.Whole, o.length("--max-positions")] = None,
    norm: Annotated[o.Text, o.one_of("--norm", ("layer", "rms"))] = None,
    bias: Annotated[bool, o.flag("--bias")] = False,
    biases: Annotated[o.Text, o.text("--biases", "LIST")] = None,
    window: Annotated[o.Whole, o.length("--window")] = None,
    batch: Annotated[o.Whole, o.whole("--batch")] = None,
    dtype: Annotated[o.Text, o.one_of("--dtype", _DTYPES, " ".join(_SHORT))] = None,
    causal: o.Causal = None,
    settings: o.Settings = None,
    explain: Annotated[bool, o.flag("--explain")] = False,
    format_name: o.TextFormat = None,
    as_json: o.Json = False,
    output: o.OutputFile = None,
    lang: o.Lang = None,
    ascii_only: o.Ascii = False,
    encoding: o.Encoding = None,
) -> None:
    from attncalc.cli import inputs
    from attncalc.cli.destination import Destination
    from attncalc.cost.counting import Cost
    from attncalc.cost.report import cost_output
    from attncalc.reading.context import Context
    from attncalc.reading.loading import load
    from attncalc.reading.syntax.tree import Entries

    terminal, context = ctx.obj, Context(encoding, batch)
    destination = Destination(terminal, format_name, as_json, output)
    sources = [
        name for name, value in (("--d-model", d_model), ("--model", model), (file, file)) if value
    ]
    if clash := sources[1:] or ["--heads"] * bool(model and heads):
        raise InputError("cli.clash", first=sources[0], second=clash[0])
    sizes: dict[str, Any] = {
        "kv_heads": kv_heads,
        "d_head": d_head,
        "layers": layers,
        "d_ff": d_ff,
        "gated": gated,
        "vocab": vocab,
        "tied": tied,
        "max_positions": max_positions,
        "norm": norm,
        "bias": bias,
        "biases": biases,
    }
    o.require("--d-model", d_model, **sizes)
    o.require("--d-model", d_model or model, window=window)
    dtype, whole = _SHORT.get(dtype or "", dtype), None
    caveats: list[Message] = []
    if model:
        from attncalc.models.description import describe

        whole, stored_as, files, caveats = describe(model)
        context.files += files
        dtype = dtype or (stored_as if stored_as in _DTYPES else "float32")
    elif d_model:
        whole = _architecture(d_model, heads or 1, sizes)
    if whole:
        if whole.decoder and window:
            raise InputError("cli.clash", first=f"--model {model}", second="--window")
        options = whole.options if causal is None else whole.options._replace(causal=causal)
        whole = whole._replace(options=options)
        if window:
            whole = whole._replace(
                options=options._replace(window=(window - 1, None)), options_of=None
            )
        cost = Cost(whole, dtype or "float64", tokens, batch or 1)
    else:
        try:
            root = inputs.tree_of(file, context, "cost", terminal)
        except InputError as error:
            if error.message.key == "cli.no-input":
                error.suggest("cost.sizes-fix")
            raise
        if isinstance(root, Entries) and root.get("model_type"):
            raise InputError("cost.is-model", path=file)
        problem = load(root, context, o.overrides(settings, heads=heads, causal=causal)).problem
        cost = Cost(problem, dtype or "float64", tokens)
    if bias:
        terminal.ignore_typed(["--biases"], "cli.beside", other="--bias")
    if whole:
        terminal.ignore_typed(["--encoding", "--set"], "cli.without-file")
    if not cost.has_length:
        terminal.ignore_typed(_OF_LENGTH, "cli.without", needed="--tokens")
    destination.protect(context.files)
    terminal.warn([*context.warnings, *caveats])
    destination.send(cost_output(cost, terminal.language, explain, caveats, model or ""))
