"""Arrays and the frames of any library, behind one face."""

import sys
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NoReturn

import numpy as np

from kdsl.language.errors import KdslError
from kdsl.table.cells import Cells
from kdsl.table.columns import NotCells, from_codes, from_values, spelling
from kdsl.table.spelling import clean, unique_names
from kdsl.table.table import may_be_rounded


class Frame:
    """Rows as a caller holds them. This class serves arrays, dense or sparse."""

    labels: Sequence[str] | None = None  # the columns' names, even if they are only 0, 1, 2, ...
    are_integers = False  # whether the labels were

    def __init__(self, rows: Any) -> None:
        self.rows, self.shape = rows, rows.shape

    @property
    def names(self) -> Sequence[str] | None:
        is_counting = self.are_integers and self.labels == tuple(map(str, range(self.shape[1])))
        return None if is_counting else self.labels

    def selected(self, columns: list[int]) -> "Frame":
        return Frame(self.rows[:, columns])

    def numbers(self) -> Any:
        """All the values at once, if they are plain numbers that no conversion can have rounded."""
        kind = self.rows.dtype.kind
        return _unrounded(_floats(self.rows), kind != "f") if kind in "iuf" else None

    def cells(self, at: int, name: str) -> Cells:
        return from_values(name, self.rows[:, at])

    def declared_levels(self, at: int) -> Sequence[Any]:
        return ()

    def levels(self, at: int) -> set[str]:
        """Those that a column's type lists, used or not."""
        return {clean(spelling(level)) for level in self.declared_levels(at)} - {""}

    def unreadable(self, at: int, name: str, error: NotCells) -> Cells:
        """In a frame, a column of lists or the like may be one that nothing uses."""
        if self.labels is None:
            raise error
        return from_values(name, np.array([*map(str, self.column(at).to_list())], object))

    def column(self, at: int) -> Any:
        return self.rows[:, at]


class PandasFrame(Frame):
    """narwhals refuses repeated names and mixed objects, and takes longer over 10,000 columns."""

    def __init__(self, rows: Any) -> None:
        super().__init__(rows)
        columns = rows.columns.tolist()
        self.labels = unique_names(map(str, columns))
        self.are_integers = all(isinstance(name, Integral) for name in columns)

    def selected(self, columns: list[int]) -> Frame:
        return PandasFrame(self.rows.iloc[:, columns])

    def numbers(self) -> Any:
        dtypes = set(self.rows.dtypes.tolist())
        if any(dtype.kind not in "iuf" for dtype in dtypes):
            return None
        if all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
            return frame_of(self.rows.sparse.to_coo()).rows
        is_single = all(getattr(dtype, "numpy_dtype", dtype) == np.float32 for dtype in dtypes)
        gaps = {} if all(isinstance(dtype, np.dtype) for dtype in dtypes) else {"na_value": np.nan}
        values = self.rows.to_numpy(np.float32 if is_single else np.float64, **gaps)
        return _unrounded(values, any(dtype.kind != "f" for dtype in dtypes))

    def column(self, at: int) -> Any:
        return self.rows.iloc[:, at]

    def cells(self, at: int, name: str) -> Cells:
        column = self.column(at)
        dtype = column.dtype
        if getattr(dtype, "tz", None):
            return from_values(name, column.dt.tz_convert(None).to_numpy())
        if isinstance(dtype, np.dtype):
            return from_values(name, column.to_numpy())
        if dtype.kind == "f":
            return from_values(name, column.to_numpy(getattr(dtype, "numpy_dtype", float), na_value=np.nan))
        if dtype.kind in "iu":
            return from_values(name, column.to_numpy(object, na_value=None))
        try:
            codes, distinct = column.factorize()
        except (TypeError, NotImplementedError):
            raise NotCells(name, str(dtype)) from None
        cells = from_codes(name, distinct.tolist(), codes)
        cells.declared = "levels" if dtype.name.startswith(("category", "dictionary")) else None
        return cells

    def declared_levels(self, at: int) -> Sequence[Any]:
        return list(getattr(self.column(at).dtype, "categories", ()))


