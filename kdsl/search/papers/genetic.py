"""What the papers' methods share: generational breeding of trees on standardised columns."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import lru_cache, partial
from itertools import accumulate, chain, count, islice
from random import Random
from typing import Any

import numpy as np

from kdsl.compiler.diagnosis import NotFinite
from kdsl.compiler.workspace import Workspace
from kdsl.language.errors import KdslError
from kdsl.language.expansion import expand
from kdsl.language.program import Program
from kdsl.search.loop import Individual, Search
from kdsl.search.outcome import FrontEntry, Outcome, pareto_front
from kdsl.search.papers.fitness import GramFitness
from kdsl.search.problem import Problem
from kdsl.search.scaling import Scaling
from kdsl.search.trees import Operator, Parent, Space, reproduction

LEAST = {
    "population": 2,
    "generations": 1,
    "folds": 2,
    "rows": 4,
    "steps_per_row": 1,
    "tournament": 1,
    "rounds": 1,
}
PROBE_ROWS = 300
PROBE_STRETCH = 2.0


@dataclass(frozen=True)
class Genetic:
    """A subclass gives the space, the operators with their rates, and the selection."""

    population: int = 70
    generations: int = 600
    folds: int = 4
    C: float = 1.0
    elite: int = 1
    initial_depth: int = 2
    max_depth: int = 12
    max_size: int = 200
    rows: int = 2000  # A larger set is sampled for the search.
    steps_per_row: int = 20  # The solver's cap. A candidate that reaches it has failed.

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.name in LEAST and getattr(self, field.name) < LEAST[field.name]:
                raise KdslError(f"the setting `{field.name}` is at least {LEAST[field.name]}")
        if sum(self.operators().values()) > 1 + 1e-9:
            raise KdslError("the operators' rates add up to more than 1")
        if not self.C > 0 or self.max_depth > 40 or self.initial_depth > min(10, self.max_depth):
            raise KdslError("`C` is above 0, `max_depth` at most 40, and `initial_depth` at most that and 10")

    def space(self, rows: Any, numbers: list[int] | None = None) -> Space:
        """`numbers` are the columns of `rows` that a kernel may pick, unless all are."""
        raise NotImplementedError

    def operators(self) -> dict[Operator, float]:
        raise NotImplementedError

    def selection(self, ranked: list[Program], rng: Random) -> Parent:
        """`ranked` has the best first."""
        raise NotImplementedError

    def fitness(self, stage: str, rows: Any, problem: Problem, search: Search, **changes: Any) -> GramFitness:
        folds, cap = problem.folds(self.folds, search.rng), self.steps_per_row * max(len(problem), 100)
        options: dict[str, Any] = {"measure": problem.measure or "cv", "C": self.C, "max_iter": cap}
        return GramFitness(stage, Workspace(rows), problem, folds, **options | changes)

    def run(self, search: Search, problem: Problem) -> Iterator[Outcome]:
        run = Run(self, search, problem)
        fitness = self.fitness("all", run.rows, run.problem, search)
        for population in search.evolve(run.first_population(), fitness, run.breed, self.generations):
            if run.remember(population):
                yield Outcome(
                    run.scaling.wrap(run.best.genome),
                    self.C,
                    front=run.front(),
                    loss_name=self.loss_name(problem),
                )

    def loss_name(self, problem: Problem) -> str:
        return "negated fitness" if problem.measure else f"{self.folds}-fold loss"


def standing(individual: Individual) -> tuple[float, float, int]:
    return individual.score.loss, individual.score.tiebreak, individual.genome.size


class Run:
    """One search's rows, chance and best programs."""

    def __init__(self, method: Genetic, search: Search, problem: Problem) -> None:
        self.method, self.rng = method, Random(int(search.rng.integers(2**63)))
        self.scaling = Scaling(problem.table)
        self.problem = problem if problem.measure else problem.sample(method.rows, search.rng)
        self.rows = self.scaling.apply(self.problem.table.values)
        self.space = method.space(self.rows, self.scaling.numbers)
        self.by_size: dict[int, Individual] = {}
        probe = Workspace(self._probe_rows(problem, search.rng))
        self.is_robust: Callable[[Program], bool] = lru_cache(1024)(partial(_is_finite, probe))

    def _probe_rows(self, problem: Problem, rng: np.random.Generator) -> Any:
        """The extreme rows, some of them pushed further out, as unseen rows may be."""
        if not isinstance(self.rows, np.ndarray):
            return self.rows[:PROBE_ROWS]
        ends = np.unique([problem.X.argmin(axis=0), problem.X.argmax(axis=0)])[:PROBE_ROWS]
        extremes = self.scaling.apply(problem.table.values[ends])
        rows = np.vstack(
            [extremes if isinstance(extremes, np.ndarray) else extremes.toarray(), self.rows[:PROBE_ROWS]]
        )
        return np.vstack([rows, rows * rng.uniform(0, PROBE_STRETCH, rows.shape)])

    def first_population(self) -> list[Program]:
        drawn = (self.space.random(self.rng) for _ in range(100 * self.method.population))
        return list(islice((p for p in drawn if p.size <= self.space.max_size), self.method.population))

    def breed(self, population: list[Individual]) -> list[Program]:
        ranked = [individual.genome for individual in sorted(population, key=standing)]
        parent, rates = self.method.selection(ranked, self.rng), self.method.operators()
        operators, shares = [*rates, reproduction], [*accumulate(rates.values()), 1.0]
        litters = (
            self.rng.choices(operators, cum_weights=shares)[0](self.space, parent, self.rng) for _ in count()
        )
        return list(
            islice(chain(ranked[: self.method.elite], chain.from_iterable(litters)), self.method.population)
        )

    def remember(self, population: list[Individual]) -> bool:
        """Keeps the front of size against score, and says whether it has changed."""
        changed = False
        for individual in sorted(population, key=standing):
            size = individual.genome.size
            beaten = any(
                other.score <= individual.score
                for other in self.by_size.values()
                if other.genome.size <= size
            )
            if math.isfinite(individual.score.loss) and not beaten and self.is_robust(individual.genome):
                self.by_size[size], changed = individual, True
        return changed

    @property
    def best(self) -> Individual:
        return min(self.by_size.values(), key=standing)

    def front(self) -> tuple[FrontEntry, ...]:
        entries = (
            FrontEntry(size, item.score.loss, self.scaling.wrap(item.genome))
            for size, item in self.by_size.items()
        )
        return pareto_front(entries)


def _is_finite(probe: Workspace, program: Program) -> bool:
    try:
        probe.gram(expand(program), symmetric=True)
    except NotFinite:
        return False
    return True
