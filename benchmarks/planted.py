"""How close the default search comes to a kernel that was planted in the data.

    python benchmarks/planted.py [--problems 16] [--budgets 100 1000] [--first 0] [--without grow,derive]

Each problem draws 200 training and 500 test rows of 7 columns, uniform from 1 to 4, and their targets from a
Gaussian process whose kernel is a random program of one to four parts, plus noise of a tenth of their
deviation. The oracle knows that kernel and the noise. A figure is the test RMSE over the oracle's.
"""

import argparse
from random import Random

import numpy as np
import pandas as pd
from cases import Case
from joblib import Parallel, delayed
from scipy.stats import gmean

import kdsl
from kdsl.cli.summary import with_numbers

TRAINING, TEST, NAMES = 200, 500, "abcdefg"


def planted_formula(rng: Random) -> str:
    def column() -> str:
        return f"x.{rng.choice(NAMES)}"

    def feature() -> str:
        one, other = (f"x.{name}" for name in rng.sample(NAMES, 2))
        return one if rng.random() < 0.5 else f"{one} {rng.choice('+*/')} {other}"

    def smooth(count: int) -> str:
        gamma = round(rng.uniform(0.3, 2) / count, 2)
        kernel = rng.choice([f"rbf({gamma})", f"rbf({gamma})", f"matern(2.5, {gamma**-0.5:.2f})"])
        return f"{kernel} on standard([{', '.join(feature() for _ in range(count))}])"

    def wave() -> str:
        return f"periodic({rng.uniform(0.5, 1.5):.2f}, {rng.uniform(1, 2):.1f}) on {column()}"

    def line() -> str:
        return f"linear() on standard({column()})"

    def gate() -> str:
        return f"2 * linear() on step({column()}, {rng.uniform(2, 3):.1f}, 0.1)"

    shapes = [
        lambda: smooth(1),
        lambda: smooth(2),
        wave,
        lambda: f"{line()} * {rng.choice([wave, lambda: smooth(1)])()}",
        lambda: f"{wave()} * {smooth(1)}",
        lambda: f"{gate()} * {smooth(1)}",
    ]
    return " + ".join(rng.choice(shapes)() for _ in range(rng.randint(1, 4)))


def planted(seed: int) -> tuple[Case, float]:
    """With the oracle's error."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(1, 4, (TRAINING + TEST, len(NAMES))), columns=list(NAMES))
    gram = kdsl.compile(planted_formula(Random(seed))).fitted(X[:TRAINING])(X)
    values, vectors = np.linalg.eigh(gram)
    signal = vectors @ (np.sqrt(values.clip(0)) * (vectors.T @ rng.normal(size=len(X))))
    noise = signal.std() / 10
    y = signal + noise * rng.normal(size=len(X))
    known = gram[:TRAINING, :TRAINING] + noise**2 * np.eye(TRAINING)
    oracle = gram[TRAINING:, :TRAINING] @ np.linalg.solve(known, y[:TRAINING])
    error = 100 * np.sqrt(np.mean((oracle - y[TRAINING:]) ** 2)) / y[TRAINING:].std()
    return Case(f"planted {seed}", True, X[:TRAINING], X[TRAINING:], *np.split(y, [TRAINING])), float(error)


def solve(seed: int, budget: int, without: str) -> tuple[float, str]:
    case, least = planted(seed)
    model = kdsl.EvolvedKernelRegressor(
        n_jobs=1, max_evaluations=budget or None, settings={"without": without}
    )
    return case.error(model.fit(case.X, case.y)) / least, with_numbers(model.kernel_.program)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--problems", type=int, default=16)
    parser.add_argument("--first", type=int, default=0, help="the first problem's seed")
    parser.add_argument("--budgets", type=int, nargs="+", default=[100, 1000], help="0 is the default search")
    parser.add_argument("--without", default="", help="ingredients to leave out")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.problems)
    jobs = (delayed(solve)(seed, budget, options.without) for seed in seeds for budget in options.budgets)
    results, ratios = iter(Parallel(-1, return_as="generator")(jobs)), []
    for seed in seeds:
        found = [next(results) for _ in options.budgets]
        ratios.append([ratio for ratio, _ in found])
        print(
            *(f"{ratio:.2f}" for ratio in ratios[-1]), f"planted  {planted_formula(Random(seed))}", sep="  "
        )
        print(" " * (6 * len(found) - 1), f"found    {found[-1][1]}", flush=True)
    for budget, column in zip(options.budgets, np.transpose(ratios), strict=True):
        print(f"{budget} evaluations: geometric mean {gmean(column):.2f}, median {np.median(column):.2f}")


if __name__ == "__main__":
    main()
