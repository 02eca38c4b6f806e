"""Mistakes whose size is read from the answer: a factor, a mask, or a single number."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np

from attncalc.engine import HIDDEN, Array, Step
from attncalc.engine.ops import scores
from attncalc.engine.ops.base import Op, Product
from attncalc.engine.ops.copies import Concatenate, Given
from attncalc.engine.ops.positions import Rotate
from attncalc.marking.causes.catalogue.scale import rescaled
from attncalc.marking.causes.cause import RARE, UNUSUAL, USUAL, Candidate, Cause, Places
from attncalc.marking.changes import Change, Instead, followed_by, instead, masked_weights, sibling
from attncalc.marking.replay import Replayer, Starts, Written, cache_key
from attncalc.marking.rule.accept import Judgement
from attncalc.marking.rule.precision import distance
from attncalc.marking.rule.roundings import Digits, Roundings

_CELLS_AT_ONCE = 100_000
_CELLS_IN_MEMORY = 4_000_000  # of all the trials that are worked side by side
_WIDEST = 6  # the natural logarithm of the largest factor
_MOST_KEYS = 8  # of which every subset is tried
_MOST_CELLS = 64  # in a step of which every cell is tried
_NUDGE = 1e-6
_BASES_AT_FIRST = 73  # the fit is good only near the right one
_FURTHEST_SHIFT = 128  # positions
_MOST_COARSE_DECIMALS = 4


def _times(factors: Array | float) -> Instead:
    return Instead(lambda calc, at, right: np.where(right == HIDDEN, right, right * factors))


def _trials(step: Step, ops: Sequence[Op]) -> Step:
    return instead(step, lambda *given: np.stack([op.apply(*given) for op in ops]))


class Fitter:
    """Reads mistakes from the answer `given` to a step."""

    def __init__(
        self, replayer: Replayer, step: Step, starts: Starts, given: Array, wrong: Array
    ) -> None:
        self.replayer, self.plan, self.step = replayer, replayer.plan, step
        self.starts, self.given, self.wrong = starts, given, wrong
        self.wrong_rows = wrong.any(axis=1, keepdims=True)
        self.values = replayer.values(step.id, starts)
        self.own = self.values.get(step.id, given)
        self.chain = replayer.unwritten(step.id, starts)
        self.worked = {s.id for s in self.chain}
        self.cells = sum(s.cells for s in self.chain)

    def _misses(self, change: Change, starts: Starts | None = None) -> Array | None:
        """[trial, rows, columns]: given less replayed, for a change that makes many trials."""
        values = self.replayer.value(self.step.id, starts or self.starts, change)
        if values is None or values.shape[1:] != self.given.shape:
            return None
        misses = np.copysign(distance(self.given, values), self.given - values)
        return np.asarray(np.nan_to_num(misses, nan=1e9).clip(-1e9, 1e9))

    def _closest(self, changed_by: Callable[[Array], Change], trials: Array) -> int | None:
        """The index of the number with which the change comes closest."""
        at_once, squares = max(1, _CELLS_IN_MEMORY // self.cells), []
        for start in range(0, len(trials), at_once):
            if (misses := self._misses(changed_by(trials[start : start + at_once]))) is None:
                return None
            squares.append(np.square(misses).sum(axis=(1, 2)))
        return int(np.concatenate(squares).argmin())

    def _best(self, changed_by: Callable[[Array], Change], fewest: int = 7) -> float | None:
        """The positive number with which the change comes closest. `fewest` are tried at first."""
        if self.worked.isdisjoint(step.id for step in changed_by(np.ones((1, 1, 1)))):
            return None
        at_once = int(np.clip(_CELLS_AT_ONCE // self.cells, 7, 129))
        low, high = -float(_WIDEST), float(_WIDEST)
        while high - low > 1e-7:
            powers, fewest = np.linspace(low, high, max(at_once, fewest)), 0
            if (best := self._closest(changed_by, np.exp(powers)[:, None, None])) is None:
                return None
            low, high = powers[max(best - 1, 0)], powers[min(best + 1, len(powers) - 1)]
        return float(np.exp(low)) if abs(low) < _WIDEST - 0.1 else None

    def _scale(self) -> Iterator[Cause]:
        if factor := self._best(lambda factors: rescaled(self.plan, _times(factors))):
            divisor = 1 / factor
            square = round(divisor**2)
            is_close = square > 1 and abs(square**0.5 / divisor - 1) < min(0.005, 0.05 / square)
            is_root = is_close and square**0.5 % 1
            details = {"divisor": f"{divisor:.3g}", "count": square}
            change = rescaled(self.plan, Instead(lambda calc, at, raw: calc.rounded(raw / divisor)))
            yield Cause("scale-other", change, 0.05, details, "root" if is_root else "divisor")

    def _worst_head(self) -> "Fitter":
        """What holds for every head is found sooner from one."""
        if not isinstance(self.step.op, Concatenate) or self.worked.isdisjoint(self.step.inputs):
            return self
        heads = len(self.step.inputs)
        given, wrong = (np.split(cells, heads, axis=1) for cells in (self.given, self.wrong))
        head = int(np.argmax([cells.sum() for cells in wrong]))
        step = self.plan[self.step.inputs[head]]
        return Fitter(self.replayer, step, self.starts, given[head], wrong[head])

    def _rope(self) -> Iterator[Cause]:
        """Another base, or the queries at other positions."""
        turns = [(s, s.op) for s in self.chain if isinstance(s.op, Rotate)]
        if not turns:
            return
        head, base = self._worst_head(), turns[0][1].base

        def each(ops: Callable[[Step, Rotate], list[Rotate]]) -> Change:
            return [_trials(step, tried) for step, op in turns if (tried := ops(step, op))]

        def with_bases(factors: Array) -> Change:
            return each(lambda step, op: [op.but(base=base * f**1.5) for f in factors.flat])

        if factor := head._best(with_bases, _BASES_AT_FIRST):
            for figures in (1, 2, 3, 7):
                other = float(f"{base * factor**1.5:.{figures}g}")
                change = [step._replace(op=op.but(base=other)) for step, op in turns]
                told = {"base": f"{other:,.7g}" if other < 1e7 else f"{other:,.0f}"}
                yield Cause("position-base", change, 0.1 / figures**2, told, "base")
        tokens = max(step.whole().rows[-1] + 1 for step, _ in turns)
        shifts = np.arange(-min(tokens, _FURTHEST_SHIFT), min(tokens, _FURTHEST_SHIFT) + 1)

        def moved(some: Array) -> Change:
            return each(lambda step, op: [op.moved(shift) for shift in some if step.per_query])

        if moved(shifts[:1]) and (best := head._closest(moved, shifts)) is not None:
            shift = int(shifts[best])
            change = [step._replace(op=op.moved(shift)) for step, op in turns if step.per_query]
            yield Cause("rope-offset", change, 0.1, {"shift": f"{shift:+}"}, "rope-offset")

    @staticmethod
    def _factor(steps: list[Step], factor: float, prior: float) -> Cause:
        told = {"step": steps[0].name, "factor": f"{factor:.3g}", "divisor": f"{1 / factor:.3g}"}
        change = [followed_by(step, _times(factor)) for step in steps]
        return Cause("factor", change, prior, told, "factor")

    def _multiple(self) -> Iterator[Cause]:
        both = np.isfinite(self.given) & np.isfinite(self.own)
        given, own = self.given[both], self.own[both]
        if own.any() and (factor := given @ own / (own @ own)):
            yield self._factor([self.step], factor, RARE)

    def _zeros(self) -> Iterator[Cause]:
        step = self.step
        if (step.op.normalizes or step.name == "masked") and self.wrong.sum() > 1:
            filled = np.where(np.isnan(self.given), self.own, self.given)
            yield self._masked_by([step], filled != (0 if step.op.normalizes else HIDDEN))

    def _left_finite(self) -> Iterator[Cause]:
        """Other numbers stand just where -inf belongs."""
        if (self.wrong == (self.own == HIDDEN)).all():
            kept = Instead(lambda calc, at, right: np.where(self.wrong, self.given, right))
            yield Cause("mask-finite", [followed_by(self.step, kept)], RARE)

    def _masked_by(self, steps: list[Step], seen: Array) -> Cause:
        """`steps` are the weights, or the masked scores."""

        def hidden(calc: object, at: object, given: Array) -> Array:
            return np.where(seen, given, HIDDEN)

        if masked := [m for step in steps if (m := sibling(self.plan, step, "masked"))]:
            return Cause("mask-other", [instead(step, hidden) for step in masked], UNUSUAL)
        change = [
            instead(s, lambda calc, at, given, op=s.op: op.apply(calc, at, hidden(calc, at, given)))
            for s in steps
        ]
        return Cause("mask-other", change, UNUSUAL, {}, "mask-unasked")

    def _weights(self) -> list[Step]:
        """Those of the last layer, if each row of the answer comes from its own row of them."""
        found = [s for s in self.chain if s.op.normalizes and s.layer == self.step.layer]
        return found if self.step.per_query else []

    def _subsets(self) -> Iterator[Cause]:
        """For each query, the keys that give its row best."""
        weights = self._weights()
        if not weights or self.step in weights or weights[0].shape[1] > _MOST_KEYS:
            return
        subsets = np.array(list(product((True, False), repeat=weights[0].shape[1])))
        if (misses := self._misses(self._masked_by(weights, subsets[:, None]).change)) is not None:
            cause = self._masked_by(weights, subsets[np.square(misses).sum(axis=2).argmin(axis=0)])
            yield cause._replace(fitted=(int(self.wrong_rows.sum()) + 1) // 2)

    def _finite_mask(self) -> Iterator[Cause]:
        def adding(sizes: Array | float, keeps_score: bool) -> Change:
            def hide(mask: scores.Mask) -> Callable[..., Array]:
                return lambda calc, at, s: np.where(mask.visible(at), s, s * keeps_score - sizes)

            return [instead(step, hide(mask)) for _, step, mask in masked_weights(self.plan)]

        for keeps_score, sign in product((True, False), (1, -1)):
            if size := self._best(lambda sizes, k=keeps_score, s=sign: adding(s * sizes, k)):  # type: ignore[misc]
                told = {"number": f"{-sign * size:.3g}"}
                sentence = "hidden-added" if keeps_score else "hidden-set"
                yield Cause(
                    "mask-finite", adding(sign * size, keeps_score), UNUSUAL, told, sentence
                )

    def _earlier_factors(self) -> Iterator[Cause]:
        """Of the vectors that enter attention, or leave it. A factor of the scores is a scale."""
        for name in {s.name for s in self.chain[:-1] if s.kind.holds in ("tokens", "vectors")}:
            steps = [s for s in self.chain if s.name == name and not s.head]
            if factor := self._best(lambda by, s=steps: [followed_by(t, _times(by)) for t in s]):  # type: ignore[misc]
                yield self._factor(steps, factor, UNUSUAL / 2)

    def _denominators(self) -> Iterator[Cause]:
        """Each row of weights is right but for a factor. What follows them is linear."""
        weights = self._weights()
        trials = 1 + np.eye(len(weights) + 1)[:, :, None, None]  # the last doubles no head
        change = [followed_by(step, _times(trials[:, head])) for head, step in enumerate(weights)]
        if not weights or (misses := self._misses(change)) is None:
            return
        moves = (misses[-1] - misses[:-1]).transpose(1, 2, 0)  # [rows, columns, heads]
        factors = (
            1 + np.linalg.pinv(moves) @ (misses[-1] * self.wrong_rows)[..., None]
        )  # [rows, heads, 1]
        change = [followed_by(s, _times(factors[:, head])) for head, s in enumerate(weights)]
        fitted = int(self.wrong_rows.sum()) * len(weights)
        yield Cause("softmax-denominator", change, UNUSUAL, fitted=fitted)

    def _one_number(self) -> Iterator[Cause]:
        """Any wrong number in one cell of an earlier step, by Gauss and Newton's method."""
        for source in self.chain[:-1]:
            own = self.values[source.id]
            is_tried = isinstance(source.op, Product | Given) or source.op.normalizes
            if not is_tried or own.size > _MOST_CELLS or own.shape != source.shape:
                continue
            cells, offs = np.eye(own.size).reshape(-1, *own.shape), np.zeros((own.size, 1, 1))
            for _ in range(8):
                stack = own + np.concatenate([cells * offs, cells * (offs + _NUDGE)])
                both = self._misses([], {**self.starts, source.id: Written(stack)})
                if both is None:
                    return
                misses, slopes = both[: own.size], (both[: own.size] - both[own.size :]) / _NUDGE
                sizes = np.square(slopes).sum(axis=(1, 2), keepdims=True) + 1e-12
                reach = 1 + np.abs(offs)
                offs += ((misses * slopes).sum(axis=(1, 2), keepdims=True) / sizes).clip(
                    -reach, reach
                )
            best = int(np.square(misses).sum(axis=(1, 2)).argmin())
            row, column = divmod(best, own.shape[1])
            moved = Instead(lambda calc, at, right, off=cells[best] * offs[best]: right + off)
            told = {"step": source.id, "row": Places(source.rows, (row,))}
            told["column"] = Places(source.columns, (column,))
            freedom = int(
                np.linalg.matrix_rank(
                    slopes.reshape(own.size, -1)[:, misses[best].ravel() != 0], 1e-4
                )
            )
            yield Cause(
                "slip-cell",
                [followed_by(source, moved)],
                UNUSUAL / own.size,
                told,
                "cell",
                freedom,
            )

    def _exchanged(self) -> Iterator[Cause]:
        for axis, sentence in ((-2, "rows-exchanged"), (-1, "columns-exchanged")):
            is_wrong = np.asarray(self.wrong.any(axis=-3 - axis))
            if len(pair := np.flatnonzero(is_wrong)) == 2:
                order = np.arange(len(is_wrong))
                order[pair] = pair[::-1]
                taken = Instead(lambda calc, at, right, o=order, a=axis: right.take(o, axis=a))
                named = self.step.rows if axis == -2 else self.step.columns
                first, second = (Places(named, (place,)) for place in pair.tolist())
                told = {"step": self.step.id, "first": first, "second": second}
                yield Cause("slip-place", [followed_by(self.step, taken)], 0.1, told, sentence)

    def _left_at_zero(self) -> Iterator[Cause]:
        """As by a kernel that does not write its last block."""
        is_result = not self.step.over_keys and self.step.per_query
        if is_result and not self.given[self.wrong].any() and self.given[~self.wrong].any():
            row = Places(self.step.rows, (int(self.wrong_rows.argmax()),))
            zeroed = Instead(lambda calc, at, right: np.where(self.wrong, 0, right))
            change = [followed_by(self.step, zeroed)]
            is_relu = (self.wrong == (self.own < 0)).all()
            if self.wrong.sum(axis=1).max() > 1 and not is_relu:
                yield Cause("rows-left-at-zero", change, 0.1, {"row": row}, "left-at-zero")

    def plainly_seen(self) -> Iterator[Cause]:
        """These need no number to be fitted."""
        for family in (self._left_finite, self._left_at_zero, self._exchanged):
            yield from family()

    def likely(self) -> Iterator[Cause]:
        for family in (self._scale, self._multiple, self._zeros, self._rope):
            yield from (cause._replace(fitted=1) for cause in family())

    def unusual(self) -> Iterator[Cause]:
        for family in (
            self._subsets,
            self._finite_mask,
            self._earlier_factors,
            self._denominators,
            self._one_number,
        ):
            yield from (cause._replace(fitted=cause.fitted or 1) for cause in family())


def coarse_rounding(judgement: Judgement) -> Iterator[Candidate]:
    """The closest way of cutting digits off, or of carrying a single decimal."""
    own, step, starts = judgement.own, judgement.step, judgement.earlier.written
    most = min(int(own.precision.decimals.max()), _MOST_COARSE_DECIMALS)
    for decimals, cuts_off in ((1, False), *((count, True) for count in range(1, most + 1))):
        cache = judgement.replayer.cache
        if (key := (step.id, decimals, cuts_off, cache_key(starts))) not in cache:
            calc = Roundings(Digits(decimals, takes_shortcuts=False), {}, ())
            calc.cuts_off = cuts_off
            cache[key] = judgement.replayer.value(step.id, starts, (), calc)
        if (ways := cache[key]) is not None and ways.shape[1:] == judgement.given.shape:
            misses = np.nan_to_num(distance(judgement.given, ways), nan=np.inf).max(axis=(1, 2))
            yield Candidate((Cause("rounding", [], USUAL),), ways[misses.argmin()])
