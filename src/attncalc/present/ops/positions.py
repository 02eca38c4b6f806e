"""The entries of the ops that tell where a token stands."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from attncalc.document import Block, Paragraph
from attncalc.engine.ops import positions
from attncalc.engine.ops.base import Region
from attncalc.present import equations as eq
from attncalc.present.ops.entry import ROW, Entry
from attncalc.present.ops.scores import AdjustmentEntry
from attncalc.present.working import Working
from attncalc.text import Line, math, subscript

_WaveOp = TypeVar("_WaveOp", positions.Sinusoid, positions.Rotate)


def _angle(w: Working, angle: float) -> Any:
    return w.calc.rounded(w.calc.exact(angle))[0, 0]


class _Waves(Entry[_WaveOp]):
    """The working of a row starts from its position and its angles."""

    def rules(self, w: Working) -> Iterable[Line]:
        yield self.purpose()
        if self.op.ids is not None:
            yield self.say("quiz.positions", positions=", ".join(map(str, self.op.ids)))

    def position(self, row: int) -> int:
        return int(self.op.positions(np.array(row)))

    def row(self, w: Working, row: int) -> list[Block]:
        position, base = self.position(row), self.op.base
        width: int = self.op.width

        def angle(pair: int) -> Line:
            divisor = base ** (2 * pair / width)
            label = math(f"θ{subscript(pair)} = {position} / {base:g}^({2 * pair}/{width})")
            return w.writer.chain(label, eq.over(position, divisor), _angle(w, position / divisor))

        where = Paragraph(self.say("ops.position", position=position))
        return [where, *w.each(list(range((width + 1) // 2)), angle), *super().row(w, row)]


class _Sinusoid(_Waves[positions.Sinusoid]):
    formula, sentence = "(sin θ, cos θ)", "sinusoid"

    def purpose(self, **arguments: object) -> Line:
        return super().purpose(base=f"{self.op.base:g}", width=self.op.width)

    def margins(self, rows: Iterable[int]) -> tuple[list[str], list[str]]:
        tokens, columns = super().margins(rows := list(rows))
        return [
            f"{token} (p = {self.position(row)})" for token, row in zip(tokens, rows, strict=True)
        ], columns

    def forms(self, w: Working, row: int, column: int) -> list[Any]:
        angle = _angle(w, self.op.angles(np.array([row]))[0, column])
        return [eq.cos(angle) if column % 2 else eq.sin(angle)]


class _Rotate(_Waves[positions.Rotate]):
    formula, sentence = "rotate({0}, θ)", "rope-half"
    reads = (ROW,)

    def right_side(self, inputs: list[str]) -> str:
        return f"rotate({inputs[0]}, {'-' * self.op.backward}θ)"

    def purpose(self, **arguments: object) -> Line:
        return self.say(f"ops.{self.op.pairing}", base=f"{self.op.base:g}", width=self.op.width)

    def forms(self, w: Working, row: int, column: int) -> list[Any]:
        firsts, seconds = (range(self.op.width)[half] for half in self.op.pairs())
        is_first = column in firsts
        pair = (firsts if is_first else seconds).index(column)
        angles = self.op.angles(np.array([row]))[:, [pair]]
        angle = _angle(w, angles[0, 0])
        numbers = w.input(self.step, row)[[firsts[pair], seconds[pair]]]
        order = slice(None, None, 1 if is_first else -1)
        waves = np.array([w.calc.wave(f, angles)[0, 0] for f in (np.cos, np.sin)])[order]
        combine = eq.minus if is_first else eq.plus
        return [
            combine(*map(eq.times, numbers, (eq.cos(angle), eq.sin(angle))[order])),
            combine(*map(eq.times, numbers, waves)),
            combine(*w.calc.multiply(numbers, waves)),
        ]


class _Alibi(AdjustmentEntry[positions.Alibi]):
    formula, sentence = "{0} - m×|i - j|", "alibi"

    def purpose(self, **arguments: object) -> Line:
        return super().purpose(exponent=f"{self.op.exponent:g}")

    def rules(self, w: Working) -> Iterable[Line]:
        yield self.purpose()
        if self.op.offset:
            yield self.say("quiz.offset", offset=self.op.offset)

    def settings(self, w: Working) -> Iterable[Block]:
        yield Paragraph(w.writer.chain(math("m"), self.op.slope(w.calc)[0, 0]), "note")

    def of_score(self, w: Working, score: Any, at: Region) -> list[Any]:
        slope, distance = self.op.slope(w.calc), w.calc.exact(np.abs(at.distances(self.op.offset)))
        penalties = eq.times(slope[0, 0], distance[0, 0]), w.calc.multiply(slope, distance)[0, 0]
        return [eq.minus(score, penalty) for penalty in penalties]
