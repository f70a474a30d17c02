"""Fits on a given Gram matrix, each request in one compiled call that does not hold the GIL."""

from collections.abc import Sequence
from operator import call
from typing import Any, NamedTuple

import numpy as np

from kdsl.compiler.jit import jit
from kdsl.compiler.threads import interruptibly
from kdsl.language.errors import KdslError
from kdsl.model.pairs import class_scores as class_scores
from kdsl.model.pairs import pair_index, vote
from kdsl.splits.folds import Folds
from kdsl.svm.smo import TOLERANCE, Dual, intercept, optimise, submatrix

NEVER_HELD_OUT = -1
BRIEF_WORK = 1e9  # steps times rows, at the worst; with less, Ctrl-C can wait


class OutOfFold(NamedTuple):
    decisions: np.ndarray  # (Cs, rows, pairs or 1); positive favours a pair's second class
    predictions: np.ndarray  # (Cs, rows)
    converged: np.ndarray  # (Cs,); true where every fold and pair did


class GramFit(NamedTuple):
    decisions: np.ndarray  # (rows, pairs or 1)
    predictions: np.ndarray  # (rows,)
    converged: bool
    coefficients: np.ndarray  # (rows, classes - 1 or 1): each row's signed alpha against each other class
    intercepts: np.ndarray  # (pairs or 1,)

    @property
    def alphas(self) -> np.ndarray:
        return np.abs(self.coefficients)


def cross_validate(
    gram: np.ndarray,
    y: np.ndarray,
    folds: Folds,
    Cs: Sequence[float] | np.ndarray,
    *,
    epsilon: float | None = None,
    weights: np.ndarray | None = None,
    max_iter: int | None = None,
    give_up: bool = False,
) -> OutOfFold:
    """What the SVM trained on the other folds says of each row, for each of the ascending `Cs`.

    `y` holds class codes from 0 or, with `epsilon`, real targets. A row of weight 0 is only predicted.
    `max_iter` caps the steps of each fold, pair and C. A fit
    that overflows counts as not converged and decides 0. With `give_up`, the first such fit ends them all.
    """

    def fitted(numbers: np.ndarray, weights: np.ndarray | None) -> OutOfFold:
        return OutOfFold(*_fit(gram, y, numbers, Cs, epsilon, weights, max_iter, True, give_up)[:3])

    if not folds.is_forward:
        return fitted(folds.numbers, weights)
    fit = None
    for train, held in folds:
        part = fitted(np.where(held, 0, NEVER_HELD_OUT), train * (1.0 if weights is None else weights))
        fit = fit or part
        fit.decisions[:, held], fit.predictions[:, held] = part.decisions[:, held], part.predictions[:, held]
        fit.converged[~part.converged] = False
    assert fit
    return fit


def fit_gram(
    gram: np.ndarray,
    y: np.ndarray,
    C: float,
    *,
    epsilon: float | None = None,
    weights: np.ndarray | None = None,
    max_iter: int | None = None,
) -> GramFit:
    """The SVM trained on all rows, with what it says of those rows."""
    fit = _fit(gram, y, np.zeros(len(y), np.int64), [C], epsilon, weights, max_iter, False, False)
    decisions, predictions, converged, coefficients, intercepts = (part[0] for part in fit)
    return GramFit(decisions, predictions, bool(converged), coefficients[0], intercepts[0])


