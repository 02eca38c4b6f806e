"""The mathematics: no input or output, and no sentences."""

from attncalc.engine.arithmetic import HIDDEN, Arithmetic, floats
from attncalc.engine.builder import build
from attncalc.engine.plan import Axis, Plan, Step, Trace, evaluate
from attncalc.engine.problem import Array, Problem

__all__ = [
    "HIDDEN",
    "Arithmetic",
    "Array",
    "Axis",
    "Plan",
    "Problem",
    "Step",
    "Trace",
    "build",
    "evaluate",
    "floats",
]
