"""The kernels in a format 1 checkpoint of the default search, whose genomes were records and not programs."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from kdsl.compiler.kernel import Kernel
from kdsl.language.program import Program
from kdsl.language.programs import parse
from kdsl.language.syntax import Expression, Name, Number, Param, call, index, operation, rounded, vector
from kdsl.search.auto.genome import joined
from kdsl.table.table import Table

INHERITED = 3
VIEWS = {"scaled": "standard", "logs": "logscale", "ranks": "rank", "unit": "unit", "raw": "filled"}


def best_kernels(details: Iterable[str], table: Table) -> list[str]:
    """From the details of the scores, best first. Their columns go by position."""
    return list(islice(_kernels(details, table), INHERITED))


def _kernels(details: Iterable[str], table: Table) -> Iterator[str]:
    seen = set()
    for detail in details:
        with suppress(ValueError, TypeError, LookupError, ArithmeticError, RecursionError):
            terms, params = json.loads(detail)[0][0], list[Param]()
            if (outline := str([[factor[:3] for factor in factors] for _, factors in terms])) not in seen:
                products = (
                    [Number(float(size)), *(_factor(params, table, *f) for f in factors)]
                    for size, factors in terms
                )
                program = parse(str(Program(joined("+", (joined("*", p) for p in products)), tuple(params))))
                Kernel(program).fitted(table[:50])(table[:50])
                seen.add(outline)
                yield str(program)


def _factor(
    params: list[Param], table: Table, family: str, view: str, columns: list[int], gamma: float,
    weights: list[float], freedom: float, constants: list[float], text: str,
) -> Expression:  # fmt: skip
    rows: Any = index(Name("x"), *map(int, columns)) if columns else Name("x")
    if view != "raw" or len(table.gappy_columns()):
        rows = call(VIEWS[view], rows)
    if weights:
        params.append(Param(f"v{len(params) + 1}", tuple(map(float, weights))))
        rows = operation("*", Name(params[-1].name), rows)
    if family in ("above", "below"):
        return operation(
            "on", call("linear"), operation(">" if family == "above" else "<=", rows, constants[0])
        )
    if family == "spectral":
        rows = operation("/", rows, vector(constants))
    length = rounded(gamma**-0.5)
    arguments: dict[str, Any] = {
        **dict.fromkeys(("rbf", "laplace", "additive"), (gamma,)),
        "rq": (1, length),
        "matern": (1.5, length),
        "periodic": (vector(constants), length),
        "spectral": (1, gamma),
        "linear": (1, 1),
    }
    return operation("on", call(family, *arguments[family]), rows)
