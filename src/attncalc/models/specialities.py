"""What a head specialises in, by stated measures. docs/models.md defines them."""

import numpy as np

from attncalc.engine import Array
from attncalc.models.sentences import Sentence

MEASURES = ("previous", "next", "itself", "first-or-separator", "repeated", "spread")
_SHARE = 0.5
_SPREAD = 0.9


def _mean_share(weights: Array, targets: Array, queries: Array) -> Array:
    """The mean weight on the targets, over the queries that have one."""
    rows = queries & targets.any(axis=1)
    if not rows.any():
        return np.zeros(len(weights))
    return np.asarray((weights[:, rows] * targets[rows]).sum(axis=2).mean(axis=1))


def attention_sinks(sentence: Sentence) -> Array:
    """The first token and the separators, where a head looks when it has nothing to find."""
    return np.array([True, *sentence.special[1:]])


def measures(weights: Array, sentence: Sentence, causal: bool) -> Array:
    """[heads, MEASURES], from one layer's [heads, queries, keys]."""
    count = len(sentence.ids)
    sinks = attention_sinks(sentence)
    visible = np.tri(count, dtype=bool) if causal else np.ones((count, count), dtype=bool)
    itself, words = np.eye(count, dtype=bool), np.array([w.lower() for w in sentence.labels])
    targets = (
        np.eye(count, k=-1, dtype=bool) & ~sinks,
        np.eye(count, k=1, dtype=bool) & ~sinks,
        itself,
        np.broadcast_to(sinks, (count, count)),
        (words[:, None] == words) & ~itself & ~sinks,
    )
    shares = [_mean_share(weights, target & visible, ~sinks) for target in targets]
    rows = ~sinks & (visible.sum(axis=1) > 1)
    some = weights[:, rows]
    entropy = -(some * np.log(np.where(some > 0, some, 1))).sum(axis=2)
    spread = (entropy / np.log(visible[rows].sum(axis=1))).sum(axis=1) / max(1, rows.sum())
    return np.stack([*shares, spread], axis=1)


def speciality(head: Array) -> str | None:
    best = int(head[:-1].argmax())
    if head[best] >= _SHARE:
        return MEASURES[best]
    return MEASURES[-1] if head[-1] >= _SPREAD else None
