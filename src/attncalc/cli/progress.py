"""The progress bar. Rich draws it, and is imported only once the work has proved slow."""

import os
import sys
from typing import Any

_PATIENCE = 1.0  # seconds


class ProgressBar:
    """It pulses while nothing is being counted, and is wiped when the work ends."""

    def __init__(self, ascii_only: bool) -> None:
        self._ascii_only = ascii_only
        self._timer: Any = None
        self._bar: Any = None

    def __enter__(self) -> "ProgressBar":
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            from threading import Timer

            self._timer = Timer(_PATIENCE, self._start)
            self._timer.start()
        return self

    def _start(self) -> None:
        # An import waits for the busy thread at each file that it reads, for 5 ms by default.
        interval = sys.getswitchinterval()
        sys.setswitchinterval(1e-5)
        from rich import console, progress

        sys.setswitchinterval(interval)
        columns = [
            progress.BarColumn(30),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
        ]
        screen = console.Console(stderr=True)
        bar = progress.Progress(*columns[self._ascii_only :], console=screen, transient=True)
        self._pulsing, self._counting = (
            bar.add_task("", total=None),
            bar.add_task("", visible=False),
        )
        bar.start()
        self._bar = bar

    def __call__(self, done: int, total: int) -> None:
        if self._bar:
            self._bar.update(self._counting, completed=done, total=total, visible=done < total)
            self._bar.update(self._pulsing, visible=done >= total)

    def __exit__(self, *exception: object) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()
        if self._bar:
            self._bar.stop()
