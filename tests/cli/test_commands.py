import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from problems import write_libsvm
from sklearn.datasets import load_iris, load_svmlight_file
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVC

import kdsl
from kdsl.model.metrics import METRICS
from kdsl.scoring.plan import planned
from kdsl.splits.folds import make_folds
from kdsl.splits.splitter import Splitter

X, y = load_iris(return_X_y=True)


@pytest.fixture
def files(run):
    return write_libsvm("train", X[::2], y[::2]), write_libsvm("test", X[1::2], y[1::2])


def test_help_and_version(run):
    assert run("--version").out.startswith("kdsl 0.")
    assert "--install-completion" in run("--help").out
    for command in ("evolve", "predict", "fit", "score", "check", "gram", "plot", "kernels"):
        assert f"\n  kdsl {command} " in run(command, "--help").out
    run("evolve", code=2)


def test_check(run):
    assert "PSD         proved" in run("check", "rbf(1) * poly(2)", "--strict").out
    assert json.loads(run("check", "-dot(x, z)", "--json").out)["counterexample"]["eigenvalue"] < 0
    run("check", "sigmoid()", "--strict", code=3)
    assert "rfb(1)\n  ^^^" in run("check", "rfb(1)", code=1).err
    assert "cannot read missing.kernel" in run("check", "missing.kernel", code=1).err


def test_check_on_data_names_columns_by_the_file_or_by_position(run, files):
    for text in ("min(x.f1, z.f1)", "columns a, b, c, d\nmin(x.a, z.a)"):
        assert json.loads(run("check", text, "--data", files[0], "--json").out)["empirical"]["psd"]


def test_kernels(run):
    assert "rbf(gamma=1) = exp(-gamma * sqdist(x, z))" in run("kernels").out
    assert {"matern", "gibbs"} < {entry["name"] for entry in json.loads(run("kernels", "--json").out)}


def test_fit_and_predict_are_svc(run, files):
    Path("k.kernel").write_text("rbf(0.5)")
    run("fit", "k.kernel", files[0], "-C", 3, "-o", "m")
    expected = SVC(gamma=0.5, C=3).fit(X[::2], y[::2]).predict(X[1::2])
    assert run("predict", "m", files[1]).out.split() == [str(label) for label in expected]
    assert json.loads(run("predict", "m", files[1], "--json").out)["score"] == pytest.approx(
        np.mean(expected == y[1::2])
    )
    assert (
        "flatters" in run("predict", "m", files[0]).err
        and "flatters" not in run("predict", "m", files[1]).err
    )
    assert "--force" in run("fit", "rbf(1)", files[0], "-o", "m", code=1).err
    assert "not a kdsl model" in run("predict", files[0], files[1], code=1).err


def test_invalid_kernels_are_noted_or_refused(run, files):
    assert "not positive semi-definite" in run("fit", "sigmoid(0.01, -1)", files[0], "-o", "m").err
    for command in (
        ["fit", "x[0] * z[1]", files[0], "-o", "n"],
        ["score", "x[0] * z[1]", files[0]],
        ["gram", "x[0] * z[1]", files[0]],
    ):
        assert "not symmetric" in run(*command, code=1).err


def test_a_model_saved_from_python_predicts_files(run, files):
    table = pd.DataFrame(X, columns=list("abcd"))
    labels = np.array(["u", "v", "w"])[y]
    named = kdsl.EvolvedKernelClassifier("rbf").fit(table, labels)
    named.save("named")
    table.assign(kind=labels).iloc[:, ::-1].to_csv("t.csv", index=False)
    result = run("predict", "named", "t.csv")
    assert (
        result.out.split() == named.predict(table).tolist()
        and f"{named.score(table, labels):.2%}" in result.err
    )
    plain = kdsl.EvolvedKernelClassifier("rbf").fit(X, y)
    plain.save("plain")
    np.savetxt("bare.csv", X[1::2], "%g", ",")
    for path in (files[1], "bare.csv"):
        assert run("predict", "plain", path).out.split() == [str(label) for label in plain.predict(X[1::2])]


def test_score_is_cross_validated(run):
    X, y = (np.delete(part, 142, axis=0) for part in load_iris(return_X_y=True))  # a copy of row 101
    results = json.loads(
        run("score", "rbf(2)", "linear()", write_libsvm("all", X, y), "-C", 0.1, "--json").out
    )
    folds = PredefinedSplit(make_folds(y, 5, np.random.default_rng(0), stratify=True))
    for result, svc in zip(results, (SVC(C=0.1, gamma=2), SVC(C=0.1, kernel="linear")), strict=True):
        assert result["score"] == pytest.approx(np.mean(cross_val_predict(svc, X, y, cv=folds) == y))
    assert "linear()" in run("score", "rbf(2)", "linear()", "all").out


