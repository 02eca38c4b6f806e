"""`example` and `schema`: the files that come with the program."""

import re
from pathlib import Path
from typing import Annotated

import typer

from attncalc.cli import options as o
from attncalc.cli import streams
from attncalc.cli.command import Command
from attncalc.examples import example_files
from attncalc.locales import language, say
from attncalc.messages import InputError
from attncalc.text import as_text


def _complete(incomplete: str) -> list[str]:
    return [name for name in example_files() if name.startswith(incomplete)]


def example(
    name: Annotated[o.Text, o.argument("NAME", "The example to print.", _complete)] = None,
    output: Annotated[o.Text, o.text("--output", "Save the example here.", "FILE")] = None,
    lang: o.Lang = None,
    plain: o.Ascii = False,
) -> None:
    """List the example problems, or print one.

    \b
    Example:
      attncalc example trophy | attncalc run --query it
    """
    from attncalc.cli.output import show, write_text
    from attncalc.document import Block, Document, Paragraph, Table

    files = example_files()
    if name is None:
        rows = [[stem, as_text(say(f"cli.example-{stem}"))] for stem in files]
        header = [as_text(say(f"cli.{key}")) for key in ("example-name", "example-shows")]
        blocks: list[Block] = [Table("", header, rows), Paragraph(say("cli.example-use"), "note")]
        show(Document("", language.get(), blocks))
        return
    stem = re.sub(r"\.ya?ml$", "", name.lower())
    if stem not in files:
        error = InputError("cli.no-example", name=name)
        raise error.suggest("read.choices", names=", ".join(files))
    text = files[stem].read_text(encoding="utf-8")
    if output:
        write_text(Path(output), text, [files[stem]])
    else:
        streams.write(text.encode())  # a file's bytes, whatever the terminal's encoding


def schema() -> None:
    """Print the JSON Schema of the problem file, for editors.

    \b
    Example:
      attncalc schema > problem.schema.json
    """
    from attncalc.reading.problem.schema import schema_text

    streams.write(schema_text())


def register(app: typer.Typer, name: str) -> None:
    app.command(name, cls=Command)({"example": example, "schema": schema}[name])
