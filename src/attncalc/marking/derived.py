"""Mistakes that follow from the shape of a plan, so that a new op has them with no code.

Each is made at the same step of every head and layer.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from attncalc.engine import Plan, Step, kinds
from attncalc.engine.ops.base import Product
from attncalc.engine.ops.copies import Same
from attncalc.marking.rewrites import Guess, followed_by, instead, sibling

_RARE = 0.03


def _is_unary(plan: Plan, step: Step) -> bool:
    return len(step.inputs) == 1 and plan[step.inputs[0]].shape == step.shape and step.op.computes


def _users(plan: Plan, step: Step) -> list[Step]:
    return [user for user in plan if step.id in user.inputs]


def _order(plan: Plan, step: Step) -> Iterator[Guess]:
    """The step skipped, done twice, or done later."""
    told = {"step": step.name}
    for source in step.inputs if step.op.computes else ():
        if plan[source].shape == step.shape and not (
            isinstance(step.op, Product) and step.inputs[1:]
        ):
            yield Guess(
                "step-skipped", [step._replace(op=Same(), inputs=(source,))], 0.2, told, "skipped"
            )
    if len(step.inputs) == 2 and not isinstance(step.op, Product):
        for again in (0, 1):
            twice = instead(
                step,
                lambda calc, at, *two, i=again: step.op.apply(
                    calc, at, step.op.apply(calc, at, *two), two[i]
                ),
            )
            yield Guess("step-twice", [twice], _RARE, told, "twice")
    if not _is_unary(plan, step):
        return
    yield Guess("step-twice", [followed_by(step, step.op)], 0.1, told, "twice")
    later = step
    while len(users := _users(plan, later)) == 1 and (later is step or _is_unary(plan, users[0])):
        later = users[0]
        change = [step._replace(op=Same()), followed_by(later, step.op)]
        yield Guess(
            "step-late",
            change,
            0.2 if later.op.normalizes else _RARE,
            told | {"other": later.name},
            "late",
        )


def _operands(plan: Plan, step: Step) -> Iterator[Guess]:
    symbols = [plan[source].kind.symbol for source in step.inputs]
    is_product = isinstance(step.op, Product) and len(symbols) == 2
    told = {"step": step.name}
    if is_product:
        both = told | {"first": symbols[0], "second": symbols[1]}
        yield Guess(
            "operands-exchanged", [step._replace(inputs=step.inputs[::-1])], 0.2, both, "exchanged"
        )
        yield Guess(
            "cell-by-cell",
            [instead(step, lambda calc, at, a, b: calc.multiply(a, b))],
            0.2,
            both,
            "cells",
        )
        turned = instead(step, lambda calc, at, a, b: calc.multiply(a, b.swapaxes(-1, -2)))
        yield Guess("cell-by-cell", [turned], 0.1, both, "cells")
    for index, source in enumerate(step.inputs if step.op.computes else ()):
        told = {"step": step.name, "first": symbols[index]}

        turned = instead(
            step,
            lambda calc, at, *given, i=index: step.op.apply(
                calc, at, *given[:i], given[i].swapaxes(-1, -2), *given[i + 1 :]
            ),
        )
        yield Guess(
            "operand-transposed", [turned], 0.2 if is_product else _RARE, told, "transposed"
        )
        for other in plan:
            if other is step:
                break
            is_near = other.layer == step.layer and other.head in (None, step.head)
            if is_near and other.id != source and other.shape == plan[source].shape:
                inputs = (*step.inputs[:index], other.id, *step.inputs[index + 1 :])
                details = told | {"second": other.kind.symbol}
                yield Guess(
                    "operand-replaced", [step._replace(inputs=inputs)], _RARE, details, "replaced"
                )


def _roles(plan: Plan, step: Step) -> Iterator[Guess]:
    """Two of Q, K and V changed places: where they are used, or already where they are made."""
    for kind, other_kind in combinations(kinds.QKV, 2):
        if step.kind is kind and (other := sibling(plan, step, other_kind.name)):
            told = {"first": kind.symbol, "second": other_kind.symbol}
            swap = {step.id: other.id, other.id: step.id}
            users = [u for u in plan if u.op.computes and not swap.keys().isdisjoint(u.inputs)]
            change = [
                u._replace(inputs=tuple(swap.get(key, key) for key in u.inputs)) for u in users
            ]
            yield Guess("roles-exchanged", change, 0.2, told, "roles")
            made = [a._replace(op=b.op, inputs=b.inputs) for a, b in ((step, other), (other, step))]
            yield Guess("roles-exchanged", made * step.op.computes, 0.19, told, "roles")


def _counts(plan: Plan, step: Step) -> Iterator[Guess]:
    for field, value in vars(step.op).items():
        for off in (1, -1) if type(value) is int else ():
            told = {"step": step.name, "field": field, "sign": f"{off:+}"}
            change = [step._replace(op=step.op.but(**{field: value + off}))]
            yield Guess("off-by-one", change, _RARE, told, "off-by-one")


def derived(plan: Plan) -> Iterator[Guess]:
    alike: dict[tuple[object, ...], list[Guess]] = defaultdict(list)
    for step in plan:
        for family in (_order, _operands, _roles, _counts):
            for index, guess in enumerate(family(plan, step)):
                alike[step.name, type(step.op), family, index, guess.name].append(guess)
    for guesses in alike.values():
        yield guesses[0]._replace(change=[step for guess in guesses for step in guess.change])
