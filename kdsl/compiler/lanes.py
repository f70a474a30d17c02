"""Explicit vector instructions for numba, whose own vectoriser gives up on `exp` and on register tiles.

A `Lanes` is one row of a tile: several machine vectors, which LLVM splits to suit the processor.
Arithmetic on it emits instructions. No fast-math flag is set, so NaN and infinity behave as in NumPy.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from kdsl.compiler.internals import alloca_once, get_or_insert_function, target_has

# Four rows of accumulators fill half the registers: 16 of 32 with AVX-512 or NEON, 8 of 16 with AVX2.
TILE_ROWS = 4
ROW_BYTES = 256 if target_has("avx512f") else 64

BIT, INT32, INT64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)


def tile_columns(dtype: np.dtype[Any]) -> int:
    return ROW_BYTES // dtype.itemsize


def _operator(instruction: str, reflected: bool = False) -> Callable[[Lanes, Lanes | float], Lanes]:
    def emit(self: Lanes, other: Lanes | float) -> Lanes:
        operands = self.value, self.unit.lanes(other).value
        return Lanes(self.unit, getattr(self.unit.builder, instruction)(*operands[:: -1 if reflected else 1]))

    return emit


class Lanes:
    def __init__(self, unit: VectorUnit, value: ir.Value) -> None:
        self.unit, self.value = unit, value

    __add__, __radd__ = _operator("fadd"), _operator("fadd", True)
    __sub__, __rsub__ = _operator("fsub"), _operator("fsub", True)
    __mul__, __rmul__ = _operator("fmul"), _operator("fmul", True)
    __truediv__, __rtruediv__ = _operator("fdiv"), _operator("fdiv", True)

    def __neg__(self) -> Lanes:
        return Lanes(self.unit, self.unit.builder.fneg(self.value))


class VectorUnit:
    """The operations that are a machine instruction or two, under NumPy's names."""

    nan = float("nan")

    def __init__(self, builder: ir.IRBuilder, dtype: np.dtype[Any]) -> None:
        self.builder, self.dtype, self.count = builder, dtype, tile_columns(dtype)
        self.scalar = ir.DoubleType() if dtype.itemsize == 8 else ir.FloatType()
        self.type = ir.VectorType(self.scalar, self.count)
        self.integers = ir.VectorType(ir.IntType(8 * dtype.itemsize), self.count)

    def lanes(self, value: Lanes | float) -> Lanes:
        return value if isinstance(value, Lanes) else self.spread(self.scalar(float(value)))

    def spread(self, scalar: ir.Value) -> Lanes:
        return Lanes(self, self._spread(scalar))

    def integer(self, value: int) -> ir.Value:
        return self._spread(self.integers.element(value))

    def _spread(self, scalar: ir.Value) -> ir.Value:
        first = self.builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, INT32(0))
        return self.builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(INT32, self.count), None))

    def load(self, pointer: ir.Value) -> Lanes:
        wide = self.builder.bitcast(pointer, self.type.as_pointer())
        return Lanes(self, self.builder.load(wide, align=self.dtype.itemsize))

    def store(self, lanes: Lanes, pointer: ir.Value) -> None:
        self.builder.store(
            lanes.value, self.builder.bitcast(pointer, self.type.as_pointer()), self.dtype.itemsize
        )

    def variable(self) -> ir.Value:
        """A place for `load` and `store` that LLVM keeps in registers."""
        return alloca_once(self.builder, self.type)

    def bits(self, lanes: Lanes) -> ir.Value:
        return self.builder.bitcast(lanes.value, self.integers)

    def from_bits(self, bits: ir.Value) -> Lanes:
        return Lanes(self, self.builder.bitcast(bits, self.type))

    def call(self, name: str, *args: Lanes | float) -> Lanes:
        full_name = f"llvm.{name}.v{self.count}f{8 * self.dtype.itemsize}"
        signature = ir.FunctionType(self.type, [self.type] * len(args))
        function = get_or_insert_function(self.builder.module, signature, full_name)
        return Lanes(self, self.builder.call(function, [self.lanes(arg).value for arg in args]))

    def test(self, a: Lanes | float, relation: str, b: Lanes | float) -> ir.Value:
        """A mask. As in NumPy, NaN is unequal to everything and otherwise fails every test."""
        compare = self.builder.fcmp_unordered if relation == "!=" else self.builder.fcmp_ordered
        return compare(relation, self.lanes(a).value, self.lanes(b).value)

    def all(self, mask: ir.Value) -> ir.Value:
        packed = ir.IntType(self.count)
        return self.builder.icmp_signed("==", self.builder.bitcast(mask, packed), packed(-1))

    def choose(self, mask: ir.Value, a: Lanes | float, b: Lanes | float) -> Lanes:
        return Lanes(self, self.builder.select(mask, self.lanes(a).value, self.lanes(b).value))

    def branch(self, condition: ir.Value, then: Callable[[], Lanes], otherwise: Callable[[], Lanes]) -> Lanes:
        result = self.variable()
        with self.builder.if_else(condition, likely=True) as blocks:
            for block, emit in zip(blocks, (then, otherwise), strict=True):
                with block:
                    self.store(emit(), result)
        return self.load(result)

    def clip(self, a: Lanes, low: float, high: float) -> Lanes:
        a = self.choose(self.test(low, ">", a), low, a)
        return self.choose(self.test(high, "<", a), high, a)

    def fma(self, a: Lanes | float, b: Lanes | float, c: Lanes | float) -> Lanes:
        return self.call("fmuladd", a, b, c)

    def abs(self, a: Lanes) -> Lanes:
        return self.call("fabs", a)

    def sqrt(self, a: Lanes) -> Lanes:
        return self.call("sqrt", a)

    def minimum(self, a: Lanes, b: Lanes) -> Lanes:
        return self.choose(self.test(a, "!=", a), a, self.choose(self.test(a, "<", b), a, b))

    def maximum(self, a: Lanes, b: Lanes) -> Lanes:
        return self.choose(self.test(a, "!=", a), a, self.choose(self.test(a, ">", b), a, b))

    def where(self, condition: Lanes, a: Lanes | float, b: Lanes | float) -> Lanes:
        return self.choose(self.test(condition, "!=", 0), a, b)

    def less(self, a: Lanes, b: Lanes) -> Lanes:
        return self.choose(self.test(a, "<", b), 1, 0)

    def less_equal(self, a: Lanes, b: Lanes) -> Lanes:
        return self.choose(self.test(a, "<=", b), 1, 0)

    def equal(self, a: Lanes, b: Lanes) -> Lanes:
        return self.choose(self.test(a, "==", b), 1, 0)

    def not_equal(self, a: Lanes, b: Lanes) -> Lanes:
        return self.choose(self.test(a, "!=", b), 1, 0)
