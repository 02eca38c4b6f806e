from attncalc.cli.commands.run import stopping_at

_HELP = """Stop at the raw scores: each query's dot product with each key.

\b
Example:
  attncalc example simple | attncalc score --explain
"""

command = stopping_at("score", _HELP, pictures=False)
