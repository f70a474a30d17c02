"""Read a data file of any supported format."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal

from kdsl.io.dataset import Data, Request
from kdsl.io.files import PathLike
from kdsl.io.formats import arff, delimited, libsvm, parquet, xlsx
from kdsl.io.later import as_before, schema_for
from kdsl.io.schema import Column, Indices, Schema
from kdsl.io.sheet import MAX_COLUMNS, Sheet
from kdsl.io.source import Bytes, as_utf8, is_utf8, opened, source_name, unpacked
from kdsl.io.training import afresh
from kdsl.language.errors import KdslError, KdslWarning
from kdsl.table.columns import spelling
from kdsl.table.spelling import clean, listed, shown
from kdsl.table.table import Layout, Table

__all__ = ["Data", "Schema", "load_data"]

# Each has `recognises` and `read(content, request)`; the first to recognise reads.
BINARY_FORMATS = (parquet, xlsx)
TEXT_FORMATS = (arff, libsvm, delimited)

Columns = str | int | Iterable[str | int]
Markers = str | float | Iterable[str | float]


def load_data(
    path: PathLike,
    target: str | int | Literal[False] | None = None,
    *,
    drop: Columns = (),
    keep: Columns = (),
    groups: str | int | None = None,
    task: str | None = None,
    schema: Schema | None = None,
    need_labels: bool = True,
    missing: Markers = (),
    encoding: str | None = None,
    copy: Columns = (),
) -> Data:
    """Read a LIBSVM, CSV, TSV, space-separated, ARFF, Parquet or xlsx file; "-" is standard input.

    Columns are given by name, or by number from 1. `target` is the label column, or False for none;
    `drop` leaves columns out, and `keep` keeps those that look like ids, or whose 9999 is a real value.
    `groups` is a column, or a LIBSVM file's `qid`, that becomes `data.groups` in place of a feature. `task`
    is "classification" or "regression". With `need_labels=False` a column is the label only if it evidently
    is one. `schema`, from the training data, reads a later file the same way, in place of all these choices.

    `missing` is one or more cells that mean a missing value; numbers match by value. It and `encoding`
    are kept in the schema, and may also be given beside one. `copy` names columns of any role whose cells
    go to `data.copied` as the file has them.

    The result's `notes`, and columns left out unasked, are also given as `KdslWarning`s.
    """
    request = Request(target, _several(drop), _several(keep), task, None, need_labels, groups)
    request = replace(
        Request(schema=schema) if schema else request,
        missing=markers_of(missing),
        encoding=encoding,
        copy=_several(copy),
    )
    with opened(path) as content:
        data = parse_data(content, _suffix(path), request)
    unasked = [
        f"{shown(c.name)} ({c.reason})" for c in data.schema.columns if c.reason not in ("", "as asked")
    ]
    _warn(path, [*data.notes, *[f"left out {listed(unasked)}"] * bool(unasked and not schema)])
    return data


def load_for_model(
    path: PathLike,
    layout: Layout,
    classes: Sequence[Any] | None,
    *,
    missing: Markers = (),
    encoding: str | None = None,
    copy: Columns = (),
) -> Data:
    """Read a file for a model fitted on arrays, which has no schema. `classes` is None for regression.

    A table is matched by name if both have names. If it has a column to spare, that is the label.
    """
    spelt = () if classes is None else tuple(map(spelling, classes))
    are_truths = classes is not None and all(type(label).__name__ == "bool" for label in classes)
    schema = Schema("classification" if spelt else "regression", spelt, has_truth_labels=are_truths)
    # What is known of the columns helps to tell a header from a row.
    columns = range(layout.width if layout.width <= MAX_COLUMNS else 0)
    known = replace(
        schema,
        columns=tuple(Column.of(layout.name(at), layout.field(at)) for at in columns),
        has_header=layout.names is not None,
        indices=Indices(1, layout.width),
    )
    request = Request(schema=known, missing=markers_of(missing), encoding=encoding, copy=_several(copy))
    with opened(path) as content:
        parsed = _parsed(content, _suffix(path), request)
        if isinstance(parsed, Sheet):
            parsed.settle(request.missing, None)
            data = as_before(parsed, schema_for(parsed, layout, schema), request.copy)
        else:
            base, highest = parsed.extent
            schema = replace(schema, indices=Indices(base, base + layout.width - 1))
            data = libsvm.interpret(parsed, replace(request, schema=schema))
            doubt = "the model does not know its training file, so indices are taken to count from 1"
            data = replace(data, notes=data.notes + (doubt,) * (base == 1 and highest < layout.width))
    _warn(path, data.notes)
    return replace(data, table=Table(data.table.values, data.table.layout._replace(names=layout.names)))


def parse_data(content: Bytes, suffix: str, request: Request) -> Data:
    return interpreted(_parsed(content, suffix, request), request)


def interpreted(parsed: Sheet | libsvm.Scanned, request: Request) -> Data:
    schema = request.schema
    if isinstance(parsed, Sheet):
        decimal = parsed.settle(request.missing, schema.decimal if schema else None)
        data = as_before(parsed, schema, request.copy) if schema else afresh(parsed, request, decimal)
    else:
        data = libsvm.interpret(parsed, request)
    if schema:
        return data
    return replace(data, schema=replace(data.schema, missing=request.missing, encoding=request.encoding))


def _parsed(raw: Bytes, suffix: str, request: Request) -> Sheet | libsvm.Scanned:
    is_untried = True
    if not isinstance(raw, bytes) and not request.encoding:
        # A large table in UTF-8 is read from the disk, without ever being held whole.
        head = delimited.head_of(raw)
        if is_utf8(head) and _text_format(as_utf8(head), suffix, request) is delimited:
            if sheet := delimited.read_large(raw, request):
                return sheet
            is_untried = False
    content = unpacked(raw[:])
    for each in BINARY_FORMATS:
        if each.recognises(content):
            return each.read(content, request)
    text = as_utf8(content, request.encoding, request.schema.encoding if request.schema else None)
    if not text or text.isspace():
        raise KdslError("the file is empty")
    chosen = _text_format(text, suffix, request)
    if (
        chosen is delimited
        and (is_untried or text is not content)
        and (sheet := delimited.read_large(text, request))
    ):
        return sheet
    return chosen.read(text, request)


def _text_format(content: bytes, suffix: str, request: Request) -> Any:
    return next(each for each in TEXT_FORMATS if each.recognises(content, suffix, request))


def _suffix(path: PathLike) -> str:
    name = source_name(path).lower()
    return Path(name.removesuffix(".gz").removesuffix(".bz2").removesuffix(".xz")).suffix


def _warn(path: PathLike, notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(f"{source_name(path)}: {note}", KdslWarning, stacklevel=3)


def _several(columns: Columns) -> tuple[str | int, ...]:
    return (columns,) if isinstance(columns, str | int) else tuple(columns)


def markers_of(missing: Any) -> tuple[str, ...]:
    markers = (missing,) if isinstance(missing, str | Real) else missing or ()
    return tuple(clean(spelling(marker)) for marker in markers)
