"""How good a classifier's probabilities are on unseen rows."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_curve

ROC_POINTS = 200
BIN_ROWS, MOST_BINS = 20, 10
Z = 1.96


class Reliability(NamedTuple):
    """For each bin of rows: the mean probability, how often it came true, and Wilson's 95% interval."""

    said: np.ndarray
    seen: np.ndarray
    low: np.ndarray
    high: np.ndarray


def roc(truths: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rates of false and of true positives, at points evenly spread along the curve."""
    false, true, _ = roc_curve(truths, chances)
    kept = np.unique(np.searchsorted(false + true, np.linspace(0, 2, ROC_POINTS)))
    kept = np.union1d(kept, (kept - 1).clip(0))
    return false[kept], true[kept]


def reliability(truths: np.ndarray, chances: np.ndarray) -> Reliability:
    """Bins have about as many rows each, but equal probabilities share one."""
    shares = np.linspace(0, 1, np.clip(len(truths) // BIN_ROWS, 2, MOST_BINS) + 1)[1:-1]
    bins = np.unique(np.searchsorted(np.quantile(chances, shares), chances), return_inverse=True)[1]
    n = np.bincount(bins)
    said, seen = np.bincount(bins, chances) / n, np.bincount(bins, truths) / n
    centre, margin = seen + Z**2 / (2 * n), Z * np.sqrt(seen * (1 - seen) / n + (Z / (2 * n)) ** 2)
    return Reliability(said, seen, (centre - margin) / (1 + Z**2 / n), (centre + margin) / (1 + Z**2 / n))
