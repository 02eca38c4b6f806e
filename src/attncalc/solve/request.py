"""The one call that the command line and the Python API both make to solve a problem."""

from collections.abc import Mapping

from attncalc.engine import Arithmetic, Array, kinds
from attncalc.messages import InputError, Place, Progress
from attncalc.reading.loading import Loaded
from attncalc.solve.solution import Audience, Solution, solve_view
from attncalc.solve.view import View


def arithmetic(dtype: str, hand: int | None) -> Arithmetic:
    if hand is None:
        return Arithmetic(dtype)
    from attncalc.engine.hand import Hand

    return Hand(hand)


def solve(
    loaded: Loaded,
    view: View,
    calc: Arithmetic,
    audience: Audience,
    progress: Progress = lambda done, total: None,
    needs_tiles: bool = False,
) -> Solution:
    problem = loaded.problem
    if calc.decimals is not None or view.goes_back:
        problem = problem._replace(tile=None)
    edits: Mapping[str, Array] = {}
    try:
        if loaded.saved:
            from attncalc.solve.saved import continuation

            view, edits = continuation(loaded, view, calc)
        main = solve_view(problem, view, calc, audience, edits=edits, progress=progress)
        if needs_tiles and not any(step.kind is kinds.CONTEXT for step in main.shown):
            raise InputError("solve.tile-needs")
        is_whole = view in (View(), View("grad"))
        others = loaded.comparisons if audience.compares and is_whole else ()
        compared = tuple(solve_view(p._replace(tile=None), view, calc, audience) for p in others)
    except InputError as error:
        error.message.place = error.message.place or Place(loaded.name)
        raise
    return main._replace(warnings=loaded.context.warnings + main.warnings, comparisons=compared)
