"""Run the trials in order, and tell of the first that fails or of all that passed."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from attncalc.layers.bench import MOST_TOKENS, Bench
from attncalc.layers.decoding import decoding
from attncalc.layers.gradients import gradients
from attncalc.layers.judging import Finding, Miss
from attncalc.layers.readings import ROLES, Reading
from attncalc.layers.reference import Reference
from attncalc.layers.search import Found, Search
from attncalc.layers.subject import LayerRaised, Subject
from attncalc.layers.training import is_random, mean_of_dropout, without_dropout
from attncalc.layers.trials import OUTPUT_DRAW, Trial, Trials, WrongShape
from attncalc.messages import InputError, Message
from attncalc.reading.matrices.number_types import FLOAT32
from attncalc.text import shape_text, some_of

_NAMED = 3  # parameters, where a list of heads has many
_OF_PRECISION = ("low-precision", "rope-low-precision")
_WITHOUT_WEIGHTS = ("masked", "biased", "alibi")
_OUTPUT_ROLES = {"v": "v", "context": "v", "output": "o", "residual": "o"}  # else Q and K


class Failure(NamedTuple):
    trial: str
    finding: Finding | None
    lines: list[Message]
    reproduction: dict[str, Any]


class Passed(NamedTuple):
    reading: dict[str, list[str]]  # by a problem's key, the layer's parameters
    described: Message
    tried: list[str]
    not_tried: dict[str, Message]


def _listed(names: list[str] | tuple[str, ...]) -> str:
    return some_of([f"`{name}`" for name in names], _NAMED)


def _described(reading: Reading) -> Message:
    parts = []
    for bank in dict.fromkeys(reading.parts[role].bank for role in ROLES):
        own = [role for role in ROLES if reading.parts[role].bank == bank]
        own.sort(key=lambda role: reading.parts[role].columns[0])
        packing = reading.parts[own[0]].packing
        key = {"": "layer.is", "rhd": "layer.by-role", "hrd": "layer.by-head"}.get(
            packing, "layer.by-column"
        )
        roles = ", ".join(f"W_{role.upper()}" for role in own)
        parts.append(Message(key, names=_listed(bank.names), roles=roles))
    if reading.output:
        parts.append(Message("layer.is", names=_listed(reading.output.names), roles="W_O"))
    return Message.joined(parts, "layer.and")


class Examination:
    def __init__(self, subject: Subject, keys: Mapping[str, object], heads: int, seed: int) -> None:
        self.bench, self.keys = Bench(subject, heads, keys, seed), keys
        self.reference = Reference(keys, self.bench.gains, subject.norm_epsilon())
        self.trials = Trials(self.bench, self.reference, [])
        self.found = Found([])
        self.tried: list[str] = []
        self.not_tried: dict[str, Message] = {}

    def _missed(self, trial: Trial, batch: int, tokens: int) -> Miss | None:
        x = self.bench.inputs(batch, tokens, OUTPUT_DRAW)
        try:
            return trial(batch, tokens)
        except LayerRaised as error:
            return Miss(x, Message("layer.raised"), partial(Finding.named, "raises", error=error))
        except WrongShape as error:
            shapes = dict(zip(("shape", "wanted"), error.args, strict=True))
            return Miss(x, Message("layer.misshapen"), partial(Finding.named, "shape", **shapes))

    def _smallest(self, trial: Trial, miss: Miss) -> Miss:
        """The least input that fails in the same way."""
        batch, tokens = miss.x.shape[:2]
        lengths = sorted({*range(1, min(tokens, 10)), 17, 33, 65, tokens} & {*range(tokens + 1)})
        for size in sorted(product(range(1, batch + 1), lengths), key=lambda s: s[0] * s[1]):
            with suppress(InputError):
                smaller = self._missed(trial, *size)
                if smaller and smaller.evidence.key == miss.evidence.key:
                    return smaller
        return miss

    def _first_line(self, name: str, finding: Finding | None) -> Message:
        cause = finding.text if finding else Message("layer.unexplained")
        origin = finding.origin if finding else ""
        if not self.trials.closest or not origin or origin.startswith("grad"):
            return Message("layer.failed", trial=name, cause=cause)
        if origin in _WITHOUT_WEIGHTS:
            return Message("layer.failed-at", trial=name, step=origin, cause=cause)
        roles = _OUTPUT_ROLES.get(origin, origin if origin in "qk" else "qk")
        names = _listed(self.trials.closest[0].names(roles) or self.trials.closest[0].names("v"))
        return Message("layer.failed-in", trial=name, step=origin, names=names, cause=cause)

    def _failure(self, name: str, trial: Trial | None, miss: Miss) -> Failure:
        finding = miss.cause()
        miss = self._smallest(trial, miss) if trial else miss
        kind = self.bench.subject.number_type.name
        lines = [
            self._first_line(name, finding),
            Message(
                "layer.smallest", shape=shape_text(miss.x.shape), type=kind, evidence=miss.evidence
            ),
        ]
        if miss.keep is not None:
            lines.append(Message("layer.keep", keep=miss.keep.astype(int).tolist()))
        lines.append(Message("layer.seed", seed=self.bench.seed))
        if self.trials.closest:
            key = "layer.read-as" if self.found.reproduces else "layer.closest"
            lines.append(Message(key, reading=_described(self.trials.closest[0])))
        return Failure(name, finding, lines, self.bench.subject.reproduction(miss.x, miss.keep))

    def _attempt(
        self, name: str, trial: Trial, batch: int = 0, tokens: int = 0
    ) -> Iterator[Failure]:
        if miss := self._missed(trial, batch or self.bench.batch, tokens or self.bench.tokens):
            yield self._failure(name, trial, miss)
        elif name not in self.tried:
            self.tried.append(name)

    def _unused(self) -> Iterator[Failure]:
        """A parameter with no effect is a fault where the reading has a place that lacks it."""
        if not (idle := self.found.idle):
            return
        matrices = [name for name in idle if name in self.bench.matrices]
        cause = partial(Finding.named, "unused-parameter", names=_listed(matrices or idle))
        if self.found.reproduces:
            reading, width = self.found.closest[0], self.bench.out_width
            slots = self.reference.slots(reading, self.bench.values)
            free = {size for slot, size in slots.items() if slot not in reading.vectors}
            could_be_output = any(self.bench.matrices[n] == (width, width) for n in matrices)
            if not reading.output and could_be_output:
                cause = partial(Finding.named, "no-output-projection", names=_listed(matrices))
            elif not (matrices and reading.shares_a_matrix):
                vectors = [
                    n for n in idle if n not in matrices and self.bench.values[n].size in free
                ]
                if not vectors:
                    self.not_tried["unused"] = Message("layer.idle", names=_listed(idle))
                    return
                cause = partial(Finding.named, "unused-parameter", names=_listed(vectors))
        x = self.bench.inputs(1, self.bench.tokens, OUTPUT_DRAW)
        yield self._failure("output", None, Miss(x, Message("layer.no-effect"), cause))

    def _cannot_tell(self) -> InputError:
        found = self.found
        if found.unplaced:
            error = InputError("layer.unplaced", names=_listed(found.unplaced))
        elif found.closest:
            error = InputError("layer.no-reading-fits", reading=_described(found.closest[0]))
        else:
            shapes = [f"`{n}` {shape_text(shape)}" for n, shape in self.bench.matrices.items()]
            error = InputError(
                "layer.no-reading", heads=self.bench.heads, shapes=some_of(shapes, 6)
            )
        return error.suggest("layer.use-check")

    def _inverted_keep(self) -> Iterator[Failure]:
        """Such a layer hides every key of an input with no padding, and so has no reading."""
        subject = self.bench.subject
        subject.unpadded = False
        try:
            with suppress(LayerRaised):
                if Search(self.bench, self.reference).run().reproduces:
                    x = self.bench.inputs(1, self.bench.tokens, OUTPUT_DRAW)
                    cause = partial(Finding.named, "mask-inverted", "masked")
                    yield self._failure("output", None, Miss(x, Message("layer.inverted"), cause))
        finally:
            subject.unpadded = True
            self.bench.use([])

    def _with_guessed_vectors(self) -> Iterator[Failure]:
        """A vector may fit no place just because of the mistake, as a norm's gain after RoPE."""
        self.bench.use(self.bench.vectors)
        self.trials.closest = list(self.found.guessed)
        for failure in self._attempt("output", self.trials.output):
            if failure.finding and failure.finding.marking:
                yield failure
        self.bench.use([])

    def _without_a_reading(self) -> Iterator[Failure]:
        """What no attention may do, and then a mistake that gives the output exactly."""
        trials, found = self.trials, self.found
        if self.bench.subject.needs_keep:
            yield from self._inverted_keep()
        if found.guessed:
            yield from self._with_guessed_vectors()
        trials.closest = [] if found.unplaced else found.closest
        if self.keys.get("causal"):
            yield from self._attempt("causal", trials.causal)
        yield from self._attempt("output", trials.finite)
        if trials.closest:
            for failure in self._attempt("output", trials.output):
                is_named = failure.finding and not failure.finding.is_observed
                if is_named or ((found.is_sure or failure.finding) and not found.idle):
                    yield failure
        if trials.closest and not self.keys.get("window"):
            yield from self._attempt("output", trials.mixes_tokens)
        if not found.unplaced and any(name in self.bench.matrices for name in found.idle):
            yield from self._unused()
        raise self._cannot_tell()

    def _long(self) -> Iterator[Failure]:
        try:
            self.trials.run(self.bench.inputs(1, MOST_TOKENS, OUTPUT_DRAW))
        except (LayerRaised, WrongShape):
            self.not_tried["long"] = Message("layer.short-context", tokens=MOST_TOKENS)
            return
        if self.bench.subject.number_type is FLOAT32:
            yield from self._attempt("long", self.trials.long, 1, MOST_TOKENS)
        else:
            self.not_tried["long"] = Message("layer.needs-float32")

    def _with_a_reading(self) -> Iterator[Failure]:
        trials, subject = self.trials, self.bench.subject
        self.bench.use(self.bench.vectors)
        trials.closest = self.found.closest
        yield from self._unused()
        if self.keys.get("causal"):
            yield from self._attempt("causal", trials.causal)
        yield from self._attempt("output", trials.output)
        yield from self._attempt("one token", trials.output, tokens=1)
        yield from self._attempt("one item", trials.output, batch=1)
        yield from self._long()
        yield from self._attempt("large scores", trials.large_scores)
        yield from self._attempt("gradients", partial(gradients, trials))
        if frozen := [name for name, one in subject.parameters.items() if not one.requires_grad]:
            self.not_tried["frozen"] = Message("layer.frozen", names=_listed(frozen))
        if subject.takes_padding:
            yield from self._attempt("right padding", partial(trials.padding, False))
            yield from self._attempt("left padding", partial(trials.padding, True))
        else:
            self.not_tried["padding"] = Message("layer.no-keep")
        if subject.decodes:
            yield from self._attempt("decoding", partial(decoding, trials))
        else:
            self.not_tried["decoding"] = Message("layer.no-decode")
        yield from self._training()

    def _training(self) -> Iterator[Failure]:
        trials = self.trials
        try:
            has_own_dropout = is_random(trials)
        except (LayerRaised, WrongShape) as error:  # it may be meant for inference alone
            self.not_tried["training"] = Message("layer.no-training", error=error)
            return
        if not has_own_dropout:
            yield from self._attempt("training", partial(without_dropout, trials))
            return
        self.not_tried["training"] = Message("layer.own-dropout")
        layer = trials.problem(self.bench.inputs(1, 1, OUTPUT_DRAW)[0]).layers[0]
        if layer.norms_first or not layer.norms:  # a later norm would bend the mean
            yield from self._attempt("dropout's mean", partial(mean_of_dropout, trials), 1, 1)

    def failures(self) -> Iterator[Failure]:
        """Only the first is meant to be taken."""
        size = self.bench.batch, self.bench.tokens
        if miss := self._missed(self._runs, *size):
            yield self._failure("output", self._runs, miss)
        yield from self._attempt("repeatable", self.trials.repeatable)
        yield from self._attempt("batch", self.trials.batch)
        self.found = Search(self.bench, self.reference).run()
        yield from self._with_a_reading() if self.found.reproduces else self._without_a_reading()

    def _runs(self, batch: int, tokens: int) -> None:
        self.trials.run(self.bench.inputs(batch, tokens, OUTPUT_DRAW))

    def passed(self) -> Passed:
        reading = self.found.closest[0]
        names = {f"w_{role}": reading.names(role) for role in "qkvo" if reading.names(role)}
        names |= {slot: list(own) for slot, own in reading.vectors.items()}
        return Passed(names, _described(reading), self.tried, self.not_tried)


