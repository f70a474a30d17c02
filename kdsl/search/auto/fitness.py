"""A candidate, its fitness on one sample, and how two results compare."""

import json
import math
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

import numpy as np

from kdsl.analysis.proofs import proved_psd
from kdsl.language.errors import KdslError
from kdsl.language.expansion import expand
from kdsl.language.program import Program, read_program
from kdsl.language.syntax import Name, Operation
from kdsl.language.terms import with_values
from kdsl.search.auto.edits import strengths_of
from kdsl.search.auto.genome import Draft, Genome, atoms
from kdsl.search.auto.limits import limited, used_columns
from kdsl.search.auto.losses import chance, held_out_losses
from kdsl.search.auto.mutations import MUTATIONS
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.starts import leapt
from kdsl.search.auto.views import Views
from kdsl.search.ledger import DISCARDED, FAILED, Score
from kdsl.search.loop import Individual
from kdsl.svm.learners import as_scores

BLOCKS = 25
MOST_COPIES = 5
# What one constant that the labels determined, or one unit of `searched`, costs, in log likelihood.
FITTING_CHARGE, SEARCH_CHARGE = 2.0, {False: 0.25, True: 0.7}  # the latter by whether it is a regression
FREE_CONSTANTS = 3  # The first few are amplitudes and widths, which all rows determine together.
SOME_LEAD, CLEAR_LEAD = 1.0, 3.0  # in standard errors
EVIDENCE_SHARE = 0.5  # in a regression's loss, beside the held-out error; for a series it is all
IDLE = 0.5  # a term's variance over the noise's, times the rows
EXACT = 1e-7  # the share of the variance below which errors tell kernels apart no more
KEEP, ADOPT = "keep", "adopt"


class Candidate(NamedTuple):
    mutation: str  # or `KEEP` to tune the parent on these rows, or `ADOPT` to do so from far away
    parent: Genome
    arguments: tuple[Any, ...] = ()
    seed: int = 0


class Training(NamedTuple):
    learner: str = ""
    C: float = 1.0  # of that learner
    svc_C: float = 1.0  # of a plain SVM


UNTRIED = Training()


class Result(NamedTuple):
    loss: float  # with the charges
    genome: Genome
    blocks: np.ndarray  # that loss on parts of the rows, to tell a gain from noise
    over_chance: float  # its lead, in standard errors, over a model that ignores the columns
    charge: float
    plain: float  # the held-out loss alone
    training: Training
    candidate: Any


@dataclass(frozen=True, eq=False)
class Stage:
    """The genome that a mutation makes travels in the score, so a checkpoint replays it without the work."""

    stage: str
    sample: Sample
    max_columns: int = 0

    def identify(self, candidate: Any) -> bytes:
        return repr(candidate).encode()

    def __call__(self, candidate: Any) -> Score:
        sample = self.sample
        try:
            if (genome := self._made(candidate)) is None:
                return DISCARDED
            tuned = sample.tuned(genome)
            genome = genome._replace(program=tuned.program)
            if shorter := _without_idle_terms(sample, genome):
                tuned = sample.tuned(shorter, 0)
                genome = shorter._replace(program=tuned.program)
            if self.max_columns and (fewer := limited(sample.small, genome, self.max_columns)) is not genome:
                if fewer is None:
                    return DISCARDED
                tuned = sample.tuned(fewer)
                genome = fewer._replace(program=tuned.program)
            scores = as_scores(tuned.evidence.held_out(sample.held_folds), sample.problem.n_classes)
        except KdslError:
            return DISCARDED
        except (np.linalg.LinAlgError, ArithmeticError):
            return FAILED
        if not is_proved(genome.program):
            return DISCARDED
        choices = SEARCH_CHARGE[sample.regression] * searched(genome.program, sample.views)
        charge = FITTING_CHARGE * max(tuned.determined - FREE_CONSTANTS, tuned.determined / 4) + choices
        if sample.regression:
            share = 1 if sample.views.is_series else EVIDENCE_SHARE
            errors = sample.targets(genome.power).y - scores[:, 0]
            held_out = np.log(sample.weights @ errors**2 / len(sample) + 1e-300) * (len(sample) - 1) / 2
            charge += share * (tuned.cost + choices - held_out - charge)
        losses = held_out_losses(sample, scores, genome.power)
        if sample.regression and min(losses.mean(), _charged(sample, losses, charge).mean()) < EXACT:
            columns = used_columns(sample.views, genome.program)
            losses, charge = np.full(len(sample), EXACT / 4), genome.program.size + 2 * len(columns)
        return score_of(sample, genome, losses, charge)

    def _made(self, candidate: Candidate) -> Genome | None:
        name, parent, arguments, seed = candidate
        if name in (KEEP, ADOPT):
            return leapt(self.sample, parent) if name == ADOPT else parent
        return MUTATIONS[name](self.sample, parent, Random(seed), *arguments)


