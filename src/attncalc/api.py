"""The Python API: the command line's reader and engine, with arrays in and out."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from numpy.typing import ArrayLike

from attncalc.engine import Array
from attncalc.engine.hand import MOST_HAND_DECIMALS
from attncalc.messages import InputError
from attncalc.reading.context import Context
from attncalc.reading.loading import load, problem_tree
from attncalc.reading.syntax.tree import from_python
from attncalc.solve.request import arithmetic, solve
from attncalc.solve.solution import Audience
from attncalc.solve.view import View

__all__ = ["InputError", "Result", "attention", "run"]

Dtype = Literal["float32", "float64"]
_Problem = Mapping[str, object] | str | os.PathLike[str]


@dataclass(frozen=True)
class Result:
    """Each step by id, in the order of the computation. A hidden score is -inf."""

    tokens: tuple[str, ...]
    steps: dict[str, Array]
    result: Array
    warnings: tuple[str, ...]


def _run(problem: _Problem, dtype: str, hand: int | None, audience: Audience) -> Result:
    if dtype not in ("float32", "float64"):
        raise InputError("read.not-a-choice", key="dtype", text=dtype)
    if hand is not None and not 0 <= hand <= MOST_HAND_DECIMALS:
        raise InputError(
            "read.not-between", key="hand", text=hand, least=0, most=MOST_HAND_DECIMALS
        )
    context = Context()
    if isinstance(problem, Mapping):
        root = from_python(problem, "problem")
    else:
        root = problem_tree(Path(problem), context)
    done = solve(load(root, context), View(), arithmetic(dtype, hand), audience)
    tokens, query = done.problem.tokens, done.view.query
    return Result(
        tokens if query is None else (tokens[query],),
        done.step_arrays(),
        done.result_array(),
        tuple(warning.text() for warning in done.warnings),
    )


def run(problem: _Problem, *, dtype: Dtype = "float64", hand: int | None = None) -> Result:
    """Work every step of a problem file, or of a mapping with a problem file's keys."""
    return _run(problem, dtype, hand, Audience())


def attention(
    q: ArrayLike, k: ArrayLike, v: ArrayLike, *, dtype: Dtype = "float64", **keys: object
) -> Array:
    """The result alone, in memory that grows in step with the tokens.

    `keys` are a problem file's, such as `heads=8` or `causal=True`.
    """
    done = _run({"q": q, "k": k, "v": v, **keys}, dtype, None, Audience("result"))
    for warning in done.warnings:
        warnings.warn(warning, stacklevel=2)
    return done.result
