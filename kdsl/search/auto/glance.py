"""A quick fit of a genome to a few rows, to see what each of its terms does."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from kdsl.compiler.diagnosis import NotFinite
from kdsl.compiler.engine import Engine, Rows
from kdsl.compiler.engines import engine_for
from kdsl.language.program import Program
from kdsl.language.syntax import Expression
from kdsl.search.auto.genome import Genome
from kdsl.search.auto.sample import Sample
from kdsl.svm.learners import GUIDES, Targets
from kdsl.table.table import Table

MOST_ROWS, SHUFFLED_ROWS = 400, 100
PHASES, TURNS = 24, 12
JITTER = 1e-10  # against rounding, where amplitudes dwarf the noise


class Glance:
    """Nothing is fitted until it is asked for."""

    def __init__(self, genome: Genome, sample: Sample) -> None:
        self.genome, self.sample = genome, sample
        self.rows = np.random.default_rng(0).permutation(len(sample))[:MOST_ROWS]
        self._compiled = cache(self._compile)

    def part(self, term: Expression, rows: Table | None = None) -> np.ndarray:
        """What it adds to each output, less its mean; on the rows of the fit unless others are given."""
        values = self._gram(term, rows) @ self._coefficients
        return values - values.mean(axis=0)

    def share(self, term: Expression) -> float:
        if not self.genome.terms[1:]:
            return 1.0
        sizes = {each: np.sum(self.part(each) ** 2) for each in self.genome.terms}
        return float(sizes[term] / (sum(sizes.values()) or 1))

    def share_beyond(self, term: Expression, simpler: Sequence[Expression]) -> float:
        """How much of its part no mixture of these terms' parts makes up."""
        own, others = self.part(term).ravel(), np.column_stack([self.part(s).ravel() for s in simpler])
        rest = own - others @ np.linalg.lstsq(others, own)[0]
        return float(rest @ rest / (own @ own or 1))

    def sway(self, term: Expression, columns: set[int]) -> float:
        """How far its part moves when these columns are shuffled."""
        rows, places = self._table[:SHUFFLED_ROWS], sorted(columns)
        values = rows.values.tolil() if rows.is_sparse else rows.values.copy()
        values[:, places] = values[:, places][np.roll(np.arange(len(rows)), 1)]
        moved = Table(values.tocsr() if rows.is_sparse else values, rows.layout)
        try:
            return float((self.part(term, moved) - self.part(term)[:SHUFFLED_ROWS]).var(axis=0).sum())
        except NotFinite:  # A kernel need not be finite between the rows.
            return 0.0

    def slope(self, term: Expression, column: int) -> float:
        cells = self.sample.X[self.rows, column]
        return float((cells - cells.mean()) @ self.part(term)[:, 0])

    def swings(self, term: Expression, column: int, period: float) -> np.ndarray:
        """The size of a cycle's first, middle and last turn, in proportion to the target's own units."""
        problem, cells = self.sample.problem, self.sample.X[:, column]
        starts, sizes = np.linspace(cells.min(), cells.max() - period, 3), []
        for start in starts:
            turn = self._table[np.zeros(PHASES, int)]
            turn.values[:, column] = start + period * np.arange(PHASES) / PHASES
            nearest = np.argsort(np.abs(cells - start - period / 2))[: 1 + len(cells) // 6]
            level = 1 if self.genome.power == 1 else np.median(problem.raw[nearest])
            sizes.append(self.part(term, turn).std() * level ** (1 - self.genome.power))
        return np.array(sizes)

    def drift(self, term: Expression, column: int, period: float) -> float:
        """The share of a cycle's variance that lies between its turns, and not within them."""
        cells, turns = self.sample.X[:, column], self._table[np.zeros(TURNS * PHASES, int)]
        starts = np.linspace(cells.min(), cells.max() - period, TURNS)
        turns.values[:, column] = np.add.outer(starts, period * np.arange(PHASES) / PHASES).ravel()
        part = self.part(term, turns)[:, 0].reshape(TURNS, PHASES)
        return float(part.mean(axis=1).var() / (part.var() or 1))

    @cached_property
    def _table(self) -> Table:
        return self.sample.problem.table[self.rows]

    @cached_property
    def _coefficients(self) -> np.ndarray:
        y, weights, n_classes = self.sample.targets(self.genome.power)
        targets = Targets(y[self.rows], weights[self.rows], n_classes)
        gram = np.sum([self._gram(term) for term in self.genome.terms], axis=0)
        gram[np.diag_indices_from(gram)] *= 1 + JITTER
        return GUIDES[self.genome.guide].evidence(gram, targets).coefficients

    def _gram(self, term: Expression, rows: Table | None = None) -> np.ndarray:
        engine, known, gram = self._compiled(term)
        return gram if rows is None else engine.gram(engine.prepare(rows, np.float64), known)

    def _compile(self, term: Expression) -> tuple[Engine, Rows, np.ndarray]:
        program = self.sample.views.fitted(Program(term, self.genome.program.declarations))
        engine = engine_for(program, self._table)
        return engine, (known := engine.prepare(self._table, np.float64)), engine.gram(known)
