"""A cost as tables."""

from functools import partial

from attncalc.cost.counting import BYTES, Cost
from attncalc.document import Block, Document, Heading, Output, Paragraph, Table, titled
from attncalc.engine.tiled import BLOCK
from attncalc.locales import Language
from attncalc.text import shape_text, size_text


def _step_rows(cost: Cost) -> list[list[str]]:
    """Steps of one name and shape, in every head and layer, make one row."""
    sums: dict[tuple[str, str], list[int]] = {}
    for step, count in cost.groups:
        shape, *figures = cost.of(step)
        if figures[-1]:
            row = sums.setdefault(
                ("head." * bool(step.head) + step.name, shape_text(shape)), [0] * 4
            )
            row[:] = [old + count * new for old, new in zip(row, (1, *figures), strict=True)]
    return [
        [*key, f"{count:,}", *(f"{n:,}" if n else "" for n in counts), size_text(size)]
        for key, (count, *counts, size) in sums.items()
    ]


def cost_output(cost: Cost, language: Language) -> Output:
    return Output(lambda _: _document(cost, language), cost.as_json)


def _document(cost: Cost, language: Language) -> Document:
    say, words = language.say, partial(language.texts, "cost.")
    title, doubling = words("title doubling")
    header = words("step shape count parameters multiply-adds bytes")
    lines, batch = cost.doubling(), cost.lengths.sequences
    size = size_text(cost.parameters * BYTES[cost.dtype])
    rows = [
        [f"{tokens:,}", f"{work:,}", *map(size_text, sizes)]
        for tokens, work, *sizes in map(dict.values, lines)
    ]
    longer = words("tokens multiply-adds stored tiled cache")
    blocks: list[Block] = [
        *titled(cost.problem.title),
        Heading(3, say("cost.title"), detail=cost.dtype),
        *[Paragraph(say("cost.batch", count=f"{batch:,}"), "note")] * (batch > 1),
        Table(title, header, _step_rows(cost), numeric=(1, 2, 3, 4, 5)),
        Paragraph(say("cost.total-parameters", count=f"{cost.parameters:,}", size=size)),
    ]
    if with_biases := cost.parameters_with_biases():
        blocks.append(Paragraph(say("cost.with-biases", count=f"{with_biases:,}"), "note"))
    blocks += [
        Paragraph(say("cost.total-work", count=rows[0][1])),
        Paragraph(say("cost.total-cache", size=rows[0][-1])),
        Heading(3, say("cost.doubling")),
        Table(doubling, longer, rows, (0, 1, 2, 3, 4)),
        Paragraph(say("cost.method", block=shape_text(BLOCK)), "note"),
    ]
    return Document(cost.problem.title or title, language.code, blocks)
