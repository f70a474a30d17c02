"""Losses over all held-out rows, and their standard errors.

An error comes from giving the rows random weights, one for all rows that belong together.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from kdsl.model.metrics import Judged, Metric, judge, rarer_class
from kdsl.scoring.plan import Plan
from kdsl.scoring.probes import quietly
from kdsl.splits.folds import folds_in_time

RESAMPLES, RESAMPLED_ROWS = 200, 1_000_000  # the latter bounds their product, down to a quarter of the former
TIME_BLOCKS = 6
TURNS = 0.65  # by which share a series' error varies from one forecast to the next, beyond what a few show
SHARED_TRAINING = 1.15  # Folds share their training rows, so they vary less than new rows would.


class Estimate(NamedTuple):
    value: float
    error: float


class Estimator:
    """For the test rows of a plan, split by split."""

    def __init__(self, plan: Plan) -> None:
        self.plan, y, places, splitter = plan, plan.data.y, plan.places, plan.splitter
        assert y is not None
        self.classes = None if plan.data.task == "regression" else np.unique(y)
        self.positive = 1 if self.classes is None else rarer_class(np.searchsorted(self.classes, y))
        sizes = [len(split.test.table) for split in plan.splits]
        self.folds = np.repeat(np.arange(len(sizes)), sizes)
        self.is_forecast = places is not None and splitter.times is not None
        if places is not None and splitter.times is not None:
            units = folds_in_time(splitter.times[places], TIME_BLOCKS)
            units = units if units.max() > 1 else np.arange(len(places))
        elif places is not None and splitter.units is not None and np.ptp(splitter.units[places]):
            units = splitter.units[places]
        else:
            units = np.arange(sum(sizes))
        self.units = np.unique(units, return_inverse=True)[1]

    def judged(self, models: Sequence[Any]) -> Judged:
        """Each split's model on its test rows. A model has `predict`, and `predict_proba` with `classes_`."""
        with quietly():
            tests = [split.test for split in self.plan.splits]
            said = np.concatenate(
                [model.predict(test.table) for model, test in zip(models, tests, strict=True)]
            )
            judged = judge(
                np.concatenate([np.asarray(test.y) for test in tests]), said, self.classes, self.positive
            )
            if all(test.weights is not None for test in tests):
                judged = judged._replace(weights=np.concatenate([np.asarray(test.weights) for test in tests]))
            if self.classes is None:
                return judged
            chances = np.zeros((len(said), len(self.classes)))
            for fold, (model, test) in enumerate(zip(models, tests, strict=True)):
                known = np.searchsorted(self.classes, model.classes_)
                chances[np.ix_(self.folds == fold, known)] = model.predict_proba(test.table)
        return judged._replace(probabilities=chances)

    def loss(self, metric: Metric, rows: Judged) -> float:
        """Two models' probabilities are not ranked together."""
        if metric.name != "auc" or not self.folds.any():
            return metric.loss(rows)
        masks = (self.folds == fold for fold in range(self.folds.max() + 1))
        parts = [rows.subset(mask) for mask in masks if np.ptp(rows.y[mask])]
        return float(np.mean([metric.loss(part) for part in parts])) if parts else metric.loss(rows)

    def score(self, metric: Metric, rows: Judged) -> Estimate:
        error = self._error(metric, rows, None)
        if self.is_forecast:  # The next stretch of time varies as much as each of these did.
            error *= np.sqrt(1 + len(self.plan.splits))
        if self.is_forecast and metric.is_regression:
            error = np.hypot(error, TURNS * self._persistence(rows) * self.loss(metric, rows))
        if metric.is_share:  # No mistake in n rows leaves room for three.
            sizes = np.bincount(rows.y, minlength=2)
            count = 2 * sizes.min() if metric.balances_classes and len(sizes) == 2 else len(rows.y)
            error = min(np.hypot(error, 1.5 / (count + 3)), 0.5)
        return Estimate(metric.score(self.loss(metric, rows)), float(error))

    def _persistence(self, rows: Judged) -> float:
        """From 0 to 1: how far one turn of events would move all errors together."""
        if self.plan.data.table.layout.width == 1:
            return 1.0
        order = np.argsort(np.asarray(self.plan.splitter.times)[self.plan.places], kind="stable")
        errors = (rows.y - rows.predictions)[order]
        return float(max(0, errors[1:] @ errors[:-1]) / (errors @ errors or 1))

    def lead(self, metric: Metric, ours: Judged, theirs: Judged) -> Estimate:
        """By how much our loss is lower."""
        return Estimate(
            self.loss(metric, theirs) - self.loss(metric, ours), self._error(metric, ours, theirs)
        )

    def _error(self, metric: Metric, ours: Judged, theirs: Judged | None) -> float:
        rng, count, losses = np.random.default_rng(0), int(self.units.max()) + 1, []
        for _ in range(
            np.clip(RESAMPLED_ROWS // ours.y.size // _width(metric, ours), RESAMPLES // 4, RESAMPLES)
        ):
            weights = ours.weights * rng.exponential(size=count)[self.units]
            rival = self.loss(metric, theirs._replace(weights=weights)) if theirs else 0
            losses.append(self.loss(metric, ours._replace(weights=weights)) - rival)
        # Two errors are to hold 95% also where they come from a few groups.
        free = max(count - 1, 2)
        widening = np.sqrt((free + 2) / free) * stdtrit(free, 0.975) / ndtri(0.975)
        return float(np.std(losses) * widening * (SHARED_TRAINING if self.plan.is_nested else 1))


def _width(metric: Metric, rows: Judged) -> int:
    return int(rows.probabilities.shape[1]) if metric.name == "auc" else 1
