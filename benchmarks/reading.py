"""Reading data beside scikit-learn and pandas: python benchmarks/reading.py [MEGABYTES]"""

import csv
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse, random_array
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from timing import print_table, seconds

from kdsl.io.data import load_data

# Linux alone tells a new process's own peak.
PEAK = """
import re, sys, pyarrow.compute, pyarrow.csv
from kdsl.io.data import load_data
def kibibytes(name):
    return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
before = kibibytes("VmRSS")
size = load_data(sys.argv[1]).table.values.nbytes
print(f"{1024 * (kibibytes('VmHWM') - before) / size:.2f}")
"""


def compare(
    work: str, ours: Callable[[], Any], peer: str, theirs: Callable[[], Any], memory: str = ""
) -> list[str]:
    """In turns, so that a busy moment does not fall on one side."""
    own, other = np.min([(seconds(ours), seconds(theirs)) for _ in range(3)], axis=0)
    return [work, peer, f"{1e3 * own:.4g}", f"{1e3 * other:.4g}", f"{other / own:.2g}", memory]


def peak(path: Path) -> str:
    return subprocess.run([sys.executable, "-c", PEAK, path], capture_output=True, text=True).stdout.strip()


def numeric(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(rows, 20))).add_prefix("x").assign(y=rng.choice([-1, 1], rows))


def mixed(rows: int) -> pd.DataFrame:
    rng, start = np.random.default_rng(0), np.datetime64("2020-01-01")
    numbers = pd.DataFrame(rng.normal(size=(rows, 8))).add_prefix("x").mask(rng.random((rows, 8)) < 0.05)
    return numbers.assign(
        town=rng.choice([f"town {number}" for number in range(1000)], rows),
        colour=rng.choice(["red", "blue", ""], rows),
        paid=rng.random(rows) < 0.5,
        day=start + rng.integers(1000, size=rows),
        moment=start + rng.integers(10**8, size=rows).astype("m8[s]"),
        y=rng.choice(["yes", "no"], rows),
    )


TABLES = {
    "numbers": (numeric, csv.QUOTE_MINIMAL),
    "with levels, dates and gaps": (mixed, csv.QUOTE_MINIMAL),
    "the same, all quoted": (mixed, csv.QUOTE_ALL),
}


def grow(path: Path, megabytes: int) -> None:
    block = path.read_bytes()
    path.write_bytes(block * max(1, round(megabytes * 1e6 / len(block))))


def rows(megabytes: int = 100) -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    dense, y = rng.normal(size=(5000, 20)), rng.choice([-1, 1], 5000)
    text = random_array((5000, 50_000), density=0.001, rng=rng, format="csr")
    text.data = text.data.round(6) + 1
    shapes = {"4 decimals": dense.round(4), "16 digits": dense, "50,000 sparse columns": text}
    with TemporaryDirectory() as folder:
        path = Path(folder) / "data.libsvm"
        for shape, X in shapes.items():
            dump_svmlight_file(X, y, str(path), zero_based=False)
            ours, theirs = load_data(path).X, load_svmlight_file(path)[0]
            assert (ours != theirs).nnz == 0 if issparse(ours) else (ours == theirs.toarray()).all()
            grow(path, megabytes)
            work = f"LIBSVM, {megabytes} MB, {shape}"
            yield compare(
                work, partial(load_data, path), "load_svmlight_file", partial(load_svmlight_file, path)
            )
        path = Path(folder) / "data.csv"
        for shape, (make, quoting) in TABLES.items():
            options = {"index": False, "float_format": "%.6g", "quoting": quoting}
            make(round(1e9 * megabytes / len(make(1000).to_csv(**options)))).to_csv(path, **options)
            work = f"CSV, {megabytes} MB, {shape}"
            yield compare(work, partial(load_data, path), "read_csv", partial(pd.read_csv, path), peak(path))
            if make is mixed:
                dated = partial(pd.read_csv, path, parse_dates=["day", "moment"])
                yield compare(work, partial(load_data, path), "read_csv, parsing dates", dated)


if __name__ == "__main__":
    header = ["Work", "Peer", "kdsl, ms", "Peer, ms", "Ratio", "Peak memory, in tables"]
    print_table(header, rows(*map(int, sys.argv[1:])))
