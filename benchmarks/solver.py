"""kdsl's SVM solver against scikit-learn and scikit-learn-intelex.

    python benchmarks/solver.py [FILE.libsvm ...]

Each ratio is the peer's best time over kdsl's in this run, so above 1 kdsl is faster. Rows are float64 and
standardised, every solver has its default tolerance, and a fifth of the rows are kept for prediction.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn import svm
from sklearn.base import is_classifier
from sklearn.datasets import load_svmlight_file, make_classification, make_friedman1
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.preprocessing import scale
from timing import print_table, seconds, settle

from kdsl.splits.folds import Folds, make_folds
from kdsl.svm.classifier import KernelSVC
from kdsl.svm.regressor import KernelSVR
from kdsl.svm.validation import cross_validate

MOST_CLASSES = 50


class Data(NamedTuple):
    name: str
    X: np.ndarray
    y: np.ndarray
    regression: bool


def generated(n: int, n_classes: int, columns: int = 12) -> Data:
    if not n_classes:
        X, y = make_friedman1(n, columns, noise=1, random_state=0)
        return Data(f"{n:,} x {columns}, regression", scale(X), scale(y), True)
    X, y = make_classification(n, columns, n_informative=8, n_classes=n_classes, flip_y=0.05, random_state=0)
    return Data(f"{n:,} x {columns}, {n_classes} classes", scale(X), y, False)


def loaded(path: Path) -> Data:
    X, y = load_svmlight_file(path)
    order, (labels, codes) = np.random.default_rng(0).permutation(len(y)), np.unique(y, return_inverse=True)
    regression = len(labels) > MOST_CLASSES
    y = scale(y) if regression else codes
    return Data(path.name.partition(".")[0], scale(X.toarray())[order], y[order], regression)


def validation_rows(data: Data) -> Iterator[list[str]]:
    gram, rng = rbf_kernel(data.X), np.random.default_rng(0)
    folds = make_folds(data.y, 3, rng, stratify=not data.regression)
    cells = [data.name]
    for C in (1, 30):
        peer = (svm.SVR if data.regression else svm.SVC)(kernel="precomputed", C=C)
        epsilon = 0.1 if data.regression else None
        ours = seconds(partial(cross_validate, gram, data.y, Folds(folds), [C], epsilon=epsilon), runs=3)
        theirs = seconds(partial(cross_val_score, peer, gram, data.y, cv=PredefinedSplit(folds)))
        cells += [f"{1e3 * ours:.2f}", f"{theirs / ours:.1f}x"]
    yield cells


def estimator_row(data: Data, text: str, C: float, peers: list[Any]) -> list[str]:
    split = len(data.y) * 4 // 5
    X, y, Z = data.X[:split], data.y[:split], data.X[split:]
    ours = (KernelSVR if data.regression else KernelSVC)(text, C)
    cells = [data.name, f"{C:g}"]
    for job in (lambda model: model.fit(X, y), lambda model: model.predict(Z)):
        settle()
        own = seconds(partial(job, ours), runs=3)
        cells += [
            f"{1e3 * own:.2f}",
            *(f"{seconds(partial(job, peer), runs=1) / own:.1f}x" for peer in peers),
        ]
    found, expected = ours.predict(Z), peers[0].predict(Z)
    same = found == expected if is_classifier(ours) else np.abs(found - expected) < 0.01
    return [*cells, f"{same.mean():.2%}"]


def rbf_rows(data: Data) -> Iterator[list[str]]:
    with warnings.catch_warnings(action="ignore"):
        from sklearnex import svm as intelex

    gamma = 1 / data.X.shape[1]
    for C in (1, 30):
        peers = [(home.SVR if data.regression else home.SVC)(gamma=gamma, C=C) for home in (svm, intelex)]
        yield estimator_row(data, f"rbf({gamma})", C, peers)


def composite_rows(data: Data) -> Iterator[list[str]]:
    gamma = 1 / data.X.shape[1]

    def composite(X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        gram = rbf_kernel(X, Z, gamma)
        gram *= polynomial_kernel(X, Z, 2, gamma)
        gram += rbf_kernel(X, Z, 4 * gamma)
        return gram

    text = f"rbf({gamma}) * poly(2, {gamma}) + rbf({4 * gamma})"
    yield estimator_row(data, text, 1, [(svm.SVR if data.regression else svm.SVC)(kernel=composite)])


def table(title: str, header: str, rows: Callable[[Data], Iterator[list[str]]], sets: list[Data]) -> None:
    print(f"\n### {title}")
    print_table(header.split(" | "), (cells for data in sets for cells in rows(data)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, help="LIBSVM files to add to the generated sets")
    files = [loaded(path) for path in parser.parse_args().files]
    small = [generated(*shape) for shape in [(250, 2), (600, 2), (2000, 2), (800, 4), (1500, 10), (600, 0)]]
    header = "Data | C = 1, ms | `cross_val_score` | C = 30, ms | `cross_val_score`"
    table("Three-fold cross-validation on a given Gram matrix", header, validation_rows, small)
    sets = [small[0], *small[2:4], small[5], generated(5000, 0), generated(5000, 2, 300), *files]
    header = "Data | C | Fit, ms | scikit-learn | intelex | Predict, ms | scikit-learn | intelex | Agreement"
    table("RBF kernel", header, rbf_rows, sets)
    header = "Data | C | Fit, ms | NumPy callable | Predict, ms | NumPy callable | Agreement"
    table("RBF x polynomial + RBF", header, composite_rows, sets)


if __name__ == "__main__":
    main()
