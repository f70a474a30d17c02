"""The fitted function: `kernel(X, vectors) @ coefficients + intercepts`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from kdsl.compiler.engine import Rows
from kdsl.compiler.engines import engine_for
from kdsl.compiler.jit import jit
from kdsl.compiler.threads import parallel_map
from kdsl.io.records import Record, get, get_array, require
from kdsl.language.program import Program
from kdsl.language.programs import parse
from kdsl.table.table import Layout, Table

BLOCK_VALUES = 2**19
BLOCK_UNIT = 32


class Expansion:
    """`coefficients` is sparse, vectors by outputs, since a vector serves few of the pairs of classes."""

    def __init__(
        self,
        program: Program,
        names: tuple[str, ...] | None,
        vectors: Any,
        coefficients: csr_array,
        intercepts: np.ndarray,
    ) -> None:
        self.program, self.names, self.vectors = program, names, vectors
        self.coefficients, self.intercepts = coefficients, intercepts
        table = Table(vectors, Layout(vectors.shape[1], names))
        self.engine = engine_for(program, table)
        self._support = self.engine.prepare(table, np.float64)

    def __reduce__(self) -> tuple[Any, ...]:
        return Expansion, (self.program, self.names, self.vectors, self.coefficients, self.intercepts)

    def outputs(self, table: Table, reduce: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        return self.decide(self.engine.prepare(table, np.float64), reduce)

    def decide(self, rows: Rows, reduce: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """Each row's outputs, which `reduce` may cut down block by block."""
        support, coefficients, outputs = self._support, self.coefficients, len(self.intercepts)
        if outputs == 1:
            return reduce(self.engine.matvec(rows, support, coefficients.data[:, None]) + self.intercepts)
        step = max(1, BLOCK_VALUES // max(len(support), outputs) // BLOCK_UNIT) * BLOCK_UNIT
        layout = np.array(coefficients.indptr, np.int64), np.array(coefficients.indices, np.int64)
        rows = rows[:]  # numbers the rows once, not for each block

        def decide_block(start: int) -> np.ndarray:
            gram = self.engine.gram(support, rows[start : start + step])
            sums = np.zeros((outputs, gram.shape[1]))
            _accumulate(*layout, coefficients.data, gram, sums)
            return reduce(np.add(sums.T, self.intercepts, order="C"))

        return np.concatenate(parallel_map(decide_block, range(0, max(1, len(rows)), step)))

    def to_record(self) -> Record:
        return {
            "kernel": str(self.program),
            "vectors": rows_record(self.vectors),
            "coefficients": _sparse_record(self.coefficients),
            "intercepts": self.intercepts,
        }

    @classmethod
    def from_record(
        cls, record: Record, width: int, names: tuple[str, ...] | None, outputs: int
    ) -> "Expansion":
        program = parse(get(record, "kernel", str))
        own = program.inputs or (width, None)
        require(
            own[0] == width and (own[1] in (None, names) or not names), "the kernel declares other columns"
        )
        names = own[1] or names
        intercepts = get_array(record, "intercepts", np.float64, (outputs,))
        coefficients = _sparse_from(get(record, "coefficients", dict), outputs)
        vectors = rows_from(record, "vectors", width)
        require(vectors.shape[0] == coefficients.shape[0], "vectors and coefficients differ in number")
        require(np.diff(coefficients.indptr).all(), "a vector has no coefficient")
        return cls(program, names, vectors, coefficients, intercepts)


@jit(allocates=False, fastmath={"contract"})
def _accumulate(
    starts: np.ndarray, outputs: np.ndarray, values: np.ndarray, gram: np.ndarray, sums: np.ndarray
) -> None:
    for vector in range(len(gram)):
        for entry in range(starts[vector], starts[vector + 1]):
            row, target, value = gram[vector], sums[outputs[entry]], values[entry]
            for t in range(len(row)):
                target[t] += value * row[t]


def rows_record(values: Any) -> Any:
    return _sparse_record(values) if issparse(values) else values.astype(np.float64)


def rows_from(record: Record, name: str, width: int) -> Any:
    if isinstance(record.get(name), dict):
        return _sparse_from(record[name], width)
    values = get_array(record, name, np.float64, (None, width), finite=False)
    require(not np.isinf(values).any(), f"`{name}` holds an infinite value")
    return values


def _sparse_record(matrix: csr_array) -> Record:
    starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    return {"starts": starts, "columns": columns, "values": matrix.data.astype(np.float64)}


def _sparse_from(record: Record, width: int) -> csr_array:
    values = get_array(record, "values", np.float64, (None,))
    columns = get_array(record, "columns", np.int64, values.shape, low=0, high=width - 1)
    starts = get_array(record, "starts", np.int64, (None,), low=0, high=len(values))
    spans_all = len(starts) and starts[0] == 0 and starts[-1] == len(values)
    require(spans_all and (np.diff(starts) >= 0).all(), "`starts` does not divide the values into rows")
    matrix = csr_array((values, columns, starts), shape=(len(starts) - 1, width))
    require(matrix.has_canonical_format, "`columns` does not ascend within a row")
    return matrix
