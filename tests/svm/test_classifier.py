import _thread
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from kdsl.compiler.kernel import compile
from kdsl.language.errors import KdslError, KdslWarning
from kdsl.svm import decomposition
from kdsl.svm.classifier import KernelSVC
from kdsl.svm.machine import NotConverged


def classes(n, n_classes=2, columns=6):
    X, y = make_classification(
        n, columns, n_informative=4, n_classes=n_classes, flip_y=0.1, random_state=0, n_clusters_per_class=2
    )
    return X / X.std(axis=0), y


@pytest.mark.parametrize(
    "n, n_classes, C, columns",
    [(200, 2, 1, 6), (300, 5, 10, 6), (3000, 2, 10, 6), (3000, 3, 1, 6), (2500, 2, 3, 150)],
)
def test_matches_svc(n, n_classes, C, columns):
    X, y = classes(n + 500, n_classes, columns)
    labels, weights = np.array(list("edcba"))[y[:n]], np.random.default_rng(0).uniform(0.5, 2, n)
    model = KernelSVC(f"rbf({2 / columns})", C, "balanced", tol=1e-6).fit(X[:n], labels, weights)
    peer = SVC(gamma=2 / columns, C=C, class_weight="balanced", tol=1e-6).fit(X[:n], labels, weights)
    assert model.converged_ and len(set(model.support_) ^ set(peer.support_)) <= 2
    assert (model.support_vectors_ == X[model.support_]).all()
    assert (model.predict(X[n:]) == peer.predict(X[n:])).all()
    np.testing.assert_allclose(model.decision_function(X[n:]), peer.decision_function(X[n:]), atol=1e-3)
    assert model.predict(X[n : n + 1]) == peer.predict(X[n : n + 1])


def test_tied_votes_fall_as_in_svc():
    rng = np.random.default_rng(0)
    X, y, Z = rng.normal(size=(120, 3)), rng.integers(5, size=120), rng.normal(size=(400, 3))
    kernel = compile("rbf(1) + 0.1 * linear()")
    peer = SVC(kernel=kernel, tol=1e-8).fit(X, y)
    assert (peer.predict(Z) != peer.decision_function(Z).argmax(axis=1)).any(), "the data has no ties"
    assert (KernelSVC(kernel, tol=1e-8).fit(X, y).predict(Z) == peer.predict(Z)).all()


def test_zero_weights_equal_a_fit_without_the_rows():
    X, y = classes(200, 4)
    kept = (np.arange(200) % 3 > 0) & (y != 1)
    weighted = KernelSVC(class_weight="balanced", probability=True).fit(X, y, kept.astype(float))
    without = KernelSVC(class_weight="balanced", probability=True).fit(X[kept], y[kept])
    np.testing.assert_array_equal(weighted.predict_proba(X), without.predict_proba(X))
    np.testing.assert_array_equal(weighted.support_, np.flatnonzero(kept)[without.support_])


def test_classes_of_weight_zero_are_never_predicted():
    X, y = classes(200, 4)
    assert set(KernelSVC(class_weight={0: 0, 2: 0}).fit(X, y).predict(X)) == {1, 3}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_near_the_true_ones(n_classes):
    rng = np.random.default_rng(0)
    centres, y = 1.5 * np.eye(3)[:n_classes], rng.integers(n_classes, size=3000)
    X = centres[y] + rng.normal(size=(3000, 3))
    truth = np.exp(X @ centres.T)[800:]
    truth /= truth.sum(axis=1, keepdims=True)
    model = KernelSVC("rbf(0.05)", probability=True).fit(X[:800], y[:800])
    found = model.predict_proba(X[800:])
    assert log_loss(y[800:], found) < log_loss(y[800:], truth) + 0.03
    assert (model.predict(X[800:]) == found.argmax(axis=1)).all()


def test_probabilities_with_classes_of_one_row():
    X, y = classes(60)
    y[:7] = np.arange(2, 9)
    found = KernelSVC(probability=True).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(found.sum(axis=1), 1)


def test_table_columns_are_matched_by_name():
    X, y = classes(100, columns=7)
    table = pd.DataFrame(X, columns=list("abcdefg")).assign(kind=np.where(X[:, 0] > 0, "p", "q"))
    model = KernelSVC("rbf(0.5) on [x.b, x.c] + equal() on x.kind").fit(table, y)
    gram = np.exp(-0.5 * ((X[:, None, 1:3] - X[:, 1:3]) ** 2).sum(axis=2)) + (np.outer(X[:, 0], X[:, 0]) > 0)
    expected = SVC(kernel="precomputed").fit(gram, y).decision_function(gram)
    np.testing.assert_allclose(model.decision_function(table[table.columns[::-1]]), expected, atol=0.01)
    with pytest.raises(KdslError, match="`c` is missing"):
        model.predict(table.drop(columns="c"))


