"""The default search: breed programs on a sample, then race the best on fresh folds."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kdsl.compiler.engines import engine_for
from kdsl.compiler.kernel import Kernel
from kdsl.language.errors import KdslError, KdslWarning
from kdsl.search.auto.blocks import alike_in_blocks, mixed_in_blocks
from kdsl.search.auto.breeding import Breeder
from kdsl.search.auto.fitness import ADOPT, KEEP, Candidate, Result, Stage, is_proved, ranked, results
from kdsl.search.auto.genome import Genome
from kdsl.search.auto.mutations import MUTATIONS
from kdsl.search.auto.racing import Race, simplest
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.standings import Standings
from kdsl.search.auto.starts import definitions_of, genome_of
from kdsl.search.auto.views import VIEWS, Views
from kdsl.search.loop import Search
from kdsl.search.outcome import Outcome
from kdsl.search.problem import Problem

BLOCK_ROWS, ROWS_A_CLASS = 400, 20
SCALING_ROWS = 20_000
ALL_ROWS_WITHIN = 1.4  # times `rows`
PROGRESS = 0.99  # a generation that does not cut the loss to this share ends the breeding
RACE_EVERY = 1.3  # the factor by which the evaluations grow between two races
INGREDIENTS = {*MUTATIONS, *VIEWS[1:], "warp", "blocks", "squared_hinge", "logistic"} - {"plant"}


@dataclass(frozen=True)
class Auto:
    """Breeds on `rows` rows, and goes on with `finalists` on up to `racing_rows`.

    `without` lists mutations, views, learners or `blocks` to leave out, with commas between them.
    """

    folds: int = 5
    rows: int = 500
    racing_rows: int = 8000
    finalists: int = 3
    generations: int = 5
    without: str = ""

    @property
    def left_out(self) -> frozenset[str]:
        return frozenset(self.without.replace(",", " ").split())

    def run(self, search: Search, problem: Problem) -> Iterator[Outcome]:
        if self.rows < 10 or min(self.finalists, self.generations) < 1:
            raise KdslError("`rows` is at least 10, and `finalists` and `generations` are at least 1")
        for name in sorted(self.left_out - INGREDIENTS):
            raise KdslError(f"`without` takes {', '.join(sorted(INGREDIENTS))}; not `{name}`")
        run = Run(self, search, problem)
        for _ in run.steps():
            yield run.standings.outcome(run.champion)
        if run.standings.pool:
            yield run.standings.outcome(run.champion, explained=True)


class Run:
    def __init__(self, settings: Auto, search: Search, problem: Problem) -> None:
        self.settings, self.search, self.problem = settings, search, problem.commonest_classes()
        self.views = Views(problem.sample(SCALING_ROWS, search.rng), problem)
        self.definitions = definitions_of(problem.start)
        count = max(settings.rows, 2 * self.problem.n_classes)
        sample = self._sample(len(self.problem) if len(self.problem) < ALL_ROWS_WITHIN * count else count)
        self.standings = Standings(problem, sample)
        self.breeder = Breeder(self.views, problem.is_regression, self._starts(), settings.left_out)
        self.race: Race | None = None

    @property
    def champion(self) -> Result | None:
        return self.race.champion if self.race else None

    def steps(self) -> Iterator[None]:
        """Pauses whenever there may be a new best. A budget, if there is one, is spent on mutants."""
        search, settings, standings = self.search, self.settings, self.standings
        yield from self._breed(self.breeder.scouts())
        if not standings.pool:
            return
        power = self._chosen_power()
        standings.pool = [result for result in standings.pool if result.genome.power == power]
        yield from self._breed(self.breeder.founders(power), settings.generations)
        if len(self.problem) > len(standings.sample) and not search.stopped:
            yield from self._move_to(self._larger_sample())
        self.race = Race(self.problem, self._sample, settings.left_out)
        idle = raced = 0
        while not search.stopped and idle < 20:
            if search.evaluations > RACE_EVERY * raced:
                # The race has too few rows to overrule a choice made on many blocks.
                pool, sample = standings.pool, standings.sample
                if self.race.run(
                    search, [simplest(pool, sample)] if sample.cuts else pool[: settings.finalists]
                ):
                    yield
                raced = search.evaluations
            if not (search.max_time or search.max_evaluations):
                return
            before = search.evaluations
            yield from self._breed(self.breeder.mutants(standings.pool, search.rng))
            idle = 0 if search.evaluations > before else idle + 1

    def _breed(
        self, first: list[Candidate], generations: int = 1, screens_only: bool = False
    ) -> Iterator[None]:
        standings, to_beat, progressed = self.standings, np.inf, False
        stage = Stage(f"auto breeding {len(standings.sample)}", standings.sample, self.problem.max_columns)

        def offspring(_: object) -> list[Candidate]:
            return self.breeder.offspring(standings.pool, screens_only) if progressed else []

        for population in self.search.evolve(first, stage, offspring, generations):
            standings.admit(newcomers := results(population))
            rbfs = (r for r in newcomers if r.candidate == self.breeder.tuned_rbf(r.genome.power))
            standings.rbf = next(rbfs, standings.rbf)
            if progressed := bool(standings.pool) and standings.pool[0].loss < to_beat:
                to_beat = PROGRESS * standings.pool[0].loss
                yield

    def _chosen_power(self) -> float:
        """By the held-out error alone, as the evidence for one power says nothing of another."""
        pool = self.standings.pool
        scouts = [result for result in pool if result.candidate.mutation != ADOPT] or pool
        return min(scouts, key=lambda r: r.plain * (1 if r.genome.power == 1 else 1 / PROGRESS)).genome.power

    def _move_to(self, sample: Sample) -> Iterator[None]:
        """The best go on to more rows, with the best plain kernel, which those may suit better."""
        standings = self.standings
        earlier, pool = standings.sample, standings.pool
        plain = [result for result in pool if result.candidate.mutation in ("plant", ADOPT)]
        moving = ranked([*pool[: self.settings.finalists - 1 or 1], *plain[:1]])
        standings.sample, standings.pool = sample, []
        yield from self._breed([Candidate(KEEP, r.genome) for r in moving], self.settings.generations, True)
        if not standings.pool:
            standings.sample, standings.pool = earlier, pool

    def _sample(self, count: int, deals: int = 1) -> Sample:
        part, rng = self.problem.sample(count, self.search.rng), self.search.rng
        folds = [
            part.folds(self.settings.folds, rng) for _ in range(deals if part.splitter.times is None else 1)
        ]
        return Sample(self.views, part, folds, self.definitions)

    def _larger_sample(self) -> Sample:
        """Twice the rows at once; or, if there are more than that, up to `racing_rows` in blocks."""
        settings, finalists = self.settings, self.standings.pool[: self.settings.finalists]
        count = min(len(self.problem), max(settings.racing_rows, 2 * settings.rows))
        size = max(BLOCK_ROWS, ROWS_A_CLASS * self.problem.n_classes)
        if count <= ALL_ROWS_WITHIN * 2 * settings.rows:
            return self._sample(count)
        if "blocks" in settings.left_out:
            return self._sample(2 * settings.rows)
        part = self.problem.sample(count, self.search.rng)
        # The logistic likelihood has no optimum on a block of one class, and each block needs all folds.
        if part.splitter.is_plain and all(result.genome.guide == "Gaussian" for result in finalists):
            engine = engine_for(self.views.fitted(finalists[0].genome.program), part.table)
            blocks = alike_in_blocks(engine, engine.prepare(part.table, np.float64), size)
        else:
            blocks = mixed_in_blocks(np.zeros(count) if part.is_regression else part.y, size)
        part, cuts = part.subset(np.concatenate(blocks)), np.cumsum([*map(len, blocks)])[:-1].tolist()
        folds = [part.folds(settings.folds, self.search.rng)]
        return Sample(self.views, part, folds, self.definitions, tuple(cuts))

    def _starts(self) -> tuple[Genome, ...]:
        starts = []
        for number, program in enumerate(self.problem.start):
            # A kernel that does not suit these columns or rows is the user's to hear of.
            Kernel(self.views.fitted(program))(self.standings.sample.problem.table)
            if is_proved(program):
                starts.append(genome_of(program, self.views, number))
            else:
                message = f"the start kernel `{program.body!s:.80}` is left out, as it is not proved PSD"
                warnings.warn(message, KdslWarning, stacklevel=2)
        return tuple(starts)
