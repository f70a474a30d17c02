"""Products with the Gram matrix of a set of rows, which keep the rows of it that were costly to compute."""

import numpy as np

from kdsl.compiler.engine import Engine, Rows
from kdsl.compiler.jit import jit
from kdsl.compiler.sparse_engine import SparseEngine

# In the units of a plan's cost, about one for each column. Cheaper values are recomputed faster than stored.
WORTH_KEEPING = 80
ROWS_AT_ONCE = 224


def is_costly(engine: Engine) -> bool:
    return engine.plan.cost >= WORTH_KEEPING or isinstance(engine, SparseEngine)


class RowCache:
    def __init__(self, engine: Engine, rows: Rows, n_bytes: int) -> None:
        self.engine, self.rows, n = engine, rows, len(rows)
        capacity = min(n, n_bytes // (8 * n)) if is_costly(engine) else 0
        self.store, self.slots = np.empty((capacity, n)), np.full(n, -1)
        self.owners, self.last_used, self.clock = np.full(capacity, -1), np.zeros(capacity, np.int64), 0

    def product(self, chosen: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`gram[:, chosen] @ weights`."""
        if not len(self.store):
            return self.engine.matvec(self.rows, self.rows[chosen], weights)
        self._admit(chosen)
        slots = self.slots[chosen]
        absent = slots < 0
        total = self.engine.matvec(self.rows, self.rows[chosen[absent]], weights[absent])
        _add_rows(self.store, slots[~absent], weights[~absent], total)
        return total

    def _admit(self, chosen: np.ndarray) -> None:
        """As many as fit take the places of the rows that have gone unused longest."""
        self.clock += 1
        slots = self.slots[chosen]
        self.last_used[slots[slots >= 0]] = self.clock
        new = chosen[slots < 0][: np.count_nonzero(self.last_used < self.clock)]
        places = np.argsort(self.last_used, kind="stable")[: len(new)]
        evicted = self.owners[places]
        self.slots[evicted[evicted >= 0]] = -1
        self.slots[new], self.owners[places], self.last_used[places] = places, new, self.clock
        for part in (slice(start, start + ROWS_AT_ONCE) for start in range(0, len(new), ROWS_AT_ONCE)):
            self.store[places[part]] = self.engine.gram(self.rows, self.rows[new[part]]).T


@jit(allocates=False, fastmath={"contract"})
def _add_rows(store: np.ndarray, slots: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    for entry in range(len(slots)):
        row, weight = store[slots[entry]], weights[entry]
        for t in range(len(row)):
            total[t] += weight * row[t]
