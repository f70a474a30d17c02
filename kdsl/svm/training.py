"""Choosing the method for each problem, and gathering the solutions."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from threading import Event
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from kdsl.compiler.blas import one_blas_thread
from kdsl.compiler.engine import Engine, Rows
from kdsl.compiler.threads import parallel_map, workers
from kdsl.svm.cholesky import solve_logistic, solve_ridge
from kdsl.svm.decomposition import Decomposition
from kdsl.svm.nystrom import FIRST_LANDMARKS, Landmarks, solve_on_landmarks
from kdsl.svm.primal import Share, Summed
from kdsl.svm.problem import Problem, Solution
from kdsl.svm.smo import TOLERANCE

MOST_EXACT_ROWS = {"square": 10_000, "logistic": 4000}  # These hold the Gram matrix.
ALWAYS_EXACT_ROWS, SLOW_SVM_WORK = 10_000, 5e10
THREADED_ROWS = 600  # in a problem, on average; below this, threads mostly wait for the GIL


class Settings(NamedTuple):
    tol: float = TOLERANCE
    max_iter: int | None = None
    landmarks: Landmarks | None = None


class Subset(NamedTuple):
    members: np.ndarray
    targets: np.ndarray
    whole: Callable[[], Summed] | None = None  # gives the rows that these are a sample of


class Trained(NamedTuple):
    support: np.ndarray
    coefficients: csr_array  # support by problems
    intercepts: np.ndarray
    steps: np.ndarray
    converged: bool


def exact_is_too_slow(n_rows: int, n_columns: int, loss: str, support_share: float = 1.0) -> bool:
    """Whether to expect a fit on landmarks to take much less time or memory.

    `support_share` is the share of rows that become support vectors, which a fit on a sample shows. The
    answer does not depend on the machine, so that one seed gives one model everywhere.
    """
    if loss in MOST_EXACT_ROWS:
        return n_rows > MOST_EXACT_ROWS[loss]
    return n_rows > ALWAYS_EXACT_ROWS and support_share * n_rows**2 * (n_columns + 30) > SLOW_SVM_WORK


def train(
    engine: Engine,
    rows: Rows,
    problem: Problem,
    subsets: Sequence[Subset],
    settings: Settings,
    rng: np.random.Generator,
) -> Trained:
    """Solves `problem` once for each subset."""
    landmarks, cancelled = settings.landmarks, Event()
    # One ranking serves all subsets, so that they share landmarks.
    ranks = rng.permutation(len(rows))

    def solve(subset: Subset) -> Solution:
        members, targets, whole = subset
        part = problem._replace(targets=targets, costs=problem.costs[members])
        if landmarks and (whole or len(members) > (FIRST_LANDMARKS if landmarks == "auto" else landmarks)):
            share = Share(engine, rows, members, targets, part.costs)
            return solve_on_landmarks(share, part, landmarks, ranks[members], whole and whole(), len(subsets))
        if problem.loss == "square":
            return solve_ridge(engine, rows[members], part)
        if problem.loss == "logistic":
            return solve_logistic(engine, rows[members], part)
        max_iter = settings.max_iter or max(10_000_000, 100 * len(members))
        try:
            return Decomposition(engine, max_iter, cancelled).solve(rows[members], part, settings.tol)
        except BaseException:
            cancelled.set()
            raise

    def support_of(subset: Subset) -> tuple[np.ndarray, Solution]:
        solution = solve(subset)
        kept = np.flatnonzero(solution.coefficients)
        return subset.members[kept], solution._replace(coefficients=solution.coefficients[kept])

    sizes = [len(members) for members, *_ in subsets]
    threaded = len(subsets) >= workers() and np.mean(sizes) >= THREADED_ROWS
    try:
        with one_blas_thread() if threaded else nullcontext():
            found = parallel_map(support_of, subsets) if threaded else [*map(support_of, subsets)]
    finally:
        cancelled.set()
    return _gathered(*zip(*found, strict=True))


def _gathered(members: Sequence[np.ndarray], solutions: Sequence[Solution]) -> Trained:
    coefficients, intercepts, steps, converged = zip(*solutions, strict=True)
    values, starts = np.concatenate(coefficients), np.cumsum([0, *map(len, members)])
    support, positions = np.unique(np.concatenate(members), return_inverse=True)
    matrix = csc_array((values, positions, starts), (len(support), len(members)))
    return Trained(support, matrix.tocsr(), np.array(intercepts), np.array(steps), all(converged))
