"""Mistakes that belong to one op, and so cannot be derived from the plan alone."""

from collections.abc import Callable, Iterator
from math import log
from typing import Any, cast

import numpy as np

from attncalc.engine import HIDDEN, Arithmetic, Array, Plan, Step
from attncalc.engine.ops import copies, linear, scores
from attncalc.engine.ops.base import Op, Region
from attncalc.engine.ops.positions import Rotate, Sinusoid
from attncalc.engine.ops.weights import Softmax
from attncalc.engine.problem import Projection
from attncalc.marking.block_mistakes import block_mistakes
from attncalc.marking.operations import Altered
from attncalc.marking.option_mistakes import option_mistakes
from attncalc.marking.rewrites import (
    RARE,
    USUAL,
    Change,
    Guess,
    Instead,
    followed_by,
    instead,
    masked_weights,
    named,
    sibling,
)
from attncalc.present.digits import written

# 1 is one frequency for all; 100, 10⁸ and 10⁻⁴ are 10,000 with a wrong exponent.
_BASES = (10, 100, 1000, 10_000, 50_000, 100_000, 500_000, 1_000_000, 1, 2, 10**8, 1e-4)


def _of(plan: Plan, *ops: type[Op]) -> list[Step]:
    return [step for step in plan if isinstance(step.op, ops)]


def _whole_matrix(calc: Arithmetic, at: Region, given: Array) -> Array:
    flat = given.reshape(*given.shape[:-2], 1, -1)
    return Softmax().apply(calc, at, flat).reshape(given.shape)


def _top_only(calc: Arithmetic, at: Region, given: Array) -> Array:
    return np.asarray(np.arange(given.shape[-1]) == given.argmax(axis=-1, keepdims=True), float)


def _top_two(calc: Arithmetic, at: Region, given: Array) -> Array:
    second = np.sort(given, axis=-1)[..., -2:-1]
    return Softmax().apply(calc, at, np.where(given >= second, given, HIDDEN))


def _softmaxes(plan: Plan) -> Iterator[Guess]:
    softmax = Softmax().apply
    rewritten: list[tuple[str, Callable[..., Array]]] = [
        ("softmax-whole-matrix", _whole_matrix),
        ("softmax-base-2", lambda calc, at, s: softmax(calc, at, s * log(2))),
        ("softmax-base-10", lambda calc, at, s: softmax(calc, at, s * log(10))),
        ("softmax-not-normalised", lambda calc, at, s: calc.exp(s)),
        (
            "softmax-not-normalised",
            lambda calc, at, s: calc.exp(calc.subtract(s, Arithmetic().shift(s))),
        ),
        ("softmax-sigmoid", lambda calc, at, s: calc.rounded(1 / (1 + np.exp(-s)))),
        ("softmax-sigmoid", lambda calc, at, s: calc.shares(calc.rounded(1 / (1 + np.exp(-s))))),
        ("softmax-top-only", _top_only),
        ("softmax-top-only", lambda calc, at, s: _top_only(calc, at, s) * softmax(calc, at, s)),
        ("softmax-negated", lambda calc, at, s: softmax(calc, at, np.where(s == HIDDEN, s, -s))),
    ]
    for name, function in rewritten:
        yield Guess(name, [instead(step, function) for step in _of(plan, Softmax)], USUAL)
    told_apart: list[tuple[str, str, Callable[..., Array]]] = [
        (
            "step-twice",
            "twice",
            lambda calc, at, s: softmax(calc, at, np.where(s == HIDDEN, s, softmax(calc, at, s))),
        ),
        ("softmax-top-only", "top-two", _top_two),
        ("other-operation", "even", lambda calc, at, s: calc.shares(1.0 * (s != HIDDEN))),
    ]
    for name, sentence, function in told_apart:
        change = [instead(step, function) for step in _of(plan, Softmax)]
        yield Guess(name, change, 0.1, {"step": "weights"}, sentence)
    # The exponential in only one of the two places, or outside the sum.
    fractions: dict[str, Callable[..., Array]] = {
        "e^sᵢ / Σ sⱼ": lambda calc, s, plain: calc.divide(calc.exp(s), calc.total(plain)),
        "sᵢ / Σ e^sⱼ": lambda calc, s, plain: calc.divide(plain, calc.total(calc.exp(s))),
        "e^sᵢ / e^(Σ sⱼ)": lambda calc, s, plain: calc.exp(s - calc.total(plain)),
        "e^(sᵢ / Σ sⱼ)": lambda calc, s, plain: calc.exp(s / calc.total(plain)) * (s != HIDDEN),
    }
    for formula, fraction in fractions.items():
        change = [
            instead(step, lambda calc, at, s, f=fraction: f(calc, s, np.where(s == HIDDEN, 0, s)))
            for step in _of(plan, Softmax)
        ]
        told = {"step": "weights", "right": "e^sᵢ / Σ e^sⱼ", "wrong": formula}
        yield Guess("other-operation", change, RARE, told, "operation")


