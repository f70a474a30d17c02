"""A pair of rows that shows an asymmetry which is too small or too rare for the search in floats."""

from collections.abc import Iterator
from functools import partial
from random import Random
from typing import Any

import numpy as np
import sympy

from kdsl.analysis.refutation import MARGIN, MATRIX_BUDGET, NOISE, Counterexample, Probe, Search
from kdsl.analysis.symbolic import SYMPY
from kdsl.language.evaluation import Array, value_of
from kdsl.language.primitives import PRIMITIVES
from kdsl.language.terms import Term, X, Z

DIGITS = 350  # They span all floats.
BUDGET, MOST_FOR_A_PAIR = 4_000, 20_000  # in operations on one number
ROWS, PAIRS = 40, 12
LARGEST = sympy.Float(np.finfo(float).max)


def asymmetric_pair(search: Search) -> Counterexample | None:
    """Runs the same way every time, within a fixed amount of work."""
    random, work = np.random.default_rng(0), 0
    probes = [probe for group in search.probes() for probe in group]
    for probe in probes:
        shape = probe.affordable(ROWS, MATRIX_BUDGET // len(probes)), probe.columns.width
        points, gram = probe.defined(random.choice(_landmarks(probe), shape))
        if len(points) and (found := probe.asymmetry(points, gram)):
            return found
    for probe, points in _pairs(probes, random):
        if work > BUDGET:
            break
        if (cost := 2 * (probe.per_pair + probe.per_row)) > MOST_FOR_A_PAIR:
            continue
        work, (points, gram) = work + cost, probe.defined(points)
        if len(points) == 2 and abs(gap := _gap(probe, points, DIGITS, 0)) > 0:
            work += 2 * cost
            others = (_gap(probe, points, DIGITS + seed, seed) for seed in (10, 20))
            if all(abs(gap) > MARGIN * abs(gap - other) for other in others):
                return Counterexample(
                    points, gram, None, probe.columns.names, probe.values, probe.layout, gap
                )
    return None


def _landmarks(probe: Probe) -> Array:
    """The kernel's own constants, and values on either side of them."""
    constants = [np.ravel(part.value) for part in probe.parts if part.op == "const"]
    own = np.unique(np.concatenate([[0.0], *constants]).clip(-1e150, 1e150))
    return np.concatenate([own, own, own + 1, own - 1, 2 * own, -2 * own]) + 0.0


def _pairs(probes: list[Probe], random: np.random.Generator) -> Iterator[tuple[Probe, Array]]:
    for count in range(PAIRS):
        for probe in probes:
            points = np.round(random.normal(size=(2, probe.columns.width)), 2) + 0.0
            yield probe, (points, np.abs(points), random.choice(_landmarks(probe), points.shape))[count % 3]


def _gap(probe: Probe, points: Array, digits: int, seed: int) -> float:
    """k(a, b) - k(b, a). A seed shakes the numbers that were rounded on their way here, such as 1 / 3."""

    def number(value: float) -> Any:
        if not np.isfinite(value := float(value)):
            return sympy.nan
        is_rounded = seed and float(f"{value:.12g}") != value
        shake = Random(f"{seed} {abs(value)}").uniform(-MARGIN, MARGIN) * NOISE if is_rounded else 0.0
        return sympy.Float(repr(value), digits) * (1 + sympy.Float(shake, digits))

    def applied(op: str, *args: Any) -> Any:
        if op == "where":
            return args[2] if args[0].is_zero else args[1]
        if sympy.nan in args:
            return number(PRIMITIVES[op].formula(np, *np.array(args, float)))
        try:
            result = sympy.N(PRIMITIVES[op].formula(SYMPY, *args), digits)
        except ZeroDivisionError:
            return sympy.nan
        return result if result.is_Number and result.is_finite and abs(result) <= LARGEST else sympy.nan

    numbers = np.frompyfunc(number, 1, 1)
    values: dict[Term, Any] = {X: numbers(points), Z: numbers(points[::-1])}
    with np.errstate(all="ignore"):
        for part in (part for part in probe.parts if part not in values):
            args = [values[arg] for arg in part.args]
            if part.op in PRIMITIVES:
                values[part] = np.frompyfunc(partial(applied, part.op), len(args), 1)(*args)
            elif part.op in ("const", "place", "interp"):
                values[part] = numbers(value_of(part, [arg.astype(float) for arg in args]))
            else:
                values[part] = value_of(part, args)
    there, back = np.broadcast_to(values[probe.term][..., 0], 2)
    return float(there - back)
