"""A cost as tables."""

from collections.abc import Iterator, Sequence
from functools import partial

from attncalc.cost.counting import BYTES, Cost
from attncalc.document import Block, Document, Heading, Output, Paragraph, Table, titled
from attncalc.engine.tiled import BLOCK
from attncalc.locales import Language
from attncalc.messages import Message
from attncalc.text import joined, shape_text, size_text, words


def _step_rows(cost: Cost) -> list[list[str]]:
    """Steps of one name and shape, in every head and layer, make one row."""
    sums: dict[tuple[str, str], list[int]] = {}
    for step, count in cost.groups:
        shape, *figures = cost.of(step)
        if figures[-1]:
            row = sums.setdefault(
                (
                    "cross." * bool(step.part.scope) + "head." * bool(step.head) + step.name,
                    shape_text(shape),
                ),
                [0] * 4,
            )
            row[:] = [old + count * new for old, new in zip(row, (1, *figures), strict=True)]
    return [
        [*key, f"{count:,}", *(f"{n:,}" if n else "" for n in counts), size_text(size)]
        for key, (count, *counts, size) in sums.items()
    ]


def cost_output(
    cost: Cost,
    language: Language,
    explain: bool = False,
    caveats: Sequence[Message] = (),
    name: str = "",
) -> Output:
    """`caveats` stand under the count of parameters."""
    return Output(
        lambda _: _document(cost, language, explain, caveats, name or cost.problem.title),
        cost.as_json,
    )


def _parameters(cost: Cost, language: Language) -> Iterator[Block]:
    say, total = language.say, cost.parameters
    names = language.texts("cost.part-", " ".join(cost.parts))
    yield Heading(3, say("cost.parameters"), detail=cost.dtype)
    if len(names) > 1 and total:
        rows = [
            [name, f"{n:,}", f"{n / total:.1%}"]
            for name, n in zip(names, cost.parts.values(), strict=True)
        ]
        yield Table(
            language.text("cost.parameters"),
            language.texts("cost.", "part parameters share"),
            rows,
            (1, 2),
        )
    size = size_text(total * BYTES[cost.dtype])
    key = (
        "cost.attention-parameters" if set(cost.parts) == {"attention"} else "cost.total-parameters"
    )
    yield Paragraph(say(key, count=f"{total:,}", size=size))
    if with_biases := cost.parameters_with_biases():
        yield Paragraph(say("cost.with-biases", count=f"{with_biases:,}"), "note")
    if cost.problem.unembed and cost.problem.unembed.tied:
        yield Paragraph(say("cost.tied"), "note")
    flags = {"embeddings": "--vocab", "feed_forward": "--d-ff", "norms": "--norm"}
    if cost.model and (lacking := [part for part in flags if part not in cost.parts]):
        named = [say("check.named", words=say(f"cost.part-{p}"), name=flags[p]) for p in lacking]
        yield Paragraph(say("cost.not-counted", parts=joined(words(", "), named)), "note")


def _operations(key: str, multiply_adds: int, language: Language) -> Paragraph:
    return Paragraph(language.say(key, count=f"{multiply_adds:,}", flops=f"{2 * multiply_adds:,}"))


def _work(cost: Cost, language: Language) -> Iterator[Block]:
    say, texts = language.say, partial(language.texts, "cost.")
    title, doubling = texts("title doubling")
    lines, batch = cost.doubling(), cost.lengths.sequences
    sizes = {"bytes": "stored", "bytes_tiled": "tiled"}  # each total's column
    if cost.has_cache:
        sizes["kv_cache_bytes"] = "cache"
    rows = [
        [f"{n['tokens']:,}", f"{n['multiply_adds']:,}", *(size_text(n[key]) for key in sizes)]
        for n in lines
    ]
    yield Heading(3, say("cost.title"), detail=language.text("cost.for-tokens", count=rows[0][0]))
    if cost.model and 0 < cost.model.learned_positions < cost.lengths.queries:
        count = f"{cost.model.learned_positions:,}"
        yield Paragraph(say("cost.past-positions", count=count), "note")
    if cost.model and cost.model.decoder:
        yield Paragraph(say("cost.two-stacks", count=cost.model.layers), "note")
    if batch > 1:
        yield Paragraph(say("cost.batch", count=f"{batch:,}"), "note")
    columns = [0, 1, 2, *[3] * (len(cost.parts) < 2), 4, 5]  # the parts have their own table
    whole = [texts("step shape count parameters multiply-adds bytes"), *_step_rows(cost)]
    header, *steps = ([row[column] for column in columns] for row in whole)
    yield Table(title, header, steps, tuple(range(1, len(columns))))
    yield _operations("cost.total-work", lines[0]["multiply_adds"], language)
    if cost.has_cache:
        yield _operations("cost.decoding", cost.decoding(), language)
        yield Paragraph(say("cost.total-cache", size=rows[0][-1]))
    yield Heading(3, say("cost.doubling"))
    names = texts(" ".join(["tokens", "multiply-adds", *sizes.values()]))
    yield Table(doubling, names, rows, tuple(range(len(names))))
    yield Paragraph(say("cost.method", block=shape_text(BLOCK)), "note")


def _document(
    cost: Cost, language: Language, explain: bool, caveats: Sequence[Message], title: str
) -> Document:
    blocks = [*titled(title), *_parameters(cost, language)]
    blocks += [Paragraph(caveat.line(language), "note") for caveat in caveats]
    blocks += (
        _work(cost, language)
        if cost.has_length
        else [Paragraph(language.say("cost.give-tokens"), "note")]
    )
    if explain:
        from attncalc.cost.formulas import Formulas

        blocks += Formulas(cost, language).blocks()
    return Document(title or language.text("cost.title"), language.code, blocks)
