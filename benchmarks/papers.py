"""The two papers' experiments, with their figures in brackets beside ours.

    python benchmarks/papers.py FOLDER [PART ...] [--picture FILE]

FOLDER holds the sets that are named below, as NAME.libsvm.
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import wilcoxon
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit
from timing import print_table

import kdsl
from kdsl.compiler.workspace import Workspace
from kdsl.model.intake import Intake
from kdsl.search.baselines import BestC
from kdsl.search.loop import Search
from kdsl.search.outcome import Outcome
from kdsl.search.papers.gp import GP
from kdsl.search.papers.infoboost import InfoBoost
from kdsl.search.problem import Problem
from kdsl.search.scaling import Scaling
from kdsl.splits.splitter import Splitter
from kdsl.svm.examples import Examples
from kdsl.svm.models import Recipe, train_model
from kdsl.table.reading import as_table

SEEDS = range(5)
KERNELS = ("Linear", "Polynomial", "RBF", "Sigmoid", "KTree")
# Howley and Madden, Table 1: the settings, then fitness and error.
CHECKERBOARD: dict[str, tuple[dict[str, Any], float | None, float]] = {
    "Linear": ({}, 43.3, 48.4),
    "Polynomial": ({}, 19.6, 27.48),
    "RBF": ({}, 14.8, 11.67),
    "Sigmoid": ({}, 40.8, 48.92),
    "KTree": ({}, 9.6, 10.74),
    "Training error, size": ({"measure": "training"}, None, 14.19),
    "Training error, alphas": ({"measure": "alphas"}, None, 41.26),
    "No Mercer filter": ({"mercer": False}, 8.0, 7.43),
    "No crossover": ({"crossover": 0, "mutation": 1}, 11.6, 7.71),
    "No mutation": ({"crossover": 1, "mutation": 0}, 11.2, 12.57),
}
# Their Tables 2 and 4: error and fitness, in the order of KERNELS.
UCI = {
    "ionosphere": ((13.66, 8.30, 5.72, 9.49, 5.70), (12.38, 8.00, 4.72, 11.05, 4.12)),
    "heart": ((17.78, 17.78, 18.15, 18.52, 17.78), (16.13, 16.09, 15.56, 15.68, 13.91)),
    "hepatitis": ((17.91, 25.33, 18.66, 21.09, 14.08), (15.63, 14.27, 14.70, 17.06, 12.76)),
    "sonar": ((21.72, 16.84, 14.43, 18.25, 11.58), (22.54, 14.69, 12.82, 19.66, 8.01)),
    "glass2": ((29.55, 27.36, 15.72, 27.12, 16.31), (28.09, 20.31, 15.13, 27.06, 13.98)),
    "pima": ((25.91, 23.44, 23.05, 22.66, 22.53), (22.51, 22.02, 22.05, 22.18, 21.76)),
    "wpbc": ((26.85, 32.09, 22.62, 30.93, 24.2), (23.63, 23.23, 21.44, 23.12, 22.17)),
    "liver": ((31.54, 30.63, 29.18, 27.15, 27.73), (30.08, 24.80, 24.83, 25.60, 23.41)),
    "tic-tac-toe": ((1.67, 0.10, 0.21, 0.00, 0.42), (1.67, 0.94, 0.51, 0.59, 0.38)),
}
# Gârdea and Ciortuz, Tables 1 to 3 and 5: set, generations, sample, InfoBoost's accuracy and RBF's.
BOOSTED = [
    ("heart_scale", 20, 150, 81, 54),
    ("breast-cancer", 30, 100, 94.81, 87.01),
    ("breast-cancer", 20, 200, 94.81, 87.01),
    ("breast-cancer", 20, 300, 94.81, 87.01),
    ("wdbc", 20, 16, 93.75, 75.71),
    ("wdbc", 30, 100, 96.87, 75.71),
    ("wdbc", 20, 200, 98.43, 75.71),
    ("wdbc", 20, 300, 95.31, 75.71),
    ("wdbc", 20, 500, 84.37, 75.71),
]


def problem_of(X: np.ndarray, y: np.ndarray) -> Problem:
    ones = np.ones(len(y))
    return Problem(as_table(X), np.unique(y, return_inverse=True)[1], 2, ones, ones)


def fit(name: str, X: np.ndarray, y: np.ndarray, seed: int, settings: dict[str, Any]) -> tuple[Any, float]:
    """KTree, or a standard kernel tuned by the same 3-fold error; and that error in percent."""
    g = 1 / X.shape[1]
    grids = {
        "Linear": ["linear()"],
        "Polynomial": [f"poly({degree}, {g})" for degree in (1, 2, 3, 4, 6, 9, 13, 20)],
        "RBF": [f"rbf({g * 2.0**power})" for power in range(-8, 7)],
        "Sigmoid": [
            f"sigmoid({g * 10.0**power}, {shift})" for power, shift in product(range(-2, 2), (-1, 0, 1))
        ],
    }
    if name not in grids:
        model = kdsl.EvolvedKernelClassifier("ktree", seed, settings=settings).fit(X, y)
        return model, 100 * model.front_[-1].loss
    problem, search = problem_of(X, y), Search(seed)
    rows = Workspace(Scaling(problem.table).apply(X))
    fitness = BestC("", rows, problem, problem.folds(3, search.rng), 4.0 ** np.arange(-4, 6))
    kernel, score = min(search.evaluate(map(kdsl.parse, grids[name]), fitness), key=lambda item: item.score)
    model = kdsl.KernelSVC(f"({kernel}) on standard(x)", score.tiebreak)
    return model.fit(X, y), 100 * score.loss


def error(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    """In percent. A row on which the kernel is undefined counts as wrong."""
    try:
        return 100 * float(np.mean(model.predict(X) != y))
    except kdsl.KdslError:
        parts = np.array_split(np.arange(len(y)), 2)
        return (
            100 if len(y) == 1 else sum(error(model, X[part], y[part]) * len(part) for part in parts) / len(y)
        )


def checkerboard(picture: Path | None) -> None:
    X = (np.stack(np.meshgrid(np.arange(100), np.arange(100)), axis=-1).reshape(-1, 2) + 0.5) / 100
    y = np.floor(4 * X).sum(axis=1).astype(int) % 2
    boards = {"The checkerboard": y}

    def rows() -> Iterator[list[str]]:
        for name, (settings, their_fitness, their_error) in CHECKERBOARD.items():
            runs = []
            for seed in SEEDS:
                train = np.random.default_rng(seed).permutation(len(y))[:250]
                model, fitness = fit(name, X[train], y[train], seed, settings)
                runs.append((fitness, error(model, X, y)))
                if not seed and name in ("Polynomial", "RBF", "KTree", "No Mercer filter"):
                    boards[f"{name}: {runs[0][1]:.1f}%"] = model.predict(X)
            fitnesses, errors = np.transpose(runs)
            shown = f"{fitnesses.mean():.1f} [{their_fitness}]" if their_fitness else ""
            yield [name, shown, f"{errors.mean():.2f} ± {errors.std(ddof=1):.1f} [{their_error}]"]

    print_table(["Checkerboard", "Fitness, %", "Error, %"], rows())
    if picture:
        figure = Figure(figsize=(11, 2.4), layout="constrained")
        for axes, (title, board) in zip(figure.subplots(1, len(boards)), boards.items(), strict=True):
            axes.imshow(board.reshape(100, 100), cmap="Blues", origin="lower", vmax=1.3)
            axes.set(title=title, xticks=[], yticks=[])
        figure.savefig(picture, dpi=80)


def uci(folder: Path) -> None:
    ours = np.empty((len(UCI), 2, len(KERNELS)))
    for at, name in enumerate(UCI):
        data, folds = kdsl.load_data(folder / f"{name}.libsvm"), []
        for seed, (train, test) in enumerate(
            StratifiedKFold(10, shuffle=True, random_state=0).split(data.X, data.y)
        ):
            fits = [fit(kernel, data.X[train], data.y[train], seed, {}) for kernel in KERNELS]
            folds.append(
                [[error(model, data.X[test], data.y[test]) for model, _ in fits], [own for _, own in fits]]
            )
        ours[at] = np.mean(folds, axis=0)
    theirs = np.array(list(UCI.values()))
    for part, title in enumerate(("10-fold error, %", "Fitness, %")):
        lines = [
            *zip(UCI, ours[:, part], theirs[:, part], strict=True),
            ("mean", ours[:, part].mean(0), theirs[:, part].mean(0)),
        ]
        print_table([title, *KERNELS], ([name, *map("{:.2f} [{:.2f}]".format, a, b)] for name, a, b in lines))

    def test(figures: np.ndarray, a: int, b: int) -> str:
        p = wilcoxon(figures[:, a], figures[:, b]).pvalue
        winner = KERNELS[a if np.median(figures[:, a] - figures[:, b]) < 0 else b]
        return f"{winner if p < 0.05 else 'draw'}, p = {p:.3f}"

    pairs = combinations(range(len(KERNELS)), 2)
    print_table(
        ["Wilcoxon test", "Error", "Fitness"],
        (
            [
                f"{KERNELS[a]}, {KERNELS[b]}",
                *(f"{test(ours[:, p], a, b)} [{test(theirs[:, p], a, b)}]" for p in (0, 1)),
            ]
            for a, b in pairs
        ),
    )


def boosting_splits(folder: Path, name: str) -> Iterator[tuple[int, Any, Any]]:
    data = kdsl.load_data(folder / f"{name}.libsvm")
    count, share = (20, 0.2) if name == "heart_scale" else (len(SEEDS), 0.12)
    splitter = StratifiedShuffleSplit(count, test_size=share, random_state=0)
    for seed, (train, test) in enumerate(splitter.split(data.X, data.y)):
        yield seed, (data.X[train], data.y[train]), (data.X[test], data.y[test])


def infoboost(folder: Path) -> None:
    def rows() -> Iterator[list[str]]:
        for name, generations, sample, theirs, their_rbf in BOOSTED:
            runs, settings = [], {"generations": generations, "sample": sample}
            for seed, train, test in boosting_splits(folder, name):
                model = kdsl.EvolvedKernelClassifier("infoboost", seed, settings=settings).fit(*train)
                rbf = kdsl.EvolvedKernelClassifier("rbf", seed).fit(*train)
                runs.append([100 - error(*case) for case in ((model, *train), (model, *test), (rbf, *test))])
            (fitted, ours, rival), spread = np.mean(runs, axis=0), np.std(runs, axis=0, ddof=1)[1]
            cells = (
                f"{fitted:.1f} [100]",
                f"{ours:.1f} ± {spread:.1f} [{theirs}]",
                f"{rival:.1f} [{their_rbf}]",
            )
            yield [name, f"{generations} x 30", str(sample), *cells]

    print_table(
        ["InfoBoost, accuracy in %", "Generations", "Sample", "Training", "Unseen", "Tuned RBF, unseen"],
        rows(),
    )


def by_generation(folder: Path) -> None:
    marks = (20, 100, 200, 400, 600)

    def rows() -> Iterator[list[str]]:
        for name, method in {"gp": GP(), "infoboost": InfoBoost(sample=150)}.items():
            runs = []
            for seed, train, test in boosting_splits(folder, "heart_scale"):
                problem, search = problem_of(*train), Search(seed)
                found = [(len(search.history), outcome) for outcome in method.run(search, problem)]
                models = (trained([o for at, o in found if at <= mark][-1], *train) for mark in marks)
                runs.append([(100 - error(model, *train), 100 - error(model, *test)) for model in models])
            yield [name, *(f"{fitted:.1f} / {unseen:.1f}" for fitted, unseen in np.mean(runs, axis=0))]

    print_table(["heart_scale, training / unseen, at generation", *map(str, marks)], rows())


def trained(outcome: Outcome, X: np.ndarray, y: np.ndarray) -> Any:
    programs, table = [member.kernel for member in outcome.members] or [outcome.program], as_table(X)
    votes = np.array([member.confidences for member in outcome.members]) if outcome.members else None
    examples = Examples.of(table, y, None, Splitter(), "accuracy")
    return train_model(programs, Intake.of(table), examples, Recipe(outcome.C), confidences=votes)


def gates() -> None:
    """The first quarter of the line is a fast wave and the rest a slope, under noise of 0.3."""
    small = {"generations": 30, "max_size": 25}
    methods = {
        "tuned RBF": ("rbf", {}),
        "gp": ("gp", small),
        "gp with gates": ("gp", small | {"gate_mutation": 0.2}),
    }
    errors: dict[str, list[float]] = {name: [] for name in methods}
    for seed in range(10):
        rng = np.random.default_rng(100 + seed)
        X = rng.uniform(-1, 1, (3200, 1))
        truth = np.where(X < -0.5, np.sin(12 * np.pi * X), X + 0.5)[:, 0]
        y = truth[:200] + rng.normal(0, 0.3, 200)
        for name, (method, settings) in methods.items():
            model = kdsl.EvolvedKernelRegressor(method, seed, settings=settings).fit(X[:200], y)
            errors[name].append(np.sqrt(np.mean((model.predict(X[200:]) - truth[200:]) ** 2)))
    winners = np.argmin(list(errors.values()), axis=0)
    rows = (
        [name, f"{np.mean(errors[name]):.3f}", f"{np.sum(winners == at)} of 10"]
        for at, name in enumerate(errors)
    )
    print_table(["Two regimes", "RMSE from the true curve", "Best in"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "parts", nargs="*", help="checkerboard, uci, infoboost, generations, gates; by default all"
    )
    parser.add_argument("--picture", type=Path)
    args = parser.parse_args()
    parts = {
        "checkerboard": lambda: checkerboard(args.picture),
        "uci": lambda: uci(args.folder),
        "infoboost": lambda: infoboost(args.folder),
        "generations": lambda: by_generation(args.folder),
        "gates": gates,
    }
    warnings.simplefilter("ignore", kdsl.KdslWarning)
    for part in args.parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
