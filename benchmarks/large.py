"""Up to ten million generated rows: python benchmarks/large.py [solver] [handover] [evolve] [cluster]"""

import json
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any

import numpy as np
import pandas as pd
import psutil
from generated import TASKS, interactions
from timing import command, print_table

import kdsl

KERNELS = {
    TASKS[0]: "rbf(0.1) on x[0:8] + rbf(1) on x[2]",
    TASKS[1]: "rbf(0.1) on x[0:8]",
    TASKS[2]: "matern(1.5, 6) on x[0:8]",
}
TREES = """
import sys, pandas, sklearn.ensemble
rows, test = map(pandas.read_csv, sys.argv[1:])
y, truth = rows.pop("target"), test.pop("target")
trees = sklearn.ensemble.HistGradientBoostingClassifier(max_iter=500, random_state=0)
print(1 - trees.fit(rows, y).score(test, truth))
"""


class Peaks(Thread):
    """The most resident memory, in MiB, of this process and of each that it has started."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.found, self.done = dict[int, float](), Event()

    def run(self) -> None:
        while not self.done.wait(0.1):
            for process in (own := psutil.Process(), *own.children(recursive=True)):
                try:
                    size = process.memory_info().rss / 2**20
                except psutil.Error:
                    continue
                self.found[process.pid] = max(size, self.found.get(process.pid, 0))


def error(model: Any, task: str) -> float:
    """The percentage misclassified, or the RMSE as a percentage of the target's deviation."""
    X = interactions(20_000, task, seed=1)
    y, said = X.pop("target"), model.predict(X)
    return float(
        100 * (np.sqrt(np.mean((said - y) ** 2)) / y.std() if task == TASKS[2] else np.mean(said != y))
    )


def fit(task: str, count: int, landmarks: Any) -> list[str]:
    X, kernel = interactions(count, task), KERNELS[task]
    y = X.pop("target")
    model = (
        kdsl.KernelRidgeRegressor(kernel, 300)
        if task == TASKS[2]
        else kdsl.KernelSVC(kernel, 3, loss="squared_hinge")
    )
    model.set_params(landmarks=landmarks).fit(X[:3000], y[:3000])
    (peaks := Peaks()).start()
    before, began = psutil.Process().memory_info().rss / 2**20, time.perf_counter()
    model.fit(X, y)
    seconds, grown = time.perf_counter() - began, max([before, *peaks.found.values()]) - before
    kept = model.expansion_.coefficients.count_nonzero(axis=0).max()
    return [f"{kept:,}", f"{seconds:.1f}", f"{grown:,.0f}", f"{error(model, task):.2f}"]


def fits(cases: list[tuple[str, int, Any]]) -> None:
    def rows() -> Iterator[list[str]]:
        for task, count, landmarks in cases:
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                figures = fresh.submit(fit, task, count, landmarks).result()
            yield [f"{task}, {count:,} rows" + ", exact" * (not landmarks), *figures]

    print_table(["Fit", "Most vectors for one function", "Seconds", "Added MiB", "Error, %"], rows())


def solver() -> None:
    fits([(task, count, "auto") for task in TASKS for count in (10_000, 100_000, 1_000_000)])


def handover() -> None:
    fits([(task, 10_000, None) for task in TASKS])


def evolve() -> None:
    with TemporaryDirectory() as folder:
        for name, count, seed in (("few", 300, 2), ("test", 50_000, 1), ("rows", 1_000_000, 0)):
            interactions(count, seed=seed).to_csv(f"{folder}/{name}.csv", index=False)
        command(folder, "-m", "kdsl", "evolve", "few.csv", "-o", "few")
        ours = command(folder, "-m", "kdsl", "evolve", "rows.csv", "--json")
        score = json.loads(
            command(folder, "-m", "kdsl", "predict", "kdsl-out/model.kdsl", "test.csv", "--json")[2]
        )["score"]
        trees = command(folder, "-c", TREES, "rows.csv", "test.csv")
    print(json.loads(ours[2])["formula"], *json.loads(ours[2])["remarks"], sep="\n")
    print_table(
        ["A CSV of 1,000,000 x 16", "Seconds", "Peak MiB", "Error, %"],
        [
            [name, f"{seconds:.0f}", f"{peak:,.0f}", f"{100 * wrong:.2f}"]
            for name, (seconds, peak, _), wrong in (
                ("`kdsl evolve`", ours, 1 - score),
                ("boosted trees", trees, float(trees[2])),
            )
        ],
    )


def cluster(files: int = 40, rows_in_a_file: int = 250_000) -> None:
    import logging

    from distributed import LocalCluster

    from kdsl.cli.app import app

    passes: list[tuple[str, float, int]] = []

    def note_pass(record: logging.LogRecord) -> bool:
        passes.append((record.getMessage(), time.perf_counter(), psutil.net_io_counters().bytes_sent))
        return True

    logging.getLogger("kdsl.progress").addFilter(note_pass)
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "2GiB", "silence_logs": 50}
    with TemporaryDirectory() as folder, LocalCluster(n_workers=2, threads_per_worker=1, **options) as local:
        Path(folder, "rows").mkdir()
        for seed in range(files):
            interactions(rows_in_a_file, seed=10 + seed).to_parquet(f"{folder}/rows/{seed}.parquet")
        (peaks := Peaks()).start()
        words, began = ["evolve", f"{folder}/rows", "-o", f"{folder}/out"], time.perf_counter()
        app([*words, "--scheduler", local.scheduler_address], standalone_mode=False)
        seconds, wrong = (
            time.perf_counter() - began,
            error(kdsl.load_model(f"{folder}/out/model.kdsl"), TASKS[0]),
        )
    last = pd.DataFrame([each for each in passes if each[0].startswith(f"{files * rows_in_a_file:,} rows")])
    print(f"\n{seconds:.0f} s, error {wrong:.2f}%; peak MiB: {sorted(map(round, peaks.found.values()))}")
    print(f"{last[0].iloc[-1]}; the seconds and bytes of each pass:", last[[1, 2]].diff().dropna(), sep="\n")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("solver", "handover", "evolve", "cluster"):
        {"solver": solver, "handover": handover, "evolve": evolve, "cluster": cluster}[part]()
