"""The trial of a layer's cache."""

from collections.abc import Iterator

import numpy as np

from attncalc.engine import Problem
from attncalc.engine.problem import ROPE_PAIRINGS
from attncalc.layers.attention_weights import Weights, fault_in
from attncalc.layers.bench import is_near
from attncalc.layers.judging import Finding, Miss, finding_of, mark
from attncalc.layers.reference import result_of, with_options
from attncalc.layers.trials import OUTPUT_DRAW, Trials
from attncalc.messages import Message
from attncalc.text import numbered

_COARSE_CACHE = 0.02  # the relative error that keys and values kept in bfloat16 may leave
_IN_A_CACHE = {"weights-order": "cache-order", "scores-wrong": "cache-keys"}


def _last_step(problem: Problem) -> Problem:
    """The last token against all of them, as a cache holds them."""
    x = problem.inputs["x"]
    step = problem._replace(tokens=problem.tokens[-1:], inputs={"x": x[-1:], "memory": x})
    return with_options(step, offset=len(x) - 1)


def _cache_mistakes(step: Problem) -> Iterator[tuple[str, Problem]]:
    places = np.arange(len(step.key_tokens))
    seen = {
        "cache-first-key": places == 0,
        "cache-not-kept": places == places[-1],
        "cache-without-newest": places < places[-1],
    }
    for name, keep in seen.items():
        yield name, with_options(step, keep=keep[None, None])
    again = np.append(places, places[-1])
    twice = step._replace(
        key_tokens=numbered(len(again)),
        inputs={**step.inputs, "memory": step.inputs["memory"][again]},
        position_ids=again,
    )
    yield "cache-newest-twice", with_options(twice, offset=len(places))
    if step.positions in ROPE_PAIRINGS:
        yield "cache-position-zero", step._replace(position_ids=0 * places)
        yield "cache-unturned", step._replace(position_ids=places * (places == places[-1]))
        for shift in (1, -1):  # of every token after the first, for which there is no cache
            yield (
                "cache-position-shifted",
                step._replace(position_ids=places + shift * (places > 0)),
            )
        # A key's own turn, again for each later token; or each later token's whole turn.
        yield "cache-turned-again", step._replace(position_ids=places * (len(places) - places))
        yield "cache-turned-again", step._replace(position_ids=np.cumsum(places[::-1])[::-1])


def _of_cache(found: Finding | None, weights: Weights | None) -> Finding | None:
    """The whole sequence was right, so what the weights show is a fault of the cache."""
    name = found.mistakes[0] if found else ""
    if name == "softmax-denominator":
        return Finding.named("cache-empty-slots")
    if not weights or name not in ("", "mask-other", "step-changed"):
        return found
    if not weights.gives_output:
        return Finding.named("cache-values")
    seen = fault_in(weights)
    if seen and seen.mistakes[0] in _IN_A_CACHE:
        return Finding.named(_IN_A_CACHE[seen.mistakes[0]])
    if seen and seen.mistakes[0] == "mask-other":
        return seen._replace(text=Message("layer.or-cache", cause=seen.text), origin="")
    return seen or found


def decoding(trials: Trials, batch: int, tokens: int) -> Miss | None:
    x = trials.bench.inputs(batch, tokens, OUTPUT_DRAW)
    out = trials.shaped(trials.subject.decoded(x), x)

    def cause(item: int) -> Finding:
        problem, unnamed = trials.problem(x[item]), Finding.named("cache-wrong")
        if problem.layers[0].norms_first or problem.positions == "sinusoidal":
            return unnamed  # a problem's memory gets neither
        step, last = _last_step(problem), out[item, -1:]
        for name, mistaken in _cache_mistakes(step) if tokens > 2 else ():
            if not mark(mistaken, last, trials.kind, False).first_wrong:
                return Finding.named(name)
        found = _of_cache(
            finding_of(mark(step, last, trials.kind, True)), trials.weights(step, last)
        )
        # The last token's error alone may be as small as rounding, where an earlier one's is not.
        is_small = is_near(out[item], result_of(problem), _COARSE_CACHE)
        return found if found and (is_small or "low-precision" not in found.mistakes) else unnamed

    return trials.compared(x, out, cause)
