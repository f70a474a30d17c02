"""Row maps, fitted to a search's rows."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from kdsl.compiler.engine import MAPPED_VALUES
from kdsl.compiler.sparse_engine import is_wide_sparse
from kdsl.language.binding import Binder
from kdsl.language.evaluation import evaluate
from kdsl.language.expansion import expand
from kdsl.language.program import Program
from kdsl.language.syntax import Expression, Name, call, operation
from kdsl.language.terms import X
from kdsl.table.fitting import Known, fitted
from kdsl.table.table import Table
from kdsl.table.usage import columns_of


class RowMap:
    """An expression of `x`, as a function from a table's values to a matrix."""

    def __init__(self, expression: Expression, table: Table, known: Known | None = None) -> None:
        self.program = fitted(Program(call("sum", expression)), table, known=known)
        binder, written = Binder(columns_of(table)), expand(self.program).args[0]
        self.term, self.width, self.blocks = (
            binder.bind(written),
            binder.width(written),
            binder.blocks(written),
        )

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return evaluate([self.term], {X: values})[self.term]


class Scaling:
    """`standard(x)`, applied once for many kernels to read. Wide sparse rows stay as they are."""

    def __init__(self, table: Table) -> None:
        self.expression = call("standard", Name("x"))
        self.row_map = None if table.is_sparse else RowMap(self.expression, table)

    @cached_property
    def numbers(self) -> list[int] | None:
        """The columns that stay single numbers, if not all do."""
        blocks = self.row_map.blocks if self.row_map else ()
        return [at for at, block in enumerate(blocks) if block.size == 1 or block.marked] if blocks else None

    def apply(self, values: Any) -> Any:
        """Each column's first element keeps the column's position. Many levels make the result sparse."""
        if not (row_map := self.row_map):
            return values
        starts = np.cumsum([0, *(block.size for block in row_map.blocks[:-1])])
        order = np.append(starts, np.setdiff1d(np.arange(row_map.width), starts))
        if row_map.width == len(row_map.blocks):
            return row_map(values)
        step = max(1, MAPPED_VALUES // row_map.width)
        parts = [
            sparse.csr_array(row_map(values[at : at + step])[:, order]) for at in range(0, len(values), step)
        ]
        rows = sparse.vstack(parts, "csr")
        return rows if is_wide_sparse(rows) else rows.toarray()

    def wrap(self, program: Program) -> Program:
        """The program for scaled rows, made into one for the table."""
        if not self.row_map:
            return program
        body = operation("on", program.body, self.expression)
        return replace(program, body=body, tables=self.row_map.program.tables)
