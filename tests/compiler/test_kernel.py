import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from processes import run_python
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import SpectralClustering
from sklearn.decomposition import KernelPCA
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC, SVR, NuSVC, OneClassSVM
from strategies import rows

import kdsl

TUNABLE = "param gamma = 0.5 in [0.001, 100]\nrbf(gamma)"
X = rows(60)
y = (X[:, 0] * X[:, 1] > 0).astype(int)


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (SVC(), "decision_function"),
        (NuSVC(), "decision_function"),
        (SVR(), "predict"),
        (OneClassSVM(), "decision_function"),
        (KernelRidge(), "predict"),
        (KernelPCA(2), "transform"),
        (Nystroem(n_components=20, random_state=0), "transform"),
        (SpectralClustering(2, random_state=0), "fit_predict"),
    ],
)
def test_consumers_get_rbf_in_one_call_a_matrix(estimator, method, monkeypatch):
    calls, original = [], kdsl.Kernel.__call__
    monkeypatch.setattr(kdsl.Kernel, "__call__", lambda *args: calls.append(1) or original(*args))
    key = "affinity" if isinstance(estimator, SpectralClustering) else "kernel"
    ours = clone(estimator).set_params(**{key: kdsl.compile(TUNABLE)}).fit(X, y)
    theirs = clone(estimator).set_params(**{key: "rbf", "gamma": 0.5}).fit(X, y)
    np.testing.assert_allclose(getattr(ours, method)(X[:30]), getattr(theirs, method)(X[:30]), atol=3e-3)
    assert 1 <= len(calls) <= 3


@pytest.mark.parametrize("estimator", [GaussianProcessRegressor(alpha=0.1), GaussianProcessClassifier()])
def test_a_gaussian_process_tunes_params_as_it_does_its_own(estimator):
    ours = (
        clone(estimator)
        .set_params(kernel=kdsl.compile("param a = 1\nparam l = 1\na * matern(2.5, l)"))
        .fit(X, y)
    )
    theirs = clone(estimator).set_params(kernel=ConstantKernel() * Matern(nu=2.5)).fit(X, y)
    np.testing.assert_allclose(ours.kernel_.theta, theirs.kernel_.theta, atol=1e-4)


def test_gradients_through_a_row_map_and_beside_scikit_learn_kernels():
    ours = kdsl.compile("param a = 1\nparam b = 3\nrbf(0.5) on (x[0:2] / [a, b])") + WhiteKernel(0.1)
    theirs = RBF([1.0, 3.0]) + WhiteKernel(0.1)
    ours.theta = theirs.theta = np.log([0.7, 2, 0.3])
    for a, b in zip(ours(X[:, :2], eval_gradient=True), theirs(X[:, :2], eval_gradient=True), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-13)
    assert kdsl.compile("rbf(1)")(X, eval_gradient=True)[1].shape == (60, 60, 0)


def test_only_positive_real_params_enter_theta():
    kernel = kdsl.compile(
        "param d = 2\nparam c = -1\nparam s = 1 in [-2, 2]\nparam nu = 1.5\nparam k = 2\n"
        "param a = 2 in [1, 9]\npoly(d) on abs(x) + c + s + matern(nu) + anova(k) + rq(a)"
    )
    assert [item.name for item in kernel.hyperparameters] == ["a"]
    np.testing.assert_allclose(kernel.bounds, np.log([[1, 9]]))
    same = kdsl.compile("poly(3) on abs(x) + matern(0.5) + anova(3) + rq(2)")
    np.testing.assert_allclose(kernel.set_params(d=3, nu=0.5, k=3)(X), same(X), atol=1e-12)


def test_params():
    kernel = kdsl.compile(TUNABLE, gamma=np.float64(2))
    copy = clone(kernel)
    assert copy == kernel == pickle.loads(pickle.dumps(kernel)) == kdsl.compile(str(kernel))
    copy.gamma = 3
    assert (kernel.gamma, copy.get_params()) == (2, {"gamma": 3})
    for params, message in [
        ({"gama": 1}, "its parameters are gamma"),
        ({"gamma": 1e3}, "range"),
        ({"gamma": "a"}, "number"),
    ]:
        with pytest.raises(kdsl.KdslError, match=message):
            kernel.set_params(**params)
    with pytest.raises(kdsl.KdslError, match="cannot be named `theta`"):
        kdsl.compile("param theta = 1\nrbf(theta)")


