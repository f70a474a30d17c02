"""Whether the score that `kdsl evolve` reports comes true on fresh rows.

    python benchmarks/promise.py [--tables FOLDER] [--series FOLDER] [--rows 1000 200] [--draws 1]

Each table and series is run as it is, and with half as many rows again that are copies. A miss is the fresh
rows' score less the reported one, in reported standard errors. It is positive where the report was too
hopeful. The ratio is the geometric mean of the fresh rows' error over the reported one, each rate plus 1%.
"""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
from cases import Case, series, tables
from joblib import Parallel, delayed
from scipy.stats import gmean

import kdsl
from kdsl.model.metrics import metric_named
from kdsl.scoring.plan import planned, splitter_for
from kdsl.scoring.procedure import assessed
from kdsl.search.estimators import estimator_for


def measure(kind: str, case: Case, copies: bool) -> dict[str, object]:
    warnings.simplefilter("ignore")
    rows, rng = np.arange(len(case.y)), np.random.default_rng(len(case.y))
    rows = rng.permutation(np.append(rows, rng.choice(rows, len(rows) // 2))) if copies else rows
    task, metric = "regression" if case.regression else "classification", metric_named(None, case.regression)
    with TemporaryDirectory() as folder:
        case.X.assign(target=case.y).iloc[rows].to_csv(path := Path(folder, "rows.csv"), index=False)
        data = kdsl.load_data(path, "target", task=task)
        case.X_test.assign(target=case.y_test).to_csv(path, index=False)
        fresh = kdsl.load_data(path, schema=data.schema)
    model, began = estimator_for(task, n_jobs=1), perf_counter()
    score, error = assessed(model, planned(data, splitter_for(data, "auto"), metric, None, 0)).score
    truth = metric.score(metric.loss(model.model_.judged(fresh.table, fresh.y)))
    miss = (truth - score) / error * (1 if case.regression else -1)
    figures = {
        "reported": score,
        "error": error,
        "fresh": truth,
        "miss": miss,
        "ratio": truth / score if case.regression else (1.01 - truth) / (1.01 - score),
        "seconds": perf_counter() - began,
    }
    return {"data": kind + ", with copies" * copies, "name": case.name, **figures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--series", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 200], help="to take of each table")
    parser.add_argument("--draws", type=int, default=1)
    options = parser.parse_args()
    cases = [("Series", case) for case in series(options.series)] if options.series else []
    for rows in options.rows if options.tables else ():
        cases += [(f"Tables of {rows:,} rows", case) for case in tables(options.tables, rows, options.draws)]
    runs = pd.DataFrame(
        Parallel(-1)(delayed(measure)(*case, copies) for case in cases for copies in (False, True))
    )
    print(
        runs.round(3).to_string(),
        "\n\n| Data | Runs | Within two errors | Median miss | Ratio |\n|---|--:|--:|--:|--:|",
    )
    for title, part in (*runs.groupby("data"), ("All", runs)):
        figures = f"{(part.miss.abs() <= 2).mean():.0%} | {part.miss.median():+.2f} | {gmean(part.ratio):.2f}"
        print(f"| {title} | {len(part)} | {figures} |")


if __name__ == "__main__":
    main()
