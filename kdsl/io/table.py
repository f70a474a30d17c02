"""From the cells of any tabular format to `Data`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from kdsl.io import roles
from kdsl.io.dataset import Data, Request
from kdsl.io.labels import Labels, later_labels, training_labels
from kdsl.io.schema import Column, Schema
from kdsl.language.errors import KdslError, suggestion
from kdsl.table.cells import Cells, Spelt, decimal_mark
from kdsl.table.spelling import SEPARATOR, clean, listed, shown, unique_names

MAX_COLUMNS = 100_000
BLOCK_ROWS = 256

Row = tuple[int, list[str]]  # a line number and its fields


@dataclass
class Table:
    columns: list[Cells]
    header: Sequence[str] | None
    rows: int
    notes: list[str]

    @classmethod
    def of(cls, rows: Iterable[Row], header: Sequence[str] | None, notes: Sequence[str] = ()) -> "Table":
        """The rows have equal lengths. A column without a name is called c1, c2, ... by its place."""
        lines: list[int] = []
        blocks, remaining = [], iter(rows)
        while block := list(islice(remaining, BLOCK_ROWS)):
            numbers, fields = zip(*block, strict=True)
            if len(fields[0]) > MAX_COLUMNS:
                raise KdslError(f"the table is over the limit of {MAX_COLUMNS:,} columns; use LIBSVM format")
            lines += numbers
            blocks.append([SEPARATOR.join(cells) for cells in zip(*fields, strict=True)])
        if not blocks:
            raise KdslError("the file has no data rows")
        header = header and [" ".join(clean(name).split()) for name in header]
        given = header or [""] * len(blocks[0])
        names = unique_names(name or f"c{number}" for number, name in enumerate(given, 1))
        columns = [
            Cells(name, Spelt(SEPARATOR.join(parts)), lambda row: f"line {lines[row]}")
            for name, parts in zip(names, zip(*blocks, strict=True), strict=True)
        ]
        return cls(columns, header, len(lines), list(notes))

    def is_named(self, position: int) -> bool:
        return bool(self.header and self.header[position])

    def cut_blank_end(self, width: int) -> None:
        """Remove the columns beyond `width` that separators at the ends of lines make."""
        while len(self.columns) > width and _is_blank(self.columns[-1]):
            if self.is_named(len(self.columns) - 1):
                return
            self.columns.pop()


def interpret(table: Table, request: Request) -> Data:
    has_commas = any("," in column.spelt.text for column in table.columns)
    decimal = decimal_mark(table.columns) if has_commas else None
    for column in table.columns:
        column.decimal = decimal or (request.schema.decimal if request.schema and has_commas else None)
    return _as_before(table, request.schema) if request.schema else _afresh(table, request, decimal)


def _afresh(table: Table, request: Request, decimal: str | None) -> Data:
    table.cut_blank_end(1)
    label, reasons = _assign_roles(table, request)
    labels = Labels() if label is None else training_labels(table.columns[label], request.task)
    columns, features, notes = [], {}, [*table.notes, *labels.notes]
    for position, cells in enumerate(table.columns):
        if position == label or position in reasons:
            role = "label" if position == label else "unused"
            columns.append(Column(cells.name, role, reason=reasons.get(position, "")))
            continue
        column = Column(cells.name, "number" if (cells.kind == "number") else "category")
        values = features[cells.name] = _values(cells, column, notes)
        columns.append(replace(column, levels=tuple(getattr(values, "categories", ()))))
        is_suspect = position == 0 and column.role == "number" and roles.resembles_ids(values)
        if is_suspect or roles.has_id_name(cells.name):
            notes.append(f"column {shown(cells.name)} is a feature; if it is an id, leave it out with --drop")
    if not features:
        left_out = listed([f"{shown(table.columns[at].name)} ({why})" for at, why in reasons.items()])
        raise KdslError("no column is left to be a feature" + f"; left out: {left_out}" * bool(reasons))
    if labels.rows is not None:
        features = {name: values[labels.rows] for name, values in features.items()}
    schema = Schema(labels.task, labels.classes, tuple(columns), table.header is not None, decimal)
    groups = None
    if request.groups is not None:
        cells = table.columns[roles.find_column(request.groups, [column.name for column in columns])]
        groups = cells.categories(())[1][slice(None) if labels.rows is None else labels.rows]
    return Data(_matrix(features), labels.y, schema, tuple(notes), groups)


def _assign_roles(table: Table, request: Request) -> tuple[int | None, dict[int, str]]:
    """The label's position, and the reason for each column that is left out."""
    names = [column.name for column in table.columns]
    dropped = {roles.find_column(name, names) for name in request.left_out}
    kept = {roles.find_column(name, names) for name in request.keep}
    label = (
        None
        if request.target is None or request.target is False
        else roles.find_column(request.target, names)
    )
    if label in dropped:
        raise KdslError(f"column {shown(names[label or 0])} cannot be both the label and left out")
    remaining = [position for position in range(len(names)) if position not in dropped]
    reasons = {
        at: roles.why_unused(table.columns[at], table.rows, is_first=at == 0, is_named=table.is_named(at))
        for at in remaining
        if at not in kept and at != label
    }
    if sum(not reasons.get(position) for position in remaining) < 1 + request.need_labels:
        # A series such as x = 1, 2, 3, ... counts the rows, but is all there is to learn from.
        reasons = {
            at: why for at, why in reasons.items() if why != roles.ID_REASON or roles.has_id_name(names[at])
        }
    if request.target is None and remaining:
        label = _infer_label(table, remaining, reasons, request.need_labels)
    reasons |= dict.fromkeys(dropped, "as asked")
    return label, {position: why for position, why in reasons.items() if why and position != label}


