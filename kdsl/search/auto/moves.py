"""Variation. A move may look at the labels, so it is made where it is scored, and pays for the look."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from kdsl.language.errors import KdslError
from kdsl.search.auto import screening
from kdsl.search.auto.genome import FAMILIES, MAX_TERMS, WAVES, Factor, Genome, Term
from kdsl.search.auto.ridge import fit_ridge
from kdsl.search.auto.sample import Sample, spread
from kdsl.search.auto.scoring import Scored, climb, rough_width, scan, score, score_program, svm_objective
from kdsl.search.auto.tuning import STEPS, readable, stepped, tunable, tune
from kdsl.search.auto.views import WIDE

# A move takes a parent and one argument, most often a donor kernel. It gives nothing if it finds nothing.
Move = Callable[[Sample, Genome, Any], Scored | None]

NEGLIGIBLE = 0.02  # a column's part in the distance, as a share of the largest
NUDGES = (0.02, 0.01, 0.01, 0.005, 0.005, 0.0025, 0.0025)
LEAPS = ((-9, -7.5, -6, -4.5, -3, -1.5, 1.5, 3, 4.5, 6, 7.5, 9), (-1.5, -0.7, 0.7, 1.5))
MAX_LEAPING = 4


def plant(sample: Sample, parent: Genome, donor: Factor) -> Scored:
    """The donor alone, at its best width."""
    return _planted(sample, replace(parent, terms=(Term(1.0, (sample.typical(donor),)),)))


def adopt(sample: Sample, parent: Genome, start: Factor) -> Scored:
    """A user's kernel. Its `param`s take long steps first, as the likelihood may be flat where they begin."""

    def scored(factor: Factor) -> Scored:
        return scan(sample, replace(parent, terms=(Term(1.0, (readable(factor),)),)), (0,), (0, 2, 4))

    best, directions = scored(start), np.eye(len(tunable(start)))[:MAX_LEAPING]
    for leaps, direction in product(LEAPS, directions):
        (factor,) = best.genome.factors
        for leapt in dict.fromkeys(stepped(factor, leap * direction) for leap in leaps):
            with suppress(KdslError, np.linalg.LinAlgError):
                best = _better(best, scored(leapt))
    with suppress(KdslError, np.linalg.LinAlgError):
        best = _better(best, _tuned(sample, best.genome)) if len(directions) else best
    return best


def rescore(sample: Sample, parent: Genome, _: None) -> Scored | None:
    """The parent on other folds or more rows; ridge regression can afford to adapt its constants to them."""
    return _tuned(sample, parent, steps=3) if sample.regression else score_program(sample, parent)


def margin(sample: Sample, parent: Genome, _: None) -> Scored | None:
    """The other of the SVM's two losses."""
    child = replace(parent, soft=not parent.soft)
    return climb(sample, child) if child.size <= MAX_TERMS else None


def polish(sample: Sample, parent: Genome, _: None) -> Scored | None:
    """Nudges periods to widen the SVM's margin, which places a boundary better than least squares."""
    wave = next((factor for factor in parent.factors if factor.family in WAVES), None)
    if wave is None or sample.problem.n_classes != 2:
        return None
    genome, least = parent, svm_objective(sample, parent)
    for nudge, direction in product(NUDGES, np.eye(len(tunable(wave)))[1:]):
        for sign in (-1, 1):
            nudged = stepped(wave, sign * nudge * direction).rounded()
            if (objective := svm_objective(sample, genome.replaced(wave, nudged))) < least:
                genome, wave, least = genome.replaced(wave, nudged), nudged, objective
    return climb(sample, genome)


def weigh(sample: Sample, parent: Genome, freedom: float) -> Scored | None:
    child = parent.mapped(lambda factor: replace(factor, freedom=freedom) if _can_weigh(factor) else factor)
    return None if child == parent else _tuned(sample, child)


def prune(sample: Sample, parent: Genome, share: float) -> Scored | None:
    child = parent.mapped(lambda factor: _pruned(sample, factor, share))
    if child == parent:
        return None
    # The labels chose which columns to drop, so the child still owes some of what its parent did.
    scored = _tuned(sample, child)
    return scored._replace(genome=replace(scored.genome, fitted=(scored.genome.fitted + parent.fitted) / 2))


