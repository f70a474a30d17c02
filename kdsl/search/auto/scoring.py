"""A smooth loss on held-out rows, and the width and C at which a genome has the least of it."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from kdsl.compiler.kernel import Kernel
from kdsl.search.auto.genome import FAMILIES, Genome
from kdsl.search.auto.rendering import render
from kdsl.search.auto.ridge import fit_ridge
from kdsl.search.auto.sample import Sample, spread
from kdsl.search.auto.tuning import LEAST_NOISE
from kdsl.svm.validation import class_scores, cross_validate, fit_gram

# A cell of the lattice multiplies every gamma by a power of WIDTH_STEP, and C by one of C_STEP.
WIDTH_STEP, C_STEP = float(np.e), 3.0
WIDTHS = (-3, -1, 1)
# A narrower kernel needs a smaller C, so the valley runs along a diagonal.
AROUND = ((0, -1), (0, 1), (-1, 0), (-1, 1), (1, 0), (1, -1))
MAX_CLIMBS = 8
BLOCK_ROWS = 1000
SLOPES = 2.0 ** np.arange(-1, 4.1, 0.5)
STEPS_PER_ROW = 40
HARDEST_MARGIN = 2e4
UNCONVERGED = 1.05  # the factor on the loss of a fit that ran out of steps, and would be slow in the end too

Cell = tuple[int, int]


class Scored(NamedTuple):
    genome: Genome
    losses: np.ndarray  # by row, weighted
    converged: bool = True

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


def scan(
    sample: Sample, genome: Genome, widths: Iterable[int] = WIDTHS, powers: Iterable[int] = range(-1, 7)
) -> Scored:
    """The best of a wide grid, which finds valleys that a climb would miss, and then a climb from there."""
    return _Lattice(sample, genome, relative=True).climb(product(widths, powers))


def climb(sample: Sample, genome: Genome) -> Scored:
    return _Lattice(sample, genome, relative=False).climb([(0, -1), (0, 0), (0, 1)])


def score(sample: Sample, genome: Genome) -> Scored:
    return _Lattice(sample, genome, relative=False).best([(0, 0)])[1]


def score_program(sample: Sample, genome: Genome) -> Scored | None:
    """A classifier's score on the very program that would be saved, built in blocks to spare memory."""
    engine = Kernel(render(genome, sample.views)).bind(sample.table)
    rows, gram, shift = (
        engine.prepare(sample.table, np.float64),
        np.empty((len(sample),) * 2, np.float32),
        None,
    )
    for start in range(0, len(sample), BLOCK_ROWS):
        block = engine.gram(rows[start : start + BLOCK_ROWS] if len(sample) > BLOCK_ROWS else rows, rows)
        shift = block.mean() if shift is None else shift
        np.subtract(block, shift, out=gram[start : start + BLOCK_ROWS], casting="same_kind")
    return _svm(sample, genome, gram) if 2 * _largest_C(sample, gram) > genome.C else None


def svm_objective(sample: Sample, genome: Genome) -> float:
    """What a two-class SVM minimises on all rows: smooth in the constants, and free of the noise of folds."""
    gram = sample.gram(genome)
    if genome.soft:
        gram.ravel()[sample.equal_pairs(genome)] += genome.softness
    fit = fit_gram(gram, sample.y, genome.C, weights=sample.weights, max_iter=STEPS_PER_ROW * len(sample))
    return float(fit.alphas.sum() - np.vdot(fit.coefficients, gram @ fit.coefficients) / 2)


def neighbours(genome: Genome, stride: float) -> list[Genome]:
    steps = ((WIDTH_STEP ** (stride * across), C_STEP**up) for across, up in AROUND)
    moved = (replace(genome, C=genome.C * harder).sharpened(sharper) for sharper, harder in steps)
    # More rows bring more duplicates, whose labels `equal()` would learn by heart.
    return list(dict.fromkeys([*moved, replace(genome, soft=False)]))


def rough_width(sample: Sample, genome: Genome) -> Genome:
    """The best of a few widths, as a start for tuning."""
    return _Lattice(sample, genome, relative=False).best([(-1, 0), (1, 0), (3, 0)])[1].genome


