"""The loops that take a tile function over a band of rows. Compiled once, they serve every kernel."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import int64, void
from numba.extending import intrinsic
from numpy.typing import NDArray

from kdsl.compiler.internals import array_parts
from kdsl.compiler.jit import jit
from kdsl.compiler.lanes import INT32, INT64, TILE_ROWS
from kdsl.compiler.memory import CACHE_LINE
from kdsl.compiler.tiles import FRAME_SIZE, SLOT

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.int64]

SQUARE = 8
# A stretch of columns keeps its features, and a band's results, in the second-level cache.
STRETCH_BYTES = 384 * 1024
STRETCH_COLUMNS = 512


class Job(NamedTuple):
    tile: int  # the address of its code
    code: Integers
    constants: Floats
    registers: int
    given: Integers
    given_stride: int


@intrinsic
def _call(context: Any, function: Any, frame: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> ir.Value:
        return builder.call(builder.inttoptr(args[0], ir.FunctionType(INT64, [INT64]).as_pointer()), args[1:])

    return int64(int64, int64), generate


@intrinsic
def _transpose_square(context: Any, source: Any, source_at: Any, target: Any, target_at: Any) -> Any:
    """Copies a square between flat positions of two matrices, by three rounds of shuffles."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> None:
        def lines(matrix: ir.Value, start: ir.Value) -> list[ir.Value]:
            data, shape = array_parts(context, builder, source, matrix)
            line = ir.VectorType(data.type.pointee, SQUARE).as_pointer()
            offsets = (builder.mul(builder.extract_value(shape, 1), INT64(row)) for row in range(SQUARE))
            return [builder.bitcast(builder.gep(data, [builder.add(start, at)]), line) for at in offsets]

        rows, half = [builder.load(pointer, align=4) for pointer in lines(*args[:2])], SQUARE // 2
        zips = [[at + k // 2 + k % 2 * SQUARE for k in range(SQUARE)] for at in (0, half)]
        masks = [ir.VectorType(INT32, SQUARE)(order) for order in zips]
        for _ in range(3):
            rows = [
                builder.shuffle_vector(rows[row], rows[row + half], mask)
                for row in range(half)
                for mask in masks
            ]
        for values, pointer in zip(rows, lines(*args[2:]), strict=True):
            builder.store(values, pointer, align=4)

    return void(source, int64, source, int64), generate


@jit
def pack(features: Floats, panels: Floats) -> None:
    """Rows to panels x features x columns of a tile. The last row fills the last panel."""
    (count, total), width = features.shape, panels.shape[2]
    for first in range(0, len(panels) * width, SQUARE):
        panel, lane = panels[first // width], first % width
        whole = total // SQUARE * SQUARE if first + SQUARE <= count else 0
        for feature in range(0, whole, SQUARE):
            _transpose_square(features, first * total + feature, panel, feature * width + lane)
        for row in range(SQUARE):
            values = features[min(first + row, count - 1)]
            for feature in range(whole, total):
                panel[feature, lane + row] = values[feature]


@jit(inner=True)
def _workbench(job: Job, panels: Floats, planes: int) -> tuple[Integers, Floats, int]:
    """A frame, room for a stretch of tiles, and the panels in a stretch. The registers follow that room."""
    width, size = panels.shape[2], planes * TILE_ROWS * STRETCH_COLUMNS
    memory = np.empty(size + (job.registers * TILE_ROWS + 1) * width, panels.dtype)
    memory = memory[-np.int64(memory.ctypes.data) % CACHE_LINE // memory.itemsize :]
    frame = np.empty(FRAME_SIZE, np.int64)
    frame[SLOT.CODE], frame[SLOT.CONSTANTS] = job.code.ctypes.data, job.constants.ctypes.data
    frame[SLOT.GIVEN], frame[SLOT.GIVEN_STRIDE] = job.given.ctypes.data, job.given_stride
    frame[SLOT.REGISTERS] = memory[size:].ctypes.data
    step = max(1, min(STRETCH_COLUMNS // width, STRETCH_BYTES // max(1, panels[0].size * panels.itemsize)))
    return frame, memory[:size].reshape(planes, TILE_ROWS, STRETCH_COLUMNS), step


@jit(inline="always")
def _aim(frame: Integers, left: Floats, row: int) -> None:
    for i in range(TILE_ROWS):
        frame[SLOT.LEFT + i] = left.ctypes.data + min(row + i, len(left) - 1) * left.shape[1] * left.itemsize


@jit(allocates=False, forceinline=True, inner=True)
def _run(tile: int, frame: Integers, panels: Floats, panel: int, row: int, out: Floats, at: int) -> int:
    """One tile, written from a flat position of `out`, which is planes x rows x columns."""
    frame[SLOT.RIGHT] = panels.ctypes.data + panel * panels.shape[1] * panels.shape[2] * panels.itemsize
    frame[SLOT.GIVEN_OFFSET] = row * frame[SLOT.GIVEN_STRIDE] + panel * panels.shape[2]
    frame[SLOT.OUT] = out.ctypes.data + at * out.itemsize
    frame[SLOT.OUT_STRIDE] = out.shape[2]
    frame[SLOT.OUT_PLANE] = out.shape[1] * out.shape[2]
    return _call(tile, frame.ctypes.data)


@jit
def fill_band(
    job: Job, left: Floats, panels: Floats, start: int, stop: int, out: Floats, columns: int, symmetric: bool
) -> int:
    """Returns 0 if all is finite. If symmetric, it computes up to the diagonal and mirrors that."""
    planes, rows, stride, width, failed = len(out), len(left), out.shape[2], panels.shape[2], 0
    frame, spare, step = _workbench(job, panels, planes)
    count = min(len(panels), (stop + width - 1) // width) if symmetric else len(panels)
    for first in range(0, count, step):
        last = min(first + step, count)
        for row in range(start, stop, TILE_ROWS):
            _aim(frame, left, row)
            for panel in range(first, min(last, row // width + 1) if symmetric else last):
                column = panel * width
                if row + TILE_ROWS <= rows and column + width <= columns:
                    failed |= _run(job.tile, frame, panels, panel, row, out, row * stride + column)
                    continue
                failed |= _run(job.tile, frame, panels, panel, row, spare, np.int64(0))
                for plane in range(planes):
                    for i in range(min(TILE_ROWS, rows - row)):
                        for j in range(np.uint64(min(width, columns - column))):
                            out[plane, row + i, np.uint64(column) + j] = spare[plane, i, j]
        if symmetric:
            for plane in range(planes):
                _reflect(out[plane], start, stop, first * width, last * width)
    return failed


@jit(inner=True)
def _reflect(matrix: Floats, start: int, stop: int, first: int, last: int) -> None:
    stride = matrix.shape[1]
    for column in range(first, last, SQUARE):
        for row in range(max(start, column), stop, SQUARE):
            if column < row and row + SQUARE <= stop:
                _transpose_square(matrix, row * stride + column, matrix, column * stride + row)
                continue
            for i in range(row, min(row + SQUARE, stop)):
                for j in range(column, min(column + SQUARE, i)):
                    matrix[j, i] = matrix[i, j]


@jit(fastmath={"reassoc", "contract"})
def multiply_band(
    job: Job, left: Floats, panels: Floats, start: int, stop: int, weights: Floats, out: NDArray[np.float64]
) -> None:
    """Adds the band's product with each row of `weights` to `out`, whose rows are padded to whole tiles."""
    frame, spare, step = _workbench(job, panels, np.int64(1))
    width = panels.shape[2]
    a, b, c, d = spare[0, 0], spare[0, 1], spare[0, 2], spare[0, 3]
    for first in range(0, len(panels), step):
        last = min(first + step, len(panels))
        for row in range(start, stop, TILE_ROWS):
            _aim(frame, left, row)
            for panel in range(first, last):
                _run(job.tile, frame, panels, panel, row, spare, (panel - first) * width)
            for vector in range(len(weights)):
                part = weights[vector, first * width : last * width]
                sum_a = sum_b = sum_c = sum_d = weights.dtype.type(0)
                for j in range(len(part)):
                    sum_a += a[j] * part[j]
                    sum_b += b[j] * part[j]
                    sum_c += c[j] * part[j]
                    sum_d += d[j] * part[j]
                for i, total in enumerate((sum_a, sum_b, sum_c, sum_d)):
                    out[row + i, vector] += total
