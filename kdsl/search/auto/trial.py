"""The trial of a finalist: which learner, C and width do best on held-out rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kdsl.language.errors import KdslError
from kdsl.language.syntax import Name
from kdsl.search.auto.families import width_of
from kdsl.search.auto.fitness import Training, score_of
from kdsl.search.auto.genome import Draft, Genome, atoms
from kdsl.search.auto.losses import held_out_losses
from kdsl.search.auto.sample import Sample
from kdsl.search.ledger import FAILED, Score
from kdsl.svm.learners import LEARNERS

# A cell of the lattice multiplies every gamma by a power of WIDTH_STEP, and C by one of C_STEP.
WIDTH_STEP, C_STEP = float(np.e), 3.0
# A narrower kernel needs a smaller C, so the valley runs along a diagonal.
AROUND = ((0, -1), (0, 1), (-1, 1), (1, -1), (-1, 0), (1, 0))
MOST_CLIMBS = 4
HARDEST_MARGIN = 2e4
UNCONVERGED = 1.05  # the factor on the loss of a fit that ran out of steps, and would be slow in the end too
WORTH_A_STEP = 0.995


class Entry(NamedTuple):
    genome: Genome
    charge: float
    learners: tuple[str, ...]


class Cell(NamedTuple):
    learner: str
    width: int
    cost: int


@dataclass(frozen=True, eq=False)
class Trial:
    stage: str
    sample: Sample

    def identify(self, entry: Entry) -> bytes:
        return repr(entry).encode()

    def __call__(self, entry: Entry) -> Score:
        try:
            return Lattice(self.sample, entry).climbed()
        except (KdslError, np.linalg.LinAlgError):
            return FAILED


class Lattice:
    def __init__(self, sample: Sample, entry: Entry) -> None:
        self.sample, self.entry = sample, entry
        self.has_width = sharpened(entry.genome, 2) != entry.genome
        self.cells: dict[Cell, tuple[np.ndarray, float]] = {}
        self._gram: tuple[int, np.ndarray] | None = None

    def climbed(self) -> Score:
        """The first learner climbs, and the others try its best width."""
        first, *others = self.entry.learners
        best = self._best([Cell(first, 0, cost) for cost in (-1, 0, 1)])
        for _ in range(MOST_CLIMBS):
            found = self._best([Cell(first, best.width + across, best.cost + up) for across, up in AROUND])
            if not self._loss(found) < WORTH_A_STEP * self._loss(best):
                break
            best = found
        rivals = [
            self._best([Cell(name, best.width, best.cost + up) for up in (-1, 0)])
            for name in others
            if name != "logistic"
        ]
        rivals += [self._best([Cell(name, 0, 0)]) for name in others if name == self.entry.genome.guide]
        winner = min([best, *rivals], key=self._loss)
        svc = min((cell for cell in [best, *rivals] if cell.learner == "hinge"), default=winner)
        if svc.width != winner.width and svc.learner == "hinge":
            svc = self._best([Cell("hinge", winner.width, cost) for cost in (-1, 0, 1)])
        genome = sharpened(self.entry.genome, WIDTH_STEP**winner.width)
        training = Training(winner.learner, self.cells[winner][1], self.cells[svc][1])
        return score_of(self.sample, genome, self.cells[winner][0], self.entry.charge, training)

    def _loss(self, cell: Cell) -> float:
        return float(self.cells[cell][0].mean())

    def _best(self, cells: list[Cell]) -> Cell:
        cells = sorted({cell._replace(width=cell.width * self.has_width) for cell in cells})
        for cell in cells:
            if cell not in self.cells:
                self.cells[cell] = self._scored(cell)
        return min(cells, key=self._loss)

    def _scored(self, cell: Cell) -> tuple[np.ndarray, float]:
        sample, power = self.sample, self.entry.genome.power
        if not self._gram or self._gram[0] != cell.width:
            self._gram = None  # makes room
            self._gram = cell.width, sample.gram(sharpened(self.entry.genome, WIDTH_STEP**cell.width).program)
        gram, learner = self._gram[1], LEARNERS[cell.learner]
        C = _usual_C(self.entry.genome, cell.learner) * C_STEP**cell.cost
        if cell.learner.endswith(
            "hinge"
        ):  # Beyond it, a fit would depend on the rounding errors in the matrix.
            C = min(C, HARDEST_MARGIN / max(float(gram.diagonal().mean() - gram.mean()), 1e-100))
        targets = sample.targets(power)._replace(weights=sample.weights)
        fits = [learner.held_out(gram, targets, C, folds) for folds in sample.folds]
        losses = np.mean([held_out_losses(sample, fit.scores, power) for fit in fits], axis=0)
        return losses if all(fit.converged for fit in fits) else losses * UNCONVERGED, C


def untried(genome: Genome, sample: Sample) -> Training:
    """The learner that is nearest to the genome's likelihood, for when there was no trial."""
    if sample.regression:
        return Training("Gaussian")
    return Training("squared_hinge", *[_usual_C(genome, "hinge")] * 2)


def _usual_C(genome: Genome, learner: str) -> float:
    """A margin of 1 stands for log odds of about 3."""
    return 0.3 if genome.guide == "logistic" and learner.endswith("hinge") else 1.0


def sharpened(genome: Genome, factor: float) -> Genome:
    draft = Draft(genome)
    for name, power in {width for _, atom in atoms(genome.program) if (width := width_of(atom.kernel))}:
        if isinstance(name, Name) and len(value := draft.get(name)) == 1 and factor != 1:
            draft.set(name, value[0] * factor**-power)
    return draft.child() or genome
