"""Each op's pen-and-paper working, filled in from a trace with that trace's own arithmetic."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from attncalc.document import Block, Equation, Paragraph
from attncalc.engine.arithmetic import HIDDEN, needs_shift
from attncalc.engine.ops import base, linear, positions, scores, weights
from attncalc.engine.plan import Step, Trace
from attncalc.engine.problem import Array
from attncalc.locales import say
from attncalc.present import equations as eq
from attncalc.present.notation import Notation
from attncalc.text import Line, words

_TERMS = 12  # a longer sum, or a longer list of equations, is shortened


class Parts(NamedTuple):
    """One row on its way from scores to weights."""

    shift: Any
    values: Array  # the exponentials, or for `normalize: sum` the scores; 0 where hidden
    total: Any
    visible: list[int]


class Working:
    def __init__(self, trace: Trace, notation: Notation, decimals: int, full: bool) -> None:
        self.trace = trace
        self.calc = trace.calc
        self.notation = notation
        self.by_hand = trace.calc.decimals is not None
        self.writer = eq.Writer(decimals, self.by_hand, notation.problem.spellings)
        self.full = full

    def _input(self, step: Step, row: int, index: int = 0) -> Array:
        return self.trace.row(step.inputs[index], row)

    def _some(self, count: int) -> list[int]:
        """The indices to write out."""
        short = count > (8 * _TERMS if self.by_hand else _TERMS) and not self.full
        return [0, 1, 2, count - 1] if short else list(range(count))

    def _sum(self, values: Array, write: Callable[[int], Any] | None = None) -> eq.Term:
        indices = self._some(len(values))
        terms = [write(index) if write else values[index] for index in indices]
        if len(indices) < len(values):
            terms.insert(-1, eq.Term("…", value=self.calc.total(values[3:-1])[0]))
        return eq.plus(*terms)

    def _dot(self, left: Array, right: Array, *extra: Any) -> list[eq.Term]:
        products = self.calc.multiply(left, right)
        if self.notation.transposed:
            left, right = right, left
        sums = self._sum(products, lambda i: eq.times(left[i], right[i])), self._sum(products)
        return [eq.plus(*form.parts, *extra) for form in sums]

    def parts(self, step: Step, row: int) -> Parts:
        calc, given = self.calc, self._input(step, row)
        hidden = given == HIDDEN
        shift = calc.exact(0)[0]
        if isinstance(step.op, weights.Softmax):
            if self.by_hand or needs_shift(float(given.max()), self.writer.decimals):
                shift = calc.shift(given[None])[0]
            with np.errstate(all="ignore"):
                values = calc.exp(calc.subtract(given, shift))
        else:
            values = np.where(hidden, shift, given)
        return Parts(shift[0], values, calc.total(values)[0], np.flatnonzero(~hidden).tolist())

    def _forms(self, step: Step, row: int, column: int) -> list[Any]:
        """The ways of writing one cell, before its value."""
        op, calc = step.op, self.calc
        if isinstance(op, scores.Adjustment):
            return self._adjustment(op, self._input(step, row)[column], row, column)
        match op:
            case linear.Add():
                return [eq.plus(*(self._input(step, row, side)[column] for side in (0, 1)))]
            case linear.Project():
                weight, bias = op.projection
                extra = [] if bias is None else [calc.take(bias[column])[0, 0]]
                return self._dot(self._input(step, row), calc.take(weight[:, column])[0], *extra)
            case linear.Dot():
                return self._dot(self._input(step, row), self._input(step, column, 1))
            case linear.Mix():
                values = self.trace.values[step.inputs[1]]
                return self._dot(self._input(step, row), values[:, column])
            case linear.Additive():
                q, k, w_a = (
                    self._input(step, row),
                    self._input(step, column, 1),
                    calc.take(op.w_a)[0],
                )
                bent = calc.tanh(calc.add(q, k))
                products = calc.multiply(w_a, bent)
                return [
                    self._sum(products, lambda i: eq.times(w_a[i], eq.tanh(eq.plus(q[i], k[i])))),
                    self._sum(products, lambda i: eq.times(w_a[i], bent[i])),
                    self._sum(products),
                ]
            case weights.Normalize():
                parts = self.parts(step, row)
                if column not in parts.visible:
                    return []
                forms = [eq.over(parts.values[column], parts.total)]
                if isinstance(op, weights.Softmax):
                    forms.insert(0, eq.over(self._power(step, row, column, parts), parts.total))
                return forms
            case weights.Drop():
                weight = self._input(step, row)[column]
                if op.survivors(_one_cell(row, column))[0, 0]:
                    return [eq.over(weight, eq.minus(1, calc.exact(op.p)[0, 0]))]
                return [eq.times(0, weight)]
            case positions.Sinusoid():
                angle = self._angle(op.angles(np.array([row]))[0, column])
                return [eq.cos(angle) if column % 2 else eq.sin(angle)]
            case positions.Rotate():
                return self._rotation(op, self._input(step, row), row, column)
        return []

    def _angle(self, angle: float) -> Any:
        return self.calc.rounded(self.calc.exact(angle))[0, 0]

    def _rotation(self, op: positions.Rotate, given: Array, row: int, column: int) -> list[Any]:
        calc = self.calc
        firsts, seconds = (range(op.width)[half] for half in op.pairs())
        is_first = column in firsts
        pair = (firsts if is_first else seconds).index(column)
        angles = op.angles(np.array([row]))[:, [pair]]
        angle = self._angle(angles[0, 0])
        numbers = given[[firsts[pair], seconds[pair]]]
        order = slice(None, None, 1 if is_first else -1)
        waves = np.array([calc.wave(f, angles)[0, 0] for f in (np.cos, np.sin)])[order]
        combine = eq.minus if is_first else eq.plus
        return [
            combine(*map(eq.times, numbers, (eq.cos(angle), eq.sin(angle))[order])),
            combine(*map(eq.times, numbers, waves)),
            combine(*calc.multiply(numbers, waves)),
        ]

    def _adjustment(self, op: scores.Adjustment, score: Any, row: int, column: int) -> list[Any]:
        calc, at = self.calc, _one_cell(row, column)
        if score == HIDDEN:
            return []
        match op:
            case scores.DivideByRoot():
                return [eq.over(score, eq.root(op.d_k)), eq.over(score, calc.root(op.d_k)[0, 0])]
            case scores.Multiply():
                return [eq.times(score, calc.take(op.factor)[0, 0])]
            case scores.Divide():
                return [eq.over(score, calc.take(op.divisor)[0, 0])]
            case scores.Softcap():
                cap = calc.take(op.cap)[0]
                ratio = calc.divide(np.array([score]), cap)
                inner = (
                    eq.tanh(eq.over(score, cap[0])),
                    eq.tanh(ratio[0]),
                    calc.tanh(ratio)[0],
                )
                return [eq.times(cap[0], form) for form in inner]
            case scores.AddBias():
                bias = at.of(op.bias)[0, 0]
                return [] if bias == HIDDEN else [eq.plus(score, calc.take(bias)[0, 0])]
            case positions.Alibi():
                slope, distance = op.slope(calc), calc.exact(np.abs(at.distances(op.offset)))
                return [
                    eq.minus(score, eq.times(slope[0, 0], distance[0, 0])),
                    eq.minus(score, calc.multiply(slope, distance)[0, 0]),
                ]
        return []

    def _power(self, step: Step, row: int, column: int, parts: Parts) -> eq.Term:
        score = self._input(step, row)[column]
        return eq.exp(eq.minus(score, parts.shift) if parts.shift else score)

    def cell(self, step: Step, row: int, column: int) -> Line:
        """One cell's equation, or nothing where there is no arithmetic."""
        with np.errstate(all="ignore"):
            forms = self._forms(step, row, column)
        if not forms:
            return ()
        value = self.trace.row(step.id, row)[column]
        return self.writer.chain(self.notation.cell(step, row, column), *forms, value)

    def _each(self, indices: list[int], write: Callable[[int], Line]) -> list[Block]:
        chosen = [indices[position] for position in self._some(len(indices))]
        blocks: list[Block] = [Equation(line) for line in map(write, chosen) if line]
        if blocks and len(chosen) < len(indices):
            blocks.insert(
                -1, Paragraph(say("explain.more", count=len(indices) - len(chosen)), "note")
            )
        return blocks

    def row(self, step: Step, row: int) -> list[Block]:
        if step.op.normalizes:
            return self._normalization(step, row)
        if isinstance(step.op, linear.Mix):
            return self._mix(step, row)
        if isinstance(step.op, scores.Mask):
            hidden = np.flatnonzero(self.trace.row(step.id, row) == HIDDEN).tolist()
            keys = [self.notation.column_label(step, hidden[i]) for i in self._some(len(hidden))]
            if len(keys) < len(hidden):
                keys.insert(-1, "…")
            key = "explain.hidden-keys" if hidden else "explain.no-hidden-keys"
            token = self.notation.row_label(step, row)
            return [Paragraph(say(key, token=token, keys=", ".join(keys)))]
        return self._each(list(range(step.shape[1])), lambda column: self.cell(step, row, column))

    def _normalization(self, step: Step, row: int) -> list[Block]:
        parts, chain = self.parts(step, row), self.writer.chain
        token = self.notation.row_label(step, row)
        if not parts.visible:
            return [Paragraph(say("explain.sees-nothing", token=token))]
        blocks: list[Block] = []
        if parts.shift:
            why = "explain.shift-large" if parts.shift > 0 else "explain.shift-small"
            blocks.append(Paragraph(say(why, token=token, largest=chain((), parts.shift))))

        def exponential(column: int) -> Line:
            key = words(f"{self.notation.column_label(step, column)}: ")
            forms = [self._power(step, row, column, parts)]
            if parts.shift:
                scores = self._input(step, row)[[column]]
                with np.errstate(all="ignore"):
                    lowered = self.calc.subtract(scores, np.array([parts.shift]))[0]
                forms += [eq.exp(lowered)] if lowered != HIDDEN else []
            return (*key, *chain((), *forms, parts.values[column]))

        def quotient(column: int) -> Line:
            share = eq.over(parts.values[column], parts.total)
            weight = self.trace.row(step.id, row)[column]
            return chain(self.notation.cell(step, row, column), share, weight)

        if isinstance(step.op, weights.Softmax):
            blocks += self._each(parts.visible, exponential)
        total = self._sum(parts.values[parts.visible])
        blocks.append(Equation(chain(say("steps.sum"), total, parts.total)))
        return blocks + self._each(parts.visible, quotient)

    def weighted(self, step: Step, row: int) -> Array:
        """Each value vector times its weight."""
        values = self.trace.values[step.inputs[1]]
        return self.calc.multiply(self._input(step, row)[:, None], values)

    def _mix(self, step: Step, row: int) -> list[Block]:
        shares, values = self._input(step, row), self.trace.values[step.inputs[1]]
        weighted, chain = self.weighted(step, row), self.writer.chain
        keys = np.flatnonzero(shares != 0).tolist()
        columns = list(range(step.shape[1]))
        if not keys or len(self._some(len(columns))) < len(columns):
            return self._each(columns, lambda column: self.cell(step, row, column))

        def weighted_vector(key: int) -> Line:
            label = words(f"{self.notation.problem.key_tokens[key]}: ")
            product = eq.times(shares[key], eq.vector(*values[key]))
            return (*label, *chain((), product, eq.vector(*weighted[key])))

        def total(column: int) -> Line:
            result = self.trace.row(step.id, row)[column]
            label = self.notation.cell(step, row, column)
            return chain(label, self._sum(weighted[keys, column]), result)

        return self._each(keys, weighted_vector) + self._each(columns, total)


def _one_cell(row: int, column: int) -> base.Region:
    return base.Region(np.array([row]), range(column, column + 1))
