from attncalc.cli.commands.run import stopping_at

_HELP = """Work one head, from its projections to its context vectors.

\b
Example:
  attncalc example sentence | attncalc qkv --causal
"""

command = stopping_at("qkv", _HELP)
