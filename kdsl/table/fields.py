"""From a column's cells to its numbers and its `Field`."""

from typing import NamedTuple

import numpy as np

from kdsl.language.levels import level_value
from kdsl.table.cells import Cells
from kdsl.table.spelling import listed, shown
from kdsl.table.table import NUMBER, Field, Layout, Table


class Reading(NamedTuple):
    values: np.ndarray
    field: Field
    notes: tuple[str, ...] = ()


def read_field(cells: Cells, like: Field | None = None) -> Reading:
    """The column as the kind that `like` has, or else as the kind that it seems to be."""
    kind, known, style, fault, _ = like or Field(cells.kind)
    if kind == "truth":
        return Reading(cells.truths(), Field(kind))
    if kind == "date":
        days, style = cells.days(style) if style else cells.settled_days()
        return Reading(days, Field(kind, style=style))
    if kind == "number":
        cells.decimal = cells.decimal or style or None
        if cells.numbers is None and cells.kind == "truth":
            return Reading(cells.truths(), NUMBER)
        values, text = cells.finite_numbers(), cells.written.text
        has_style = "," in text or (cells.decimal == "," and "." in text)
        style = (cells.decimal or ".") if has_style else ""
        return Reading(values, Field(style=style, is_rounded=cells.is_rounded))
    # The spellings of text are not kept for later rows, so its numbers must not depend on them.
    levels, codes, notes = cells.entry_levels(known if kind == "levels" else (), joining=kind == "levels")
    used = sorted(set(codes[cells.entry_counts > 0].tolist()) - {-1})
    values = np.full(len(levels) + 1, np.nan)
    values[used] = [level_value(levels[code]) for code in used]
    field = Field(kind, tuple(sorted(levels[code] for code in used)), fault=fault)
    return Reading(cells.spelt.by_row(values[codes]), field, tuple(notes))


def level_codes(values: np.ndarray, field: Field) -> np.ndarray:
    """The place of each value among the field's levels, or -1."""
    distinct, rows = np.unique(values, return_inverse=True)
    places = {level_value(level): place for place, level in enumerate(field.levels)}
    return np.array([places.get(value, -1) for value in distinct.tolist()], np.int32)[rows]


def unseen_levels(table: Table, like: Layout) -> list[str]:
    """A note for each column of levels in which the rows have some that `like` lacks."""
    notes = []
    for at, field in like.fields.items():
        new = sorted(set(table.layout.field(at).levels) - set(field.levels)) if field.kind == "levels" else []
        if new:
            values = set(np.unique(table.column(at)).tolist()) - set(map(level_value, field.levels))
            if unseen := [shown(level) for level in new if level_value(level) in values]:
                name = shown(like.name(at))
                notes.append(f"column {name} has categories that training did not: {listed(unseen, 3)}")
    return notes
