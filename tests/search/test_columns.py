"""Every type of column, through the default search and the estimators with a given kernel."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.datasets import load_iris
from sklearn.svm import SVC

import kdsl


def noise(count, width=3, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(count, width))).add_prefix("n")


def held_out(model, X, y):
    cut = 3 * len(y) // 4
    return model.fit(X[:cut], y[:cut]).predict(X[cut:]), np.asarray(y[cut:])


def classifiers():
    return kdsl.EvolvedKernelClassifier(max_evaluations=20), kdsl.KernelSVC("rbf(0.1) on standard(x)", C=100)


@pytest.mark.parametrize("make", [pl.from_pandas, pa.Table.from_pandas, lambda f: f.rename(columns=len)])
def test_columns_are_matched_by_name_in_any_frame(make):
    X, y = load_iris(return_X_y=True)
    frame = pd.DataFrame(X, columns=["a", "bb", "ccc", "dddd"])
    for model in classifiers():
        assert model.fit(make(frame), y).score(make(frame.iloc[:, ::-1]), y) > 0.95


@pytest.mark.parametrize("levels", [[10, 20, 30], ["low", "mid", "top"]])
def test_every_route_gives_the_same_kernel_values(levels):
    frame = noise(120).assign(grade=pd.Categorical(np.resize(levels, 120)))
    y = frame.grade == levels[1]
    model = kdsl.EvolvedKernelClassifier(max_evaluations=10).fit(frame, y)
    pasted = kdsl.compile(str(model.kernel_))
    for other in (kdsl.KernelSVC(model.kernel_, model.C_), SVC(kernel=pasted, C=model.C_)):
        found = other.fit(frame, y).decision_function(frame)
        np.testing.assert_allclose(found, model.decision_function(frame), atol=0.01)
    largest = np.linalg.eigvalsh(pasted(frame))[-1]
    assert kdsl.check(pasted, frame).empirical.largest_eigenvalue == pytest.approx(largest)
    assert model.score(frame, y) == 1


@pytest.mark.parametrize("dtype", [bool, "boolean", object])
def test_truth_values_are_one_however_spelt(dtype):
    frame = noise(80).assign(flag=np.arange(80) % 2 == 0)
    for model in classifiers():
        model.fit(frame, frame.flag.astype(dtype))
        said = model.predict(frame.assign(flag=frame.flag.map({True: "TRUE", False: "false"})))
        assert said.dtype == bool and (said == frame.flag).all()


def test_a_new_level_warns():
    frame = noise(40).assign(town=["a", "b"] * 20)
    for model in classifiers():
        with pytest.warns(kdsl.KdslWarning, match="`town`.*`c`"):
            model.fit(frame, frame.town).predict(frame.assign(town="c"))


def test_a_hundred_towns_stay_apart():
    towns = np.arange(600) % 100
    frame, y = (
        noise(600).assign(town=[f"town {n}" for n in towns]),
        np.random.default_rng(0).random(100)[towns] < 0.5,
    )
    model = kdsl.EvolvedKernelClassifier()
    assert np.equal(*held_out(model, frame, y)).all() and "town 7" not in model.kernel_.formula


def test_refitting_learns_the_levels_of_the_new_rows():
    towns = np.arange(240) // 6
    frame, y = pd.DataFrame({"town": [f"t{n}" for n in towns]}), towns % 2
    model = kdsl.EvolvedKernelClassifier(max_evaluations=5).fit(frame[:120], y[:120])
    formula = model.kernel_.formula
    assert model.refit(frame, y).score(frame, y) == 1 and model.kernel_.formula == formula


@pytest.mark.parametrize("filled", [1.0, np.arange(200.0)], ids=["one value", "many values"])
def test_that_a_cell_is_empty_can_decide(filled):
    y = np.random.default_rng(0).random(200) < 0.5
    frame = noise(200).assign(ticked=np.where(y, filled, np.nan))
    for model in classifiers():
        assert np.equal(*held_out(model, frame, y)).all()


def test_a_trend_in_dates_holds_on_the_days_between():
    rng = np.random.default_rng(0)
    days = rng.permutation(np.repeat(np.arange(0, 300, 2), 2))

    def table(days):
        return pd.DataFrame({"date": (np.datetime64("2023-01-01") + days).astype(str)})

    model = kdsl.EvolvedKernelRegressor().fit(table(days), 100 + days / 2 + rng.normal(size=300))
    assert np.std(model.predict(table(days + 1)) - (100 + (days + 1) / 2)) < 0.5


@pytest.mark.parametrize("period", [1, 7, 365.25], ids=["day", "week", "year"])
def test_the_time_of_day_week_and_year_is_within_reach(period):
    rng = np.random.default_rng(0)
    days = rng.uniform(0, 1500, 400)
    frame = noise(400, 2).assign(when=pd.to_datetime(19_000 + days, unit="D"))
    said, truth = held_out(
        kdsl.EvolvedKernelRegressor(), frame, np.sin(2 * np.pi * days / period) + rng.normal(0, 0.1, 400)
    )
    assert np.std(said - truth) < 0.15


@pytest.mark.parametrize("method", ["auto", "rbf", "gp", "ktree", "infoboost"])
def test_every_method_gives_a_short_formula_for_the_raw_table(method):
    frame = noise(120, 40).add_suffix(" with a long name").assign(town=[f"t{n % 50}" for n in range(120)])
    frame.iloc[::7, 0], y = np.nan, frame.iloc[:, 1] + frame.iloc[:, 2] > 0
    settings = {"auto": {}, "rbf": {}, "gp": {"population": 9, "gate_mutation": 0.3}}.get(
        method, {"population": 9}
    )
    model = kdsl.EvolvedKernelClassifier(method, max_evaluations=30, settings=settings).fit(frame, y)
    formula = model.kernel_.formula
    assert len(formula) < 300 and (method == "auto" or formula.endswith(" on standard(x)"))
    assert np.isfinite(kdsl.compile(formula).fitted(frame[:50])(frame[:50])).all()
    if method not in ("auto", "infoboost"):  # These are no plain SVMs.
        machine = kdsl.KernelSVC(str(model.kernel_), model.C_).fit(frame, y)
        np.testing.assert_allclose(
            machine.decision_function(frame), model.decision_function(frame), atol=1e-6
        )


def test_a_found_kernel_starts_a_search_on_other_rows_and_columns():
    frame = noise(300, 12).add_suffix(" with a long name")
    y = np.sin(frame.iloc[:, :9] @ np.geomspace(1, 0.1, 9))
    first = kdsl.EvolvedKernelRegressor(max_evaluations=4).fit(frame[:150], y[:150]).kernel_
    assert first.program.weights
    other = frame.iloc[150:, ::-1].assign(extra="a")
    model = kdsl.EvolvedKernelRegressor(start=[first, first.formula], max_evaluations=8).fit(other, y[150:])
    assert kdsl.compile(str(model.kernel_)) == model.kernel_ and model.score(other, y[150:]) > 0.5
