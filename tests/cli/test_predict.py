import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kdsl
from kdsl.io import export
from kdsl.model.expansion import Expansion
from kdsl.model.metrics import METRICS

OLD = Path(__file__).parents[1] / "formats" / "1"
RNG, ROWS = np.random.default_rng(0), 120
FRAME = pd.DataFrame({"size": RNG.normal(size=ROWS).round(3), "colour": RNG.choice(["red", "blue"], ROWS)})
NOISY = FRAME["size"].to_numpy() + RNG.normal(size=ROWS) / 2


@pytest.fixture
def fit(run):
    """Writes the model `m` and its file `t.csv`. Without classes it is a regression."""

    def fit(*classes):
        y = np.array(classes)[np.digitize(NOISY, [0.8, 1.3][: len(classes) - 1])] if classes else NOISY
        table = FRAME.assign(y=y)
        table.insert(0, "id", [f"{row:04}" for row in range(ROWS)])
        table.to_csv("t.csv", index=False)
        run("fit", "rbf(0.5) on standard(x)", "t.csv", "-o", "m")
        return kdsl.load_model("m")

    return fit


def parsed(result):
    """The header, and each column."""
    header, *rows = csv.reader(io.StringIO(result.out, newline=""))
    return header, [list(column) for column in zip(*rows, strict=True)]


def test_probabilities_join_back(run, fit, monkeypatch):
    monkeypatch.setattr(export, "BLOCK_CELLS", 100)
    model = fit("+1", "-1", "02")
    words = "predict", "m", "t.csv", "--probabilities", "--copy", "y", "--copy", 1
    header, (y, ids, said, *chances) = parsed(run(*words))
    given, chances = pd.read_csv("t.csv", dtype=str), np.array(chances, float).T
    assert header == ["y", "id", "prediction", "-1", "+1", "02"]
    assert (y, ids) == (given.y.tolist(), given.id.tolist())
    assert said == run("predict", "m", "t.csv").out.split()
    assert_allclose(chances, model.predict_proba(FRAME), 1e-7)
    assert_allclose(chances.sum(axis=1), 1, 1e-7)
    record = json.loads(run(*words, "--json").out)
    assert (record["predictions"], record["copied"]) == (said, {"y": y, "id": ids})
    assert_allclose(pd.DataFrame(record["probabilities"])[header[3:]], chances, 1e-7)


@pytest.mark.parametrize("metric", ["f1", "balanced_accuracy", "auc"])
def test_predictions_and_score_are_the_models(run, metric):
    y = np.where(NOISY > 1, "rare", "usual")
    kdsl.EvolvedKernelClassifier("rbf", metric=metric, random_state=0).fit(FRAME, y).save("m")
    model, rows = kdsl.load_model("m"), pd.DataFrame({"size": np.linspace(-2, 2, 400), "colour": "red"})
    rows = rows.assign(
        y=np.where(rows["size"] + np.random.default_rng(1).normal(size=400) > 1, "rare", "usual")
    )
    rows.assign(key=range(400)).to_csv("t.csv", index=False)
    record = json.loads(run("predict", "m", "t.csv", "--probabilities", "--copy", "key", "--json").out)
    assert record["predictions"] == model.predict(rows).tolist()
    assert record["copied"] == {"key": [*map(str, range(400))]}
    assert record["score"] == pytest.approx(1 - METRICS[metric].loss(model.judged(rows, rows.y)))


def test_the_kernel_is_computed_once(run, fit, monkeypatch):
    fit("a", "b")
    calls, decide = [], Expansion.decide
    monkeypatch.setattr(Expansion, "decide", lambda *given: calls.append(1) or decide(*given))
    assert "accuracy" in run("predict", "m", "t.csv", "--probabilities").err
    assert len(calls) == 1


def test_interval(run, fit):
    model, words = fit(), ("predict", "m", "t.csv", "--interval", 0.8)
    header, (said, *ends) = parsed(run(*words))
    assert header == ["prediction", "low", "high"] and said == run(*words[:3]).out.split()
    assert_allclose(np.array(ends, float).T, model.predict_interval(FRAME, 0.8), 1e-9)
    record = json.loads(run(*words, "--json").out)
    assert_array_equal([record["low"], record["high"]], np.array(ends, float))