def rescaled(plan: Plan, op: Op) -> Change:
    """This op in place of the scale, or after the scores where there is none."""
    return [
        scaled._replace(op=op) if (scaled := sibling(plan, raw, "scaled")) else followed_by(raw, op)
        for raw in named(plan, "scores")
    ]


def _scales(plan: Plan) -> Iterator[Guess]:
    for count in {n for raw in named(plan, "scores") for n in raw.shape} - {1}:
        details = {"count": count, "divisor": written(count**0.5, 2)}
        by_root = rescaled(plan, scores.DivideByRoot(count))
        yield Guess("scale-by-tokens", by_root, USUAL, details, "root-of-tokens")
        yield Guess("scale-by-tokens", rescaled(plan, scores.Divide(count)), 0.1, details, "tokens")


def _products(plan: Plan) -> Iterator[Guess]:
    projects = [(step, step.op) for step in plan if isinstance(step.op, linear.Project)]
    unbiased = [
        step._replace(op=op.but(projection=Projection(op.projection.weight, None)))
        for step, op in projects
        if op.projection.bias is not None
    ]
    for names in (("q", "k", "v", "output"), ("q", "k", "v"), ("q",), ("k",), ("v",), ("output",)):
        yield Guess("no-bias", [step for step in unbiased if step.name in names], USUAL)
    if fed := [step for step in unbiased if step.section in ("ffn", "unembed")]:
        yield from (
            Guess("no-bias", some, USUAL) for some in (unbiased, fed, *([s] for s in fed[:4]))
        )
    early = [
        instead(
            step,
            lambda calc, at, x, p=op.projection: calc.matmul(x + p.bias, calc.take(p.weight)),
        )
        for step, op in projects
        if op.projection.bias is not None and step.name != "output"
    ]
    yield Guess("step-late", early, RARE, {}, "bias-first")
    for plain in ({"q", "k", "v"}, {"q", "k"}):
        skipped = [step._replace(op=copies.Same()) for step, _ in projects if step.name in plain]
        yield Guess("step-skipped", skipped, 0.1, {}, "no-projection")
    by_weight: dict[str, Callable[..., Array]] = {
        "cell-by-cell": lambda calc, x, weight: calc.multiply(x, weight),
        "operands-exchanged": lambda calc, x, weight: calc.matmul(weight, x),
    }
    for name, product in by_weight.items():
        change = [
            instead(
                step,
                lambda calc, at, x, op=op, f=product: f(calc, x, calc.take(op.projection.weight)),
            )
            for step, op in projects
        ]
        yield Guess(name, [step for step in change if step.name != "output"], 0.1)
        yield Guess(name, [step for step in change if step.name == "output"], 0.1)
    sums = [*named(plan, "residual"), *named(plan, "ffn.residual")]
    alone = [s._replace(op=copies.Same(), inputs=s.inputs[1:]) for s in sums]
    yield Guess("no-residual", alone, 1)
    for section in sections if len(sections := {s.section for s in alone}) > 1 else ():
        yield Guess("no-residual", [s for s in alone if s.section == section], USUAL)
    for mean in _of(plan, linear.Average):
        for head, source in enumerate(mean.inputs, 1):
            alone = [mean._replace(op=copies.Same(), inputs=(source,))]
            yield Guess("step-skipped", alone, USUAL, {"head": head}, "one-head")