def widen(sample: Sample, parent: Genome, _: None) -> Scored | None:
    """Lets the other columns into a kernel on a few, faintly, for the gradient to say which belong."""
    everything = sample.views.columns

    def widened(factor: Factor) -> Factor:
        if not _can_weigh(replace(factor, columns=everything)) or factor.columns == everything:
            return factor
        weights = dict(zip(factor.columns, factor.weights or [1.0] * len(factor.columns), strict=True))
        faint = (0.3 / len(everything)) ** (1 / FAMILIES[factor.family].power)
        return replace(
            factor, columns=everything, weights=tuple(weights.get(c, faint) for c in everything), freedom=2.5
        )

    child = parent.mapped(widened)
    if child == parent:
        return None
    child = tune(sample, _noisy(sample, child))
    return _tuned(sample, child.mapped(lambda factor: _pruned(sample, factor, NEGLIGIBLE)))


def recast(sample: Sample, parent: Genome, new: Factor) -> Scored | None:
    """The largest term in another family and view, on the same columns."""
    (amplitude, (old, *others)), *rest = parent.terms
    if not (_is_radial(old) and _is_radial(new)) or (old.family, old.view) == (new.family, new.view):
        return None
    weights = tuple(w ** (FAMILIES[old.family].power / FAMILIES[new.family].power) for w in old.weights)
    factor = sample.typical(replace(old, family=new.family, view=new.view, weights=weights))
    child = replace(parent, terms=(Term(amplitude, (factor, *others)), *rest))
    return _tuned(sample, child) if sample.regression or len(child.terms) > 1 else scan(sample, child)


def cross(sample: Sample, parent: Genome, donor: Genome) -> Scored | None:
    """The sum of two genomes, each as strong as its own C made it."""
    terms = [Term(a * genome.C / 2, factors) for genome in (parent, donor) for a, factors in genome.terms]
    if len(terms) + parent.soft > MAX_TERMS:
        return None
    owed = parent.fitted + donor.fitted, parent.searched + donor.searched
    child = Genome(tuple(terms), 1.0, parent.soft, *owed)
    return _tuned(sample, child) if sample.regression else climb(sample, child)


def extend(sample: Sample, parent: Genome, donor: Factor) -> Scored | None:
    """Adds the donor's kernel, narrow and faint, to take up what the parent leaves."""
    factor = sample.typical(donor)
    return _with_term(sample, parent, (replace(factor, gamma=factor.gamma * np.e),))


def multiply(sample: Sample, parent: Genome, donor: Factor) -> Scored | None:
    """Lets the largest term change slowly with the donor's columns."""
    (amplitude, factors), *others = parent.terms
    if len(factors) > 1 or factors[0].text:
        return None
    slow = replace(donor, gamma=sample.typical(donor).gamma / 5)
    return _tuned(sample, replace(parent, terms=(Term(amplitude, (*factors, slow)), *others)))


def shorten(sample: Sample, parent: Genome, _: None) -> Scored | None:
    """Drops the term that varies least."""
    if len(parent.terms) < 2:
        return None
    least = min(parent.terms, key=lambda term: spread(sample.term_gram(term)))
    return _tuned(sample, replace(parent, terms=tuple(term for term in parent.terms if term is not least)))


def interact(sample: Sample, parent: Genome, donor: Factor) -> Scored | None:
    """Adds the donor's kernel on the few columns that together explain most of the parent's errors."""
    columns = sample.views.columns
    found = screening.interaction(sample.X[:, columns], _residuals(sample, parent))
    if found is None:
        return None
    chosen = tuple(columns[at] for at in found.columns)
    factors: tuple[Factor, ...] = (sample.typical(replace(donor, columns=chosen)),)
    if donor.family == "linear":  # One for each column, which gives the products of the columns.
        factors = tuple(replace(donor, columns=(column,)) for column in chosen)
    if parent.terms:
        return _with_term(sample, parent, factors, found.searched)
    return _planted(sample, replace(parent, terms=(Term(1.0, factors),), searched=found.searched))


def repeat(sample: Sample, parent: Genome, family: str) -> Scored | None:
    """Adds a periodic kernel at the strongest wave in the parent's errors."""
    columns = _numeric(sample)
    found = screening.periodicity(sample.X[:, columns], _residuals(sample, parent)) if columns else None
    if found is None:
        return None
    waving = tuple(columns[at] for at in found.columns)
    wave = sample.typical(Factor(family, "raw", waving, constants=found.constants))
    return _with_term(sample, parent, (wave,), found.searched)