def test_sparse_rows_give_the_dense_result():
    X, y = classes(150, 3)
    X[X < 0.3] = 0
    model, expected = KernelSVC().fit(sparse.coo_matrix(X), y), KernelSVC().fit(X, y).pair_decisions(X)
    for rows in (X, sparse.csc_array(X)):
        np.testing.assert_allclose(model.pair_decisions(rows), expected, atol=0.01)


def test_grid_search_sets_the_params_of_a_text():
    X, y = classes(150)
    grid = [0.001, 0.3, 100]
    found = GridSearchCV(KernelSVC("param gamma = 1\nrbf(gamma)"), {"kernel__gamma": grid}).fit(X, y)
    expected = GridSearchCV(SVC(), {"gamma": grid}).fit(X, y)
    np.testing.assert_allclose(*(s.cv_results_["mean_test_score"] for s in (found, expected)), atol=0.01)
    assert found.best_estimator_.kernel_.gamma == 0.3


def test_a_badly_scaled_fit_ends_and_says_if_it_did_not_converge(recwarn):
    model = KernelSVC("poly(2, 0.5)").fit([[1, 99999], [2, 99999]], [0, 1])
    assert model.converged_ != any(warning.category is NotConverged for warning in recwarn)
    assert np.isfinite(model.decision_function([[1, 99999]])).all()


@pytest.mark.parametrize("n", [100, 2500])
def test_the_cap_warns(n):
    with pytest.warns(NotConverged, match="in 7 steps"):
        KernelSVC(max_iter=7).fit(*classes(n))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_ctrl_c_ends_a_fit_that_would_not(n_classes, monkeypatch):
    once, optimise = threading.Lock(), decomposition.optimise

    def interrupting(*args):
        if once.acquire(blocking=False):
            _thread.interrupt_main()
        return optimise(*args)

    monkeypatch.setattr(decomposition, "optimise", interrupting)
    with pytest.raises(KeyboardInterrupt):
        KernelSVC("linear()", C=1e14, max_iter=10**15).fit(*classes(1000, n_classes))


def test_a_large_fit_holds_no_gram_matrix():
    X, y = classes(12_000)
    KernelSVC("rbf(0.1)").fit(X[:5000], y[:5000]).predict(X)
    tracemalloc.start()
    KernelSVC("rbf(0.1)").fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(X) ** 2 / 20


def test_a_kernel_on_one_named_column_fits_a_frame():
    X, y = classes(60)
    frame = pd.DataFrame({"town": ["a", "b"] * 30, "height": X[:, 1], "age": 40 + 5 * X[:, 0]})
    gram = np.minimum.outer(*[frame["age"].to_numpy()] * 2)
    ours, theirs = KernelSVC("min(x.age, z.age)").fit(frame, y), SVC(kernel="precomputed").fit(gram, y)
    np.testing.assert_allclose(ours.decision_function(frame), theirs.decision_function(gram), atol=0.01)


def test_a_power_of_a_kernel_fits():
    X, y = classes(60)
    ours, theirs = KernelSVC(compile("rbf(0.1)") ** 2).fit(X, y), SVC(gamma=0.2).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=0.01)


def test_the_kernel_is_vetted():
    X, y = classes(40)
    with pytest.raises(KdslError, match="symmetric"):
        KernelSVC("dot(x, z) + x[0]").fit(X, y)
    with pytest.warns(KdslWarning):
        KernelSVC("tanh(dot(x, z) - 1)").fit(X, y)


@pytest.mark.parametrize(
    "settings, fit, message",
    [
        ({"C": 0}, {}, "C must be a positive"),
        ({"C": 1e308}, {"sample_weight": 1e10}, "too large"),
        ({"landmarks": 0.5}, {}, "landmarks must be"),
        ({"class_weight": {0: -1}}, {}, "class_weight"),
        ({"class_weight": "even"}, {}, "class_weight"),
        ({}, {"sample_weight": [1, -1, 1]}, "none negative"),
        ({}, {"y": [1, 1, 1]}, "one class"),
        ({}, {"y": [0, 1]}, "3 rows and y has 2"),
        ({}, {"y": [0.5, 1, 2]}, "continuous"),
        ({}, {"y": ["a", None, "b"]}, "label"),
    ],
)
def test_bad_input_is_named(settings, fit, message):
    with pytest.raises(KdslError, match=message):
        KernelSVC(**settings).fit(np.eye(3), **{"y": [0, 1, 0]} | fit)
