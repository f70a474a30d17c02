import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel, sigmoid_kernel
from sklearn.svm import SVC, SVR

from kdsl.language.errors import KdslError
from kdsl.model.pairs import class_scores, vote
from kdsl.model.ridge import Ridge, held_out_errors
from kdsl.splits.folds import Folds
from kdsl.svm.validation import NEVER_HELD_OUT, cross_validate, fit_gram

CS = [0.1, 1.0, 30.0]


def classes(n_classes, n=240):
    X, y = make_classification(n, 6, n_informative=4, n_classes=n_classes, flip_y=0.1, random_state=0)
    return X / X.std(axis=0), y


def reference_decisions(model, gram, y, train, weights):
    model.fit(gram[np.ix_(train, train)], y[train], sample_weight=weights[train])
    if isinstance(model, SVR):
        return model.predict(gram[:, train])[:, None]
    decisions = model.decision_function(gram[:, train])
    return decisions[:, None] if decisions.ndim == 1 else -decisions


@pytest.mark.parametrize("kernel", [rbf_kernel, linear_kernel])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_out_of_fold_decisions_match_libsvm(kernel, n_classes):
    X, y = classes(n_classes) if n_classes else make_friedman1(240, noise=1, random_state=0)
    rng = np.random.default_rng(0)
    gram, folds, weights = kernel(X), rng.integers(3, size=len(y)), rng.choice([0, 0.5, 1, 2], len(y))
    result = cross_validate(
        gram, y, Folds(folds), CS, weights=weights, epsilon=None if n_classes else 0.2, max_iter=10**7
    )
    assert result.converged.all()
    for decisions, C in zip(result.decisions, CS, strict=True):
        model = SVC(decision_function_shape="ovo") if n_classes else SVR(epsilon=0.2)
        model.set_params(kernel="precomputed", C=C, tol=1e-5)
        for fold in range(3):
            expected = reference_decisions(model, gram, y, (folds != fold) & (weights > 0), weights)
            np.testing.assert_allclose(decisions[folds == fold], expected[folds == fold], atol=0.03)


@given(st.integers(0, 10_000), st.integers(4, 80), st.sampled_from(CS), st.sampled_from([None, 0.0, 0.3]))
def test_objective_matches_libsvm(seed, n, C, epsilon):
    rng = np.random.default_rng(seed)
    gram = rbf_kernel(rng.normal(size=(n, 2)).round(1))
    y = np.arange(n) % 2 if epsilon is None else rng.normal(size=n)
    targets = 2.0 * y - 1 if epsilon is None else y
    model = SVC() if epsilon is None else SVR(epsilon=epsilon)
    model.set_params(kernel="precomputed", C=C, tol=1e-6).fit(gram, y)
    expected = np.zeros(n)
    expected[model.support_] = model.dual_coef_[0]
    fit = fit_gram(gram, y, C, epsilon=epsilon)
    found = fit.coefficients[:, 0]

    def objective(b):
        return b @ gram @ b / 2 - targets @ b + (epsilon or 0) * np.abs(b).sum()

    assert objective(found) == pytest.approx(objective(expected), rel=2e-4, abs=1e-4)
    assert abs(found.sum()) < 1e-9 and fit.alphas.max() <= C
    np.testing.assert_allclose(fit.decisions[:, 0], gram @ found + fit.intercepts[0], atol=1e-8)


def test_multiclass_fit_has_libsvms_predictions_and_alphas():
    X, y = classes(4)
    gram = rbf_kernel(X)
    fit, model = fit_gram(gram, y, 2.0), SVC(kernel="precomputed", C=2.0).fit(gram, y)
    assert (fit.predictions == model.predict(gram)).all()
    np.testing.assert_allclose(fit.alphas[model.support_], np.abs(model.dual_coef_.T), atol=0.05)


def test_float32_gram_gives_the_same_decisions():
    X, y = classes(3)
    gram, folds = rbf_kernel(X), np.arange(len(y)) % 3
    single, double = (
        cross_validate(g, y, Folds(folds), CS).decisions for g in (gram.astype(np.float32), gram)
    )
    np.testing.assert_allclose(single, double, atol=0.02)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("missing", [0, 1])
