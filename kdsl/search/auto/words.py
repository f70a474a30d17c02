"""A genome in plain words, and the columns that matter to it."""

from dataclasses import replace

import numpy as np

from kdsl.compiler.kernel import Kernel
from kdsl.search.auto.genome import FAMILIES, GATES, WAVES, Factor, Genome, Term
from kdsl.search.auto.rendering import render
from kdsl.search.auto.ridge import fit_ridge
from kdsl.search.auto.sample import Sample, spread
from kdsl.search.auto.views import WIDE, Views
from kdsl.table.spelling import listed
from kdsl.table.usage import cell_text

VIEWS = {
    "scaled": ", standardised",
    "logs": ", standardised, with logarithms of the skewed ones",
    "ranks": ", taken as ranks",
    "unit": ", with each row scaled to length one",
}
SOFTNESS = "A bonus for identical rows, which softens the SVM's margin and smooths the boundary."
# A kernel that is much wider than the data is its first few Taylor terms.
WIDE_BELOW = 0.03
WHEN_WIDE = {
    "rbf": "a linear or gently curved function",
    "rq": "a linear or gently curved function",
    "laplace": "a sum of mostly separate effects, with steps and kinks,",
}
NAMED_COLUMNS = 6
PROBES = 100


def sentences(genome: Genome, sample: Sample) -> tuple[str, ...]:
    """In the order of the program's terms."""
    terms = sorted(genome.terms, key=lambda term: not term.factors[0].text)
    texts = [_term(term, sample) for term in terms]
    return (*(f"{text[0].upper()}{text[1:]}." for text in texts), *[SOFTNESS] * genome.soft)


def _term(term: Term, sample: Sample) -> str:
    views, gates = sample.views, [factor for factor in term.factors if factor.family in GATES]
    others = [factor for factor in term.factors if factor not in gates]
    if len(others) > 1 and all(factor.family == "linear" for factor in others):
        text = f"the products of {_columns(tuple(factor.columns[0] for factor in others), views)}"
    else:
        text = "; times ".join(_factor(factor, sample) for factor in others)
    for gate in gates:
        (column,), (threshold,) = gate.columns, gate.constants
        edge = cell_text(threshold, views.table.layout.field(column))
        text += f"; only where {views.name(column)} {GATES[gate.family]} {edge}"
    return text


def _factor(factor: Factor, sample: Sample) -> str:
    if factor.text:
        return "the start kernel" + (", with its parameters tuned" if factor.constants else "")
    phrase = FAMILIES[factor.family].phrase if factor.family in FAMILIES else "a linear function"
    if factor.family in WHEN_WIDE and factor.gamma < WIDE_BELOW * sample.typical(factor).gamma:
        phrase = WHEN_WIDE[factor.family]
    label = sample.views.label(factor.view, factor.columns)
    text = f"{phrase} of {_columns(factor.columns, sample.views)}{VIEWS.get(label, '')}"
    if factor.family in WAVES:
        if sample.views.table.layout.field(factor.columns[0]).kind == "date" and len(factor.columns) == 1:
            return f"{text}, with period {factor.constants[0]:g} day{'s' * (factor.constants[0] != 1)}"
        periods = " and ".join(f"{period:g}" for period in factor.constants)
        return f"{text}, with period{'s' * (len(factor.constants) > 1)} {periods}"
    if factor.weights:
        parts = sample.parts(factor)
        leading = [factor.columns[at] for at in np.argsort(-parts)[:3] if parts[at] > parts.mean()]
        text += f"; most sensitive to {', '.join(map(sample.views.name, leading))}" if leading else ""
    return text


def _columns(columns: tuple[int, ...], views: Views) -> str:
    if not columns or (columns == views.columns and len(columns) > 3):
        return "all columns"
    return listed([views.name(column) for column in columns], NAMED_COLUMNS)


def importances(genome: Genome, sample: Sample) -> tuple[float, ...]:
    """Each column's share in how far the model's decisions move when it is shuffled among the rows."""
    width, rng = sample.X.shape[1], np.random.default_rng(0)
    columns = genome.columns or sample.views.columns
    if not 0 < len(columns) <= WIDE:
        return ()
    # Ridge regression on the labels stands in for the SVM, whose pairs of classes would cost more.
    gram = sample.gram(genome)
    noise = np.maximum(1 / (genome.C * sample.weights), (1e-8 if sample.regression else 1e-4) * spread(gram))
    coefficients = fit_ridge(gram, noise, sample.targets).coefficients
    engine = Kernel(render(replace(genome, soft=False), sample.views)).bind(sample.table)
    count, cells = min(len(sample), PROBES), sample.table.values
    probes = np.tile(cells[:count], (len(columns) + 1, 1, 1))
    for at, column in enumerate(columns):
        probes[at + 1, :, column] = rng.permutation(cells[:, column])[:count]
    rows, known = (engine.prepare(X, np.float64) for X in (probes.reshape(-1, width), cells))
    decisions = engine.multiply(rows, known, coefficients).reshape(len(probes), -1)
    shares = np.zeros(width)
    shares[list(columns)] = np.nan_to_num(((decisions[1:] - decisions[0]) ** 2).mean(axis=1))
    return tuple((shares / (shares.sum() or 1.0)).tolist())
