"""Each held-out row's loss: smooth, weighted, and in the terms of the user's metric."""

import numpy as np
from scipy.special import log_softmax

from kdsl.model.warp import Warp
from kdsl.search.auto.sample import Sample
from kdsl.svm.calibration import calibrate


def held_out_losses(sample: Sample, scores: np.ndarray, power: float = 1.0) -> np.ndarray:
    """The log loss of calibrated scores, or the squared error in the target's own units over its variance."""
    problem, weights = sample.problem, sample.weights
    if sample.regression and power == 1:
        return _regression_losses(sample, problem.y - scores[:, 0])
    if sample.regression:
        warp = Warp.fit(problem.raw, power, scores[:, 0], weights, problem.metric)
        return _regression_losses(sample, (problem.raw - warp.back(scores[:, 0])) / problem.deviation)
    calibration = calibrate(scores, problem.y, weights)
    logs = log_softmax(calibration.logits(scores), axis=1)
    losses = -weights * np.maximum(logs[np.arange(len(sample)), problem.y], -7)
    if problem.metric == "f1":  # No weighting of the rows turns the log loss into it.
        return losses + problem.loss(logs.argmax(axis=1), logs)
    return losses


def chance(sample: Sample) -> np.ndarray:
    """For a model that ignores the columns."""
    y, weights = sample.problem.y, sample.weights
    if sample.regression:
        means = np.full(len(y), np.average(y, weights=weights))
        for train, held in sample.held_folds or ():
            means[held] = np.average(y[train], weights=weights[train])
        return _regression_losses(sample, y - means)
    losses = -weights * np.log(np.bincount(y, weights) / len(y))[y]
    if sample.problem.metric == "f1":
        guesses = (np.full(len(y), code) for code in np.unique(y))
        losses += min(sample.problem.loss(guess, guess[:, None]) for guess in guesses)
    return losses


def _regression_losses(sample: Sample, errors: np.ndarray) -> np.ndarray:
    sizes = np.abs(errors) * sample.weights
    return sizes * (sizes.mean() if sample.problem.metric == "mae" else np.abs(errors))
