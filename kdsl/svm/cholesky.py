"""Exact kernel ridge regression."""

import numpy as np
from scipy.linalg import LinAlgError, cholesky, lstsq, solve_triangular

from kdsl.compiler.engine import Engine, Rows
from kdsl.svm.problem import Problem, Solution
from kdsl.table.memory import require_memory

PANEL_ROWS = 512


def solve_ridge(engine: Engine, rows: Rows, problem: Problem) -> Solution:
    """Solves `(K + 1 / costs) b + intercept = targets` with `sum(b) = 0`."""
    n, mean = len(rows), problem.targets.mean()
    what = f"exact ridge regression on {n:,} rows (set `landmarks` to approximate it)"
    require_memory(8 * n * (n + 3 * PANEL_ROWS), what)
    sides = np.column_stack([problem.targets - mean, np.ones(n)])
    try:
        factor = _factorise(_system(engine, rows, problem))
        halfway = solve_triangular(factor, sides, lower=True, check_finite=False)
    except LinAlgError:
        require_memory(16 * n * n, what)
        return _least_squares(_system(engine, rows, problem), problem.targets)
    solved = solve_triangular(factor, halfway, lower=True, trans="T", check_finite=False)
    shift = solved[:, 0].sum() / solved[:, 1].sum()
    return Solution(solved[:, 0] - shift * solved[:, 1], float(mean + shift), 1, True)


def _least_squares(system: np.ndarray, targets: np.ndarray) -> Solution:
    """For an indefinite kernel, or one whose rounding errors outweigh the noise."""
    means = system.mean(axis=0)
    system -= means
    system -= (means - means.mean())[:, None]
    cutoff = len(system) * np.finfo(np.float64).eps
    coefficients = lstsq(system, targets - targets.mean(), cutoff, lapack_driver="gelsy")[0]
    coefficients -= coefficients.mean()
    return Solution(coefficients, float(targets.mean() - means @ coefficients), 1, True)


def _system(engine: Engine, rows: Rows, problem: Problem) -> np.ndarray:
    system = engine.gram(rows)
    system[np.diag_indices_from(system)] += 1 / problem.costs
    return system


def _factorise(matrix: np.ndarray) -> np.ndarray:
    """Cholesky's factor in the lower triangle, in place. Ctrl-C is heard between panels."""
    for start in range(0, len(matrix), PANEL_ROWS):
        stop = start + PANEL_ROWS
        panel = matrix[start:, start:stop] - matrix[start:, :start] @ matrix[start:stop, :start].T
        matrix[start:stop, start:stop] = corner = cholesky(panel[:PANEL_ROWS], True, check_finite=False)
        matrix[stop:, start:stop] = solve_triangular(
            corner, panel[PANEL_ROWS:].T, lower=True, check_finite=False
        ).T
    return matrix
