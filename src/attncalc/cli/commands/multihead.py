from attncalc.cli.commands.run import stopping_at

_HELP = """Work each head, their concatenation and its projection.

\b
Example:
  attncalc example multihead | attncalc multihead --head 2
"""

command = stopping_at("multihead", _HELP)
