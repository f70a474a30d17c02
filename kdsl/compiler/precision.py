"""When float32 will do. An overflow or underflow on the way can leave a value that is finite, and wrong."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from kdsl.compiler.diagnosis import NotFinite
from kdsl.compiler.drivers import Floats
from kdsl.compiler.engine import Engine, Rows
from kdsl.table.table import Table

REACH = 2.0**31  # Any product of four numbers within this factor of 1 is a normal float32.


def prepared(engine: Engine, tables: tuple[Table, Table], dtype: Any) -> tuple[Rows, Rows]:
    left = engine.prepare(tables[0], dtype)
    return left, left if tables[1] is tables[0] else engine.prepare(tables[1], dtype)


def in_own_precision(
    engine: Engine, tables: tuple[Table, Table], compute: Callable[[Rows, Rows], Floats]
) -> Floats:
    """In float32 if both tables are so and it holds the numbers, and otherwise in float64."""
    if tables[0].values.dtype == tables[1].values.dtype == np.float32 and _in_reach(engine.constants):
        sides = prepared(engine, tables, np.float32)
        if all(_in_reach(_sizes(rows)) for rows in set(sides)):
            with suppress(NotFinite):
                return compute(*sides)
    return compute(*prepared(engine, tables, np.float64))


def _sizes(rows: Rows) -> Floats:
    """The largest magnitude among the features, and among the entries of sparse rows, which bypass them."""
    parts = [rows.features] if isinstance(rows.source, np.ndarray) else [rows.features, rows.source.data]
    return np.array(
        [max(np.fmax.reduce(part, None, initial=0), -np.fmin.reduce(part, None, initial=0)) for part in parts]
    )


def _in_reach(numbers: Floats) -> bool:
    sizes = np.abs(numbers[numbers != 0])
    return not ((sizes > REACH) | (sizes < 1 / REACH)).any()
