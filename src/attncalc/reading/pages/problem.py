"""A page's statements as the keys of a problem file, with its worked steps as the answers."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePath

import numpy as np

from attncalc.engine import Array
from attncalc.messages import InputError, Place
from attncalc.reading import limits
from attncalc.reading.context import Context
from attncalc.reading.matrices.reader import MatrixReader
from attncalc.reading.pages.changes import first_change, is_copy_of
from attncalc.reading.pages.formulas import other_projections, scale_hint
from attncalc.reading.pages.names import WEIGHTS, Name
from attncalc.reading.pages.notes import hints, notes
from attncalc.reading.pages.outline import MARK, Outline
from attncalc.reading.pages.statements import Statement, statements
from attncalc.reading.syntax.tree import Entries, Items, Node, Numbers, Scalar, Source

_STEPS = "positioned q k v scores scaled masked weights context output".split()  # noqa: SIM905
_MASKS = ("mask", "keep", "hide")
# From the earliest start to the latest: what it needs, and what else it takes.
_STARTS = (
    (("x", "w_q", "w_k"), (*WEIGHTS, "memory", "positions", *_MASKS)),
    (("q", "k"), ("v", "w_o", "b_o", *_MASKS)),
    (("x",), (*WEIGHTS, "memory", "positions", *_MASKS)),
    (("scores",), ("v", "w_o", "b_o", *_MASKS)),
    (("weights", "v"), ("w_o", "b_o")),
)
_IDENTITY = r"(?:\w+\.)?(?:eye|identity|diag)\((\d{1,3})(?:, *\1)?\)|(?:\\mathbf\{I\}|I)_\{?(\d)\}?"
_QUOTED = r"""["']([^"'\n]*)["']"""
_TOKENS = (
    rf"(?m)^[ \t]*(?:tokens|words) *(?:=|<-) *(?:c\(|[\[{{])((?:\s*{_QUOTED}\s*,?)++)\s*[\])}}]"
)


class _Page:
    def __init__(self, typed: str, name: str, context: Context) -> None:
        self.outline = outline = Outline(typed, PurePath(name).suffix.lower())
        self.source, self.context = Source(name, outline.text, typed), context
        self.statements = statements(outline)
        self.by_key: dict[str, list[Statement]] = defaultdict(list)
        self.used: dict[str, list[Statement]] = {"took": [], "answers": []}
        self._rows: dict[Statement, bool] = {}
        self.by_variable: dict[str, Statement] = {}
        for statement in self.statements:
            if valued := self._with_value(statement):
                self.by_variable.setdefault(valued.typed, valued)
                if valued.name:
                    self.by_key[valued.name.key].append(valued)

    def _value(self, statement: Statement) -> str:
        return self.outline.text[slice(*statement.side)]

    def _with_value(self, statement: Statement) -> Statement | None:
        """It has one if it is a matrix, an identity, or a copy of an earlier matrix."""
        if statement.matrix:
            is_mask = statement.typed == "M" and re.search(r"inf|∞|-1e\d", self._value(statement))
            return statement._replace(name=Name("mask")) if is_mask else statement
        value = self._value(statement)[:200]
        if re.fullmatch(_IDENTITY, value):
            return statement._replace(is_alone=True)
        for word in re.findall(r"[\w^{}\\]+", value)[:4] if statement.name else ():
            original = self.by_variable.get(word)
            if original and word != statement.typed and is_copy_of(word, value):
                is_input = statement.name and statement.name.key in ("x", "k", "v", *WEIGHTS)
                if is_input and not (original.name and original.name.key == "x"):
                    return original._replace(name=statement.name)
        return None

    def _error(self, key: str, at: int, /, **arguments: object) -> InputError:
        return InputError(key, self.source.place(at), **arguments)

    def _node(self, statement: Statement) -> Node:
        start, end = statement.side
        if not statement.matrix and (identity := re.fullmatch(_IDENTITY, self._value(statement))):
            return Numbers(self.source, start, start, np.eye(int(identity[1] or identity[2])))
        if statement.name and statement.name.is_turned and not statement.name.part:
            start = min(start, statement.start)  # the reader turns `K^T = …` back
        return Scalar(self.source, start, end, self.source.text[start:end])

    def _numbers(self, statement: Statement) -> Array:
        reader = MatrixReader(self.context.copy(), statement.typed, "answers")
        return reader.read(self._node(statement)).values

    def _is_row(self, statement: Statement) -> bool:
        if statement not in self._rows:
            self._rows[statement] = self._is_one_vector(statement)
        return self._rows[statement]

    def _is_one_vector(self, statement: Statement) -> bool:
        """`q_1` is a row of Q, and `Q_1` or `W_1^Q` a whole matrix of the first head."""
        if not statement.name or statement.name.key in WEIGHTS:
            return False
        is_lower = statement.typed.lstrip("\\mathbf{")[:1] not in tuple("XQKVSAZOY")
        if not statement.name.part and not (statement.name.key == "q" and is_lower):
            return False
        try:
            shape = self._numbers(statement).shape
            keys = self.by_key.get("k", [])[:1] if not statement.name.part else []
            if any(k.name and not k.name.part and self._numbers(k).shape[-1] == 1 for k in keys):
                return False  # queries and keys of width 1
        except InputError:
            return is_lower
        return sum(size > 1 for size in shape) <= 1 and (is_lower or shape[:-1] in ((), (1,)))

    def _one(self, given: list[Statement]) -> Statement:
        """A matrix may be repeated, but not with other numbers."""
        first = given[0]
        for other in given[1 : limits.PASTES]:
            is_same = self._value(other).split() == self._value(first).split()
            if not is_same and not np.array_equal(self._numbers(other), self._numbers(first)):
                line = self.source.place(first.start).line
                raise self._error("page.twice", other.start, name=other.typed, line=line)
        if len(given) > limits.PASTES:
            raise self._error("page.too-many", given[-1].start, limit=limits.PASTES)
        return first

    def _input(self, given: list[Statement]) -> Node:
        one = self._one(given)
        is_variable = len(one.typed) < 40 and len(self.used["took"]) < limits.PASTES
        if is_variable and one.typed and (at := first_change(self.outline, one)) is not None:
            line = self.source.place(one.start).line
            raise self._error("page.changed", at, name=one.typed, line=line).suggest("page.give-it")
        below = re.compile(rf"[^\n]*\n[ \t]+{MARK}").match(self.outline.marked, one.side[1])
        if (
            below
            and "\n" not in self._value(one)
            and not re.search(r"\[\s*\[|;|\\", self._value(one))
        ):
            raise self._error("page.side-by-side", below.end() - 1, name=one.typed)
        self.used["took"].append(one)
        return self._node(one)

    def entries(self, pairs: Iterable[tuple[str, Node]]) -> Entries:
        keyed = [(Scalar(self.source, n.start, n.start, key), n) for key, n in pairs]
        return Entries(self.source, keyed[0][1].start if keyed else 0, 0, keyed)

    def _parts(self, key: str) -> tuple[dict[str, list[Statement]], dict[str, list[Statement]]]:
        """Its whole matrices by head, with "" for all; and its rows by number or token."""
        wholes, rows = defaultdict(list), defaultdict(list)
        given = self.by_key.get(key, [])
        as_it_is = [s for s in given if s.name and not s.name.is_turned and not s.name.part]
        for statement in given:
            assert statement.name
            part = statement.name.part
            if statement.name.is_turned and as_it_is:
                continue
            if part and self._is_row(statement):
                rows[part].append(statement)
            elif part.isdigit() or not part:
                wholes[part].append(statement)
        if all(map(str.isdigit, rows)):
            first = int(min(map(int, rows), default=1) == 0)
            return wholes, {str(int(n) + first): rows[n] for n in sorted(rows, key=int)}
        return wholes, rows

    def _given(self, key: str) -> Node | None:
        wholes, rows = self._parts(key)
        if "" in wholes:
            node = self._input(wholes[""])
            return self.entries([("1", node)]) if self._is_row(wholes[""][0]) else node
        numbers = [int(label) for label in rows if label.isdigit()]
        if key != "q" and numbers and numbers[-1] != len(numbers):
            missing = next(n for n, number in enumerate(numbers, 1) if n != number)
            raise self._error("page.no-row", rows[str(numbers[-1])][0].start, key=key, row=missing)
        if key in ("scores", "weights") and not numbers:
            return None
        return self.entries((n, self._input(given)) for n, given in rows.items()) if rows else None

    def _heads(self) -> Node | None:
        heads: dict[int, list[tuple[str, Node]]] = defaultdict(list)
        for key in (key for key in WEIGHTS if key[-1] != "o"):
            wholes = self._parts(key)[0]
            for head, given in wholes.items() if "" not in wholes else ():
                heads[int(head)].append((key, self._input(given)))
        items: list[Node] = [self.entries(heads[head]) for head in sorted(heads)]
        return Items(self.source, items[0].start, 0, items) if items else None

    def _has(self, key: str) -> bool:
        wholes, rows = self._parts(key)
        return bool("" in wholes or rows or (wholes and key in WEIGHTS))

    def _take_vocabulary(self) -> None:
        """Lines such as `cat → [1, 0]` are the token vectors, if nothing else is."""
        lists = [s for s in self.statements if s.matrix and s.matrix.is_vocabulary and not s.name]
        if len(lists) == 1 and not self._has("x") and (self._has("w_q") or not self.by_key):
            self.by_key["x"].append(lists[0]._replace(name=Name("x"), typed=""))

    def inputs(self) -> list[tuple[str, Node]]:
        self._take_vocabulary()
        needs, takes = next((s for s in _STARTS if all(map(self._has, s[0]))), ((), ()))
        lacking = {key for key in (*WEIGHTS, "positions") if key in takes and not self._has(key)}
        for statement in self.statements:
            is_call = re.search(r"\w\.\w+\(", self._value(statement))
            is_code = is_call or self.outline.is_code(statement.start)
            if is_code and statement.name and statement.name.key in lacking:
                raise self._error("page.computed", statement.start, name=statement.typed).suggest(
                    "page.give-it"
                )
        pairs = [(key, self._given(key)) for key in dict.fromkeys((*needs, *takes))]
        pairs.append(("heads", self._heads() if "x" in needs else None))
        return [(key, node) for key, node in pairs if node]

    def answers(self, inputs: Iterable[str]) -> Entries:
        pairs: list[tuple[str, Node]] = []
        for key in (key for key in _STEPS if key not in inputs):
            self.by_key[key] = [
                s for s in self.by_key[key] if s.is_alone and s.name and not s.name.is_turned
            ]
            wholes, rows = self._parts(key)
            for head, given in wholes.items():
                texts = {"".join(self._value(s).split()): s for s in given[::-1]}
                for statement in sorted(texts.values(), key=lambda s: s.start):
                    pairs.append((f"head{head}." * bool(head) + key, self._node(statement)))
                    self.used["answers"].append(statement)
            if rows and "" not in wholes:
                pairs.append((key, self.entries((n, self._node(s[-1])) for n, s in rows.items())))
                self.used["answers"] += (given[-1] for given in rows.values())
        return self.entries(pairs)

    def widths(self, inputs: Iterable[str]) -> tuple[int, ...]:
        """What d_k may be, in any layout. With none, nothing is scaled."""
        for key in ("w_k", "k") if {"w_k", "k", "heads"} & set(inputs) else ():
            for statement in self.by_key.get(key, [])[:1]:
                with suppress(InputError):
                    return tuple(self._numbers(statement).shape)
        return ()

    def tokens(self, first: str) -> Node | None:
        """A list of words, if there is one for each row."""
        listed, wholes = re.search(_TOKENS, self.outline.text), self._parts(first)[0]
        words = re.findall(_QUOTED, listed[1]) if listed else []
        if (
            not listed
            or "" not in wholes
            or self._numbers(wholes[""][0]).shape[-2:-1] != (len(words),)
        ):
            return None
        at = listed.start(1)
        return Items(self.source, at, at, [Scalar(self.source, at, at, w, '"') for w in words])


def read_page(typed: str, name: str, context: Context, as_answers: bool) -> Entries | None:
    """None if no matrix is given to a known name. With `as_answers`, every step is an answer."""
    if len(typed) > limits.PAGE_CHARACTERS:
        raise InputError("page.too-long", Place(name), limit=f"{limits.PAGE_CHARACTERS:,}")
    page = _Page(typed, name, context)
    pairs = [] if as_answers else page.inputs()
    if not pairs and not page.by_key:
        return None
    if pairs and (tokens := page.tokens(pairs[0][0])):
        pairs.append(("tokens", tokens))
    answers = page.answers([key for key, _ in pairs])
    context.notes += notes(page.source, page.statements, page.used)
    if not pairs and not as_answers:
        raise InputError("page.no-start", Place(name)).suggest("page.form")
    taken = {key for key, _ in pairs} | ({"causal"} if "mask" in dict(pairs) else set())
    context.hints = {key: hint for key, hint in hints(page.source).items() if key not in taken}
    if pairs and "weights" not in taken and "heads" not in context.hints:
        scale = scale_hint(page.source, page.widths(taken))
        context.hints |= {"scale": scale} if scale else {}
    for warning in other_projections(page.outline, page.source, page.statements, page.used["took"]):
        context.add_warning(warning)
    return page.entries([*pairs, *[("answers", answers)] * bool(answers.pairs or as_answers)])
