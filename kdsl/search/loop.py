"""The evolution loop. A method configures it with a first population, a fitness and a way to breed."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import wait
from functools import partial
from hashlib import blake2b
from itertools import islice
from threading import get_ident
from time import monotonic
from typing import Any, NamedTuple, Protocol

import numpy as np

from kdsl.compiler.blas import one_blas_thread
from kdsl.compiler.diagnosis import NotFinite
from kdsl.compiler.threads import PATIENCE_SECONDS, in_background, parallel_map
from kdsl.search.ledger import DISCARDED, KEY_BYTES, Ledger, Score

CHECKPOINT_SECONDS = 1.0


class Fitness(Protocol):
    """Scores genomes, on several threads at once or, pickled, on other machines. It must not use chance."""

    @property
    def stage(self) -> str:
        """Differs between fitnesses of one search that may score a genome differently."""

    def identify(self, genome: Any, /) -> bytes:
        """Equal for genomes that need only one evaluation between them."""

    def __call__(self, genome: Any, /) -> Score: ...


class Individual(NamedTuple):
    genome: Any
    score: Score


class Generation(NamedTuple):
    evaluations: int
    best_loss: float
    stage: str  # Losses compare only within one.


Breed = Callable[[list[Individual]], Sequence[Any]]
# Scores genomes, and hands over each score with its genome's position, until `proceed` says to stop.
Evaluator = Callable[[Fitness, Sequence[Any], Callable[[int, Score], None], Callable[[], bool]], None]


def score_of(fitness: Fitness, genome: Any) -> Score:
    try:
        with np.errstate(all="ignore"):
            score = fitness(genome)
    except NotFinite:
        return DISCARDED
    return DISCARDED if math.isnan(score.loss) or math.isnan(score.tiebreak) else score


def on_threads(
    fitness: Fitness,
    genomes: Sequence[Any],
    deliver: Callable[[int, Score], None],
    proceed: Callable[[], bool],
) -> None:
    """The caller only waits, so it hears Ctrl-C at once, and need not see a long evaluation out."""
    wanted = True

    def evaluate(at: int) -> None:
        if wanted and proceed():
            with one_blas_thread():
                deliver(at, score_of(fitness, genomes[at]))

    try:
        done = in_background(partial(parallel_map, evaluate, range(len(genomes))))
        while not wait([done], PATIENCE_SECONDS).done:
            proceed()
        done.result()
    finally:
        wanted = False


class Search:
    """One run's chance, budget and memory. Its course does not depend on how candidates are shared out."""

    def __init__(
        self,
        seed: int,
        ledger: Ledger | None = None,
        max_evaluations: int | None = None,
        max_time: float | None = None,
        evaluator: Evaluator = on_threads,
        callback: Callable[["Search"], None] | None = None,
    ) -> None:
        self.rng, self.ledger = np.random.default_rng(seed), ledger or Ledger({})
        self.max_evaluations, self.max_time = max_evaluations, max_time
        self.evaluator, self.callback = evaluator, callback
        self.evaluations = self.resumed = self.discarded = 0
        self.history: list[Generation] = []
        self.stopped = False  # Set once the budget has left a candidate unscored.
        self._started = self._saved = monotonic()
        self._thread = get_ident()

    @property
    def seconds(self) -> float:
        return monotonic() - self._started

    def __str__(self) -> str:
        best = f", best loss {self.history[-1].best_loss:.4g}" if self.history else ""
        return f"generation {len(self.history)}, {self.evaluations:,} evaluations{best}"

    def evolve(
        self, genomes: Sequence[Any], fitness: Fitness, breed: Breed, generations: float = math.inf
    ) -> Iterator[list[Individual]]:
        """Each generation, the given one first, until `breed` has no more or the budget ends."""
        count = 0
        while genomes and not self.stopped and (population := self.evaluate(genomes, fitness)):
            best = min(item.score.loss for item in population)
            self.history.append(Generation(self.evaluations, best, fitness.stage))
            self._report()
            yield population
            count += 1
            genomes = breed(population) if count < generations else []

    def evaluate(self, genomes: Iterable[Any], fitness: Fitness) -> list[Individual]:
        """The genomes with their scores, in order, less those that the budget does not reach."""
        stage, ledger = fitness.stage.encode(), self.ledger
        keyed = [
            (blake2b(stage + fitness.identify(item), digest_size=KEY_BYTES).digest(), item)
            for item in genomes
        ]
        new: dict[bytes, Any] = {}
        for key, genome in keyed:
            if key not in ledger.claimed:
                new.setdefault(key, genome)
        while new and not self.stopped:
            # Discarded candidates are free, so it can take several batches to use up the budget exactly.
            room = len(new) if self.max_evaluations is None else self.max_evaluations - self.evaluations
            batch = {key: new.pop(key) for key in list(islice(new, room))}
            self._compute({key: genome for key, genome in batch.items() if key not in ledger}, fitness)
            self.stopped = not batch or not all(key in ledger for key in batch)
            for key in filter(ledger.__contains__, batch):
                was_restored, counts = key in ledger.restored, ledger.claim(key) != DISCARDED
                self.evaluations += counts
                self.resumed += counts and was_restored
                self.discarded += not counts
        return [Individual(genome, ledger.claimed[key]) for key, genome in keyed if key in ledger.claimed]

    def _compute(self, genomes: dict[bytes, Any], fitness: Fitness) -> None:
        keys, usable = list(genomes), self.evaluations > 0

        def deliver(at: int, score: Score) -> None:
            nonlocal usable
            self.ledger.fresh[keys[at]], usable = score, usable or math.isfinite(score.loss)

        def proceed() -> bool:
            if get_ident() == self._thread and monotonic() - self._saved > CHECKPOINT_SECONDS:
                self._report()
            return self.max_time is None or self.seconds < self.max_time or not usable

        if keys:
            self.evaluator(fitness, list(genomes.values()), deliver, proceed)

    def _report(self) -> None:
        if monotonic() - self._saved > CHECKPOINT_SECONDS:
            self.ledger.save()
            self._saved = monotonic()
        if self.callback:
            self.callback(self)
