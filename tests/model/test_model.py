import copy
import dataclasses
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.metrics import r2_score

import kdsl
from kdsl import KdslError
from kdsl.io.records import read_record
from kdsl.model.model import model_from

X, y = load_iris(return_X_y=True)
TABLE = pd.DataFrame({"a": np.where(y + X[:, 0] > 9, np.nan, X[:, 2]), "c d": X[:, 3], "kind": [*"uvw"] * 50})


def model_of(rows, targets=y, kind=kdsl.EvolvedKernelClassifier):
    return kind(max_evaluations=4).fit(rows, targets)


def test_a_saved_model_is_whole_and_frozen(tmp_path):
    (estimator := model_of(TABLE, X[:, 0], kdsl.EvolvedKernelRegressor)).save(tmp_path / "m")
    model = kdsl.load_model(tmp_path / "m")
    assert isinstance(model, kdsl.Model) and model.remarks() == estimator.remarks()
    for name in ("sentences", "importances", "loss_name", "front"):
        assert getattr(model.outcome_, name) == getattr(estimator.outcome_, name) and getattr(
            model.outcome_, name
        )
    assert model.score(TABLE, X[:, 0]) == pytest.approx(r2_score(X[:, 0], estimator.predict(TABLE)))
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.best = 1


def test_a_model_loads_and_predicts_alone(tmp_path):
    model_of(TABLE).save(tmp_path / "m")
    TABLE.to_csv(tmp_path / "rows.csv", index=False)
    code = """
import sys, kdsl, kdsl.cli.predict, kdsl.cli.options
print(kdsl.load_model("m").predict([[1.4, 0.2, "u"], [None, 2.3, "v"]]))
kdsl.cli.predict.run("m", kdsl.cli.options.DataOptions("rows.csv"), False, None, [], None, False)
print([name for name in sys.modules if name.startswith(("sklearn", "kdsl.search", "kdsl.svm", "sympy"))])
"""
    lines = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).splitlines()
    assert (lines[0], len(lines), lines[-1]) == ("[0 2]", 152, "[]")


def test_a_gap_where_training_had_none_is_the_median():
    model = kdsl.EvolvedKernelClassifier(start="rbf(1)", max_evaluations=2).fit(X, y)
    gappy, filled = X.copy(), X.copy()
    gappy[:, 2], filled[:, 2] = np.nan, np.median(X[:, 2])
    np.testing.assert_array_equal(model.decision_function(gappy), model.decision_function(filled))
    assert np.isnan(gappy[:, 2]).all()


def test_vast_sparse_rows_are_cut_to_the_columns_in_use(tmp_path):
    rows = sparse.csr_array(
        (X.ravel(), np.tile([3, 9, 2**31, 2**40], 150), np.arange(0, 601, 4)), (150, 2**41)
    )
    model_of(rows).save(tmp_path / "m")
    assert kdsl.load_model(tmp_path / "m").score(rows, y) > 0.9


def test_gaps_in_wide_sparse_rows_are_zeros():
    rows = sparse.hstack([sparse.csr_array(np.where(X > 7, np.nan, X)), sparse.csr_array((150, 2000))], "csr")
    model = model_of(rows)
    zeroed = rows.copy()
    zeroed.data = np.nan_to_num(zeroed.data)
    np.testing.assert_allclose(model.kernel_(rows), model.kernel_(zeroed))
    np.testing.assert_allclose(model.decision_function(rows), model.decision_function(zeroed))


def paths(record, above=()):
    for name, value in enumerate(record) if isinstance(record, list) else record.items():
        yield (*above, name)
        if isinstance(value, dict) or (isinstance(value, list) and value and isinstance(value[0], dict)):
            yield from paths(value, (*above, name))


def damaged(value):
    yield from (None, "rbf(", -1, 10**30, np.nan, [], [[1]], {}, np.zeros(1))
    if isinstance(value, np.ndarray):
        yield from (value[1:], value[::-1], value + 1000, -value, value.astype(np.float32), value[None])
    if isinstance(value, list):
        yield from (value[1:], value[:1] * len(value), [*value, None])


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_record_is_refused_or_still_a_model(tmp_path):
    model_of(TABLE).save(tmp_path / "m")
    record, refused = dict(read_record(tmp_path / "m", "model")), set()
    for path in paths(record):
        edited = parent = copy.deepcopy(record)
        for name in path[:-1]:
            parent = parent[name]
        for value in damaged(parent[path[-1]]):
            parent[path[-1]] = value
            try:
                assert model_from(edited).predict(TABLE).shape == (150,)
            except KdslError:
                refused.add(path)
    assert set(paths(record)) - refused == {("training", "epsilon")}


def test_a_later_gap_goes_to_a_kernel_that_takes_it():
    X = np.arange(20.0)[:, None]
    model = kdsl.EvolvedKernelRegressor(
        start="rbf(0.01) on filled(x) + linear() on missing(x[0])", max_evaluations=2
    )
    intake = model.fit(X, X[:, 0]).model_.intake
    assert np.isnan(intake.table([[np.nan]]).values).all()


def test_truth_labels_are_scored_however_they_are_spelt():
    X = np.arange(20.0)[:, None]
    model = kdsl.EvolvedKernelClassifier("rbf").fit(X, X[:, 0] > 9).model_
    assert model.score(X, np.where(X[:, 0] > 9, "TRUE", "false")) == 1
