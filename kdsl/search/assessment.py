"""Scores on rows that a model has not seen, and what they show beside another model's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from kdsl.io.dataset import Data
from kdsl.language.errors import KdslError
from kdsl.model.metrics import Judged, Metric
from kdsl.model.model import Model
from kdsl.search.estimators import EvolvedKernelModel
from kdsl.svm.folds import make_folds
from kdsl.table.table import Table

HELD_OUT_FOLDS = 5
MOST_HELD_OUT = 10_000
RESAMPLES = 200
CLEAR_MARGIN = 2  # standard errors
SHUFFLED_ROWS, SHUFFLED_COLUMNS = 500, 200


class Split(NamedTuple):
    train: Data
    test: Data


class Comparison(NamedTuple):
    """Scores as people quote them. `error` is the standard error of the difference from the rival."""

    score: float
    rival: float
    chance: float
    error: float
    verdict: str  # "better", "within noise", "no better" or "chance"


def rows_of(data: Data, chosen: np.ndarray) -> Data:
    y, groups, weights = (
        part if part is None else part[chosen] for part in (data.y, data.groups, data.weights)
    )
    return Data(data.table[chosen], y, data.schema, groups=groups, weights=weights)


def splits_of(data: Data, count: int | None, seed: int) -> list[Split]:
    """`count` folds, or without it one split that keeps a fifth back. A class is never held out whole."""
    assert data.y is not None
    is_classes, rng = data.task == "classification", np.random.default_rng(seed)
    folds = make_folds(
        data.y,
        count or max(HELD_OUT_FOLDS, len(data.y) // MOST_HELD_OUT),
        rng,
        stratify=is_classes,
        groups=data.groups,
    )
    splits: list[Split] = []
    for fold in range(folds.max() + 1):
        held = folds == fold
        if is_classes:
            held &= (
                np.isin(data.y, data.y[~held]) if data.groups is None else len(np.unique(data.y[~held])) > 1
            )
        if held.any() and (~held).sum() > 1 and (count or not splits):
            splits.append(Split(rows_of(data, np.flatnonzero(~held)), rows_of(data, np.flatnonzero(held))))
    if not splits:
        raise KdslError("there are too few rows, or groups, to keep any back for a score")
    return splits


def fitted(model: EvolvedKernelModel, data: Data) -> EvolvedKernelModel:
    return model.fit(data.table, data.y, data.weights, groups=data.groups, schema=data.schema)


def judged_on(model: EvolvedKernelModel, splits: Sequence[Split]) -> list[Judged]:
    return [fitted(clone(model), train).model_.judged(test.table, test.y) for train, test in splits]


def mean_score(metric: Metric, folds: Sequence[Judged]) -> float:
    return metric.score(float(np.mean([metric.loss(fold) for fold in folds])))


def standard_error(values: Sequence[float] | np.ndarray) -> float:
    """Of a mean over folds, widened for their shared training rows as Nadeau and Bengio do."""
    count = len(values)
    return float(np.std(values, ddof=1) * np.sqrt(1 / count + 1 / (count - 1))) if count > 1 else 0.0


def compare(metric: Metric, ours: Sequence[Judged], theirs: Sequence[Judged]) -> Comparison:
    blind = [_guessed(fold, metric) for fold in ours]
    gain, error = _gain(metric, ours, theirs)
    skill, doubt = _gain(metric, ours, blind)
    verdict = "better" if gain > CLEAR_MARGIN * error else "within noise" if gain > 0 else "no better"
    score, rival, chance = (mean_score(metric, folds) for folds in (ours, theirs, blind))
    return Comparison(score, rival, chance, error, verdict if skill > CLEAR_MARGIN * doubt else "chance")


def _guessed(rows: Judged, metric: Metric) -> Judged:
    """The best that one answer for all rows can do."""
    answers = [rows.y.mean(), np.median(rows.y)] if metric.is_regression else np.unique(rows.y)
    guesses = (
        rows._replace(predictions=np.full(len(rows.y), a), decisions=np.zeros_like(rows.decisions))
        for a in answers
    )
    return min(guesses, key=metric.loss)


def _gain(metric: Metric, ours: Sequence[Judged], theirs: Sequence[Judged]) -> tuple[float, float]:
    """How much lower our loss is, and the standard error: over folds, or over one split's resampled rows."""
    gains = [metric.loss(b) - metric.loss(a) for a, b in zip(ours, theirs, strict=True)]
    if len(gains) > 1:
        return float(np.mean(gains)), standard_error(gains)
    rng, count = np.random.default_rng(0), len(ours[0].y)
    draws = (rng.exponential(size=count) for _ in range(RESAMPLES))
    resampled = [
        metric.loss(theirs[0]._replace(weights=w)) - metric.loss(ours[0]._replace(weights=w)) for w in draws
    ]
    return gains[0], float(np.std(resampled))


def importances(model: Model, data: Data) -> dict[str, float]:
    """Each column's share: by the method's account, or else by how far shuffling it moves the output."""
    names, shares = model.intake.layout.names, np.array(model.outcome_.importances)
    if not names or (not len(shares) and len(names) > SHUFFLED_COLUMNS):
        return {}
    if not len(shares):
        rows = model.intake.table(
            data.table[np.random.default_rng(0).permutation(len(data.table))[:SHUFFLED_ROWS]]
        )
        before, shares = model.pair_decisions(rows), np.zeros(len(names))
        for at in range(len(names)):
            shuffled = rows.values.copy()
            shuffled[:, at] = np.roll(shuffled[:, at], 1)
            shares[at] = np.abs(model.pair_decisions(Table(shuffled, rows.layout)) - before).mean()
    return {
        names[at]: float(shares[at] / shares.sum())
        for at in np.argsort(-shares, kind="stable")
        if shares[at] > 0
    }
