"""The usual mistakes with sinks, T5's bias, a norm on each head, and RoPE's width and scaling."""

from collections.abc import Callable, Iterator

import numpy as np

from attncalc.engine import Arithmetic, Array, Plan, Step
from attncalc.engine.ops.base import Op, Region
from attncalc.engine.ops.copies import Columns, Same
from attncalc.engine.ops.norms import Standardize
from attncalc.engine.ops.positions import Relative, Rotate
from attncalc.engine.ops.weights import Softmax, SoftmaxWithSink
from attncalc.engine.problem import RopeScaling
from attncalc.marking.rewrites import USUAL, Guess, Instead, followed_by, instead, sibling


class _Reversed(Relative):
    def bucket(self, distances: Array) -> Array:
        return super().bucket(-distances)


class _Clipped(Relative):
    def bucket(self, distances: Array) -> Array:
        sizes = np.abs(distances) if self.bidirectional else np.maximum(-distances, 0)
        later = (distances > 0) & self.bidirectional
        return np.asarray(np.minimum(sizes, self.side - 1) + self.side * later)


_OTHER_BUCKETS: dict[str, Callable[[Relative], Op]] = {
    "buckets-reversed": lambda op: _Reversed(**vars(op)),
    "buckets-sides": lambda op: op.but(bidirectional=not op.bidirectional),
    "buckets-clipped": lambda op: _Clipped(**vars(op)),
}


def _at_the_end(op: Rotate, head: int) -> Op:
    return Instead(
        lambda calc, at, x: np.roll(op.apply(calc, at, np.roll(x, op.width, -1)), -op.width, -1)
    )


# From the op and the head's width.
_OTHER_WIDTHS: dict[str, Callable[[Rotate, int], Op]] = {
    "rope-whole": lambda op, head: op.but(width=head // 2 * 2),
    "rope-last": _at_the_end,
    "rope-head-width": lambda op, head: op.but(base=op.base ** (op.width / head)),
}

_OTHER_SCALINGS: dict[str, Callable[[RopeScaling], RopeScaling | None]] = {
    "unscaled": lambda scaling: None,
    "scaled-alike": lambda scaling: scaling._replace(kind="linear"),
    "scaled-faster": lambda scaling: scaling._replace(factor=1 / scaling.factor),
    "no-attention-factor": lambda scaling: scaling._replace(attention_factor=1),
}


def _over_all_heads(step: Step, norm: Standardize, split: Step) -> Step:
    def worked(calc: Arithmetic, at: Region, whole: Array) -> Array:
        return norm.scaled(calc, split.op.apply(calc, at, norm.moments(calc, whole).standard))

    return instead(step, worked, *split.inputs)


def _head_norms(plan: Plan) -> Iterator[Guess]:
    norms = [(s, s.op) for s in plan if isinstance(s.op, Standardize) and s.op.shared_by_heads]
    splits = [(step, op, plan[step.inputs[0]]) for step, op in norms]
    whole = [_over_all_heads(*found) for found in splits if isinstance(found[2].op, Columns)]
    yield Guess("norm-wrong-axis", whole, USUAL, {}, "norm-all-heads")
    late = []
    for step, op in norms:
        if turn := sibling(plan, step, step.name.replace("normed", "rotated")):
            late += [step._replace(op=Same()), followed_by(turn, op)]
    yield Guess("norm-wrong-place", late, USUAL, {}, "norm-after-rope")
    for name in ("q_normed", "k_normed"):
        skipped = [step._replace(op=Same()) for step, _ in norms if step.name == name]
        yield Guess("no-norm", skipped, USUAL)


def option_mistakes(plan: Plan) -> Iterator[Guess]:
    sunk = [step._replace(op=Softmax()) for step in plan if isinstance(step.op, SoftmaxWithSink)]
    yield Guess("no-sink", sunk)
    biased = [(step, step.op) for step in plan if isinstance(step.op, Relative)]
    for sentence, bucketed in _OTHER_BUCKETS.items():
        change = [step._replace(op=bucketed(op)) for step, op in biased if len(op.biases) > 3]
        yield Guess("relative-buckets", change, USUAL, {}, sentence)
    turns = [(step, step.op) for step in plan if isinstance(step.op, Rotate)]
    for sentence, widened in _OTHER_WIDTHS.items():
        change = [
            s._replace(op=widened(op, s.shape[1])) for s, op in turns if op.width < s.shape[1]
        ]
        yield Guess("rope-width", change, USUAL, {}, sentence)
    for sentence, scaled in _OTHER_SCALINGS.items():
        change = [
            s._replace(op=op.but(scaling=scaled(op.scaling))) for s, op in turns if op.scaling
        ]
        yield Guess("rope-scaling", change, USUAL, {}, sentence)
    yield from _head_norms(plan)
