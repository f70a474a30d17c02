"""The default search, through the estimators."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_wine, make_friedman1
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import kdsl
from kdsl import EvolvedKernelClassifier as Classifier
from kdsl import EvolvedKernelRegressor as Regressor
from kdsl.language.syntax import Number

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(60, 3))
SIGNS = (ROWS[:, 0] > 0).astype(int)


def drawn(label, rows, width, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (rows + 1000, width))
    y = label(X)
    return X[:rows], X[rows:], y[:rows], y[rows:]


def disc(X):
    return (X[:, :2] ** 2).sum(axis=1) > 0.6


def test_the_checkerboard_is_solved_by_a_wave():
    X, unseen, y, truth = drawn(lambda X: np.floor(2 * X).sum(axis=1) % 2, 250, 2)
    model = Classifier().fit(X, y)
    assert model.score(unseen, truth) >= 0.95
    assert "period" in model.outcome_.sentences[0]


@pytest.mark.parametrize(
    ("label", "columns"),
    [
        (lambda X: X[:, 3] * X[:, 7] * X[:, 11] > 0, {3, 7, 11}),
        (lambda X: (X[:, [2, 4, 6, 8]] ** 2).sum(axis=1) > 1.3, {2, 4, 6, 8}),
    ],
)
def test_hidden_columns_are_found_and_named(label, columns):
    X, unseen, y, truth = drawn(label, 400, 20)
    model = Classifier().fit(pd.DataFrame(X).add_prefix("c"), y)
    assert model.score(unseen, truth) >= 0.88
    assert set(np.flatnonzero(np.array(model.outcome_.importances) > 0.02)) == columns
    assert set(map(int, re.findall(r"\bc(\d+)", " ".join(model.outcome_.sentences)))) == columns


def test_shuffled_labels_are_reported_as_chance():
    X, _, y, _ = drawn(lambda X: np.arange(len(X)) % 2, 200, 10)
    assert "chance" in Classifier().fit(X, y).outcome_.sentences[-1]


def test_regression_beats_a_grid_searched_rbf():
    X, unseen, y, truth = train_test_split(
        *make_friedman1(800, noise=0.5, random_state=0), train_size=200, shuffle=False
    )
    grid = GridSearchCV(SVR(), {"C": [10, 100, 1000], "gamma": [0.003, 0.03, 0.3]})
    rival, model = make_pipeline(StandardScaler(), grid).fit(X, y), Regressor().fit(X, y)
    assert 1 - model.score(unseen, truth) < (1 - rival.score(unseen, truth)) / 4
    assert sum(model.outcome_.importances[:5]) > 0.99
    assert model.epsilon_ is None


def test_a_season_is_carried_beyond_the_training_rows():
    t = np.random.default_rng(0).uniform(0, 12, 400)
    y = np.sin(2 * np.pi * t / 0.7) + 0.05 * np.random.default_rng(1).normal(size=400)
    assert Regressor().fit(t[t < 10, None], y[t < 10]).score(t[t > 10, None], y[t > 10]) > 0.9


def test_the_result_is_readable_proved_and_the_model_itself():
    X, unseen, y, _ = train_test_split(*load_wine(return_X_y=True, as_frame=True), random_state=0)
    model = Classifier().fit(X, y)
    text, body = str(model.kernel_), model.kernel_.program.body
    assert kdsl.check(text).psd is True
    assert all(float(f"{node.value:.3g}") == node.value for node in body.walk() if isinstance(node, Number))
    assert str(body).count(" + ") + 1 == len(model.outcome_.sentences) <= 4
    pasted = SVC(kernel=kdsl.compile(text), C=model.C_).fit(X.to_numpy(), y)
    assert (pasted.predict(unseen.to_numpy()) != model.predict(unseen)).sum() <= 1
    sizes, losses, kernels = zip(*model.front_, strict=True)
    assert kernels[-1] == model.kernel_.program
    assert (np.diff(sizes) > 0).all() and (np.diff(losses) < 0).all()


@pytest.mark.parametrize("estimator", [Classifier, Regressor])
def test_workers_and_checkpoints_do_not_change_the_result(estimator, tmp_path):
    X, _, y, _ = drawn(disc, 80, 4)
    alone = estimator(n_jobs=1, max_evaluations=90).fit(X, 1 * y)
    estimator(n_jobs=2, max_evaluations=20, checkpoint=tmp_path / "c").fit(X, 1 * y)
    resumed = estimator(n_jobs=2, max_evaluations=90, checkpoint=tmp_path / "c").fit(X, 1 * y)
    assert (str(resumed.kernel_), resumed.C_) == (str(alone.kernel_), alone.C_)
    assert (resumed.n_evaluations_, resumed.n_resumed_) == (90, 20)


def test_one_evaluation_gives_the_tuned_rbf():
    X, unseen, y, truth = drawn(disc, 150, 2)
    model = Classifier(max_evaluations=1).fit(X, y)
    assert str(model.kernel_.program.body).startswith("rbf(") and model.score(unseen, truth) > 0.9


@pytest.mark.parametrize("estimator", [Classifier, Regressor])
def test_a_start_kernel_has_its_params_tuned(estimator):
    def target(X):
        wave = np.sin(9 * X.sum(axis=1))
        return wave > 0 if estimator is Classifier else wave

    X, unseen, y, truth = drawn(target, 150, 6)
    model = estimator(start="param g = 0.001 in [0.0001, 100]\nrbf(g) on sum(x)").fit(X, y)
    assert 0.5 < model.kernel_.get_params()["g"] <= 100
    assert model.score(unseen, truth) > 0.85


def test_a_start_kernel_that_is_unproved_or_unfit_is_reported():
    with pytest.warns(kdsl.KdslWarning) as notes:
        model = Classifier(start="sigmoid(1, -1)").fit(ROWS, SIGNS)
    assert any("left out" in str(note.message) for note in notes)
    assert "sigmoid" not in str(model.kernel_)
    with pytest.raises(kdsl.KdslError, match="7"):
        Classifier(start="rbf(1) on x[7]").fit(ROWS, SIGNS)


def test_the_metric_decides_what_is_learnt():
    noise = np.random.default_rng(1).normal(size=1300)
    X, unseen, y, truth = drawn(lambda X: X[:, 0] + 0.7 * noise > 1.3, 300, 2)
    plain, balanced, ranking = (Classifier(metric=m).fit(X, y) for m in (None, "balanced_accuracy", "auc"))
    assert balanced_accuracy_score(truth, plain.predict(unseen)) < 0.62
    assert balanced_accuracy_score(truth, balanced.predict(unseen)) > 0.7
    assert roc_auc_score(truth, ranking.decision_function(unseen)) > roc_auc_score(truth, unseen[:, 0]) - 0.05


@pytest.mark.parametrize("estimator", [Classifier, Regressor])
def test_groups_keep_copies_of_a_row_from_vouching_for_each_other(estimator):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    X, y = rng.normal(size=(40, 4))[groups] + 0.01 * rng.normal(size=(200, 4)), groups % 2
    assert "chance" not in estimator(time=None).fit(X, y).outcome_.sentences[-1]
    assert "chance" in estimator().fit(X, y, groups=groups).outcome_.sentences[-1]


def test_categories_are_not_taken_as_ordered():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"kind": rng.choice(list("abcdef"), 300), "size": rng.normal(size=300)})
    y = table.kind.isin(["a", "c", "f"]) ^ (table["size"] > 0)
    model = Classifier().fit(table[:200], y[:200])
    assert 'levels ["a", "b", "c", "d", "e", "f"]' in str(model.kernel_)
    assert model.score(table[200:], y[200:]) > 0.93


def test_a_starts_literal_constants_are_tuned_and_its_fate_is_told():
    X, unseen, y, truth = drawn(lambda X: np.sin(9 * X.sum(axis=1)) > 0, 150, 6)
    model = Classifier(start=["rbf(0.001) on sum(x)", "linear() on x[0]"]).fit(X, y)
    good, poor = model.outcome_.starts
    assert model.score(unseen, truth) > 0.85 and good.loss < poor.loss / 2
    assert "beaten" in poor.fate and "beaten" not in good.fate


@pytest.mark.parametrize(
    "start",
    [
        "rbf() on sum(x)",
        "def k(g=0.001) = exp(-g * sqdist(x, z))\nk() on sum(x)",
        "def k() = exp(-0.001 * sqdist(x, z))\nk() on sum(x)",
        "rbf(0.01) on (1 * sum(x)) * 1 + 0 * linear() on x[0]",
    ],
)
def test_a_starts_constants_are_tuned_wherever_they_stand(start):
    X, unseen, y, truth = drawn(lambda X: np.sin(7 * X.sum(axis=1)), 150, 5)
    model = Regressor(start=start, max_evaluations=3).fit(X, y)
    assert model.score(unseen, truth) > 0.9 and "won" in model.outcome_.starts[0].fate
    assert len(model.kernel_.program.params) == 1


def test_a_start_is_edited_like_any_parent():
    X, unseen, y, truth = drawn(lambda X: np.sin(7 * X.sum(axis=1)) + 2 * np.sin(4 * X[:, 0]), 150, 5)
    model = Regressor(start="rbf(10) on sum(x)", settings={"without": "derive"}).fit(X, y)
    assert model.score(unseen, truth) > 0.95 and "parent" in model.outcome_.starts[0].fate
    assert "sum(x)" in model.kernel_.formula and " + " in model.kernel_.formula


@pytest.mark.parametrize("seed", range(4))
def test_an_exact_sum_gets_the_plain_linear_kernel(seed):
    table = pd.DataFrame(np.random.default_rng(seed).normal(size=(150, 4)), columns=list("abcd"))
    assert Regressor().fit(table, table.a + table.b).kernel_.formula == 'linear() on standard(x["a", "b"])'


def test_a_skewed_target_is_no_luck_and_survives_a_later_zero():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = np.exp(3 + 1.5 * X[:, 0] + X[:, 1] + 0.2 * rng.normal(size=200))
    model = Regressor().fit(X, y)
    assert model.model_.warp.power == 0 and "chance" not in model.outcome_.sentences[-1]
    far = np.array([[3.0, 3, 0], [-4, -4, 0]])
    (low, high), said = model.predict_interval(far).T, model.predict(far)
    assert (low > 0).all() and (low <= said).all() and (said <= high).all() and said[0] > 1.5 * y.max()
    assert model.refit(X, np.append(y[:-1], 0)).score(X[:-1], y[:-1]) > 0.8


def test_each_entry_of_the_front_works_with_the_models_C():
    X, unseen, y, truth = drawn(
        lambda X: np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * np.sin(99 * X[:, 3]), 150, 4
    )
    model = Regressor(settings={"without": "warp"}).fit(X, y)
    assert len(model.front_) > 1
    for _, loss, kernel in model.front_:
        assert 1 - kdsl.KernelRidgeRegressor(kernel, model.C_).fit(X, y).score(unseen, truth) < 2 * loss


def test_a_budget_finds_a_planted_formula():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(1, 4, (700, 5)), columns=["water", "cement", "a", "b", "c"])
    y = (
        np.sin(3 * table.water / table.cement)
        + (table.a - 2.5) * np.sin(8 * table.b)
        + rng.normal(0, 0.05, 700)
    )
    model = Regressor(max_evaluations=120).fit(table[:200], y[:200])
    formula = model.kernel_.formula
    assert re.search(r"x\.(water / x\.cement|cement / x\.water)", formula) and "periodic" in formula
    assert np.std(model.predict(table[200:]) - y[200:]) < 0.08


def test_a_results_constants_are_params_that_a_gaussian_process_tunes_again():
    X, _, y, _ = drawn(lambda X: np.sin(4 * X[:, 0]) + X[:, 1], 80, 2)
    kernel = Regressor(max_evaluations=3).fit(X, y).kernel_
    start = kernel.clone_with_theta(kernel.theta + 1)
    process = GaussianProcessRegressor(start, alpha=1e-3).fit(X, y)
    assert len(kernel.theta) and process.log_marginal_likelihood_value_ > process.log_marginal_likelihood(
        start.theta
    )


@pytest.mark.parametrize("estimator", [Classifier, Regressor])
def test_the_columns_can_be_limited(estimator):
    def target(X):
        total = X @ [0.2, 3, 0.2, 0.2, 2, 0.2]
        return total > 0 if estimator is Classifier else total

    X, unseen, y, truth = drawn(target, 150, 6)
    model = estimator(max_columns=2, start="rbf(0.1)").fit(X, y)
    blanked = unseen * [0, 1, 0, 0, 1, 0]
    for kernel in (model.kernel_, *(kdsl.compile(entry.kernel) for entry in model.front_)):
        changed = [at for at in range(6) if not np.allclose(kernel(X * (np.arange(6) != at)), kernel(X))]
        assert len(changed) <= 2
    assert model.score(blanked, truth) > 0.9


@pytest.mark.parametrize("form", ["300", "301", "2000", "sparse"])
def test_wide_data_has_its_columns_selected_and_named(form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1400, 5000 if form == "sparse" else int(form)))
    if form == "sparse":
        X *= (rng.random(X.shape) < 0.01) | np.isin(np.arange(5000), [7, 77, 277])
    y, X = X[:, [7, 77, 277]].sum(axis=1) > 0, sparse.csr_array(X) if form == "sparse" else X
    model = Classifier().fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.95
    assert np.flatnonzero(np.array(model.outcome_.importances) > 0.02).tolist() == [7, 77, 277]


def awkward(name, seed):
    """Rows and targets; another seed draws unseen rows of the same kind."""
    rng = np.random.default_rng(seed)
    signs = rng.permutation(60) % 2
    rows = rng.normal(size=(60, 3)) + np.outer(signs, [10, 0, 0])
    if name == "sparse":
        return sparse.hstack([sparse.random(60, 20_000, 0.001, rng=seed), 3 * signs[:, None]], "csr"), signs
    return {
        "two rows": ([[0.0], [10.0]] + 0.1 * rows[:2, 1:2], [0, 1]),
        "huge": (rows * 1e300, signs),
        "offset": (rows + 1e12, signs),
        "a class of one": (rows, np.append(signs[:-1], signs[-1] if seed else 2)),
        "many classes": (np.arange(80)[:, None] // 2 + rng.normal(0, 0.01, (80, 1)), np.arange(80) // 2),
        "wide": (np.column_stack([rng.normal(size=(60, 400)), signs]), signs),
    }[name]


@pytest.mark.parametrize("estimator", [Classifier, Regressor])
@pytest.mark.parametrize(
    "name", ["two rows", "huge", "offset", "a class of one", "many classes", "wide", "sparse"]
)
def test_awkward_data(name, estimator):
    model = estimator().fit(*awkward(name, 0))
    assert kdsl.check(model.kernel_).psd is True
    assert model.score(*awkward(name, 1)) > 0.85


@pytest.mark.parametrize("kinds", [1, 3])
def test_rows_that_are_all_alike_get_their_mean_and_their_majority(kinds):
    X, shares = np.repeat(ROWS[:kinds], 40, axis=0), np.array([0.8, 0.1, 0.9])[:kinds]
    y = 1 * (np.arange(40) < 40 * shares[:, None]).ravel()
    assert Regressor().fit(X, y).predict(ROWS[:kinds]) == pytest.approx(shares, abs=0.05)
    model = Classifier().fit(X, y)
    assert model.predict_proba(ROWS[:kinds])[:, 1] == pytest.approx(shares, abs=0.08)
    assert (model.predict(ROWS[:kinds]) == (shares > 0.5)).all()


def test_an_unknown_ingredient_is_refused():
    with pytest.raises(kdsl.KdslError, match="weigh"):
        Classifier(settings={"without": "weights"}).fit(ROWS, SIGNS)
