"""Made-up rows to put to a model, in numbers that keep the work bounded."""

import warnings
from typing import Any

import numpy as np
from scipy.sparse import issparse

from kdsl.language.errors import KdslWarning
from kdsl.model.model import Model
from kdsl.table.table import Table

PAIR_COST, SPARSE_COST = 30, 4  # in dense columns: of a pair of rows, and of a stored entry


def affordable(model: Model, work: float, least: int, most: int) -> int:
    """How many rows it can predict with this much work, of which a core does about 2e9 in a second."""
    cost = 0
    for expansion in set(model.expansions):
        vectors, plan = expansion.vectors, expansion.engine.plan
        reads = SPARSE_COST * vectors.nnz if issparse(vectors) else vectors.shape[0] * plan.cost
        cost += reads + PAIR_COST * (vectors.shape[0] + len(expansion.intercepts) + plan.features)
        cost += expansion.coefficients.nnz
    return int(np.clip(work // cost, least, most))


def some(count: int, most: int) -> np.ndarray:
    """Positions in a random order, the same each time."""
    return np.random.default_rng(0).choice(count, min(count, most), replace=False)


def quietly() -> Any:
    """A model's notes on rows that it finds strange are for users' rows."""
    return warnings.catch_warnings(action="ignore", category=KdslWarning)


def expected(model: Model, rows: Table) -> np.ndarray:
    """The probability of each class, or the prediction as one column."""
    with quietly():
        return model.predict(rows)[:, None] if model.classes is None else model.predict_proba(rows)
