"""Attention without the n × n matrices: the online softmax of FlashAttention (Dao et al., 2022).

Only here is any mathematics written twice. This applies the plan's own score, position,
mask and dropout ops to blocks, and only the normalisation is new.
"""

import threading
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from attncalc.engine.arithmetic import HIDDEN, Arithmetic
from attncalc.engine.ops.base import Op, Region
from attncalc.engine.ops.linear import Dot, Mix
from attncalc.engine.ops.scores import Adjustment, Divide, DivideByRoot, Mask, Multiply
from attncalc.engine.ops.weights import Drop, Normalize, Softmax, SoftmaxWithSink, require_sums
from attncalc.engine.plan import Plan, Step
from attncalc.engine.problem import Array
from attncalc.engine.threads import cores, one_blas_thread

BLOCK = (512, 512)  # queries, keys: a block and its operands stay in a core's cache
_STRIP = 128
_SMALL_SCORE = 40  # e^±40 is far from both ends of float32

CellsDone = Callable[[int], None]  # told how many cells of the scores were just dealt with


class Chain(NamedTuple):
    """One head's ops between its queries and keys and its mix."""

    score: Op
    adjustments: tuple[Adjustment, ...]
    mask: Mask | None
    softmax: bool
    sink: Array | None
    drop: Drop | None
    steps: tuple[Step, ...]


class Tile(NamedTuple):
    """The running values after one block. The arrays are reused, so copy what you keep."""

    keys: range
    scores: Array | None  # None when the block is hidden whole, and so skipped
    largest: Array
    rescale: Array
    total: Array
    mixed: Array


def is_mix(step: Step) -> bool:
    return isinstance(step.op, Mix)


def chain_before(plan: Plan, mix: Step) -> Chain | None:
    """None unless the head starts from queries and keys, and nobody has edited it."""
    if not is_mix(mix):
        return None
    steps = [plan[mix.inputs[0]]]
    while isinstance(steps[0].op, Adjustment | Normalize | Drop):
        steps.insert(0, plan[steps[0].inputs[0]])
    if len(steps[0].inputs) != 2 or steps[0].op.row_inputs != 1:
        return None
    ops = [step.op for step in steps]
    return Chain(
        ops[0],
        tuple(op for op in ops if isinstance(op, Adjustment) and not isinstance(op, Mask)),
        next((op for op in ops if isinstance(op, Mask)), None),
        any(isinstance(op, Softmax) for op in ops),
        next((op.sink for op in ops if isinstance(op, SoftmaxWithSink)), None),
        next((op for op in ops if isinstance(op, Drop)), None),
        tuple(steps),
    )


