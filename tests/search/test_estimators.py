import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from problems import rings, wave
from scipy import sparse
from sklearn import metrics
from sklearn.utils.estimator_checks import check_estimator

import kdsl
from kdsl.model.metrics import METRICS, Judged

QUICK = {"max_evaluations": 40, "settings": {"population": 20}}


@pytest.mark.parametrize("kind", [kdsl.EvolvedKernelClassifier, kdsl.EvolvedKernelRegressor])
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(kind):
    excused = {
        f"check_sample_weight_equivalence_on_{form}_data": "SVC fails it too" for form in ("dense", "sparse")
    }
    results = check_estimator(kind(max_evaluations=12), expected_failed_checks=excused, on_fail=None)
    assert [(item["check_name"], item["exception"]) for item in results if item["status"] == "failed"] == []


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (kdsl.EvolvedKernelClassifier("gp", class_weight={0: 3}, **QUICK), rings(classes=3)),
        (kdsl.EvolvedKernelClassifier("infoboost", settings={"rounds": 3, "generations": 2}), rings()),
        (kdsl.EvolvedKernelRegressor("ktree", **QUICK), wave()),
        (kdsl.EvolvedKernelRegressor(max_evaluations=10), wave()),
    ],
)
def test_a_saved_model_predicts_alike_and_holds_no_pickle(model, data, tmp_path):
    X, y = data
    model.fit(X, y).save(tmp_path / "m")
    for loaded in (kdsl.load_model(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
        for name in ("kernel_", "C_", "front_", "members_", "n_evaluations_"):
            assert getattr(loaded, name) == getattr(model, name)
    kdsl.load_model(tmp_path / "m").save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "m").read_bytes()
    assert all(
        name.endswith(".json") or name.startswith("arrays/")
        for name in zipfile.ZipFile(tmp_path / "m").namelist()
    )


def messy_table(count, seed):
    rng = np.random.default_rng(seed)
    colour, size = rng.choice(["red", "green", "blue"], count), rng.normal(size=count)
    table = pd.DataFrame(
        {'<b>a"b': colour, "max rate": np.where(rng.random(count) < 0.05, np.nan, size), "on": 7}
    )
    return table, np.where((colour == "green") ^ (size > 0), "yes", "no")


@pytest.mark.parametrize("method", ["auto", "rbf"])
def test_a_table_with_categories_gaps_and_odd_names(method):
    model = kdsl.EvolvedKernelClassifier(method, max_evaluations=30).fit(*messy_table(150, 0))
    table, truth = messy_table(200, 1)
    assert model.score(table.iloc[:, ::-1], truth) > 0.9
    assert kdsl.compile(str(model.kernel_)) == model.kernel_
    assert model.predict(table.assign(**{'<b>a"b': "mauve"})).shape == (200,)


@pytest.mark.parametrize("method", ["gp", "ktree", "rbf"])
def test_wide_sparse_rows(method):
    X, y = sparse.random_array((100, 5000), density=0.01, rng=0).tolil(), np.arange(100) % 2
    X[:, 7] = 3 * y[:, None]
    options = {} if method == "rbf" else QUICK
    assert (
        kdsl.EvolvedKernelClassifier(method, **options)
        .fit(X.tocsr()[:70], y[:70])
        .score(X.tocsr()[70:], y[70:])
        > 0.9
    )


def test_rows_of_weight_zero_are_left_out_and_groups_stay_together():
    X, y = rings()
    weighted = kdsl.EvolvedKernelClassifier("gp", **QUICK).fit(X, y, np.arange(120) < 80)
    assert weighted.kernel_ == kdsl.EvolvedKernelClassifier("gp", **QUICK).fit(X[:80], y[:80]).kernel_
    rng = np.random.default_rng(0)
    noise, copies = (
        np.repeat(rng.integers(2, size=120), 4),
        np.repeat(X, 4, axis=0) + rng.normal(0, 1e-3, (480, 3)),
    )
    leaky, honest = (
        kdsl.EvolvedKernelClassifier("rbf", time=None).fit(copies, noise, groups=g)
        for g in (None, np.arange(480) // 4)
    )
    assert leaky.front_[0].loss < 0.2 < 0.3 < honest.front_[0].loss


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "ktre"}, "did you mean `ktree`"),
        ({"method": "gp", "settings": {"populaton": 5}}, "did you mean `population`"),
        ({"method": "gp", "settings": {"population": "many"}}, "a whole number"),
        ({"method": "gp", "settings": {"population": 1}}, "at least 2"),
        ({"method": "gp", "settings": {"crossover": 0.9}}, "more than 1"),
        ({"method": "gp", "start": "rbf(1)"}, "need `auto`"),
        ({"start": "x[0] - z[0]"}, "not symmetric"),
        ({"metric": "rmse"}, "accuracy, balanced_accuracy"),
        ({"max_evaluations": 0}, "from 1"),
        ({"max_time": -1}, "above 0"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(kdsl.KdslError, match=message):
        kdsl.EvolvedKernelClassifier(**options).fit(*rings())


@pytest.mark.parametrize("verbose", [False, True])
def test_quiet_unless_asked(verbose, capsys):
    kdsl.EvolvedKernelClassifier("gp", verbose=verbose, **QUICK).fit(*rings())
    out, err = capsys.readouterr()
    assert out == "" and (err.startswith("generation 1, ") if verbose else err == "")


def test_metrics_are_scikit_learns():
    rng = np.random.default_rng(0)
    y, weights = (rng.random(200) < 0.3).astype(int), rng.random(200)
    decisions = np.round(y + rng.normal(size=200), 1) - 0.55
    three = rng.integers(3, size=(2, 200))
    binary, many = (
        Judged(y, (decisions > 0) * 1, decisions[:, None], weights),
        Judged(*three, three[0], weights),
    )
    for name, rows, expected in [
        ("accuracy", many, metrics.accuracy_score(*three, sample_weight=weights)),
        ("balanced_accuracy", many, metrics.balanced_accuracy_score(*three, sample_weight=weights)),
        ("f1", many, metrics.f1_score(*three, average="macro", sample_weight=weights)),
        ("f1", binary, metrics.f1_score(y, decisions > 0, sample_weight=weights)),
        ("auc", binary, metrics.roc_auc_score(y, decisions, sample_weight=weights)),
        ("rmse", many, metrics.root_mean_squared_error(*three, sample_weight=weights)),
        ("mae", many, metrics.mean_absolute_error(*three, sample_weight=weights)),
    ]:
        assert METRICS[name].score(METRICS[name].loss(rows)) == pytest.approx(expected)
