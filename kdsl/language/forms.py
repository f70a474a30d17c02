"""The built-in functions, and the other forms that have type rules of their own."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from sys import maxsize

from kdsl.language.errors import KdslError
from kdsl.language.levels import days_of
from kdsl.language.primitives import PRIMITIVES
from kdsl.language.scales import MAPS, Scales
from kdsl.language.syntax import Selector, Slice
from kdsl.language.terms import LEFT, RIGHT, Term, X, Z, const, make, substitute, swap


def as_vector(term: Term) -> Term:
    return make("concat", term)


def mapped(kernel: Term, row_map: Term) -> Term:
    """`kernel on row_map`."""
    if row_map.rows != LEFT:
        fault = (
            "must not mention `z`, which is mapped in the same way"
            if row_map.rows & RIGHT
            else "must mention `x`"
        )
        raise KdslError(f"the map after `on` {fault}")
    row = as_vector(row_map)
    return substitute(kernel, {X: row, Z: swap(row)})


def selected(base: Term, selectors: tuple[Selector, ...]) -> Term:
    if not base.is_vector:
        raise KdslError("only a vector has columns, and this is a scalar")
    if any(isinstance(selector, Slice) and selector.step == 0 for selector in selectors):
        raise KdslError("a slice's step cannot be zero")
    if len(selectors) == 1 and not isinstance(selectors[0], Slice):
        return make("pick", base, value=selectors[0])
    return make("select", base, value=selectors)


def _normalize(kernel: Term) -> Term:
    """Written as `f(x) * k * f(z)`: the two factors are row maps, and the proof rules know the form."""
    factor = make("div", const(1), make("sqrt", substitute(kernel, {Z: X})))
    return make("mul", kernel, make("mul", factor, swap(factor)))


def _interp(value: Term, knots: Term, images: Term) -> Term:
    tables = knots, images
    if not all(table.op == "const" and table.is_vector for table in tables) or len(knots.value) != len(
        images.value
    ):
        raise KdslError("`interp(v, knots, values)` takes two vectors of numbers, of one length, after `v`")
    if any(a >= b for a, b in pairwise(knots.value)):
        raise KdslError("the knots of `interp` must increase")
    return make("interp", value, knots, images)


def _esym(values: Term, order: Term) -> Term:
    if order.is_vector or order.rows:
        raise KdslError("the order of `esym` is one number that does not depend on the rows")
    return make("esym", as_vector(values), order)


def _project(values: Term, *rows: Term) -> Term:
    return make("concat", *(make("sum", as_vector(make("mul", values, row))) for row in rows))


def _date(text: Term) -> Term:
    try:
        return const(days_of(text.value if text.op == "level" else ""))
    except (ValueError, OverflowError):
        raise KdslError('`date` takes a date such as "2024-01-31" or "2024-01-31 14:30", in quotes') from None


def _fitted(name: str, values: Term) -> Term:
    if values.rows not in (LEFT, RIGHT):
        raise KdslError(f"`{name}` is fitted to rows, so it takes a value of `x` alone, or of `z` alone")
    return Term("fitted", (as_vector(values) if name == "onehot" else values,), Scales(name))


def _of_vector(op: str, values: Term) -> Term:
    return make(op, as_vector(values))


def _folded(op: str, *args: Term) -> Term:
    return reduce(partial(make, op), args)


def _exactly(count: int) -> range:
    return range(count, count + 1)


# Each name's numbers of arguments, and how to build its term.
FORMS: dict[str, tuple[range, Callable[..., Term]]] = {
    **{
        name: (_exactly(item.arity), partial(make, name))
        for name, item in PRIMITIVES.items()
        if not item.symbol
    },
    **{name: (_exactly(1), partial(_of_vector, name)) for name in ("sum", "prod", "width")},
    **{name: (range(2, maxsize), partial(_folded, name)) for name in ("min", "max")},
    **{name: (_exactly(1), partial(_fitted, name)) for name in MAPS},
    "date": (_exactly(1), _date),
    "esym": (_exactly(2), _esym),
    "interp": (_exactly(3), _interp),
    "project": (range(2, maxsize), _project),
    "swap": (_exactly(1), swap),
    "normalize": (_exactly(1), _normalize),
}
