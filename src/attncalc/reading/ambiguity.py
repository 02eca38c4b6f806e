"""Input that can be read in two ways: the rest of the problem decides, or a warning tells."""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import TypeVar

from attncalc.messages import InputError
from attncalc.reading.context import Context, Question

_TRIED_SINGLY = 12  # questions; each trial reads the problem again

T = TypeVar("T")


def _other_readings(questions: list[Question]) -> Iterator[frozenset[Question]]:
    """Sets of questions to answer the other way. Files saved alike are ambiguous alike."""
    alike = {q.kind: frozenset(o for o in questions if o.kind == q.kind) for q in questions}
    groups = [frozenset([q]) for q in questions[:_TRIED_SINGLY]] + list(alike.values())
    yield from dict.fromkeys([*groups, *(a | b for a, b in combinations(alike.values(), 2))])


def settled(
    context: Context, read: Callable[[], T], is_fit: Callable[[T], bool] = lambda result: True
) -> T:
    """What `read` gives under the likeliest reading that fits."""
    before = context.copy()

    def fits(reversed_: frozenset[Question]) -> bool:
        context.reset(before, reversed_)
        try:
            return is_fit(read())
        except InputError:
            return False

    likeliest: frozenset[Question] = frozenset()
    context.reset(before, likeliest)
    try:
        result = read()
        if not context.questions:
            return result
        fitting = [likeliest] * is_fit(result)
    except InputError:
        if not context.questions:
            raise
        fitting = []
    fitting += filter(fits, list(_other_readings(list(context.questions))))
    context.reset(before, fitting[0] if fitting else likeliest)
    result = read()
    for number, (question, message) in enumerate(context.questions.items()):
        is_open = not fitting or number >= _TRIED_SINGLY or any(question in r for r in fitting)
        if is_open:
            context.add_warning(message)
    return result
