"""The code that fills one tile of a Gram matrix, in two forms made from the same instruction emitters.

The interpreter runs any plan and is compiled once. Fused code serves one shape of plan and keeps its values
in registers. Both round alike, so their results are equal bit for bit.
"""

from collections.abc import Callable
from functools import cache, reduce
from hashlib import sha256
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import int64
from numba.extending import intrinsic

from kdsl.compiler.internals import alloca_once_value, for_range
from kdsl.compiler.jit import callback
from kdsl.compiler.lanes import BIT, INT64, TILE_ROWS, Lanes, tile_columns
from kdsl.compiler.plan import BLOCKED, LOADS, OPCODES, OPERAND_REGISTERS, Instruction
from kdsl.compiler.vector_math import VectorMath
from kdsl.language.primitives import PRIMITIVES


class Slots(NamedTuple):
    """Places in a frame. A tile function takes its address, and returns 1 if a value was not finite."""

    CODE: int = 0
    CONSTANTS: int = 1
    RIGHT: int = 2  # features x tile columns
    REGISTERS: int = 3
    GIVEN: int = 4  # the addresses of the given matrices
    GIVEN_OFFSET: int = 5
    GIVEN_STRIDE: int = 6
    OUT: int = 7
    OUT_STRIDE: int = 8
    OUT_PLANE: int = 9
    LEFT: int = 10  # and on: the address of each row's features


SLOT = Slots()
FRAME_SIZE = SLOT.LEFT + TILE_ROWS


STEPS: dict[str, Callable[[VectorMath, Lanes, Lanes, Lanes], Lanes]] = {
    "dot": lambda m, total, a, b: m.fma(a, b, total),
    "sqdist": lambda m, total, a, b: m.fma(a - b, a - b, total),
    "l1dist": lambda m, total, a, b: total + m.abs(a - b),
}
# An infinite operand here could give a finite, wrong value. In float32 it gives NaN, so that float64 is used.
HIDING_OVERFLOW = {"pow": 0, "div": 1}
ARITIES = {"fma": 3, "output": 1} | {name: primitive.arity for name, primitive in PRIMITIVES.items()}


class Emitter:
    """Emits single instructions. `at` is an instruction's number, known now or only at run time."""

    def __init__(self, builder: ir.IRBuilder, dtype: np.dtype[Any], frame: ir.Value) -> None:
        self.builder, self.m = builder, VectorMath(builder, dtype)
        self.frame = [self._read(frame, INT64(slot)) for slot in SLOT]
        self.left = builder.add(frame, INT64(8 * SLOT.LEFT))
        self.is_single = dtype == np.float32
        self.finite = alloca_once_value(builder, BIT(1))

    def field(self, at: ir.Value, number: int) -> ir.Value:
        return self._read(self.frame[SLOT.CODE], self._linear(at, INT64(5), INT64(number)))

    def register(self, number: ir.Value, row: ir.Value) -> ir.Value:
        position = self.builder.mul(self._linear(number, INT64(TILE_ROWS), row), INT64(self.m.count))
        return self._pointer(self.frame[SLOT.REGISTERS], position)

    def blocked(self, op: str, at: ir.Value) -> None:
        m, rows = self.m, [self.register(self.field(at, 1), INT64(row)) for row in range(TILE_ROWS)]
        if op != "mend":
            for row, total in zip(rows, self._reduce(op, at), strict=True):
                m.store(total, row)
            return
        is_sound = [m.test(m.load(row), "==", m.load(row)) for row in rows]
        with self.builder.if_then(self.builder.not_(m.all(reduce(self.builder.and_, is_sound)))):
            for row, sound, total in zip(rows, is_sound, self._reduce("sqdist", at), strict=True):
                m.store(m.choose(sound, m.load(row), total), row)

    def _reduce(self, op: str, at: ir.Value) -> list[Lanes]:
        """All rows of the tile at once, so that each load from the right serves every one of them."""
        m, (left, right, width) = self.m, (self.field(at, number) for number in range(2, 5))
        totals = [m.variable() for _ in range(TILE_ROWS)]
        for total in totals:
            m.store(m.lanes(0), total)
        with for_range(self.builder, width) as loop:
            b = self._load("right", self.builder.add(right, loop.index), INT64(0))
            for row, total in enumerate(totals):
                a = self._load("left", self.builder.add(left, loop.index), INT64(row))
                m.store(STEPS[op](m, m.load(total), a, b), total)
        return [m.load(total) for total in totals]

    def one_row(
        self, op: str, a: ir.Value, b: ir.Value, args: list[Lanes], row: ir.Value, column: ir.Value
    ) -> Lanes | None:
        m, frame = self.m, self.frame
        if op in LOADS:
            return self._load(op, self._linear(column, b, a), row)
        if op == "given":
            position = self._linear(row, frame[SLOT.GIVEN_STRIDE], frame[SLOT.GIVEN_OFFSET])
            return m.load(self._pointer(self._read(frame[SLOT.GIVEN], a), position))
        if op in HIDING_OVERFLOW and self.is_single:
            return m.fma(args[HIDING_OVERFLOW[op]], m.lanes(0), PRIMITIVES[op].formula(m, *args))
        if op != "output":
            return m.fma(*args) if op == "fma" else PRIMITIVES[op].formula(m, *args)
        position = self._linear(row, frame[SLOT.OUT_STRIDE], self.builder.mul(b, frame[SLOT.OUT_PLANE]))
        m.store(args[0], self._pointer(frame[SLOT.OUT], position))
        finite = m.all(m.test(m.abs(args[0]), "<", np.inf))
        self.builder.store(self.builder.and_(self.builder.load(self.finite), finite), self.finite)
        return None

    def _load(self, op: str, offset: ir.Value, row: ir.Value) -> Lanes:
        if op == "right":
            return self.m.load(
                self._pointer(self.frame[SLOT.RIGHT], self.builder.mul(offset, INT64(self.m.count)))
            )
        if op == "left":
            pointer = self._pointer(self._read(self.left, row), offset)
        else:
            pointer = self._pointer(self.frame[SLOT.CONSTANTS], offset)
        return self.m.spread(self._fixed(pointer))

    def _linear(self, count: ir.Value, stride: ir.Value, offset: ir.Value) -> ir.Value:
        return self.builder.add(self.builder.mul(count, stride), offset)

    def _pointer(self, address: ir.Value, position: ir.Value, element: ir.Type | None = None) -> ir.Value:
        return self.builder.gep(
            self.builder.inttoptr(address, (element or self.m.scalar).as_pointer()), [position]
        )

    def _read(self, address: ir.Value, position: ir.Value) -> ir.Value:
        return self._fixed(self._pointer(address, position, INT64))

    def _fixed(self, pointer: ir.Value) -> ir.Value:
        """A load that no store in the tile changes, which LLVM may therefore lift out of loops."""
        value = self.builder.load(pointer)
        value.set_metadata("invariant.load", self.builder.module.add_metadata([]))
        return value


