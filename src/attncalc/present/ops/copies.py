"""The entries of the ops that do no arithmetic."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from attncalc.document import Block, Paragraph
from attncalc.engine.ops import copies
from attncalc.present.display import Display
from attncalc.present.ops.entry import AnOp, Entry
from attncalc.present.working import Working
from attncalc.solve.solution import Solution
from attncalc.text import Line


class _Copy(Entry[AnOp]):
    formula = ""
    has_equations = False

    def forms(self, w: Working, row: int, column: int) -> list[Any]:
        return []


class _Given(_Copy[copies.Given]):
    sentence = "given"

    def purpose(self, **arguments: object) -> Line:
        return self.say(f"ops.{self.step.name if self.step.kind.holds == 'tokens' else 'given'}")

    def after(self, solution: Solution, display: Display) -> Iterable[Block]:
        if display.decimals is None and display.hand is None:
            sizes = np.abs(solution.matrix(self.step))
            if sizes.size < 1000 and ((sizes > 0) & (sizes < 0.5 * 10.0**-display.places)).any():
                yield Paragraph(self.say("steps.tiny"), "note")


class _Edited(_Copy[copies.Edited]):
    sentence, always_explained = "edited", True


class _Same(_Copy[copies.Same]):
    sentence = "same"


class _Columns(_Copy[copies.Columns]):
    sentence = "columns"

    def right_side(self, inputs: list[str]) -> str:
        first, last = self.op.run * self.op.width + 1, (self.op.run + 1) * self.op.width
        run = str(first) if first == last else f"{first}…{last}"
        return f"{inputs[0]}[{run}, :]" if self.notation.transposed else f"{inputs[0]}[:, {run}]"

    def purpose(self, **arguments: object) -> Line:
        part = self.step.part
        shared = "shared-" * (part.kv_heads < part.heads and not self.step.per_query)
        return self.say(f"ops.{shared}columns", run=self.op.run + 1, width=self.op.width)


class _Concatenate(_Copy[copies.Concatenate]):
    sentence, section = "concatenate", "steps.all-heads"

    def title(self) -> Line:
        return self.say("ops.name-concatenation")

    def right_side(self, inputs: list[str]) -> str:
        heads = inputs if len(inputs) < 5 else [inputs[0], "…", inputs[-1]]
        return f"[{('; ' if self.notation.transposed else ' | ').join(heads)}]"
