"""Work a loaded problem for one destination, and send it there."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from attncalc.cli import streams
from attncalc.cli.output import Destination
from attncalc.engine.arithmetic import Arithmetic, floats
from attncalc.engine.ops.linear import Mix
from attncalc.engine.problem import Array
from attncalc.messages import InputError, Place
from attncalc.present.tables import Style
from attncalc.reading.loading import Loaded
from attncalc.solve.solution import Audience, Solution, work
from attncalc.solve.view import View

# The memory that each number takes on its way into a format.
_BYTES_PER_CELL = {"npy": 0, "npz": 0, "json": 110}
_BYTES_PER_TABLE_CELL = 700


class Display(NamedTuple):
    decimals: int | None = None
    hand: int | None = None
    dtype: str | None = None
    explain: bool = False
    full: bool = False
    asked_for_tiles: bool = False


def arithmetic(hand: int | None, dtype: str | None) -> Arithmetic:
    if hand is None:
        return Arithmetic(dtype or "float64")
    if dtype == "float32":
        raise InputError("cli.two-arithmetics")
    from attncalc.engine.hand import Hand

    return Hand(hand)


def bytes_per_cell(destination: Destination, full: bool) -> int:
    if destination.is_screen and not full:
        return 0
    return _BYTES_PER_CELL.get(destination.format, _BYTES_PER_TABLE_CELL)


def _work(loaded: Loaded, view: View, display: Display, destination: Destination) -> list[Solution]:
    """The problem, and after it the changes under its `compare`."""
    calc = arithmetic(display.hand, display.dtype)
    problem = loaded.problem
    edits: Mapping[str, Array] = {}
    if loaded.saved:
        from attncalc.solve.saved import continuation

        view, edits = continuation(loaded, view, calc)
    if display.hand is not None:
        if display.asked_for_tiles:
            raise InputError("cli.tile-by-hand")
        problem = problem._replace(tile=None)
    shorten = destination.is_screen and not display.full
    audience: Audience = (
        "result" if destination.format == "npy" else "screen" if shorten else "steps"
    )
    size = bytes_per_cell(destination, display.full)
    with streams.ProgressBar() as bar:
        main = work(
            problem, view, calc, audience=audience, bytes_per_cell=size, edits=edits, progress=bar
        )
    if display.asked_for_tiles and not any(step.name == "context" for step in main.shown):
        raise InputError("solve.tile-needs")
    if view != View() or destination.format in ("npy", "npz"):
        return [main]
    others = (other._replace(tile=None) for other in loaded.comparisons)
    return [main, *(work(p, view, calc, audience=audience, bytes_per_cell=size) for p in others)]


def saved_json(main: Solution, others: list[Solution], warnings: list[str]) -> dict[str, Any]:
    from attncalc.solve.saved import saved_object

    content = saved_object(main, warnings)
    if main.problem.tile:
        from attncalc.solve.tiles import tiles_object

        mixes = [step for step in main.shown if isinstance(step.op, Mix)]
        content["tiles"] = {step.id: tiles_object(main, step) for step in mixes}
    if others:
        content["compare"] = [saved_object(w, list(map(str, w.warnings))) for w in others]
    return content


def send_arrays(done: Solution, destination: Destination) -> None:
    if destination.format == "npy":
        result = done.result_array()
        destination.arrays(lambda stream: np.save(stream, result))
    else:
        steps: dict[str, Any] = {step.id: floats(done.matrix(step)) for step in done.shown}
        destination.arrays(lambda stream: np.savez(stream, **steps))


def deliver(loaded: Loaded, view: View, display: Display, destination: Destination) -> None:
    destination.protect(loaded.context.files)
    try:
        main, *others = _work(loaded, view, display, destination)
    except InputError as error:
        if error.message.key.startswith("solve."):
            error.message.place = error.message.place or Place(loaded.name)
        raise
    warnings = loaded.context.warnings + main.warnings
    streams.warn(warnings)
    if destination.format in ("npy", "npz"):
        send_arrays(main, destination)
    elif destination.format == "json":
        destination.json(saved_json(main, others, list(map(str, warnings))))
    else:
        from attncalc.present.report import report

        destination.document(report(main, style_of(display, destination), others))


def style_of(display: Display, destination: Destination) -> Style:
    return Style(
        display.decimals,
        display.hand,
        display.explain,
        shorten=destination.is_screen and not display.full,
        full=display.full,
        cell_workings=destination.format == "html",
    )