def test_gram(run, files):
    run("gram", "rbf(0.5)", files[1], files[0], "-o", "k.npy")
    np.testing.assert_allclose(np.load("k.npy"), rbf_kernel(X[1::2], X[::2], gamma=0.5))
    Path("k").write_text(run("gram", "rbf(0.5)", files[0]).out)
    matrix, labels = load_svmlight_file("k")
    np.testing.assert_allclose(
        matrix.toarray(), np.column_stack([np.arange(1, 76), rbf_kernel(X[::2], gamma=0.5)])
    )
    np.testing.assert_array_equal(labels, y[::2])


def test_gram_numbers_true_and_false_labels(run):
    Path("t.csv").write_text("a,y\n1.5,TRUE\n2.5,FALSE\n0.5,TRUE\n")
    Path("u.csv").write_text("a,y\n1.5,False\n2.5,True\n")
    assert [line[0] for line in run("gram", "linear()", "t.csv").out.splitlines()] == list("101")
    assert [line[0] for line in run("gram", "linear()", "u.csv", "t.csv").out.splitlines()] == list("01")


def test_gram_of_files_with_different_highest_indices(run):
    Path("a").write_text("1 1:1 3:2\n")
    Path("b").write_text("1 1:1\n")
    assert run("gram", "2^-sqdist(x, z)", "a", "b").out == run("gram", "2^-sqdist(x, z)", "b", "a").out
    assert float(run("gram", "2^-sqdist(x, z)", "a", "b").out.split(":")[-1]) == pytest.approx(1 / 16)


@pytest.mark.skipif(not shutil.which("svm-train"), reason="needs LIBSVM's command-line tools")
def test_libsvm_reads_the_gram_matrix_and_agrees(run, files):
    text = "rbf(0.5) * poly(2, 0.1) + laplace(1)"
    run("gram", text, files[0], "-o", "train.gram")
    run("gram", text, files[1], files[0], "-o", "test.gram")
    subprocess.run(["svm-train", "-q", "-t", "4", "train.gram", "model"], check=True)
    subprocess.run(["svm-predict", "-q", "test.gram", "model", "labels"], check=True)
    np.testing.assert_array_equal(
        np.loadtxt("labels"), kdsl.KernelSVC(text).fit(X[::2], y[::2]).predict(X[1::2])
    )


@pytest.mark.skipif(not shutil.which("svm-train"), reason="needs LIBSVM's command-line tools")
@pytest.mark.parametrize(
    ("labels", "options"), [(["1,5", "1e-310", "2,5"], ["-s", "3"]), (["1 000", "−1", "−1"], [])]
)
def test_libsvm_takes_subnormal_values_and_any_spelling_of_a_label(run, labels, options):
    rows = "".join(f"{a};{label}\n" for a, label in zip(["0", "1,5", "27"], labels, strict=True))
    Path("t.csv").write_text(f"a;y\n{rows}", encoding="utf-8")
    run("gram", "rbf(1)", "t.csv", "-o", "g")
    subprocess.run(["svm-train", "-q", "-t", "4", *options, "g", "model"], check=True)
    expected = rbf_kernel([[0], [1.5], [27]], gamma=1)
    assert 0 < expected[0, 2] < 1e-308
    np.testing.assert_allclose(load_svmlight_file("g")[0].toarray()[:, 1:], expected, atol=1e-307)


def test_plot(run, files):
    run("plot", 'chi2() on x["$a_", "b"]')
    run("plot", "sigmoid(0.01, -1)", files[0], "-o", "k.svg")
    assert Path("kernel.png").read_bytes().startswith(b"\x89PNG") and "negative" in Path("k.svg").read_text()
    assert ".png, .svg" in run("plot", "rbf(1)", "-o", "k.txt", code=1).err


def mixed_file(count=80):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"c": rng.choice(["blue", "red"], count), "a": rng.normal(size=count), "b": rng.normal(size=count)}
    )
    table.assign(a=100 * table.a, label=np.where(table.a > 0, "up", "down")).to_csv("t.csv", index=False)
    return table


