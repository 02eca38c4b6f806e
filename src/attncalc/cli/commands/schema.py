from attncalc.cli import streams


def command() -> None:
    """Print the JSON Schema of the problem file, for editors.

    \b
    Example:
      attncalc schema > problem.schema.json
    """
    from attncalc.reading.problem.schema import schema_text

    streams.write(schema_text())
