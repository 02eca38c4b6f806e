"""A solution in every form."""

from typing import Any

from attncalc.document import Document, Output
from attncalc.messages import Progress
from attncalc.present.display import Display
from attncalc.solve.solution import Solution


def solution_output(solution: Solution, display: Display) -> Output:
    # Each form imports its own modules, so that no run waits for the other's.
    def document(progress: Progress) -> Document:
        from attncalc.present.report import report

        return report(solution, display, progress)

    def as_json() -> dict[str, Any]:
        from attncalc.solve.saved import saved_object

        return saved_object(solution, display.language)

    return Output(document, as_json, solution.result_array, solution.step_arrays)
