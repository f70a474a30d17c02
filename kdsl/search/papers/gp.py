"""Sums and products of linear, polynomial and RBF kernels (Gârdea and Ciortuz, 2007, section 4.1)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

from kdsl.language.program import Program
from kdsl.language.syntax import Expression, Name, Number, call, index, rounded
from kdsl.search import trees
from kdsl.search.papers.genetic import Genetic


@dataclass(frozen=True)
class GP(Genetic):
    tournament: int = 7
    crossover: float = 0.4
    internal_crossover: float = 0.05
    mutation: float = 0.15
    node_mutation: float = 0.07
    constant_mutation: float = 0.01
    gate_mutation: float = 0.0  # The paper leaves gates to future work.
    log_range: float = 10.0
    max_degree: int = 100

    def space(self, rows: Any, numbers: list[int] | None = None) -> trees.Space:
        kind = trees.Kind({"+": 2, "*": 2}, self._terminal)
        limits = self.initial_depth, self.max_depth, self.max_size
        return trees.Space(
            (kind,),
            lambda parts: Program(parts[0]),
            lambda p: (p.body,),
            *limits,
            partial(_gate, rows, range(rows.shape[1]) if numbers is None else numbers),
        )

    def operators(self) -> dict[trees.Operator, float]:
        return {
            trees.crossover: self.crossover,
            trees.internal_crossover: self.internal_crossover,
            trees.subtree_mutation: self.mutation,
            trees.node_mutation: self.node_mutation,
            trees.constant_mutation: self.constant_mutation,
            trees.gate_mutation: self.gate_mutation,
        }

    def selection(self, ranked: list[Program], rng: Random) -> trees.Parent:
        return lambda: ranked[min(rng.choices(range(len(ranked)), k=self.tournament))]

    def _terminal(self, rng: Random) -> Expression:
        a, b = (rounded(math.exp(min(self.log_range, 700) * rng.uniform(-1, 1))) for _ in range(2))
        match rng.randrange(4):
            case 0:
                return call("linear", a, b)
            case 1:
                return call("poly", rng.randint(1, max(1, self.max_degree)), a, b)
            case 2:
                return call("rbf", a)
        return Number(a)


def _gate(rows: Any, columns: Sequence[int], rng: Random) -> Expression:
    """A soft step along one column, at one row's value."""
    if not columns:
        return Number(0.5)
    row, column = rng.randrange(rows.shape[0]), columns[rng.randrange(len(columns))]
    return call(
        "step", index(Name("x"), column), rounded(rows[row, column]), rounded(2 ** rng.uniform(-5, 0))
    )
