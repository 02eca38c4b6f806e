from attncalc.cli.commands.run import stopping_at

_HELP = """Mix the values by the attention weights into context vectors.

\b
Example:
  attncalc example simple | attncalc mix --query journey
"""

command = stopping_at("mix", _HELP)
