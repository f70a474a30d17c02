"""Newton steps on the marginal likelihood of the labels, over all of a genome's constants at once.

The curvature is the average information of Gilmour, Thompson and Cullis, which costs no more than the
gradient. It also counts how many constants the labels really determined, for which a genome is charged.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from kdsl.compiler.jit import jit
from kdsl.compiler.params import discrete_params
from kdsl.language.expansion import expand
from kdsl.language.programs import parse
from kdsl.language.syntax import rounded
from kdsl.search.auto.genome import FAMILIES, Factor, Genome, Term
from kdsl.search.auto.ridge import Ridge, fit_ridge
from kdsl.search.auto.sample import Sample

STEPS = 12
ENOUGH = 0.1  # the gain in log-likelihood below which a step is not worth taking
LONGEST_STEP = 2.5
LEAST_NOISE = 1e-8  # as a share of the kernel's diagonal
DIFFERENCE = 1e-6
PROBES = 3


class Point(NamedTuple):
    """A genome in the units of the targets, so that `1 / C` is the noise, and the model that it gives."""

    genome: Genome
    ridge: Ridge
    grams: list[list[np.ndarray]]  # by term and factor
    likelihood: float


def tune(sample: Sample, genome: Genome, steps: int = STEPS) -> Genome:
    """The genome with the most probable constants; its `C` is that of ridge regression."""
    best = _fit(sample, genome)
    centre, width = np.array(list(_prior(sample, best))).T
    theta, radius = _logarithms(best.genome), 1.5
    gradient, information = _derivatives(sample, best)
    for _ in range(steps):
        uphill, curvature = gradient - (theta - centre) / width**2, information + np.diag(width**-2)
        step, damping = np.linalg.solve(curvature, uphill), 0.1
        while np.abs(step).max() > radius:
            step, damping = np.linalg.solve(curvature + damping * np.eye(len(theta)), uphill), 2 * damping
        if not uphill @ step - step @ curvature @ step / 2 > ENOUGH:
            break
        try:
            trial = _fit(sample, _moved(best.genome, step))
        except (np.linalg.LinAlgError, ValueError):
            trial = best
        reached = _logarithms(trial.genome)
        cost = (((reached - centre) / width) ** 2 - ((theta - centre) / width) ** 2).sum() / 2
        if trial.likelihood - best.likelihood > cost:
            best, theta, radius = trial, reached, min(LONGEST_STEP, 1.5 * radius)
            gradient, information = _derivatives(sample, best)
        else:
            radius = np.abs(step).max() / 3
    determined = np.trace(np.linalg.solve(information + np.diag(width**-2), information))
    # Every candidate has a scale, a width and a C, so those three are free of charge.
    return replace(best.genome.mapped(readable), fitted=max(0.0, round(float(determined) - 3, 2))).rounded()


def _fit(sample: Sample, genome: Genome) -> Point:
    """At the overall scale that suits the targets best, which has a closed form."""
    grams = [[sample.factor_gram(factor) for factor in term.factors] for term in genome.terms]
    total = np.zeros((len(sample), len(sample)))
    for term, factors in zip(genome.terms, grams, strict=True):
        _add(total, term.amplitude, reduce(np.multiply, factors))
    noise = max(1 / genome.C, LEAST_NOISE * total.diagonal().mean() * sample.weights.mean())
    precision, coefficients, log_determinant = fit_ridge(total, noise / sample.weights, sample.targets)
    rows, targets = len(sample) - 1, sample.targets.shape[1]
    scale = max(float(np.vdot(sample.targets, coefficients)) / (rows * targets), 1e-100)
    precision /= scale
    terms = tuple(Term(amplitude * scale, factors) for amplitude, factors in genome.terms)
    likelihood = -(rows * np.log(scale) + log_determinant) / 2 * _independent(sample)
    ridge = Ridge(precision, coefficients / scale, log_determinant)
    return Point(replace(genome, terms=terms, C=1 / (noise * scale)), ridge, grams, likelihood)


def _independent(sample: Sample) -> float:
    """The indicators of several classes say less than as many separate targets would."""
    return float(np.sqrt(sample.targets.shape[1]))


def _derivatives(sample: Sample, point: Point) -> tuple[np.ndarray, np.ndarray]:
    """For each derivative D of the matrix, all that is needed is `probes @ D` and `sum(D * against)`."""
    precision, coefficients, _ = point.ridge
    count = coefficients.shape[1]
    probes = np.ascontiguousarray(_mixtures(count) @ coefficients.T)
    against = precision if count == 1 else precision - coefficients @ coefficients.T / count
    parts: list[np.ndarray] = []

    def contracted(matrix: np.ndarray) -> np.ndarray:
        return np.append(probes @ matrix, np.vdot(matrix, against))

    for (amplitude, factors), grams in zip(point.genome.terms, point.grams, strict=True):
        parts.append(amplitude * contracted(reduce(np.multiply, grams)))
        for at, factor in enumerate(factors):
            others, family = grams[:at] + grams[at + 1 :], FAMILIES.get(factor.family)
            if family and family.slope:
                rows = sample.rows(factor)
                slope = reduce(np.multiply, others, sample.on_rows(parse(family.slope).body, factor))
                columns = np.ascontiguousarray((rows - rows.mean(axis=0)).T)
                each = amplitude * _by_column(
                    columns, sample.caps(factor), slope, against, probes, family.power == 2
                )
                parts.append(each.sum(axis=0))
                if factor.freedom:
                    widths = sample.views.widths(factor.view, factor.columns)
                    parts += list(np.add.reduceat(each, np.cumsum(widths) - widths))
                continue
            for step in DIFFERENCE * np.eye(len(tunable(factor))):
                change = sample.factor_gram(stepped(factor, step)) - grams[at]
                parts.append(amplitude / DIFFERENCE * contracted(reduce(np.multiply, others, change)))
    noise = 1 / (point.genome.C * sample.weights)
    stacked = np.array([*parts, np.append(noise * probes, noise @ against.diagonal())])
    products, traces, half = stacked[:, :-1], stacked[:, -1], _independent(sample) / 2
    gradient = products @ probes[0] - traces if count == 1 else -traces
    information = np.sum([part @ precision @ part.T for part in np.split(products, len(probes), 1)], axis=0)
    return half * gradient, half * information


def _mixtures(count: int) -> np.ndarray:
    """A few contrasts between classes, which stand in for all of them in the curvature."""
    if count == 1:
        return np.ones((1, 1))
    directions = np.random.default_rng(0).normal(size=(count, min(count - 1, PROBES)))
    contrasts = np.linalg.qr(directions - directions.mean(axis=0))[0].T
    return contrasts * np.sqrt((count - 1) / (count * len(contrasts)))


def _prior(sample: Sample, point: Point) -> Iterator[tuple[float, float]]:
    """The mean and standard deviation of each of `_logarithms`."""
    for term, grams in zip(point.genome.terms, point.grams, strict=True):
        yield -np.log(np.prod([gram.diagonal() for gram in grams], axis=0).mean() or 1.0), 2.5
        for factor in term.factors:
            values = list(tunable(factor))
            if factor.family in FAMILIES:
                yield np.log(sample.typical(replace(factor, weights=())).gamma) - 0.5, 2.0
                values.pop(0)
            for value in values:
                yield (0.0, factor.freedom) if factor.freedom else (value, 3.0 if factor.text else 0.1)
    yield np.log(sample.weights.mean()) - 2, 3.0


def _logarithms(genome: Genome) -> np.ndarray:
    terms = (
        [np.log(term.amplitude), *np.concatenate([*map(tunable, term.factors)])] for term in genome.terms
    )
    return np.concatenate([*terms, [-np.log(genome.C)]])


def tunable(factor: Factor) -> np.ndarray:
    """What is tuned, as logarithms; a `param` that may be negative or zero is taken as it is."""
    if factor.text:
        values = [factor.constants[at] for at, _, _ in _params(factor.text)]
        return np.array(
            [np.log(v) if p else v for v, (_, p, _) in zip(values, _params(factor.text), strict=True)]
        )
    if factor.family not in FAMILIES:
        return np.empty(0)
    if not factor.freedom:
        return np.log([factor.gamma, *factor.constants])
    logarithms = FAMILIES[factor.family].power * np.log(factor.weights or np.ones(len(factor.columns)))
    return np.append(np.log(factor.gamma) + logarithms.mean(), logarithms - logarithms.mean())


def _moved(genome: Genome, step: np.ndarray) -> Genome:
    changes = iter(step.tolist())
    terms = [
        Term(
            amplitude * float(np.exp(next(changes))),
            tuple(stepped(f, np.array([next(changes) for _ in tunable(f)])) for f in factors),
        )
        for amplitude, factors in genome.terms
    ]
    return replace(genome, terms=tuple(terms), C=genome.C / float(np.exp(next(changes))))


def stepped(factor: Factor, step: np.ndarray) -> Factor:
    values = tunable(factor) + step
    if factor.text:
        constants = list(factor.constants)
        for value, (at, positive, bounds) in zip(values, _params(factor.text), strict=True):
            moved = float(np.exp(value) if positive else value)
            constants[at] = min(max(moved, bounds[0]), bounds[1])
        return replace(factor, constants=tuple(constants))
    if not len(values):
        return factor
    if not factor.freedom:
        return replace(factor, gamma=float(np.exp(values[0])), constants=tuple(np.exp(values[1:]).tolist()))
    weights = np.exp(values[1:] / FAMILIES[factor.family].power)
    return replace(factor, gamma=float(np.exp(values[0])), weights=tuple(weights.tolist()))


def _params(text: str) -> list[tuple[int, bool, tuple[float, float]]]:
    """The position of each `param` that can be tuned, whether it stays positive, and its range."""
    program, tunable = parse(text), []
    discrete, ranges = discrete_params(expand(program)), program.ranges
    for at, (name, value) in enumerate(program.values.items()):
        low, high = ranges.get(name) or (0 if value >= 0 else -np.inf, np.inf)
        if name not in discrete and low < high:
            tunable.append((at, value > 0 <= low, (low, high)))
    return tunable


def readable(factor: Factor) -> Factor:
    constants = list(factor.constants)
    for at, _, (low, high) in _params(factor.text) if factor.text else ():
        constants[at] = min(max(rounded(constants[at]), low), high)
    return replace(factor, constants=tuple(constants))


@jit(_nrt=False)
def _add(total: np.ndarray, amplitude: float, gram: np.ndarray) -> None:
    for a in range(len(total)):
        for b in range(len(total)):
            total[a, b] += amplitude * gram[a, b]


@jit(fastmath={"reassoc", "contract"})
def _by_column(
    columns: np.ndarray,
    caps: np.ndarray,
    slope: np.ndarray,
    against: np.ndarray,
    probes: np.ndarray,
    squared: bool,
) -> np.ndarray:
    """`probes @ D` and then `sum(D * against)`, where D is the slope times one column's distances."""
    count, n = columns.shape
    result, row = np.zeros((count, len(probes) * n + 1)), np.empty(n)
    for a in range(n):
        for column in range(count):
            own, cap, trace = columns[column, a], caps[column], 0.0
            for b in range(n):
                gap = min(abs(own - columns[column, b]), cap)
                row[b] = slope[a, b] * (gap * gap if squared else gap)
                trace += row[b] * against[a, b]
            result[column, -1] += trace
            for probe in range(len(probes)):
                product = 0.0
                for b in range(n):
                    product += row[b] * probes[probe, b]
                result[column, probe * n + a] = product
    return result
