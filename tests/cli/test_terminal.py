import ast
import io
import json
import re
import sys
import unicodedata
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kdsl.cli

RED, TITLE, CSI, REVERSE = "\x1b[31m", "\x1b]0;title\x07", "\x9b2J", "\u202e"
QUICK = "--method", "infoboost", "--set", "rounds=2", "--set", "generations=2", "--set", "population=10"


def write_table(name, levels, labels):
    a = np.random.default_rng(0).normal(size=60)
    columns = {name: a, f"{name}2": levels * 30, "label": np.where(a > 0, *labels)}
    pd.DataFrame(columns).to_csv("t.csv", index=False)
    return columns["label"].tolist()


def test_no_command_lets_a_file_steer_the_terminal(run):
    write_table(f"a{RED}", [f"u{TITLE}", f"v{CSI}"], [f"up{RED}", f"down{REVERSE}{CSI}"])
    Path("k.kernel").write_text(f'rbf(1) on standard(x) + linear() on (x[1] == "u{TITLE}!") # {RED}')
    Path("bad.kernel").write_text(f"rfb(1) # {RED}")
    Path("u.csv").write_text(f"b{RED},c\n1,2\n")
    results = [
        run("evolve", "t.csv", "-o", "out", "--max-evaluations", 4, "--class-weight", f"up{RED}=2"),
        run("evolve", "t.csv", *QUICK),
        run("fit", "k.kernel", "t.csv", "-o", f"m{RED}"),
        run("predict", "out/model.kdsl", "t.csv"),
        run("predict", "out/model.kdsl", "t.csv", "--json"),
        run("predict", "out/model.kdsl", "t.csv", "--probabilities", "--copy", 2),
        run("score", f"rbf(1) # {RED}", "t.csv"),
        run("check", "k.kernel", "--data", "t.csv"),
        run("gram", "k.kernel", "t.csv"),
        run("plot", "k.kernel", "t.csv"),
        run("check", "bad.kernel", code=1),
        run("predict", "out/model.kdsl", "u.csv", code=1),
        run("fit", "rbf(1) on x.b", "t.csv", "-o", "n", code=1),
        run("fit", "rbf(1)", "t.csv", "--target", "a[31", "-o", "n", code=1),
        run("fit", "rbf(1)", "t.csv", "--class-weight", "left=2", "-o", "n", code=1),
    ]
    for _, out, err in results:
        assert {char for char in out + err if unicodedata.category(char) in ("Cc", "Cf")} == {"\n"}, out + err
    assert set(results[3].out.split()) == {r"up\x1b[31m", r"down\u202e\x9b2J"}
    assert f"up{RED}" in json.loads(results[4].out)["predictions"]


def test_only_the_console_prints():
    for path in Path(kdsl.cli.__file__).parent.rglob("*.py"):
        names = {node.id for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Name)}
        assert "print" not in names or path.name == "console.py", path


def test_a_label_stays_on_its_line(run):
    labels = write_table("a", ["u", "v"], ["two\nlines", "می\u200cرود"])
    rows = pd.read_csv("t.csv")[["a"]]
    kdsl.EvolvedKernelClassifier("rbf").fit(rows, labels).save("m")
    Path("u.csv").write_text("a\n1\n-1\n")
    assert run("predict", "m", "u.csv").out.splitlines() == [r"two\nlines", "می\u200cرود"]


@pytest.mark.parametrize(("encoding", "yes"), [("ascii", r"\u0434\u0430"), ("cp1251", "да")])
def test_a_narrow_encoding_gets_what_it_can_hold(run, monkeypatch, encoding, yes):
    write_table("рост", ["юг", "север"], ["да", "нет"])

    def output(*words):
        with monkeypatch.context() as patch:
            for name in ("stdout", "stderr"):
                patch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), encoding, write_through=True))
            run(*words)
            return sys.stdout.buffer.getvalue().decode(encoding)

    assert r"Mat\xe9rn" in output("kernels")
    assert "Wrote" in output("evolve", "t.csv", "-o", "out", *QUICK)
    assert yes in output("predict", "out/model.kdsl", "t.csv").split()
    assert "proved" in output("check", "matern(1.5) on x.рост", "--data", "t.csv")
    assert "folds" in output("score", "rbf(1) on x.рост", "t.csv")


@pytest.mark.parametrize("suffix", [".png", ".pdf", ".svg"])
def test_a_picture_has_every_letter_or_its_code(run, caplog, suffix):
    names = ["рост", "温度", f"a{RED}", "R&D $x^$", "\U0010fffd", "ℒⒶ"]
    pd.DataFrame(np.random.default_rng(0).normal(size=(20, 6)), columns=names).to_csv("t.csv", index=False)
    with warnings.catch_warnings(action="always"):
        words = "rbf(0.1) * rbf(1) on x.温度", "t.csv", "--target", "none", "-o", f"k{suffix}"
        assert "note" not in run("plot", *words).err and not caplog.records
    if suffix == ".svg":
        texts = re.findall(r"<!-- (.*) -->", Path("k.svg").read_text(encoding="utf-8"))
        assert {"рост", r"a\x1b[31m", r"\U0010fffd", names[-1]} <= set(texts)
