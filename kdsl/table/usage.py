"""What a kernel does with a table's columns, and whether their types allow it."""

from collections.abc import Sequence
from functools import lru_cache

from kdsl.language.binding import GAP_AS_LEVEL, Binder
from kdsl.language.errors import KdslError
from kdsl.language.levels import date_text, level_value, number_level
from kdsl.language.notation import quoted
from kdsl.language.program import Program
from kdsl.language.tables import Columns, column_of
from kdsl.language.terms import Term, postorder
from kdsl.table.spelling import shown
from kdsl.table.table import Field, Layout, Table

NOT_COMPUTING = frozenset({"pick", "select", "concat", "eq", "ne", "missing", "place"})


def columns_of(table: Table) -> Columns:
    """The lazy names of a wide sparse file are left out."""
    names = table.layout.names
    return Columns(table.layout.width, names if isinstance(names, tuple) else None)


@lru_cache(maxsize=64)
def layout_of(program: Program) -> Layout | None:
    """The table that a program declares or was fitted to, as far as its text tells."""
    if not (inputs := program.inputs):
        return None
    words = {column_of(key): s.levels for (_, key), s in program.tables.scales.items() if s.levels}
    fields = {
        at: Field("levels", tuple(filter(None, words[column])))
        for at, column in enumerate(inputs.selectors if words else ())
        if column in words
    }
    return Layout(*inputs, {at: field for at, field in fields.items() if has_words(field)})


def cell_text(value: float, field: Field) -> str:
    if value != value:
        return "gap"
    if field.kind == "date":
        return date_text(value)
    spelt = next((level for level in field.levels if level_value(level) == value), None)
    return f"{value:g}" if spelt is None else quoted(spelt)


def has_words(field: Field) -> bool:
    def is_word(level: str) -> bool:
        return 0 < (value := level_value(level)) < 1 and number_level(value) != level

    return field.kind == "text" or any(map(is_word, field.levels))


def computed_columns(terms: Sequence[Term], binder: Binder, unfilled: bool = False) -> set[int]:
    """Those whose cells bound terms take as numbers, and do not only compare or test for gaps.

    With `unfilled`, only where they do so without filling the gaps first.
    """

    def takes_gaps(term: Term) -> bool:
        is_filling = term.op == "where" and term.args[0] is Term("missing", term.args[2:])
        return is_filling and (unfilled or term.args[1] is GAP_AS_LEVEL)

    operands = {*terms}
    for term in postorder(terms):
        if term.op not in NOT_COMPUTING and not takes_gaps(term):
            operands.update(term.args)
    return {at for term in operands for at in binder.origins(term)} - {-1}


def compared_columns(terms: Sequence[Term], binder: Binder) -> set[int]:
    """Those whose cells bound terms test for equality, as they are or after arithmetic."""
    sides = {arg for term in postorder(terms) if term.op in ("eq", "ne", "place") for arg in term.args}
    parts = postorder(sides, lambda part: not binder.origins(part))
    return {at for term in parts for at in binder.origins(term)} - {-1}


def require_exact(layout: Layout, columns: set[int]) -> None:
    for at in sorted(columns & layout.fields.keys()):
        if layout.fields[at].is_rounded:
            raise KdslError(
                f"the column {shown(layout.name(at))} has whole numbers too long for float64 to tell apart; "
                "to compare them, make it categorical, or put a letter before each"
            )


def require_numbers(layout: Layout, columns: set[int]) -> None:
    for at in sorted(columns & layout.fields.keys()):
        if has_words(field := layout.fields[at]):
            raise KdslError(
                field.fault
                or f"the column {shown(layout.name(at))} is not numeric; put the kernel `on standard(x)`, "
                "compare the column with `==`, `equal()` or `overlap()`, or leave it out with `on`"
            )
