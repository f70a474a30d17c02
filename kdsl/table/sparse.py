"""Sparse rows, which are always canonical CSR arrays."""

from copy import copy
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array

from kdsl.language.errors import KdslError
from kdsl.table.memory import require_memory
from kdsl.table.table import Table, may_be_rounded

NARROW = 1000
DENSE_SHARE = 0.1


def stays_sparse(shape: tuple[int, int], stored: int) -> bool:
    rows, width = shape
    return width > NARROW and stored < DENSE_SHARE * rows * width


def canonical(matrix: Any) -> csr_array:
    """From any format. It may share the caller's arrays, but never changes them."""
    try:
        # SciPy's own loops trust the indices.
        if hasattr(matrix, "check_format"):
            copy(matrix).check_format()
        elif matrix.format == "coo":
            matrix = coo_array((matrix.data, matrix.coords), matrix.shape)
        rows = csr_array(matrix)
    except ValueError as error:
        raise KdslError(f"the sparse matrix is malformed: {error}") from None
    if rows.dtype.kind in "iu" and may_be_rounded(rows.data):
        raise KdslError("the sparse matrix has whole numbers too long for float64; round them with `astype`")
    if rows.dtype != np.float32:
        rows.data = rows.data.astype(np.float64, copy=False)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def dense(X: csr_array) -> np.ndarray:
    require_memory(8 * X.shape[0] * X.shape[1], f"a table of {X.shape[0]:,} rows and {X.shape[1]:,} columns")
    return X.toarray()


def cut(X: csr_array, kept: np.ndarray) -> csr_array:
    """The columns at the ascending positions `kept`. SciPy's own indexing takes memory by the width."""
    places = np.searchsorted(kept, X.indices)
    found = np.append(kept, -1)[places] == X.indices
    starts = np.concatenate([[0], np.cumsum(found)])[X.indptr]
    return csr_array((X.data[found], places[found], starts), (X.shape[0], len(kept)))


def with_cells(rows: Table, column: int, cells: np.ndarray) -> Table:
    if rows.is_sparse:
        places = np.full(len(cells), column), np.arange(len(cells) + 1)
        change = csr_array((cells - np.nan_to_num(rows.column(column)), *places), rows.shape)
        return Table(rows.values + change, rows.layout)
    values = rows.values.astype(np.float64)
    values[:, column] = cells
    return Table(values, rows.layout)
