"""A problem's labels, and which way its matrices lie."""

from collections.abc import Iterable

from attncalc.engine import Axis, Plan, Problem, Step
from attncalc.locales import ENGLISH, Language
from attncalc.text import Line, numbered


def symbol(step: Step) -> str:
    base = step.kind.symbol
    return f"{base}_{step.head}" if step.head and base in "QKVZ" else base


class Notation:
    def __init__(self, problem: Problem, plan: Plan, language: Language = ENGLISH) -> None:
        self.problem, self.plan, self.language = problem, plan, language
        self._names = {
            "query": problem.tokens,
            "key": problem.key_tokens,
            "input": problem.features,
        }
        self.transposed = problem.layout == "columns"

    def say(self, key: str, /, **arguments: object) -> Line:
        """A sentence in which {row} and {column} follow the layout."""
        words = self.language.texts("steps.", "column row" if self.transposed else "row column")
        return self.language.say(key, row=words[0], column=words[1], **arguments)

    def labels(self, axis: Axis) -> tuple[str, ...]:
        return self._names.get(axis.name) or numbered(axis.size)

    def label(self, axis: Axis, index: int) -> str:
        names = self._names.get(axis.name)
        return names[index] if names else str(index + 1)

    def margins(self, step: Step, rows: Iterable[int]) -> tuple[list[str], list[str]]:
        """The labels of these rows, and of all the columns."""
        return [self.label(step.rows, row) for row in rows], list(self.labels(step.columns))
