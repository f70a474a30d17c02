"""The Nyström approximation: the best function among the expansions over a few landmark rows.

Newton's method runs on the primal problem with the corners of its loss rounded (Chapelle, Neural
Computation 2007), ever more tightly. Only rows on a rounded corner enter the Hessian, and kernel values
are recomputed in blocks, so memory is the square of the landmarks plus a few numbers for each row.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import brentq

from kdsl.compiler.engine import Engine, Rows
from kdsl.svm.problem import Problem, Solution
from kdsl.table.memory import require_memory

ROUNDINGS = (0.5, 0.1, 0.02)  # widths of the corners, in margins or in mean residuals
SMALLEST_EIGENVALUE = 1e-11  # as a share of the largest
BLOCK_ROWS = 4096
STEPS_PER_ROUNDING = 100
TOLERANCE = 1e-5  # on the decrease still to come, as a share of the objective


def solve_on_landmarks(engine: Engine, rows: Rows, problem: Problem, landmarks: np.ndarray) -> Solution:
    m = len(landmarks)
    require_memory(8 * m * (5 * m + 3 * BLOCK_ROWS), f"a fit on {m:,} landmarks")
    primal = _Primal(engine, rows, rows[landmarks], problem)
    for rounding in (None,) if problem.loss == "square" else ROUNDINGS:
        unit = 1.0 if problem.loss == "hinge" else float(np.abs(primal.residuals).mean()) or 1.0
        converged = primal.minimise(rounding * unit if rounding else 1.0)
    coefficients = np.zeros(len(rows))
    coefficients[landmarks] = primal.whitening @ primal.weights[:-1]
    return Solution(coefficients, float(primal.weights[-1]), primal.steps, converged)


class _Primal:
    """A linear model on the features `K(rows, landmarks) @ whitening`; its last weight is the intercept."""

    def __init__(self, engine: Engine, rows: Rows, landmarks: Rows, problem: Problem) -> None:
        self.engine, self.rows, self.landmarks, self.costs = engine, rows, landmarks, problem.costs
        _, _, self.lower, self.upper, self.epsilon = problem.dual()
        values, vectors = eigh(engine.gram(landmarks), driver="evd")
        kept = values > SMALLEST_EIGENVALUE * np.abs(values).max()
        self.whitening = vectors[:, kept] / np.sqrt(values[kept])
        self.weights = np.append(np.zeros(kept.sum()), np.average(problem.targets, weights=problem.costs))
        self.residuals, self.steps = problem.targets - self.weights[-1], 0
        self.on_corner, self.scatter = np.zeros(len(rows), np.bool_), np.zeros(2 * self.weights.shape)

    def minimise(self, width: float) -> bool:
        for _ in range(STEPS_PER_ROUNDING):
            pulls, weights = self._pulls(self.residuals, width), self.weights[:-1]
            pulled = self.engine.matvec(self.landmarks, self.rows, pulls) @ self.whitening
            descent = np.append(pulled - weights, pulls.sum())
            self._track((self.lower < pulls) & (pulls < self.upper) & (abs(self.residuals) >= self.epsilon))
            hessian = self.scatter / width + np.diag(np.append(np.ones(len(weights)), 0))
            hessian[-1, -1] = max(hessian[-1, -1], self.costs.min() / width)
            direction = np.linalg.solve(hessian, descent)
            loss = np.abs(pulls) @ (abs(self.residuals) - self.epsilon - abs(pulls) * width / self.costs / 2)
            if abs(descent @ direction) <= TOLERANCE * (weights @ weights / 2 + loss):
                return True
            if not self._advance(direction, width):
                break
        return False

    def _pulls(self, residuals: np.ndarray, width: float) -> np.ndarray:
        """The slope of each row's loss, which is its dual coefficient."""
        excess = residuals - np.clip(residuals, -self.epsilon, self.epsilon)
        return np.clip(excess * self.costs / width, self.lower, self.upper)

    def _track(self, on_corner: np.ndarray) -> None:
        """Keep `scatter` the cost-weighted sum of outer products of the features of these rows."""
        if np.count_nonzero(on_corner) < np.count_nonzero(on_corner != self.on_corner):
            self.on_corner[:], self.scatter[:] = False, 0
        for sign, changed in (1, on_corner & ~self.on_corner), (-1, self.on_corner & ~on_corner):
            indices = np.flatnonzero(changed)
            for start in range(0, len(indices), BLOCK_ROWS):
                block = indices[start : start + BLOCK_ROWS]
                features = np.ones((len(block), len(self.weights)))
                features[:, :-1] = self.engine.gram(self.rows[block], self.landmarks) @ self.whitening
                features *= np.sqrt(self.costs[block])[:, None]
                self.scatter += sign * (features.T @ features)
        self.on_corner = on_corner

    def _advance(self, direction: np.ndarray, width: float) -> bool:
        """Go to the lowest point along a direction, if it leads down."""
        turn = direction[:-1]
        change = self.engine.matvec(self.rows, self.landmarks, self.whitening @ turn) + direction[-1]

        def slope(step: float) -> float:
            pulls = self._pulls(self.residuals - step * change, width)
            return (self.weights[:-1] + step * turn) @ turn - (pulls * change).sum()

        if not slope(0) < 0:
            return False
        beyond = 1.0
        while slope(beyond) < 0:
            beyond *= 2
        step = brentq(slope, 0, beyond, xtol=1e-300, rtol=1e-4, disp=False)
        self.weights += step * direction
        self.residuals -= step * change
        self.steps += 1
        return True
