"""The exact fits that hold the Gram matrix: kernel ridge and kernel logistic regression."""

import numpy as np
from scipy.linalg import LinAlgError, lstsq

from kdsl.compiler.engine import Engine, Rows
from kdsl.language.errors import KdslError
from kdsl.model.ridge import PANEL_ROWS, Ridge
from kdsl.svm.learners import logistic_mode
from kdsl.svm.problem import Problem, Solution
from kdsl.table.memory import require_memory


def solve_ridge(engine: Engine, rows: Rows, problem: Problem) -> Solution:
    n = len(rows)
    what = f"exact ridge regression on {n:,} rows (set `landmarks` to approximate it)"
    require_memory(8 * n * (n + 3 * PANEL_ROWS), what)
    try:
        coefficients, intercept = Ridge(engine.gram(rows), 1 / problem.costs).solve(problem.targets)
    except LinAlgError:
        require_memory(16 * n * n, what)
        return _least_squares(engine.gram(rows), problem)
    return Solution(coefficients, float(intercept), 1, True)


def solve_logistic(engine: Engine, rows: Rows, problem: Problem) -> Solution:
    require_memory(16 * len(rows) ** 2, f"logistic regression on {len(rows):,} rows")
    try:
        mode = logistic_mode(gram := engine.gram(rows), problem.targets, problem.costs, tolerance=1e-5)
    except LinAlgError:
        raise KdslError("the logistic loss needs a positive semi-definite kernel, and a smaller C") from None
    return Solution(
        mode.coefficients, float(np.mean(mode.function - gram @ mode.coefficients)), 1, mode.converged
    )


def _least_squares(system: np.ndarray, problem: Problem) -> Solution:
    """For an indefinite kernel, or one whose rounding errors outweigh the noise."""
    system[np.diag_indices_from(system)] += 1 / problem.costs
    means, targets = system.mean(axis=0), problem.targets
    system -= means
    system -= (means - means.mean())[:, None]
    cutoff = len(system) * np.finfo(np.float64).eps
    coefficients = lstsq(system, targets - targets.mean(), cutoff, lapack_driver="gelsy")[0]
    coefficients -= coefficients.mean()
    return Solution(coefficients, float(targets.mean() - means @ coefficients), 1, True)
