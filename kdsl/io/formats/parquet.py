"""Parquet, with typed columns."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from kdsl.io.dataset import Request
from kdsl.io.sheet import Sheet, names_from, require_width
from kdsl.io.source import MAX_BYTES, require_unpacked_size
from kdsl.language.errors import KdslError
from kdsl.table.cells import Cells
from kdsl.table.columns import from_codes, from_values, spelling
from kdsl.table.memory import require_memory
from kdsl.table.spelling import SEPARATOR, Spelt


def recognises(content: bytes) -> bool:
    return content.startswith(b"PAR1") and (content.endswith(b"PAR1") or b"\0" in content)


def read(content: bytes, request: Request) -> Sheet:
    import pyarrow as pa
    from pyarrow import parquet

    with refusing_damage():
        metadata = parquet.read_metadata(pa.BufferReader(content))
        require_size(metadata, len(content))
        # As dictionaries, strings that repeat are not copied for each row.
        paths = [metadata.schema.column(at).path for at in range(metadata.num_columns)]
        return sheet_of(parquet.ParquetFile(pa.BufferReader(content), read_dictionary=paths).read())


def sheet_of(table: Any) -> Sheet:
    table.validate(full=True)
    if not table.num_rows or not table.num_columns:
        raise KdslError("the file has no data rows")
    # pandas puts its index last, where a label is looked for. In its CSV files, the index is first.
    index, given = (table.schema.pandas_metadata or {}).get("index_columns", ()), table.column_names
    order = sorted(range(len(given)), key=lambda at: given[at] not in index)
    header = [re.sub(r"^__index_level_\d+__$", "", given[at]) for at in order]
    names = names_from(header, len(header))
    columns = [_cells(name, table.column(at)) for name, at in zip(names, order, strict=True)]
    return Sheet(columns, header, table.num_rows, lambda at: _verbatim(table.column(order[at])))


@contextmanager
def refusing_damage() -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except KdslError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise KdslError("the Parquet file is cut short or damaged") from error


def require_size(metadata: Any, packed: int) -> None:
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    require_width(metadata.num_columns)
    require_unpacked_size(sum(group.total_byte_size for group in groups), packed)
    cells = sum(group.column(at).num_values for group in groups for at in range(group.num_columns))
    if 8 * cells > MAX_BYTES:
        raise KdslError(f"the table is over the limit of {MAX_BYTES // 8:,} cells")
    require_memory(16 * cells, f"a table of {cells:,} cells")


def _cells(name: str, column: Any) -> Cells:
    import pyarrow as pa

    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        column = column.dictionary_encode()
    if pa.types.is_dictionary(column.type):
        coded = column.combine_chunks()
        return from_codes(name, coded.dictionary.to_pylist(), coded.indices.fill_null(-1).to_numpy(), _place)
    if not pa.types.is_nested(column.type):
        return from_values(name, column.to_numpy(), _place)
    cells = from_values(name, np.array([*map(str, column.to_pylist())], object), _place)
    cells.declared = "text"
    return cells


def _verbatim(column: Any) -> Spelt:
    """NumPy would round long whole numbers beside a gap, and Python would lengthen short floats."""
    import pyarrow as pa

    values = column.to_numpy() if pa.types.is_floating(column.type) else column.to_pylist()
    return Spelt(SEPARATOR.join(map(spelling, values)))


def _place(row: int) -> str:
    return f"row {row + 1}"
