"""Any array or frame as a `Table`, alone or with the columns of an earlier one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from kdsl.language.errors import KdslError, suggestion
from kdsl.table.cells import Cells, decimal_mark
from kdsl.table.columns import NotCells, as_days, from_field
from kdsl.table.fields import Reading, read_field, unseen_levels
from kdsl.table.frames import Frame, frame_of
from kdsl.table.spelling import shown, tidy_name
from kdsl.table.table import NUMBER, Field, Layout, Table

__all__ = ["as_table", "unseen_levels"]

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def as_table(rows: Any, like: Layout | None = None) -> Table:
    """The rows are never changed, but the table may share their memory.

    With `like`, it has just those columns: by name where both have names, and otherwise by position. Those
    in `like.fields` are read as that kind. A column that cannot be read as it is meant becomes text, with
    the reason in its field's `fault`.
    """
    if isinstance(rows, Table):
        return rows if like is None or rows.layout is like else _conformed(rows, like)
    is_plain = type(rows) is np.ndarray and rows.ndim == 2 and rows.dtype in FLOATS and rows.shape[1]
    frame = Frame(rows) if is_plain else frame_of(rows)
    layout = Layout(like.width, like.names) if like else Layout(frame.shape[1], frame.names)
    if like and (columns := _positions(frame, like)):
        frame = frame.selected(columns)
    values, wanted = frame.numbers(), like.fields if like else {}
    if values is None or (wanted and isinstance(values, np.ndarray)):
        return _by_column(frame, layout, wanted)
    _refuse_infinity(values, layout)
    return _conformed(Table(values, layout), like) if like and wanted else Table(values, layout)


def places_by_name(wanted: Iterable[str], given: Sequence[str], key: Callable[[str], str]) -> dict[str, int]:
    """Where each wanted name is, if anywhere: spelt the same, or else alone in having the same key."""
    spare = {name: place for place, name in enumerate(given)}
    absent, found = [], {}
    for name in wanted:
        if name in spare:
            found[name] = spare.pop(name)
        else:
            absent.append(name)
    similar: dict[str, list[int]] = {}
    for name, place in spare.items() if absent else ():
        similar.setdefault(key(name), []).append(place)
    return found | {name: similar[key(name)].pop() for name in absent if len(similar.get(key(name), ())) == 1}


def _positions(frame: Frame, like: Layout) -> list[int] | None:
    """Where the frame has each column, or None if they stand as they should."""
    width, labels, wanted = frame.shape[1], frame.labels, like.names
    if labels is not None and frame.are_integers and (wanted is None or frame.names is None):
        numbers = wanted or tuple(map(str, range(width)))
        wanted = numbers if width == like.width and set(numbers) == set(labels) else None
    if labels is None or wanted is None or labels == wanted:
        if width != like.width:
            raise KdslError(f"X has {width} features, but kdsl is expecting {like.width} features as input")
        return None
    wanted = wanted[: width + 1]  # enough to find one that is missing, however many there are
    places = places_by_name(wanted, labels, tidy_name)
    for name in wanted:
        if name not in places:
            hint = suggestion(name, set(labels) - set(wanted))
            raise KdslError(f"column {shown(name)} is missing from the table{hint}")
    columns = [places[name] for name in wanted]
    return None if columns == list(range(width)) else columns


def _by_column(frame: Frame, layout: Layout, wanted: Mapping[int, Field]) -> Table:
    columns, faults = [], {}
    for at in range(layout.width):
        try:
            columns.append(frame.cells(at, layout.name(at)))
        except NotCells as error:
            columns.append(frame.unreadable(at, layout.name(at), error))
            faults[at] = Field("text", fault=str(error))
    has_commas = any("," in cells.written.text for cells in columns)
    decimal = decimal_mark(columns) if has_commas else None
    values, fields = np.empty(frame.shape, order="F"), {}
    for at, cells in enumerate(columns):
        if np.isinf(numbers := getattr(cells, "values", 0)).any():
            raise _infinity(int(np.isinf(numbers).argmax()), cells.name)
        cells.decimal = decimal
        values[:, at], field, _ = _read(cells, faults.get(at) or wanted.get(at), frame.names is None)
        if cells.declared and at not in wanted:
            field = field._replace(levels=tuple(sorted(frame.levels(at).union(field.levels))))
        if field != NUMBER:
            fields[at] = field
    return Table(values, layout._replace(fields=fields))


def _read(cells: Cells, like: Field | None, is_array: bool) -> Reading:
    try:
        return read_field(as_days(cells) if is_array and like and like.kind == "date" else cells, like)
    except KdslError as error:
        return read_field(cells, Field("text", fault=str(error)))


def _conformed(table: Table, like: Layout) -> Table:
    values, (_, names, fields) = table.values, table.layout
    frame = Frame(values)
    if not table.is_sparse or (isinstance(names, tuple) and isinstance(like.names, tuple)):
        frame.labels = names
    if columns := _positions(frame, like):
        values = frame_of(values[:, columns]).rows
        fields = {at: fields[old] for at, old in enumerate(columns) if old in fields}
    unfit = [at for at, field in like.fields.items() if not _fits(fields.get(at, NUMBER), field)]
    if unfit:
        from kdsl.table.sparse import dense

        before = values = np.asarray(dense(values) if table.is_sparse else values, np.float64)
        fields = dict(fields)
        for at in unfit:
            cells = from_field(like.name(at), values[:, at], fields.get(at, NUMBER))
            column, fields[at], _ = _read(cells, like.fields[at], names is None)
            if not np.array_equal(column, values[:, at], equal_nan=True):
                values = values.copy() if values is before else values
                values[:, at] = column
        fields = {at: field for at, field in sorted(fields.items()) if field != NUMBER}
    layout = Layout(like.width, like.names, fields)
    return table if values is table.values and layout == table.layout else Table(values, layout)


def _fits(field: Field, like: Field) -> bool:
    return field.kind == like.kind and (field.kind != "levels" or set(field.levels) <= set(like.levels))


def _refuse_infinity(values: Any, layout: Layout) -> None:
    if isinstance(values, np.ndarray):
        if np.isinf(values).any():
            row, column = np.argwhere(np.isinf(values))[0].tolist()
            raise _infinity(row, layout.name(column))
    elif np.isinf(values.data).any():
        at = np.isinf(values.data).argmax()
        raise _infinity(
            int(np.searchsorted(values.indptr, at, "right")) - 1, layout.name(int(values.indices[at]))
        )


def _infinity(row: int, name: str) -> KdslError:
    return KdslError(f"the input contains infinity, in row {row} and column {shown(name)}")