def _infer_label(table: Table, remaining: list[int], reasons: dict[int, str], needed: bool) -> int | None:
    columns, last = table.columns, remaining[-1]
    usable = [position for position in remaining if not reasons.get(position)]
    rivals = roles.named_label(columns, remaining)
    if not rivals and len(usable) > 1:
        rivals = roles.placed_label(columns, usable)
        if last != usable[-1] and not roles.has_id_name(columns[last].name):
            rivals.append(last)
        if not needed and not roles.count_classes(columns[rivals[0]]):
            return None
    if len(rivals) == 1 or not needed:
        return rivals[0] if len(rivals) == 1 else None
    if not rivals:
        left_out = listed([f"{shown(columns[at].name)} ({why})" for at, why in reasons.items() if why])
        raise KdslError(
            "a label column and a feature column are needed, separated by commas, semicolons, tabs or spaces"
            + f"; left out: {left_out}" * bool(left_out)
        )
    options = [
        f"column {at + 1} ({f'{shown(columns[at].name)}: ' * table.is_named(at)}"
        f"{listed([shown(cell) for cell in columns[at].counts], 3) or 'empty'})"
        for at in rivals[:5]
    ]
    raise KdslError(f"the label could be {' or '.join(options)}; say which with --target, by name or number")


def _as_before(table: Table, schema: Schema) -> Data:
    columns, notes = schema.columns, table.notes
    if schema.indices is not None:
        if len(schema.indices) > len(table.columns):
            raise KdslError(
                f"the file has {len(table.columns)} of training's {len(schema.indices):,} columns"
            )
        columns = tuple(Column(name, "number") for name in schema.indices)
    names = {cells.name for cells in table.columns}
    if table.header and (schema.has_header or all(c.name in names for c in columns if c.is_feature)):
        found = _by_name(table, columns)
    else:
        found = _by_place(table, columns, notes)
    features = {c.name: _values(found[c.name], c, notes) for c in columns if c.is_feature}
    labels = later_labels(found[schema.label], schema) if schema.label in found else Labels()
    return Data(_matrix(features), labels.y, schema, (*notes, *labels.notes))


def _by_name(table: Table, columns: Sequence[Column]) -> dict[Any, Cells]:
    spare = {cells.name: cells for cells in table.columns}
    found = {column.name: spare.pop(column.name) for column in columns if column.name in spare}
    similar = defaultdict(list)
    for name, cells in spare.items():
        similar[roles.name_key(name)].append(cells)
    for column in columns:
        if column.name not in found and len(similar[roles.name_key(column.name)]) == 1:
            found[column.name] = similar[roles.name_key(column.name)].pop()
        if column.name not in found and column.is_feature:
            raise KdslError(
                f"column {shown(column.name)} of the training file is missing{suggestion(column.name, spare)}"
            )
    return found


def _by_place(table: Table, columns: Sequence[Column], notes: list[str]) -> dict[Any, Cells]:
    table.cut_blank_end(len(columns))
    unlabelled = [column for column in columns if column.role != "label"]
    features = [column for column in columns if column.is_feature]
    if len(table.columns) == len(columns) > len(unlabelled) and columns[-1].role != "label":  # noqa: SIM102
        if _is_blank(table.columns[-1]):
            raise KdslError(
                "every line ends in a separator, so either the label or the last column is missing; "
                "remove the separators, or write `?` for missing values"
            )
    for layout in (columns, unlabelled, features):
        if len(layout) == len(table.columns):
            if layout is unlabelled and len(features) < len(unlabelled):
                notes.append("the file has one column fewer than in training, which is taken to be the label")
            return {column.name: cells for column, cells in zip(layout, table.columns, strict=True)}
    raise KdslError(
        f"the file has {len(table.columns)} columns, but training had {len(columns)}, of which "
        f"{len(features)} are features; give the same columns in the same order, with or without the label"
    )


def _values(cells: Cells, column: Column, notes: list[str]) -> Any:
    if column.role == "number":
        return cells.finite_numbers()
    import pandas as pd

    levels, codes, joined = cells.categories(column.levels)
    notes += joined
    if column.levels and (unseen := [shown(level) for level in levels[len(column.levels) :]]):
        notes.append(f"column {shown(column.name)} has categories that training did not: {listed(unseen, 3)}")
    ranks = {level: rank for rank, level in enumerate(sorted(levels))}
    return pd.Categorical.from_codes(np.array([*map(ranks.get, levels), -1])[codes], list(ranks))


def _matrix(features: dict[str, Any]) -> Any:
    if all(isinstance(values, np.ndarray) for values in features.values()):
        return np.column_stack(list(features.values()))
    import pandas as pd

    return pd.DataFrame(features)


def _is_blank(cells: Cells) -> bool:
    return not cells.spelt.text.strip(SEPARATOR + " \t")
