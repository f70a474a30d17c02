"""A sheet read as an earlier file was, or for a model that was fitted on arrays."""

from collections.abc import Sequence
from dataclasses import replace

from kdsl.io import roles
from kdsl.io.copying import copied
from kdsl.io.dataset import Data, Request
from kdsl.io.labels import Labels, later_labels
from kdsl.io.missing import doubt_on_nines
from kdsl.io.schema import Column, Schema
from kdsl.io.sheet import Sheet
from kdsl.io.training import assign_roles
from kdsl.language.errors import KdslError, suggestion
from kdsl.table.fields import unseen_levels
from kdsl.table.reading import places_by_name
from kdsl.table.spelling import shown
from kdsl.table.table import Layout


def as_before(sheet: Sheet, schema: Schema, copy: Sequence[str | int]) -> Data:
    columns, notes = schema.columns, sheet.notes
    if schema.indices is not None:
        if len(schema.indices) > len(sheet.columns):
            raise KdslError(
                f"the file has {len(sheet.columns)} of training's {len(schema.indices):,} columns"
            )
        columns = tuple(Column(name, "number") for name in schema.indices)
    features = [column for column in columns if column.is_feature]
    if sheet.header and (schema.has_header or {column.name for column in features} <= set(sheet.names)):
        places = _by_name(sheet, columns)
    else:
        places = _by_place(sheet, columns)
    cells = {name: sheet.columns[place] for name, place in places.items()}
    labels, rows = Labels(), sheet.rows
    if schema.label in cells and not sheet.is_blank(places[schema.label]):
        # Below labelled rows, blank ones are a spreadsheet's padding.
        rows -= sheet.blank_end
        labels = later_labels(cells[schema.label], schema, rows)
    for column in columns:
        is_measured = column.role == "number" or (column.role == "label" and schema.task == "regression")
        if is_measured and column.name in cells and not column.is_kept:
            notes += filter(None, [doubt_on_nines(cells[column.name])])
    trained = {} if sheet.header else {place: name for name, place in places.items()}
    copies = copied(sheet, copy, [trained.get(at, name) for at, name in enumerate(sheet.names)], slice(rows))
    likes = [column.field for column in features]
    table = sheet.table([places[column.name] for column in features], likes, slice(rows))
    table.layout = table.layout._replace(names=tuple(column.name for column in features))
    notes += unseen_levels(table, table.layout._replace(fields=dict(enumerate(likes))))
    weights = None if sheet.weights is None else sheet.weights[:rows]
    return Data(
        table, labels.y, schema, (*notes, *labels.notes), weights=weights, copied=copies, some=labels.some
    )


def schema_for(sheet: Sheet, layout: Layout, labelled: Schema) -> Schema:
    """The sheet's columns as the model's. A column to spare is the label."""
    sheet.cut_blank_end(layout.width)
    names, reasons = sheet.names, assign_roles(sheet, Request(target=False, need_labels=False))[1]
    if len(names) == layout.width + 1:  # in a few rows, any feature may be empty
        reasons = {at: why for at, why in reasons.items() if why != "empty" or at == layout.width}
    usable = [name for at, name in enumerate(names) if at not in reasons]
    undated = [c.name for at, c in enumerate(sheet.columns) if at not in reasons and c.kind != "date"]
    if sheet.header and layout.names:
        features = list(layout.names[: len(names) + 1])
        taken = {names[at] for at in places_by_name(features, names, roles.name_key).values()}
        spare = [name for name in undated if name not in taken]
        order, label = [*features, *spare[: len(spare) == 1]], spare[0] if len(spare) == 1 else None
    else:
        if all(field.kind == "number" for field in layout.fields.values()):
            usable = undated
        order, usable, label = names, names if len(names) == layout.width else usable, None
        if len(usable) == layout.width + 1 and (place := assign_roles(sheet, Request())[0]) is not None:
            label = names[place]
        if len(features := [name for name in usable if name != label]) != layout.width:
            raise KdslError(f"the file has {len(usable)} usable columns, and the model takes {layout.width}")
    columns = {name: Column(name, "label" if name == label else "unused") for name in order}
    columns |= {name: Column.of(name, layout.field(at)) for at, name in enumerate(features)}
    return replace(labelled, columns=tuple(columns.values()), has_header=bool(sheet.header), indices=None)


def _by_name(sheet: Sheet, columns: Sequence[Column]) -> dict[str, int]:
    places = places_by_name((column.name for column in columns), sheet.names, roles.name_key)
    for column in columns:
        if column.is_feature and column.name not in places:
            hint = suggestion(column.name, set(sheet.names) - places.keys())
            raise KdslError(f"column {shown(column.name)} of the training file is missing{hint}")
    return places


def _by_place(sheet: Sheet, columns: Sequence[Column]) -> dict[str, int]:
    sheet.cut_blank_end(len(columns))
    unlabelled = [column for column in columns if column.role != "label"]
    features = [column for column in columns if column.is_feature]
    if len(sheet.columns) == len(columns) > len(unlabelled) and columns[-1].role != "label":  # noqa: SIM102
        if sheet.is_blank(-1):
            raise KdslError(
                "every line ends in a separator, so either the label or the last column is missing; "
                "remove the separators, or write `?` for missing values"
            )
    for layout in (columns, unlabelled, features):
        if len(layout) == len(sheet.columns):
            if layout is unlabelled and len(features) < len(unlabelled):
                sheet.notes.append(
                    "the file has one column fewer than in training, which is taken to be the label"
                )
            return {column.name: place for place, column in enumerate(layout)}
    raise KdslError(
        f"the file has {len(sheet.columns)} columns, but training had {len(columns)}, of which "
        f"{len(features)} are features; give the same columns in the same order, with or without the label"
    )
