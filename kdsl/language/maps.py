"""Giving each fitted map in a term its scales."""

from collections.abc import Callable, Sequence

from kdsl.language.binding import Binder
from kdsl.language.errors import KdslError
from kdsl.language.program import Program
from kdsl.language.quoting import as_syntax
from kdsl.language.scales import Scale, Scales
from kdsl.language.syntax import index
from kdsl.language.tables import MAX_FITTED_COLUMNS, column_text
from kdsl.language.terms import LEFT, Term, postorder, rebuilt, swap

MAX_ARGUMENT_NODES = 10_000

# From a map's name, its argument, and the text of each element of that, to their scales.
Provider = Callable[[str, Term, list[str]], Sequence[Scale | None]]


def open_parts(term: Term) -> list[Term]:
    """The maps and weights that are not fitted yet."""
    parts = postorder([term])
    return [part for part in parts if part.op == "weights" or (part.op == "fitted" and not part.value.items)]


def with_tables(term: Term, program: Program) -> Term:
    """A map stays open unless the program's tables have a line for each of its elements."""
    scales, inputs = program.tables.scales, program.inputs
    if not (scales and inputs):
        return term
    return with_scales(term, Binder(inputs), lambda name, _, keys: [scales.get((name, key)) for key in keys])


def with_scales(root: Term, binder: Binder, provide: Provider) -> Term:
    """Inner maps come first, so that an outer one is fitted to their results."""
    done: dict[Term, Term] = {}
    found: dict[Term, Scales] = {}
    for term in postorder([root]):
        done[term] = part = rebuilt(term, [done[arg] for arg in term.args])
        if part.op == "fitted":
            left = part if part.rows == LEFT else swap(part)
            if left not in found:
                name, (argument,) = part.value.name, left.args
                if binder.width(argument) > MAX_FITTED_COLUMNS:
                    raise KdslError(f"`{name}` takes at most {MAX_FITTED_COLUMNS:,} columns")
                scales = provide(name, argument, _keys(argument, binder))
                complete = tuple(scale for scale in scales if scale is not None)
                found[left] = Scales(name, complete if len(complete) == len(scales) else None)
            done[term] = Term("fitted", part.args, found[left])
    return done[root]


def _keys(values: Term, binder: Binder) -> list[str]:
    """A column is known by its name, however it was reached, and anything else by its expression."""
    if values.op == "concat":
        return [key for part in values.args for key in _keys(part, binder)]
    origins, selectors = binder.origins(binder.members(values)), binder.columns.selectors
    if origins and min(origins) >= 0 and not any(part.op == "fitted" for part in postorder([values])):
        return [column_text(selectors[at]) for at in origins]
    node, width = as_syntax(values), binder.width(values)
    if node.size * width > MAX_ARGUMENT_NODES * 100 or node.size > MAX_ARGUMENT_NODES:
        raise KdslError("the argument of a fitted map is too long; apply the map to fewer or simpler values")
    return [str(index(node, at)) for at in range(width)] if width > 1 else [str(node)]
