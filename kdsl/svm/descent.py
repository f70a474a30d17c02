"""The best function among the expansions over given landmarks.

The method is Falkon's (Meanti and others, NeurIPS 2020), with quasi-Newton steps for its conjugate gradients:
they are much the same on a square loss, and serve every other. A step is one pass over the rows. The
preconditioner is the Hessian on a sample, drawn by curvature.
"""

import logging
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, cholesky, eigh, lapack, solve_triangular
from scipy.optimize import minimize

from kdsl.compiler.diagnosis import NotFinite
from kdsl.svm.primal import Function, Loss, Share, Summed
from kdsl.svm.problem import OVERFLOW
from kdsl.table.memory import require_memory

log = logging.getLogger("kdsl.progress")

SMALLEST_PIVOT = 1e-12  # as a share of the largest
PROBED, INDEFINITE = 32, 1e-6  # landmarks left out, and the error in their values that no rounding explains
BLOCK_ROWS = 1024
# For the Hessian: rows for each landmark, and the rows times landmarks squared that are too few to matter.
FEWEST_SAMPLED, MOST_SAMPLED, SAMPLED_SHARE, TRIFLING_WORK = 3, 12, 1 / 16, 2e9
ROUNDS, STEPS_IN_A_ROUND = 40, 15  # A round that does not settle brings a new preconditioner, from more rows.


class Basis:
    """Landmarks, less those that the others determine. `K(rows, landmarks) / factor.T` are its features."""

    def __init__(self, share: Share, chosen: np.ndarray) -> None:
        count = len(chosen)
        require_memory(8 * count * (3 * count + BLOCK_ROWS), f"a fit on {count:,} landmarks")
        rows = share.rows[share.places[chosen]]
        factor, order, rank = _pivoted(share.engine.gram(rows))
        left_out = order[rank:][:PROBED]
        gram, part = share.engine.gram(rows[left_out]), factor[rank:, :rank][:PROBED]
        if np.abs(gram - part @ part.T).max(initial=0) > INDEFINITE * (factor[0, 0] ** 2 if rank else 0):
            values, vectors = eigh(share.engine.gram(rows), driver="evd")  # Their sizes give it a norm.
            factor, order, rank = _pivoted((vectors * np.abs(values)) @ vectors.T)
        if not rank:  # The kernel is 0, and adds nothing to the intercept.
            factor, rank = np.full((1, 1), 1e100), 1
        self.chosen, self.factor = chosen[order[:rank]], np.asfortranarray(factor[:rank, :rank])
        self.engine, self.landmarks = share.engine, share.rows[share.places[self.chosen]]

    def __len__(self) -> int:
        return len(self.chosen)

    def function(self, weights: np.ndarray) -> Function:
        """The last weight is the intercept."""
        return Function(self.landmarks, _solved(self.factor, weights[:-1], "T"), float(weights[-1]))

    def weights(self, function: Function) -> np.ndarray:
        """Of the function that has the same values at the landmarks."""
        values = self.engine.matvec(self.landmarks, function.landmarks, function.coefficients)
        return np.append(_solved(self.factor, values), function.intercept)

    def scatter(self, rows: Share, scales: np.ndarray) -> np.ndarray:
        """The lower half of the sum of outer products of the scaled features, with a 1 for the intercept."""
        sums = np.zeros((len(self) + 1,) * 2, order="F")
        for start in range(0, len(rows), BLOCK_ROWS):
            gram = self.engine.gram(rows.rows[rows.places[start : start + BLOCK_ROWS]], self.landmarks)
            features = np.ones((len(self) + 1, len(gram)), order="F")
            features[:-1] = blas.dtrsm(1.0, self.factor, gram.T, lower=1, overwrite_b=1)
            features *= scales[start : start + BLOCK_ROWS]
            sums = blas.dsyrk(1.0, features, 1.0, sums, lower=1, overwrite_c=1)
        return np.asarray(sums)


class Reached(NamedTuple):
    weights: np.ndarray
    value: float
    gradient: np.ndarray
    size: float  # the value, less what outliers add to it


class Settled(Exception):
    pass


