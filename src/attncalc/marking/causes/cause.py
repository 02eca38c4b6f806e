"""A cause is a changed plan, with how common it is and how to tell of it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from attncalc.engine import Array, Axis, Plan
from attncalc.engine.ops.copies import Same
from attncalc.marking.changes import Change, named
from attncalc.messages import Message

USUAL, RARE, UNUSUAL = 0.3, 0.03, 0.01  # priors, against 1 for the commonest mistakes
SMALL = 20_000  # cells in the steps that lead to an answer, for the longer searches


class Places(NamedTuple):
    """Some rows or columns, which a sentence gives by their names."""

    axis: Axis
    indices: tuple[int, ...]


class Cause(NamedTuple):
    name: str  # its id
    change: Change
    prior: float = 1
    details: Mapping[str, object] = {}  # the arguments of its sentence
    sentence: str = ""  # if that is not the one of its id
    freedom: int = 20  # so many cells at most are separate evidence for it
    fitted: int = 0  # the numbers in it that were read from the answer
    remark: Message | None = None  # a second sentence


class Candidate(NamedTuple):
    causes: tuple[Cause, ...]  # one, or two that were made together
    values: Array  # of the answered step, as they give it
    skips_written: bool = False  # the learner's earlier values were not used


class Diagnosis(NamedTuple):
    # The likeliest first. Each is one mistake, or two together.
    explanations: tuple[tuple[Cause, ...], ...] = ()
    origin: str | None = None
    is_clear: bool = False  # the first is clearly ahead
    is_cut_short: bool = False  # the search reached its limit before it found a cause

    @property
    def mistakes(self) -> list[str]:
        return list(dict.fromkeys(cause.name for causes in self.explanations for cause in causes))

    @property
    def likeliest(self) -> list[str]:
        return [cause.name for causes in self.explanations[:1] for cause in causes]


Mistake = Callable[[Plan], Iterator[Change]]  # each way of making it
Family = Callable[[Plan], Iterator[Cause]]


def combined(causes: Iterable[Cause]) -> Change:
    return [step for cause in causes for step in cause.change]


def skipped(*names: str) -> Mistake:
    def mistake(plan: Plan) -> Iterator[Change]:
        yield [step._replace(op=Same()) for name in names for step in named(plan, name)]

    return mistake
