"""One column of Python or NumPy values as `Cells`."""

from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from kdsl.language.errors import KdslError
from kdsl.language.levels import date_text, number_level
from kdsl.table.cells import ONLY_EMPTY, Cells, Spelt, Typed
from kdsl.table.dates import LAST_DAY, days_from
from kdsl.table.fields import level_codes
from kdsl.table.spelling import SEPARATOR, factorized, shown
from kdsl.table.table import Field, Kind

Place = Callable[[int], str]

row_place: Place = "row {}".format
_KINDS: dict[str, Kind] = {
    "b": "truth",
    "M": "date",
    "i": "number",
    "u": "number",
    "f": "number",
    "m": "number",
}
_TRUTH_TYPES = {bool, np.bool_}


class NotCells(KdslError, TypeError):
    """A column holds lists, complex numbers or the like. scikit-learn expects a `TypeError`."""

    def __init__(self, name: str, held: str = "") -> None:
        wanted = "each argument must be a string or a number"
        super().__init__(f"column {shown(name)} holds {held}; {wanted}" if held else name)


def from_values(name: str, values: np.ndarray, place: Place = row_place) -> Cells:
    kind = _KINDS.get(values.dtype.kind)
    if kind:
        numbers = days_from(values) if values.dtype.kind in "Mm" else values.astype(np.float64, copy=False)
        exact = values if values.dtype.kind in "iuf" else numbers
        return Typed(name, kind, numbers, partial(_spelt_values, exact, kind), place)
    cells = values.tolist()
    types = set(map(type, cells)) - {type(None)}
    if all(issubclass(each, Real) and each is not np.timedelta64 for each in types - _TRUTH_TYPES):
        numbers = _floats(name, values)
        is_truth = types & _TRUTH_TYPES and all(type(c) in _TRUTH_TYPES or not spelling(c) for c in cells)
        return Typed(
            name, "truth" if is_truth else "number", numbers, lambda: _spelt(*factorized(cells)), place
        )
    if any(each.__hash__ is None or issubclass(each, complex | np.complexfloating) for each in types):
        raise NotCells(name, " and ".join(sorted(each.__name__ for each in types)))
    try:
        return from_codes(name, *factorized(cells), place)
    except TypeError as error:
        raise NotCells(name, f"an {error}") from None


def from_codes(name: str, distinct: Iterable[Any], codes: np.ndarray, place: Place = row_place) -> Cells:
    """The code -1 is a gap. Words such as `NA` are not, since these values have a gap of their own."""
    cells = Cells(name, _spelt(distinct, codes), place)
    cells.gaps = ONLY_EMPTY
    return cells


def from_field(name: str, values: np.ndarray, field: Field) -> Cells:
    """A column of a `Table`."""
    if field.kind in ("levels", "text"):
        return from_codes(name, field.levels, level_codes(values, field))
    return Typed(name, field.kind, values, partial(_spelt_values, values, field.kind), row_place)


def as_days(cells: Cells) -> Cells:
    """In an array, numbers where dates are due are days, as in a table's own values."""
    if isinstance(cells, Typed) and cells.kind == "number" and not (np.abs(cells.values) > LAST_DAY).any():
        return from_field(cells.name, cells.values, Field("date"))
    return cells


def spelling(value: Any) -> str:
    """As a file would have it; "" for a gap."""
    if isinstance(value, str):
        return value.replace(SEPARATOR, "")
    if isinstance(value, bytes):
        return spelling(value.decode(errors="replace"))
    if value is None or type(value).__name__ in ("NAType", "NaTType") or value != value:
        return ""
    if isinstance(value, timedelta | np.timedelta64):
        return number_level(days_from(np.array(np.timedelta64(value))).item())
    if isinstance(value, float | np.floating):
        return number_level(float(str(value)))
    return spelling(str(value).removesuffix(" 00:00:00"))


def _floats(name: str, values: np.ndarray) -> np.ndarray:
    try:
        return values.astype(np.float64)
    except OverflowError:
        raise NotCells(name, "a number that is too large") from None


def _spelt(distinct: Iterable[Any], codes: np.ndarray) -> Spelt:
    entries = [*map(spelling, distinct)]
    if codes.min(initial=0) < 0:
        entries, codes = [*entries, ""], np.where(codes < 0, len(entries), codes.astype(np.int32))
    return Spelt(SEPARATOR.join(entries), codes)


def _spelt_values(values: np.ndarray, kind: Kind) -> Spelt:
    def typed(value: Any) -> Any:
        if kind == "number" or np.isnan(value):
            return value
        return bool(value) if kind == "truth" else date_text(value) if -719_162 <= value < LAST_DAY else value

    distinct, codes = np.unique(values, return_inverse=True)
    return _spelt(map(typed, distinct), codes)
