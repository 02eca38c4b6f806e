"""The sentences around the tables: purposes, the scale, saturation, and who attends to whom."""

from collections.abc import Iterator

import numpy as np

from attncalc.document import Block, Paragraph
from attncalc.engine.arithmetic import HIDDEN, Arithmetic, floats
from attncalc.engine.builder import unscaled_reason
from attncalc.engine.ops import base, copies, linear, positions, scores, weights
from attncalc.engine.plan import Step
from attncalc.engine.problem import Array
from attncalc.locales import say
from attncalc.present import equations as eq
from attncalc.present.digits import written
from attncalc.present.notation import Notation, symbol
from attncalc.solve.solution import Solution
from attncalc.text import Line, joined, math, some_of, words

_SATURATED = 0.999  # the softmax's slope there, a(1 - a), is below 0.001
_NAMED = 12  # tokens or heads in a closing line


def purpose(step: Step, notation: Notation) -> Line:
    op = step.op
    layer = step.part
    match op:
        case copies.Edited():
            return say("steps.edited")
        case copies.Given():
            key = step.name if step.name in ("x", "memory", "positions") else "given"
        case linear.Project():
            key = step.name
        case linear.Add():
            key = step.name
        case positions.Sinusoid():
            return notation.say("explain.sinusoid", base=f"{op.base:g}", width=op.width)
        case positions.Rotate():
            return notation.say(f"explain.{op.pairing}", base=f"{op.base:g}", width=op.width)
        case positions.Alibi():
            return say("explain.alibi", exponent=f"{op.exponent:g}")
        case copies.Columns():
            shared = layer.kv_heads < layer.heads and step.name != "q"
            key = "shared-columns" if shared else "columns"
            return notation.say(f"explain.{key}", run=op.run + 1, width=op.width)
        case scores.Mask():
            reasons = {"causal": layer.causal, "window": layer.window != (None, None)}
            kinds = [kind for kind, applies in reasons.items() if applies]
            lines = [say(f"explain.{kind}") for kind in (*kinds, "mask")]
            return joined(say("steps.space"), lines)
        case _:
            key = type(op).__name__.lower()
    return notation.say(f"explain.{key}")


def settings(step: Step, work: Solution, writer: eq.Writer) -> Iterator[Block]:
    """The numbers behind a formula's letters. The scale is always stated."""
    op, calc, problem = step.op, work.trace.calc, work.problem
    letters: dict[type[base.Op], tuple[str, str]] = {
        scores.Divide: ("T", "divisor"),
        scores.Softcap: ("c", "cap"),
        scores.Multiply: ("scale", "factor"),
        weights.Drop: ("p", "p"),
    }
    if isinstance(op, scores.DivideByRoot):
        root = writer.chain(math("√d_k"), eq.root(op.d_k), calc.root(op.d_k)[0, 0])
        yield Paragraph(say("steps.scale-root", root=root), "note")
    elif isinstance(op, positions.Alibi):
        yield Paragraph(writer.chain(math("m"), op.slope(calc)[0, 0]), "note")
    elif type(op) in letters:
        letter, attribute = letters[type(op)]
        value = calc.take(getattr(op, attribute))[0, 0]
        yield Paragraph(say("steps.as-given", setting=writer.chain(math(letter), value)), "note")
    elif isinstance(op, weights.Normalize):
        if reason := unscaled_reason(problem, step.part):
            yield Paragraph(say(f"steps.unscaled-{reason}"), "note")
    elif isinstance(op, linear.Dot) and work.plan[step.inputs[0]].name in ("x", "positioned"):
        if "memory" not in problem.inputs:
            source = symbol(work.plan[step.inputs[0]])
            yield Paragraph(say("steps.no-projections", source=source), "note")


def tiny_inputs(values: Array, places: int) -> Iterator[Block]:
    sizes = np.abs(values)
    if values.size < 1000 and ((sizes > 0) & (sizes < 0.5 * 10.0**-places)).any():
        yield Paragraph(say("steps.tiny"), "note")


def saturation(step: Step, work: Solution) -> Iterator[Block]:
    if not isinstance(step.op, weights.Softmax):
        return
    rows = work.rows(step)
    given, shares = floats(work.matrix(work.plan[step.inputs[0]])), work.matrix(step)
    if shares.dtype == object:  # rounded weights can reach 1 with no saturation
        with np.errstate(all="ignore"):
            shares = step.op.apply(Arithmetic(), step.whole(), given)
    stuck = (shares.max(axis=1) > _SATURATED) & ((given != HIDDEN).sum(axis=1) > 1)
    if stuck.any():
        tokens = some_of(
            [work.problem.tokens[rows[index]] for index in np.flatnonzero(stuck)], _NAMED
        )
        yield Paragraph(say("steps.saturated", tokens=tokens, limit=_SATURATED), "note")


def _strongest(step: Step, work: Solution, places: int) -> Line:
    problem, links = work.problem, []
    rows, matrix = work.rows(step), work.matrix(step)
    for row, values in zip(rows[:_NAMED], matrix, strict=False):
        numbers = floats(values)
        best = numbers.max()
        if best == HIDDEN or (step.name == "weights" and not numbers.any()):
            target = say("steps.nothing")
        else:
            tied = np.flatnonzero(np.isclose(numbers, best, rtol=1e-12, atol=0))
            keys = [problem.key_tokens[key] for key in tied[:4]] + ["…"] * (len(tied) > 4)
            even = len(tied) == len(numbers) > 2
            names = say("steps.all-alike") if even else words(" / ".join(keys))
            target = (*names, *words(f" ({written(values[tied[0]], places)})"))
        links.append((*words(problem.tokens[row]), *math(" → "), *target))
    return joined(words(", "), links + [words("…")] * (len(rows) > _NAMED))


def closing_lines(work: Solution, places: int) -> Iterator[Block]:
    layer = work.result[0].layer
    shares = [step for step in work.trace.plan if step.layer == layer and step.name == "weights"]
    steps = shares or [step for step in work.result if step.over_keys]
    for step in steps[:_NAMED]:
        key = f"steps.strongest-{'weights' if shares else 'scores'}" + "-head" * bool(step.head)
        yield Paragraph(say(key, head=step.head, links=_strongest(step, work, places)))