def season(sample: Sample, parent: Genome, cycle: tuple[int, float]) -> Scored | None:
    """Adds a kernel on a date's time of day, week or year."""
    wave = sample.typical(Factor("periodic", "raw", cycle[:1], constants=cycle[1:]))
    if any(
        factor.columns == wave.columns and factor.constants == wave.constants for factor in parent.factors
    ):
        return None
    return _with_term(sample, parent, (wave,), float(np.log(1 + len(sample.views.seasons))))


def gate(sample: Sample, parent: Genome, donor: Factor) -> Scored | None:
    """Adds the donor's kernel in only that region where the parent errs most."""
    columns = _numeric(sample)
    found = screening.region(sample.X[:, columns], _residuals(sample, parent)) if columns else None
    if found is None:
        return None
    ((at,), searched, threshold), above = found
    side = Factor("above" if above else "below", "raw", (columns[at],), constants=threshold)
    factor = sample.typical(donor)
    return _with_term(sample, parent, (replace(factor, gamma=factor.gamma * np.e), side), searched)


MOVES: dict[str, Move] = {
    move.__name__: move
    for move in (
        *(plant, adopt, rescore, margin, polish, weigh, prune, widen, recast),
        *(cross, extend, multiply, shorten, interact, repeat, season, gate),
    )
}


def _better(one: Scored, other: Scored) -> Scored:
    return other if other.loss < one.loss else one


def _planted(sample: Sample, genome: Genome) -> Scored:
    if sample.regression:
        return _tuned(sample, rough_width(sample, _noisy(sample, genome)))
    return scan(sample, genome)


def _tuned(sample: Sample, genome: Genome, steps: int = STEPS) -> Scored:
    """The likelihood knows nothing of the SVM's loss or of groups; there, held-out rows decide."""
    tuned = tune(sample, _noisy(sample, genome), steps)
    if sample.regression:
        return climb(sample, tuned) if sample.grouped else score(sample, tuned)
    return scan(sample, tuned, (-2, -1, 0))


def _noisy(sample: Sample, genome: Genome) -> Genome:
    """With a first guess at ridge regression's C, in place of an SVM's or the default."""
    if sample.regression and genome.C != 1:
        return genome
    return replace(genome, C=5 / (spread(sample.gram(genome)) * sample.weights.mean()))


def _with_term(
    sample: Sample, parent: Genome, factors: tuple[Factor, ...], searched: float = 0.0
) -> Scored | None:
    if parent.size >= MAX_TERMS:
        return None
    amplitude = 1.0
    if parent.terms:  # About as strong as the noise, a part of which it is to explain.
        noise = 1 / (_noisy(sample, parent).C * sample.weights.mean())
        amplitude = noise / spread(sample.term_gram(Term(1.0, factors)))
    terms = (*parent.terms, Term(amplitude, factors))
    return _tuned(sample, replace(parent, terms=terms, searched=parent.searched + searched))


def _residuals(sample: Sample, genome: Genome) -> np.ndarray:
    if not genome.terms:
        return sample.targets
    return fit_ridge(sample.gram(genome), 1 / (genome.C * sample.weights), sample.targets).residuals()


def _pruned(sample: Sample, factor: Factor, share: float) -> Factor:
    if not factor.weights:
        return factor
    parts = sample.parts(factor)
    kept = np.flatnonzero(parts >= share * parts.max())
    columns, weights = tuple(factor.columns[at] for at in kept), tuple(factor.weights[at] for at in kept)
    if len(kept) == 1:
        return replace(factor.rounded(), columns=columns, weights=(), freedom=0.0)
    return replace(factor, columns=columns, weights=weights)


def _numeric(sample: Sample) -> list[int]:
    views = sample.views
    return [c for c in views.columns if c not in views.categorical and 0 < np.ptp(sample.X[:, c]) < np.inf]


def _is_radial(factor: Factor) -> bool:
    return factor.family in FAMILIES and FAMILIES[factor.family].slope is not None


def _can_weigh(factor: Factor) -> bool:
    return _is_radial(factor) and 1 < len(factor.columns) <= WIDE
