"""What a program's `param`s are to scikit-learn."""

import math
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from kdsl.language.errors import KdslError, suggestion
from kdsl.language.expansion import expand
from kdsl.language.program import Program
from kdsl.language.syntax import Param
from kdsl.language.terms import BOTH, NEITHER, Term, postorder

DEFAULT_BOUNDS = (1e-5, 1e5)


def checked(program: Program, values: dict[str, Any]) -> dict[str, float]:
    """The new values, element by element."""
    params, result = program.params, {}
    for name, value in values.items():
        if name not in params:
            known = f"its parameters are {', '.join(params)}" if params else "declare it with `param`"
            raise KdslError(f"the kernel has no parameter `{name}`; {known}{suggestion(name, params)}")
        elements, is_vector = params[name].elements, isinstance(params[name].value, tuple)
        numbers = np.ravel(np.array(value, object)).tolist() if is_vector else [value]
        if len(numbers) != len(elements) or not all(
            isinstance(n, Real) and math.isfinite(n) for n in numbers
        ):
            wanted = f"{len(elements)} finite numbers" if is_vector else "a finite number"
            raise KdslError(f"`{name}` must be {wanted}, not {value!r:.200}")
        low, high = params[name].bounds or (-math.inf, math.inf)
        for element, number in zip(elements, numbers, strict=True):
            result[element] = min(max(float(number), low), high)
            if not math.isclose(result[element], number, rel_tol=1e-12):  # exp(log(bound)) may fall outside.
                raise KdslError(f"`{element}` = {number} lies outside its range [{low:g}, {high:g}]")
    return result


def tunable_ranges(program: Program) -> dict[str, tuple[float, float]]:
    """Of the positive, real `param`s, which a Gaussian process tunes on a log scale."""
    discrete = discrete_params(expand(program))
    return {
        name: bounds
        for name, param in program.params.items()
        if discrete.isdisjoint(param.elements) and (bounds := _tunable_range(param))
    }


def _tunable_range(param: Param) -> tuple[float, float] | None:
    least, most = min(param.elements.values()), max(param.elements.values())
    low, high = param.bounds or (0, max(DEFAULT_BOUNDS[1], most))
    if least <= 0 or low < 0 or low == high:
        return None
    return low or min(DEFAULT_BOUNDS[0], least), high


@lru_cache(maxsize=256)
def discrete_params(root: Term) -> frozenset[str]:
    """Those that only take whole or listed values: an order, a degree, or one that is tested for equality."""
    uses: list[Term] = []
    for term in postorder([root]):
        if term.op == "esym" or (term.op == "pow" and _is_degree(*term.args)):
            uses.append(term.args[1])
        elif term.op in ("eq", "ne") and term.rows == NEITHER:
            uses.append(term)
    return frozenset(term.value for term in postorder(uses) if term.op == "param")


def _is_degree(base: Term, exponent: Term) -> bool:
    """A `param` as the power of a similarity, which is valid only if whole. Distances take any power."""
    inner = base.args[0] if base.op == "sum" else base
    return exponent.op == "param" and base.rows == BOTH and inner.op not in ("abs", "sqrt", "exp", "pow")
