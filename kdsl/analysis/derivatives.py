"""Exact derivatives by a `param`: sympy derives each primitive's partials, and the chain rule joins them."""

import math
from functools import cache, reduce
from typing import Any

import sympy

from kdsl.analysis.canonical import ONE, ZERO, is_number
from kdsl.analysis.symbolic import SYMPY, from_sympy, symbol
from kdsl.language.errors import KdslError
from kdsl.language.primitives import PRIMITIVES
from kdsl.language.terms import Term, const, make, postorder

MAX_ORDER = 1_000
RESULT = symbol(-1)


def derivative(term: Term, name: str) -> Term:
    """Bound if the term is, as it must be if it has a fitted map.

    At a kink it takes one side's slope, or a value between the two.
    """
    slopes, may_overflow = dict[Term, Term](), set[Term]()
    for part in postorder([term]):
        inner = [slopes[arg] for arg in part.args]
        if all(slope is ZERO for slope in inner):
            slopes[part] = ONE if part.op == "param" and part.value == name else ZERO
            continue
        if part.op in PRIMITIVES:
            slopes[part] = _chained(part, inner, may_overflow)
        else:
            slopes[part] = _structural(part, inner)
        divides = part.op == "div" and part.args[1].rows
        if divides or part.op in ("exp", "log") or not may_overflow.isdisjoint(part.args):
            may_overflow.add(part)
    return _shaped(slopes[term], term)


@cache
def _partials(op: str) -> list[Any]:
    """By each argument, in terms of the primitive's own result where that saves work."""
    symbols = [symbol(at) for at in range(PRIMITIVES[op].arity)]
    formula = PRIMITIVES[op].formula(SYMPY, *symbols)
    return [sympy.powsimp(formula.diff(by)).xreplace({formula: RESULT}) for by in symbols]


def times_partial(term: Term, at: int, slope: Term) -> Term:
    """`slope` times a primitive's derivative by one of its arguments."""
    partial = _partials(term.op)[at]
    return ZERO if partial == 0 or slope is ZERO else _product(partial, slope, _meanings(term))


def _meanings(term: Term) -> dict[Any, Term]:
    return {RESULT: term, **{symbol(at): arg for at, arg in enumerate(term.args)}}


def _chained(term: Term, inner: list[Term], may_overflow: set[Term]) -> Term:
    meanings, parts = _meanings(term), []
    for at, (partial, slope) in enumerate(zip(_partials(term.op), inner, strict=True)):
        if slope is ZERO or partial == 0:
            continue
        part = _product(partial, slope, meanings)
        if term.args[at] in may_overflow and (term.op in ("exp", "tanh") or (term.op, at) == ("div", 1)):
            # These flatten out faster than an overflowing argument grows.
            part = make("where", from_sympy(partial, meanings), part, ZERO)
        parts.append(part)
    return reduce(plus, parts, ZERO)


def _product(partial: Any, slope: Term, meanings: dict[Any, Term]) -> Term:
    """`partial * slope`, in which a zero beats a factor that may be infinite."""
    if partial.is_Piecewise:
        choice = from_sympy(partial, meanings)
        if choice.op != "where":
            return _times(choice, slope)
        return make("where", choice.args[0], *(_times(side, slope) for side in choice.args[1:]))
    regular, singular = slope, []
    for factor in (from_sympy(factor, meanings) for factor in sympy.Mul.make_args(partial)):
        if factor not in meanings.values() and _has_pole(factor):
            singular.append(factor)
        else:
            regular = _times(factor, regular)
    product = reduce(_times, singular, regular)
    is_safe = is_number(regular) or not singular or meanings[RESULT].op in ("div", "log", "log1p")
    return product if is_safe else make("where", regular, product, ZERO)


def _has_pole(factor: Term) -> bool:
    if factor.op == "pow":
        return not (is_number(factor.args[1]) and factor.args[1].value >= 0)
    return factor.op == "log"


def _structural(term: Term, inner: list[Term]) -> Term:
    if term.op == "width" or (term.op == "esym" and inner[0] is ZERO):
        return ZERO
    values, slope = term.args[0], inner[0]
    match term.op:
        case "concat":
            return make("concat", *map(_shaped, inner, term.args))
        case "pick" | "select":
            return make(term.op, slope, value=term.value) if slope.is_vector else slope
        case "interp":
            return _times(slopes_between(values, term.args[1].value, term.args[2].value), slope)
        case "prod":
            return _of_product(values, slope)
        case "esym":
            return _of_esym(values, term.args[1], slope)
    return make("sum", _shaped(slope, values))


def _of_product(values: Term, slope: Term) -> Term:
    """With one zero among the factors only that one's slope counts, and with two none does."""
    nonzero = make("where", values, values, ONE)
    zeros = make("sum", make("eq", values, ZERO))
    of_lone_zero = make(
        "where", make("eq", zeros, ONE), make("sum", make("where", values, ZERO, slope)), ZERO
    )
    of_all = make("sum", make("div", slope, nonzero))
    return _times(make("prod", nonzero), make("where", zeros, of_lone_zero, of_all))


def _of_esym(values: Term, order: Term, slope: Term) -> Term:
    """Without element i, the sum of order k - 1 is that of (-v[i])^j * esym(v, k - 1 - j) over j."""
    if not is_number(order) or order.value > MAX_ORDER:
        raise KdslError(f"a gradient through `esym` needs its order as a plain number, up to {MAX_ORDER:,}")
    result, weighted = ZERO, _shaped(slope, values)
    for lower in reversed(range(int(order.value))):
        rest = make("esym", values, const(lower)) if lower else ONE
        result = plus(result, _times(rest, make("sum", weighted)))
        weighted = _times(make("neg", values), weighted)
    return result


def slopes_between(value: Term, knots: tuple[float, ...], images: tuple[float, ...]) -> Term:
    """The slope of a piecewise-linear map, as such a map that changes just below each knot."""
    slopes = [(images[at + 1] - images[at]) / (knots[at + 1] - knots[at]) for at in range(len(knots) - 1)]
    table: dict[float, float] = {}
    for knot, before, after in zip(knots, [0.0, *slopes], [*slopes, 0.0], strict=True):
        table.setdefault(knot - max(math.ulp(knot), 1e-200), before)
        table[knot] = after
    return make("interp", value, const(sorted(table)), const(table[knot] for knot in sorted(table)))


def _shaped(slope: Term, like: Term) -> Term:
    """A slope that is the same for every element, stretched to the vector's width."""
    if slope.is_vector or not like.is_vector:
        return slope
    while like.op in PRIMITIVES or like.op == "interp":
        like = next(arg for arg in like.args if arg.is_vector)
    return make("where", like, slope, slope)


def plus(a: Term, b: Term) -> Term:
    if a is ZERO or b is ZERO:
        return b if a is ZERO else a
    if a.op == b.op == "where" and a.args[0] is b.args[0] and a.args[2] is b.args[1] is ZERO:
        return make("where", a.args[0], a.args[1], b.args[2])
    return make("sub", a, b.args[0]) if b.op == "neg" else make("add", a, b)


def _times(a: Term, b: Term) -> Term:
    if a is ZERO or b is ZERO:
        return ZERO
    for one, other in ((b, a), (a, b)):
        if one is ONE:
            return other
        if one is const(-1):
            return other.args[0] if other.op == "neg" else make("neg", other)
        if one.op == "pow" and one.args[1] is const(-1):
            return make("div", other, one.args[0])
        if one.op == "pow" and one.args[1] is ONE:
            return _times(one.args[0], other)
    return make("mul", a, b)
