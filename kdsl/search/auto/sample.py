"""The rows that one stage of the search works on, and what a program does on them."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy.special import expit

from kdsl.compiler.workspace import Workspace
from kdsl.language.expansion import expand
from kdsl.language.program import Program
from kdsl.language.syntax import Def, Expression, Name, call, vector
from kdsl.language.terms import Term, with_values
from kdsl.model.warp import warped
from kdsl.search.auto.blocks import Joint
from kdsl.search.auto.genome import EMPTY, Atom, Genome
from kdsl.search.auto.tuning import STEPS, Tuned, tune
from kdsl.search.auto.views import Views
from kdsl.search.problem import Problem
from kdsl.search.scaling import RowMap
from kdsl.splits.folds import Folds
from kdsl.svm.learners import GUIDES, Targets

PROBE_ROWS, SMALL_ROWS = 100, 1000


class Sample:
    """Each of `folds` deals the problem's rows anew. `definitions` are the user's own kernels.

    At each of the `cuts` a new block of rows begins.
    """

    def __init__(
        self,
        views: Views,
        problem: Problem,
        folds: list[Folds],
        definitions: tuple[Def, ...] = (),
        cuts: tuple[int, ...] = (),
    ) -> None:
        self.views, self.problem, self.folds, self.definitions = views, problem, folds, definitions
        self.regression, self.weights = problem.is_regression, problem.costs / problem.costs.mean()
        self.cuts, self.blocks = cuts, np.split(np.arange(len(problem)), cuts)
        self.workspaces = [
            Workspace(problem.table[block], views.inputs.names, len(self.blocks)) for block in self.blocks
        ]
        self._mixed = np.random.default_rng(0).permutation(len(problem)) if cuts else self.blocks[0]
        self.probe = Workspace(problem.table[self._mixed[:PROBE_ROWS]], views.inputs.names)
        self.evidence, self.reach = lru_cache(2)(self._evidence), lru_cache(None)(self._reach)

    def __reduce__(self) -> tuple[Any, ...]:
        return Sample, (self.views, self.problem, self.folds, self.definitions, self.cuts)

    def __len__(self) -> int:
        return len(self.problem)

    @property
    def X(self) -> Any:
        return self.problem.X

    @cached_property
    def small(self) -> "Sample":
        """One block that stands for all."""
        if not self.cuts:
            return self
        rows = self._mixed[:SMALL_ROWS]
        folds = [Folds(each.numbers[rows], each.is_forward) for each in self.folds]
        return Sample(self.views, self.problem.subset(rows), folds, self.definitions)

    @cached_property
    def held_folds(self) -> Folds | None:
        """None stands for one row at a time, which would split a group, and look into the future."""
        return None if self.problem.splitter.is_plain else self.folds[0]

    def targets(self, power: float = 1.0) -> Targets:
        """For a likelihood, which would take a class's greater weight for less noise in its labels."""
        problem, weights = self.problem, self.weights
        if problem.n_classes and np.ptp(weights):
            weights = weights / (np.bincount(problem.y, weights) / np.bincount(problem.y).clip(1))[problem.y]
        return Targets(problem.y if power == 1 else warped(problem.raw, power), weights, problem.n_classes)

    def term(self, program: Program) -> Term:
        return expand(self.views.fitted(program))

    def gram(self, program: Program, workspace: Workspace | None = None) -> np.ndarray:
        return (workspace or self.workspaces[0]).gram(
            with_values(self.term(program), program.values), symmetric=True
        )

    def tuned(self, genome: Genome, steps: int = STEPS) -> Tuned:
        program = genome.program
        return tune(
            program,
            self.term(program),
            self.workspaces,
            GUIDES[genome.guide],
            self._block_targets(genome.power),
            steps,
        )

    def _block_targets(self, power: float) -> list[Targets]:
        y, weights, n_classes = self.targets(power)
        return [Targets(y[block], weights[block], n_classes) for block in self.blocks]

    def _evidence(self, genome: Genome) -> Joint:
        parts = []
        for workspace, targets in zip(self.workspaces, self._block_targets(genome.power), strict=True):
            is_empty = genome.program == EMPTY
            gram = np.zeros((workspace.count,) * 2) if is_empty else self.gram(genome.program, workspace)
            parts.append(GUIDES[genome.guide].evidence(gram, targets))
            _ = parts[-1].precision  # Before other threads share it.
        return Joint(parts)

    def residuals(self, genome: Genome) -> np.ndarray:
        """What the genome gets wrong of each row, when that row is held out."""
        evidence, targets = self.evidence(genome), self.targets(genome.power)
        if genome.guide == "logistic":
            return targets.y[:, None] - expit(evidence.held_out(None))
        return evidence.working - evidence.held_out(None)

    def spread(self, program: Program) -> float:
        """The variance of the rows in the kernel's feature space."""
        gram = self.gram(program, self.probe)
        return max(float(gram.diagonal().mean() - gram.mean()), 1e-9 * float(gram.diagonal().mean())) or 1.0

    def _reach(self, view: str, feature: Expression | None, power: int) -> float:
        """What a feature, or the whole row, adds on average to the distance between two rows."""
        if feature is None or self.problem.table.is_sparse:
            distance = call("sqdist" if power == 2 else "l1dist", Name("x"), Name("z"))
            rows = Atom(distance, view, (feature,) if feature else ()).expression
            return float(self.gram(Program(rows), self.probe).mean())
        mapped = RowMap(
            call(view, vector([feature])) if view else feature, self.views.table, self.views.known
        )
        values = mapped(self.problem.table.values[self._mixed[: max(PROBE_ROWS, 2**18 // mapped.width)]])
        if power == 2:
            return float(2 * (values - values[0]).var(axis=0).sum())
        steps = 2 * np.arange(len(values)) - len(values) + 1
        return float(2 * (steps @ np.sort(values, axis=0)).sum() / len(values) ** 2)

    def parts(self, atom: Atom, weights: list[float], power: int) -> np.ndarray:
        """Each feature's share in that distance, or one for the whole row."""
        reaches = [self.reach(atom.view, feature, power) for feature in atom.features or [None]]
        return np.nan_to_num(reaches) * (np.abs(weights) ** power if len(weights) == len(reaches) else 1)
