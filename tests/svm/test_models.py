"""Weights and folds on the way from a kernel to a model, against scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import kdsl
from kdsl.model.intake import Intake
from kdsl.splits.folds import Folds
from kdsl.splits.splitter import Splitter
from kdsl.svm.calibration import calibrate
from kdsl.svm.examples import Examples
from kdsl.svm.models import Recipe, train_model
from kdsl.svm.validation import cross_validate
from kdsl.table.reading import as_table

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 2))
Y = 1 * (X[:, 0] + RNG.normal(size=300) > 0.5)
WEIGHTS = np.where(Y, 5.0, 1.0)


def trained(rows, y, metric, recipe, weights=None, groups=None):
    examples = Examples.of(table := as_table(rows), y, weights, groups, metric, time=None)
    return train_model([kdsl.parse("rbf(0.5)")], Intake.of(table), examples, recipe)


def test_calibration_is_a_weighted_logistic_regression():
    scores = X[:, :1] * [-1, 1]
    expected = LogisticRegression(C=1e6).fit(X[:, :1], Y, WEIGHTS).predict_proba(X[:, :1])
    np.testing.assert_allclose(calibrate(scores, Y, WEIGHTS).probabilities(scores), expected, atol=0.01)


def test_a_forward_fold_is_predicted_from_the_earlier_ones_by_their_weights():
    found = cross_validate(
        rbf_kernel(X, gamma=0.5), Y, Folds(np.arange(300) // 100, True), [1], weights=WEIGHTS
    )
    expected = SVC(gamma=0.5).fit(X[:100], Y[:100], WEIGHTS[:100]).decision_function(X[100:200])
    np.testing.assert_allclose(found.decisions[0, 100:200, 0], expected, atol=0.01)


def test_the_last_fit_has_the_weights():
    found = trained(X, Y, "accuracy", Recipe(1.0), WEIGHTS).pair_decisions(X)[:, 0]
    np.testing.assert_allclose(found, SVC(gamma=0.5).fit(X, Y, WEIGHTS).decision_function(X), atol=0.01)


def test_probabilities_are_calibrated_on_rows_that_were_held_out():
    rng = np.random.default_rng(1)
    coins = rng.integers(2, size=300)
    chances = kdsl.KernelSVC("rbf(300)", 100, probability=True).fit(X, coins).predict_proba(X)
    assert np.abs(chances - 0.5).mean() < 0.2


def test_intervals_hold_for_new_groups():
    rng = np.random.default_rng(1)
    groups, offsets = np.arange(600) // 10, rng.normal(size=60)
    rows, y = 0.3 * rng.normal(size=(60, 12))[groups], offsets[groups] + 0.01 * rng.normal(size=600)
    rows += 0.001 * rng.normal(size=rows.shape)
    model = trained(rows[:400], y[:400], "rmse", Recipe(10.0), groups=groups[:400])
    low, high = model.predict_interval(rows[400:]).T
    assert np.mean((low < y[400:]) & (y[400:] < high)) > 0.7


def test_an_oversampled_class_keeps_its_share_of_the_costs():
    rows = np.r_[:300, np.tile(np.flatnonzero(Y), 3)]
    splitter = Splitter.of(table := as_table(X[rows]), Y[rows], False, time=None)
    kept = Examples.of(table, Y[rows], None, splitter, "accuracy").without_copies()
    assert len(kept.y) == 300 and np.average(kept.y, weights=kept.costs) == pytest.approx(Y[rows].mean())
