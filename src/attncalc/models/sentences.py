"""A text as a model's tokens, with labels that a person can read."""

from itertools import groupby
from typing import Any, NamedTuple

from attncalc.messages import InputError
from attncalc.reading.problem.labels import find_label


class Sentence(NamedTuple):
    ids: list[int]
    labels: tuple[str, ...]
    special: list[bool]  # [CLS], [SEP], <s> and the like

    def find(self, wanted: str) -> int:
        if wanted not in self.labels and wanted.lower() in self.labels:
            wanted = wanted.lower()  # an uncased model has changed it
        return find_label(wanted, self.labels)


def _label(tokenizer: Any, token_id: int, piece: str) -> str:
    if piece.startswith("##"):
        return piece
    text = tokenizer.decode([token_id], skip_special_tokens=False) or piece
    text = text.replace("▁", " ")
    return str(text.strip(" ") or "␣" * len(text))


def tokenize(tokenizer: Any, text: str) -> Sentence:
    if not text.strip():
        raise InputError("model.no-text")
    try:
        encoded = tokenizer.encode(text)
    except Exception as error:  # the library raises nothing more specific
        raise InputError("model.untokenizable", cause=str(error)[:120]) from None
    if not encoded.ids:
        raise InputError("model.no-text")
    labels = [_label(tokenizer, *pair) for pair in zip(encoded.ids, encoded.tokens, strict=True)]
    # A character that was cut into bytes is shown whole, with the number of each part.
    broken = [index for index, label in enumerate(labels) if "\ufffd" in label]
    for _, group in groupby(broken, key=lambda index: encoded.offsets[index][1]):
        parts = list(group)
        for number, index in enumerate(parts, 1):
            start, end = encoded.offsets[index]
            labels[index] = text[start:end].strip() + f"({number}/{len(parts)})" * (len(parts) > 1)
    added = tokenizer.get_added_tokens_decoder()
    special = [
        bool(marked) or (token in added and added[token].special and "unk" not in label.lower())
        for token, label, marked in zip(
            encoded.ids, labels, encoded.special_tokens_mask, strict=True
        )
    ]
    return Sentence(encoded.ids, tuple(labels), special)
