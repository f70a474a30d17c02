"""Folders of Parquet files, in this process and on a cluster."""

import io
import json
import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

import kdsl
from kdsl.search.auto.breeding import Breeder

pytestmark = pytest.mark.timeout(240)
QUICK = "--max-evaluations", 3, "--json"


def rows(count, task, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(count, 2)), columns=["a", "b"])
    table["kind"] = rng.choice(["red", "green", None], count)
    signal = np.sin(3 * table.a) * table.b + (table.kind == "red") + 0.2 * rng.normal(size=count)
    labels = np.array(["low", "middle", "high"])[np.digitize(signal, [0, 0.8])]
    return table.assign(target=np.exp(signal / 2) if task == "regression" else labels)


def write(table, parts=12):
    Path("rows").mkdir()
    Path("rows/_SUCCESS").touch()
    for number, part in enumerate(np.array_split(np.arange(len(table)), parts)):
        table.iloc[part].to_parquet(f"rows/part.{number}.parquet", index=False)


@pytest.fixture
def small_sample(monkeypatch):
    for module in ("cli.evolve", "cluster.partitions"):
        monkeypatch.setattr(f"kdsl.{module}.SAMPLE_ROWS", 1000)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as local:
        yield local


def test_a_small_folder_is_its_files_in_a_row(run):
    write(table := rows(400, "classes"))
    table.to_parquet("all.parquet")
    ours, theirs = (json.loads(run("evolve", name, *QUICK).out) for name in ("rows", "all.parquet"))
    assert (ours["kernel"], ours["score"]) == (theirs["kernel"], theirs["score"])
    for options in (), ("--json",), ("--probabilities", "--copy", "a"):
        ours, theirs = (
            run("predict", "kdsl-out/model.kdsl", name, *options) for name in ("rows", "all.parquet")
        )
        assert ours.err == theirs.err and "accuracy" in ours.err and ours.out == theirs.out


def test_the_model_is_trained_on_the_rows_outside_the_sample(run, small_sample):
    write(table := rows(6000, "regression"))
    found = json.loads(run("evolve", "rows", *QUICK, "--set", "without=warp").out)
    model, unseen = kdsl.load_model("kdsl-out/model.kdsl"), rows(500, "regression", 1)
    exact, few = (
        kdsl.KernelRidgeRegressor(model.kernel_, model.C_).fit(part.iloc[:, :3], part.target).predict(unseen)
        for part in (table, table[:1000])
    )
    assert model.training.rows == 6000 and "sample" in found["split"]
    assert np.median(abs(model.predict(unseen) - exact)) < np.median(abs(few - exact)) / 1.5


def test_a_class_that_the_sample_misses_is_learnt(run, small_sample):
    table = rows(6000, "classes")
    table.loc[[1001, 3002, 5003], ["a", "target"]] = [6.0, "rare"]
    table.loc[950:999, "target"] = [""] * 49 + ["last"]
    write(table)
    run("evolve", "rows", *QUICK)
    assert {"rare", "last"} < {*kdsl.load_model("kdsl-out/model.kdsl").classes_}


@pytest.mark.parametrize("task", ["classes", "regression"])
def test_a_cluster_that_loses_a_worker_gives_one_machines_predictions(run, small_sample, cluster, task):
    write(rows(3000, task), 5)
    run("evolve", "rows", "-o", "alone", *QUICK)
    killed, log, address = [], logging.getLogger("kdsl.progress"), ("--scheduler", cluster.scheduler_address)

    def kill(record):
        if (
            not killed
            and record.getMessage().endswith("pass 2")
            and int(record.args[0].replace(",", "")) > 1200
        ):
            killed.append(worker := cluster.workers[0].process.process)
            cluster.loop.add_callback(worker.kill)
        return True

    log.addFilter(kill)
    try:
        run("evolve", "rows", "-o", "spread", *QUICK, *address)
    finally:
        log.removeFilter(kill)
    option = ("--interval", 0.9) if task == "regression" else ("--probabilities",)
    alone = run("predict", "alone/model.kdsl", "rows", *option).out
    spread = run("predict", "spread/model.kdsl", "rows", *option, *address).out
    assert killed and not killed[0].is_alive()
    pd.testing.assert_frame_equal(*(pd.read_csv(io.StringIO(text)) for text in (alone, spread)), atol=1e-5)


def test_subfolders_give_a_column(run):
    table = rows(400, "regression").rename(columns={"target": "price"})
    table.fillna("none at all").to_parquet("rows", partition_cols=["kind"])
    assert "say which with --target" in run("evolve", "rows", code=1).err
    said = run("evolve", "rows", "--target", "price", *QUICK).err
    assert "400 rows, 3 features" in said and "categorical: `kind`" in said


def test_files_as_pandas_leaves_them_are_one_table(run):
    table = rows(450, "classes").assign(year=2020)
    Path("rows/year=2020").mkdir(parents=True)
    Path("rows/README").write_text("Rows.")
    table[:150].to_parquet("rows/year=2020/a.parquet")
    table[150:300].sample(frac=1, random_state=0).to_parquet("rows/year=2020/b.parquet")
    table[300:].assign(kind=np.nan).to_parquet("rows/year=2020/c")
    assert "450 rows, 4 features" in run("evolve", "rows", *QUICK).err


def test_a_stray_target_in_a_file_of_its_own_counts_as_the_least(run, small_sample, monkeypatch):
    monkeypatch.setattr(Breeder, "scouts", lambda breeder: [breeder.tuned_rbf(0.0)])
    table, unseen = (
        rows(3000, "regression", seed).assign(target=lambda t: np.exp(2 * t.a + 0.3 * t.b)) for seed in (0, 1)
    )
    write(table, 3)
    table[:1].assign(target=0.0).to_parquet("rows/part.9.parquet")
    assert json.loads(run("evolve", "rows", *QUICK).out)["target_power"] == 0
    said = kdsl.load_model("kdsl-out/model.kdsl").predict(unseen)
    assert np.median(np.abs(np.log(said / unseen.target))) < 0.1


def test_what_is_wrong_with_a_folder_is_named(run):
    Path("empty").mkdir()
    assert "no Parquet files" in run("evolve", "empty", code=1).err
    write(table := rows(100, "classes"), 3)
    table.drop(columns="b").to_parquet("rows/part.1.parquet")
    assert "differ in the columns `b`" in run("evolve", "rows", code=1).err
    table.assign(b="text").to_parquet("rows/part.1.parquet")
    assert "differ in type" in run("evolve", "rows", code=1).err
    Path("rows/part.1.parquet").write_bytes(Path("rows/part.0.parquet").read_bytes()[:-20])
    assert "part.1.parquet: the Parquet file is cut short" in run("evolve", "rows", code=1).err
