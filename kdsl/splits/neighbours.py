"""Runs of neighbouring rows that are alike, as the readings of one sensor or one person are.

In a file that is merely sorted, a row is no more like the next one than like one a little further on.
"""

from typing import NamedTuple

import numpy as np

from kdsl.table.table import Table

FEWEST_ROWS, MOST_ROWS, MOST_COLUMNS = 40, 20_000, 200
FEWEST_VALUES = 12
# The mean square of the steps from one row to the next, over that between rows further apart.
ALIKE_CELLS, ALIKE_TARGETS, FORGOTTEN = 0.3, 0.7, 0.85
FEWEST_RUNS = 5


class Runs(NamedTuple):
    numbers: np.ndarray  # for each row
    drifts: bool  # whether the likeness fades so slowly that the rows are one series


def runs(table: Table, y: np.ndarray, is_regression: bool) -> Runs | None:
    """None if neighbours are not alike. Classes are codes, and are looked at one by one."""
    if len(table) < FEWEST_ROWS or table.is_sparse:
        return None
    targets = y[:MOST_ROWS]
    classes = np.zeros(len(targets), int) if is_regression else targets
    order = np.argsort(classes, kind="stable")
    columns = range(0, table.layout.width, -(-table.layout.width // MOST_COLUMNS))
    values = table.values[:MOST_ROWS][:, columns][order]
    cells, classes = [_ranks(column) for column in values.T], classes[order]
    far = max(4, int(np.bincount(classes).max()) // 10)
    alike = [ranks for ranks in cells if _is_alike(ranks, classes, far, ALIKE_CELLS)]
    if is_regression:
        follows = _is_alike(_ranks(targets), classes, far, ALIKE_TARGETS, fewest=2)
    else:
        follows = np.mean(targets[1:] != targets[:-1]) <= ALIKE_TARGETS * (
            1 - np.mean(np.bincount(targets)[targets]) / len(targets)
        )
    if not (alike and follows):
        return None
    reach = 1
    while (
        reach < far
        and np.median([_steps(r, classes, reach) / _steps(r, classes, far) for r in alike]) < FORGOTTEN
    ):
        reach *= 2
    count = FEWEST_RUNS if reach >= far else max(FEWEST_RUNS, len(y) // (10 * reach))
    if not is_regression and np.count_nonzero(np.diff(y)) < len(sizes := np.bincount(y)):  # Sorted by class.
        places = np.argsort(np.argsort(y, kind="stable")) - (sizes.cumsum() - sizes)[y]
        return Runs(places * count // sizes[y], False)
    return Runs(np.arange(len(y)) * count // len(y), reach >= far)


def _ranks(cells: np.ndarray) -> np.ndarray:
    """Among the distinct values; a gap stays one."""
    return np.where(np.isnan(cells), np.nan, np.unique(cells, return_inverse=True)[1])


def _is_alike(
    ranks: np.ndarray, classes: np.ndarray, far: int, share: float, fewest: int = FEWEST_VALUES
) -> bool:
    moves = np.diff(ranks)[classes[1:] == classes[:-1]]
    ups, downs = np.count_nonzero(moves > 0), np.count_nonzero(moves < 0)
    is_sorted = min(ups, downs) <= 0.15 * (ups + downs)
    if is_sorted or np.nanmax(ranks, initial=0) + 1 < fewest:
        return False
    return _steps(ranks, classes, 1) < share * _steps(ranks, classes, far)


def _steps(ranks: np.ndarray, classes: np.ndarray, lag: int) -> float:
    squares = (ranks[lag:] - ranks[:-lag])[classes[lag:] == classes[:-lag]] ** 2
    squares = squares[~np.isnan(squares)]
    return float(squares.mean()) + 1e-9 if len(squares) >= FEWEST_ROWS // 2 else np.nan
