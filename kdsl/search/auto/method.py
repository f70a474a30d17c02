"""The default search: breed on a sample, then race the best on fresh folds and on more rows."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kdsl.compiler.diagnosis import NotFinite
from kdsl.compiler.kernel import Kernel
from kdsl.language.errors import KdslError, KdslWarning
from kdsl.language.program import Program
from kdsl.search.auto.breeding import Breeder
from kdsl.search.auto.fitness import Candidate, Result, Stage, is_proved, lead, ranked, results
from kdsl.search.auto.genome import Factor
from kdsl.search.auto.moves import MOVES
from kdsl.search.auto.racing import Lane, run_heat
from kdsl.search.auto.rendering import formula_of, render
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.views import Views
from kdsl.search.auto.words import importances, sentences
from kdsl.search.loop import Search
from kdsl.search.outcome import FrontEntry, Outcome, pareto_front
from kdsl.search.problem import Problem

SCALING_ROWS = 20_000
RIDGE_ROWS = 2000
MAX_CLASSES = 32
PROGRESS = 0.99  # a generation that does not cut the loss to this share ends the breeding
SOME_LEAD, CLEAR_LEAD = 1.0, 3.0  # in standard errors
POOL = 200
INGREDIENTS = {*MOVES, "logs", "ranks", "equal", "race"} - {"plant", "adopt", "rescore"}
NO_SIGNAL = "No kernel predicted held-out rows better than chance, so this is the tuned RBF."
WEAK_SIGNAL = "Its lead over chance is small enough to be luck."


@dataclass(frozen=True)
class Auto:
    """Breeds on at most `rows` rows, and races `finalists` on up to `racing_rows`.

    `without` lists moves, views, `equal` or `race` to leave out, with commas between them.
    """

    folds: int = 5
    rows: int = 1000
    racing_rows: int = 8000
    finalists: int = 4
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
            yield run.outcome()
        if run.pool:
            yield run.outcome(explained=True)


class Run:
    def __init__(self, settings: Auto, search: Search, problem: Problem) -> None:
        self.settings, self.search, self.problem = settings, search, _commonest_classes(problem)
        self.views = Views(
            problem.sample(SCALING_ROWS, search.rng), frozenset(problem.table.gappy_columns().tolist())
        )
        self.nursery = self._stage("breeding", max(settings.rows, 2 * self.problem.n_classes))
        # A row's weight cannot reach `equal()`, and an approximate fit does not honour it.
        soft = self.views.is_narrow and len(problem) <= settings.racing_rows and not np.ptp(problem.costs)
        soft = soft and not problem.is_regression and "equal" not in settings.left_out
        self.breeder = Breeder(self.views, problem.is_regression, soft, self._starts(), settings.left_out)
        self.pool: list[Result] = []
        self.progressed = False
        self.rbf: Result | None = None
        self.champion: Lane | None = None

    def steps(self) -> Iterator[None]:
        """Pauses whenever there may be a new best. A budget, if there is one, is spent on mutants."""
        search = self.search
        for population in search.evolve(
            self.breeder.founders(), self.nursery, lambda _: self._offspring(), self.settings.generations
        ):
            self._admit(results(population))
            yield from [None] * bool(self.pool)
        yield from self._race()
        idle = 0
        while (search.max_time or search.max_evaluations) and self.pool and not search.stopped and idle < 20:
            before = search.evaluations
            mutants = self.breeder.mutants(self.pool, search.rng)
            for population in search.evolve(mutants, self.nursery, lambda _: self._offspring(), 2):
                self._admit(results(population))
            yield from self._race()
            idle = 0 if search.evaluations > before else idle + 1

    def _admit(self, newcomers: list[Result]) -> None:
        to_beat = PROGRESS * self.pool[0].loss if self.pool else np.inf
        self.rbf = self.rbf or next((r for r in newcomers if r.candidate == self.breeder.tuned_rbf), None)
        self.pool = ranked(self.pool + newcomers)[:POOL]
        self.progressed = bool(self.pool) and self.pool[0].loss < to_beat

    def _offspring(self) -> list[Candidate]:
        return self.breeder.offspring(self.pool) if self.progressed else []

    def _race(self) -> Iterator[None]:
        """Each heat passes its best on to the next. A later race must beat the champion beyond noise."""
        holder, entrants = self.champion, self.pool[: self.settings.finalists]
        if len(self.problem) > 2 * len(self.nursery.sample):
            # More rows may suit a plain kernel better than a sample shows.
            plain = [result for result in self.pool if result.candidate.move in ("plant", "adopt")]
            entrants = ranked([*entrants, *plain[: self.settings.finalists], *filter(None, [self.rbf])])
        lanes = [Lane(result, result) for result in entrants]
        for heat in self.heats:
            lanes = run_heat(self.search, heat, lanes)[: max(2, (len(lanes) + 1) // 2)]
            if lanes and not holder:
                self.champion = lanes[0]
                yield
        if not lanes or self.search.stopped:
            return
        if not holder or lead(lanes[0].result.blocks, holder.result.blocks) > SOME_LEAD:
            self.champion = lanes[0]
            yield

    @cached_property
    def heats(self) -> list[Stage]:
        """Samples that double, or for few rows the same rows in new folds. Leave-one-out has no new folds."""
        problem, size = self.problem, len(self.nursery.sample)
        most = min(len(problem), self.settings.racing_rows)
        if "race" in self.settings.left_out:
            return []
        if problem.is_regression:
            return [self._stage("racing", most)] if (most := min(most, RIDGE_ROWS)) > size else []
        sizes = [most >> halvings for halvings in range(10, 0, -1) if most >> halvings >= 1.5 * size]
        return [
            self._stage("racing", count, deals=min(3, max(1, 2000 // count)))
            for count in (*sizes, max(most, size))
        ]

    def _stage(self, name: str, count: int, deals: int = 1) -> Stage:
        part, rng = self.problem.sample(count, self.search.rng), self.search.rng
        if part.groups is not None and not np.ptp(part.groups):
            part = replace(part, groups=None)  # The other groups are too small to be drawn.
        folds = np.array([part.folds(self.settings.folds, rng) for _ in range(deals)])
        return Stage(f"auto {name} {len(part)}", Sample(self.views, part, folds))

    def _starts(self) -> tuple[Factor, ...]:
        starts = []
        for program in self.problem.start:
            # A kernel that does not suit these columns or rows is the user's to hear of.
            Kernel(self.views.fitted(program))(self.nursery.sample.table)
            if is_proved(program):
                # Its maps are fitted to the search's own rows, as the other terms' are.
                text = str(replace(program, tables=replace(program.tables, scales={})))
                starts.append(Factor("start", constants=tuple(program.values.values()), text=text))
            else:
                message = f"the start kernel `{program.body!s:.80}` is left out, as it is not proved PSD"
                warnings.warn(message, KdslWarning, stacklevel=2)
        return tuple(starts)

    def outcome(self, explained: bool = False) -> Outcome:
        sample, (winner, origin) = self.nursery.sample, self.champion or Lane(self.pool[0], self.pool[0])
        notes: tuple[str, ...] = (WEAK_SIGNAL,) if winner.over_chance < CLEAR_LEAD else ()
        if self.rbf and winner.over_chance < SOME_LEAD and not winner.genome.terms[0].factors[0].text:
            winner, origin, notes = self.rbf, self.rbf, (NO_SIGNAL,)
        program = render(winner.genome, self.views)
        outcome = Outcome(
            program,
            winner.genome.C,
            epsilon=None,
            front=(FrontEntry(_size(program), origin.loss, program),),
            sentences=sentences(winner.genome, sample) + notes,
            loss_name=f"held-out {'squared error' if sample.regression else 'Brier score'}, with charges",
        )
        if explained:
            outcome = replace(outcome, front=self._front(outcome.front[0]))
            with suppress(NotFinite, np.linalg.LinAlgError):
                outcome = replace(outcome, importances=importances(winner.genome, sample))
        return outcome

    def _front(self, winner: FrontEntry) -> tuple[FrontEntry, ...]:
        """By the losses in breeding. What led there but lost the race is left out."""
        programs = ((formula_of(r.genome, self.views), r.loss) for r in self.pool if r.loss > winner.loss)
        smaller = [FrontEntry(_size(p), loss, p) for p, loss in programs if _size(p) < winner.size]
        front = pareto_front([*smaller, winner])
        return tuple(entry._replace(kernel=self.views.fitted(entry.kernel)) for entry in front)


def _size(program: Program) -> int:
    """Its nodes and its weights."""
    return program.size + sum(len(param.columns) for param in program.weights)


def _commonest_classes(problem: Problem) -> Problem:
    """The pairs of classes grow as a square, and a few dozen classes show which kernel suits the rest."""
    if problem.n_classes <= MAX_CLASSES:
        return problem
    kept = np.sort(np.argsort(-np.bincount(problem.y), kind="stable")[:MAX_CLASSES])
    part = problem.subset(np.flatnonzero(np.isin(problem.y, kept)))
    return replace(part, y=kept.searchsorted(part.y), n_classes=MAX_CLASSES)
