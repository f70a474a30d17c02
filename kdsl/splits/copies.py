"""Rows that are copies of others, as oversampling and careless joins make them.

A small table of categories repeats rows by nature, and new rows will too. How many repeats to expect follows
from how common a row's values are, and from its near repeats, which differ in one column.
"""

import numpy as np

from kdsl.table.table import Table

MOST_COLUMNS = 64  # With more, few rows agree by nature.
FEW_VALUES, FEW_TARGETS = 50, 20
SURPLUS = 2.5  # times the expected number of repeated rows, beyond noise, from which they are copies
CROWDED = 0.5  # the share of the rows around a row that occur, from which it is expected to repeat
REPLICATED = 0.3  # the share of rows that must have others' cells, if not their targets, to be replicates


def originals(table: Table, y: np.ndarray, is_regression: bool) -> np.ndarray | None:
    """For each row, the first that has its cells and its target; None if no row is a copy."""
    targets = _scrambled(y, table.layout.width)
    if not _repeat(keys := _row_keys(table) + targets):
        return None
    _, firsts, places, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    is_measured = is_regression and len(np.unique(y)) > FEW_TARGETS
    if not is_measured and np.mean(_totals((keys - targets)[firsts]) > 1) > CROWDED:
        return None  # The same cells mostly come with several targets, so they repeat by nature.
    classes = np.unique(y[firsts] * (not is_measured), return_inverse=True)[1]
    crowding = _crowding(table[firsts], (keys - targets * is_measured)[firsts], classes)
    if is_measured:
        crowding *= (_totals(y[firsts]) - 1) / len(firsts)
    # If a share of the possible rows occurs, Poisson's law says how many of those repeat.
    rates = -np.log1p(-crowding.clip(1e-12, 0.95))
    expected, seen = (np.bincount(classes, part) for part in (1 - rates / np.expm1(rates), counts > 1))
    are_copies = (seen > SURPLUS * expected + np.sqrt(expected))[classes] & (crowding < CROWDED)
    found = np.where(are_copies[places], firsts[places], rows := np.arange(len(y)))
    return found if (found != rows).any() else None


def replicates(table: Table) -> np.ndarray | None:
    """Codes of the rows that have the same cells, if many do and not by nature."""
    if not _repeat(keys := _row_keys(table)):
        return None
    found = originals(table, np.zeros(len(keys)), is_regression=False)
    if found is None or len(np.unique(found)) <= FEW_VALUES or np.mean(_totals(found) > 1) < REPLICATED:
        return None
    return np.unique(found, return_inverse=True)[1]


def _repeat(keys: np.ndarray) -> bool:
    return not np.diff(np.sort(keys)).all()


def _crowding(table: Table, keys: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each of these distinct rows, the share of the rows like it that occur in its class."""
    if table.layout.width > MOST_COLUMNS:
        return np.zeros(len(table))
    sizes, in_class = _totals(classes), _scrambled(classes, table.layout.width)
    independent, occurring, possible = 1.0 * sizes, np.zeros(len(keys)), np.full(len(keys), 1e-9)
    for at in range(table.layout.width):
        cells = table.column(at)
        own, are_whole = _scrambled(cells, at), not (np.nan_to_num(cells) % 1).any()
        is_discrete = table.layout.field(at).kind == "levels" or (
            are_whole and len(np.unique(own)) <= FEW_VALUES
        )
        shares = np.maximum((_totals(own + in_class) - (not is_discrete)) / sizes, 1e-9)
        independent *= shares
        occurring += _totals(keys - own) - 1
        possible += 1 / shares - 1
    return np.maximum(independent, occurring / possible)


def _totals(keys: np.ndarray) -> np.ndarray:
    """For each key, how many equal it."""
    places = np.unique(keys, return_inverse=True)[1]
    return np.bincount(places)[places]


def _row_keys(table: Table) -> np.ndarray:
    values, keys = table.values, np.zeros(len(table), np.uint64)
    if table.is_sparse:
        sums = np.append(np.uint64(0), _scrambled(values.data, values.indices).cumsum())
        return np.diff(sums[values.indptr])
    step = max(1, 2**16 // values.shape[1])
    for start in range(0, len(keys), step):
        keys[start : start + step] = _scrambled(values[start : start + step], np.arange(values.shape[1])).sum(
            axis=1
        )
    return keys


def _scrambled(cells: np.ndarray, columns: np.ndarray | int) -> np.ndarray:
    """A digest of each cell with its column, by SplitMix64's steps. A zero has 0, stored or not."""
    bits = np.where(np.isnan(cells), np.nan, cells).astype(np.float64).view(np.uint64)
    bits = bits + (np.atleast_1d(columns).astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits * (cells != 0)
