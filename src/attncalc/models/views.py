"""What `model` gives: a survey of all heads, one layer, or one head as a problem file."""

import json
from typing import Any

import numpy as np

from attncalc.document import Document, Heading, Output
from attncalc.engine import Array, Problem
from attncalc.locales import Language
from attncalc.messages import Progress
from attncalc.models.forward import Model, from_projections
from attncalc.models.surveys import Survey, library_index
from attncalc.present.display import Display
from attncalc.present.output import solution_output
from attncalc.reading.keys import FORMAT
from attncalc.solve.memory import require_memory
from attncalc.solve.request import arithmetic
from attncalc.solve.solution import Audience, solve_view
from attncalc.solve.view import View, result_steps
from attncalc.writing import problem_keys, problem_yaml

_FEATURES_SHOWN = 16


def survey(
    model: Model, query: int | None, key: int | None, as_json: bool, progress: Progress
) -> Survey:
    network, sentence = model.network, model.sentence
    cells = network.layers * network.heads * len(sentence.ids) ** (2 if query is None else 1)
    require_memory(cells * (130 if as_json else 16), ["layer", *["query"] * (query is None)])
    return Survey.of(
        model.store.name, sentence, model.weights(progress), network.causal, query, key
    )


def survey_output(model: Model, found: Survey, display: Display, pictured: bool) -> Output:
    def steps() -> dict[str, Array]:
        heads = np.ndindex(found.weights.shape[:2])
        return {f"layer{n + 1}.head{h + 1}.weights": found.weights[n, h] for n, h in heads}

    warnings = [warning.text(display.language) for warning in model.store.warnings]
    return Output(
        lambda _: found.document(display, pictured),
        lambda: {**found.as_object(), "warnings": warnings},
        lambda: found.weights,
        steps,
    )


class LayerView:
    def __init__(
        self, model: Model, layer: int, view: View, language: Language, progress: Progress
    ):
        self.model, self.layer, self.view = model, layer, view
        self.index = library_index(layer, view.head) if view.head else f"attentions[{layer - 1}]"
        key = "model.layer-head" if view.head else "steps.layer"
        title = (
            f"{model.store.name}: {language.text(key, layer=layer, head=view.head)}, {self.index}"
        )
        self.problem: Problem = model.layer(layer, progress)._replace(title=title)

    def exported(self, as_json: bool) -> str:
        head = from_projections(self.problem, self.model.calc, self.view.head)
        if as_json:
            return json.dumps({"format": FORMAT, **problem_keys(head)}) + "\n"
        return problem_yaml(head)

    def output(self, display: Display, audience: Audience, is_data: bool) -> Output:
        problem, view = self.problem, self.view
        calc = arithmetic(self.model.calc.dtype.name, display.hand)
        if (is_data or display.hand is not None) and not (view.step or "").endswith(
            ("x", "output")
        ):
            problem = from_projections(problem, self.model.calc)  # the projections are megabytes
        whole = Audience("steps", audience.bytes_per_cell)
        done = solve_view(problem, view._replace(command="mix") if is_data else view, calc, whole)
        done = done._replace(warnings=self.model.store.warnings)
        if is_data:
            done = done._replace(view=view, result=result_steps(problem, done.plan, view))
        elif not view.head and not display.explain and not display.full:
            done = done._replace(shown=done.result)
        elif not display.shorten and not display.full:
            # Files are never shortened, and a page of 768 columns helps nobody.
            done = done._replace(shown=[s for s in done.shown if s.over_keys or s in done.result])
        output = solution_output(done, display._replace(widest=_FEATURES_SHOWN))

        def with_indices(progress: Progress) -> Document:
            document = output.document(progress)
            heads = iter(dict.fromkeys(step.head for step in done.shown if step.head))
            blocks = [
                block._replace(detail=library_index(self.layer, head))
                if isinstance(block, Heading) and block.level == 2 and (head := next(heads, None))
                else block
                for block in document.blocks
            ]
            return document._replace(blocks=blocks)

        extras: dict[str, Any] = {
            "model": self.model.store.name,
            "layer": self.layer,
            "index": self.index,
        }
        return output._replace(document=with_indices, json=lambda: {**output.json(), **extras})
