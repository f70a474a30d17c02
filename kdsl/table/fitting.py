"""Filling in a program's tables from training rows."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from kdsl.language.binding import Binder
from kdsl.language.errors import KdslError, KdslWarning, suggestion
from kdsl.language.evaluation import evaluate
from kdsl.language.expansion import Expander, expand
from kdsl.language.levels import date_text, level_value
from kdsl.language.maps import open_parts, with_scales
from kdsl.language.program import Program
from kdsl.language.quoting import quote
from kdsl.language.scales import Scale
from kdsl.language.syntax import Param
from kdsl.language.tables import Tables
from kdsl.language.terms import Term, X, postorder, with_values
from kdsl.table.sparse import dense
from kdsl.table.spelling import shown
from kdsl.table.statistics import scale_of
from kdsl.table.table import NUMBER, Field, Table
from kdsl.table.usage import columns_of, computed_columns, require_numbers

# What becomes of the scales that a program already has.
Keep = Literal["none", "all", "numbers"]
Known = dict[tuple[str, str], Scale]


def fitted(program: Program, table: Table, keep: Keep = "all", known: Known | None = None) -> Program:
    """The program with nothing left open. The table has the program's own columns, if it names any.

    Open weights start at 1. With `keep="numbers"`, lists of levels are made anew. `known` holds the scales
    of earlier calls with this table, and gains the new ones.
    """
    if not open_parts(expand(program)) and (keep == "all" or not program.tables.scales):
        return program
    if not len(table):
        raise KdslError("a kernel is fitted to one row or more")
    columns = program.inputs or columns_of(table)
    binder, scales, known = Binder(columns), Known(), {} if known is None else known

    def kept(key: tuple[str, str]) -> Scale | None:
        scale = program.tables.scales.get(key) if keep != "none" else None
        return known.get(key) if scale is None or (keep == "numbers" and scale.levels) else scale

    def provide(name: str, argument: Term, keys: list[str]) -> list[Scale]:
        found = [kept((name, key)) for key in keys]
        if None in found:
            values, fields = _cells(with_values(argument, program.values), binder, table)
            if name == "onehot" and all(field.kind not in ("levels", "text") for field in fields):
                fields = [Field("levels")] * len(fields)
            if name == "codes":
                fields = [_as_levels(field, values[:, at]) for at, field in enumerate(fields)]
            found = [old or scale_of(name, values[:, at], fields[at]) for at, old in enumerate(found)]
        scales.update({(name, key): scale for key, scale in zip(keys, found, strict=True) if scale})
        known.update({(name, key): scales[name, key] for key in keys})
        return [scales[name, key] for key in keys]

    term = Expander(columns).program(program)
    binder.members(term)
    names = [part.value for part in open_parts(term) if part.op == "weights"]
    weights = tuple(Param(name, (1.0,) * columns.width, columns=tuple(columns.selectors)) for name in names)
    program = replace(program, declarations=weights + program.declarations)
    with_scales(Expander(columns).program(program), binder, provide)
    return replace(program, tables=Tables(None if program.columns else columns, scales))


def _cells(argument: Term, binder: Binder, table: Table) -> tuple[np.ndarray, Sequence[Field]]:
    bound = binder.members(argument)
    origins = binder.origins(bound) or [-1] * binder.width(bound)
    fields = [table.layout.field(at) if at >= 0 else NUMBER for at in origins]
    if fault := next((field.fault for field in fields if field.fault), ""):
        raise KdslError(fault)
    if min(origins) >= 0:
        chosen = table.values if bound is X else table.values[:, list(origins)]
        return np.asarray(dense(chosen) if table.is_sparse else chosen, np.float64), fields
    computed = [
        part
        for part in postorder([bound], lambda part: bool(binder.origins(part)))
        if not binder.origins(part)
    ]
    require_numbers(table.layout, used := computed_columns(computed, binder))
    rows = np.asarray(dense(table.values) if table.is_sparse else table.values, np.float64)
    values = evaluate([bound], {X: rows})[bound]
    is_nan = np.isnan(values[:, np.less(origins, 0)]).any(axis=1)
    is_undefined = np.isinf(values).any(axis=1) | (is_nan & ~np.isnan(rows[:, list(used)]).any(axis=1))
    if is_undefined.any():
        raise KdslError(
            f"`{quote(argument)}` is not finite in row {is_undefined.argmax()}, so it cannot be fitted"
        )
    return values, fields


def _as_levels(field: Field, values: np.ndarray) -> Field:
    """Truth values are numbered too, and so are dates that repeat."""
    present = np.unique(values[~np.isnan(values)]).tolist()
    if field.kind == "date" and 2 * len(present) <= len(values):
        return Field("levels", tuple(date_text(day) for day in present if day.is_integer()))
    return Field("levels") if field.kind == "truth" else field


def warn_of_absent_levels(program: Program, table: Table) -> None:
    """A level that no row has is most likely misspelt."""
    binder = Binder(program.inputs or columns_of(table))
    for term in postorder([expand(program)]):
        for literal, cells in (term.args, term.args[::-1]) if term.op in ("eq", "ne") else ():
            named = [
                part.value for part in postorder([literal], lambda t: t.op == "concat") if part.op == "level"
            ]
            origins = binder.origins(binder.members(cells)) if named else ()
            if len(origins) == 1 and origins[0] >= 0:
                field, present = table.layout.field(origins[0]), table.column(origins[0])
                known = {*map(level_value, field.levels), level_value("")}
                for level in named:
                    if level_value(level) not in known and level_value(level) not in present:
                        name, hint = shown(table.layout.name(origins[0])), suggestion(level, field.levels)
                        warnings.warn(f"column {name} has no level {shown(level)}{hint}", KdslWarning, 3)