def test_check_keeps_the_formula_for_a_file_with_its_columns_in_another_order(run):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 300))).add_prefix("b")
    formula = "rbf(0.01) on (weights * standard(x))"
    Path("k.kernel").write_text(
        str(kdsl.compile(formula).fitted(rows).set_params(weights=np.arange(300) / 300))
    )
    rows.assign(y=[0, 1] * 10).to_csv("same.csv", index=False)
    rows.iloc[:, ::-1].assign(more=rows.b0, y=[0, 1] * 10).to_csv("other.csv", index=False)
    same, other = (run("check", "k.kernel", "--data", name).out for name in ("same.csv", "other.csv"))
    assert same == other and f"{formula}\n" in other and len(other) < 3000
    assert json.loads(run("fit", "k.kernel", "other.csv", "-o", "m", "--json").out)["formula"] == formula
    text = "columns b7, b2\nrbf(1) on x[0]"
    assert json.loads(run("fit", text, "other.csv", "-o", "n", "--json").out)["formula"] == text


def test_later_gaps_reach_a_kernel_that_takes_them(run):
    Path("t.csv").write_text("a,grade,y\n1.5,10,p\n2.5,20,q\n0.5,30,p\n")
    Path("u.csv").write_text("a,grade\n,\n")
    for kernel, expected in {
        "linear() on onehot(x.grade)": [0, 0, 0],
        "(x.grade == z.grade) + x.a * z.a": [1.5 * 1.5, 1.5 * 2.5, 1.5 * 0.5],
        "linear() on [standard(x.a), 1 + missing(x.a)]": [2, 2, 2],
    }.items():
        run("gram", kernel, "u.csv", "t.csv", "-o", "k.npy", "--force")
        np.testing.assert_allclose(np.load("k.npy")[0], expected, atol=1e-9)


def test_the_label_is_no_column_of_a_gram_matrix(run):
    Path("t.csv").write_text("a,b,price\n1,2,10.5\n0.5,1,20.5\n0,0,3\n")
    assert run("gram", "linear()", "t.csv").out.startswith("10.5 0:1 1:5 2:2.5 3:0\n")
    assert run("gram", "linear()", "t.csv", "--target", "none").out.startswith("0 0:1 1:115.25")


def test_scaling_keeps_columns_in_their_places(run):
    mixed_file()
    results = json.loads(
        run("score", "rbf(1) on x[1]", "rbf(1) on x.a", "columns a\nrbf(1)", "t.csv", "--scale", "--json").out
    )
    assert len({result["score"] for result in results}) == 1 and results[0]["score"] > 0.9


def test_a_wide_sparse_file_keeps_its_columns_and_their_names(run):
    Path("w").write_text("".join(f"{i % 2} 7:{i % 2 + i / 100} {5000 - i}:1\n" for i in range(30)))
    assert json.loads(run("score", "10 * x.f7 * z.f7", "w", "--json").out)[0]["score"] == 1
    assert "--scale is left out" in run("score", "linear()", "w", "--scale").err
    assert run("gram", "x.f7 * z.f7", "w").out == run("gram", "x[6] * z[6]", "w").out
    C, data = (
        json.loads(run("evolve", "w", "--method", "rbf", "-o", "out", "--json").out)["C"],
        kdsl.load_data("w"),
    )
    plain = SVC(kernel=kdsl.compile(Path("out/best.kernel")), C=C).fit(data.X, data.y)
    assert run("predict", "out/model.kdsl", "w").out.split() == [
        str(label) for label in plain.predict(data.X)
    ]


def test_a_category_only_in_the_held_out_rows_shifts_no_code(run):
    mixed_file(400)
    held = planned(kdsl.load_data("t.csv"), Splitter(), METRICS["accuracy"], 1, 0).splits[0].test.X.b[0]
    table = pd.read_csv("t.csv")
    table.loc[np.isclose(table.b, held), "c"] = "amber"
    table.to_csv("t.csv", index=False)
    run("evolve", "t.csv", "--method", "rbf", "-o", "out")
    run("gram", "out/best.kernel", "t.csv", "-o", "k.npy")
    model = kdsl.load_model("out/model.kdsl")
    np.testing.assert_allclose(np.load("k.npy"), model.kernel_(table))
    assert 'levels ["amber", "blue", "red"]' in str(model.kernel_)


