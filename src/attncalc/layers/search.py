"""Find the reading that gives the layer's output, by trying."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from attncalc.engine import Array
from attncalc.layers.bench import Bench, is_near, relative_error
from attncalc.layers.readings import Reading, readings
from attncalc.layers.reference import Reference
from attncalc.layers.subject import LayerRaised
from attncalc.messages import InputError

_DRAW = 0  # the trials have other inputs
_EXACT = 1e-4  # no other reading need be tried
_KEPT = 3  # of the readings of V and W_O that are only close


class Found(NamedTuple):
    closest: list[Reading]  # the closest first; none if no reading fits the shapes
    reproduces: bool = False  # the first does, with the vectors that it has placed
    is_sure: bool = False  # of its V and W_O, so that the layer is known to be of the usual build
    idle: tuple[str, ...] = ()  # parameters that have no effect
    unplaced: tuple[str, ...] = ()  # and those that have one, but no role
    guessed: tuple[Reading, ...] = ()  # with those in the free places of their size


def _unlikeness(given: Array, expected: Array) -> float:
    """1 less the cosine, which a wrong factor does not move."""
    if given.shape != expected.shape or not (known := np.isfinite(given + expected)).any():
        return 2
    first, second = given[known], expected[known]
    return float(1 - first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-30))


class Search:
    def __init__(self, bench: Bench, reference: Reference) -> None:
        self.bench, self.reference = bench, reference
        self.x = bench.inputs(1, bench.tokens, _DRAW)[0]
        bench.use([])
        self.out = bench.first_output(self.x)

    def _expected(self, reading: Reading, x: Array) -> Array:
        return self.reference.output(reading, self.bench.values, x)

    def _readings(self, names: list[str]) -> list[Reading]:
        bench, stated = self.bench, self.reference.keys.get("kv_heads")
        shapes, widths = {n: bench.matrices[n] for n in names}, (bench.width, bench.out_width)
        usable, refusal = [], None
        for reading in readings(shapes, widths, bench.heads, int(str(stated or 0))):
            try:
                self.reference.accepts(reading, bench.values)
                usable.append(reading)
            except InputError as error:  # such as RoPE on a head of odd width
                refusal = refusal or error
        if refusal and not usable:
            raise refusal
        return usable

    def _by_one_token(self, every: list[Reading]) -> tuple[list[Reading], bool]:
        """A lone token has all of its own attention, so only V and W_O bear on its output."""
        alike = defaultdict(list)
        for reading in every:
            alike[reading.parts["v"], reading.output, reading.kv_heads].append(reading)
        lone = self.out[:1]
        with suppress(LayerRaised):
            lone = self.bench.first_output(self.x[:1]).reshape(1, -1)
        groups = [(self._expected(one[0], self.x[:1]), one) for one in alike.values()]
        fitting = [one for out, one in groups if is_near(lone, out, self.bench.resolution)]
        if fitting:
            return [reading for one in fitting for reading in one], True
        groups[1:] = sorted(groups[1:], key=lambda pair: _unlikeness(lone, pair[0]))
        return [reading for _, one in groups[: 1 + _KEPT] for reading in one], False

    def _ranked(self, names: list[str]) -> Found:
        if not (every := self._readings(names)):
            return Found([])
        if is_near(self.out, self._expected(every[0], self.x), _EXACT):
            return Found(every[:1], True, True)
        kept, has_values = self._by_one_token(every)
        outputs = [self._expected(reading, self.x) for reading in kept]
        order = sorted(range(len(kept)), key=lambda index: _unlikeness(self.out, outputs[index]))
        reproduces = is_near(self.out, outputs[order[0]], self.bench.resolution)
        closest = [*(kept[index] for index in islice(order, _KEPT)), kept[0], every[0]]
        distinct = [one for index, one in enumerate(closest) if one not in closest[:index]]
        if not reproduces:  # some mistake would make attention of any one matrix
            distinct = [one for one in distinct if not one.shares_a_matrix]
            # Q for K with a transposed product gives the same numbers, and blames the wrong line.
            distinct.sort(key=lambda one: one != kept[0])
        return Found(distinct, reproduces, has_values)

    def _has_effect(self, names: tuple[str, ...]) -> bool:
        is_matrix = names[0] in self.bench.matrices
        self.bench.use([] if is_matrix else names, doubled=names if is_matrix else [])
        moved = relative_error(self.bench.first_output(self.x), self.out) > self.bench.resolution
        self.bench.use([])
        return moved

    def _vector_groups(self, reading: Reading) -> list[tuple[str, ...]]:
        """In a list of heads, the vectors of one size stand side by side as the matrices do."""
        by_shape = defaultdict(list)
        for name in self.bench.vectors:
            by_shape[self.bench.subject.shapes[name]].append(name)
        counts = {len(part.bank.names) for part in reading.parts.values()}
        groups: list[tuple[str, ...]] = []
        for names in by_shape.values():
            groups += [tuple(names)] if len(names) in counts else [(name,) for name in names]
        return groups

    def _slots_for(self, reading: Reading, names: tuple[str, ...]) -> list[str]:
        size = sum(self.bench.values[name].size for name in names)
        slots = self.reference.slots(reading, self.bench.values).items()
        free = (slot for slot, length in slots if length == size and slot not in reading.vectors)
        return [slot for slot in free if self.reference.can_fill(slot, names)]

    def _with_vectors(self, found: Found) -> Found:
        """Each is drawn alone, and goes where it gives what the layer then gives."""
        reading, idle, unplaced = found.closest[0], list(found.idle), list[str]()
        for names in self._vector_groups(reading):
            self.bench.use(names)
            out = self.bench.first_output(self.x)
            errors = {
                slot: relative_error(
                    out, self._expected(reading._replace(vectors={slot: names}), self.x)
                )
                for slot in self._slots_for(reading, names)
            }
            best = min(errors, key=errors.__getitem__, default="")
            if best and errors[best] <= self.bench.resolution:
                reading = reading._replace(vectors={**reading.vectors, best: names})
            else:
                (idle if is_near(out, self.out, self.bench.resolution) else unplaced).extend(names)
        guessed = tuple(islice(self._guesses(reading, unplaced), _KEPT)) if unplaced else ()
        return Found([reading], not unplaced, not unplaced, tuple(idle), tuple(unplaced), guessed)

    def _guesses(self, reading: Reading, names: list[str]) -> Iterator[Reading]:
        if not names:
            yield reading
        for slot in self._slots_for(reading, (names[0],)) if names else ():
            placed = reading._replace(vectors={**reading.vectors, slot: (names[0],)})
            yield from self._guesses(placed, names[1:])

    def run(self) -> Found:
        matrices = list(self.bench.matrices)
        found = self._ranked(matrices)
        if not found.reproduces:
            idle = tuple(name for name in matrices if not self._has_effect((name,)))
            without = (
                self._ranked([name for name in matrices if name not in idle]) if idle else found
            )
            found = (without if without.reproduces or not found.closest else found)._replace(
                idle=idle
            )
        if found.reproduces:
            return self._with_vectors(found)
        groups = self._vector_groups(found.closest[0]) if found.closest else []
        homeless = (names for names in groups if not self._slots_for(found.closest[0], names))
        unplaced = [name for names in homeless if self._has_effect(names) for name in names]
        return found._replace(unplaced=tuple(unplaced))
