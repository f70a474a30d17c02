"""The operations that everything else is defined from, one record each.

A formula takes a namespace `m` with NumPy's function names. Given NumPy it computes values, given sympy's
stand-in it builds a symbolic form, and given the compiler's it emits vector instructions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, pi
from typing import Any, Literal


@dataclass(frozen=True)
class Primitive:
    """An operation that works element by element; scalars stretch to the width of vectors."""

    name: str
    arity: int
    formula: Callable[..., Any]
    symbol: str | None = None
    commutative: bool = False
    parity: Literal["even", "odd"] | None = None
    # The class of kernels that it maps into itself: positive semi-definite ones, or distances.
    keeps: Literal["psd", "cnd"] | None = None
    # Of a function of one argument: where it is defined if not everywhere, and the values that it takes.
    domain: tuple[float, float] | None = None
    image: tuple[float, float] = (-inf, inf)
    monotone: bool = False


PRIMITIVES = {
    primitive.name: primitive
    for primitive in [
        Primitive("add", 2, lambda m, a, b: a + b, "+", commutative=True),
        Primitive("sub", 2, lambda m, a, b: a - b, "-"),
        Primitive("mul", 2, lambda m, a, b: a * b, "*", commutative=True),
        Primitive("div", 2, lambda m, a, b: a / b, "/"),
        Primitive("pow", 2, lambda m, a, b: m.power(a, b), "^"),
        Primitive("neg", 1, lambda m, a: -a, "-", parity="odd"),
        Primitive("lt", 2, lambda m, a, b: m.less(a, b), "<"),
        Primitive("le", 2, lambda m, a, b: m.less_equal(a, b), "<="),
        Primitive("gt", 2, lambda m, a, b: m.less(b, a), ">"),
        Primitive("ge", 2, lambda m, a, b: m.less_equal(b, a), ">="),
        Primitive("eq", 2, lambda m, a, b: m.equal(a, b), "==", commutative=True),
        Primitive("ne", 2, lambda m, a, b: m.not_equal(a, b), "!=", commutative=True),
        Primitive("missing", 1, lambda m, a: m.not_equal(a, a)),
        Primitive("exp", 1, lambda m, a: m.exp(a), keeps="psd", monotone=True),
        Primitive("log", 1, lambda m, a: m.log(a), domain=(0, inf), monotone=True),
        Primitive("log1p", 1, lambda m, a: m.log1p(a), keeps="cnd", domain=(-1, inf), monotone=True),
        Primitive("sqrt", 1, lambda m, a: m.sqrt(a), keeps="cnd", domain=(0, inf), monotone=True),
        Primitive("abs", 1, lambda m, a: m.abs(a), parity="even", image=(0, inf)),
        Primitive("sin", 1, lambda m, a: m.sin(a), parity="odd", image=(-1, 1)),
        Primitive("cos", 1, lambda m, a: m.cos(a), parity="even", image=(-1, 1)),
        Primitive("acos", 1, lambda m, a: m.arccos(a), domain=(-1, 1), image=(0, pi)),
        Primitive("tanh", 1, lambda m, a: m.tanh(a), parity="odd", monotone=True),
        Primitive("min", 2, lambda m, a, b: m.minimum(a, b), commutative=True),
        Primitive("max", 2, lambda m, a, b: m.maximum(a, b), commutative=True),
        Primitive("where", 3, lambda m, condition, a, b: m.where(condition, a, b)),
        Primitive("require", 2, lambda m, condition, a: m.where(condition, a, m.nan)),
    ]
}

OPERATORS = {(item.symbol, item.arity): item.name for item in PRIMITIVES.values() if item.symbol}

# From a vector to a scalar. `esym` also takes the order of its elementary symmetric sum.
REDUCTIONS = ("sum", "prod", "esym")
