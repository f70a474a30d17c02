"""The column that says when a row was taken."""

import re
from numbers import Integral
from typing import Any

import numpy as np

from kdsl.language.errors import KdslError, suggestion
from kdsl.table.spelling import shown
from kdsl.table.table import Table

FEWEST_TIMES = 5
MOST_UNNAMED_COLUMNS = 1000  # whose values are looked at
# Years, also with a fraction; 202401; 20240131; and Unix time in seconds and in milliseconds.
CALENDARS = ((1700, 2100), (190001, 210012), (19000101, 21001231), (6e8, 2.5e9), (6e11, 2.5e12))

_UNITS = "time|timestamp|date|datetime|year|yr|quarter|month|week|day|hour|minute|second|period|step|epoch"
_TIME_NAME = re.compile(rf"t|ts|ds|(.* )?({_UNITS})|({_UNITS})s?( (index|idx|no|number|s|sec|ms))?")
_NOT_THE_PRESENT = re.compile(r"birth|\bborn\b|\bdob\b|expir")


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name[:100])).lower()


def has_time_name(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(_words(name)))


def is_calendar(values: np.ndarray) -> bool:
    return any(low <= values.min() and values.max() <= high for low, high in CALENDARS)


def time_column(table: Table) -> int | None:
    """A date, or a column in order that is time by its name or its values; the finest in order."""
    layout, found = table.layout, []
    dates = {at for at, field in layout.fields.items() if field.kind == "date"}
    for at in range(layout.width) if layout.width <= MOST_UNNAMED_COLUMNS and not table.is_sparse else dates:
        if layout.field(at).kind not in ("number", "date") or _NOT_THE_PRESENT.search(
            _words(layout.name(at))
        ):
            continue
        if at not in dates and not _is_in_order(table.values[:100, at]):
            continue
        values = table.column(at)
        values, in_order = values[~np.isnan(values)], _is_in_order(values)
        if 2 * len(values) <= len(table) or (distinct := len(np.unique(values))) < FEWEST_TIMES:
            continue
        if at in dates or (in_order and (has_time_name(layout.name(at)) or is_calendar(values))):
            found.append((in_order, at in dates, distinct if in_order else len(values), -at))
    return -max(found)[-1] if found else None


def _is_in_order(values: np.ndarray) -> bool:
    steps = np.diff(values[~np.isnan(values)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def named_time_column(table: Table, wanted: Any) -> int:
    layout = table.layout
    if isinstance(wanted, Integral) and not isinstance(wanted, bool) and 0 <= int(wanted) < layout.width:
        at = int(wanted)
    elif isinstance(wanted, str) and wanted in (layout.names or ()):
        at = list(layout.names or ()).index(wanted)
    else:
        hint = suggestion(str(wanted), layout.names or ()) if layout.width <= MOST_UNNAMED_COLUMNS else ""
        raise KdslError(f"there is no feature {shown(str(wanted))} to be the time{hint}")
    values = table.column(at)
    if layout.field(at).kind not in ("number", "date") or len(np.unique(values[~np.isnan(values)])) < 3:
        raise KdslError(
            f"column {shown(layout.name(at))} cannot be the time: it needs three dates or numbers"
        )
    return at
