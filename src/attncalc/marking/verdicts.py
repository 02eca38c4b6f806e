"""A verdict for each answered step: correct, wrong, or follow-through."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from attncalc.engine import HIDDEN, Arithmetic, Array, Plan, Problem, Step, Trace, evaluate
from attncalc.marking.answers import Answer, misshapen
from attncalc.marking.diagnosis import Detective, Diagnosis
from attncalc.marking.methods import other_forms
from attncalc.marking.precision import distance, precision_of
from attncalc.marking.properties import broken_properties
from attncalc.marking.rewrites import attempt, sibling
from attncalc.marking.simulated_rounding import Written
from attncalc.marking.tolerance import Fixed, Judge
from attncalc.messages import Message
from attncalc.present.notation import Notation
from attncalc.solve.solution import require_affordable

Verdict = Literal["correct", "wrong", "follow-through"]
_NO_DIAGNOSIS = Diagnosis([], [], None)
_HIDES = -100  # low enough for a cell that is indeed hidden
_MEANS_HIDDEN = -999  # people write -1e9, -1e4 or -9999 for -inf


class Mark(NamedTuple):
    step: Step
    answer: Answer
    verdict: Verdict
    expected: Array
    cells: Array  # those that are wrong; or for follow-through, those that differ
    own: Trace  # up to this step, from the learner's earlier values
    diagnosis: Diagnosis = _NO_DIAGNOSIS
    properties: tuple[Message, ...] = ()
    method: str | None = None  # the other method in whose form the step was written


class Marking(NamedTuple):
    problem: Problem
    plan: Plan
    marks: list[Mark]

    @property
    def first_wrong(self) -> Mark | None:
        return next((mark for mark in self.marks if mark.verdict == "wrong"), None)


class _Marker:
    def __init__(
        self, problem: Problem, plan: Plan, answers: Mapping[str, Answer], fixed: Fixed | None
    ) -> None:
        self.problem, self.plan, self.judge = problem, plan, Judge(fixed)
        needed = [*answers, *(m.id for k in answers if (m := sibling(plan, plan[k], "masked")))]
        reached, calc = plan.leading_to(needed), Arithmetic()
        require_affordable(reached, calc, set(), copies=4)
        self.truth = evaluate(reached, calc)
        self.answers = {key: self._with_hidden(plan[key], a) for key, a in answers.items()}
        self.own: dict[str, tuple[Array, Array]] = {}  # values, and how far each may be rounded
        self.wrong: set[str] = set()

    def _with_hidden(self, step: Step, answer: Answer) -> Answer:
        """A hugely negative score as -inf, and a mask that was applied early as right."""
        expected, given = self.truth.values[step.id], answer.values
        if step.kind.holds != "scores" or given.shape != step.shape:
            return answer
        with np.errstate(all="ignore"):
            huge = (given <= _MEANS_HIDDEN) & (
                (expected == HIDDEN) | (given < -100 * np.abs(expected))
            )
        masked = sibling(self.plan, step, "masked")
        hidden = self.truth.values[masked.id] == HIDDEN if masked else np.zeros_like(huge)
        excused = (given <= _HIDES) & hidden | (given == HIDDEN) & (expected < -1e8)
        return answer._replace(values=np.where(excused, expected, np.where(huge, HIDDEN, given)))

    def with_own(self, plan: Plan) -> Plan:
        """The plan, starting afresh from each value that the learner wrote."""
        steps = []
        for key, (values, reach) in self.own.items():
            whole = not np.isnan(values).any()
            step = plan[key]
            op = Written(step.op, values, reach)
            steps.append(
                step._replace(op=op, inputs=() if whole else step.inputs).resized(*values.shape)
            )
        return plan.replacing(steps)

    def _with_more_digits(self) -> Plan:
        """The plan for someone who wrote those steps down short, but carried on with more."""
        steps = []
        for key in self.own:
            answer, step = self.answers[key], self.plan[key]
            if answer.values.shape == step.shape:
                values = np.where(answer.filled, self.truth.values[key], np.nan)
                reach = np.where(answer.decimals > 0, precision_of(answer).half_unit / 5, 0)
                steps.append(step._replace(op=Written(step.op, values, reach)))
        return self.plan.replacing(steps)

    def _own_trace(self, step: Step) -> Trace:
        plan = self.with_own(self.plan).leading_to([step.id])
        if not any(key in plan for key in self.own):
            return self.truth
        values = attempt(plan, step.id, Arithmetic())
        return Trace(plan, self.truth.calc, values) if values else self.truth

    def _is_right(self, plan: Plan, step: Step) -> bool:
        answer, values = self.answers[step.id], attempt(plan, step.id, Arithmetic())
        if not values or values[step.id].shape != answer.values.shape:
            return False
        return not self.judge.wrong_cells(plan, plan[step.id], answer, values[step.id]).any()

    def _other_method(self, step: Step) -> str | None:
        for form in other_forms(self.plan, step):
            if self._is_right(self.with_own(form.plan), step) or self._is_right(form.plan, step):
                if not form.needs_sequel or any(
                    self._is_right(self.plan, later)
                    for later in map(self.plan.__getitem__, self.answers)
                    if later.id != step.id
                    and (later.name == "scaled" or step.id in self.plan.leading_to([later.id]))
                ):
                    return form.name
        return None

    def _diagnose(self, step: Step, own: Trace, cells: Array) -> Diagnosis:
        rows = np.asarray(cells.any(axis=1))
        case = (step, self.answers[step.id], own.values[step.id], rows)
        return Detective(self.plan, self.with_own, self.judge, *case).diagnose()

    def _carried_over(self, step: Step, from_own: Array) -> Array:
        """The cells that an earlier slip has moved away from the exact result."""
        answer, expected = self.answers[step.id], self.truth.values[step.id]
        off = distance(answer.values, expected)
        if self.judge.fixed:
            differs = self.judge.wrong_cells(self.plan, step, answer, expected)
        else:
            size = np.abs(np.nan_to_num(expected, neginf=0))
            differs = off > 2 * precision_of(answer).half_unit + 1e-5 * size
        return np.asarray(differs & (distance(answer.values, from_own) < off))

    def _mark(self, step: Step) -> Mark:
        answer, expected, own = (
            self.answers[step.id],
            self.truth.values[step.id],
            self._own_trace(step),
        )
        mark = Mark(step, answer, "correct", expected, np.zeros(answer.values.shape, bool), own)
        from_own = own.values[step.id]
        if answer.values.shape != step.shape:
            if from_own.shape == answer.values.shape and self._is_right(own.plan, step):
                return mark._replace(verdict="follow-through", cells=answer.filled)
            diagnosis = self._diagnose(step, own, answer.filled)
            if not diagnosis.explanations:
                raise misshapen(answer, step, self.problem)
            return mark._replace(verdict="wrong", cells=answer.filled, diagnosis=diagnosis)
        if from_own.shape != step.shape:
            own, from_own = self.truth, expected

        wrong = self.judge.wrong_cells(own.plan, step, answer, from_own)
        if own is not self.truth and wrong.any():
            wrong &= self.judge.wrong_cells(self._with_more_digits(), step, answer, expected)
        if not wrong.any():
            if self.wrong.isdisjoint(self.plan.leading_to([step.id]).steps):
                return mark
            carried = self._carried_over(step, from_own)
            return mark._replace(verdict="follow-through", cells=carried) if carried.any() else mark
        if method := self._other_method(step):
            return mark._replace(method=method)
        notation = Notation(self.problem, self.plan)
        return mark._replace(
            verdict="wrong",
            cells=wrong,
            own=own,
            diagnosis=self._diagnose(step, own, wrong),
            properties=tuple(broken_properties(step, answer, wrong, own, notation)),
        )

    def _adopt(self, mark: Mark) -> None:
        """Later steps start from this one's values; blanks follow the mistake that was found."""
        answer, replay = mark.answer, mark.diagnosis.replay
        if mark.verdict == "wrong":
            self.wrong.add(mark.step.id)
        if mark.method:
            return
        values = answer.values if replay is None else np.where(answer.filled, answer.values, replay)
        # The learner may have gone on with more digits than they wrote. Those digits are known only
        # where the value is the exact one rounded to two decimals; elsewhere, allow half a unit.
        half_unit = precision_of(answer).half_unit
        unknown = answer.decimals > 0
        if values.shape == mark.expected.shape:
            off = distance(answer.values, mark.expected)
            unknown &= (off > half_unit).any() | ((answer.decimals > 2) & (off > 1e-12))
        reach = np.where(unknown, half_unit, 0)
        self.own[mark.step.id] = (values, reach)

    def marks(self) -> list[Mark]:
        marks = []
        for step in self.plan:
            if step.id in self.answers:
                marks.append(self._mark(step))
                self._adopt(marks[-1])
        return marks


def mark(
    problem: Problem, plan: Plan, answers: Mapping[str, Answer], fixed: Fixed | None = None
) -> Marking:
    return Marking(problem, plan, _Marker(problem, plan, answers, fixed).marks())
