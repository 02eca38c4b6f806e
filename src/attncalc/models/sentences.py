"""A text as a model's tokens, with labels that a person can read."""

from itertools import groupby
from typing import Any, NamedTuple

from attncalc.messages import InputError
from attncalc.reading.problem.labels import find_label


class Sentence(NamedTuple):
    ids: list[int]
    labels: tuple[str, ...]
    special: list[bool]  # [CLS], [SEP], <s> and the like
    segments: list[int]  # 1 in the second of a pair, for a model that tells them apart

    def find(self, wanted: str) -> int:
        if wanted not in self.labels and wanted.lower() in self.labels:
            wanted = wanted.lower()  # an uncased model has changed it
        return find_label(wanted, self.labels)


def label(tokenizer: Any, token_id: int) -> str:
    piece = str(tokenizer.id_to_token(token_id) or f"<{token_id}>")  # a table may have spare rows
    if piece.startswith("##"):
        return piece
    text = tokenizer.decode([token_id], skip_special_tokens=False) or piece
    text = text.replace("▁", " ")
    return str(text.strip(" ") or "␣" * len(text))


def _encoded(tokenizer: Any, texts: list[str], framed: bool) -> Sentence:
    try:
        encoded = tokenizer.encode(*texts, add_special_tokens=framed)
    except Exception as error:  # the library raises nothing more specific
        raise InputError("model.untokenizable", cause=str(error)[:120]) from None
    labels = [label(tokenizer, token) for token in encoded.ids]
    # A character that was cut into bytes is shown whole, with the number of each part.
    broken = [index for index, shown in enumerate(labels) if "\ufffd" in shown]
    owners, spans = encoded.sequence_ids, encoded.offsets
    for (owner, _), group in groupby(broken, key=lambda index: (owners[index], spans[index][1])):
        parts = list(group)
        for number, index in enumerate(parts, 1):
            whole = texts[owner or 0][slice(*spans[index])].strip()
            labels[index] = whole + f"({number}/{len(parts)})" * (len(parts) > 1)
    added = tokenizer.get_added_tokens_decoder()
    special = [
        bool(marked) or (token in added and added[token].special and "unk" not in shown.lower())
        for token, shown, marked in zip(
            encoded.ids, labels, encoded.special_tokens_mask, strict=True
        )
    ]
    return Sentence(encoded.ids, tuple(labels), special, encoded.type_ids)


def tokenize(tokenizer: Any, text: str, pair: str | None) -> Sentence:
    texts = [text] if pair is None else [text, pair]
    if not all(map(str.strip, texts)) or not (sentence := _encoded(tokenizer, texts, True)).ids:
        raise InputError("model.no-text")
    return sentence


def tokenize_target(tokenizer: Any, text: str, start: int) -> Sentence:
    """What a decoder reads while it writes the text: a start token, and no end token."""
    ids, labels, special, segments = _encoded(tokenizer, [text], False)
    return Sentence(
        [start, *ids], (label(tokenizer, start), *labels), [True, *special], [0, *segments]
    )
