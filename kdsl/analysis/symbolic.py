"""The bridge to sympy. Its symbols are numbered stand-ins for terms, so no user's name reaches it."""

import math
from collections.abc import Mapping
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any

import sympy

from kdsl.language.terms import Term, const, make


def _indicator(relation: Any) -> Any:
    return lambda a, b: sympy.Piecewise((1, relation(a, b)), (0, True))


class _Namespace(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        return getattr(sympy, name)


# What a primitive's formula takes in place of NumPy. A function that sympy names alike needs no entry.
SYMPY = _Namespace(
    power=sympy.Pow,
    abs=sympy.Abs,
    arccos=sympy.acos,
    log1p=lambda a: sympy.log(1 + a),
    less=_indicator(sympy.Lt),
    less_equal=_indicator(sympy.Le),
    equal=_indicator(sympy.Eq),
    not_equal=_indicator(sympy.Ne),
    minimum=lambda a, b: sympy.Piecewise((a, a <= b), (b, True)),
    maximum=lambda a, b: sympy.Piecewise((b, a <= b), (a, True)),
    where=lambda condition, a, b: sympy.Piecewise((a, sympy.Ne(condition, 0)), (b, True)),
    nan=sympy.Symbol("undefined", real=True),
)

OPS = {
    sympy.Add: "add",
    sympy.Mul: "mul",
    sympy.Pow: "pow",
    sympy.Abs: "abs",
    sympy.Lt: "lt",
    sympy.Le: "le",
    sympy.Gt: "gt",
    sympy.Ge: "ge",
    sympy.Eq: "eq",
    sympy.Ne: "ne",
}


def symbol(number: int) -> Any:
    return sympy.Symbol(f"s{number}", real=True)


def from_sympy(expression: Any, meanings: Mapping[Any, Term]) -> Term:
    """`meanings` gives the term of each symbol, and of any larger part that is to be reused."""
    if expression in meanings:
        return meanings[expression]
    if expression.is_number:
        if math.isinf(value := float(expression)):
            raise OverflowError
        return const(value)
    convert = partial(from_sympy, meanings=meanings)
    if expression.is_Piecewise:
        (chosen, condition), (other, _) = expression.args
        tested = condition.lhs if isinstance(condition, sympy.Ne) and condition.rhs == 0 else condition
        return make("where", convert(tested), convert(chosen), convert(other))
    args = [convert(arg) for arg in expression.args]
    if expression.func is sympy.sign:
        return make("sub", make("gt", args[0], const(0)), make("lt", args[0], const(0)))
    op = OPS.get(expression.func, expression.func.__name__)
    return make(op, *args) if len(args) == 1 else reduce(partial(make, op), args)
