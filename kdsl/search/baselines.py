"""The tuned RBF that results are compared with."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kdsl.compiler.workspace import Workspace
from kdsl.language.errors import KdslError
from kdsl.language.expansion import expand
from kdsl.language.program import Program
from kdsl.language.syntax import call, rounded
from kdsl.search.ledger import Score
from kdsl.search.loop import Search
from kdsl.search.outcome import EPSILON, FrontEntry, Outcome
from kdsl.search.problem import Problem
from kdsl.search.scaling import Scaling
from kdsl.splits.folds import Folds
from kdsl.svm.validation import cross_validate

STEPS_PER_ROW = 50


@dataclass(frozen=True)
class TunedRBF:
    """A grid over gamma and C on standardised columns; past `rows`, its best part again on more rows."""

    folds: int = 5
    rows: int = 1500
    refining_rows: int = 6000

    def run(self, search: Search, problem: Problem) -> Iterator[Outcome]:
        if min(self.rows, self.refining_rows) < 4:
            raise KdslError("`rows` and `refining_rows` are at least 4")
        scaling, problem = Scaling(problem.table), problem.commonest_classes()
        gammas, Cs = 2.0 ** np.arange(-8, 6), 4.0 ** np.arange(-1, 6)
        for count in sorted({min(len(problem), count) for count in (self.rows, self.refining_rows)}):
            sample = problem.sample(count, search.rng)
            rows = scaling.apply(sample.table.values)
            squares = float((rows.multiply(rows) if hasattr(rows, "multiply") else rows**2).sum() / count)
            fitness = BestC(f"rbf {count}", Workspace(rows), sample, sample.folds(self.folds, search.rng), Cs)
            # The likeliest come first, in case the budget ends.
            likeliest = sorted(gammas, key=lambda gamma: abs(np.log2(gamma) + 0.9))
            programs = {Program(call("rbf", rounded(gamma / (squares or 1)))): gamma for gamma in likeliest}
            for population in search.evolve(list(programs), fitness, lambda population: []):
                best = min(population, key=lambda item: (item.score, programs[item.genome]))
                program, C = scaling.wrap(best.genome), best.score.tiebreak
                yield Outcome(program, C, front=(FrontEntry(best.genome.size, best.score.loss, program),))
                gammas, Cs = programs[best.genome] * np.array([1, 2, 4]), C * np.array([0.25, 1, 4])


@dataclass(frozen=True, eq=False)
class BestC:
    """The least cross-validated loss over a path of C, with that C as the tie-break."""

    stage: str
    workspace: Workspace
    problem: Problem
    folds: Folds
    Cs: np.ndarray

    def identify(self, program: Program) -> bytes:
        return expand(program).digest

    def __call__(self, program: Program) -> Score:
        problem, gram = self.problem, self.workspace.gram(expand(program))
        epsilon, cap = EPSILON if problem.is_regression else None, STEPS_PER_ROW * len(problem)
        fits = cross_validate(
            gram, problem.y, self.folds, self.Cs, epsilon=epsilon, weights=problem.costs, max_iter=cap
        )
        return min(map(Score, map(problem.loss, fits.predictions, fits.decisions), self.Cs.tolist()))
