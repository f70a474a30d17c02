"""Read a data file of any supported format."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from kdsl.io.dataset import Data, Request
from kdsl.io.encoding import Encoder
from kdsl.io.files import PathLike, naming
from kdsl.io.formats import arff, delimited, libsvm
from kdsl.io.schema import TASKS, Column, Indices, Schema
from kdsl.io.source import as_utf8, read_bytes, source_name
from kdsl.language.errors import KdslError, KdslWarning
from kdsl.table.cells import number_text
from kdsl.table.spelling import listed, shown

__all__ = ["Data", "Schema", "load_data"]

# Each has `recognises(content, suffix, request)` and `read(content, request)`; the first to recognise reads.
FORMATS = (arff, libsvm, delimited)

Columns = str | int | Iterable[str | int]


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
) -> Data:
    """Read a LIBSVM, CSV, TSV, space-separated or ARFF file, perhaps compressed; "-" is standard input.

    Columns are given by name, or by number from 1. `target` is the label column, or False for none;
    `drop` leaves columns out, and `keep` keeps those that look like ids. `groups` is a column, or a
    LIBSVM file's `qid`, that becomes `data.groups` in place of a feature. `task` is "classification" or
    "regression". With `need_labels=False` a column is the label only if it evidently is one. `schema`,
    from the training data, reads a later file the same way, and takes the place of all these choices.

    The result's `notes`, and columns left out unasked, are also given as `KdslWarning`s.
    """
    if task not in (None, *TASKS):
        raise KdslError(f"the task must be classification or regression, not {shown(str(task))}")
    request = Request(target, _several(drop), _several(keep), task, None, need_labels, groups)
    data = _loaded(path, lambda parse: parse(Request(schema=schema) if schema else request))
    unasked = [
        f"{shown(c.name)} ({c.reason})" for c in data.schema.columns if c.reason not in ("", "as asked")
    ]
    if unasked and not schema:
        warnings.warn(f"{source_name(path)}: left out {listed(unasked)}", KdslWarning, stacklevel=2)
    return data


def load_for_model(path: PathLike, encoder: Encoder, classes: Sequence[Any] | None) -> Data:
    """Read a file for a model fitted on arrays, which has no schema. `classes` is None for regression.

    A table is matched by name if both have names. If it has a column to spare, that is the label.
    """
    spelt = tuple(label if isinstance(label, str | bool) else number_text(label) for label in classes or ())
    labelled = Schema("classification" if classes else "regression", tuple(map(str, spelt)))

    def read(parse: Callable[[Request], Data]) -> Data:
        found = parse(Request(target=False, need_labels=False)).schema
        if found.indices:
            base, highest = found.indices.base, found.indices.highest
            data = parse(Request(schema=replace(labelled, indices=Indices(base, base + encoder.width - 1))))
            doubt = "the model does not know its training file, so indices are taken to count from 1"
            return replace(data, notes=data.notes + (doubt,) * (base == 1 and highest < encoder.width))
        usable = [column.name for column in found.columns if not column.reason]
        if found.has_header and encoder.names:
            names, spare = list(encoder.names), [name for name in usable if name not in encoder.names]
            layout = [*names, *spare[: len(spare) == 1]]
        else:
            label = parse(Request()).schema.label if len(usable) == encoder.width + 1 else None
            layout = [column.name for column in found.columns]
            names = [name for name in (layout if len(layout) == encoder.width else usable) if name != label]
            if len(names) != encoder.width:
                raise KdslError(
                    f"the file has {len(usable)} usable columns, and the model takes {encoder.width}"
                )
        columns = {name: Column(name, "label" if name in usable else "unused") for name in layout}
        for at, name in enumerate(names):
            levels = tuple(filter(None, encoder.categories.get(at, ())))
            columns[name] = Column(name, "category" if at in encoder.categories else "number", levels)
        schema = replace(labelled, columns=tuple(columns.values()), has_header=found.has_header)
        return parse(Request(schema=schema))

    return _loaded(path, read)


def _loaded(path: PathLike, read: Callable[[Callable[[Request], Data]], Data]) -> Data:
    content, name = read_bytes(path), source_name(path)
    suffix = Path(name.lower().removesuffix(".gz").removesuffix(".bz2").removesuffix(".xz")).suffix
    with naming(name):
        data = read(partial(parse_data, content, suffix))
    for note in data.notes:
        warnings.warn(f"{name}: {note}", KdslWarning, stacklevel=3)
    return data


def parse_data(content: bytes, suffix: str, request: Request) -> Data:
    content = as_utf8(content)
    if not content or content.isspace():
        raise KdslError("the file is empty")
    return next(each for each in FORMATS if each.recognises(content, suffix, request)).read(content, request)


def _several(columns: Columns) -> tuple[str | int, ...]:
    return (columns,) if isinstance(columns, str | int) else tuple(columns)
