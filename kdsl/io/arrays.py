"""Arrays, lists, DataFrames and sparse matrices, as callers pass them."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, issparse
from sklearn.utils import check_array

from kdsl.language.errors import KdslError
from kdsl.table.cells import Cells, Spelt, number_text
from kdsl.table.memory import require_memory
from kdsl.table.spelling import MISSING, SEPARATOR, clean, shown, unique_names


class Coded(NamedTuple):
    """A column as its distinct values in text, "" being a missing one, and which of them each row has."""

    texts: list[str]
    rows: np.ndarray
    levels: tuple[str, ...]  # with any that its type declares; sorted, and a missing value last


def frame_names(X: Any) -> tuple[str, ...] | None:
    """A DataFrame's column names, unless they are only its positions."""
    columns = list(X.columns) if hasattr(X, "iloc") and hasattr(X, "columns") else []
    return unique_names(map(str, columns)) if any(isinstance(name, str) for name in columns) else None


def validated(X: Any) -> Any:
    """A float64 array or canonical CSR with no infinity; or, if not all is numeric, a table of objects."""
    if hasattr(X, "iloc") and X.ndim == 2 and X.size and any(dtype.kind not in "biuf" for dtype in X.dtypes):
        return X
    try:
        if not issparse(X) and not hasattr(X, "iloc") and np.asarray(X).dtype.kind in "OUST":
            return check_array(
                np.asarray(X, dtype=object), dtype=None, ensure_all_finite=False, input_name="X"
            )
        X = check_array(
            X, accept_sparse="csr", dtype="numeric", ensure_all_finite="allow-nan", input_name="X"
        )
        if not issparse(X):
            return X.astype(np.float64, copy=False)
        X = csr_matrix(X, dtype=np.float64, copy=not X.has_canonical_format)
        X.sum_duplicates()
    except ValueError as error:
        raise KdslError(str(error)) from error
    return X


def is_numeric(X: Any) -> bool:
    """Whether `validated` found only numbers."""
    return issparse(X) or (isinstance(X, np.ndarray) and X.dtype == np.float64)


def dense(X: csr_matrix) -> np.ndarray:
    require_memory(8 * X.shape[0] * X.shape[1], f"a table of {X.shape[0]:,} rows and {X.shape[1]:,} columns")
    return X.toarray()


def cut(X: Any, kept: np.ndarray) -> Any:
    """The columns at the ascending positions `kept`. SciPy's own indexing takes memory by the width."""
    if not issparse(X):
        return X.iloc[:, kept] if hasattr(X, "iloc") else X[:, kept]
    places = np.searchsorted(kept, X.indices).clip(max=len(kept) - 1)
    found = kept[places] == X.indices
    starts = np.concatenate([[0], np.cumsum(found)])[X.indptr]
    return csr_matrix((X.data[found], places[found], starts), (X.shape[0], len(kept)))


def read_column(X: Any, at: int, names: Sequence[str] | None, categorical: bool | None) -> np.ndarray | Coded:
    """Numbers with NaN for missing, or categories; `categorical=None` lets the values decide."""
    column = X.iloc[:, at] if hasattr(X, "iloc") else X[:, at]
    name = str(names[at]) if names else f"x[{at}]"
    if column.dtype.kind in "Mmc":
        raise KdslError(f"column {shown(name)} holds {column.dtype}; convert it to real numbers, or drop it")
    if column.dtype.kind in "biuf" and not categorical:
        values = np.asarray(column if isinstance(column, np.ndarray) else column.astype(float), np.float64)
        if np.isinf(values).any():
            raise KdslError(f"Input X contains infinity, in column {shown(name)}.")
        return values
    coded = _coded(column)
    if categorical or (categorical is None and column.dtype.name == "category"):
        return coded
    text = SEPARATOR.join(coded.texts)
    distinct = Cells(name, Spelt(text), lambda code: f"row {np.argmax(coded.rows == code)}")
    if categorical is None and distinct.numbers is None:
        every = Cells(name, Spelt(text, coded.rows), "row {}".format)
        if every.kind != "number":
            return coded
    return distinct.finite_numbers()[coded.rows]


def _coded(column: Any) -> Coded:
    import pandas as pd

    try:
        rows, values = pd.factorize(column)
    except TypeError as error:
        raise TypeError(f"each argument must be a string or a number ({error})") from error
    texts = [_text(value) for value in values.tolist()]
    if (rows < 0).any():
        rows, texts = np.where(rows < 0, len(texts), rows), [*texts, ""]
    declared = {_text(value) for value in getattr(column.dtype, "categories", ())}
    return Coded(texts, rows, tuple(sorted(declared.union(texts), key=lambda text: (not text, text))))


def _text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value)
    if isinstance(value, Real):
        return number_text(value) if isinstance(value, float | np.floating) else str(value)
    text = clean(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
    return "" if text in MISSING else text.replace(SEPARATOR, "")
