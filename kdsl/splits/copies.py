"""Rows that are copies of others, as oversampling and careless joins make them.

A small table of categories repeats rows by nature, and new rows will too. How many repeats to expect follows
from how common a row's values are, and from its near repeats, which differ in one column.
"""

import numpy as np

from kdsl.table.table import Table

MOST_COLUMNS = 64  # With more, few rows agree by nature.
FEW_VALUES, FEW_TARGETS = 50, 20
SURPLUS = 2.0  # times the expected number of repeated rows, beyond noise, from which they are copies


def originals(table: Table, y: np.ndarray, is_regression: bool) -> np.ndarray | None:
    """For each row, the first that has its cells and its target; None if no row is a copy."""
    keys = _row_keys(table)
    whole = keys + _scrambled(y, table.layout.width)
    if (np.diff(np.sort(whole)) != 0).all():
        return None
    _, firsts, places, counts = np.unique(whole, return_index=True, return_inverse=True, return_counts=True)
    expected = _expected_repeats(table, keys)[firsts]
    if is_regression and len(np.unique(y)) > FEW_TARGETS:
        expected *= (_totals(y[firsts]) - 1) / len(firsts)
    by_nature = -np.expm1(-expected).sum()
    if np.count_nonzero(counts > 1) <= SURPLUS * by_nature + np.sqrt(by_nature):
        return None
    found = np.where(expected[places] < 1, firsts[places], rows := np.arange(len(y)))
    return found if (found != rows).any() else None


def _expected_repeats(table: Table, keys: np.ndarray) -> np.ndarray:
    """Of each row's cells."""
    if table.layout.width > MOST_COLUMNS:
        return np.zeros(len(table))
    keys, firsts, places, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    independent, near, distinct = np.full(len(keys), float(len(table))), np.zeros(len(keys)), table[firsts]
    for at in range(table.layout.width):
        cells = distinct.column(at)
        own, are_whole = _scrambled(cells, at), not (np.nan_to_num(cells) % 1).any()
        is_discrete = table.layout.field(at).kind == "levels" or (
            are_whole and len(np.unique(own)) <= FEW_VALUES
        )
        shares = (_totals(own) - (not is_discrete)) / len(keys)
        odds = shares / np.maximum(1 - shares, 1 / len(keys))
        independent, near = (
            independent * shares,
            np.maximum(near, (_totals(keys - own, counts) - counts) * odds),
        )
    return np.asarray(np.maximum(independent, near)[places])


def _totals(keys: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """For each key, of all that equal it."""
    places = np.unique(keys, return_inverse=True)[1]
    return np.bincount(places, weights)[places]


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