class RowBlock:
    """Some queries' way through the keys, with a running maximum, sum and weighted sum."""

    def __init__(self, chain: Chain, calc: Arithmetic, rows: Array, q: Array, k: Array, v: Array):
        self.chain, self.calc, self.rows = chain, calc, rows
        self.q, self.k, self.v = q, k, v
        self.adjustments = list(chain.adjustments)
        # Scaling the queries once is cheaper than scaling every block of scores.
        while isinstance(chain.score, Dot) and self.adjustments:
            if not isinstance(self.adjustments[0], Multiply | Divide | DivideByRoot):
                break
            self.q = self.adjustments.pop(0).cells(calc, Region(rows, range(0)), self.q)
        self.largest = np.full((len(rows), 1), HIDDEN, dtype=calc.dtype)
        self.total = np.zeros_like(self.largest)
        if chain.sink is not None:  # it is as a first key, whose value is 0
            self.largest[:], self.total[:] = chain.sink, 1
        self.mixed = np.zeros((len(rows), v.shape[1]), dtype=calc.dtype)
        self._ones = np.ones(len(k), dtype=calc.dtype)  # a product sums rows faster than sum()
        self.some_see = self.all_see = range(len(k))
        if chain.mask:
            self.some_see, self.all_see = chain.mask.span(rows, len(k))

    def has_small_scores(self, longest_key: float) -> bool:
        """Whether |q·k| ≤ |q||k| proves that no exponential needs its maximum subtracted."""
        plain = self.chain.softmax and isinstance(self.chain.score, Dot) and not self.adjustments
        return plain and self.chain.sink is None and _longest(self.q) * longest_key < _SMALL_SCORE

    def _is_inside(self, keys: range) -> bool:
        return keys.start in self.all_see and keys.stop - 1 in self.all_see

    def _visible(self, at: Region) -> Array | None:
        """None when the whole block is."""
        mask, inside = self.chain.mask, self._is_inside(at.columns)
        return None if mask is None or (inside and mask.keep is None) else mask.visible(at)

    def _scores(self, at: Region, rows: slice = slice(None)) -> Array:
        keys = self.k[at.columns.start : at.columns.stop]
        scores = self.chain.score.apply(self.calc, at, self.q[rows], keys)
        for op in self.adjustments:
            scores = op.cells(self.calc, at, scores)
        return scores

    def _gather(self, at: Region, parts: Array, rows: slice = slice(None)) -> None:
        self.total[rows, 0] += parts @ self._ones[: parts.shape[1]]
        if self.chain.drop:
            parts = self.chain.drop.apply(self.calc, at, parts)
        self.mixed[rows] += parts @ self.v[at.columns.start : at.columns.stop]

    def _add_unshifted(self, at: Region, rows: slice, visible: Array | None = None) -> None:
        """`visible` is for the last columns; those before it are all visible."""
        parts = self._scores(at, rows)
        np.exp(parts, out=parts)
        if visible is not None and visible.size:
            parts[:, -visible.shape[1] :] *= visible
        self._gather(at, parts, rows)

    def add_small(self, keys: range) -> None:
        mask, at = self.chain.mask, Region(self.rows, keys)
        if mask is None or self._is_inside(keys):
            visible = self._visible(at)
            if visible is None or visible.any():
                self._add_unshifted(at, slice(None), visible)
            return
        # On a mask's edge, each strip of queries takes only the keys that it may see.
        for strip in blocks(range(len(self.rows)), _STRIP):
            rows = slice(strip.start, strip.stop)
            some_see, all_see = mask.span(self.rows[rows], len(self.k))
            if part := range(max(some_see.start, keys.start), min(some_see.stop, keys.stop)):
                is_clear = mask.keep is None and part.start in all_see
                edge = range(min(all_see.stop, part.stop), part.stop) if is_clear else part
                visible = mask.visible(Region(self.rows[rows], edge))
                self._add_unshifted(Region(self.rows[rows], part), rows, visible)

    def add(self, keys: range, keep_scores: bool = False) -> Tile:
        at = Region(self.rows, keys)
        visible = self._visible(at)
        rescale = np.ones_like(self.total)
        if visible is not None and not visible.any():
            return Tile(keys, None, self.largest, rescale, self.total, self.mixed)
        parts = self._scores(at)
        if not parts.min() > HIDDEN:
            parts[parts == HIDDEN] = np.nan  # an overflow must not pass for a hidden cell
        if visible is not None:
            np.copyto(parts, HIDDEN if self.chain.softmax else 0, where=~visible)
        scores = parts.copy() if keep_scores else parts
        if self.chain.softmax:
            largest = np.maximum(self.largest, parts.max(axis=1, keepdims=True))
            shift = np.where(largest == HIDDEN, 0, largest)
            rescale = np.exp(self.largest - shift)
            self.total *= rescale
            self.mixed *= rescale
            parts -= shift
            np.exp(parts, out=parts)
        else:
            sizes = np.abs(parts).max(axis=1, keepdims=True)
            sizes[False if visible is None else ~visible.any(axis=1)] = HIDDEN
            largest = np.maximum(self.largest, sizes)
        self.largest = largest
        self._gather(at, parts)
        return Tile(keys, scores, largest, rescale, self.total, self.mixed)

    def result(self) -> Array:
        if not self.chain.softmax:
            require_sums(Region(self.rows, range(0)), self.total, self.largest)
        return np.asarray(self.mixed / np.where(self.total == 0, 1, self.total))


def _longest(vectors: Array) -> float:
    return float(np.sqrt(np.einsum("ij,ij->i", vectors, vectors).max()))


def blocks(span: range, size: int) -> Iterator[range]:
    return (range(start, min(start + size, span.stop)) for start in span[::size])


class Tiled(Op):
    """softmax(Q·Kᵀ)·V, with a thread for each core over blocks of queries."""

    chain: Chain
    block: tuple[int, int]
    progress: CellsDone
    row_inputs = 1

    def apply(self, calc: Arithmetic, at: Region, *inputs: Array) -> Array:
        from concurrent.futures import ThreadPoolExecutor

        q, k, v = inputs[0], *map(np.ascontiguousarray, inputs[1:])
        longest_key = _longest(k)
        # Unshifted exponentials may be as large as e^40 or as small as e^-40, and multiply V.
        moderate_values = 1e-10 < max(v.max(), -v.min()) < 1e10
        context = np.empty((len(q), v.shape[1]), dtype=calc.dtype)
        stopped = threading.Event()

        @np.errstate(all="ignore")
        def work(span: range) -> None:
            rows = slice(span.start, span.stop)
            block = RowBlock(self.chain, calc, at.rows[rows], q[rows], k, v)
            small = moderate_values and block.has_small_scores(longest_key)
            add = block.add_small if small else block.add
            for keys in blocks(block.some_see, self.block[1]):
                if stopped.is_set():
                    return
                add(keys)
            context[rows] = block.result()

        # Under a causal mask the last queries take longest, so they start first.
        spans = list(blocks(range(len(q)), self.block[0]))[::-1]
        with one_blas_thread(), ThreadPoolExecutor(cores()) as pool:
            try:
                for span, _ in zip(spans, pool.map(work, spans), strict=True):
                    self.progress(len(span) * len(k))
            finally:
                stopped.set()
        return context


def fuse(
    plan: Plan,
    wanted: Collection[str],
    *,
    above: int,
    block: tuple[int, int] = BLOCK,
    progress: CellsDone = lambda cells: None,
) -> Plan:
    """Tile each head that has more than `above` scores, none of them wanted."""
    fused = []
    for step in plan:
        chain = chain_before(plan, step)
        if chain and chain.steps[0].cells > above and not any(s.id in wanted for s in chain.steps):
            inputs = (*chain.steps[0].inputs, step.inputs[1])
            fused.append(step._replace(op=Tiled(chain, block, progress), inputs=inputs))
    return plan.replacing(fused).leading_to(wanted)
