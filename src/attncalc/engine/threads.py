"""The threads of the tiled path."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

# BLAS has one setting for the whole process, so the first caller sets it and the last restores it.
_lock = threading.Lock()
_limit = ExitStack()
_callers = 0
_SET_ON_IMPORT = "KMP_DUPLICATE_LIB_OK"  # by threadpoolctl, but the environment is the caller's


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _controller() -> Any:
    was_set = _SET_ON_IMPORT in os.environ
    from threadpoolctl import ThreadpoolController

    if not was_set:
        os.environ.pop(_SET_ON_IMPORT, None)
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    global _callers
    with _lock:
        if not _callers:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _limit.close()