def test_a_class_missing_from_training_is_never_predicted(n_classes, missing):
    X, y = classes(n_classes)
    folds = np.where(y == missing, 0, np.arange(len(y)) % 3)
    result = cross_validate(rbf_kernel(X), y, Folds(folds), CS)
    assert np.isfinite(result.decisions).all()
    assert missing not in result.predictions[:, folds == 0]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_rows_never_held_out_are_trained_on(n_classes):
    X, y = classes(n_classes)
    gram, train = rbf_kernel(X), np.arange(len(y)) >= 60
    result = cross_validate(gram, y, Folds(np.where(train, NEVER_HELD_OUT, 0)), [1.0])
    model = SVC(kernel="precomputed", decision_function_shape="ovo")
    expected = reference_decisions(model, gram, y, train, np.ones(len(y)))
    np.testing.assert_allclose(result.decisions[0, :60], expected[:60], atol=0.01)


@pytest.mark.parametrize("scale", [0, 1e-300, 1e-30, 1e30, 1e300, 1e307, np.nan])
@pytest.mark.parametrize("kernel", [rbf_kernel, sigmoid_kernel, lambda X: -rbf_kernel(X)])
@pytest.mark.parametrize("n_classes, epsilon", [(2, None), (3, None), (3, 0.1)])
def test_ends_with_finite_decisions_on_any_matrix(scale, kernel, n_classes, epsilon):
    X, y = classes(n_classes, 90)
    result = cross_validate(
        scale * kernel(X), y, Folds(np.arange(90) % 3), CS, epsilon=epsilon, max_iter=2000
    )
    assert np.isfinite(result.decisions).all()
    assert not (np.isnan(scale) and result.converged.any())


@pytest.mark.parametrize("scale", [1e30, 1e300])
def test_a_huge_kernel_gives_the_hard_margin(scale):
    X, y = classes(2)
    gram, folds = rbf_kernel(X, gamma=1), np.arange(len(y)) % 3
    model = SVC(kernel="precomputed", C=1e9)
    expected = reference_decisions(model, gram, y, folds != 0, np.ones(len(y)))
    found = cross_validate(scale * gram, y, Folds(folds), [1.0]).decisions[0]
    np.testing.assert_allclose(found[folds == 0], expected[folds == 0], atol=0.02)


def test_the_cap_is_reported():
    X, y = classes(2)
    fit = fit_gram(rbf_kernel(X), y, 1.0, max_iter=5)
    assert not fit.converged and 0 < np.count_nonzero(fit.alphas) <= 10


def test_mismatched_input_is_refused():
    with pytest.raises(KdslError, match="3 x 3"):
        cross_validate(np.eye(2), np.array([0, 1, 0]), Folds(np.array([0, 1, 2])), CS)
    with pytest.raises(KdslError, match="count from 0"):
        fit_gram(np.eye(2), np.array([-1, 1]), 1.0)


def test_votes_and_scores():
    clear, cycle = [2.0, -0.5, -3.0], [1.0, -2.0, 3.0]
    assert vote(np.array([clear, cycle])).tolist() == [1, 0]
    assert class_scores(np.array([clear, cycle])).tolist() == [[-2, 2, -3], [-1, -3, -2]]
    assert class_scores(np.array([[0.5]])).tolist() == [[-0.5, 0.5]]


@pytest.mark.parametrize("is_forward", [False, True])
def test_a_forward_fold_is_predicted_from_the_earlier_ones_alone(is_forward):
    rng = np.random.default_rng(0)
    X, numbers = rng.normal(size=(80, 2)), rng.permutation(80) % 4
    gram, y, folds = rbf_kernel(X), X[:, 0] + rng.normal(size=80), Folds(numbers, is_forward)
    ridge = Ridge(gram.copy(), np.ones(80))
    coefficients = ridge.solve(y)[0]
    errors, variances = held_out_errors(ridge.precision(), coefficients, folds)
    decisions = cross_validate(gram, y > 0, folds, [1.0]).decisions[0, :, 0]
    for fold in range(4):
        train, held = numbers < fold if is_forward and fold else numbers != fold, numbers == fold
        svc = SVC(gamma=0.5).fit(X[train], y[train] > 0)
        np.testing.assert_allclose(decisions[held], svc.decision_function(X[held]), atol=0.01)
        wide = gram + 1e6 + np.eye(80)  # a free intercept
        cross = np.linalg.solve(wide[train][:, train], wide[train][:, held]).T
        np.testing.assert_allclose(errors[held], y[held] - cross @ y[train], atol=1e-4)
        np.testing.assert_allclose(
            variances[held], np.diag(wide[held][:, held] - cross @ wide[train][:, held]), atol=1e-4
        )
