"""What each fitting method is given, and what it returns."""

from typing import Literal, NamedTuple

import numpy as np

from kdsl.svm.smo import Dual

OVERFLOW = "the fit overflows; scale the columns or the kernel down, or lower C"


class Problem(NamedTuple):
    """Minimise `|f|^2 / 2 + sum(costs * loss)` over the kernel's functions plus a constant."""

    loss: Literal["hinge", "squared_hinge", "logistic", "tube", "square"]
    targets: np.ndarray
    costs: np.ndarray
    epsilon: float = 0.0

    def dual(self) -> Dual:
        """The dual at its origin."""
        upper = np.full(len(self.costs), np.inf) if self.loss.startswith("square") else self.costs
        lower = -upper
        if self.loss.endswith("hinge"):
            lower, upper = np.where(self.targets < 0, lower, 0), np.where(self.targets > 0, upper, 0)
        return Dual(np.zeros(len(upper)), self.targets.copy(), lower, upper, self.epsilon)


class Solution(NamedTuple):
    coefficients: np.ndarray
    intercept: float
    steps: int
    converged: bool
