"""The column that says when a row was taken."""

import re
from numbers import Integral
from typing import Any

import numpy as np

from kdsl.language.errors import KdslError, suggestion
from kdsl.table.spelling import shown
from kdsl.table.table import Table

FEWEST_TIMES, MOST_AT_ONE_TIME = 5, 0.35  # the latter a share of the rows
SHORTEST_SERIES = 24
MOST_COLUMNS = 1000  # among which numbers are looked at
IN_ORDER, MOSTLY_IN_ORDER = 0.98, 0.85  # a correlation with the rows' order; a share of the steps
YEARS = (1700, 2100)
# 202401; 20240131; and Unix time in seconds and in milliseconds.
STAMPS = ((190001, 210012), (19000101, 21001231), (6e8, 2.5e9), (6e11, 2.5e12))

_TIME_NAME = re.compile(
    r"t|ts|ds|.*\b(time|timestamp|date|datetime|elapsed|year|yr|quarter|month|week|day|hour|minute|second"
    r"|period|step|epoch)s?\b.*"
)
_COMES_ROUND = re.compile(r"\b(quarter|month|hour|minute|second|of|per)s?\b")
_NOT_THE_PRESENT = re.compile(r"birth|\bborn\b|\bdob\b|expir")


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name[:100])).lower()


def has_time_name(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(_words(name)))


def is_calendar(values: np.ndarray, calendars: tuple[tuple[float, float], ...] = (YEARS, *STAMPS)) -> bool:
    return any(low <= values.min() and values.max() <= high for low, high in calendars)


def time_column(table: Table) -> int | None:
    """A date, or numbers that are plainly time; of several, the finest that is in order."""
    layout, found = table.layout, []
    if layout.width == 1 and len(table) >= SHORTEST_SERIES and (np.diff(table.column(0)) == 1).all():
        return 0  # Values that go by nothing but their number are a series.
    dates = {at for at, field in layout.fields.items() if field.kind == "date"}
    for at in range(layout.width) if layout.width <= MOST_COLUMNS and not table.is_sparse else dates:
        name, values = layout.name(at), table.values[:100, at]
        if layout.field(at).kind not in ("number", "date") or _NOT_THE_PRESENT.search(_words(name)):
            continue
        if not (
            at in dates
            or has_time_name(name)
            or is_calendar(np.nan_to_num(values, nan=np.fmax.reduce(values)))
        ):
            continue
        values = (values := table.column(at))[~np.isnan(values)]
        _, ranks, counts = np.unique(values, return_inverse=True, return_counts=True)
        if 2 * len(values) <= len(table) or len(counts) < 3:
            continue
        in_order = abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) > IN_ORDER or _one_way(values) == 1
        if len(counts) >= FEWEST_TIMES if at in dates else _is_plainly_time(name, values, counts, in_order):
            found.append((in_order, at in dates, len(counts) if in_order else len(values), -at))
    return -max(found)[-1] if found else None


def _is_plainly_time(name: str, values: np.ndarray, counts: np.ndarray, in_order: bool) -> bool:
    if counts.max() > MOST_AT_ONE_TIME * len(values) or (
        len(counts) < FEWEST_TIMES and not is_calendar(values)
    ):
        return False
    if not has_time_name(name):
        return in_order and is_calendar(values)
    is_stacked = _one_way(values) >= MOSTLY_IN_ORDER and not _COMES_ROUND.search(_words(name))
    return in_order or is_stacked or is_calendar(values, STAMPS)


def _one_way(values: np.ndarray) -> float:
    """The share of the steps that go the usual way."""
    steps = np.diff(values)
    return float(max((steps > 0).sum(), (steps < 0).sum()) / np.count_nonzero(steps))


def named_time_column(table: Table, wanted: Any) -> int:
    layout = table.layout
    if isinstance(wanted, Integral) and not isinstance(wanted, bool) and 0 <= int(wanted) < layout.width:
        at = int(wanted)
    elif isinstance(wanted, str) and wanted in (layout.names or ()):
        at = list(layout.names or ()).index(wanted)
    else:
        hint = suggestion(str(wanted), layout.names or ()) if layout.width <= MOST_COLUMNS else ""
        raise KdslError(f"there is no feature {shown(str(wanted))} to be the time{hint}")
    values = table.column(at)
    if layout.field(at).kind not in ("number", "date") or len(np.unique(values[~np.isnan(values)])) < 3:
        raise KdslError(
            f"column {shown(layout.name(at))} cannot be the time: it needs three dates or numbers"
        )
    return at