def test_kernels_combine_and_show_themselves():
    kernel = 2 * kdsl.compile(TUNABLE) * kdsl.compile(TUNABLE, gamma=1) + 1
    assert str(kernel).endswith("2 * rbf(gamma) * rbf(gamma_2) + 1")
    np.testing.assert_allclose(kernel(X), 2 * rbf_kernel(X, gamma=1.5) + 1)
    assert kernel.is_stationary() and not kdsl.compile("linear()").is_stationary()
    assert r"\gamma" in kernel._repr_latex_()


def test_a_parallel_grid_search_opens_in_a_new_process(tmp_path):
    grid = [0.01, 0.3, 10]
    ours = GridSearchCV(SVC(kernel=kdsl.compile(TUNABLE)), {"kernel__gamma": grid}, n_jobs=2).fit(X, y)
    theirs = GridSearchCV(SVC(), {"gamma": grid}).fit(X, y)
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    (tmp_path / "search").write_bytes(pickle.dumps((ours, X)))
    code = "import os, pickle; m, X = pickle.load(open(os.environ['M'], 'rb')); print(m.predict(X).tolist())"
    assert run_python(code, M=str(tmp_path / "search")).strip() == str(theirs.predict(X).tolist())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_a_fork_after_first_use():
    kernel, big = kdsl.compile(TUNABLE), rows(900)
    expected = rbf_kernel(big, gamma=0.5)
    with ThreadPoolExecutor(4) as pool:
        for gram in [*pool.map(kernel, [big] * 8), pairwise_kernels(big, metric=kernel, n_jobs=2)]:
            np.testing.assert_allclose(gram, expected, atol=1e-12)
    if not (child := os.fork()):
        os._exit(not np.allclose(kernel(big), expected))
    assert os.waitpid(child, 0)[1] == 0


def test_any_kind_of_rows():
    kernel, whole = kdsl.compile("rbf(0.1)"), np.round(3 * X).astype(int)
    wide_indices = sparse.csr_matrix(whole)
    wide_indices.indices, wide_indices.indptr = (
        wide_indices.indices.astype(np.int64),
        wide_indices.indptr.astype(np.int64),
    )
    frozen = np.broadcast_to(whole.astype(float), whole.shape)
    for kind in (
        whole,
        whole.tolist(),
        np.asfortranarray(whole, float),
        frozen,
        sparse.coo_array(whole),
        wide_indices,
        pd.DataFrame(whole),
    ):
        np.testing.assert_allclose(kernel(kind, whole.astype(np.float32)), rbf_kernel(whole, gamma=0.1))


@pytest.mark.parametrize(
    ("left", "right", "message"),
    [
        ([[1, np.nan]], None, "NaN, in row 0 and column 1"),
        ([[1, 2]], sparse.csr_array([[np.inf, 0]]), "infinity"),
        ([1, 2], None, "2D"),
        ([[1, 2]], [[1, 2, 3]], "2 features, but kdsl is expecting 3"),
        ([[1]], None, "out of range"),
        ([["a", "b"]], None, "not numeric"),
        ([[1, 2], [3]], None, "inhomogeneous"),
    ],
)
def test_bad_rows_are_refused(left, right, message):
    with pytest.raises(kdsl.KdslError, match=message):
        kdsl.compile("rbf(1) + x[1] * z[1]")(left, right)


def test_a_table_is_matched_by_name_and_its_text_only_compared():
    train = pd.DataFrame({"age": [1.0, 2], "max rate": [0, 5], "sex": ["f", "m"]})
    test = pd.DataFrame(
        {"sex": pd.Categorical(["m", "other"]), "id": [7, 8], "max rate": [1, 1], "age": [3.0, 4]}
    )
    kernel = kdsl.compile('x[0] * z.age + x["max rate"] + 100 * equal() on x.sex')
    assert kernel(test, train).tolist() == [[4, 107], [5, 9]]
    assert kdsl.compile("x.age * z.age")(train.assign(sex=[None, "m"], gap=np.nan)).tolist() == [
        [1, 2],
        [2, 4],
    ]
    with pytest.raises(kdsl.KdslError, match="`age` is missing"):
        kernel(test.drop(columns="age"), train)
    with pytest.raises(kdsl.KdslError, match="`sex` is not numeric"):
        kdsl.compile("rbf(1)")(train)
    with pytest.raises(kdsl.KdslError, match="add a `columns` line"):
        kernel(np.ones((1, 3)))
