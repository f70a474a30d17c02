"""Gram matrices of many kernels on the same rows, as a search needs them.

Nothing is compiled: plans run in the interpreter, and their pair reductions are kept for later kernels.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from kdsl.analysis.symmetry import provably_symmetric
from kdsl.compiler.diagnosis import NotFinite
from kdsl.compiler.drivers import Floats
from kdsl.compiler.engine import Engine, padded
from kdsl.compiler.memory import aligned
from kdsl.compiler.plan import Plan
from kdsl.compiler.sparse_engine import DOUBLE, SparseEngine, dense_parts, is_wide_sparse
from kdsl.language.binding import Binder
from kdsl.language.evaluation import Array, evaluate
from kdsl.language.tables import Columns
from kdsl.language.terms import Term, X
from kdsl.table.reading import as_table

KEPT_BYTES = 2**27
KEPT_TERMS = 20_000


class Workspace:
    """Safe to share between threads. It pickles as its rows alone."""

    def __init__(self, rows: Any, names: tuple[str, ...] | None = None, among: int = 1) -> None:
        """It is one `among` so many that share the memory for reductions."""
        self.columns = Columns(rows.shape[1], names)
        matrix = as_table(rows).values.astype(np.float64, copy=False)
        self.rows = matrix if is_wide_sparse(matrix) or isinstance(matrix, np.ndarray) else matrix.toarray()
        self.count = self.rows.shape[0]
        self._binder = Binder(self.columns)
        self.reduction: Callable[[Term], Floats] = lru_cache(
            max(2, KEPT_BYTES // (8 * among * self.count**2))
        )(self._reduce)

    def __reduce__(self) -> tuple[Any, ...]:
        return Workspace, (self.rows, self.columns.names)

    def binder(self) -> Binder:
        if len(self._binder.widths) > KEPT_TERMS:
            self._binder = Binder(self.columns)
        return self._binder

    def row_values(self, terms: Sequence[Term]) -> dict[Term, Array]:
        """Of bound terms without `param`s, which read `x` or no row."""
        known = {X: self.rows} if isinstance(self.rows, np.ndarray) else dense_parts(terms, self.rows)
        values = evaluate(terms, known)
        return {term: values[term] for term in terms}

    def gram(self, term: Term, symmetric: bool | None = None) -> Floats:
        """For a term without `param`s. Raises `NotFinite` without looking for the cause."""
        binder = self.binder()
        plan = Plan([binder.bind(term)], binder, given=True)
        engine = Engine(plan, {}, provably_symmetric(term) if symmetric is None else symmetric, fuse=False)
        if not isinstance(self.rows, np.ndarray) and plan.row_maps:
            engine = SparseEngine(Plan(plan.terms, binder), {}, engine.symmetric, fuse=False)
        given = [self.reduction(part) for part in plan.given] if type(engine) is Engine else []
        rows, out = engine.mapped(self.rows, DOUBLE), aligned((1, self.count, self.count), DOUBLE)
        if engine.fill(out, rows, rows, given) and not np.isfinite(out).all():
            raise NotFinite("a value of the kernel is not finite")
        return out[0]

    def _reduce(self, term: Term) -> Floats:
        binder, out = self.binder(), padded(self.count, self.count, DOUBLE)
        kind = Engine if isinstance(self.rows, np.ndarray) else SparseEngine
        engine = kind(Plan([binder.bind(term)], binder), {}, provably_symmetric(term), fuse=False)
        rows = engine.mapped(self.rows, DOUBLE)
        out[self.count :] = out[:, self.count :] = 0
        engine.fill(out[None], rows, rows)
        return out
