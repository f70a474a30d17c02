"""One-against-one classification.

Pairs of classes run (0, 1), (0, 2), ..., (1, 2), ... along the last axis of an array of decisions, and a
positive decision favours the pair's second class.
"""

from math import isqrt
from typing import NamedTuple

import numpy as np

from kdsl.compiler.jit import jit


class Calibration(NamedTuple):
    """From `class_scores` to probabilities."""

    slope: float
    offsets: np.ndarray
    leanings: np.ndarray | None = None  # added to the logits before the highest is predicted

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(self.slope * scores + self.offsets)

    def shifted(self, scores: np.ndarray) -> np.ndarray:
        """In their own units, so that the highest is predicted."""
        return np.asarray(
            scores + (self.offsets + (0 if self.leanings is None else self.leanings)) / self.slope
        )

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        logits = self.logits(scores)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def count_classes(n_pairs: int) -> int:
    return (1 + isqrt(1 + 8 * n_pairs)) // 2


@jit(forceinline=True, inner=True)
def pair_index(one: int, other: int, n_classes: int) -> int:
    first, second = min(one, other), max(one, other)
    return first * (2 * n_classes - first - 3) // 2 + second - 1


def vote(decisions: np.ndarray) -> np.ndarray:
    """The class that wins most pairs; a tie goes to the first, as in LIBSVM."""
    return _tally(decisions)[0].argmax(axis=-1)


def class_decisions(decisions: np.ndarray) -> np.ndarray:
    """As `SVC`'s: for two classes, positive for the second; for more, each class's votes."""
    return decisions[:, 0] if decisions.shape[1] == 1 else votes_with_confidence(decisions)


def votes_with_confidence(decisions: np.ndarray) -> np.ndarray:
    """Each class's votes, moved by less than a third towards the sum of its margins, as in scikit-learn."""
    votes = _tally(decisions)[0]
    first, second = np.triu_indices(votes.shape[-1], 1)
    sums = np.zeros_like(votes)
    for one in range(votes.shape[-1]):
        sums[..., one] = decisions[..., second == one].sum(axis=-1) - decisions[..., first == one].sum(
            axis=-1
        )
    return votes + sums / (3 * (np.abs(sums) + 1))


def class_scores(decisions: np.ndarray) -> np.ndarray:
    """Each class's margin over its strongest rival, positive only for a class that wins all its pairs."""
    return _tally(decisions)[1]


def _tally(decisions: np.ndarray) -> np.ndarray:
    *shape, n_pairs = decisions.shape
    flat = np.ascontiguousarray(decisions, np.float64).reshape(-1, n_pairs)
    tallies = np.empty((2, *shape, count_classes(n_pairs)))
    _tally_rows(flat, *tallies.reshape(2, len(flat), tallies.shape[-1]))
    return tallies


@jit(allocates=False)
def _tally_rows(decisions: np.ndarray, votes: np.ndarray, margins: np.ndarray) -> None:
    n_classes = votes.shape[1]
    for t in range(len(decisions)):
        for one in range(n_classes):
            votes[t, one], margins[t, one] = 0.0, np.inf
        pair = 0
        for first in range(n_classes):
            won, least = votes[t, first], margins[t, first]
            for second in range(first + 1, n_classes):
                decision = decisions[t, pair]
                votes[t, second] += decision >= 0
                margins[t, second] = min(margins[t, second], decision)
                won, least, pair = won + (decision < 0), min(least, -decision), pair + 1
            votes[t, first], margins[t, first] = won, least
