"""Training and test rows from folders of data, for the benchmarks of accuracy."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold, train_test_split

TEST_ROWS = 2000


class Case(NamedTuple):
    name: str
    regression: bool
    X: Any
    X_test: Any
    y: np.ndarray
    y_test: np.ndarray

    def error(self, model: Any) -> float:
        """The percentage misclassified, or the RMSE as a percentage of the target's deviation."""
        if self.regression:
            return float(
                100 * np.sqrt(np.mean((model.predict(self.X_test) - self.y_test) ** 2)) / self.y_test.std()
            )
        return float(100 * np.mean(np.ravel(model.predict(self.X_test)) != self.y_test))

    def log_loss(self, model: Any) -> float:
        """Times 100, of probabilities that are at least 1e-4."""
        is_true = self.y_test[:, None] == model.classes_
        return float(
            -100 * np.log((model.predict_proba(self.X_test) * is_true).sum(axis=1).clip(1e-4)).mean()
        )


def tables(folder: Path, rows: int = 1000, draws: int = 2) -> Iterator[Case]:
    """CSV files with a column `target`, which is a number if the file's name begins `reg-`."""
    for path in sorted(folder.glob("*.csv*")):
        frame, regression = pd.read_csv(path), path.name.startswith("reg-")
        X = frame.drop(columns="target")
        X = X.fillna(dict.fromkeys(X.select_dtypes(exclude="number"), "missing"))
        y = frame["target"].to_numpy() if regression else pd.factorize(frame["target"], sort=True)[0]
        taken = min(rows, int(0.7 * len(y)))
        for seed in range(draws):
            parts = train_test_split(
                X, y, train_size=taken, test_size=min(TEST_ROWS, len(y) - taken),
                random_state=seed, stratify=None if regression else y,
            )  # fmt: skip
            yield Case(path.name.partition(".")[0], regression, *parts)


def folds_of(path: Path, rows: int = 1000, count: int = 10) -> list[Case]:
    """The first of twice five folds of a LIBSVM file, whose labels are numbers if its name begins `reg-`."""
    name, (stored, targets) = path.name.partition(".libsvm")[0], load_svmlight_file(str(path))
    chosen, regression = np.random.default_rng(0).permutation(len(targets))[:rows], name.startswith("reg-")
    X, y = stored[chosen].toarray(), targets[chosen]
    dealer = (RepeatedKFold if regression else RepeatedStratifiedKFold)(
        n_splits=5, n_repeats=2, random_state=0
    )
    return [Case(name, regression, X[a], X[b], y[a], y[b]) for a, b in dealer.split(X, y)][:count]


def series(folder: Path, ends: tuple[int, ...] = (0, 2, 4)) -> Iterator[Case]:
    """CSV files of `date,value`. The test rows are two years that end so many years before the last date."""
    for path in sorted(folder.glob("*.csv")):
        frame = pd.read_csv(path, parse_dates=["date"])
        for years in ends:
            start, end = (frame["date"].max() - pd.DateOffset(years=years + back) for back in (2, 0))
            past, future = frame[frame["date"] <= start], frame[frame["date"].between(start, end, "right")]
            values = past["value"].to_numpy(), future["value"].to_numpy()
            yield Case(path.stem, True, past[["date"]], future[["date"]], *values)
