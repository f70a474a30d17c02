"""The default search beside CatBoost with its defaults, on real tables with levels and gaps.

    python benchmarks/tables.py FOLDER [--rows 1000] [--apart NAME ...]

A ratio is (kdsl's figure + 1) / (CatBoost's + 1), and ratios are averaged geometrically. Time is processor
time on one thread, to fit and to predict. `--apart` names tables to be summed up by themselves too.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from cases import Case, tables
from catboost import CatBoostClassifier, CatBoostRegressor
from joblib import Parallel, delayed
from scipy.stats import gmean
from sklearn.svm import SVC

from kdsl.search.estimators import estimator_for


def measure(case: Case) -> dict[str, object]:
    warnings.simplefilter("ignore")
    ours = estimator_for("regression" if case.regression else "classification", n_jobs=1)
    ours.fit(case.X[:150], case.y[:150])  # This loads code, which is no part of the comparison.
    theirs = (CatBoostRegressor if case.regression else CatBoostClassifier)(
        cat_features=list(case.X.select_dtypes(exclude="number")),
        thread_count=1, silent=True, allow_writing_files=False,
    )  # fmt: skip
    row: dict[str, object] = {"table": case.name}
    for side, model in {"kdsl": ours, "CatBoost": theirs}.items():
        began = time.process_time()
        row[f"error, {side}"] = case.error(model.fit(case.X, case.y))
        row[f"seconds, {side}"] = time.process_time() - began
        row[f"log loss, {side}"] = np.nan if case.regression else case.log_loss(model)
    if case.regression:
        low, high = ours.predict_interval(case.X_test).T
        row["inside the 90% interval"] = 100 * np.mean((low <= case.y_test) & (case.y_test <= high))
    else:
        plain = SVC(kernel=ours.kernel_, C=ours.C_).fit(case.X, case.y)
        row["error, plain SVC"] = case.error(plain)
    return row | {"formula's length": len(ours.kernel_.formula)}


def summary(rows: pd.DataFrame) -> str:
    def ratio(figure: str, part: pd.DataFrame, more: int = 1) -> float:
        return float(gmean((part[f"{figure}, kdsl"] + more) / (part[f"{figure}, CatBoost"] + more)))

    numbers = rows.index.str.startswith("reg-")
    return (
        f"{len(rows)} tables: error {ratio('error', rows[~numbers]):.3f}, "
        f"log loss {ratio('log loss', rows[~numbers]):.3f}, RMSE {ratio('error', rows[numbers]):.3f}, "
        f"time {ratio('seconds', rows, 0):.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1000, help="the most rows to train on")
    parser.add_argument("--apart", nargs="+", default=[], metavar="NAME")
    options = parser.parse_args()
    fits = pd.DataFrame(Parallel(-1)(map(delayed(measure), tables(options.folder, options.rows))))
    rows, lengths = fits.groupby("table").mean(), fits["formula's length"]
    print(rows.sort_index(axis=1).round(2).to_string(), summary(rows), sep="\n")
    if options.apart:
        print(f"Apart, {summary(rows.loc[options.apart])}\nThe other {summary(rows.drop(options.apart))}")
    print(f"Formulas: median {lengths.median():.0f} characters, longest {lengths.max()}")


if __name__ == "__main__":
    main()
