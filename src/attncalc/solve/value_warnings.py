"""Warnings about values that are legal, but probably not what was meant."""

from collections.abc import Iterator

import numpy as np

from attncalc.engine.arithmetic import HIDDEN, floats
from attncalc.engine.ops import Given, Region
from attncalc.engine.plan import Plan, Step, Trace, evaluate
from attncalc.engine.problem import Problem
from attncalc.engine.scores import Mask
from attncalc.engine.weights import DivideBySum, Normalize
from attncalc.messages import Message
from attncalc.text import some_of


def _blind_rows(scores: Step, trace: Trace) -> list[int]:
    if scores.id in trace.values:
        blind = (trace.values[scores.id] == HIDDEN).all(axis=1)
        return [
            row for row, is_blind in zip(trace.rows_of(scores.id), blind, strict=True) if is_blind
        ]
    if not isinstance(scores.op, Mask):
        return []
    queries, keys = scores.shape
    rows = []
    for start in range(0, queries, 256):
        block = np.arange(start, min(start + 256, queries))
        some_see, all_see = scores.op.span(block, keys)
        if scores.op.keep is not None or not all_see:
            seen = some_see or range(0)
            rows += block[~scores.op.visible(Region(block, seen)).any(axis=1)].tolist()
    return rows


def _has_negative(scores: Step, plan: Plan, trace: Trace) -> bool:
    values = trace.values.get(scores.id)
    if values is None:  # tiled, so some rows stand for all
        sample = tuple(range(0, scores.shape[0], -(-scores.shape[0] // 64)))
        known = {
            key: trace.values[key]
            for key in plan.leading_to([scores.id]).steps
            if key in trace.values
        }
        given = (plan[key]._replace(op=Given(held), inputs=()) for key, held in known.items())
        values = evaluate(plan.replacing(given).leading_to([scores.id]), trace.calc, sample).values[
            scores.id
        ]
    numbers = floats(values)
    return bool(((numbers < 0) & (numbers != HIDDEN)).any())


def value_warnings(problem: Problem, plan: Plan, trace: Trace) -> Iterator[Message]:
    blind: set[int] = set()
    negative = False
    for step in plan:
        if isinstance(step.op, Normalize):
            scores = plan[step.inputs[0]]
            blind.update(_blind_rows(scores, trace))
            if isinstance(step.op, DivideBySum):
                negative = negative or _has_negative(scores, plan, trace)
    if blind:
        names = [problem.tokens[row] for row in sorted(blind)]
        yield Message("solve.sees-nothing", tokens=some_of(names, 8))
    if negative:
        yield Message("solve.negative-shares")
