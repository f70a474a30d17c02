"""What each ingredient of the default search is worth.

    python benchmarks/ablation.py [--tables FOLDER] [--sets FOLDER ...] [--series FOLDER] [--without NAME ...]

A cell is the mean change in the logarithm of error + 1 when the ingredient is left out, with its standard
error over the fits; positive means that it helps. For classes on real tables the error is the log loss,
which is less noisy. `--without a,b` leaves two out together.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from accuracy import PUZZLES
from cases import Case, folds_of, series, tables
from joblib import Parallel, delayed
from planted import planted

from kdsl.search import estimators
from kdsl.search.auto.fitness import Stage
from kdsl.search.auto.method import INGREDIENTS
from kdsl.search.auto.standings import Standings
from kdsl.search.auto.trial import Trial


def remembered(owner: Any, name: str, key: Callable[..., Any]) -> Any:
    """Searches that differ in one ingredient do mostly the same work."""
    function, results = getattr(owner, name), {}

    def once(*args: Any, **more: Any) -> Any:
        if (known := key(*args, **more)) not in results:
            results[known] = function(*args, **more)
        return results[known]

    return patch.object(owner, name, once)


def changes(case: Case, by_log_loss: bool, names: list[str]) -> np.ndarray:
    def scored(stage: Any, candidate: Any) -> Any:
        return stage.stage, stage.sample.folds[0].numbers.tobytes(), stage.identify(candidate)

    task, errors, outcome = "regression" if case.regression else "classification", [], Standings.outcome
    with (
        warnings.catch_warnings(action="ignore"),
        remembered(Stage, "__call__", scored),
        remembered(Trial, "__call__", scored),
        remembered(estimators, "train_model", lambda programs, *rest, **_: (*programs, rest[-1])),
        patch.object(Standings, "outcome", lambda self, champion, **_: outcome(self, champion)),
    ):
        for name in ["", *names]:
            model = estimators.estimator_for(task, n_jobs=1, settings={"without": name})
            errors.append((case.log_loss if by_log_loss else case.error)(model.fit(case.X, case.y)))
    return np.log1p(errors[1:]) - np.log1p(errors[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--series", type=Path)
    parser.add_argument("--without", nargs="+", default=sorted(INGREDIENTS), metavar="NAME")
    parser.add_argument("--sets", type=Path, nargs="+", default=[], help="folders of LIBSVM files")
    parser.add_argument("--rows", type=int, default=1000, help="the most rows of a table to train on")
    parser.add_argument(
        "--draws", type=int, default=4, help="of each generated problem, and twice as many planted"
    )
    options = parser.parse_args()
    real = [*tables(options.tables, options.rows, 1 + (options.rows <= 1000))] if options.tables else []
    real += [
        case
        for folder in options.sets
        for path in sorted(folder.glob("*.libsvm*"))
        for case in folds_of(path, count=2)
    ]
    suites = {
        "Classes": [case for case in real if not case.regression],
        "Numbers": [case for case in real if case.regression],
        "Series": [*series(options.series)] if options.series else [],
        "Structure": [p.drawn(seed)[0] for p in PUZZLES[:-1] for seed in range(options.draws)],
        "Planted": [planted(seed)[0] for seed in range(4 * options.draws)],
    }
    columns = {}
    for title, cases in ((title, cases) for title, cases in suites.items() if cases):
        jobs = (delayed(changes)(case, title == "Classes", options.without) for case in cases)
        found = 100 * np.array(Parallel(-1)(jobs))
        errors = found.std(axis=0, ddof=1) / np.sqrt(len(found))
        columns[title] = [
            f"{m:+.1f} ± {e:.1f}" if e else "" for m, e in zip(found.mean(axis=0), errors, strict=True)
        ]
    print(f"| Left out | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, *cells in zip(options.without, *columns.values(), strict=True):
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
