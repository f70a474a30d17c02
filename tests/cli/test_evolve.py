import json
import re
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from problems import rings, wave, write_libsvm
from sklearn.svm import SVC

import kdsl

QUICK = "--method", "gp", "--max-evaluations", 60


@pytest.fixture
def data(tmp_path):
    X, y = rings(150)
    return write_libsvm(tmp_path / "rings.libsvm", X, 2 * y - 1)


def test_the_main_job(run, data):
    result = run("evolve", data, "--max-evaluations", 30)
    assert "150 rows, 3 features" in result.err and "\x1b" not in result.err
    assert "tuned RBF" in result.out and "5 nested folds" in result.out and "seed 0" in result.out
    printed = result.out.split("\n\n")[0].partition("\n")[2]
    assert textwrap.dedent(printed) == kdsl.compile(Path("kdsl-out/best.kernel")).formula
    train, unseen = kdsl.load_data(data), rings(200, seed=1)
    C = float(re.search(r"C = (\S+)", result.out)[1])
    plain = SVC(kernel=kdsl.compile(Path("kdsl-out/best.kernel")), C=C).fit(train.X, train.y)
    predicted = run("predict", "kdsl-out/model.kdsl", write_libsvm("new", unseen[0], 2 * unseen[1] - 1))
    assert predicted.out.split() == [str(label) for label in plain.predict(unseen[0])]
    assert f"accuracy {plain.score(unseen[0], 2 * unseen[1] - 1):.2%} on 200 rows" in predicted.err


def test_scored_rows_never_reach_the_search(run, data):
    X, y = rings(60, seed=1)
    first, second = (
        json.loads(
            run("evolve", data, *QUICK, "--json", "--test", write_libsvm("test", X * scale, labels)).out
        )
        for scale, labels in ((1, 2 * y - 1), (1.001, 1 - 2 * y))
    )
    assert first["kernel"] == second["kernel"] and first["score"] > 0.9 > 0.2 > second["score"]
    assert first["evaluations"] == 60 and first["resumed_evaluations"] == 0
    assert second["verdict"] == "chance" and second["files"][0] == "kdsl-out-2/best.kernel"


def test_shuffled_labels_are_no_win(run):
    X, y = rings(200)
    result = run(
        "evolve", write_libsvm("noise", X, np.random.default_rng(0).permutation(y)), *QUICK, "--cv", 3
    )
    assert "3 nested folds" in result.out and "no better than chance" in result.out


def test_regression_from_standard_input(run):
    X, y = wave()
    text = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "price": y}).to_csv(index=False)
    result = run("evolve", "-", "-o", "out", "--method", "rbf", stdin=text.encode())
    assert "task: regression" in result.err and "SVR with C" in result.out
    predictions = np.array(run("predict", "out/model.kdsl", "-", stdin=text.encode()).out.split(), float)
    assert np.abs(predictions - y).mean() < 3 and "Residuals" in Path("out/report.html").read_text()


def test_a_boosted_model_prints_its_members(run, data):
    result = run(
        "evolve", data, "-o", "out", "--method", "infoboost", "--set", "rounds=3", "--set", "generations=2"
    )
    assert (
        len(re.findall(r"-1: \S+, 1: \S+ +\S", result.out))
        == len(kdsl.load_model("out/model.kdsl").members_)
        > 1
    )
    assert "member that scores best alone" in result.out
    assert "# The model is a vote" in Path("out/best.kernel").read_text()


@pytest.mark.parametrize("method", ["auto", "gp", "rbf"])
def test_the_model_file_has_the_importances_that_were_reported(run, data, method):
    found = json.loads(run("evolve", data, "--method", method, "--max-evaluations", 10, "--json").out)
    saved = kdsl.load_model("kdsl-out/model.kdsl").outcome_.importances
    assert saved == pytest.approx([found["importances"].get(name, 0) for name in ("f1", "f2", "f3")])


