"""The linear system of kernel ridge regression with a free intercept, which is also a Gaussian process's."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
import scipy  # It loads its parts when they are first used.
from numba.extending import get_cython_function_address
from numpy.linalg import LinAlgError

from kdsl.compiler.jit import jit
from kdsl.splits.folds import Folds

PANEL_ROWS = 512
QUICK_ROWS = 2500


class Ridge:
    """`(K + noise) a + intercept = targets` with `sum(a) = 0`. It overwrites `gram`, a C-ordered matrix."""

    def __init__(self, gram: np.ndarray, noise: np.ndarray) -> None:
        gram[np.diag_indices_from(gram)] += noise
        _lapack("dpotrf", gram) if len(gram) <= QUICK_ROWS else _factorise(gram)
        self.factor, self._ones = gram, self._half(gram, np.ones(len(gram)))
        self.log_determinant = float(2 * np.log(gram.diagonal()).sum() + np.log(self._ones @ self._ones))
        if not np.isfinite(self.log_determinant):
            raise LinAlgError("the kernel matrix is singular")

    def solve(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and intercepts, for a vector of targets or for each column."""
        mean = targets.mean(axis=0)
        coefficients, shift = self._finished(self._half(self.factor, targets - mean))
        return coefficients, mean + shift

    def draws(self, count: int) -> np.ndarray:
        """The coefficients for targets that the Gaussian process itself might give, one set a column."""
        return self._finished(np.random.default_rng(0).normal(size=(len(self.factor), count)))[0]

    def variances(self, cross: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Of the function at new rows, from their kernel values with these rows (columns) and themselves."""
        half = self._half(self.factor, cross)
        unknown_intercept = (1 - self._ones @ half) ** 2 / (self._ones @ self._ones)
        return np.maximum(own - np.einsum("ij,ij->j", half, half), 0) + unknown_intercept

    def precision(self) -> np.ndarray:
        """The matrix that takes targets to coefficients. It replaces the factor, so this comes last."""
        direction = self._half(self.factor, self._ones, "T") / np.linalg.norm(self._ones)
        _lapack("dpotri", self.factor)
        _complete(self.factor, direction)
        return self.factor

    def _finished(self, half: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shift = self._ones @ half / (self._ones @ self._ones)
        return self._half(self.factor, half - np.multiply.outer(self._ones, shift), "T"), shift

    @staticmethod
    def _half(factor: np.ndarray, sides: np.ndarray, trans: Any = "N") -> np.ndarray:
        return np.asarray(scipy.linalg.solve_triangular(factor, sides, trans, lower=True, check_finite=False))


def held_out_errors(
    precision: np.ndarray, coefficients: np.ndarray, folds: Folds | None
) -> tuple[np.ndarray, np.ndarray]:
    """The exact errors on each fold, or else each row, of the fit without it; and their variances."""
    if folds is None:
        variances = 1 / np.maximum(precision.diagonal(), 1e-300)
        return (coefficients.T * variances).T, variances
    errors, variances = np.empty_like(coefficients), np.empty(len(coefficients))
    numbers, last = folds.numbers, int(folds.numbers.max())
    # With the latest rows first, one factor serves to hide a fold together with all that follow it.
    chains = [[0], list(range(last, 0, -1))] if folds.is_forward else [[fold] for fold in range(last + 1)]
    for chain in filter(None, chains):
        members = [np.flatnonzero(numbers == fold) for fold in chain]
        hidden, start = np.concatenate(members), 0
        factor = np.linalg.cholesky(precision[np.ix_(hidden, hidden)])
        half = Ridge._half(factor, coefficients[hidden])
        for rows in members:
            own, start = slice(start, start + len(rows)), start + len(rows)
            inverse = Ridge._half(factor[own, own], np.eye(len(rows)))
            errors[rows], variances[rows] = inverse.T @ half[own], (inverse**2).sum(axis=0)
    return errors, variances


def _factorise(matrix: np.ndarray) -> None:
    """Cholesky's factor in the lower triangle, in place. Ctrl-C is heard between panels."""
    for start in range(0, len(matrix), PANEL_ROWS):
        stop = start + PANEL_ROWS
        panel = matrix[start:, start:stop] - matrix[start:, :start] @ matrix[start:stop, :start].T
        matrix[start:stop, start:stop] = corner = scipy.linalg.cholesky(
            panel[:PANEL_ROWS], True, check_finite=False
        )
        matrix[stop:, start:stop] = Ridge._half(corner, panel[PANEL_ROWS:].T).T


def _lapack(name: str, matrix: np.ndarray) -> None:
    size, info = ctypes.c_int(len(matrix)), ctypes.c_int()
    _routine(name)(b"U", ctypes.byref(size), matrix.ctypes.data, ctypes.byref(size), ctypes.byref(info))
    if info.value:
        raise LinAlgError("the kernel matrix is not positive definite")


@cache
def _routine(name: str) -> Any:
    """Through ctypes, since SciPy's own wrappers hold the GIL and candidates are tuned side by side."""
    signature = ctypes.CFUNCTYPE(None, ctypes.c_char_p, *[ctypes.c_void_p] * 4)
    return signature(get_cython_function_address("scipy.linalg.cython_lapack", name))


@jit(allocates=False)
def _complete(inverse: np.ndarray, direction: np.ndarray) -> None:
    """Takes one direction out of the lower triangle, and mirrors that."""
    n = len(inverse)
    for a in range(n):
        for b in range(a + 1):
            inverse[a, b] -= direction[a] * direction[b]
    for start in range(0, n, 16):
        for b in range(start, n):
            for a in range(start, min(start + 16, b)):
                inverse[a, b] = inverse[b, a]
