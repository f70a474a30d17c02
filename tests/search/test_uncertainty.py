"""Probabilities and intervals, on data whose true distribution is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.svm import SVC

import kdsl


@pytest.mark.parametrize(("method", "classes"), [("auto", 2), ("auto", 3), ("rbf", 2), ("infoboost", 3)])
def test_probabilities_are_near_the_true_ones_and_predict_agrees(method, classes, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 2))
    truth = softmax(np.column_stack([2 * X[:, 0], X[:, 1] ** 2, X[:, 1]])[:, :classes], axis=1)
    y = (rng.random(2500)[:, None] > truth.cumsum(axis=1)).sum(axis=1)
    settings = {"rounds": 2, "generations": 1, "population": 20} if method == "infoboost" else {}
    kdsl.EvolvedKernelClassifier(method, settings=settings).fit(X[:500], y[:500]).save(tmp_path / "m")
    model = kdsl.load_model(tmp_path / "m")
    found = model.predict_proba(X[500:])
    assert np.abs(found - truth[500:]).mean() < {"auto": 0.07, "rbf": 0.12, "infoboost": 0.18}[method]
    np.testing.assert_array_equal(found.argmax(axis=1), model.predict(X[500:]))


def test_the_kernel_in_plain_svc_scores_as_the_model_does():
    rng, gaps = np.random.default_rng(0), []
    for _ in range(3):
        X = rng.normal(size=(2300, 4))
        y = rng.random(2300) < expit(4 * X[:, 0] * X[:, 1] + 2 * X[:, 2] - 1)
        model = kdsl.EvolvedKernelClassifier().fit(X[:300], y[:300])
        plain = SVC(kernel=model.kernel_, C=model.C_).fit(X[:300], y[:300])
        gaps.append(model.score(X[300:], y[300:]) - plain.score(X[300:], y[300:]))
        assert model.score(X[:300], y[:300]) < 0.95  # It does not recall its training rows.
    assert abs(np.mean(gaps)) < 0.01


@pytest.mark.parametrize("method", ["auto", "rbf"])
def test_intervals_cover_and_follow_the_noise(method, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (4600, 1))
    noise = 0.05 + 0.3 * X[:, 0]
    y = 4 * X[:, 0] - 2 + noise * rng.normal(size=4600)
    kdsl.EvolvedKernelRegressor(method).fit(X[:600], y[:600]).save(tmp_path / "m")
    model = kdsl.load_model(tmp_path / "m")
    for level in (0.5, 0.9):
        low, high = model.predict_interval(X[600:], level).T
        assert np.mean((low <= y[600:]) & (y[600:] <= high)) == pytest.approx(level, abs=0.04)
    said, deviations = model.predict(X[600:], return_std=True)
    np.testing.assert_array_equal(said, model.predict(X[600:]))
    assert np.abs(np.log(deviations / noise[600:])).mean() < 0.25
    with pytest.raises(kdsl.KdslError, match="between 0 and 1"):
        model.predict_interval(X, 90)


def test_a_skewed_target_is_transformed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 3))
    y = np.exp(3 + X[:, 0] + 0.5 * X[:, 1] + 0.2 * rng.normal(size=2400))
    model = kdsl.EvolvedKernelRegressor().fit(X[:400], y[:400])
    assert "of the target" in " ".join(model.remarks()) and model.score(X[400:], y[400:]) > 0.8
    assert model.predict_interval(10 * X).min() >= 0


def test_a_series_goes_on_with_its_trend_and_season_and_growing_doubt():
    dates, months = pd.date_range("2000-01-01", periods=168, freq="MS"), np.arange(168)
    y = 50 + months + 8 * np.sin(np.pi * months / 6) + np.random.default_rng(0).normal(size=168).cumsum() / 2
    table = pd.DataFrame({"date": dates})
    model = kdsl.EvolvedKernelRegressor().fit(table[:144], y[:144])
    said, deviations = model.predict(table[144:], return_std=True)
    assert np.abs(said - y[144:]).mean() < 5 and deviations[-1] > 1.5 * deviations[0]
    assert "yearly cycle" in " ".join(model.outcome_.sentences)
