"""Training rows, with their targets, their weights and what belongs together among them."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets

from kdsl.language.errors import KdslError
from kdsl.model.metrics import METRICS
from kdsl.splits.folds import Folds, sample_rows
from kdsl.splits.splitter import FIND_TIME, Splitter
from kdsl.svm.machine import as_kdsl_error, checked_targets, checked_weights
from kdsl.table.table import Table

OVERSAMPLED = 1.25  # the factor by which one class has more copies than another, if that was meant


class Examples(NamedTuple):
    """The targets are as the user gave them. Rows that count for nothing are left out."""

    table: Table
    y: np.ndarray
    weights: np.ndarray  # in the metric
    costs: np.ndarray  # each row's factor on C: its weight times its class's
    splitter: Splitter
    metric: str
    class_weight: Any
    copies: int = 0  # that were left out

    @classmethod
    def of(
        cls, table: Table, y: Any, weights: Any, groups: Any, metric: str,
        class_weight: Any = None, time: Any = FIND_TIME,
    ) -> "Examples":  # fmt: skip
        """`groups` may be the splitter itself, if that was worked out on more rows."""
        is_regression = METRICS[metric].is_regression
        class_weight = class_weight or ("balanced" if METRICS[metric].balances_classes else None)
        with as_kdsl_error():
            y, weights = checked_targets(y, len(table)), checked_weights(weights, len(table))
            if not isinstance(groups, Splitter | None):
                groups = checked_targets(groups, len(table)).astype(str)
            if is_regression:
                y, costs = np.asarray_chkfinite(y, np.float64), weights
            else:
                if y.dtype == object and len({isinstance(label, str) for label in y}) > 1:
                    raise KdslError("the labels mix text with numbers or missing values")
                check_classification_targets(y)
                costs = weights * compute_sample_weight(class_weight, y)
        if not (costs > 0).all():
            rows = np.flatnonzero(costs > 0)
            table, y, weights, costs = table[rows], y[rows], weights[rows], costs[rows]
            groups = groups if groups is None else groups[rows]
        splitter = (
            groups if isinstance(groups, Splitter) else Splitter.of(table, y, is_regression, groups, time)
        )
        return cls(table, y, weights, costs, splitter, metric, class_weight)

    @property
    def codes(self) -> np.ndarray | None:
        """Of the classes."""
        return None if METRICS[self.metric].is_regression else np.unique(self.y, return_inverse=True)[1]

    def subset(self, rows: np.ndarray) -> "Examples":
        parts: list[Any] = [part[rows] for part in self[:5]]
        return Examples._make([*parts, *self[5:]])

    def sample(self, count: int) -> "Examples":
        return self.subset(np.sort(sample_rows(len(self.y), self.codes, count, np.random.default_rng(0))))

    def folds(self, count: int) -> Folds:
        return self.splitter.folds(self.y, count, np.random.default_rng(0), stratify=self.codes is not None)

    def without_copies(self) -> "Examples":
        """A copy would pass for a row without noise. An oversampled class keeps its share, by weight."""
        if self.splitter.originals is None:
            return self
        rows, codes, factors = (
            np.sort(np.unique(self.splitter.originals, return_index=True)[1]),
            self.codes,
            1.0,
        )
        if codes is not None:
            grown = np.bincount(codes) / np.bincount(codes[rows]) * len(rows) / len(codes)
            factors = grown[codes[rows]] if grown.max() > OVERSAMPLED * grown.min() else 1.0
        kept = self.subset(rows)
        return kept._replace(
            weights=kept.weights * factors,
            costs=kept.costs * factors,
            splitter=kept.splitter.without_copies(),
            copies=len(self.y) - len(rows),
        )
