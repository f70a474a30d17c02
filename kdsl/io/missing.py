"""What stands for a missing value in one file: the markers that the user names, and runs of nines."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from kdsl.language.errors import KdslError
from kdsl.language.levels import days_of, number_level
from kdsl.table.cells import Cells, Spelt, Typed
from kdsl.table.spelling import SEPARATOR, clean, shown, to_number

FAR = 2  # times the range of the other values

_NINES = re.compile(r"-?99+(\.9+)?")


def marked_numbers(markers: Sequence[str]) -> list[float]:
    numbers = (to_number(marker, "." if to_number(marker) is not None else ",") for marker in markers)
    return [number for number in numbers if number is not None]


def without(cells: Cells, markers: Sequence[str]) -> Cells:
    """The column with gaps for these cells. Numbers match by value. A typed column's values are changed."""
    if not markers:
        return cells
    numbers = marked_numbers(markers)

    def spelt() -> Spelt:
        entries = cells.spelt.split()
        gaps = {
            entry
            for entry in set(entries)
            if clean(entry) in markers or (numbers and to_number(entry, cells.decimal or ".") in numbers)
        }
        return cells.spelt._replace(text=SEPARATOR.join("" if entry in gaps else entry for entry in entries))

    if isinstance(cells, Typed):
        marked = numbers if cells.kind == "number" else _marked_days(markers) if cells.kind == "date" else []
        values = np.require(cells.values, requirements="W")
        values[np.isin(values, marked)] = np.nan
        result: Cells = Typed(cells.name, cells.kind, values, spelt, cells.place, cells.written)
    else:
        result = Cells(cells.name, spelt(), cells.place)
    result.decimal, result.declared, result.gaps = cells.decimal, cells.declared, cells.gaps
    return result


def is_nines(value: float) -> bool:
    return bool(_NINES.fullmatch(number_level(value)))


def refuse_nines(cells: Cells) -> None:
    if doubt := doubt_on_nines(cells):
        raise KdslError(f"{doubt}; if it is a real value, give --keep {shown(cells.name)[1:-1]}")


def doubt_on_nines(cells: Cells) -> str:
    """What to say if the column's numbers have a repeated run of nines far from all the others."""
    suspects = [value for value in cells.extremes if is_nines(value)]
    if not suspects:
        return ""
    values = cells.finite_numbers()
    others = values[~np.isin(values, suspects) & ~np.isnan(values)]
    if not len(others) or (low := float(others.min())) == (high := float(others.max())):
        return ""
    for value in suspects:
        is_far = max(low - value, value - high) > FAR * (high - low) or value < 0 <= low
        if is_far and (count := np.count_nonzero(values == value)) > 1:
            return (
                f"{cells.place(int((values == value).argmax()))}, column {shown(cells.name)}: "
                f"`{number_level(value)}` occurs {count:,} times, far from the other values ({low:g} to "
                f"{high:g}); if it means a missing value, give --missing {number_level(value)}"
            )
    return ""


def _marked_days(markers: Sequence[str]) -> list[float]:
    days = []
    for marker in markers:
        with suppress(ValueError, OverflowError):
            days.append(days_of(marker))
    return days
