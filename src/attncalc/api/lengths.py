"""A batch whose items have lengths of their own, as masks."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from attncalc.engine import Array
from attncalc.messages import InputError

_ORDINARY = 1e3  # a number past an item's end is kept if so small, to show that it was not hidden


def with_lengths(problem: dict[str, Any], lengths: Array, batch: int) -> Iterator[dict[str, Any]]:
    """As kernels have it, where a query past its item's end sees nothing; then as a key mask."""
    queries, keys = (problem[name].shape[2] for name in "qk")
    is_whole = lengths.dtype.kind in "iu" and lengths.shape == (batch,)
    if not is_whole or lengths.min() < 0 or lengths.max() > keys:
        raise InputError("api.lengths", batch=batch, keys=keys)
    ends = lengths.reshape(batch, 1, 1, 1)
    is_real = np.arange(keys) < ends  # [batch, 1, 1, keys]
    if problem["k"].shape[0] == batch:  # what lies past an end may be anything, even NaN
        is_kept = {n: is_real.swapaxes(2, 3) | (np.abs(problem[n]) < _ORDINARY) for n in "kv"}
        cleared = {n: np.where(is_kept[n], problem[n], 0) for n in "kv"}
        problem = problem | {n: one.view(type(problem[n])) for n, one in cleared.items()}
    keep = is_real & np.asarray(problem.get("keep", True), dtype=bool)
    offset = np.asarray(problem.get("offset", 0)).reshape(-1, 1, 1, 1)
    if (
        ("offset" in problem or queries == keys)
        and offset.dtype.kind in "iu"
        and len(offset) in (1, batch)
    ):
        is_asking = np.arange(queries)[:, None] + offset < ends
        if not is_asking.all():
            yield problem | {"keep": keep & is_asking}
    yield problem | {"keep": keep}