def _never_split(plan: Plan) -> Iterator[Guess]:
    whole = [step._replace(op=copies.Same()) for step in _of(plan, copies.Columns)]
    if not whole:
        return
    heads = whole[0].part.heads
    whole += [step._replace(op=copies.Same()) for step in _of(plan, copies.Concatenate)]
    whole += [s._replace(op=s.op.but(width=s.shape[1] * heads)) for s in _of(plan, Rotate)]
    wider = [
        step._replace(op=scores.DivideByRoot(step.op.d_k * heads))
        for step in plan
        if isinstance(step.op, scores.DivideByRoot)
    ]
    yield Guess("heads-not-split", whole + wider, USUAL)
    yield Guess("heads-not-split", whole, USUAL)


def _interleaved(plan: Plan) -> Iterator[Guess]:
    def split(columns: Any) -> Callable[..., Array]:
        return lambda calc, at, whole: whole[..., columns.run :: whole.shape[-1] // columns.width]

    def join(calc: Arithmetic, at: Region, *heads: Array) -> Array:
        return np.stack(heads, axis=-1).reshape(*heads[0].shape[:-1], -1)

    splits = [instead(step, split(step.op)) for step in _of(plan, copies.Columns)]
    joins = [instead(step, join) for step in _of(plan, copies.Concatenate)]
    for change in (splits, joins, splits + joins):
        yield Guess("heads-confused", change, RARE, {}, "interleaved")


def _layers_of(mask: scores.Mask, at: Region) -> dict[str, Array]:
    """What each of the masks that make up this one lets through."""
    parts = {name: vars(mask).get(name) for name in ("left", "right", "keep")}
    return {
        name: scores.Mask(mask.offset, **{name: part}).visible(at)
        for name, part in parts.items()
        if part is not None
    }


def _other_views(mask: scores.Mask, at: Region) -> Iterator[tuple[str, Array]]:
    seen, is_self = mask.visible(at), at.distances(mask.offset) == 0
    others = seen & ~is_self
    blind = ~others.any(axis=1, keepdims=True)
    # A row that is left with no key gives zeros, or keeps its own, or if -1e9 is added, all.
    for kept in (others, others | (blind & seen), others | blind):
        yield "mask-diagonal", kept
    for step in (1, -1):
        left, right = (side and max(0, side + step) for side in (mask.left, mask.right))
        left = step if mask.left == 0 < step else left
        for sides in ({"left": left, "right": right}, {"left": left}, {"right": right}):
            yield "mask-window", mask.but(**sides).visible(at)
    layers = _layers_of(mask, at)
    for name, layer in layers.items() if len(layers) > 1 else ():
        rest = np.all([other for key, other in layers.items() if key != name], axis=0)
        yield "mask-skipped", rest
        for flipped in (~layer, ~layer | is_self)[: 1 + (name != "keep")]:
            yield "mask-inverted", rest & flipped
            yield "mask-inverted", (rest & flipped) | ~(rest & flipped).any(axis=1, keepdims=True)


def _masks(plan: Plan) -> Iterator[Guess]:
    masks = [(step, mask) for _, step, mask in masked_weights(plan)]
    for views in zip(*(_other_views(mask, step.whole()) for step, mask in masks), strict=False):
        change = [
            s._replace(op=scores.Mask(keep=v)) for (s, _), (_, v) in zip(masks, views, strict=True)
        ]
        name = views[0][0]
        yield Guess(
            name,
            change,
            USUAL,
            {},
            f"one-{name}" if name in ("mask-skipped", "mask-inverted") else "",
        )
    for moved, sentence in ((1, "mask-later"), (-1, "mask-earlier")):
        causal = [s._replace(op=m.but(offset=m.offset + moved)) for s, m in masks if m.right == 0]
        yield Guess("off-by-one", causal, 0.2, {}, sentence)
    for marks_seen in (True, False):
        added = [
            instead(step, lambda calc, at, s, m=mask, one=marks_seen: s + (m.visible(at) == one))
            for step, mask in masks
        ]
        yield Guess("mask-added", added, USUAL)


def _positions(plan: Plan) -> Iterator[Guess]:
    waves = _of(plan, Sinusoid, Rotate)

    def worked(first: int = 0, radians: float | Array = 1, exchanged: bool = False) -> Change:
        def altered(calc: Arithmetic) -> Altered:
            def wave(function: Callable[[Array], Array], angles: Array) -> Array:
                other = np.cos if function is np.sin else np.sin
                return calc.wave(other if exchanged else function, angles * radians)

            return Altered(calc, {"wave": wave})

        def rewritten(op: Any) -> Callable[..., Array]:
            moved = op if op.ids is None else op.but(ids=op.ids + first)
            return lambda calc, at, *given: moved.apply(
                altered(calc), at._replace(rows=at.rows + first * (op.ids is None)), *given
            )

        return [instead(step, rewritten(step.op)) for step in waves]

    for step, op in ((s, s.op) for s in waves if isinstance(s.op, Sinusoid)):
        columns = np.arange(op.width)
        for exponents in (columns, 2 * columns):  # counted by columns, not by pairs
            slower = op.base ** ((columns // 2 * 2 - exponents) / op.width)
            yield Guess("position-base", worked(radians=slower), RARE, {}, "frequencies")
        halves = np.argsort(columns % 2, kind="stable")
        sorted_out = Instead(lambda calc, at, right, order=halves: right[..., order])
        yield Guess("sin-cos-exchanged", [followed_by(step, sorted_out)], RARE, {}, "halves")
    for first in (-1, 2):
        yield Guess("off-by-one", worked(first), RARE, {"first": first}, "first-position")
    yield Guess("positions-from-one", worked(first=1), USUAL)
    yield Guess("positions-in-degrees", worked(radians=np.pi / 180), USUAL)
    yield Guess("sin-cos-exchanged", worked(exchanged=True), USUAL)
    yield Guess("rope-reversed", [s for s in worked(radians=-1) if s.inputs], USUAL)
    yield Guess(
        "rope-restarted",
        [s._replace(op=s.op.but(offset=0)) for s in _of(plan, Rotate) if s.per_query],
        USUAL,
    )
    for shift in (1, -1):
        turns = [(s, s.op) for s in waves if isinstance(s.op, Rotate) and s.per_query]
        change = [step._replace(op=op.moved(shift)) for step, op in turns]
        yield Guess("off-by-one", change, 0.1, {"shift": f"{shift:+}"}, "rope-offset")
    for base in _BASES:
        change = [step._replace(op=step.op.but(base=base)) for step in waves]
        yield Guess("position-base", change, 0.05, {"base": f"{base:,}"}, "base")
    unturned = [step._replace(op=copies.Same()) for step in _of(plan, Rotate)]
    yield Guess("step-skipped", unturned, USUAL, {}, "no-rope")

    def mixed(keys: Step) -> Callable[..., Array]:
        return lambda calc, at, a, v: calc.matmul(
            a, keys.op.but(width=keys.part.rope_width or v.shape[-1]).apply(calc, keys.whole(), v)
        )

    mixes = [(mix, sibling(plan, mix, "k_rotated")) for mix in _of(plan, linear.Mix)]
    yield Guess("rope-on-values", [instead(mix, mixed(keys)) for mix, keys in mixes if keys], USUAL)
    placed = [step for step in waves if cast(Rotate | Sinusoid, step.op).ids is not None]
    yield Guess("no-position-ids", [s._replace(op=s.op.but(ids=None)) for s in placed], USUAL)


def variants(plan: Plan) -> Iterator[Guess]:
    for family in (
        _softmaxes,
        _scales,
        _products,
        _never_split,
        _interleaved,
        _masks,
        _positions,
        option_mistakes,
        block_mistakes,
    ):
        yield from family(plan)
    if any(step.gradient_of for step in plan):
        from attncalc.marking.gradient_mistakes import gradient_mistakes

        yield from gradient_mistakes(plan)