def _interpret(emit: Emitter) -> None:
    build, m = emit.builder, emit.m
    counter, column, width = (alloca_once_value(build, INT64(0)) for _ in range(3))
    fetch, stop = build.append_basic_block(), build.append_basic_block()
    build.branch(fetch)
    build.position_at_end(fetch)
    at = build.load(counter)
    opcode, target, *operands = (emit.field(at, number) for number in range(5))
    build.store(build.add(at, INT64(1)), counter)
    cases = build.switch(opcode, stop)
    for op, code in list(OPCODES.items())[1:]:
        cases.add_case(code, block := build.append_basic_block(op))
        build.position_at_end(block)
        if op == "loop":
            build.store(operands[0], width)
        elif op == "next":
            following = build.add(build.load(column), INT64(1))
            again = build.icmp_signed("<", following, build.load(width))
            build.store(build.select(again, following, INT64(0)), column)
            build.store(build.select(again, operands[0], build.load(counter)), counter)
        elif op in BLOCKED:
            emit.blocked(op, at)
        else:
            with for_range(build, INT64(TILE_ROWS)) as row:
                args = [m.load(emit.register(number, row.index)) for number in operands[: ARITIES.get(op, 0)]]
                if value := emit.one_row(op, operands[0], operands[1], args, row.index, build.load(column)):
                    m.store(value, emit.register(target, row.index))
        build.branch(fetch)
    build.position_at_end(stop)


def _fuse(emit: Emitter, shape: tuple[Instruction, ...]) -> None:
    for is_blocked, group in groupby(range(len(shape) - 1), lambda at: shape[at][0] in BLOCKED):
        stretch = list(group)
        if is_blocked:
            for at in stretch:
                emit.blocked(shape[at][0], INT64(at))
        else:
            with for_range(emit.builder, INT64(TILE_ROWS)) as row:
                _fuse_row(emit, shape, stretch, row.index)


def _fuse_row(emit: Emitter, shape: tuple[Instruction, ...], stretch: list[int], row: ir.Value) -> None:
    """Registers become variables. Only those that cross the stretch's ends go through memory."""
    m, variables = emit.m, dict[int, ir.Value]()

    def read(number: int) -> Lanes:
        return m.load(variables[number] if number in variables else emit.register(INT64(number), row))

    remaining = iter(stretch)

    def run(column: ir.Value) -> None:
        for at in remaining:
            op, target, *operands = shape[at]
            if op == "next":
                return
            if op == "loop":
                with for_range(emit.builder, emit.field(INT64(at), 2)) as loop:
                    run(loop.index)
                continue
            args = [read(number) for number in operands[: ARITIES.get(op, 0)]]
            if value := emit.one_row(op, emit.field(INT64(at), 2), INT64(operands[1]), args, row, column):
                m.store(value, variables.setdefault(target, m.variable()))

    run(INT64(0))
    later = shape[stretch[-1] + 1 :]
    needed = {number for op, _, *operands in later for number in operands[: ARITIES.get(op, 0)]}
    needed |= {target for op, target, *_ in later if op == "mend"}
    for number in sorted(variables.keys() & needed - set(range(OPERAND_REGISTERS))):
        m.store(read(number), emit.register(INT64(number), row))


@cache
def tile_function(shape: tuple[Instruction, ...] | None, dtype: np.dtype[Any]) -> Any:
    """Fused code for a shape, or the interpreter for None."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> ir.Value:
        emit = Emitter(builder, dtype, args[0])
        _interpret(emit) if shape is None else _fuse(emit, shape)
        return builder.zext(builder.not_(builder.load(emit.finite)), INT64)

    body = intrinsic(lambda context, frame: (int64(int64), generate))

    def tile(frame: int) -> int:
        return body(frame)

    # The name is the symbol's and part of the cache's key, so it holds all that `generate` is given.
    tile.__name__ = "interpreter" if shape is None else "fused"
    tile.__qualname__ = f"tile_{sha256(repr((shape, dtype, tile_columns(dtype))).encode()).hexdigest()[:32]}"
    return callback(tile, int64(int64))
