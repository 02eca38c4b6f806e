"""`assert_layer`."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any

from attncalc.api.results import Report, report_of
from attncalc.api.tensors import proper_name
from attncalc.locales import Language, default_language
from attncalc.messages import InputError

if TYPE_CHECKING:
    from attncalc.layers.attempts import Failure


@dataclass(frozen=True)
class LayerResult:
    """`reading` has the layer's parameters by a problem's key, and `not_tried` the reasons."""

    reading: dict[str, list[str]]
    tried: tuple[str, ...]
    not_tried: dict[str, str]
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def _layer_keys(keys: dict[str, object]) -> dict[str, object]:
    from attncalc.layers.reference import LAYER_OPTIONS
    from attncalc.reading.fields import suggest_among

    kept = {}
    for key, value in keys.items():
        if (name := proper_name(key)) is None:
            raise suggest_among(InputError("layer.unknown-key", key=key), key, list(LAYER_OPTIONS))
        if name not in LAYER_OPTIONS:
            raise InputError("layer.other-key", key=key).suggest("layer.use-check")
        if value is not None and value is not False:
            kept[name] = value
    return kept


def _error(failure: "Failure", language: Language) -> AssertionError:
    error, found = (
        AssertionError("\n".join(one.text(language) for one in failure.lines)),
        failure.finding,
    )
    if found and found.marking:
        report = report_of(found.marking)
    else:
        report = Report(
            False, None, list(found.mistakes if found else ()), (found and found.origin) or None
        )
    vars(error).update(failure.reproduction, trial=failure.trial, report=report)
    return error


def assert_layer(
    layer: Any,
    *,
    heads: int,
    forward: Callable[..., Any] | None = None,
    decode: Callable[..., Any] | None = None,
    seed: int = 0,
    **keys: object,
) -> LayerResult:
    """Raise an AssertionError unless this `torch.nn.Module` is the attention that `keys` describe.

    `forward(layer, x)` calls it, if `layer(x)` does not; with a parameter `keep`, padding is tried.
    `decode(layer, x)` feeds it the tokens one at a time. The layer itself is left as it was.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    if not hasattr(layer, "named_parameters"):
        raise InputError("layer.not-a-module", type=type(layer).__name__)
    for key, number, least in (("heads", heads, 1), ("seed", seed, 0)):
        if not isinstance(number, Integral) or isinstance(number, bool) or number < least:
            raise InputError("read.not-at-least", key=key, text=repr(number), least=least)
    from attncalc.layers.attempts import Failure
    from attncalc.layers.examination import examine
    from attncalc.layers.subject import LayerRaised, Subject, random_state_kept

    language = Language(default_language(), in_python=True)
    stated = _layer_keys(keys) | {"heads": int(heads)}
    if decode and not stated.get("causal"):
        raise InputError("cli.needs-option", option="decode", needed="causal=True")
    with random_state_kept(int(seed)):
        try:
            outcome, said = examine(Subject(layer, forward, decode), stated, int(heads), int(seed))
        except LayerRaised as error:
            raise InputError("layer.cannot-call", cause=error).suggest(
                "layer.give-forward"
            ) from error
    for warning in said:
        warnings.warn(warning.text(language), stacklevel=2)
    if isinstance(outcome, Failure):
        raise _error(outcome, language)
    reasons = {name: why.text(language) for name, why in outcome.not_tried.items()}
    lines = [
        language.text("layer.passed", trials=", ".join(outcome.tried)),
        language.text("layer.read-as", reading=outcome.described.text(language)),
        *(language.text("layer.not-tried", reason=reason) for reason in reasons.values()),
    ]
    return LayerResult(outcome.reading, tuple(outcome.tried), reasons, "\n".join(lines))
