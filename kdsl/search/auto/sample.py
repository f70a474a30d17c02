"""The rows that one stage of the search works on, and the Gram matrices of genomes on them."""

from dataclasses import replace
from functools import cached_property, reduce

import numpy as np
from scipy.linalg import lapack

from kdsl.compiler.kernel import Kernel
from kdsl.language.program import Program
from kdsl.language.scales import HEIGHTS
from kdsl.language.syntax import Expression, call, index, operation, vector
from kdsl.search.auto.genome import FAMILIES, GATES, WAVES, Factor, Genome, Term, named_kernel, start_program
from kdsl.search.auto.rendering import equality, on
from kdsl.search.auto.views import MAPS, ROW, WIDE, Views
from kdsl.search.problem import Problem
from kdsl.table.fitting import fitted
from kdsl.table.table import Table

KEPT_VIEWS = 12


class Sample:
    """Each row of `folds` deals the problem's rows anew."""

    def __init__(self, views: Views, problem: Problem, folds: np.ndarray) -> None:
        self.views, self.problem, self.folds = views, problem, folds
        self.table, self.y, self.weights = problem.table, problem.y, problem.costs
        self.regression, self.grouped = problem.is_regression, problem.groups is not None
        self._mapped: dict[tuple[str, tuple[int, ...]], np.ndarray] = {}

    @property
    def X(self) -> np.ndarray:
        return self.problem.X

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def targets(self) -> np.ndarray:
        """The labels as a regression problem of variance 1, with a column for each class beyond two."""
        if self.regression:
            return self.y[:, None]
        classes = np.unique(self.y)
        targets = (self.y[:, None] == classes[: len(classes) if len(classes) > 2 else 1]).astype(float)
        targets -= targets.mean(axis=0)
        return targets / (targets.std() or 1.0)

    def gram(self, genome: Genome) -> np.ndarray:
        """Without the genome's `equal()`."""
        return reduce(np.add, map(self.term_gram, genome.terms))

    def term_gram(self, term: Term) -> np.ndarray:
        gram = reduce(np.multiply, map(self.factor_gram, term.factors))
        return gram if term.amplitude == 1 else np.multiply(gram, term.amplitude, out=gram)

    def factor_gram(self, factor: Factor) -> np.ndarray:
        if factor.text:
            return Kernel(self.views.fitted(start_program(factor)))(self.table)
        if factor.family not in (*WAVES, *GATES):
            return self.on_rows(named_kernel(Factor(factor.family)), factor)
        rows = self.rows(factor)
        if factor.family in WAVES:  # Unrounded, since tuning takes differences.
            width = factor.gamma**-0.5 if FAMILIES[factor.family].by_length else factor.gamma
            return _kernel(call(factor.family, 1, width))(rows / factor.constants)
        return _kernel(call("linear"), operation(GATES[factor.family], ROW, factor.constants[0]))(rows)

    def on_rows(self, kernel: Expression, factor: Factor) -> np.ndarray:
        """The kernel's Gram matrix on the factor's `rows`, with indicators in place of any codes."""
        rows, heights = self.rows(factor), self._heights(factor)
        if not heights.any():
            return _kernel(kernel)(rows)
        coded, plain = np.flatnonzero(heights).tolist(), np.flatnonzero(heights == 0).tolist()
        rows = np.where(heights > 0, self.mapped(factor.view, factor.columns), rows)
        parts = [operation("*", heights[at], call("onehot", index(ROW, at))) for at in coded]
        program = Program(on(kernel, vector([index(ROW, *plain)] * bool(plain) + parts)))
        return Kernel(fitted(program, Table(rows)))(rows)

    def caps(self, factor: Factor) -> np.ndarray:
        """How far apart two rows can be in each element: different codes are as far as two indicators."""
        heights = self._heights(factor)
        return np.where(heights > 0, heights * 2 ** (1 / FAMILIES[factor.family].power), np.inf)

    def _heights(self, factor: Factor) -> np.ndarray:
        """For each element that holds codes, the value of its indicators; 0 for the others."""
        views, heights = self.views, np.zeros(self.mapped(factor.view, factor.columns).shape[1])
        if views.has_levels and factor.view in MAPS and len(factor.columns) <= WIDE:
            is_coded = np.repeat(
                [*map(views.has_many_levels, factor.columns)], views.widths(factor.view, factor.columns)
            )
            heights += is_coded * HEIGHTS[MAPS[factor.view]] * self._scales(factor)
        return heights

    def _scales(self, factor: Factor) -> np.ndarray | float:
        scales: np.ndarray | float = 1.0
        if factor.weights:
            scales = np.repeat(factor.weights, self.views.widths(factor.view, factor.columns))
        if factor.family in FAMILIES and factor.family not in WAVES:
            scales = scales * factor.gamma ** (1 / FAMILIES[factor.family].power)
        return scales

    def equal_pairs(self, genome: Genome) -> np.ndarray:
        """The positions in a flattened Gram matrix at which the genome's `equal()` is 1."""
        return np.flatnonzero(_kernel(equality(genome, self.views))(self.table))

    def rows(self, factor: Factor) -> np.ndarray:
        """The factor's columns, scaled so that its kernel applies to them with gamma 1."""
        return self.mapped(factor.view, factor.columns) * self._scales(factor)

    def mapped(self, view: str, columns: tuple[int, ...]) -> np.ndarray:
        rows, views = self._mapped.get((view, columns)), self.views
        if rows is None:
            if len(columns) > WIDE or not columns:
                products = Kernel(views.fitted(Program(on(call("linear"), views.expression(view)))))
                rows = _embedded(products(self.table))
            else:  # Codes go up in twos, which is further than any cap.
                steps = (1 + (view in MAPS and views.has_many_levels(at)) for at in columns)
                maps = (views.row_map(view, at) for at in columns)
                rows = np.hstack(
                    [step * each(self.table.values) for step, each in zip(steps, maps, strict=True)]
                )
            if len(self._mapped) >= KEPT_VIEWS:
                self._mapped = {}
            self._mapped[view, columns] = rows
        return rows

    def distances(self, factor: Factor) -> np.ndarray:
        """What each element of the factor's view adds, on average, to the distance between two rows."""
        rows, power, caps = self.rows(factor), FAMILIES[factor.family].power, self.caps(factor)
        if power == 2:
            distances = 2 * (rows - rows[0]).var(axis=0)
        else:
            distances = (
                2 * (2 * np.arange(len(rows)) - len(rows) + 1) @ np.sort(rows, axis=0) / len(rows) ** 2
            )
        for at in np.flatnonzero(caps < np.inf):
            shares = np.unique(rows[:, at], return_counts=True)[1] / len(rows)
            distances[at] = caps[at] ** power * (1 - shares @ shares)
        return distances

    def parts(self, factor: Factor) -> np.ndarray:
        """The same for each of the factor's columns."""
        widths = self.views.widths(factor.view, factor.columns)
        return np.add.reduceat(self.distances(factor), np.cumsum(widths) - widths)

    def typical(self, factor: Factor) -> Factor:
        """The factor with the gamma at which an average pair of rows is one length scale apart."""
        if factor.family not in FAMILIES:
            return factor
        if factor.family in WAVES:
            return replace(factor, gamma=WAVES[factor.family] / len(factor.columns))
        distances = self.distances(replace(factor, gamma=1.0))
        distance = distances.mean() if factor.family == "additive" else distances.sum()
        return replace(
            factor, gamma=(2 if factor.family == "rq" else 1) / float(distance if distance > 1e-20 else 1)
        )


def spread(gram: np.ndarray) -> float:
    """The variance of the rows in the kernel's feature space."""
    return max(float(gram.diagonal().mean() - gram.mean()), 1e-9 * float(gram.diagonal().mean())) or 1.0


def _embedded(products: np.ndarray) -> np.ndarray:
    """As few columns as give these dot products, and so these Euclidean distances."""
    factor, order, rank, _ = lapack.dpstrf(products, lower=1)
    rows = np.zeros((len(products), max(rank, 1)))
    rows[order - 1, :rank] = np.tril(factor)[:, :rank]
    return rows


def _kernel(kernel: Expression, rows: Expression | None = None) -> Kernel:
    return Kernel(Program(kernel if rows is None else on(kernel, rows)))