def test_a_given_kernel_takes_levels_gaps_and_marks_for_gaps(run):
    table = mixed_file().assign(y=lambda t: np.where(t.c == "red", "да", "нет"))
    table.loc[::9, "a"] = -9999
    table.to_csv("t.csv", index=False, encoding="cp1251")
    assert "--missing -9999" in run("fit", "rbf(1)", "t.csv", "-o", "m", code=1).err
    reading = "t.csv", "--missing", "-9999", "--encoding", "cp1251"
    for kernel in ('linear() on (x.c == "red")', "rbf(0.1) on standard(x)", "rbf(0.1) * equal() on x.c"):
        run("fit", kernel, *reading, "-o", "m", "--force")
        assert run("predict", "m", "t.csv").out.split() == table.y.tolist()
        assert "proved" in run("check", kernel, "--data", *reading).out
        run("plot", kernel, *reading, "--force")
    assert run("predict", "m", "-", stdin=b"c,a,b\nred,1,1\n,,\nblue,1,1\n").out.split()[::2] == ["да", "нет"]


def test_evolve_prints_the_formula_and_a_screen_of_weights(run):
    X = np.random.default_rng(0).normal(size=(400, 40))
    pd.DataFrame(X).add_prefix("column ").assign(y=X @ np.geomspace(1, 0.01, 40)).assign(
        y=lambda t: np.sin(t.y / 2)
    ).to_csv("t.csv", index=False)
    lines = run("evolve", "t.csv", "-o", "out", "--max-evaluations", 2).out.splitlines()
    weights = kdsl.compile(Path("out/best.kernel")).program.weights[0]
    at = next(at for at, line in enumerate(lines) if line.startswith("`weights`"))
    shown = [line.strip().rsplit(maxsplit=1) for line in lines[at + 1 : at + 13]]
    expected = sorted(zip(weights.value, weights.columns, strict=True), key=lambda pair: -pair[0])[:12]
    assert [(float(value), name) for name, value in shown] == expected and "28 more" in lines[at + 13]
    assert max(map(len, lines)) < 250


def test_a_python_model_finds_the_label_and_the_categories_in_a_file(run):
    table = mixed_file()
    labels = np.where((table.a > 0) ^ (table.c == "red"), "up", "down")
    numbers = pd.DataFrame({"label": labels, "a": table.a, "c": (table.c == "red") + 1.0})
    for rows in (numbers[["a", "c"]].to_numpy(), numbers[["a", "c"]].astype({"c": "category"})):
        model = kdsl.EvolvedKernelClassifier("rbf").fit(rows, labels)
        model.save("m")
        numbers.to_csv("t.csv", index=False)
        assert run("predict", "m", "t.csv").out.split() == model.predict(rows).tolist()


def test_f1_keeps_the_class_that_was_rare_in_training(run):
    rows, sick = np.arange(40.0)[:, None], np.arange(40) < 10
    kdsl.EvolvedKernelClassifier("rbf", metric="f1").fit(rows, np.where(sick, "sick", "well")).save("m")
    Path("t").write_text("sick 1:1\nsick 1:2\nsick 1:30\nwell 1:31\n")
    assert "f1 80.00%" in run("predict", "m", "t").err


def test_a_test_file_is_scored_by_the_labels_that_it_has(run):
    Path("t.csv").write_text("a,y\n" + "".join(f"{a + 0.5},{'pq'[a >= 0]}\n" for a in range(-20, 20)))
    Path("u.csv").write_text("a,y\n-9,p\n8,\n7,q\n-8,?\n6,p\n9,q\n")
    Path("u.libsvm").write_text("p 1:-9\n? 1:8\nq 1:7\n? 1:-8\np 1:6\nq 1:9\n")
    found = json.loads(run("evolve", "t.csv", "--method", "rbf", "--test", "u.csv", "--json").out)
    assert (found["score"], found["scored_on"]) == (0.75, "4 rows of u.csv")
    run("fit", "linear()", "-", "-o", "m", stdin=b"p 1:-1\nq 1:1\n")
    for model, name in (("kdsl-out/model.kdsl", "u.csv"), ("m", "u.libsvm")):
        result = run("predict", model, name)
        assert result.out.split() == list("pqqpqq") and "accuracy 75.00% on 4 rows" in result.err


@pytest.mark.parametrize("line", ["{0} 1:{1} 2:0.{0}", "{1},0.{0},{0}"])
def test_a_column_that_is_kept_is_not_called_an_id(run, line):
    lines = [line.format(at % 2, 3 * at) for at in range(30)]
    Path("d").write_text("\n".join(["f1,f2,y"] * ("," in line) + lines))
    assert "if it is an id" in run("fit", "rbf(1)", "d", "-o", "m").err
    assert "if it is an id" not in run("fit", "rbf(1)", "d", "-o", "n", "--keep", "f1").err
