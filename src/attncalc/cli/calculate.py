"""`run`, and the five commands that stop at one of its steps."""

from typing import Annotated

import typer

from attncalc.cli import options as o
from attncalc.cli.command import Command

_HELP = {
    "run": """Work every step that the file allows.

With no file and nothing piped in, it works a built-in sentence.

\b
Example:
  attncalc example sentence | attncalc run --query journey --explain
""",
    "score": """Stop at the raw scores: each query's dot product with each key.

\b
Example:
  attncalc example simple | attncalc score --explain
""",
    "softmax": """Stop at the attention weights, of a file or of typed numbers.

\b
Example:
  attncalc softmax 1 -2 3 --explain
""",
    "mix": """Mix the values by the attention weights into context vectors.

\b
Example:
  attncalc example simple | attncalc mix --query journey
""",
    "qkv": """Work one head, from its projections to its context vectors.

\b
Example:
  attncalc example sentence | attncalc qkv --causal
""",
    "multihead": """Work each head, their concatenation and its projection.

\b
Example:
  attncalc example multihead | attncalc multihead --head 2
""",
}


def register(app: typer.Typer, name: str) -> None:
    numbers = name == "softmax"
    source = (
        o.argument(
            "FILE | NUMBER...", "A problem file, - for standard input, or one row of scores."
        )
        if numbers
        else o.argument("FILE", "A YAML or JSON problem; - is standard input.")
    )

    formats = o.one_of(
        "--format", "Output", o.TEXT_FORMATS if name == "score" else o.FORMATS, "svg"
    )

    # Unknown options are let through for `softmax`, so that -2 and -inf can be numbers.
    @app.command(
        name, cls=Command, help=_HELP[name], context_settings={"ignore_unknown_options": numbers}
    )
    def command(
        arguments: Annotated[list[str] | None, source] = None,
        explain: o.Explain = False,
        query: o.Query = None,
        head: o.Head = None,
        layer: o.Layer = None,
        step: o.Step = None,
        decimals: o.Decimals = None,
        hand: o.Hand = None,
        tile: Annotated[o.Whole, o.whole("--tile", "Show the softmax in blocks of N keys.")] = None,
        full: o.Full = False,
        causal: o.Causal = None,
        heads: o.Heads = None,
        scale: o.Scale = None,
        temperature: o.Temperature = None,
        format_name: Annotated[o.Text, formats] = None,
        as_json: o.Json = False,
        output: o.Output = None,
        lang: o.Lang = None,
        plain: o.Ascii = False,
        encoding: o.Encoding = None,
        dtype: o.Dtype = None,
        batch: o.Batch = None,
    ) -> None:
        from attncalc.cli import inputs, results
        from attncalc.cli.output import Destination
        from attncalc.messages import InputError
        from attncalc.reading.context import Context
        from attncalc.reading.loading import load
        from attncalc.reading.problem.labels import find_label
        from attncalc.solve.view import View

        destination = Destination(format_name, as_json, output, arrays=True)
        context = Context(encoding, batch)
        arguments = arguments or []
        if numbers:
            root = inputs.tree_of_softmax(arguments, context)
        elif len(arguments) > 1:
            raise InputError("cli.extra-argument", name=arguments[1])
        else:
            root = inputs.tree_of(next(iter(arguments), None), context, name)
        keys = o.overrides(
            causal=causal, heads=heads, scale=scale, temperature=temperature, tile=tile
        )
        loaded = load(root, context, keys)
        row = None if query is None else find_label(query, loaded.problem.tokens)
        display = results.Display(decimals, hand, dtype, explain, full, tile is not None)
        results.deliver(loaded, View(name, row, head, layer, step), display, destination)
