"""A sentence's way through a model, as far as it is needed."""

from collections.abc import Iterator

import numpy as np

from attncalc.engine import Arithmetic, build, evaluate, kinds
from attncalc.engine.problem import Array, Layer, Problem
from attncalc.messages import InputError, Progress
from attncalc.models.checkpoint import Settings, Tensors
from attncalc.models.network import Network
from attncalc.models.sentences import tokenize
from attncalc.models.store import Store
from attncalc.models.tokenizer import load_tokenizer, tokenizers_library
from attncalc.reading.matrices.tensors import safetensors_library
from attncalc.solve.memory import require_memory
from attncalc.solve.solution import Audience, solve_view
from attncalc.solve.view import View


class Model:
    def __init__(self, name: str, text: str, dtype: str) -> None:
        safetensors_library()  # a missing extra is told before anything is downloaded
        tokenizers_library()
        self.store = Store(name)
        self.calc = Arithmetic(dtype)
        settings = Settings(self.store.config(), f"{name}/config.json")
        self.network = Network(settings, Tensors(self.store, dtype))
        self.sentence = tokenize(load_tokenizer(self.store, settings), text)
        count, limit = len(self.sentence.ids), self.network.context
        if count > limit:
            raise InputError("model.too-long", count=count, limit=limit)

    def find(self, head: int | None, query: str | None, key: str | None) -> list[int | None]:
        """The places of the query and the key, once it is sure that the request can be met."""
        if head and head > self.network.heads:
            raise InputError("solve.no-head", head=head, count=self.network.heads)
        row, column = (None if word is None else self.sentence.find(word) for word in (query, key))
        if self.network.causal and row is not None and column is not None and column > row:
            raise InputError("model.later-key", query=query, key=key)
        return [row, column]

    def _result(self, problem: Problem) -> Array:
        return solve_view(problem, View(), self.calc, Audience("result")).result_array()

    def _attention(self, index: int, x: Array) -> Problem:
        network, tokens = self.network, self.sentence.labels
        return network.attention(
            index, self._result(network.before_attention(index, x, tokens)), tokens
        )

    def layer(self, number: int, progress: Progress) -> Problem:
        """The attention problem that a layer (from 1) is set."""
        network, tokens = self.network, self.sentence.labels
        if number > network.layers:
            raise InputError("solve.no-layer", layer=number, count=network.layers)
        x = self._result(network.embedding(self.sentence.ids, tokens))
        for index in range(number - 1):
            x = self._result(network.block(index, x, tokens))
            progress(index + 1, number)
        return self._attention(number - 1, x)._replace(layer_number=number)

    def weights(self, progress: Progress) -> Iterator[Array]:
        """Each layer's attention weights, as [heads, queries, keys]."""
        network, tokens = self.network, self.sentence.labels
        cells = 7 * network.heads * len(tokens) ** 2
        require_memory(cells * self.calc.cell_bytes, ["layer"])
        x = self._result(network.embedding(self.sentence.ids, tokens))
        for index in range(network.layers):
            is_last = index + 1 == network.layers
            plan = build(self._attention(index, x) if is_last else network.block(index, x, tokens))
            values = evaluate(plan, self.calc).values
            yield np.stack([values[step.id] for step in plan.of_kind(kinds.WEIGHTS)])
            x = values[plan.last.id]
            progress(index + 1, network.layers)


def from_projections(problem: Problem, calc: Arithmetic, head: int | None = None) -> Problem:
    """The same layer, or one head of it, starting from its queries, keys and values."""
    plan, part = build(problem), problem.layers[0].attention
    head = head if part.heads > 1 else None
    steps = [step for step in plan.of_kind(*kinds.QKV) if step.head == head]
    values = evaluate(plan.leading_to(step.id for step in steps), calc).values
    part = part._replace(projections=(), output=None)
    return problem._replace(
        inputs={step.name: values[step.id] for step in steps},
        layers=(Layer((part._replace(heads=1, kv_heads=1) if head else part,)),),
    )
