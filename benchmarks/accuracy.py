"""The default search's error on unseen rows, beside scikit-learn's grid-searched RBF on the same splits.

    python benchmarks/accuracy.py FOLDER ...    every .libsvm file; names that begin `reg-` are regression
    python benchmarks/accuracy.py --structure   generated problems whose answer is known

Error is the percentage misclassified, or the RMSE as a percentage of the target's standard deviation. A ratio
is (kdsl's error + 1) / (the RBF's + 1), and ratios are averaged geometrically. Times are wall-clock seconds
for one fit, with kdsl on all cores and the grid search on one.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cases import TEST_ROWS, Case, folds_of
from scipy.stats import gmean
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from kdsl.search.estimators import estimator_for

NAMED_SHARE = 0.02  # of the importance, from which a column counts as named


class Comparison(NamedTuple):
    name: str
    regression: bool
    errors: np.ndarray  # the RBF's and kdsl's
    seconds: np.ndarray

    @property
    def ratio(self) -> float:
        return float((self.errors[1] + 1) / (self.errors[0] + 1))


class Puzzle(NamedTuple):
    """Uniform columns from -1 to 1, of which the first `deciding` give the label; then they are shuffled."""

    name: str
    rows: int
    width: int
    deciding: int
    label: Callable[[np.ndarray], np.ndarray]

    def drawn(self, seed: int) -> tuple[Case, np.ndarray]:
        """With the order that its columns were put in."""
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1, 1, (self.rows + TEST_ROWS, self.width))
        y, order = self.label(X[:, : self.deciding]), rng.permutation(self.width)
        return Case(self.name, False, *np.split(X[:, order], [self.rows]), *np.split(y, [self.rows])), order


PUZZLES = (
    Puzzle("4 x 4 checkerboard", 250, 2, 2, lambda X: np.floor(2 * X).sum(axis=1) % 2 == 0),
    Puzzle("sign of a product of 2", 400, 30, 2, lambda X: X.prod(axis=1) > 0),
    Puzzle("sign of a product of 3", 400, 30, 3, lambda X: X.prod(axis=1) > 0),
    Puzzle("sign of a product of 4", 400, 20, 4, lambda X: X.prod(axis=1) > 0),
    Puzzle("sum of two products", 400, 25, 4, lambda X: X[:, 0] * X[:, 1] + X[:, 2] * X[:, 3] > 0),
    Puzzle("ball in 4 columns", 400, 25, 4, lambda X: (X**2).sum(axis=1) > 1.3),
    Puzzle("sine of a product", 400, 25, 3, lambda X: np.sin(6 * X[:, 0] * X[:, 1]) > X[:, 2]),
    Puzzle("sign of a sum of 3", 400, 2000, 3, lambda X: X.sum(axis=1) > 0),
    Puzzle("shuffled labels", 400, 20, 0, lambda X: np.arange(len(X)) % 2 == 0),
)


def tuned_rbf(regression: bool, width: int) -> Any:
    """42 settings by five-fold cross-validation, on standardised columns."""
    grid = {"C": np.geomspace(1 / 4, 256, 6), "gamma": np.geomspace(1 / 256, 16, 7) / width}
    model = make_pipeline(StandardScaler(), GridSearchCV(SVR(epsilon=0.05) if regression else SVC(), grid))
    return TransformedTargetRegressor(model, transformer=StandardScaler()) if regression else model


def searcher(regression: bool, options: argparse.Namespace) -> Any:
    task = "regression" if regression else "classification"
    return estimator_for(task, max_time=options.max_time, settings={"without": options.without})


def compare(path: Path, options: argparse.Namespace) -> Comparison:
    cases, errors, seconds = folds_of(path, options.rows, options.splits), np.zeros(2), np.zeros(2)
    name, regression, X, _, *targets = cases[0]
    for case in cases:
        unit = case.y_test.std() / np.concatenate(targets).std() if regression else 1
        for side, model in enumerate((tuned_rbf(regression, X.shape[1]), searcher(regression, options))):
            began = time.perf_counter()
            errors[side] += unit * case.error(model.fit(case.X, case.y))
            seconds[side] += time.perf_counter() - began
    return Comparison(name, regression, errors / len(cases), seconds / len(cases))


def accuracy_table(options: argparse.Namespace) -> Iterator[str]:
    paths = [path for folder in options.folders for path in sorted(folder.glob("*.libsvm*"))]
    yield "| Set | RBF error | kdsl error | Ratio | RBF seconds | kdsl seconds |\n|---|--:|--:|--:|--:|--:|"
    rows = []
    for path in paths:
        if not options.only or path.name.partition(".libsvm")[0] in options.only:
            rows.append(row := compare(path, options))
            cells = (f"{value:.2f}" for value in (*row.errors, row.ratio, *row.seconds))
            yield f"| {row.name} | {' | '.join(cells)} |"
    yield "\n| Task | Sets | Ratio | Worst set, points | Time, times the RBF's |\n|---|--:|--:|--:|--:|"
    for task, regression in (("Classification", False), ("Regression", True)):
        if part := [row for row in rows if row.regression == regression]:
            ratio, worst = gmean([row.ratio for row in part]), max(np.diff(row.errors)[0] for row in part)
            slower = gmean([row.seconds[1] / row.seconds[0] for row in part])
            yield f"| {task} | {len(part)} | {ratio:.3f} | {worst:+.1f} | {slower:.1f} |"


def solve(puzzle: Puzzle, seed: int, model: Any) -> tuple[float, float, bool]:
    """The two errors, and whether kdsl names just the deciding columns, or says that there are none."""
    case, order = puzzle.drawn(seed)
    rival, outcome = tuned_rbf(False, puzzle.width).fit(case.X, case.y), model.fit(case.X, case.y).outcome_
    named = set(order[np.array(outcome.importances) >= NAMED_SHARE])
    is_right = named == set(range(puzzle.deciding)) if puzzle.deciding else "chance" in outcome.sentences[-1]
    return case.error(rival), case.error(model), is_right


def structure_table(options: argparse.Namespace) -> Iterator[str]:
    yield "| Problem | Rows x columns | RBF error | kdsl error | Worst draw | Columns right |"
    yield "|---|--:|--:|--:|--:|--:|"
    for puzzle in PUZZLES:
        draws = [solve(puzzle, seed, clone(searcher(False, options))) for seed in range(options.draws)]
        theirs, ours, right = np.array(draws).T
        figures = f"{theirs.mean():.1f} | {ours.mean():.1f} | {ours.max():.1f}"
        shape, named = f"{puzzle.rows} x {puzzle.width}", f"{right.sum():.0f} of {len(draws)}"
        yield f"| {puzzle.name} | {shape} | {figures} | {named} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--only", nargs="+", metavar="SET", help="names of sets, without .libsvm")
    parser.add_argument("--rows", type=int, default=1000, help="the most rows to take of a set")
    parser.add_argument("--splits", type=int, default=10, help="how many of twice five folds to run")
    parser.add_argument("--structure", action="store_true")
    parser.add_argument("--draws", type=int, default=10, help="of each generated problem")
    parser.add_argument("--without", default="", help="ingredients to leave out, as in weigh,rank")
    parser.add_argument("--max-time", type=float)
    options = parser.parse_args()
    if not (options.folders or options.structure):
        parser.error("give a folder of .libsvm files, or --structure")
    for folder in options.folders:
        if not any(folder.glob("*.libsvm*")):
            parser.error(f"there is no .libsvm file in {folder}")
    # The first fits of a process load or compile code, which is no part of the comparison.
    X = np.random.default_rng(0).normal(size=(90, 3))
    for regression in (False, True):
        searcher(regression, options).set_params(max_time=None).fit(X, (X > 0).sum(axis=1))
    for table in [accuracy_table] * bool(options.folders) + [structure_table] * options.structure:
        for line in table(options):
            print(line, flush=True)
        print()


if __name__ == "__main__":
    main()
