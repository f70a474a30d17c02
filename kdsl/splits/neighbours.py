"""Runs of neighbouring rows that are alike, as the readings of one sensor or one person are.

In a file that is merely sorted, a row is no more like the next one than like one a little further on.
"""

from typing import NamedTuple

import numpy as np

from kdsl.splits.folds import places_in_class
from kdsl.table.table import Table

FEWEST_ROWS, MOST_ROWS, MOST_COLUMNS = 40, 20_000, 200
FEWEST_VALUES, FEWEST_RUNS, FEWEST_CHANGES = 12, 5, 10
NEAR = 8  # rows, over which sorting by one column hardly moves the others
# The typical step from one row to the next, over that between rows further apart.
ALIKE_CELLS, ALIKE_TARGETS, FORGOTTEN = 0.5, 0.8, 0.85
BEYOND_LUCK = 5.0  # standard errors


class Runs(NamedTuple):
    numbers: np.ndarray  # for each row
    drifts: bool  # whether the likeness fades so slowly that the rows are one series


class Trace:
    """One column down the rows of each class, as ranks."""

    def __init__(self, cells: np.ndarray, classes: np.ndarray) -> None:
        values, ranks = np.unique(cells, return_inverse=True)
        self.ranks, self.classes, self.count = np.where(np.isnan(cells), np.nan, ranks), classes, len(values)
        moves = self._moves(1)
        ups, downs = np.count_nonzero(moves > 0), np.count_nonzero(moves < 0)
        self.is_sorted = self.count > 2 and min(ups, downs) <= 0.15 * (ups + downs)
        self.luck = np.exp(-BEYOND_LUCK / np.sqrt(len(moves) or 1))

    def _moves(self, lag: int) -> np.ndarray:
        moves = (self.ranks[lag:] - self.ranks[:-lag])[self.classes[lag:] == self.classes[:-lag]]
        return moves[~np.isnan(moves)]

    def ratio(self, lag: int, further: int) -> float:
        """Of the geometric means of the steps, which a few long ones do not rule."""
        sides = [np.log(np.abs(self._moves(each)) + 0.3) for each in (lag, further)]
        return float(np.exp(sides[0].mean() - sides[1].mean())) if len(sides[1]) >= FEWEST_ROWS // 2 else 1.0

    def is_alike(self, share: float, far: int, beside_sorted: bool) -> bool:
        """One that merely follows a sorted column is alike too, but goes on changing beyond `far`."""
        share = min(share, self.luck)
        if self.is_sorted:
            return False
        if self.ratio(1, min(NEAR, far)) < share:
            return True
        return self.ratio(1, far) < share and not (beside_sorted and self.ratio(far, 4 * far) < FORGOTTEN)


def runs(table: Table, y: np.ndarray, is_regression: bool) -> Runs | None:
    """None if neighbours are not alike. Classes are codes, and are looked at one by one."""
    if len(table) < FEWEST_ROWS or table.is_sparse:
        return None
    targets = y[:MOST_ROWS]
    classes = np.zeros(len(targets), int) if is_regression else targets
    order, far = np.argsort(classes, kind="stable"), max(4, int(np.bincount(classes).max()) // 10)
    changes = np.count_nonzero(np.diff(targets))
    if is_regression and not Trace(targets, classes).is_alike(ALIKE_TARGETS, far, beside_sorted=False):
        return None
    if not is_regression and changes > ALIKE_TARGETS * (len(targets) - np.bincount(targets)[targets].mean()):
        return None
    columns = range(0, table.layout.width, -(-table.layout.width // MOST_COLUMNS))
    traces = [Trace(cells, classes[order]) for cells in table.values[:MOST_ROWS][:, columns][order].T]
    has_sorted = any(trace.is_sorted for trace in traces)
    if not (
        alike := [t for t in traces if t.count >= FEWEST_VALUES and t.is_alike(ALIKE_CELLS, far, has_sorted)]
    ):
        return None
    reach = 1
    while reach < far and np.median([trace.ratio(reach, far) for trace in alike]) < FORGOTTEN:
        reach *= 2
    count = FEWEST_RUNS if reach >= far else max(FEWEST_RUNS, len(y) // (10 * reach))
    if not is_regression and changes < max(FEWEST_CHANGES, len(sizes := np.bincount(y))):  # Sorted by class.
        return Runs(places_in_class(y) * count // sizes[y], False)
    return Runs(np.arange(len(y)) * count // len(y), reach >= far)