def test_names_stay_text_and_the_report_needs_no_network(run):
    X, y = rings(150)
    names = ['<b>a"b', "$\\x{ _", "site"]
    table = pd.DataFrame(X, columns=names).assign(site=np.arange(150) // 5, kind=["<i>", "a\nb"] * 75)
    table.assign(kind=np.where(X[:, 2], "<i>", "a\nb"), label=np.where(y, "<script>", "$_$")).to_csv(
        "t.csv", index=False
    )
    result = run(
        "evolve", "t.csv", "-o", "out", "--max-evaluations", 20, "--groups", "site", "--metric", "f1"
    )
    assert "left out: `site`" in result.err
    assert kdsl.compile(Path("out/best.kernel")).program.inputs.names == (*names[:2], "kind")
    html = Path("out/report.html").read_text()
    assert "&lt;b&gt;a&#34;b" in html and not re.search('<b>a"|<script|<i>|https?:', html)


def test_an_earlier_result_is_kept_unless_asked(run, data, monkeypatch):
    run("evolve", data, "-o", "out", *QUICK)
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert "--force" in run("evolve", data, "-o", "out", *QUICK, code=1).err
    assert (
        "other data"
        in run("evolve", write_libsvm("b", *rings()), "-o", "out", *QUICK, "--resume", code=1).err
    )
    assert "longer search" in run("evolve", data, "-o", "out", *QUICK[:3], 5, "--resume", code=1).err

    def interrupt(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("kdsl.scoring.procedure.rivals_of", interrupt)
        assert "result in out stays" in run("evolve", data, "-o", "out", *QUICK, "--resume", code=130).err
    before[Path("out/search.checkpoint")] = Path("out/search.checkpoint").read_bytes()
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before

    def full(descriptor):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        assert "No space left" in run("evolve", data, "-o", "out", *QUICK, "--seed", 1, "--force", code=1).err
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before
    run("evolve", data, "-o", "out", *QUICK, "--seed", 1, "--force")
    assert kdsl.load_model("out/model.kdsl").outcome_.seed == 1


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, ["-o", "rings.libsvm/out"], "is a file, not a folder"),
        (None, ["--method", "ktre"], "did you mean `ktree`"),
        (None, ["--set", "population"], "NAME=VALUE"),
        (None, ["--class-weight", "2=1"], "the classes are -1, 1"),
        (None, ["--start", "rfb(1)"], "did you mean `rbf`"),
        ("1 1:1\n-1 4:.\n", [], "rings.libsvm: line 2: `4:.`"),
        ("1 1:1\n1 1:2\n1 1:3\n", [], "one class"),
        ("1 1:1\n-1 1:2\n", [], "too few rows"),
        ("", [], "empty"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(run, data, content, options, message):
    if content is not None:
        data.write_text(content)
    assert message in run("evolve", data, *options, code=1).err
    assert not Path("kdsl-out").exists()


def test_a_class_of_one_row_a_constant_column_and_a_huge_index(run):
    lines = [f"{i // 20} 1:{i // 20 + i % 7 / 10} 2:5 2147483648:{i % 2}" for i in range(41)]
    Path("d").write_text("\n".join(lines))
    run("evolve", "d", "-o", "out", "--max-evaluations", 20)
    assert run("predict", "out/model.kdsl", "d").out.split()[:40] == ["0"] * 20 + ["1"] * 20


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_search_resumes_to_the_unbroken_result(run, data, how):
    words = [
        "evolve",
        data,
        "--method",
        "gp",
        "--json",
        "--set",
        "generations=1000000",
        "--set",
        "mutation=0.4",
    ]
    process = subprocess.Popen([sys.executable, "-m", "kdsl", *words, "-o", "out"], stdout=subprocess.PIPE)
    try:
        while process.poll() is None and not Path("out/search.checkpoint").exists():
            time.sleep(0.02)
        process.send_signal(how)
        output = process.communicate(timeout=120)[0]
    finally:
        process.kill()
    if how == signal.SIGINT:
        assert process.returncode == 130
        assert json.loads(output)["kernel"] == str(kdsl.load_model("out/model.kdsl").kernel_)
    words += ["--max-evaluations", 2500]
    resumed, unbroken = (json.loads(run(*words, *more).out) for more in (["-o", "out", "--resume"], []))
    assert resumed["resumed_evaluations"] > 0 == unbroken["resumed_evaluations"]
    assert all(
        resumed[key] == unbroken[key] for key in ("kernel", "front", "evaluations", "discarded", "score")
    )


def test_a_checkpoint_of_format_1_goes_on_with_its_own_split(run):
    files = Path(__file__).parents[1] / "formats" / "1"
    Path("out").mkdir()
    Path("out/search.checkpoint").write_bytes((files / "auto.checkpoint").read_bytes())
    for resumed in (0, 12):
        words = files / "auto.train.csv", "--max-evaluations", 12, "-o", "out", "--resume", "--json"
        found = json.loads(run("evolve", *words).out)
        assert (found["resumed_evaluations"], len(found["starts"])) == (resumed, 3)
        assert "as the checkpoint had them" in found["split"]
