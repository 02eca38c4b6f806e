"""What a head specialises in, by stated measures. docs/models.md defines them."""

import numpy as np

from attncalc.engine import Array
from attncalc.models.sentences import Sentence

MEASURES = ("previous", "next", "itself", "first-or-separator", "repeated", "induction", "spread")
CROSS_MEASURES = ("one-word", "separator", "spread")
_SHARE = 0.5
_SPREAD = 0.9


def _mean_share(weights: Array, targets: Array, queries: Array) -> Array:
    """The mean weight on the targets, over the queries that have one."""
    rows = queries & targets.any(axis=1)
    if not rows.any():
        return np.zeros(len(weights))
    return np.asarray((weights[:, rows] * targets[rows]).sum(axis=2).mean(axis=1))


def _spread(weights: Array, visible: Array, queries: Array) -> Array:
    rows = queries & (visible.sum(axis=1) > 1)
    some = weights[:, rows]
    entropy = -(some * np.log(np.where(some > 0, some, 1))).sum(axis=2)
    return np.asarray(
        (entropy / np.log(visible[rows].sum(axis=1))).sum(axis=1) / max(1, rows.sum())
    )


def attention_sinks(sentence: Sentence) -> Array:
    """The first token and the separators, where a head looks when it has nothing to find."""
    return np.array([True, *sentence.special[1:]])


def measures(weights: Array, sentence: Sentence, causal: bool) -> Array:
    """[heads, MEASURES], from one layer's [heads, queries, keys]."""
    count = len(sentence.ids)
    sinks = attention_sinks(sentence)
    visible = np.tri(count, dtype=bool) if causal else np.ones((count, count), dtype=bool)
    itself, words = np.eye(count, dtype=bool), np.array([w.lower() for w in sentence.labels])
    same = words[:, None] == words
    targets = (
        np.eye(count, k=-1, dtype=bool) & ~sinks,
        np.eye(count, k=1, dtype=bool) & ~sinks,
        itself,
        np.broadcast_to(sinks, (count, count)),
        same & ~itself & ~sinks,
        np.pad(np.tril(same, -1), ((0, 0), (1, 0)))[:, :-1] & ~itself & ~sinks,
    )
    shares = [_mean_share(weights, target & visible, ~sinks) for target in targets]
    return np.stack([*shares, _spread(weights, visible, ~sinks)], axis=1)


def cross_measures(weights: Array, source: Sentence) -> Array:
    """[heads, CROSS_MEASURES]. Every query counts, since the start token too has a word to find."""
    special, visible = np.array(source.special), np.ones(weights.shape[1:], dtype=bool)
    strongest = weights.max(axis=2, where=~special, initial=0).mean(axis=1)
    shares = _mean_share(weights, visible & special, visible[:, 0])
    return np.stack([strongest, shares, _spread(weights, visible, visible[:, 0])], axis=1)


def speciality(head: Array, names: tuple[str, ...] = MEASURES) -> str | None:
    best = int(head[:-1].argmax())
    # An induction head rests on the first token wherever a word has not come before.
    if names[best] == "first-or-separator" and head[names.index("induction")] >= _SHARE:
        return "induction"
    if head[best] >= _SHARE:
        return names[best]
    return names[-1] if head[-1] >= _SPREAD else None
