"""Why a pair's value is not finite."""

from collections.abc import Mapping

import numpy as np

from kdsl.language.errors import KdslError
from kdsl.language.evaluation import Array, evaluate
from kdsl.language.notation import quoted
from kdsl.language.quoting import quote
from kdsl.language.tables import Columns
from kdsl.language.terms import LEFT, RIGHT, Term


class NotFinite(KdslError):
    """A kernel value that is NaN or infinite."""


def diagnose(root: Term, known: Mapping[Term, Array], left: int, right: int, columns: Columns) -> NotFinite:
    """Follows the bad value down to the operation that first produced it."""
    values = evaluate([root], known)
    if np.isfinite(values[root]).all():
        return NotFinite(f"`{quote(root)}` overflows the number type for rows {left} and {right}")
    term, at = root, 0

    def element(part: Term) -> float:
        return float(values[part][at if part.is_vector and term.is_vector else 0])

    while not (term.op == "require" and not element(term.args[0]) and np.isfinite(element(term.args[1]))):
        args = (term.args[1 if element(term.args[0]) else 2],) if term.op == "where" else term.args
        if term.op in ("pick", "select"):
            term, at = args[0], int(np.ravel(term.value)[at])
            continue
        elementwise = term.is_vector and term.op != "concat"
        bad = [arg for arg in args if not np.isfinite(element(arg) if elementwise else values[arg]).all()]
        if not bad:
            break
        term, at = (
            bad[0],
            at if elementwise and bad[0].is_vector else int(np.argmin(np.isfinite(values[bad[0]]))),
        )

    rows = {LEFT: f"row {left} of the first input", RIGHT: f"row {right} of the second input"}
    place = f" for {rows.get(term.rows, f'rows {left} and {right}')}" if term.rows else ""
    if term.op in ("x", "z"):
        row, column = left if term.op == "x" else right, quoted(columns.names[at]) if columns.names else at
        remedy = "`standard`, `rank` and `filled` take gaps, and `missing` tests for them"
        return NotFinite(f"the input contains NaN, in row {row} and column {column}; {remedy}")
    if term.op == "require":
        return NotFinite(f"the kernel requires `{quote(term.args[0])}`, which fails{place}")
    if np.isnan(element(term)):
        fault = "is undefined (NaN)"
    elif term.op in ("log", "log1p") or (term.op in ("div", "pow") and 0 in map(element, term.args)):
        fault = "is infinite"
    else:
        fault = "overflows"
    shown = " and ".join(f"{element(arg):.6g}" for arg in term.args if term.is_vector or not arg.is_vector)
    return NotFinite(
        f"`{quote(term)}` {fault}{place}" + (f", where it is applied to {shown}" if shown else "")
    )
