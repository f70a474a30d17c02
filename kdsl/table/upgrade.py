"""Kernels written for a complete matrix of numbers, as all of format 1 are, made to take the table itself."""

from dataclasses import replace

import numpy as np

from kdsl.language.binding import Binder
from kdsl.language.expansion import expand
from kdsl.language.levels import level_value
from kdsl.language.program import Program
from kdsl.language.programs import for_columns, without_names
from kdsl.language.syntax import Name, call, operation
from kdsl.language.terms import Term, postorder
from kdsl.table.table import Table
from kdsl.table.usage import columns_of, computed_columns, has_words

KNOW_TYPES = frozenset({"fitted", "weights", "level", "missing"})
MOST_CODES = 40  # the commonest levels, to which a format 1 search cut a longer list


def with_codes_restored(program: Program, table: Table) -> Program:
    """`on codes(x)` if it compares levels with their codes, as in `x.colour == [0, 1]`."""
    if not (table.layout.fields and _is_plain(program)):
        return program
    binder = Binder(program.inputs or columns_of(table))
    parts = postorder([binder.bind(expand(program))])
    return _on(program, "codes") if any(_compares_codes(part, binder, table) for part in parts) else program


def completed(program: Program, table: Table) -> Program:
    """Also `on codes(x)` if it computes with words, and else `on filled(x)` if it computes with gaps."""
    program, gappy = with_codes_restored(program, table), table.gappy_columns().tolist()
    if not (table.layout.fields or gappy) or not _is_plain(program):
        return program
    if table.is_sparse:
        zeroed = call("where", call("missing", Name("x")), 0, Name("x"))
        return replace(program, body=operation("on", program.body, zeroed))
    binder = Binder(program.inputs or columns_of(table))
    computed = computed_columns([binder.bind(expand(program))], binder)
    levels = {
        at: f for at, f in table.layout.fields.items() if at in computed and f.kind in ("levels", "text")
    }
    if any(at in gappy or has_words(field) for at, field in levels.items()):
        return _on(program, "codes")
    return _on(program, "filled") if computed.intersection(gappy) else program


def for_table(program: Program, table: Table, by_position: bool = False, scale: bool = False) -> Program:
    """A user's program for the columns of a file or frame. `scale` puts it `on standard(x)`."""
    names = table.layout.names
    if table.is_sparse:
        return without_names(program, table.layout.width, names) if names else program
    program = for_columns(program, columns_of(table), by_position)
    return completed(_on(program, "standard") if scale else program, table)


def _on(program: Program, name: str) -> Program:
    return replace(program, body=operation("on", program.body, call(name, Name("x"))))


def _is_plain(program: Program) -> bool:
    return all(term.op not in KNOW_TYPES for term in postorder([expand(program)]))


def _compares_codes(term: Term, binder: Binder, table: Table) -> bool:
    if term.op not in ("eq", "ne") or term.args[1].op != "const" or len(binder.origins(term.args[0])) != 1:
        return False
    (column,), numbers = binder.origins(term.args[0]), np.ravel(term.args[1].value)
    field = table.layout.field(column)
    if field.kind == "number" or (numbers < 0).any() or (numbers % 1).any():
        return False
    own = np.array([*map(level_value, field.levels)]) if field.levels else table.column(column)
    is_list = len(numbers) == MOST_CODES or (len(numbers) > 1 and (numbers == np.arange(len(numbers))).all())
    has_no_numbers = field.kind in ("levels", "text") and bool(((own > 0) & (own < 1)).all())
    return (is_list or has_no_numbers) and not np.isin(numbers, own).all()
