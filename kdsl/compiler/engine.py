"""Running a plan on rows: which code, on how many threads, into which memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from kdsl.compiler.diagnosis import NotFinite, diagnose
from kdsl.compiler.drivers import Floats, Job, fill_band, multiply_band, pack
from kdsl.compiler.lanes import TILE_ROWS, tile_columns
from kdsl.compiler.memory import address, aligned
from kdsl.compiler.plan import Instruction, Plan
from kdsl.compiler.threads import parallel_map, workers
from kdsl.compiler.tiles import tile_function
from kdsl.language.errors import KdslError
from kdsl.language.evaluation import Array, evaluate, value_of
from kdsl.language.terms import Term, X, Z, postorder
from kdsl.table.memory import require_memory
from kdsl.table.reading import as_table
from kdsl.table.table import Layout
from kdsl.table.usage import compared_columns, computed_columns, require_exact, require_numbers

# A shape earns fused code once it has served this many pairs. Small calls gain less, and count for less.
FUSE_AFTER = 4_000_000
SMALL_PAIRS, SMALL_DISCOUNT = 400_000, 10
MAX_FUSED_INSTRUCTIONS = 600
# Work is pairs times the plan's cost. Below this, waking a thread takes longer than it saves.
THREADED_WORK = 6_000_000
BAND_WORK = 120_000_000
BAND_ROWS = 128
MAPPED_VALUES = 2**18

_pairs_by_shape: Counter[tuple[tuple[Instruction, ...], np.dtype[Any]]] = Counter()


class Rows:
    """Rows with the plan's row maps applied. `source[positions]` are the rows as given, kept for messages."""

    def __init__(self, features: Floats, source: Any, positions: Any = None) -> None:
        self.features, self.source, self.positions = features, source, positions

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, chosen: Any) -> Rows:
        positions = np.arange(len(self)) if self.positions is None else self.positions
        return Rows(np.ascontiguousarray(self.features[chosen]), self.source, positions[chosen])

    @cached_property
    def panels(self) -> Floats:
        (count, features), width = self.features.shape, tile_columns(self.features.dtype)
        panels = aligned((-(-count // width), features, width), self.features.dtype)
        pack(self.features, panels)
        return panels

    def original(self, row: int) -> tuple[int, Array]:
        position = row if self.positions is None else int(self.positions[row])
        values = self.source[position : position + 1]
        return position, np.ravel(values.toarray() if sparse.issparse(values) else values).astype(np.float64)


class Engine:
    """A plan with values for its `param`s. With `fuse` off, it never compiles."""

    def __init__(self, plan: Plan, values: Mapping[str, float], symmetric: bool, fuse: bool = True) -> None:
        self.plan, self.columns, self.symmetric = plan, plan.columns, symmetric
        self.fuse = fuse and len(plan.instructions) <= MAX_FUSED_INSTRUCTIONS
        self._layout = Layout(*self.columns)
        self._fused: dict[np.dtype[Any], int] = {}
        self.params = {Term("param", value=name): np.array([float(value)]) for name, value in values.items()}
        if all(term.op == "const" and not term.is_vector for term in plan.constants):
            self.constants = np.array([term.value for term in plan.constants])
        else:
            computed = evaluate(plan.constants, self.params)
            self.constants = np.concatenate([computed[term] for term in plan.constants])

    def prepare(self, rows: Any, dtype: Any = None) -> Rows:
        """Validates rows and applies the row maps. Kernel values get `dtype`, or else the rows' own."""
        table = as_table(rows, self._layout)
        if table.layout.fields:
            require_numbers(table.layout, self._computed)
            require_exact(table.layout, self._compared)
        return self.mapped(table.values, np.dtype(dtype or table.values.dtype))

    def mapped(self, matrix: Any, dtype: np.dtype[Any]) -> Rows:
        row_maps, count = self.plan.row_maps, matrix.shape[0]
        if len(row_maps) == 1 and X in row_maps and isinstance(matrix, np.ndarray):
            return Rows(_plain(matrix, dtype), matrix)
        require_memory(count * self.plan.features * dtype.itemsize, f"mapping {count:,} rows")
        features = np.empty((count, self.plan.features), dtype)
        step = max(1, MAPPED_VALUES // max(self.columns.width, self.plan.features, self._widest))

        def map_block(start: int) -> None:
            block = matrix[start : start + step]
            block = block if isinstance(block, np.ndarray) else block.toarray()
            values = {**self._fixed, X: np.ascontiguousarray(block, np.float64)}
            with np.errstate(all="ignore"):
                for term in self._row_steps:
                    values[term] = value_of(term, [values[arg] for arg in term.args])
                for term, offset in row_maps.items():
                    features[start : start + step, offset : offset + values[term].shape[-1]] = values[term]

        parallel_map(map_block, range(0, count if row_maps else 0, step))
        return Rows(features, matrix)

    def gram(self, left: Rows, right: Rows | None = None) -> Floats:
        return self.grams(left, right)[0]

    def grams(self, left: Rows, right: Rows | None = None, given: Sequence[Floats] = ()) -> Floats:
        """One matrix for each of the plan's terms."""
        right = left if right is None else right
        shape, dtype = (len(self.plan.terms), len(left), len(right)), left.features.dtype
        require_memory(
            shape[0] * shape[1] * shape[2] * dtype.itemsize, f"a {shape[1]:,} x {shape[2]:,} Gram matrix"
        )
        out = aligned(shape, dtype)
        if self.fill(out, left, right, given) and not (finite := np.isfinite(out)).all():
            plane, row, column = np.unravel_index(np.argmin(finite), shape)
            raise self.failure(int(plane), left.original(int(row)), right.original(int(column)))
        return out

    def fill(self, out: Floats, left: Rows, right: Rows, given: Sequence[Floats] = ()) -> bool:
        """Writes to the top left of `out`; True if a value may not be finite. `given` are `padded`."""
        symmetric = self.symmetric and left is right
        return any(self._in_bands(fill_band, left, right, given, out, len(right), symmetric))

    def matvec(self, left: Rows, right: Rows, weights: Any) -> Array:
        """`gram(left, right) @ weights`, without the matrix."""
        weights = np.asarray(weights)
        if weights.ndim not in (1, 2) or len(weights) != len(right) or not np.isfinite(weights).all():
            raise KdslError(f"the vector needs one finite number for each of the {len(right)} rows")
        product = self.multiply(left, right, weights[:, None] if weights.ndim == 1 else weights)
        if not (finite := np.isfinite(product).all(axis=1)).all():
            self.grams(left[np.argmin(finite, keepdims=True)], right)
            raise NotFinite("the product of the kernel values and the vector overflows")
        return product[:, 0] if weights.ndim == 1 else product

    def multiply(self, left: Rows, right: Rows, weights: Floats) -> Array:
        out = np.zeros((len(left) + TILE_ROWS, weights.shape[1]))
        self._in_bands(multiply_band, left, right, (), _plain(weights.T, left.features.dtype), out)
        return out[: len(left)]

    def diag(self, rows: Rows) -> Floats:
        blocks = (rows[start : start + BAND_ROWS] for start in range(0, len(rows), BAND_ROWS))
        return np.concatenate(
            [np.empty(0, rows.features.dtype), *(self.gram(block).diagonal() for block in blocks)]
        )

    def failure(self, plane: int, left: tuple[int, Array], right: tuple[int, Array]) -> NotFinite:
        known = {**self.params, X: left[1], Z: right[1]}
        return diagnose(self.plan.terms[plane], known, left[0], right[0], self.columns)

    def _in_bands(
        self, driver: Callable[..., Any], left: Rows, right: Rows, given: Sequence[Floats], *rest: Any
    ) -> list[Any]:
        plan, dtype, count, pairs = self.plan, left.features.dtype, len(left), len(left) * len(right)
        if (
            right.features.dtype != dtype
            or not left.features.shape[1] == right.features.shape[1] == plan.features
        ):
            raise TypeError("both sides must be prepared by this engine, with one dtype")
        if not pairs:
            return []
        table = np.array([address(matrix) for matrix in given], np.int64)
        stride, panels, width = given[0].shape[1] if given else 0, right.panels, tile_columns(dtype)
        constants = self.constants if dtype == self.constants.dtype else self._single_constants
        job = Job(self.tile(pairs, dtype), plan.code, constants, plan.registers, table, stride)
        if (work := pairs * (plan.cost + 16) * dtype.itemsize // 8) < THREADED_WORK:
            return [driver(job, left.features, panels, 0, count, *rest)]
        bands = max(4 * workers(), work // BAND_WORK)
        band = max(width, min(count // bands // width * width, BAND_ROWS * max(1, 4096 // len(right))))
        return parallel_map(
            lambda start: driver(job, left.features, panels, start, min(start + band, count), *rest),
            range(0, count, band)[::-1],  # In a triangle, the last bands are the longest.
        )

    def tile(self, pairs: int, dtype: np.dtype[Any]) -> int:
        """The address of the code for a job of this size."""
        if dtype in self._fused:
            return self._fused[dtype]
        if self.fuse:
            key = self._shape, dtype
            _pairs_by_shape[key] += pairs if pairs >= SMALL_PAIRS else pairs // SMALL_DISCOUNT
            if _pairs_by_shape[key] >= FUSE_AFTER:
                return self._fused.setdefault(dtype, tile_function(*key).address)
        return int(tile_function(None, dtype).address)

    @cached_property
    def _computed(self) -> set[int]:
        return computed_columns(self.plan.terms, self.plan.binder)

    @cached_property
    def _compared(self) -> set[int]:
        return compared_columns(self.plan.terms, self.plan.binder)

    @cached_property
    def _widest(self) -> int:
        return max((self.plan.binder.widths.get(term, 1) for term in self._row_steps), default=1)

    @cached_property
    def _row_steps(self) -> list[Term]:
        return [term for term in postorder(self.plan.row_maps) if term.rows and term is not X]

    @cached_property
    def _fixed(self) -> dict[Term, Array]:
        """The parts of the row maps that are the same for all rows."""
        return evaluate((term for term in postorder(self.plan.row_maps) if not term.rows), self.params)

    @cached_property
    def _shape(self) -> tuple[Instruction, ...]:
        return self.plan.shape()

    @cached_property
    def _single_constants(self) -> Floats:
        with np.errstate(over="ignore"):
            return self.constants.astype(np.float32)


def padded(rows: int, columns: int, dtype: np.dtype[Any]) -> Floats:
    """Room for a matrix in whole tiles."""
    width = tile_columns(dtype)
    return aligned((-(-rows // TILE_ROWS) * TILE_ROWS, -(-columns // width) * width), dtype)


def _plain(array: Any, dtype: np.dtype[Any]) -> Floats:
    """Contiguous, aligned and writable: the one kind of array that the drivers are compiled for."""
    return array if array.flags.carray and array.dtype == dtype else np.array(array, dtype, order="C")
