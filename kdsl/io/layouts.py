"""A table's `Layout` in a model file."""

from dataclasses import asdict

from kdsl.io.records import Record, get, get_choice, get_int, get_list, get_optional, require
from kdsl.io.schema import MAX_INDEX, STYLES, Indices, indices_from
from kdsl.table.table import KINDS, Field, Layout


def layout_record(layout: Layout) -> Record:
    """Without the spellings of text, which are as many as the rows."""
    names, indices = layout.names, None
    if isinstance(names, Indices):
        indices, names = asdict(names) | {"dropped": list(names.dropped)}, None
    fields = [
        field._asdict() | {"column": int(at), "levels": list(field.levels if field.kind == "levels" else ())}
        for at, field in sorted(layout.fields.items())
    ]
    return {"width": int(layout.width), "names": names and list(names), "indices": indices, "fields": fields}


def layout_from(record: Record) -> Layout:
    width, indices = get_int(record, "width", 1, MAX_INDEX + 1), get_optional(record, "indices", dict)
    names: Indices | tuple[str, ...] | None = None
    if indices is not None:
        names = indices_from(indices)
        require(len(names) == width, "the indices do not fit the width")
    elif record.get("names") is not None:
        names = tuple(get_list(record, "names", str, width))
        require(len(set(names)) == width, "a name is repeated")
    entries = get_list(record, "fields", dict)
    fields = {get_int(entry, "column", 0, width - 1): _field_from(entry) for entry in entries}
    require(len(fields) == len(entries), "a column is described twice")
    return Layout(width, names, fields)


def _field_from(record: Record) -> Field:
    kind, levels = get_choice(record, "kind", KINDS), tuple(get_list(record, "levels", str))
    require(len(set(levels)) == len(levels), "a level is repeated")
    require(kind == "levels" or not levels, "a column of another kind has levels")
    style = get_choice(record, "style", STYLES.get(kind, ("",)))
    return Field(kind, levels, style, get(record, "fault", str), get(record, "is_rounded", bool))
