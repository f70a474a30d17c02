import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC, SVR, LinearSVC

from kdsl.svm.classifier import KernelSVC
from kdsl.svm.regressor import KernelRidgeRegressor, KernelSVR
from kdsl.svm.training import exact_is_too_slow


def test_ridge_equals_ridge_on_nystroem_features():
    X, y = make_friedman1(5000, 5, noise=1, random_state=0)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = KernelRidgeRegressor("rbf(2)", 10, landmarks=50).fit(X, y, weights)
    features = Nystroem(gamma=2, n_components=50).fit(model.support_vectors_).transform(X)
    np.testing.assert_allclose(model.predict(X), Ridge(0.1).fit(features, y, weights).predict(features), 1e-6)


@pytest.mark.parametrize("C", [0.01, 1, 100])
def test_svr_is_near_the_exact_one_on_nystroem_features(C):
    X, y = make_friedman1(600, 5, noise=1, random_state=0)
    model = KernelSVR("rbf(2)", C, 0.5, landmarks=60).fit(X, y)
    features = Nystroem(gamma=2, n_components=60).fit(model.support_vectors_).transform(X)
    expected = SVR(kernel="linear", C=C, epsilon=0.5).fit(features, y).predict(features)
    assert model.converged_ and np.abs(model.predict(X) - expected).mean() < 0.01 * y.std()


@pytest.mark.parametrize("n_classes", [2, 4])
def test_classifier_is_near_the_exact_one(n_classes):
    X, y = make_classification(2500, 3, n_informative=3, n_redundant=0, n_classes=n_classes, random_state=0)
    model = KernelSVC("rbf(0.2)", 3, landmarks=150).fit(X[:1500], y[:1500])
    expected = SVC(gamma=0.2, C=3).fit(X[:1500], y[:1500]).predict(X[1500:])
    assert model.converged_ and np.count_nonzero(model.expansion_.coefficients.toarray(), axis=0).max() == 150
    assert (model.predict(X[1500:]) == expected).mean() > 0.99


@pytest.mark.parametrize("kind", [KernelSVR, KernelRidgeRegressor])
@pytest.mark.parametrize("kernel", ["rbf()", "0 * linear()"])
def test_identical_rows_and_constant_targets(kind, kernel):
    model = kind(kernel, landmarks=5).fit(np.ones((30, 2)), np.full(30, 7.0))
    assert model.converged_ and model.predict([[0, 1]]) == pytest.approx(7)


def test_a_seed_draws_the_same_landmarks_whatever_its_type():
    X, y = make_friedman1(200, 5, random_state=0)
    plain, wide, narrow, other = (
        KernelRidgeRegressor(landmarks=10, random_state=seed).fit(X, y).support_.tolist()
        for seed in (3, np.int64(3), np.uint8(3), 4)
    )
    assert plain == wide == narrow != other


@pytest.mark.parametrize(
    ("loss", "rival"),
    [
        ("logistic", LogisticRegression(C=2, tol=1e-9, max_iter=1000)),
        ("squared_hinge", LinearSVC(C=2, tol=1e-9, intercept_scaling=1e3)),
        ("hinge", SVC(kernel="linear", C=2)),
    ],
)
def test_each_loss_is_scikit_learns_on_nystroem_features(loss, rival):
    X, y = make_classification(1500, 4, flip_y=0.1, random_state=0)
    weights = np.where(y, 5.0, 0.3)
    model = KernelSVC("rbf(0.3)", 2, loss=loss, landmarks=40).fit(X, y, weights)
    features = Nystroem(gamma=0.3, n_components=40).fit(model.support_vectors_).transform(X)
    expected = rival.fit(features, y, weights).decision_function(features)
    assert model.converged_ and np.abs(model.decision_function(X) - expected).mean() < 0.02


def test_rows_beyond_the_sample_count_in_full(monkeypatch):
    monkeypatch.setattr("kdsl.svm.nystrom.SAMPLE_ROWS", 300)
    X, y = make_friedman1(20_000, 5, noise=1, random_state=0)
    model = KernelRidgeRegressor("rbf(2)", 10, landmarks=50).fit(X, y)
    features = Nystroem(gamma=2, n_components=50).fit(model.support_vectors_).transform(X)
    assert np.std(model.predict(X) - Ridge(0.1).fit(features, y).predict(features)) < 0.04


def test_landmarks_grow_until_the_fit_is_as_good_as_the_exact_one():
    X, y = make_friedman1(4000, 5, noise=0.3, random_state=0)
    counts = []
    for kernel in ("poly(2)", "rbf(3)", "matern(0.5, 3)"):
        grown, exact = (
            KernelRidgeRegressor(kernel, 100, landmarks=n).fit(X[:3000], y[:3000]) for n in ("auto", None)
        )
        assert 1 - grown.score(X[3000:], y[3000:]) < 1.05 * (1 - exact.score(X[3000:], y[3000:]))
        counts.append(len(grown.support_))
    assert counts[0] == 21 < counts[1] < counts[2]  # There are 21 monomials.


def test_wide_sparse_rows_have_landmarks_too():
    X = sparse.random(900, 2000, 0.01, "csr", rng=0)
    y = X @ np.random.default_rng(0).normal(size=2000)
    model = KernelRidgeRegressor("rbf(0.1)", 10, landmarks=100).fit(X, y)
    features = Nystroem(gamma=0.1, n_components=100).fit(model.support_vectors_).transform(X)
    np.testing.assert_allclose(model.predict(X), Ridge(0.1).fit(features, y).predict(features), atol=1e-5)


def test_when_the_exact_fit_is_too_slow():
    assert exact_is_too_slow(200_000, 20, "") and exact_is_too_slow(20_000, 20, "square")
    assert not exact_is_too_slow(20_000, 20, "") and not exact_is_too_slow(
        200_000, 20, "", support_share=0.01
    )


@pytest.mark.filterwarnings("ignore::kdsl.KdslWarning")
@pytest.mark.parametrize("kernel", ["-dist(x, z)", "sigmoid(0.3, -1)"])
@pytest.mark.parametrize("landmarks", [100, "auto"])
def test_an_indefinite_kernel_has_landmarks_too(kernel, landmarks):
    X = np.random.default_rng(0).normal(size=(1200, 3))
    y = (X**2).sum(axis=1) > 2.4
    assert KernelSVC(kernel, landmarks=landmarks).fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.9


def test_an_outlier_does_not_move_an_svr():
    X, y = make_friedman1(900, 5, random_state=0)
    model = KernelSVR("rbf(2)", 30, landmarks="auto").fit(X, np.append(1e7, y[1:]))
    assert np.abs(model.predict(X) - y).mean() < 0.25
