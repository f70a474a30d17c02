"""A folder of Parquet files as one table, in partitions that can be read apart."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kdsl.io.data import interpreted
from kdsl.io.dataset import Data, Request
from kdsl.io.files import PathLike, naming
from kdsl.io.formats.parquet import refusing_damage, require_size, sheet_of
from kdsl.language.errors import KdslError
from kdsl.table.spelling import listed, shown

SUFFIXES = ("", ".parquet", ".parq", ".pq")
PARTITION_ROWS = 100_000  # at least, unless a file ends


class Partition(NamedTuple):
    name: str  # for messages
    fragment: Any  # some row groups of one file
    schema: Any  # of the whole folder
    rows: int

    def read(self) -> Any:
        with naming(self.name), refusing_damage():
            return self.fragment.to_table(schema=self.schema, use_threads=False)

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
    with naming(files[0]), refusing_damage():
        whole = dataset.dataset(files, format="parquet", partitioning="hive", partition_base_dir=str(root))
    fragments, schemas = list(whole.get_fragments()), []
    for fragment in fragments:
        with naming(fragment.path), refusing_damage():
            require_size(fragment.metadata, Path(fragment.path).stat().st_size)
            schemas.append(fragment.physical_schema)
            if odd := sorted({*schemas[-1].names} ^ {*schemas[0].names}):
                raise KdslError(f"it and {files[0]} differ in the columns {listed([*map(shown, odd)])}")
    try:
        schema = pa.unify_schemas([whole.schema, *schemas], promote_options="permissive")
    except pa.ArrowException as error:
        raise KdslError(f"{folder}: the files' columns differ in type: {error}") from None
    if not (partitions := [each for fragment in fragments for each in _parts(fragment, schema)]):
        raise KdslError(f"{folder}: the files have no data rows")
    return partitions


def _is_data(path: Path, root: Path) -> bool:
    is_hidden = any(part.startswith((".", "_")) and "=" not in part for part in path.relative_to(root).parts)
    return path.suffix.lower() in SUFFIXES and not is_hidden and path.is_file()


def _natural(name: str) -> list[Any]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))]


def _parts(fragment: Any, schema: Any) -> list[Partition]:
    parts, groups, before, rows = [], list[int](), 0, 0
    for group in fragment.row_groups:
        groups, rows = [*groups, group.id], rows + group.num_rows
        if rows >= PARTITION_ROWS or (rows and before + rows == fragment.metadata.num_rows):
            name = fragment.path + f", after row {before:,}" * bool(before)
            parts.append(Partition(name, fragment.subset(row_group_ids=groups), schema, rows))
            groups, before, rows = [], before + rows, 0
    return parts
