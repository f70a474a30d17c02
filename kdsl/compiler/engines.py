"""The engine for a program and its tables. Plans and engines are kept for later calls."""

from functools import lru_cache
from typing import Any

from kdsl.analysis.symmetry import provably_symmetric
from kdsl.compiler.engine import Engine
from kdsl.compiler.params import discrete_params
from kdsl.compiler.plan import Plan
from kdsl.compiler.sparse_engine import SparseEngine, is_wide_sparse
from kdsl.language.binding import Binder
from kdsl.language.errors import KdslError
from kdsl.language.expansion import expand
from kdsl.language.maps import open_parts
from kdsl.language.program import Program
from kdsl.language.quoting import quote
from kdsl.language.tables import Columns
from kdsl.language.terms import Term, make, with_values
from kdsl.table.reading import as_table
from kdsl.table.table import Table
from kdsl.table.usage import columns_of, layout_of


def tables_for(program: Program, X: Any, Y: Any = None) -> tuple[Table, Table]:
    """Both with the same columns. Estimators pass training rows as `Y`, so it sets their order and types."""
    if Y is None or Y is X:
        return (table := as_table(X, layout_of(program))), table
    if hasattr(X, "columns") and not (hasattr(Y, "columns") or isinstance(Y, Table)):
        return tables_for(program, Y, X)[::-1]
    training = as_table(Y, layout_of(program))
    return as_table(X, training.layout), training


def engine_for(program: Program, *tables: Table, gradients: tuple[str, ...] = ()) -> Engine:
    kind = SparseEngine if any(is_wide_sparse(table.values) for table in tables) else Engine
    return _engine(kind, program, program.inputs or columns_of(tables[-1]), gradients)


@lru_cache(maxsize=64)
def _engine(kind: type[Engine], program: Program, columns: Columns, gradients: tuple[str, ...]) -> Engine:
    term, values = expand(program), program.values
    if discrete := discrete_params(term):
        term = with_values(term, {name: values[name] for name in discrete})
    plan, symmetric = _plan(term, columns, gradients)
    return kind(plan, values, symmetric)


@lru_cache(maxsize=64)
def _plan(term: Term, columns: Columns, gradients: tuple[str, ...]) -> tuple[Plan, bool]:
    for part in open_parts(term):
        raise KdslError(
            f"`{quote(part)}` gets its constants from training rows; call `kernel.fitted(X)` first, or use "
            "one of kdsl's own estimators, such as `KernelSVC`, which do so in `fit`"
        )
    binder = Binder(columns)
    terms = [binder.bind(term)]
    if gradients:
        from kdsl.analysis.derivatives import derivative

        slopes = (make("mul", Term("param", value=name), derivative(terms[0], name)) for name in gradients)
        terms += list(map(binder.bind, slopes))
    return Plan(terms, binder), provably_symmetric(term)
