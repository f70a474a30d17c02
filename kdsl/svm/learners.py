"""Learners: the losses that turn a Gram matrix and targets into a fitted function.

Each gives held-out scores. The Gaussian and the logistic one are likelihoods, and so also give their
evidence with its derivative by the Gram matrix, which is what tunes a kernel's constants.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from kdsl.compiler.jit import jit
from kdsl.model.pairs import class_scores
from kdsl.model.ridge import Ridge, held_out_errors
from kdsl.splits.folds import Folds
from kdsl.svm.validation import cross_validate

STEPS_PER_ROW = 40
NEWTON_STEPS = 60
LEAST_CURVATURE = 1e-7


class Targets(NamedTuple):
    y: np.ndarray  # class codes from 0, or numbers
    weights: np.ndarray
    n_classes: int = 0


class HeldOut(NamedTuple):
    scores: np.ndarray  # rows x classes, or the predictions as one column
    converged: bool = True


class Learner(Protocol):
    def held_out(self, gram: np.ndarray, targets: Targets, C: float, folds: Folds | None) -> HeldOut:
        """What the fit to the other folds says of each row. A likelihood also takes None, for one row out."""


@dataclass
class Evidence:
    """A likelihood's fit at C = 1. `value` is minus its log marginal likelihood, but for a constant."""

    value: float
    ridge: Ridge
    coefficients: np.ndarray  # rows x outputs
    working: np.ndarray  # the targets of the ridge system, likewise
    noise: np.ndarray
    scale: float = 1.0  # of the covariance, which the Gaussian learner fits
    strength: float = 1.0  # as how many independent sets of targets the outputs count
    skew: np.ndarray | None = None  # how the logistic curvature grows with the function, relative to itself

    @cached_property
    def probes(self) -> np.ndarray:
        return self.ridge.draws(8)

    @cached_property
    def precision(self) -> np.ndarray:
        _ = self.probes  # They need the factor, which this replaces.
        return self.ridge.precision()

    def slope(self) -> np.ndarray:
        """The derivative of `value` by the Gram matrix."""
        left = self.coefficients / (self.scale * self.coefficients.shape[1])
        if self.skew is not None:  # The mode moves, and with it the curvature.
            variances = self.noise * (1 - self.noise * self.precision.diagonal())
            left = left - (self.precision @ (variances * self.skew))[:, None]
        return _less_products(self.precision, 1.0, left, self.coefficients, self.strength / 2)

    def random_slopes(self) -> list[np.ndarray]:
        """Matrices whose gradients' mean square is the curvature of `value`: Fisher's information."""
        pairs = np.split(self.probes, self.probes.shape[1] // 2, axis=1)
        factor = float(np.sqrt(self.strength / 2))
        return [_less_products(self.precision, 0.0, p[:, :1].copy(), p[:, 1:].copy(), factor) for p in pairs]

    def held_out(self, folds: Folds | None) -> np.ndarray:
        return self.working - held_out_errors(self.precision, self.coefficients, folds)[0]


class Likelihood:
    def evidence(self, gram: np.ndarray, targets: Targets, near: Evidence | None = None) -> Evidence:
        """May overwrite `gram`. `near` is the fit to a similar matrix."""
        raise NotImplementedError

    def held_out(self, gram: np.ndarray, targets: Targets, C: float, folds: Folds | None) -> HeldOut:
        outputs = self.evidence(C * gram.astype(np.float64), targets).held_out(folds)
        return HeldOut(as_scores(outputs, targets.n_classes))


def as_scores(outputs: np.ndarray, n_classes: int) -> np.ndarray:
    """Two classes have one output between them."""
    return np.hstack([-outputs, outputs]) if n_classes == 2 else outputs


class Gaussian(Likelihood):
    """Kernel ridge regression; of classes, on their indicators."""

    def evidence(self, gram: np.ndarray, targets: Targets, near: Evidence | None = None) -> Evidence:
        y, weights, n_classes = targets
        working = 1.0 * (y[:, None] == np.arange(n_classes == 2, n_classes)) if n_classes else y[:, None]
        working = 2 * working - 1 if n_classes else working
        ridge, (rows, outputs) = Ridge(gram, 1 / weights), working.shape
        coefficients = np.ascontiguousarray(ridge.solve(working)[0])
        scale = max(
            float(np.vdot(working - working.mean(axis=0), coefficients)) / ((rows - 1) * outputs), 1e-100
        )
        strength = float(np.sqrt(outputs))  # Indicators say less than as many separate targets would.
        value = strength * ((rows - 1) * np.log(scale) + ridge.log_determinant) / 2
        return Evidence(float(value), ridge, coefficients, working, 1 / weights, scale, strength)


class Logistic(Likelihood):
    """Kernel logistic regression on two classes, with Laplace's approximation."""

    def evidence(self, gram: np.ndarray, targets: Targets, near: Evidence | None = None) -> Evidence:
        mode = logistic_mode(gram, 2.0 * targets.y - 1, targets.weights, near)
        value = mode.loss + (mode.ridge.log_determinant - np.log(mode.noise).sum()) / 2
        columns = mode.coefficients[:, None], mode.working[:, None]
        return Evidence(float(value), mode.ridge, *columns, mode.noise, skew=-np.tanh(mode.function / 2))


class Mode(NamedTuple):
    loss: float
    ridge: Ridge
    coefficients: np.ndarray
    working: np.ndarray
    noise: np.ndarray
    function: np.ndarray
    converged: bool


def logistic_mode(
    gram: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    near: Evidence | None = None,
    tolerance: float = 0.01,
) -> Mode:
    """Newton's method, each step of which is a ridge regression."""
    function = (
        np.zeros(len(signs)) if near is None else near.working[:, 0] - near.noise * near.coefficients[:, 0]
    )
    coefficients, loss, work = np.zeros(len(signs)), np.inf, np.empty_like(gram)
    for _ in range(NEWTON_STEPS):
        doubt = expit(-signs * function)
        noise = 1 / (costs * np.maximum(doubt * (1 - doubt), LEAST_CURVATURE))
        working = function + noise * costs * signs * doubt
        work[:] = gram
        ridge = Ridge(work, noise)
        aim = ridge.solve(working)[0]
        last, before, earlier = loss, function, coefficients
        for share in 0.5 ** np.arange(12):
            coefficients = earlier + share * (aim - earlier)
            function = before + share * (working - noise * aim - before)
            loss = float(costs @ np.logaddexp(0, -signs * function) + coefficients @ function / 2)
            if loss <= last:
                break
        if converged := min(((function - before) ** 2 / noise).sum() / 2, 100 * abs(last - loss)) < tolerance:
            break
    return Mode(loss, ridge, coefficients, working, noise, function, bool(converged))


class Hinge:
    """The SVM, one class against one."""

    def held_out(self, gram: np.ndarray, targets: Targets, C: float, folds: Folds | None) -> HeldOut:
        assert folds is not None
        cap = STEPS_PER_ROW * (len(gram) + 100)
        fit = cross_validate(gram, targets.y, folds, [C], weights=targets.weights, max_iter=cap)
        return HeldOut(class_scores(fit.decisions[0]), bool(fit.converged[0]))


class SquaredHinge(Hinge):
    """A hard margin on the kernel plus `1 / (2 C)` on its diagonal."""

    def held_out(self, gram: np.ndarray, targets: Targets, C: float, folds: Folds | None) -> HeldOut:
        diagonal = gram.diagonal().copy()
        np.fill_diagonal(gram, diagonal + 1 / (2 * C * targets.weights))
        try:
            return super().held_out(gram, targets, 1e6 * C, folds)
        finally:
            np.fill_diagonal(gram, diagonal)


GUIDES: dict[str, Likelihood] = {"Gaussian": Gaussian(), "logistic": Logistic()}
LEARNERS: dict[str, Learner] = {"hinge": Hinge(), "squared_hinge": SquaredHinge(), **GUIDES}


@jit(fastmath={"contract"})
def _less_products(
    matrix: np.ndarray, share: float, left: np.ndarray, right: np.ndarray, factor: float
) -> np.ndarray:
    """`factor * (share * matrix - left @ right.T)`, made symmetric."""
    out, lefts, rights = np.empty_like(matrix), left.T.copy(), right.T.copy()
    for a in range(len(out)):
        row, own = out[a], matrix[a]
        for b in range(len(row)):
            row[b] = factor * share * own[b]
        for k in range(len(lefts)):
            p, q, others, more = factor * lefts[k, a] / 2, factor * rights[k, a] / 2, rights[k], lefts[k]
            for b in range(len(row)):
                row[b] -= p * others[b] + q * more[b]
    return out