class OtherFrame(Frame):
    """polars, pyarrow and whatever else narwhals knows."""

    def __init__(self, rows: Any) -> None:
        super().__init__(rows)
        self.labels, self.dtypes = tuple(rows.columns), rows.schema.dtypes()

    def selected(self, columns: list[int]) -> Frame:
        return OtherFrame(self.rows[:, columns])

    def numbers(self) -> Any:
        dtypes = set(self.dtypes)
        if not all(dtype.is_integer() or dtype.is_float() for dtype in dtypes):
            return None
        values = _floats(self.rows.to_numpy())
        values = values if set(map(str, dtypes)) == {"Float32"} else values.astype(np.float64, copy=False)
        return _unrounded(values, any(dtype.is_integer() for dtype in dtypes))

    def column(self, at: int) -> Any:
        return self.rows.get_column((self.labels or ())[at])

    def cells(self, at: int, name: str) -> Cells:
        import narwhals as nw

        column, dtype = self.column(at), self.dtypes[at]
        if dtype.is_nested():
            raise NotCells(name, str(dtype))
        if dtype.is_integer() and column.null_count():  # NumPy would get floats.
            return from_values(name, np.array(column.to_list(), object))
        if dtype not in (nw.Categorical, nw.Enum):
            return from_values(name, column.to_numpy())
        cells = from_values(name, np.array(column.to_list(), object))
        cells.kind = cells.declared = "levels"
        return cells

    def declared_levels(self, at: int) -> Sequence[Any]:
        return getattr(self.dtypes[at], "categories", ())


def frame_of(rows: Any) -> Frame:
    if hasattr(rows, "iloc") and rows.ndim == 2 and rows.shape[1]:
        return PandasFrame(rows)
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(rows):
        from kdsl.table.sparse import canonical

        return Frame(canonical(_well_formed(rows)))
    if not isinstance(rows, np.ndarray | list | tuple) and not hasattr(rows, "iloc"):
        import narwhals as nw

        if nw.dependencies.is_pyarrow_table(rows):
            rows = rows.rename_columns(list(unique_names(rows.column_names)))
        frame = nw.from_native(rows, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise KdslError("the frame is lazy; collect its rows first")
        if isinstance(frame, nw.DataFrame):
            return OtherFrame(frame) if frame.columns else _refuse(np.empty(frame.shape))
    return Frame(_well_formed(_array(rows)))


def _array(rows: Any) -> np.ndarray:
    if np.ma.is_masked(rows):
        if rows.dtype.kind in "iufMm":
            is_time = rows.dtype.kind in "Mm"
            return np.asarray(
                rows.filled(rows.dtype.type("NaT")) if is_time else _floats(rows).filled(np.nan)
            )
        return np.where(rows.mask, np.array(None), np.asarray(rows, object))
    try:
        array = np.asarray(rows)
        # Beside text, NumPy would spell NaN as `nan`, and beside floats it would round whole numbers.
        is_mixed = array is not rows and (
            array.dtype.kind in "US" or (array.dtype == np.float64 and may_be_rounded(array))
        )
        return np.asarray(rows, object) if is_mixed else array
    except ValueError as error:
        raise KdslError(f"the rows do not make a table: {error}") from None


def _floats(values: Any) -> Any:
    return values if values.dtype == np.float32 else values.astype(np.float64, copy=False)


def _unrounded(values: np.ndarray, had_integers: bool) -> np.ndarray | None:
    return None if had_integers and may_be_rounded(values) else values


def _well_formed(rows: Any) -> Any:
    return rows if rows.ndim == 2 and rows.shape[1] and rows.dtype.kind not in "cV" else _refuse(rows)


def _refuse(rows: Any) -> NoReturn:
    """In scikit-learn's words, which its estimator checks look for."""
    from sklearn.utils import check_array

    try:
        check_array(rows, accept_sparse=True, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    except (TypeError, ValueError) as error:
        raise KdslError(str(error)) from None
    raise KdslError(f"the rows must be a table of numbers or text, not {rows.dtype} of shape {rows.shape}")