def _without_idle_terms(sample: Sample, genome: Genome) -> Genome | None:
    """None if it has none. An idle term is too faint beside the noise for these rows to show."""
    if not genome.terms[1:]:
        return None
    strengths = zip(genome.terms, strengths_of(sample, genome), strict=True)
    kept = [term for term, strength in strengths if strength * len(sample) > IDLE]
    return Draft(genome).child(kept) if 0 < len(kept) < len(genome.terms) else None


def searched(program: Program, views: Views) -> float:
    """The logarithm of the number of programs as short: each kernel, column and period is a choice."""
    total, width = 0.0, max(2, len(views.columns))
    for _, atom in atoms(program):
        named = len(set().union(*map(views.columns_in, atom.features))) if atom.features else width
        operations = sum(isinstance(node, Operation) for feature in atom.features for node in feature.walk())
        is_wave = atom.kernel.name in ("periodic", "spectral") and isinstance(atom.kernel.args[0], Name)
        total += 1 + math.log(math.comb(width, min(named, width))) + 2 * operations + 3 * is_wave
    return total


def score_of(
    sample: Sample, genome: Genome, losses: np.ndarray, charge: float, training: Training = UNTRIED
) -> Score:
    """Held-out rows did take part in fitting constants and choosing structure; the charge makes up for it."""
    blocks = in_blocks(_charged(sample, losses, charge))
    record = {
        "program": str(genome.program),
        "genes": genome[1:],
        "blocks": [float(f"{block:.6g}") for block in blocks],
        "over_chance": _over_chance(sample, losses, charge),
        "charge": charge,
        "plain": float(losses.mean()),
        "training": training,
    }
    return Score(float(blocks.mean()), genome.program.size, json.dumps(record))


def _over_chance(sample: Sample, losses: np.ndarray, charge: float) -> float:
    """Rows of one group may be near copies, and so count as one, up to a few."""
    groups = sample.problem.splitter.groups
    places = None if groups is None else np.unique(groups, return_inverse=True)[1]
    copies = 1 if places is None else min(MOST_COPIES, len(places) / (places.max() + 1))
    ours = _charged(sample, losses, copies * max(charge, 0))
    sides = in_blocks(ours), in_blocks(chance(sample))
    least = 0.1 * np.median(sides[1]) + 1e-300  # Logarithms keep a few large losses from being all the noise.
    return max(lead(*sides), lead(*(np.log(side + least) for side in sides))) / math.sqrt(copies)


def _charged(sample: Sample, losses: np.ndarray, charge: float) -> np.ndarray:
    weights = sample.weights
    share = charge * (weights @ weights) / weights.sum() ** 2  # for each of as many equal rows as say as much
    return losses * math.exp(np.clip(2 * share, -10, 10)) if sample.regression else losses + share


def results(population: list[Individual]) -> list[Result]:
    found = []
    for candidate, score in (item for item in population if math.isfinite(item.score.loss)):
        record = json.loads(score.detail)
        power, guide, starts = record["genes"]
        genome = Genome(read_program(record["program"]), power, guide, tuple(starts))
        figures = np.array(record["blocks"]), record["over_chance"], record["charge"], record["plain"]
        found.append(Result(score.loss, genome, *figures, Training(*record["training"]), candidate))
    return found


def in_blocks(losses: np.ndarray) -> np.ndarray:
    count = min(BLOCKS, len(losses))
    return np.bincount(np.arange(len(losses)) % count, losses) * count / len(losses)


def lead(blocks: np.ndarray, other: np.ndarray) -> float:
    """By how many standard errors the first loss lies below the other."""
    gains = other - blocks
    return float(gains.mean() / (gains.std() / math.sqrt(max(1, len(gains) - 1)) + 1e-12))


def ranked(pool: list[Result]) -> list[Result]:
    """Best first, and each structure once."""
    best: dict[Any, Result] = {}
    for result in sorted(pool, key=lambda result: (result.loss, result.genome.program.size)):
        best.setdefault(structure(result.genome), result)
    return list(best.values())


def structure(genome: Genome) -> Any:
    """Alike for programs that differ only in their constants, the names of these, and the order of terms."""
    names = genome.program.params

    def outline(term: Any) -> tuple[Any, ...]:
        return tuple("" if node.label in names else str(node.label) for node in term.walk())

    return genome.power, genome.guide, *sorted(map(outline, genome.terms))


def is_proved(program: Program) -> bool:
    return proved_psd(with_values(expand(program), program.values))
