"""A candidate, its fitness on one sample, and how two results compare."""

import json
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kdsl.analysis.proofs import proved_psd
from kdsl.language.expansion import expand
from kdsl.language.program import Program
from kdsl.language.terms import with_values
from kdsl.search.auto.genome import Genome, from_record, start_program, to_record
from kdsl.search.auto.moves import MOVES
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.scoring import chance
from kdsl.search.ledger import DISCARDED, FAILED, Score
from kdsl.search.loop import Individual

BLOCKS = 25
# What one constant fitted to the labels, or one unit of `Genome.searched`, costs on one row.
FITTING_CHARGE, SEARCH_CHARGE, RELATIVE_CHARGE = 0.7, 0.2, 3.0


class Candidate(NamedTuple):
    move: str
    parent: Genome
    argument: Any = None


class Result(NamedTuple):
    loss: float  # with the charges
    genome: Genome
    blocks: np.ndarray  # that loss on parts of the rows, to tell a gain from noise
    over_chance: float  # its lead, in standard errors, over a model that ignores the columns
    candidate: Candidate


@dataclass(frozen=True, eq=False)
class Stage:
    """The genome that a move makes travels in the score, so a checkpoint replays it without the work."""

    stage: str
    sample: Sample

    def identify(self, candidate: Candidate) -> bytes:
        return repr(candidate).encode()

    def __call__(self, candidate: Candidate) -> Score:
        try:
            scored = MOVES[candidate.move](self.sample, candidate.parent, candidate.argument)
        except (np.linalg.LinAlgError, ArithmeticError):
            return FAILED
        if scored is None or not all(is_proved(start_program(f)) for f in scored.genome.factors if f.text):
            return DISCARDED
        blocks = in_blocks(charged(scored.losses, scored.genome, self.sample))
        over_chance = lead(blocks, in_blocks(chance(self.sample)))
        record = [to_record(scored.genome), [float(f"{block:.6g}") for block in blocks], over_chance]
        return Score(float(blocks.mean()), scored.genome.size, json.dumps(record))


def charged(losses: np.ndarray, genome: Genome, sample: Sample) -> np.ndarray:
    """Held-out rows did take part in fitting weights and choosing structure; this makes up for it.

    Where classes are nearly separable a few rows decide all that, so a part of their charge does not shrink
    with the loss.
    """
    weights = sample.weights / sample.weights.max()
    rows = weights.sum() ** 2 / (weights @ weights)  # as many equal rows as say as much
    relative, absolute = genome.searched, FITTING_CHARGE * genome.fitted + SEARCH_CHARGE * genome.searched
    if sample.regression:
        relative, absolute = genome.searched + genome.fitted + len(genome.terms) - 1, 0.0
    return losses * math.exp(min(RELATIVE_CHARGE * relative / rows, 10)) + absolute / rows


def in_blocks(losses: np.ndarray) -> np.ndarray:
    count = min(BLOCKS, len(losses))
    return np.bincount(np.arange(len(losses)) % count, losses) * count / len(losses)


def lead(blocks: np.ndarray, other: np.ndarray) -> float:
    """By how many standard errors the first loss lies below the other."""
    gains = other - blocks
    return float(gains.mean() / (gains.std() / math.sqrt(max(1, len(gains) - 1)) + 1e-12))


def results(population: list[Individual]) -> list[Result]:
    usable = (item for item in population if math.isfinite(item.score.loss))
    records = ((item, json.loads(item.score.detail)) for item in usable)
    return [Result(i.score.loss, from_record(r[0]), np.array(r[1]), r[2], i.genome) for i, r in records]


def ranked(pool: list[Result]) -> list[Result]:
    """Best first, and each genome once."""
    best: dict[Genome, Result] = {}
    for result in sorted(pool, key=lambda result: (result.loss, result.genome.size)):
        best.setdefault(result.genome, result)
    return list(best.values())


def is_proved(program: Program) -> bool:
    return proved_psd(with_values(expand(program), program.values))
