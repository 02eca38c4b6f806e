from attncalc.cli.commands.run import stopping_at

_HELP = """Stop at the attention weights, of a file or of typed numbers.

\b
Example:
  attncalc softmax 1 -2 3 --explain
"""
CONTEXT_SETTINGS = {"ignore_unknown_options": True}  # so that -2 and -inf can be numbers

command = stopping_at("softmax", _HELP, numbers=True)
