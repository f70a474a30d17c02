"""The papers' fitness functions, and one for a user's own measure of a Gram matrix."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kdsl.analysis.canonical import canonical
from kdsl.analysis.proofs import proved_psd
from kdsl.compiler.diagnosis import NotFinite
from kdsl.compiler.workspace import Workspace
from kdsl.language.expansion import expand
from kdsl.language.program import Program
from kdsl.search.ledger import DISCARDED, FAILED, Score
from kdsl.search.outcome import EPSILON
from kdsl.search.problem import Problem
from kdsl.splits.folds import Folds
from kdsl.svm.validation import OutOfFold, cross_validate, fit_gram

MEASURES = ("cv", "training", "alphas")
MERCER_TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False)
class GramFitness:
    """Ties go to the smaller tree, which the selection sees to: duplicates of all sizes share one score."""

    stage: str
    workspace: Workspace
    problem: Problem
    folds: Folds
    measure: str | Callable[[np.ndarray], float]
    C: float
    max_iter: int
    mercer_rows: int = 0

    def identify(self, program: Program) -> bytes:
        return canonical(expand(program)).digest

    def __call__(self, program: Program) -> Score:
        term, problem = expand(program), self.problem
        gram = self.workspace.gram(term, symmetric=True)
        if (
            self.mercer_rows
            and not proved_psd(term)
            and not is_mercer(gram[: self.mercer_rows, : self.mercer_rows])
        ):
            return DISCARDED
        if callable(self.measure):
            value = float(self.measure(gram))
            return Score(-value) if np.isfinite(value) else FAILED
        if self.measure == "cv":
            fits = self.out_of_fold(gram)
            return (
                Score(problem.loss(fits.predictions[0], fits.decisions[0])) if fits.converged[0] else FAILED
            )
        fit = fit_gram(
            _single(gram),
            problem.y,
            self.C,
            epsilon=self.epsilon,
            weights=problem.costs,
            max_iter=self.max_iter,
        )
        # The squared radius of the sphere about the origin that holds the rows, times the sum of the alphas.
        bound = abs(gram.diagonal().max()) * fit.alphas.sum() if self.measure == "alphas" else 0.0
        return Score(problem.loss(fit.predictions, fit.decisions), float(bound)) if fit.converged else FAILED

    @property
    def epsilon(self) -> float | None:
        return EPSILON if self.problem.is_regression else None

    def out_of_fold(self, gram: np.ndarray) -> OutOfFold:
        y, costs = self.problem.y, self.problem.costs
        return cross_validate(
            _single(gram),
            y,
            self.folds,
            [self.C],
            epsilon=self.epsilon,
            weights=costs,
            max_iter=self.max_iter,
            give_up=True,
        )


def _single(gram: np.ndarray) -> np.ndarray:
    """LIBSVM keeps kernel values in float32. A kernel that needs more would fail in plain `SVC`."""
    try:
        with np.errstate(all="ignore", over="raise"):
            return gram.astype(np.float32)
    except FloatingPointError:
        raise NotFinite("the kernel overflows float32") from None


def is_mercer(gram: np.ndarray) -> bool:
    """Whether no eigenvalue is negative beyond rounding. A Cholesky factor shows that sooner than they do."""
    shifted = gram / (np.abs(gram.diagonal()).max() or 1)
    shifted.flat[:: len(gram) + 1] += MERCER_TOLERANCE * len(gram)
    try:
        return bool(np.isfinite(np.linalg.cholesky(shifted)[-1, -1]))
    except np.linalg.LinAlgError:
        return False