class Descent:
    """Minimises over `rows`, of which `sample` is a random part in random order."""

    def __init__(self, basis: Basis, sample: Share, rows: Summed, loss: Loss, tolerance: float) -> None:
        """`tolerance` is on the decrease still to come, as a share of the objective."""
        self.basis, self.sample, self.rows, self.loss, self.tolerance = basis, sample, rows, loss, tolerance
        self.passes, self.converged = 0, False

    def run(self, weights: np.ndarray) -> Reached:
        loss, factor, is_stale, effort = self.loss, None, False, 1
        for _ in range(ROUNDS):
            if loss.is_one_sided:
                self.rows = self.rows.narrowed(self.basis.function(weights))
            if loss.is_one_sided or factor is None:
                reached = self._at(weights)
            if factor is not None and self._is_settled(reached, factor):
                self.converged = True
                break
            if factor is None or is_stale:
                factor = None  # makes room
                factor = self._preconditioner(weights, effort := 2 * effort if is_stale else 1)
            start, reached = reached, self._steps(reached, factor)
            weights, is_stale = reached.weights, not self._is_settled(reached, factor)
            if reached is start:
                self.converged = not is_stale
                break
        return reached

    def _at(self, weights: np.ndarray) -> Reached:
        self.passes += 1
        log.info(
            "%s rows on %s landmarks, pass %d", f"{len(self.rows):,}", f"{len(self.basis):,}", self.passes
        )
        sums, own = self.rows.sweep(self.basis.function(weights), self.loss), weights[:-1]
        if not np.isfinite(sums).all():
            raise NotFinite(OVERFLOW)
        gradient = np.append(own - _solved(self.basis.factor, sums[:-2]), -sums[-2])
        norm, loss = float(own @ own / 2), float(sums[-1])
        return Reached(weights, norm + loss, gradient, norm + min(loss, self.loss.usual * self.rows.cost))

    def _is_settled(self, reached: Reached, factor: np.ndarray) -> bool:
        return bool(np.sum(_solved(factor, reached.gradient) ** 2) / 2 <= self.tolerance * reached.size)

    def _steps(self, start: Reached, factor: np.ndarray) -> Reached:
        """L-BFGS, in units that make its first step Newton's."""
        best, unit = start, float(np.linalg.norm(_solved(factor, start.gradient)))

        def objective(moved: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal best
            here = self._at(start.weights + unit * _solved(factor, moved, "T")) if moved.any() else start
            best = here if here.value < best.value else best
            if self._is_settled(best, factor):
                raise Settled
            return (here.value - start.value) / unit**2, _solved(factor, here.gradient) / unit

        options = {"maxiter": STEPS_IN_A_ROUND, "maxcor": STEPS_IN_A_ROUND, "ftol": 0, "gtol": 0}
        with suppress(Settled):
            minimize(objective, np.zeros(len(factor)), jac=True, method="L-BFGS-B", options=options)
        return best

    def _preconditioner(self, weights: np.ndarray, effort: int) -> np.ndarray:
        sample, basis, count = self.sample, self.basis, len(self.basis)
        curvatures = sample.pulls_and_curvatures(sample.outputs(basis.function(weights)), self.loss)[1]
        wanted = effort * np.clip(
            SAMPLED_SHARE * len(self.rows), FEWEST_SAMPLED * count, MOST_SAMPLED * count
        )
        chances = np.minimum(max(wanted, TRIFLING_WORK / count**2) * curvatures / (curvatures.sum() or 1), 1)
        chances[basis.chosen] = (
            curvatures[basis.chosen] > 0
        )  # Some features are seen in hardly any other row.
        drawn = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
        scales = np.sqrt(curvatures[drawn] / chances[drawn] * self.rows.cost / sample.cost)
        hessian = basis.scatter(sample[drawn], scales)
        diagonal = hessian.diagonal() * (1 + 1e-10) + np.append(np.ones(count), 0)
        diagonal[-1] = diagonal[-1] or sample.cost / len(sample)
        np.fill_diagonal(hessian, diagonal)
        if not np.isfinite(diagonal).all():
            raise NotFinite(OVERFLOW)
        return np.asarray(cholesky(hessian, lower=True, overwrite_a=True, check_finite=False))


def _pivoted(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Cholesky's factor as far as the rank goes, and the order of its rows."""
    factor, order, rank, _ = lapack.dpstrf(
        gram.T, SMALLEST_PIVOT * abs(gram.diagonal().max()), lower=1, overwrite_a=1
    )
    return factor, order - 1 if rank else np.arange(len(gram)), int(rank)


def _solved(factor: np.ndarray, values: np.ndarray, transposed: str = "N") -> np.ndarray:
    return np.asarray(solve_triangular(factor, values, transposed, lower=True, check_finite=False))
