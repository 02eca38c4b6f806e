"""The command line."""

import gc
import os
import sys


def main() -> None:
    # One command and out: collecting cycles and tearing down modules would only cost time.
    gc.disable()
    from attncalc.cli.application import execute

    os._exit(execute(sys.argv[1:]))
