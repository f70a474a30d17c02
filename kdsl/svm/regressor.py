"""Regression with any kernel: epsilon-SVR and kernel ridge."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from kdsl.compiler.engine import Engine, Rows
from kdsl.compiler.kernel import Kernel
from kdsl.language.errors import KdslError
from kdsl.svm.machine import KernelMachine, as_kdsl_error
from kdsl.svm.nystrom import Landmarks
from kdsl.svm.primal import Whole
from kdsl.svm.problem import Problem
from kdsl.svm.smo import TOLERANCE
from kdsl.svm.training import Subset, Trained, train


class _Regressor(RegressorMixin, KernelMachine):
    def predict(self, X: Any) -> np.ndarray:
        return self._decide(X)[:, 0]

    def _learn(
        self,
        kernel: Kernel,
        engine: Engine,
        rows: Rows,
        y: np.ndarray,
        weights: np.ndarray,
        rng: Any,
        whole: Whole | None,
    ) -> Trained:
        with as_kdsl_error():
            y = y.astype(np.float64)
        if not np.isfinite(y).all():
            raise KdslError("y contains NaN or infinity")
        settings, centre = self._settings(), float(np.median(y))
        # An absolute tolerance would call any fit to tiny targets converged.
        settings = settings._replace(tol=settings.tol * min(1.0, float(np.ptp(y)) or 1.0))
        problem = self._problem(y - centre, self.C * weights)
        teaching = partial(_centred, centre, float(problem.costs.mean()))
        subset = Subset(
            np.arange(len(y)),
            problem.targets,
            partial(whole.summed, kernel.program, teaching) if whole else None,
        )
        trained = train(engine, rows, problem, [subset], settings, rng)
        return trained._replace(intercepts=trained.intercepts + centre)

    def _problem(self, targets: np.ndarray, costs: np.ndarray) -> Problem:
        raise NotImplementedError


def _centred(centre: float, cost: float, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return y - centre, np.full(len(y), cost)


class KernelSVR(_Regressor):
    """scikit-learn's `SVR` for a kernel given as text or compiled. See `KernelSVC` for the other settings."""

    def __init__(
        self,
        kernel: Any = "rbf()",
        C: float = 1.0,
        epsilon: float = 0.1,
        *,
        tol: float = TOLERANCE,
        max_iter: int | None = None,
        landmarks: Landmarks | None = None,
        random_state: Any = 0,
    ) -> None:
        self.kernel, self.C, self.epsilon, self.tol, self.max_iter = kernel, C, epsilon, tol, max_iter
        self.landmarks, self.random_state = landmarks, random_state

    def _problem(self, targets: np.ndarray, costs: np.ndarray) -> Problem:
        return Problem("tube", targets, costs, float(self.epsilon))


class KernelRidgeRegressor(_Regressor):
    """Kernel ridge regression with noise variance `1 / C` and an intercept that is not penalised.

    The exact fit holds the Gram matrix and keeps every row; `landmarks` bounds both.
    """

    def __init__(
        self,
        kernel: Any = "rbf()",
        C: float = 1.0,
        *,
        landmarks: Landmarks | None = None,
        random_state: Any = 0,
    ) -> None:
        self.kernel, self.C, self.landmarks, self.random_state = kernel, C, landmarks, random_state

    def _problem(self, targets: np.ndarray, costs: np.ndarray) -> Problem:
        return Problem("square", targets, costs)
