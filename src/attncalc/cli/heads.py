"""Send out a model's survey, or one of its layers."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from attncalc.cli import results, streams
from attncalc.cli.output import Destination, write_text
from attncalc.document import Heading
from attncalc.engine.problem import Problem
from attncalc.locales import say
from attncalc.messages import Message
from attncalc.models.forward import Model, from_projections
from attncalc.models.surveys import Survey, library_index
from attncalc.present.report import report
from attncalc.reading.keys import FORMAT
from attncalc.solve.memory import require_memory
from attncalc.solve.solution import work
from attncalc.solve.view import View, result_steps
from attncalc.text import as_text
from attncalc.writing import problem_keys, problem_yaml

_FEATURES_SHOWN = 16


def deliver_survey(
    model: Model,
    query: int | None,
    key: int | None,
    display: results.Display,
    destination: Destination,
) -> None:
    family, sentence = model.family, model.sentence
    cells = family.layers * family.heads * len(sentence.ids) ** (2 if query is None else 1)
    require_memory(
        cells * (130 if destination.format == "json" else 16),
        ["layer", *["query"] * (query is None)],
    )
    with streams.ProgressBar() as bar:
        survey = Survey.of(
            model.store.name, sentence, model.weights(bar), family.causal, query, key
        )
    destination.protect(model.store.files)
    if destination.format == "json":
        destination.json({**survey.as_object(), "warnings": list(map(str, model.store.warnings))})
    elif destination.format == "npy":
        destination.arrays(lambda stream: np.save(stream, survey.weights))
    elif destination.format == "npz":
        steps: dict[str, Any] = {
            f"layer{layer + 1}.head{head + 1}.weights": survey.weights[layer, head]
            for layer, head in np.ndindex(survey.weights.shape[:2])
        }
        destination.arrays(lambda stream: np.savez(stream, **steps))
    else:
        style = results.style_of(display, destination)
        destination.document(survey.document(style, destination.format in ("svg", "html")))


def _export(model: Model, problem: Problem, head: int | None, path: Path) -> None:
    one = from_projections(problem, model.calc, head)
    as_json = path.suffix.lower() == ".json"
    text = (
        json.dumps({"format": FORMAT, **problem_keys(one)}) + "\n" if as_json else problem_yaml(one)
    )
    write_text(path, text, model.store.files)
    streams.notify(Message("cli.wrote", path=path))


def deliver_layer(
    model: Model,
    layer: int,
    view: View,
    display: results.Display,
    destination: Destination,
    export: str | None,
) -> None:
    calc = results.arithmetic(display.hand, display.dtype)
    with streams.ProgressBar() as bar:
        problem = model.layer(layer, bar)
    index = library_index(layer, view.head) if view.head else f"attentions[{layer - 1}]"
    where = say("model.layer-head" if view.head else "steps.layer", layer=layer, head=view.head)
    problem = problem._replace(title=f"{model.store.name}: {as_text(where)}, {index}")
    destination.protect(model.store.files)
    if export:
        _export(model, problem, view.head, Path(export))

    is_data = destination.format in ("json", "npy", "npz")
    if (is_data or display.hand is not None) and not (view.step or "").endswith(("x", "output")):
        problem = from_projections(problem, model.calc)  # the projections are megabytes
    size = results.bytes_per_cell(destination, display.full)
    if is_data:
        done = work(problem, view._replace(command="mix"), calc, bytes_per_cell=size)
        done = done._replace(view=view, result=result_steps(problem, done.plan, view))
        if destination.format == "json":
            extras = {"model": model.store.name, "layer": layer, "index": index}
            destination.json(
                {**results.saved_json(done, [], list(map(str, model.store.warnings))), **extras}
            )
        else:
            results.send_arrays(done, destination)
        return

    done = work(problem, view, calc, bytes_per_cell=size)
    style = results.style_of(display, destination)._replace(widest=_FEATURES_SHOWN)
    if not view.head and not display.explain and not display.full:
        done = done._replace(shown=done.result)
    elif not destination.is_screen and not display.full:
        # Files are never shortened, and a page of 768 columns helps nobody.
        square = [step for step in done.shown if step.over_keys or step in done.result]
        done = done._replace(shown=square)
    document = report(done, style)
    heads = iter(dict.fromkeys(step.head for step in done.shown if step.head))
    blocks = [
        block._replace(detail=library_index(layer, head))
        if isinstance(block, Heading) and block.level == 2 and (head := next(heads, None))
        else block
        for block in document.blocks
    ]
    destination.document(document._replace(blocks=blocks))