def _fit(
    gram: np.ndarray,
    y: np.ndarray,
    folds: np.ndarray,
    Cs: Sequence[float] | np.ndarray,
    epsilon: float | None,
    weights: np.ndarray | None,
    max_iter: int | None,
    held_out: bool,
    give_up: bool,
) -> tuple[np.ndarray, ...]:
    gram = np.ascontiguousarray(gram, np.float32 if gram.dtype == np.float32 else np.float64)
    # Copies, so that read-only or strided input compiles nothing new.
    y, folds, Cs, n = np.array(y, np.float64), np.array(folds, np.int64), np.array(Cs, np.float64), len(y)
    weights = np.ones(n) if weights is None else np.array(weights, np.float64)
    if gram.shape != (n, n) or not y.shape == folds.shape == weights.shape == (n,) or not n:
        raise KdslError(f"{n} targets need a {n} x {n} Gram matrix, and a fold and a weight each")
    if epsilon is None and not y.min() >= 0:
        raise KdslError("class codes count from 0")
    n_classes = max(2, int(y.max()) + 1) if epsilon is None else 0
    n_pairs, n_folds = max(1, n_classes * (n_classes - 1) // 2), max(1, int(folds.max()) + 1)
    decisions = np.zeros((len(Cs), n, n_pairs))
    converged = np.ones(len(Cs), np.bool_)
    coefficients = np.zeros((len(Cs), n_folds, n, max(1, n_classes - 1)))
    intercepts = np.zeros((len(Cs), n_folds, n_pairs))
    cap = max(100_000, 100 * n) if max_iter is None else int(max_iter)
    problem = (y, weights, n_classes, float(epsilon or 0))
    results = (decisions, converged, coefficients, intercepts)
    run: Any = call if cap * n * n_folds * len(Cs) < BRIEF_WORK else interruptibly
    run(_solve, gram, problem, folds, held_out, give_up, Cs, cap, results)
    if n_classes > 2 and (converged.any() or not give_up):
        run(_decide_all_pairs, gram, y, folds, coefficients, intercepts, decisions)
    predictions = vote(decisions) if n_classes else decisions[:, :, 0]
    return decisions, predictions, converged, coefficients, intercepts


@jit
def _solve(
    gram: np.ndarray,
    problem: tuple[np.ndarray, np.ndarray, int, float],
    folds: np.ndarray,
    held_out: bool,
    give_up: bool,
    Cs: np.ndarray,
    max_iter: int,
    results: tuple[np.ndarray, ...],
) -> None:
    y, weights, n_classes, epsilon = problem
    decisions, converged, coefficients, intercepts = results
    chosen, first, second = np.empty(len(y), np.int64), 0, 1
    for pair in range(decisions.shape[2]):
        n = 0
        for t in range(len(y)):
            chosen[n] = t
            n += n_classes <= 2 or y[t] == first or y[t] == second
        members, targets = chosen[:n], np.empty(n)
        for t in range(n):
            targets[t] = y[members[t]] if not n_classes else 1.0 if y[members[t]] == second else -1.0
        matrix = submatrix(gram, members)
        dual = Dual(np.empty(n), np.empty(n), np.empty(n), np.empty(n), epsilon)
        for fold in range(intercepts.shape[1]):
            for c in range(len(Cs)):
                _warm_start(dual, targets, Cs[c] / Cs[c - 1] if c else 0.0)
                for t in range(n):
                    bound = 0.0 if held_out and folds[members[t]] == fold else Cs[c] * weights[members[t]]
                    dual.lower[t] = 0.0 if n_classes and targets[t] > 0 else -bound
                    dual.upper[t] = 0.0 if n_classes and targets[t] < 0 else bound
                    if abs(dual.coefficients[t]) > bound * (1 - 1e-12):
                        dual.coefficients[t] = bound if dual.coefficients[t] > 0 else -bound
                converged[c] &= optimise(matrix, dual, TOLERANCE, max_iter)[1]
                offset, size = intercept(dual), 0.0
                for t in range(n):
                    size += abs(dual.residuals[t])
                if not size + abs(offset) < np.inf:
                    converged[c], offset = False, 0.0
                    _warm_start(dual, targets, 0.0)
                if give_up and not converged[c]:
                    converged[:] = False
                    return
                intercepts[c, fold, pair] = offset
                for t in range(n):
                    rival = second - 1 if targets[t] < 0 else first
                    coefficients[c, fold, members[t], rival] = dual.coefficients[t]
                    if folds[members[t]] == fold:
                        decisions[c, members[t], pair] = targets[t] - dual.residuals[t] + offset
        first, second = (first, second + 1) if second + 1 < n_classes else (first + 1, first + 2)


@jit(allocates=False, inner=True)
def _warm_start(dual: Dual, targets: np.ndarray, growth: float) -> None:
    """Move a solution into bounds that change by the factor `growth`; 0 starts afresh."""
    bounded = free = 0
    for t in range(len(targets) if growth > 1 else 0):
        value = dual.coefficients[t]
        at_bound = value == dual.lower[t] or value == dual.upper[t]
        bounded, free = bounded + (value != 0 and at_bound), free + (value != 0 and not at_bound)
    # Coefficients at a bound tend to follow it; free ones tend to stay.
    if growth > 1 and bounded <= free:
        return
    for t in range(len(targets)):
        dual.coefficients[t] = dual.coefficients[t] * growth if growth else 0.0
        dual.residuals[t] = targets[t] - ((targets[t] - dual.residuals[t]) * growth if growth else 0.0)


@jit
def _decide_all_pairs(
    gram: np.ndarray,
    y: np.ndarray,
    folds: np.ndarray,
    coefficients: np.ndarray,
    intercepts: np.ndarray,
    decisions: np.ndarray,
) -> None:
    """A pair also votes on rows of other classes, for which the solver kept no residuals."""
    (n_Cs, n_folds, n_pairs), n, n_classes = intercepts.shape, len(y), coefficients.shape[3] + 1
    order, starts, held = np.empty(n, np.int64), np.empty(n_folds + 1, np.int64), 0
    for fold in range(n_folds):
        starts[fold] = held
        for t in range(n):
            if folds[t] == fold:
                order[held], held = t, held + 1
    starts[n_folds] = held
    sums, row = np.zeros((n_Cs, n_pairs, held)), np.empty(held)
    for s in range(n):
        own, gathered = int(y[s]), False
        for fold in range(n_folds):
            for c in range(n_Cs):
                for rival in range(n_classes - 1):
                    coefficient = coefficients[c, fold, s, rival]
                    if coefficient == 0:
                        continue
                    for t in range(0 if gathered else held):
                        row[t] = gram[s, np.uint64(order[t])]
                    pair, gathered = pair_index(own, rival + (rival >= own), n_classes), True
                    for t in range(np.uint64(starts[fold]), np.uint64(starts[fold + 1])):
                        sums[c, pair, t] += coefficient * row[t]
    for c in range(n_Cs):
        for t in range(held):
            for pair in range(n_pairs):
                decision = sums[c, pair, t] + intercepts[c, folds[order[t]], pair]
                decisions[c, order[t], pair] = decision if abs(decision) < np.inf else 0.0
