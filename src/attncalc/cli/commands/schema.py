from attncalc.cli import streams


def command() -> None:
    from attncalc.reading.problem.schema import schema_text

    streams.write(schema_text())
