"""A folder of Parquet files as one table, in partitions that can be read apart."""

import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from kdsl.io.data import interpreted
from kdsl.io.dataset import Data, Request
from kdsl.io.files import PathLike, naming
from kdsl.io.formats.parquet import refusing_damage, require_size, sheet_of
from kdsl.language.errors import KdslError
from kdsl.table.spelling import listed, shown

NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
SUFFIXES = (".parquet", ".parq", ".pq")
PARTITION_ROWS = 100_000  # at least, unless a file ends


class Partition(NamedTuple):
    name: str  # for messages
    fragment: Any  # some row groups of one file
    schema: Any  # of the whole folder
    constants: dict[str, str | None]  # the cells that its subfolders' names give
    rows: int

    def read(self) -> Any:
        import pyarrow as pa

        with naming(self.name), refusing_damage():
            own = self.fragment.to_table(use_threads=False)

            def column(name: str, kind: Any) -> Any:
                if name not in own.column_names:
                    return pa.repeat(pa.scalar(self.constants.get(name), kind), self.rows)
                return (
                    pa.nulls(self.rows, kind)
                    if own[name].null_count == self.rows
                    else own[name].cast(kind, safe=False)
                )

            return pa.table([column(field.name, field.type) for field in self.schema], schema=self.schema)

    def data(self, request: Request) -> Data:
        rows = self.read()
        with naming(self.name):
            return interpreted(sheet_of(rows), request)

    def sample(self, number: int, share: float) -> Any:
        return self.read().filter(np.random.default_rng(number).random(self.rows) < share)


def partitions_of(folder: PathLike) -> list[Partition]:
    """In the order of the files' names, with numbers by value. A subfolder `name=value` gives a column."""
    import pyarrow as pa
    from pyarrow import dataset

    root = Path(folder).absolute()
    files = sorted((str(path) for path in root.rglob("*") if _is_data(path, root)), key=_natural)
    if not files:
        raise KdslError(f"{folder} is a folder with no Parquet files")
    fragments, schemas, constants = (
        [],
        list[Any](),
        [_constants(Path(name).relative_to(root)) for name in files],
    )
    for name in files:
        with naming(name), refusing_damage():
            fragments.append(fragment := next(dataset.dataset(name, format="parquet").get_fragments()))
            require_size(fragment.metadata, Path(name).stat().st_size)
            schemas.append(_typed_columns(fragment))
            if odd := sorted({*schemas[-1].names} ^ {*schemas[0].names}):
                raise KdslError(f"it and {files[0]} differ in the columns {listed([*map(shown, odd)])}")
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise KdslError(f"{folder}: the files' columns differ in type: {error}") from None
    for name in sorted({name for each in constants for name in each} - {*schema.names}):
        schema = schema.insert(len(schema) - 1, pa.field(name, pa.string()))  # A label is sought at the ends.
    pairs = zip(fragments, constants, strict=True)
    if not (partitions := [each for fragment, cells in pairs for each in _parts(fragment, schema, cells)]):
        raise KdslError(f"{folder}: the files have no data rows")
    return partitions


def _is_data(path: Path, root: Path) -> bool:
    is_hidden = any(part.startswith((".", "_")) and "=" not in part for part in path.relative_to(root).parts)
    if is_hidden or not path.is_file():
        return False
    if path.suffix:
        return path.suffix.lower() in SUFFIXES
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _constants(path: Path) -> dict[str, str | None]:
    pairs = (unquote(part).split("=", 1) for part in path.parent.parts if "=" in part)
    return {name: None if value == NO_VALUE else value for name, value in pairs}


def _typed_columns(fragment: Any) -> Any:
    """Without pandas' unnamed index. A column that is empty here leaves its type to the other files."""
    import pyarrow as pa

    metadata, gaps = fragment.metadata, Counter[str]()
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            gaps[chunk.path_in_schema] += (chunk.statistics and chunk.statistics.null_count) or 0
    fields = [
        pa.field(field.name, pa.null() if gaps[field.name] == metadata.num_rows else field.type)
        for field in fragment.physical_schema
        if not field.name.startswith("__index_level_")
    ]
    return pa.schema(fields, fragment.physical_schema.metadata)


def _natural(name: str) -> list[Any]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))]


def _parts(fragment: Any, schema: Any, constants: dict[str, str | None]) -> list[Partition]:
    parts, groups, before, rows = [], list[int](), 0, 0
    for group in fragment.row_groups:
        groups, rows = [*groups, group.id], rows + group.num_rows
        if rows >= PARTITION_ROWS or (rows and before + rows == fragment.metadata.num_rows):
            name = fragment.path + f", after row {before:,}" * bool(before)
            parts.append(Partition(name, fragment.subset(row_group_ids=groups), schema, constants, rows))
            groups, before, rows = [], before + rows, 0
    return parts