def test_every_row_of_standard_input_gets_a_line(run, fit):
    fit("a", "b")
    rows = b'note,size,colour,y\n"x,\n""y""",0,red,a\n,,,\n"a\rb",2,red,\n\xc3\xa9,0,red,a\n'
    header, (notes, said) = parsed(run("predict", "m", "-", "--copy", "note", stdin=rows))
    assert (header, notes) == (["note", "prediction"], ['x,\n"y"', "", "a\rb", "é"])
    assert said == run("predict", "m", "-", stdin=rows).out.split()


@pytest.mark.parametrize(
    ("classes", "option", "expected"),
    [
        (("prediction", "low"), "--probabilities", "low_2,prediction_3,-1,prediction,low,prediction_2"),
        (("-1", "1"), "--probabilities", "low,prediction_2,'-1_2,prediction,-1,1"),
        ((), "--interval=0.9", "low_2,prediction_2,-1,prediction,low,high"),
    ],
)
def test_names_that_collide(run, fit, classes, option, expected):
    fit(*classes)
    rows = b"low,prediction,-1,size,colour\na,b,c,0,red\n"
    result = run("predict", "m", "-", option, "--copy=1", "--copy=2", "--copy=3", stdin=rows)
    assert result.out.split()[0] == expected


def test_formulas_stay_text(run, fit):
    fit("=A1", "@b")
    formulas = ["=1+1", "+A1", "-1+2", "@SUM(A1)", "\t1", "\r1", "-", " =1", "-1\n=2"]
    plain = ["-1.5", "+1", "-1e-05", "-.5", "-1,5", "a=b", "'a"]
    rows = pd.DataFrame({"=id": formulas + plain, "size": -1, "colour": "red"})
    rows.to_csv("new.csv", index=False, quoting=csv.QUOTE_ALL)
    words = "predict", "m", "new.csv", "--probabilities", "--copy", "=id"
    header, (cells, said, *_) = parsed(run(*words))
    assert header == ["'=id", "prediction", "'=A1", "'@b"] and set(said) == {"'=A1"}
    assert cells == [f"'{cell}" for cell in formulas] + plain
    assert json.loads(run(*words, "--json").out)["copied"] == {"=id": formulas + plain}


@pytest.mark.parametrize(
    ("classes", "options", "message"),
    [
        ((), ["--probabilities"], "is a regression; use --interval"),
        (("a", "b"), ["--interval", 0.9], "predicts classes; use --probabilities"),
        *[((), ["--interval", level], "between 0 and 1") for level in (0, 1, 90, "nan")],
        ((), ["--copy", "color"], "no column `color`; did you mean `colour`"),
        ((), ["--copy", 5], "numbered from 1 to 4"),
    ],
)
def test_errors_come_before_any_output(run, fit, classes, options, message):
    fit(*classes)
    result = run("predict", "m", "t.csv", *options, code=1)
    assert message in result.err and not result.out


@pytest.mark.parametrize(("name", "option"), [("classifier", "--probabilities"), ("svr", "--interval=0.9")])
def test_a_model_of_format_1_only_copies(run, name, option):
    words = "predict", OLD / f"{name}.kdsl", OLD / f"{name}.csv"
    result = run(*words, option, code=1)
    assert "format 1" in result.err and not result.out
    assert parsed(run(*words, "--copy", "predicted"))[0] == ["predicted", "prediction"]


@pytest.mark.filterwarnings("always::kdsl.language.errors.KdslWarning")
@pytest.mark.parametrize("options", [(), ("--interval", 0.9)])
def test_each_note_is_told_once(run, fit, options):
    fit()
    told = run("predict", "m", "-", *options, stdin=b"size,colour,y\n50,red,1\n0,green,2\n").err
    assert told.count("1 of 2 rows lie far outside") == told.count("`green`") == 1
    assert "far outside" not in run("predict", "m", "t.csv", *options).err


def test_neither_scikit_learn_nor_the_search_is_loaded(fit):
    fit("a", "b")
    words = ["-X", "importtime", "-m", "kdsl", "predict", "m", "t.csv", "--probabilities", "--copy", "id"]
    loaded = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=True).stderr
    assert "kdsl.io.export" in loaded and "sklearn" not in loaded and "kdsl.search" not in loaded
