"""Rows as users hold them, to the complete float64 matrix that kernels read."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse

from kdsl.compiler.inputs import text_code
from kdsl.io import arrays
from kdsl.io.records import Record, get, get_array, get_int, get_list, require
from kdsl.io.roles import has_id_name
from kdsl.language.errors import KdslError, KdslWarning, suggestion
from kdsl.table.cells import listed, number_text, shown, unique_names
from kdsl.table.sparse import stays_sparse

MAX_UNCUT = 2**21


@dataclass(frozen=True, eq=False)
class Encoder:
    """One output column for each input column, with medians for missing numbers and codes for categories.

    The k categories of a column get the codes 0 to k - 1, a missing value being the last. Any other gets
    its own between k and k + 1. Sparse input past `MAX_UNCUT` columns is cut to those that training used.
    """

    width: int  # of the input
    names: tuple[str, ...] | None  # of the output
    medians: np.ndarray
    incomplete: tuple[int, ...] = ()  # the numeric columns with missing values in training
    categories: dict[int, tuple[str, ...]] = field(default_factory=dict)
    kept: np.ndarray | None = None  # the input columns that remain, if some are cut
    sparse: bool = False  # whether the output is CSR

    @classmethod
    def fit(cls, X: Any, names: Sequence[str] | None = None) -> "Encoder":
        if names is None:
            names = arrays.frame_names(X)
            for name in filter(has_id_name, names or ()):
                warnings.warn(f"column {shown(name)} is a feature; drop it if it is an id", KdslWarning, 2)
        X = arrays.validated(X)
        width = X.shape[1]
        if names is not None and len(names) != width:
            raise KdslError(f"there are {len(names)} names for {width} columns")
        kept, categories = None, {}
        if issparse(X):
            if width > MAX_UNCUT:
                kept = (
                    np.unique(X.indices[X.data != 0]).astype(np.int64)
                    if X.data.any()
                    else np.zeros(1, np.int64)
                )
                X = arrays.cut(X, kept)
                names = None if names is None else [names[column] for column in kept.tolist()]
            X = X if stays_sparse(X.shape, X.nnz) else arrays.dense(X)
        elif not arrays.is_numeric(X):
            columns = [arrays.read_column(X, at, names, None) for at in range(width)]
            categories = {at: c.levels for at, c in enumerate(columns) if isinstance(c, arrays.Coded)}
            X = np.column_stack([np.zeros(len(X)) if isinstance(c, arrays.Coded) else c for c in columns])
        names = None if names is None or issparse(X) else unique_names(map(str, names))
        kept = None if kept is None or len(kept) == width else kept
        return cls(width, names, *_medians(X), categories, kept, issparse(X))

    @cached_property
    def levels(self) -> tuple[int, ...]:
        """For each output column its number of categories, or 0 if it is numeric; empty for sparse output."""
        return (
            () if self.sparse else tuple(len(self.categories.get(at, ())) for at in range(len(self.medians)))
        )

    def transform(self, X: Any) -> Any:
        """The input is never changed, but may be returned as it is."""
        if self._passes_through(X):
            return X
        X = arrays.validated(self._in_training_order(X))
        if X.shape[1] != self.width:
            raise KdslError(
                f"X has {X.shape[1]} features, but kdsl is expecting {self.width} features as input."
            )
        if self.kept is not None:
            X = arrays.cut(X, self.kept)
        if issparse(X) and not self.sparse:
            X = arrays.dense(X)
        if self.categories or not arrays.is_numeric(X):
            X = np.column_stack([self._encode_column(X, at) for at in range(X.shape[1])])
        if self.sparse:
            X = csr_matrix(X)
            return csr_matrix(
                (np.where(np.isnan(X.data), self.medians[X.indices], X.data), X.indices, X.indptr), X.shape
            )
        missing = np.isnan(X)
        return np.ascontiguousarray(np.where(missing, self.medians, X) if missing.any() else X)

    def remarks(self) -> list[str]:
        """What `transform` does beyond passing complete numeric data through, one line each."""
        remarks = []
        if self.kept is not None:
            remarks.append(
                f"Only the {len(self.kept):,} of {self.width:,} columns that training used are kept: "
                f"those at positions {listed([*map(str, self.kept.tolist())], 20)}, counted from 0."
            )
        for at, levels in self.categories.items():
            codes = [f"{code} = {shown(level) if level else 'missing'}" for code, level in enumerate(levels)]
            remarks.append(
                f"Column {self._name(at)} is coded {listed(codes, 50)}; any other is above {len(levels)}."
            )
        if self.incomplete:
            medians = [f"{self._name(at)} = {number_text(self.medians[at])}" for at in self.incomplete]
            remarks.append(f"Missing values become the training median: {listed(medians, 50)}.")
        return remarks

    def to_record(self) -> Record:
        return {
            "width": self.width,
            "names": None if self.names is None else list(self.names),
            "medians": self.medians,
            "incomplete": np.array(self.incomplete, np.int64),
            "categories": [{"column": at, "levels": list(levels)} for at, levels in self.categories.items()],
            "kept": self.kept,
            "sparse": self.sparse,
        }

    @classmethod
    def from_record(cls, record: Record) -> "Encoder":
        width, sparse, kept = get_int(record, "width", low=1), get(record, "sparse", bool), None
        if record.get("kept") is not None:
            kept = get_array(record, "kept", np.int64, (None,), low=0, high=width - 1)
            require(len(kept) and (np.diff(kept) > 0).all(), "the kept columns are out of order")
        count = width if kept is None else len(kept)
        medians = get_array(record, "medians", np.float64, (count,))
        names = None if record.get("names") is None else tuple(get_list(record, "names", str, count))
        incomplete = get_array(record, "incomplete", np.int64, (None,), low=0, high=count - 1)
        categories = {
            get_int(entry, "column", 0, count - 1): tuple(get_list(entry, "levels", str))
            for entry in get_list(record, "categories", dict)
        }
        for texts in (names or (), *categories.values()):
            require(len(set(texts)) == len(texts), "a name is repeated")
        require(all(categories.values()) and not (categories and sparse), "the categories are not valid")
        return cls(width, names, medians, tuple(incomplete.tolist()), categories, kept, sparse)

    def _passes_through(self, X: Any) -> bool:
        is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.flags.c_contiguous
        if not is_plain or X.shape[1:] != (self.width,) or self.categories or self.sparse:
            return False
        return self.kept is None and len(X) > 0 and bool(np.isfinite(X).all())

    def _in_training_order(self, X: Any) -> Any:
        given = arrays.frame_names(X)
        if given is None or self.names is None or self.kept is not None or given == self.names:
            return X
        positions = {name: position for position, name in enumerate(given)}
        for name in self.names:
            if name not in positions:
                spare = positions.keys() - set(self.names)
                raise KdslError(
                    f"column {shown(name)} of the training data is missing{suggestion(name, spare)}"
                )
        return X.iloc[:, [positions[name] for name in self.names]]

    def _encode_column(self, X: Any, at: int) -> np.ndarray:
        column = arrays.read_column(X, at, self.names, at in self.categories)
        if not isinstance(column, arrays.Coded):
            return column
        codes = self._codes[at]
        values = [codes[text] if text in codes else len(codes) + text_code(text) for text in column.texts]
        return np.array(values, np.float64)[column.rows]

    @cached_property
    def _codes(self) -> dict[int, dict[str, int]]:
        return {at: {text: code for code, text in enumerate(texts)} for at, texts in self.categories.items()}

    def _name(self, at: int) -> str:
        return shown(self.names[at]) if self.names else f"x[{at}]"


def _medians(X: Any) -> tuple[np.ndarray, tuple[int, ...]]:
    """Each column's median, which is 0 if it has no values, and the columns with missing values."""
    medians = np.zeros(X.shape[1])
    if issparse(X):
        incomplete = np.unique(X.indices[np.isnan(X.data)])
        mostly_stored = np.flatnonzero(2 * np.bincount(X.indices, minlength=X.shape[1]) >= X.shape[0])
        if len(mostly_stored):
            medians[mostly_stored] = _medians(arrays.dense(arrays.cut(X, mostly_stored)))[0]
        return medians, tuple(incomplete.tolist())
    counts = len(X) - np.isnan(X).sum(axis=0)
    for at in np.flatnonzero(counts):
        ordered = np.sort(X[:, at])  # NaN comes last
        medians[at] = ordered[(counts[at] - 1) // 2] / 2 + ordered[counts[at] // 2] / 2
    return medians, tuple(np.flatnonzero(counts < len(X)).tolist())
