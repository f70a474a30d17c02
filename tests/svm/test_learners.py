"""The learners, against scikit-learn, SciPy and central differences."""

import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import LinearSVC

import kdsl
from kdsl.splits.folds import Folds
from kdsl.svm.learners import GUIDES, LEARNERS, Targets

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.normal(size=(60, 3)), RNG.uniform(0.5, 2, 60)
Y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.5 * RNG.normal(size=60)
GRAM, FOLDS = 3 * rbf_kernel(X, gamma=0.2), np.arange(60) % 6
NUMBERS, SIGNS, CLASSES = (
    Targets(Y, WEIGHTS),
    Targets(1 * (Y > 0), WEIGHTS, 2),
    Targets(np.digitize(Y, [-1, 1]), WEIGHTS, 3),
)


def test_the_gaussian_evidence_is_the_likelihood_of_the_contrasts():
    contrasts, values, logs = null_space(np.ones((1, 60))), [], []
    for gram in (GRAM, 5 * GRAM):
        fit = GUIDES["Gaussian"].evidence(gram.copy(), NUMBERS)
        covariance = fit.scale * contrasts.T @ (gram + np.diag(1 / WEIGHTS)) @ contrasts
        values.append(fit.value)
        logs.append(multivariate_normal.logpdf(Y @ contrasts, cov=covariance))
    assert np.diff(values) == pytest.approx(-np.diff(logs))


def test_the_logistic_evidence_is_scikit_learns_laplace_approximation():
    def theirs(size):
        kernel = ConstantKernel(size) * RBF(2.5**0.5) + ConstantKernel(
            1e5
        )  # The constant frees the intercept.
        return GaussianProcessClassifier(kernel, optimizer=None).fit(X, Y > 0).log_marginal_likelihood_value_

    ours = [GUIDES["logistic"].evidence(s * GRAM, SIGNS._replace(weights=np.ones(60))).value for s in (1, 10)]
    assert ours[0] - ours[1] == pytest.approx(theirs(30) - theirs(3), abs=0.05)


@pytest.mark.parametrize(
    ("name", "targets"), [("Gaussian", NUMBERS), ("Gaussian", CLASSES), ("logistic", SIGNS)]
)
def test_the_slope_is_the_evidences_derivative_by_the_gram_matrix(name, targets):
    learner, change = GUIDES[name], rbf_kernel(X[:, :1], gamma=2)

    def settled(gram):
        return learner.evidence(
            gram.copy(),
            targets,
            learner.evidence(gram.copy(), targets, learner.evidence(gram.copy(), targets)),
        )

    expected = (settled(GRAM + 1e-4 * change).value - settled(GRAM - 1e-4 * change).value) / 2e-4
    assert np.vdot(settled(GRAM).slope(), change) == pytest.approx(expected, rel=1e-3)


def test_the_random_slopes_estimate_fishers_information():
    fit, change = GUIDES["Gaussian"].evidence(GRAM.copy(), NUMBERS), rbf_kernel(X, gamma=2)
    fit.probes = fit.ridge.draws(4000)
    found = np.mean([np.vdot(slope, change) ** 2 for slope in fit.random_slopes()])
    assert found == pytest.approx(np.trace(fit.precision @ change @ fit.precision @ change) / 2, rel=0.15)


@pytest.mark.parametrize("name", LEARNERS)
def test_held_out_scores_are_those_of_refitting(name):
    targets, expected, kernel = NUMBERS if name == "Gaussian" else SIGNS, np.empty(60), "3 * rbf(0.2)"
    model = (
        kdsl.KernelRidgeRegressor(kernel, 2) if name == "Gaussian" else kdsl.KernelSVC(kernel, 2, loss=name)
    )
    for held in (fold == FOLDS for fold in range(6)):
        model.fit(X[~held], targets.y[~held], WEIGHTS[~held])
        expected[held] = getattr(model, "decision_function", model.predict)(X[held])
    found = LEARNERS[name].held_out(GRAM.copy(), targets, 2, Folds(FOLDS)).scores[:, -1]
    assert np.abs(found - expected).mean() < (
        0.15 if name == "logistic" else 0.003
    )  # Laplace's is approximate.


@pytest.mark.parametrize(
    ("loss", "rival"),
    [
        ("logistic", LogisticRegression(C=2, tol=1e-9)),
        ("squared_hinge", LinearSVC(C=2, tol=1e-9, intercept_scaling=1e3)),
    ],
)
def test_the_other_losses_are_scikit_learns_on_a_linear_kernel(loss, rival):
    ours = kdsl.KernelSVC("linear()", 2, loss=loss).fit(X, Y > 0, WEIGHTS).decision_function(X)
    np.testing.assert_allclose(ours, rival.fit(X, Y > 0, WEIGHTS).decision_function(X), atol=0.01)


def test_a_large_squared_hinge_fit_needs_no_whole_matrix(monkeypatch):
    rng = np.random.default_rng(1)
    monkeypatch.setattr("kdsl.svm.decomposition.MOST_WORKING_ROWS", 300)
    rows = rng.normal(size=(2000, 3))
    y, weights = rows @ [1, 2, 0] > rng.normal(size=2000), rng.uniform(0.5, 2, 2000)
    ours = kdsl.KernelSVC("linear()", 0.2, loss="squared_hinge").fit(rows, y, weights)
    rival = LinearSVC(C=0.2, tol=1e-9, intercept_scaling=1e3).fit(rows, y, weights)
    np.testing.assert_allclose(ours.decision_function(rows), rival.decision_function(rows), atol=0.01)