class _Lattice:
    """With `relative`, C counts from one over the kernel's variance; otherwise from the genome's own."""

    def __init__(self, sample: Sample, genome: Genome, relative: bool) -> None:
        self.sample, self.genome, self.relative = sample, genome.rounded(), relative
        self.has_width = any(factor.family in FAMILIES for factor in genome.factors)
        self.equal = sample.equal_pairs(genome) if genome.soft else None
        self.cells: dict[Cell, Scored] = {}

    def climb(self, cells: Iterable[Cell]) -> Scored:
        (width, c), best = self.best(cells)
        for _ in range(MAX_CLIMBS):
            (width, c), found = self.best((width + across, c + up) for across, up in AROUND)
            if not found.loss < best.loss * 0.995:
                return found
            best = found
        return best

    def best(self, cells: Iterable[Cell]) -> tuple[Cell, Scored]:
        wanted = sorted({(width * self.has_width, c) for width, c in cells} - set(self.cells))
        for width in dict.fromkeys(width for width, _ in wanted):
            self._score_row(width, [c for other, c in wanted if other == width])
        return min(self.cells.items(), key=lambda item: (item[1].loss, item[0][1]))

    def _score_row(self, width: int, powers: list[int]) -> None:
        sample, genome = self.sample, self.genome.sharpened(WIDTH_STEP**width)
        gram = sample.gram(genome)
        unit = 1 / (spread(gram) * sample.weights.mean()) if self.relative else genome.C
        most = _largest_C(sample, gram)
        if not sample.regression:  # The intercept makes up for a shift, which lets float32 keep the detail.
            gram = np.subtract(gram, gram.mean(), out=np.empty(gram.shape, np.float32), casting="same_kind")
        plain, rises, last = gram.ravel()[self.equal] if genome.soft else None, 0, np.inf
        for power in powers:
            candidate = replace(genome, C=float(min(unit * C_STEP**power, most))).rounded()
            if plain is not None:
                gram.ravel()[self.equal] = plain + candidate.softness
            scored = (_ridge if sample.regression else _svm)(sample, candidate, gram)
            self.cells[width, power] = scored
            # A large C is the dearest to solve, and of no use once the loss has stopped falling.
            rises = rises + 1 if scored.loss > last * 0.999 else 0
            if not scored.converged or (rises >= 2 and power >= 3):
                break
            last = scored.loss


def chance(sample: Sample) -> np.ndarray:
    """Each row's loss for a model that ignores the columns."""
    weights = sample.weights / sample.weights.mean()
    if sample.regression:
        return _regression_losses(sample, sample.y - np.average(sample.y, weights=weights))
    shares = np.bincount(sample.y, weights) / len(sample)
    losses = weights * (1 - 2 * shares[sample.y] + shares @ shares) / 2
    if sample.problem.metric == "f1":
        guesses = (np.full(len(sample), code) for code in np.unique(sample.y))
        losses += min(sample.problem.loss(guess, guess[:, None]) for guess in guesses)
    return losses


def _largest_C(sample: Sample, gram: np.ndarray) -> float:
    """Beyond it, a fit would depend on the rounding errors in the matrix."""
    if sample.regression:
        return float(1 / (LEAST_NOISE * (gram.diagonal().mean() or 1.0) * sample.weights.mean()))
    return float(HARDEST_MARGIN / (spread(gram) * sample.weights.mean()))


def _ridge(sample: Sample, genome: Genome, gram: np.ndarray) -> Scored:
    ridge = fit_ridge(gram.copy(), 1 / (genome.C * sample.weights), sample.targets)
    errors = ridge.residuals(sample.folds[0] if sample.grouped else None)[:, 0]
    return Scored(genome, _regression_losses(sample, errors))


def _regression_losses(sample: Sample, errors: np.ndarray) -> np.ndarray:
    sizes = np.abs(errors) * sample.weights / sample.weights.mean()
    return sizes * (sizes.mean() if sample.problem.metric == "mae" else np.abs(errors))


def _svm(sample: Sample, genome: Genome, gram: np.ndarray) -> Scored:
    cap, scores, extra, converged = STEPS_PER_ROW * (len(sample) + 100), [], 0.0, True
    for folds in sample.folds:
        fit = cross_validate(gram, sample.y, folds, [genome.C], weights=sample.weights, max_iter=cap)
        scores.append(class_scores(fit.decisions[0]).T)
        converged &= bool(fit.converged[0])
        if sample.problem.metric == "f1":  # No weighting of the rows turns the Brier score into it.
            extra += sample.problem.loss(fit.predictions[0], fit.decisions[0]) / len(sample.folds)
    losses = brier(np.array(scores), sample.y, sample.weights / sample.weights.mean()) + extra
    return Scored(genome, losses if converged else losses * UNCONVERGED, converged)


def brier(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's Brier score under a softmax of `scores`, which are deals by classes by rows.

    Half is at the slope that suits best, which judges the ranking, and half at a fixed slope, which asks
    that the SVM's margin mean what it says.
    """
    gaps = np.ascontiguousarray(scores - scores.max(axis=1, keepdims=True), np.float32)
    slopes = np.append(SLOPES, 3 + np.log(scores.shape[1] - 1)).astype(np.float32)
    shares = np.exp(np.maximum(slopes[:, None, None, None] / 2 * gaps, -15))
    shares /= shares.sum(axis=2, keepdims=True)
    shares[:, :, y, np.arange(len(y))] -= 1
    losses = np.einsum("sdcr,sdcr->sr", shares, shares) * weights / (2 * len(scores))
    return (losses[losses[:-1].sum(axis=1).argmin()] + losses[-1]) / 2
