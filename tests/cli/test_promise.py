"""The score that is printed is the one that new rows give."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score, log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kdsl
from kdsl.io.data import Data, Schema
from kdsl.model.metrics import METRICS
from kdsl.scoring.assessment import RIVALS, Assessment
from kdsl.scoring.plan import on_other_rows, planned, splitter_for
from kdsl.scoring.procedure import assessed
from kdsl.scoring.rivals import Entrant
from kdsl.search import baselines
from kdsl.splits.splitter import Splitter
from kdsl.svm import training
from kdsl.table.reading import as_table

QUICK = "--max-evaluations", 8


def noise(rows, width=5, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, width)), columns=list("abcde")[:width])


def coins(rows, share=0.5):
    return np.random.default_rng(1).random(rows) < share


@pytest.fixture
def evolve(run):
    def evolve(table, *options):
        table.to_csv("rows.csv", index=False)
        result = run("evolve", "rows.csv", "-o", "out", "--force", "--json", *options)
        return json.loads(result.out) | {"err": result.err, "model": kdsl.load_model("out/model.kdsl")}

    return evolve


def rmse(model, rows):
    return np.sqrt(np.mean((model.predict(rows.drop(columns="target")) - rows.target) ** 2))


@pytest.mark.parametrize("oversampled", [False, True])
def test_copies_do_not_vouch_for_each_other(evolve, oversampled):
    table = noise(400).assign(target=coins(400, 0.2 if oversampled else 0.5))
    more = [table[table.target]] * 3 if oversampled else [table]
    found = evolve(pd.concat([table, *more]).sample(frac=1, random_state=0), *QUICK)
    assert found["score"] < 0.62 and found["verdict"] == "chance" and "copies" in found["split"]


@pytest.mark.parametrize("copied", [150, 8])
def test_copies_leave_a_regression_as_it_is(copied):
    X = noise(150)
    y, rows = np.sin(2 * X.a) + noise(150, seed=1).a / 2, np.r_[:150, :copied]
    plain, doubled = (
        kdsl.EvolvedKernelRegressor(max_evaluations=6).fit(X.iloc[r], y[r]) for r in (rows[:150], rows)
    )
    np.testing.assert_allclose(doubled.predict(noise(20, seed=2)), plain.predict(noise(20, seed=2)))
    assert f"Copies of other rows ({copied})" in " ".join(doubled.remarks())


@pytest.mark.parametrize(
    "time", [pd.date_range("2000-01-01", periods=144, freq="MS"), 2000 + np.arange(144) / 12, np.arange(144)]
)
def test_a_series_is_scored_by_forecasts_and_its_trend_goes_on(evolve, time):
    steps = np.arange(144)
    level = (100 + 2 * steps) * (1 + 0.2 * np.sin(np.pi * steps / 6) + 0.1 * (steps % 12 == 11))
    table = pd.DataFrame({"time": time, "target": level + 3 * noise(144).a})
    found = evolve(table[:120])
    later = rmse(found["model"], table[120:])
    assert "last" in found["scored_on"] and "`time` is the time" in found["split"]
    assert (
        later < 12 and abs(later - found["score"]) < 2 * found["score_error"] and found["verdict"] == "better"
    )


def test_a_trend_goes_on_beside_other_columns(evolve):
    table = noise(500, 3).assign(day=pd.date_range("2020-01-01", periods=500))
    table["target"] = np.arange(500) / 25 + 2 * np.sin(2 * table.a) + 0.3 * noise(500, seed=1).a
    assert rmse(evolve(table[:280], "--cv", 2)["model"], table[280:400]) < 0.8
    assert "random" in evolve(table[:400], "--time", "none", "--method", "rbf")["split"]


def test_unrelated_walks_are_no_win(evolve):
    excesses = []
    for seed in range(5):
        table = noise(300, seed=seed).cumsum().rename(columns={"e": "target"})
        found = evolve(table[:240], "--method", "rbf")
        assert "Neighbouring" in found["split"]
        excesses.append((rmse(found["model"], table[240:]) - found["score"]) / found["score_error"])
    assert sorted(excesses)[-2] < 2 and abs(np.median(excesses)) < 1
    assert evolve(table, "--method", "rbf", "--time", "none")["score"] < found["score"] / 2


def test_a_rare_class_is_scored_by_cross_validation(evolve):
    table = noise(120, 3).assign(target=np.arange(120) % 30 == 0)
    table.loc[table.target, "a"] += 8
    found = evolve(table, "--metric", "auc", *QUICK)
    assert found["score"] > 0.97 and found["score_error"] > 0 and "nested folds" in found["scored_on"]


@pytest.mark.parametrize(
    "serial",
    [
        np.arange(300),
        5001 + np.arange(300),
        900 - np.arange(400)[np.arange(400) % 4 > 0],
        10 * np.arange(300),
        1701 + np.arange(300),
        np.r_[:7, np.nan, 8:300],
    ],
)
@pytest.mark.parametrize("rows", [np.arange(300), np.random.default_rng(0).permutation(np.r_[:300, :150])])
def test_a_serial_number_is_left_out(tmp_path, serial, rows):
    table = noise(300).assign(c=serial, target=np.arange(300) // 150)
    table.iloc[rows].to_csv(tmp_path / "t.csv", index=False)
    with pytest.warns(kdsl.KdslWarning, match=r"left out `c` \(an id\)"):
        assert kdsl.load_data(tmp_path / "t.csv").feature_names == tuple("abde")


def test_the_saved_model_is_of_the_kind_that_was_scored(evolve, monkeypatch):
    monkeypatch.setitem(training.MOST_EXACT_ROWS, "square", 350)
    table = noise(400).assign(target=lambda t: np.sin(2 * t.a) * t.b)
    assert evolve(table, *QUICK)["model"].training.landmarks is None
    assert evolve(table, *QUICK, "--test", "rows.csv")["model"].training.landmarks < 400


@pytest.mark.parametrize("shape", [lambda v: 18 + np.exp(2 * v), lambda v: np.maximum(v - 1, 0)])
@pytest.mark.parametrize("method", ["auto", "rbf"])
def test_no_prediction_is_negative_where_no_target_was(shape, method):
    X = noise(1200, 3)
    model = kdsl.EvolvedKernelRegressor(method).fit(
        X[:200], shape(X.a + X.b / 2 + noise(1200, seed=1).a / 3)[:200]
    )
    assert model.predict(X[200:]).min() >= 0 and model.predict_interval(X[200:]).min() >= 0


def test_rows_far_outside_the_training_range_are_noted(recwarn):
    X = noise(100, 2)
    model = kdsl.EvolvedKernelRegressor("rbf").fit(X, X.a)
    model.predict(X * 1.2)
    assert not recwarn
    with pytest.warns(kdsl.KdslWarning, match="1 of 2 rows lie far outside the training range of `b`;"):
        model.predict(pd.DataFrame({"a": [0, 0], "b": [0, 30]}))


def rare(rows, seed):
    X = noise(rows, seed=seed)
    return X, 1.2 * X.a + np.random.default_rng(seed + 1).logistic(size=rows) > 3


def test_the_verdict_is_true_to_the_auc_and_each_figure_is_scikit_learns(tmp_path, monkeypatch):
    X, y = rare(1500, 0)
    X.assign(target=y).to_csv(tmp_path / "t.csv", index=False)
    data = kdsl.load_data(tmp_path / "t.csv")
    plan = planned(data, splitter_for(data, "auto"), METRICS["accuracy"], None, 0)
    monkeypatch.setattr("kdsl.scoring.procedure.LEAST_FOR_RIVALS", 1000)
    found, (train, _, test, _) = (
        assessed(kdsl.EvolvedKernelClassifier(max_evaluations=6), plan),
        plan.splits[0],
    )
    chance, ranking, rbf, *_ = found.sentences()
    assert found.verdict != "chance" and "no better than chance" in chance and "RBF" in rbf
    assert f"AUC of {found.scores['auc'].value:.3f}" in ranking
    assert f"{abs(found.score.value - np.mean(~test.y)):.2%}" in chance
    assert found.score.error == pytest.approx(
        np.sqrt(found.score.value * (1 - found.score.value) / 300), rel=0.2
    )
    models = {
        "linear model": make_pipeline(StandardScaler(), LogisticRegression()).fit(train.X, train.y),
        "boosted trees": HistGradientBoostingClassifier().fit(train.X, train.y),
        "evolved": found.models[0],
    }
    for name, model in models.items():
        scores = (
            found.rivals[name].scores if name != "evolved" else {k: v.value for k, v in found.scores.items()}
        )
        chances = model.predict_proba(test.X)[:, 1]
        assert scores["auc"] == pytest.approx(roc_auc_score(test.y, chances), abs=1e-3)
        assert scores["log_loss"] == pytest.approx(log_loss(test.y, chances), rel=0.02)


def test_a_result_worse_than_the_constant_answer_is_called_so(run):
    X = noise(200, 2)
    X.assign(target=X.a).to_csv("train.csv", index=False)
    X.assign(target=-X.a).to_csv("test.csv", index=False)
    out = run("evolve", "train.csv", "--test", "test.csv", "--method", "rbf").out
    assert float(re.search(r"kernel is worse than chance: \+(\S+)", out)[1]) == pytest.approx(
        X.a.std(), rel=0.05
    )
    assert (
        "200 of the test rows are copies"
        in run("evolve", "train.csv", "--test", "train.csv", "--method", "rbf").out
    )


@pytest.mark.parametrize(
    ("metric", "measure"), [("f1", f1_score), ("balanced_accuracy", balanced_accuracy_score)]
)
def test_the_threshold_serves_the_metric_and_the_probabilities_stay_true(metric, measure):
    (X, y), (unseen, truth) = rare(1200, 0), rare(20_000, 5)
    model = kdsl.EvolvedKernelClassifier(metric=metric, max_evaluations=10).fit(X, y)
    said, chances = model.predict(unseen), model.predict_proba(unseen)[:, 1]
    best = max(measure(truth, chances > line) for line in np.linspace(0.02, 0.6, 30))
    assert measure(truth, said) > best - 0.02 and chances.mean() == pytest.approx(truth.mean(), abs=0.02)
    assert f"from a probability of {chances[said].min():.0%}"[:-2] in model.remarks()[-1]
    assert chances[said].min() > chances[~said].max()


def test_rivals_that_run_out_of_time_say_so(evolve):
    found = evolve(
        noise(1200).assign(target=np.arange(1200) % 30).sample(frac=1, random_state=0),
        "--max-time",
        0.01,
        "--task",
        "classification",
    )
    assert (
        "rounds" in found["rivals"]["boosted trees"]["had_only"] and found["rivals"]["tuned RBF"]["had_only"]
    )


def test_score_keeps_copies_together_too(run):
    table = noise(200).assign(target=coins(200))
    pd.concat([table] * 2).to_csv("t.csv", index=False)
    result = run("score", "rbf(30)", "t.csv", "--json")
    assert json.loads(result.out)[0]["score"] < 0.62 and "200 rows are copies" in result.err


@pytest.mark.parametrize(
    ("our_errors", "their_errors", "verdict"),
    [
        (10, 40, "better"),
        (10, 11, "within noise"),
        (10, 10, "no better"),
        (40, 10, "no better"),
        (98, 140, "chance"),
    ],
)
def test_verdicts(our_errors, their_errors, verdict):
    y = np.arange(200) % 2

    def wrong_on(count):
        said = y ^ (np.arange(200) < count)
        return SimpleNamespace(
            predict=lambda _: said, predict_proba=lambda _: np.eye(2)[said], classes_=[0, 1],
            training=SimpleNamespace(metric="accuracy"),
        )  # fmt: skip

    data = Data(as_table(y[:, None]), y, Schema("classification", ("0", "1")))
    rivals = dict.fromkeys(RIVALS, Entrant(wrong_on(their_errors))) | {"chance": Entrant(wrong_on(100))}
    found = Assessment.of(on_other_rows(data, Splitter(), data, "a file"), [wrong_on(our_errors)], [rivals])
    assert (found.verdict, found.score.value) == (verdict, 1 - our_errors / 200)
    differ = abs(our_errors - their_errors) / 200
    assert found.rivals["tuned RBF"].lead.error == pytest.approx(
        np.sqrt(differ * (1 - differ) / 200), rel=0.2
    )


@pytest.mark.parametrize("kind", ["levels", "classes"])
def test_a_spent_time_limit_leaves_the_search_and_the_rivals_their_least_work(evolve, monkeypatch, kind):
    table, grids, original = noise(2500), [], baselines.cross_validate
    towns = [f"t{at}" for at in np.random.default_rng(0).integers(800, size=2500)]
    table = (
        table.assign(town=towns, target=table.a > 0)
        if kind == "levels"
        else table.assign(target=pd.qcut(table.a, 40, [f"k{at}" for at in range(40)]))
    )

    def counted(gram, y, *rest, **options):
        grids.append((len(y), y.max() + 1))
        return original(gram, y, *rest, **options)

    monkeypatch.setattr(baselines, "cross_validate", counted)
    found = evolve(table, "--max-time", 0.001, "--jobs", 1)
    assert found["evaluations"] == 1 and found["rivals"]["boosted trees"]["had_only"] == "3 of its 100 rounds"
    assert len(grids) <= 3 and all(rows <= 1500 and classes <= 32 for rows, classes in grids)
    assert found["rivals"]["tuned RBF"]["had_only"] and found["score"] > found["chance_score"]
