"""How predictions are judged. Each metric is a loss: 0 is perfect, and a score is 1 less the loss."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kdsl.language.errors import KdslError, suggestion
from kdsl.language.levels import TRUTHS
from kdsl.model.pairs import class_scores

LEAST_PROBABILITY = 1e-4


class Judged(NamedTuple):
    y: np.ndarray  # class codes, or targets
    predictions: np.ndarray
    decisions: np.ndarray  # rows x pairs of classes
    weights: np.ndarray
    classes: Any = None  # the labels that the codes stand for
    positive: int = 1  # of two classes, the one whose F1 counts
    probabilities: Any = None  # rows x classes, which rank the rows in place of the decisions

    def subset(self, rows: np.ndarray) -> "Judged":
        return self._replace(**{name: getattr(self, name)[rows] for name in self._by_row()})

    def joined(self, later: Sequence["Judged"]) -> "Judged":
        parts: dict[str, Any] = {
            name: np.concatenate([getattr(each, name) for each in (self, *later)]) for name in self._by_row()
        }
        return self._replace(**parts)

    def _by_row(self) -> list[str]:
        return [
            "y",
            "predictions",
            "decisions",
            "weights",
            *["probabilities"] * (self.probabilities is not None),
        ]


def judge(y: Any, said: np.ndarray, classes: np.ndarray | None, positive: int = 1) -> Judged:
    """From labels or targets. A class that is not among `classes` is always wrong."""
    y, ones = np.asarray(y), np.ones(len(y))
    if classes is None:
        return Judged(y.astype(np.float64), said, said[:, None], ones)
    codes = {_key(label): code for code, label in enumerate(classes.tolist())}
    code = cache(lambda label: codes.get(_key(label), len(codes)))
    y, said = (np.fromiter(map(code, side.tolist()), np.int64, len(side)) for side in (y, said))
    return Judged(y, said, said[:, None], ones, classes, positive)


def _key(label: Any) -> Any:
    """A truth value is one class, as a bool or as text."""
    return TRUTHS.get(label.lower(), label) if isinstance(label, str) else label


class Metric(NamedTuple):
    name: str
    loss: Callable[[Judged], float]
    is_regression: bool = False
    balances_classes: bool = False
    has_threshold: bool = False  # that is worth tuning

    @property
    def is_share(self) -> bool:
        return not self.is_regression and self.name != "log_loss"

    def score(self, loss: float) -> float:
        """The figure as people quote it: accuracy and not error, but RMSE as it is."""
        return 1 - loss if self.is_share else loss

    def text(self, score: float) -> str:
        if self.is_share:
            return f"{score:.2%}"
        return f"{float(f'{score:.4g}'):,.0f}" if 1000 <= score < 1e10 else f"{score:.4g}"


def _mean(values: np.ndarray, rows: Judged) -> float:
    return float(values @ rows.weights / rows.weights.sum())


def _by_class(rows: Judged) -> tuple[np.ndarray, ...]:
    """The weight of each class's rows, of those predicted as it, and of those that are both."""
    count, right = int(max(rows.y.max(), rows.predictions.max(), 1)) + 1, rows.y == rows.predictions
    sides = (rows.y, rows.weights), (rows.predictions, rows.weights), (rows.y, rows.weights * right)
    return tuple(np.bincount(codes, weights, count) for codes, weights in sides)


def _balanced_error(rows: Judged) -> float:
    actual, _, hits = _by_class(rows)
    return float(1 - np.mean(hits[actual > 0] / actual[actual > 0]))


def _f1_loss(rows: Judged) -> float:
    """Of the positive one of two classes; the mean over classes if there are more."""
    actual, predicted, hits = _by_class(rows)
    present = actual + predicted > 0
    scores = 2 * hits[present] / (actual + predicted)[present]
    return float(1 - (scores[rows.positive] if len(scores) == len(actual) == 2 else scores.mean()))


def _auc_loss(rows: Judged) -> float:
    """The mean over classes, each against the rest."""
    scores, areas = class_scores(rows.decisions) if rows.probabilities is None else rows.probabilities, []
    for code in np.unique(rows.y[rows.y < scores.shape[1]]):
        ranks = np.unique(scores[:, code], return_inverse=True)[1]
        own, rest = (np.bincount(ranks, rows.weights * side) for side in (rows.y == code, rows.y != code))
        areas.append(own @ (rest.cumsum() - rest / 2) / (own.sum() * rest.sum()) if rest.any() else 0.5)
    return float(1 - np.mean(areas or 0.5))


def _log_loss(rows: Judged) -> float:
    chances = (rows.probabilities * (rows.y[:, None] == np.arange(rows.probabilities.shape[1]))).sum(axis=1)
    return _mean(-np.log(np.maximum(chances, LEAST_PROBABILITY)), rows)


LOG_LOSS = Metric("log_loss", _log_loss)  # It is shown, but no search aims at it alone.
METRICS = {
    metric.name: metric
    for metric in [
        Metric("accuracy", lambda rows: _mean(rows.y != rows.predictions, rows)),
        Metric("balanced_accuracy", _balanced_error, balances_classes=True, has_threshold=True),
        Metric("f1", _f1_loss, balances_classes=True, has_threshold=True),
        Metric("auc", _auc_loss, balances_classes=True),
        Metric("rmse", lambda rows: _mean((rows.y - rows.predictions) ** 2, rows) ** 0.5, is_regression=True),
        Metric("mae", lambda rows: _mean(np.abs(rows.y - rows.predictions), rows), is_regression=True),
    ]
}


def rarer_class(codes: np.ndarray) -> int:
    """Of the first two. Training rows decide it, so that it stays the same for all rows that are scored."""
    return int(np.count_nonzero(codes == 1) <= np.count_nonzero(codes == 0))


def metric_named(name: str | None, is_regression: bool) -> Metric:
    fitting = [key for key, metric in METRICS.items() if metric.is_regression == is_regression]
    name = {None: fitting[0], "roc_auc": "auc"}.get(name) or str(name).replace("-", "_")
    if name not in fitting:
        task = "regression" if is_regression else "classification"
        raise KdslError(f"the metric for {task} is one of {', '.join(fitting)}{suggestion(name, fitting)}")
    return METRICS[name]
