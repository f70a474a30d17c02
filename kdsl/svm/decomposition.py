"""The exact SVM for any number of rows, with kernel values computed on demand.

A problem too large for one Gram matrix is reduced to a smaller one: to its violators when those are few
(shrinking), otherwise to the worst of them (a working set, as in Wen et al., JMLR 2018). The smaller
problem is solved in the same way, and one product with the kernel brings all residuals up to date.
"""

from threading import Event

import numpy as np

from kdsl.compiler.diagnosis import NotFinite
from kdsl.compiler.engine import Engine, Rows
from kdsl.compiler.jit import jit
from kdsl.svm.cache import RowCache, is_costly
from kdsl.svm.problem import OVERFLOW, Problem, Solution
from kdsl.svm.smo import Dual, extremes, intercept, optimise, restrict, slopes, submatrix, violators

FEWEST_WORKING_ROWS = 384
MOST_WORKING_ROWS = 5792  # a matrix of 256 MiB
# A problem of up to this many working sets gets its whole matrix, which symmetry halves.
WHOLE_WITHIN, COSTLY_WHOLE_WITHIN = 5, 8
CACHE_BYTES = 2**29  # halved at each shrinking
SHRINK_BELOW = 0.5
# How far a smaller problem narrows the widest violation before the larger one is looked at again.
SHRUNK_NARROWING = 0.01
WORKING_NARROWING = 0.1
WORK_BETWEEN_SIGNALS = 100_000_000  # steps times rows, some tens of milliseconds


class Decomposition:
    def __init__(self, engine: Engine, max_iter: int, cancelled: Event) -> None:
        self.engine, self.max_iter, self.cancelled, self.steps = engine, max_iter, cancelled, 0

    def solve(self, rows: Rows, problem: Problem, tolerance: float) -> Solution:
        dual = problem.dual()
        # The squared hinge is a hard margin on the kernel plus a diagonal.
        diagonal = 1 / (2 * problem.costs) if problem.loss == "squared_hinge" else np.zeros(len(rows))
        converged = self._improve(rows, diagonal, dual, tolerance, CACHE_BYTES)
        if not np.isfinite(dual.residuals).all():
            raise NotFinite(OVERFLOW)
        return Solution(dual.coefficients, intercept(dual), self.steps, converged)

    def _improve(
        self, rows: Rows, diagonal: np.ndarray, dual: Dual, tolerance: float, cache_bytes: int
    ) -> bool:
        cache, chosen = None, np.empty(0, np.int64)
        within = COSTLY_WHOLE_WITHIN if is_costly(self.engine) else WHOLE_WITHIN
        while True:
            highest, lowest = extremes(dual)
            if (gap := highest - lowest) < tolerance:
                return True
            urgency = _urgency(dual)
            free = urgency[0] == -urgency[1]
            # Steps gain little unless the free rows can all move together.
            size = FEWEST_WORKING_ROWS + 3 * int(np.count_nonzero(free)) // 2
            if len(rows) <= min(within * size, MOST_WORKING_ROWS):
                del cache  # makes room
                return self._improve_on_matrix(rows, diagonal, dual, tolerance)
            active, steps = violators(dual), self.steps
            if len(active) < SHRINK_BELOW * len(rows):
                chosen, part = active, restrict(dual, active)
                goal = max(tolerance, SHRUNK_NARROWING * gap)
                converged = self._improve(rows[chosen], diagonal[chosen], part, goal, cache_bytes // 2)
            else:
                chosen = _working_set(urgency, free, chosen, min(size, MOST_WORKING_ROWS))
                part, goal = restrict(dual, chosen), max(tolerance, WORKING_NARROWING * gap)
                converged = self._improve_on_matrix(rows[chosen], diagonal[chosen], part, goal)
            if self.cancelled.is_set():
                return False
            cache = cache or RowCache(self.engine, rows, cache_bytes)
            change = part.coefficients - dual.coefficients[chosen]
            dual.coefficients[chosen] = part.coefficients
            dual.residuals[:] -= cache.product(chosen[change != 0], change[change != 0])
            dual.residuals[chosen] -= diagonal[chosen] * change
            if not converged or self.steps == steps:
                return False

    def _improve_on_matrix(self, rows: Rows, diagonal: np.ndarray, dual: Dual, tolerance: float) -> bool:
        gram = self.engine.gram(rows)
        gram[np.diag_indices_from(gram)] += diagonal
        matrix = submatrix(gram, np.arange(len(rows)))
        del gram
        while not self.cancelled.is_set():
            allowed = min(self.max_iter - self.steps, WORK_BETWEEN_SIGNALS // (len(rows) + 200))
            steps, converged = optimise(matrix, dual, tolerance, allowed)
            self.steps += steps
            if converged or steps < allowed or self.steps == self.max_iter:
                return converged
        return False


def _working_set(urgency: np.ndarray, free: np.ndarray, previous: np.ndarray, size: int) -> np.ndarray:
    """The free rows and the worst violators on each side. Of too many free rows, the last set's stay."""
    kept = np.flatnonzero(free)
    if len(kept) > 2 * size // 3:
        kept = previous[free[previous]]
        kept = kept[:: 1 + len(kept) // (size // 2)]
    urgency[:, kept], each = np.inf, (size - len(kept)) // 2
    return np.union1d(kept, np.argpartition(urgency, each)[:, :each])


@jit
def _urgency(dual: Dual) -> np.ndarray:
    """Lowest for the rows that should rise, then for those that should fall."""
    urgency = np.empty((2, len(dual.residuals)))
    for t in range(len(dual.residuals)):
        rise, fall = slopes(dual, t)
        urgency[0, t], urgency[1, t] = -(dual.residuals[t] + rise), dual.residuals[t] + fall
    return urgency
