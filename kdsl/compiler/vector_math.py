"""The elementary functions on `Lanes`: a range reduction, then a polynomial, good to a few last places."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.polynomial import Chebyshev, Polynomial

from kdsl.compiler.internals import for_range
from kdsl.compiler.lanes import BIT, INT32, Lanes, VectorUnit

PI = Fraction("3.14159265358979323846264338327950288419716939937510")
LN2 = Fraction("0.69314718055994530941723212145817656807550013436026")
MAX_MULTIPLIED_POWER = 1024

# The n-th Taylor coefficient of a function, and the interval on which it is needed.
SERIES: dict[str, tuple[Callable[[int], float], float, float]] = {
    "expm1(t) / t": (lambda n: 1 / math.factorial(n + 1), -0.3467, 0.3467),
    "2 atanh(s) / s, t = s²": (lambda n: 2 / (2 * n + 1), 0, 0.0295),
    "sin(s) / s, t = s²": (lambda n: (-1) ** n / math.factorial(2 * n + 1), 0, 2.47),
    "asin(s) / s, t = s²": (lambda n: math.comb(2 * n, n) / 4**n / (2 * n + 1), 0, 0.25),
}


class VectorMath(VectorUnit):
    """The namespace that the primitives' formulas run in."""

    def __init__(self, builder: ir.IRBuilder, dtype: np.dtype[Any]) -> None:
        super().__init__(builder, dtype)
        self.format = np.finfo(dtype)
        self.bias = self.format.maxexp - 1
        # Adding this rounds to a whole number, which then stands in the low bits.
        self.rounder = 1.5 * 2.0**self.format.nmant

    def exp(self, a: Lanes) -> Lanes:
        normal = (self.bias - 3) * math.log(2)

        def parts(a: Lanes) -> tuple[ir.Value, Lanes]:
            whole, rest = self._split_exponent(a)
            return whole, self.fma(rest, self._series("expm1(t) / t", rest), 1)

        def in_range() -> Lanes:
            whole, near_one = parts(a)
            shifted = self.builder.shl(whole, self.integer(self.format.nmant))
            return self.from_bits(self.builder.add(self.bits(near_one), shifted))

        def anywhere() -> Lanes:
            """Two factors, since one power of two reaches neither the subnormal numbers nor infinity."""
            whole, near_one = parts(self.clip(a, -1.25 * normal, 1.25 * normal))
            half = self.builder.ashr(whole, self.integer(1))
            return near_one * self._two_to(half) * self._two_to(self.builder.sub(whole, half))

        return self.branch(self.all(self.test(self.abs(a), "<", normal)), in_range, anywhere)

    def tanh(self, a: Lanes) -> Lanes:
        whole, rest = self._split_exponent(self.clip(-2 * self.abs(a), -60, 0))
        scale = self._two_to(whole)
        expm1 = self.fma(scale, rest * self._series("expm1(t) / t", rest), scale - 1)
        return self.call("copysign", expm1 / (expm1 + 2), a)

    def log(self, a: Lanes) -> Lanes:
        build, digits = self.builder, self.format.nmant
        subnormal = self.test(a, "<", float(self.format.tiny))
        bits = self.bits(self.choose(subnormal, a * 2.0**digits, a))
        whole = build.ashr(build.sub(bits, self.bits(self.lanes(math.sqrt(0.5)))), self.integer(digits))
        near_one = self.from_bits(build.sub(bits, build.shl(whole, self.integer(digits))))
        exponent = self.from_bits(build.add(whole, self.bits(self.lanes(self.rounder)))) - self.rounder
        exponent = self.choose(subnormal, exponent - digits, exponent)
        s = (near_one - 1) / (near_one + 1)
        result = self.fma(exponent, math.log(2), s * self._series("2 atanh(s) / s, t = s²", s * s))
        result = self.choose(self.test(a, "<", math.inf), result, a)
        return self.choose(
            self.test(a, "<=", 0), self.choose(self.test(a, "==", 0), -math.inf, self.nan), result
        )

    def log1p(self, a: Lanes) -> Lanes:
        rounded = a + 1
        lost = (a - (rounded - 1)) / rounded
        return self.log(rounded) + self.choose(self.test(lost, "==", lost), lost, 0)

    def sin(self, a: Lanes) -> Lanes:
        return self._wave(a, "sin", 0)

    def cos(self, a: Lanes) -> Lanes:
        return self.choose(self.test(a, "==", 0), 1, self._wave(a, "cos", 0.5))

    def arccos(self, a: Lanes) -> Lanes:
        central = self.test(self.abs(a), "<=", 0.5)
        squared = self.choose(central, a * a, (1 - self.abs(a)) * 0.5)
        angle = self.choose(central, a, self.sqrt(squared)) * self._series("asin(s) / s, t = s²", squared)
        outer = self.choose(self.test(a, "<", 0), math.pi - 2 * angle, 2 * angle)
        return self.choose(central, math.pi / 2 - angle, outer)

    def power(self, a: Lanes, b: Lanes) -> Lanes:
        """The exponent is a run-time value, so one code serves every degree."""
        first = self.builder.extract_element(b.value, INT32(0))
        whole = (self.clip(self.spread(first), 0, MAX_MULTIPLIED_POWER) + self.rounder) - self.rounder
        return self.branch(
            self.all(self.test(b, "==", whole)),
            lambda: self._whole_power(a, self.builder.fptoui(first, INT32)),
            lambda: self._real_power(a, b),
        )

    def _whole_power(self, base: Lanes, degree: ir.Value) -> Lanes:
        build, result = self.builder, self.variable()
        self.store(self.choose(build.icmp_signed("==", degree, INT32(0)), 1, base), result)
        below_top = build.sub(INT32(31), build.ctlz(degree, BIT(0)))
        with for_range(build, below_top) as loop:
            self.store(self.load(result) * self.load(result), result)
            bit = build.lshr(degree, build.sub(build.sub(below_top, loop.index), INT32(1)))
            with build.if_then(build.trunc(bit, BIT)):
                self.store(self.load(result) * base, result)
        return self.load(result)

    def _real_power(self, a: Lanes, b: Lanes) -> Lanes:
        size = self.choose(self.test(self.abs(a), "==", 1), 1, self.exp(b * self.log(self.abs(a))))
        signed = self.choose(self._is_whole(b * 0.5), size, -size)
        of_negative = self.choose(
            self._is_whole(b), signed, self.choose(self.test(a, "==", -math.inf), size, self.nan)
        )
        return self.choose(self.test(b, "==", 0), 1, self.choose(self.test(a, "<", 0), of_negative, size))

    def _is_whole(self, a: Lanes) -> ir.Value:
        return self.test(a, "==", self.call("floor", a))

    def _wave(self, a: Lanes, name: str, shift: float) -> Lanes:
        """The sine of `a + shift * pi`. Past the reach of the reduction, the C library takes over."""
        spare = self.format.nmant * 4 // 9

        def reduced() -> Lanes:
            rounded = self.fma(a, 1 / math.pi, shift) + self.rounder
            rest = self._less_multiple(
                a, rounded - self.rounder - shift, _parts(PI, 3, self.format.nmant - spare)
            )
            sine = self.clip(rest * self._series("sin(s) / s, t = s²", rest * rest), -1, 1)
            sign = self.builder.shl(self.bits(rounded), self.integer(self.format.bits - 1))
            return self.from_bits(self.builder.xor(self.bits(sine), sign))

        return self.branch(
            self.all(self.test(self.abs(a), "<", 2.0**spare)), reduced, lambda: self.call(name, a)
        )

    def _split_exponent(self, a: Lanes) -> tuple[ir.Value, Lanes]:
        """`a` as `whole * log(2) + rest`."""
        rounded = self.fma(a, 1 / math.log(2), self.rounder)
        rest = self._less_multiple(
            a, rounded - self.rounder, _parts(LN2, 2, self.format.nmant - self.format.nexp)
        )
        return self.builder.sub(self.bits(rounded), self.bits(self.lanes(self.rounder))), rest

    def _less_multiple(self, a: Lanes, count: Lanes, parts: Iterator[float]) -> Lanes:
        for part in parts:
            a = self.fma(count, -part, a)
        return a

    def _two_to(self, whole: ir.Value) -> Lanes:
        biased = self.builder.add(whole, self.integer(self.bias))
        return self.from_bits(self.builder.shl(biased, self.integer(self.format.nmant)))

    def _series(self, name: str, t: Lanes) -> Lanes:
        *lower, top = _coefficients(name, float(self.format.eps) / 2)
        total = self.lanes(top)
        for coefficient in reversed(lower):
            total = self.fma(total, t, coefficient)
        return total


def _parts(constant: Fraction, count: int, bits: int) -> Iterator[float]:
    """Floats that add up to the constant. All but the last are short, so that their multiples are exact."""
    for _ in range(count - 1):
        mantissa, exponent = math.frexp(constant)
        part = math.ldexp(round(mantissa * 2**bits), exponent - bits)
        constant -= Fraction(part)
        yield part
    yield float(constant)


@cache
def _coefficients(name: str, tolerance: float) -> list[float]:
    """Chebyshev economisation: fold the top term into the others for as long as the error allows."""
    taylor, low, high = SERIES[name]
    terms = np.array([taylor(n) for n in range(40) if abs(taylor(n)) * high**n > tolerance / 16])
    while True:
        ripple = Chebyshev.basis(len(terms) - 1, [low, high]).convert(kind=Polynomial).coef
        if abs(terms[-1] / ripple[-1]) > tolerance / 2:
            return list(terms)
        terms = (terms - ripple * terms[-1] / ripple[-1])[:-1]
