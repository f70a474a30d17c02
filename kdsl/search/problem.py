"""What a search is given: training rows, their targets, and how to judge predictions."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from kdsl.language.levels import level_value
from kdsl.language.program import Program
from kdsl.model.metrics import METRICS, Judged
from kdsl.splits.folds import Folds, sample_rows
from kdsl.splits.splitter import Splitter
from kdsl.table.statistics import median
from kdsl.table.table import Table

MAX_CLASSES = 32


@dataclass(frozen=True, eq=False)
class Problem:
    table: Table  # of float64; sparse only if it is wide, and then without gaps
    y: np.ndarray  # class codes from 0, or targets with mean 0 and deviation 1
    n_classes: int  # 0 for regression
    weights: np.ndarray  # each row's weight in the metric
    costs: np.ndarray  # each row's factor on C: its weight times its class's
    splitter: Splitter = field(default_factory=Splitter)
    metric: str = "accuracy"
    start: tuple[Program, ...] = ()  # the user's kernels, for the table's columns
    measure: Callable[[np.ndarray], float] | None = None  # the user's fitness of a Gram matrix, in place of y
    positive: int = 1  # the class whose F1 counts
    raw: Any = None  # a regression's targets in their own units
    deviation: float = 1.0  # what those were divided by
    max_columns: int = 0  # that a result may read; 0 for any number

    def __len__(self) -> int:
        return len(self.y)

    @property
    def is_regression(self) -> bool:
        return not self.n_classes

    @cached_property
    def X(self) -> Any:
        """A plain number for each cell, to look for structure in: a level's place, a gap's median."""
        table = self.table
        changed = {*table.gappy_columns().tolist(), *table.layout.fields}
        X = table.values.copy() if changed else table.values
        for at in changed:
            cells, field = table.column(at), table.layout.field(at)
            gaps = np.isnan(cells)
            if field.kind == "levels":
                places = {level_value(level): place for place, level in enumerate(field.levels)}
                X[:, at] = [places.get(cell, len(field.levels)) for cell in cells.tolist()]
            elif field.kind == "text" or len(present := np.sort(cells[~gaps])) == 0:
                X[:, at] = 0
            else:
                X[:, at] = (
                    gaps
                    if present[0] == present[-1] and gaps.any()
                    else np.where(gaps, median(present), cells)
                )
        return X

    @cached_property
    def levels(self) -> tuple[int, ...]:
        """Each column's number of levels, the gap included, or 0 if it has none; empty for sparse rows."""
        table, gappy = self.table, self.table.gappy_columns()
        fields = () if table.is_sparse else map(table.layout.field, range(table.layout.width))
        return tuple(
            len(f.levels) + (at in gappy) if f.kind == "levels" else 0 for at, f in enumerate(fields)
        )

    def subset(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            table=self.table[rows],
            y=self.y[rows],
            weights=self.weights[rows],
            costs=self.costs[rows],
            splitter=self.splitter[rows],
            raw=None if self.raw is None else self.raw[rows],
        )

    def commonest_classes(self) -> Self:
        """The pairs of classes grow as a square, and a few dozen classes show which kernel suits the rest."""
        if self.n_classes <= MAX_CLASSES:
            return self
        kept = np.sort(np.argsort(-np.bincount(self.y), kind="stable")[:MAX_CLASSES])
        part = self.subset(np.flatnonzero(np.isin(self.y, kept)))
        return replace(part, y=kept.searchsorted(part.y), n_classes=MAX_CLASSES)

    def sample(self, count: int, rng: np.random.Generator) -> Self:
        return self.subset(self.sample_rows(count, rng))

    def sample_rows(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return sample_rows(len(self), self.y if self.n_classes else None, count, rng)

    def folds(self, count: int, rng: np.random.Generator) -> Folds:
        return self.splitter.folds(self.y, count, rng, stratify=not self.is_regression)

    def loss(self, predictions: np.ndarray, decisions: np.ndarray) -> float:
        return METRICS[self.metric].loss(
            Judged(self.y, predictions, decisions, self.weights, None, self.positive)
        )

    def fingerprint(self) -> str:
        """Tells these rows and targets from any others."""
        stored = (self.X.data, self.X.indices, self.X.indptr) if issparse(self.X) else (self.X,)
        digest = blake2b(ascii((self.X.shape, self.table.layout.names, self.levels)).encode(), digest_size=16)
        for array in (*stored, self.y, self.weights, self.costs, self.splitter.groups, self.splitter.times):
            digest.update(b"" if array is None else np.ascontiguousarray(array, np.float64).data)
        return digest.hexdigest()

    def gaps_fingerprint(self) -> str:
        values = self.table.values
        return blake2b(
            b"" if issparse(values) else np.packbits(np.isnan(values)).data, digest_size=16
        ).hexdigest()
