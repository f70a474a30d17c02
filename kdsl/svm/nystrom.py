"""The Nyström approximation for any loss: how many landmarks, and which.

They double, on a sample that doubles with them, for as long as that lowers the objective enough. New ones are
drawn from the rows that pull hardest on the function so far. Only the last fit passes over all rows.
"""

from typing import Literal

import numpy as np

from kdsl.svm.descent import Basis, Descent, Reached
from kdsl.svm.primal import Function, Loss, Share, Summed
from kdsl.svm.problem import Problem, Solution

Landmarks = int | Literal["auto"]

SAMPLE_ROWS = 100_000
FIRST_LANDMARKS, MOST_LANDMARKS, ROWS_A_LANDMARK = 160, 5120, 24
WORTH_DOUBLING = 0.02  # a share of the objective
# Widths of a loss's corners, in margins or in median residuals. The narrow ones need all rows in the sample.
ROUNDINGS = (0.5, 0.1, 0.02)
ROUGH, GOOD, TIGHT = 2e-3, 2e-4, 1e-6  # tolerances: while doubling, after it, and for a given number


def solve_on_landmarks(
    share: Share, problem: Problem, landmarks: Landmarks, ranks: np.ndarray, rows: Summed | None, among: int
) -> Solution:
    """The share stands for `rows`, if they are given. Its rows' random `ranks` make all draws.

    It is one `among` so many problems, such as the pairs of classes, which share the work.
    """
    order, rows = (
        np.argsort(ranks)[: max(SAMPLE_ROWS, 0 if landmarks == "auto" else landmarks)],
        rows or share,
    )
    fit = _Fit(share[order], problem, FIRST_LANDMARKS if landmarks == "auto" else landmarks)
    if landmarks == "auto":
        fit.grow(MOST_LANDMARKS / among**0.25)
    else:
        fit.descend(fit.sample[: ROWS_A_LANDMARK * landmarks], ROUGH)
    is_thorough = landmarks != "auto" and len(rows) == len(order)
    roundings = ROUNDINGS if is_thorough and problem.loss in ("hinge", "tube") else ROUNDINGS[:1]
    for rounding in roundings if is_thorough or fit.seen < len(rows) or problem.loss == "tube" else ():
        fit.descend(fit.sample, TIGHT if is_thorough else GOOD, rows, fit.loss(rounding))
    coefficients = np.zeros(len(share))
    coefficients[order[fit.basis.chosen]] = fit.function.coefficients
    return Solution(coefficients, fit.function.intercept, fit.passes, fit.converged)


class _Fit:
    def __init__(self, sample: Share, problem: Problem, count: int) -> None:
        self.sample, self.problem, self.basis = sample, problem, Basis(sample, np.arange(len(sample))[:count])
        mean = (
            np.median(sample.targets)
            if problem.loss == "tube"
            else np.average(sample.targets, weights=sample.costs)
        )
        self.weights, self.passes, self.converged = np.append(np.zeros(len(self.basis)), mean), 0, False
        self.seen = 0  # rows, while doubling

    @property
    def function(self) -> Function:
        return self.basis.function(self.weights)

    def loss(self, rounding: float = ROUNDINGS[0]) -> Loss:
        if self.problem.loss == "tube":
            some = self.sample[: ROWS_A_LANDMARK * FIRST_LANDMARKS]
            rounding *= (
                float(
                    np.median(errors := np.abs(some.targets - some.outputs(self.function))) or errors.mean()
                )
                or 1.0
            )
        return Loss.of(self.problem, rounding)

    def descend(
        self, sample: Share, tolerance: float, rows: Summed | None = None, loss: Loss | None = None
    ) -> Reached:
        descent = Descent(self.basis, sample, rows or sample, loss or self.loss(), tolerance)
        self.weights = (reached := descent.run(self.weights)).weights
        self.passes, self.converged = self.passes + descent.passes, descent.converged
        return reached

    def grow(self, most: float) -> None:
        count, rng = FIRST_LANDMARKS, np.random.default_rng(0)
        while (count := 2 * count) <= most:
            some, loss = self.sample[: ROWS_A_LANDMARK * count], self.loss()
            if len(some) > self.seen or self.problem.loss == "tube":
                reached, self.seen = self.descend(some, ROUGH, loss=loss), len(some)
            fewer, function = (self.basis, self.weights), self.function
            pulls = np.abs(some.pulls_and_curvatures(some.outputs(function), loss)[0])
            pulls[self.basis.chosen] = 0
            drawn = np.argsort(-pulls / rng.exponential(size=len(some)))[: count - len(self.basis)]
            self.basis = Basis(some, np.append(self.basis.chosen, drawn[pulls[drawn] > 0]))
            self.weights, before = self.basis.weights(function), reached
            reached = self.descend(some, ROUGH, loss=loss)
            if before.value - reached.value < WORTH_DOUBLING * before.size:
                self.basis, self.weights = fewer
                return
