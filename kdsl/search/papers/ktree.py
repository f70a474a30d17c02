"""KTree (Howley and Madden, 2006): a scalar tree over a vector tree that is evaluated both ways round."""

from dataclasses import dataclass
from itertools import accumulate
from random import Random
from typing import Any

from kdsl.language.errors import KdslError
from kdsl.language.program import Program
from kdsl.language.syntax import Expression, Let, Name, Number, call, rounded
from kdsl.search import trees
from kdsl.search.loop import Search
from kdsl.search.papers.fitness import MEASURES, GramFitness
from kdsl.search.papers.genetic import Genetic
from kdsl.search.problem import Problem

ROWS, OUTPUT = (Name("x"), Name("z")), Name("s")
BOTH_WAYS = Let("s", call("dot", Name("v"), call("swap", Name("v"))))


def _scalar_terminal(rng: Random) -> Expression:
    """Whole constants serve as degrees, and the others as scales."""
    if rng.random() < 0.5:
        return OUTPUT
    return Number(float(rng.randint(1, 9)) if rng.random() < 0.5 else rounded(10 ** rng.uniform(-2, 2)))


VECTOR = trees.Kind({"+": 2, "-": 2, "*": 2}, lambda rng: rng.choice(ROWS), 0.4)
SCALAR = trees.Kind({"+": 2, "-": 2, "*": 2, "/": 2, "^": 2, "exp": 1, "tanh": 1}, _scalar_terminal, 0.25)


@dataclass(frozen=True)
class KTree(Genetic):
    population: int = 500
    generations: int = 32
    folds: int = 3
    crossover: float = 0.8
    mutation: float = 0.2
    measure: str = "cv"
    mercer: bool = True
    mercer_rows: int = 250

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.measure not in MEASURES:
            raise KdslError(f"the setting `measure` is one of {', '.join(MEASURES)}")

    def space(self, rows: Any, numbers: list[int] | None = None) -> trees.Space:
        return trees.Space(
            (VECTOR, SCALAR), _assemble, _trees, self.initial_depth, self.max_depth, self.max_size
        )

    def operators(self) -> dict[trees.Operator, float]:
        return {trees.crossover: self.crossover, trees.subtree_mutation: self.mutation}

    def selection(self, ranked: list[Program], rng: Random) -> trees.Parent:
        """Linear ranking: of n programs, the best has n shares and the worst one."""
        shares = list(accumulate(range(len(ranked), 0, -1)))
        return lambda: rng.choices(ranked, cum_weights=shares)[0]

    def fitness(self, stage: str, rows: Any, problem: Problem, search: Search, **changes: Any) -> GramFitness:
        measure, mercer_rows = problem.measure or self.measure, self.mercer * self.mercer_rows
        return super().fitness(stage, rows, problem, search, measure=measure, mercer_rows=mercer_rows)

    def loss_name(self, problem: Problem) -> str:
        return super().loss_name(problem) if problem.measure or self.measure == "cv" else "training loss"


def _assemble(parts: trees.Trees) -> Program:
    return Program(parts[1], (Let("v", parts[0]), BOTH_WAYS))


def _trees(program: Any) -> trees.Trees:
    return program.declarations[0].value, program.body