def _in_float32(
    subject: Subject, keys: Mapping[str, object], heads: int, seed: int
) -> Failure | Passed | Message | None:
    """A copy of a 16-bit layer shows smaller mistakes, but may not be meant to run so.

    Coarse angles are only a warning, since they may come from tables outside the layer.
    """
    with suppress(InputError, LayerRaised):
        if twin := subject.in_float32():
            examination = Examination(twin, keys, heads, seed)
            if not (failure := next(examination.failures(), None)):
                return examination.passed()
            names = set(failure.finding.mistakes if failure.finding else ())
            if "rope-low-precision" in names:
                return Message("layer.coarse-angles")
            is_trusted = bool(names) or "output" in examination.tried
            return failure if is_trusted and names.isdisjoint({"raises", *_OF_PRECISION}) else None
    return None


def examine(
    subject: Subject, keys: Mapping[str, object], heads: int, seed: int
) -> tuple[Failure | Passed, list[Message]]:
    """With the warnings about its keys."""
    examination = Examination(subject, keys, heads, seed)
    warnings, sharper = (
        examination.reference.context.warnings,
        _in_float32(subject, keys, heads, seed),
    )
    if isinstance(sharper, Failure):
        return sharper, warnings
    if failure := next(examination.failures(), None):
        return failure, warnings
    if isinstance(sharper, Passed):
        examination.tried += [name for name in sharper.tried if name not in examination.tried]
        examination.not_tried = sharper.not_tried
    elif subject.number_type is not FLOAT32:
        examination.not_tried["float32"] = Message(
            "layer.no-float32", type=subject.number_type.name
        )
    return examination.passed(), warnings + ([sharper] if isinstance(sharper, Message) else [])
