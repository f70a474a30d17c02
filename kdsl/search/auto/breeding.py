"""Which moves are tried on which parents."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kdsl.search.auto.fitness import Candidate, Result, lead
from kdsl.search.auto.genome import WAVES, Factor, Genome
from kdsl.search.auto.views import Views

CLASSIFYING = (("laplace", "ranks"), ("rq", "logs"), ("rbf", "ranks"), ("rbf", "logs"))
REGRESSING = (("matern", "logs"), ("laplace", "ranks"), ("rbf", "logs"))
WHOLE_ROWS = (("rq", "raw"), ("rbf", "unit"), ("linear", "unit"))
NEAR_TIE = 2.0  # standard errors
MUTANTS = 12
MOST_SEASONS = 9
MEAN_RANK = 3  # of a mutant's parent


@dataclass(frozen=True)
class Breeder:
    views: Views
    regression: bool
    soft: bool  # whether kernels may include `equal()`
    starts: tuple[Factor, ...]
    left_out: frozenset[str] = frozenset()

    @property
    def tuned_rbf(self) -> Candidate:
        return Candidate("plant", Genome(), self._factor("rbf", "scaled" if self.views.columns else "raw"))

    def founders(self) -> list[Candidate]:
        empty, starts = Genome(soft=self.soft), (Candidate("adopt", Genome(), start) for start in self.starts)
        others = (Candidate(move, empty, argument) for move, argument in self._founding_moves())
        return self._allowed([self.tuned_rbf, *starts, *others])

    def offspring(self, pool: list[Result]) -> list[Candidate]:
        """Every move that suits the leader, and those that give a promising founder its chance."""
        leader = pool[0].genome
        children = (Candidate(move, leader, argument) for move, argument in self._leading_moves(leader))
        return self._allowed([*children, *self._second_chances(pool)])

    def mutants(self, pool: list[Result], rng: np.random.Generator) -> list[Candidate]:
        """Any moves with any donors, on parents that are likely to be among the best."""
        candidates = []
        for ranks in rng.exponential(MEAN_RANK, (MUTANTS, 2)):
            parent, mate = (pool[min(int(rank), len(pool) - 1)].genome for rank in ranks)
            moves = list(self._random_moves(mate, rng))
            move, argument = moves[rng.integers(len(moves))]
            candidates.append(
                Candidate(move, Genome(soft=self.soft) if move == "plant" else parent, argument)
            )
        return self._allowed(candidates)

    def _founding_moves(self) -> Iterator[tuple[str, Any]]:
        if not self.views.is_narrow:
            yield from (("plant", self._factor(*pair)) for pair in WHOLE_ROWS)
            if self.views.columns:
                yield from [
                    ("plant", self._factor("rq", "scaled")),
                    ("interact", self._factor("rbf", "scaled")),
                ]
            return
        freedom = 1.0 * self.regression
        for pair in REGRESSING if self.regression else CLASSIFYING:
            yield "plant", self._factor(*pair, freedom)
        if self.views.share_a_unit and not self.regression:
            yield "plant", Factor("rbf", "raw", self.views.columns)
        yield "interact", self._factor("rbf", "scaled", freedom)
        yield from ((move, self._factor("linear", "scaled")) for move in ("interact", "plant"))
        yield from (("repeat", family) for family in WAVES)
        yield from (("season", cycle) for cycle in self.views.seasons[:MOST_SEASONS])

    def _leading_moves(self, genome: Genome) -> Iterator[tuple[str, Any]]:
        if not self.views.is_narrow:
            return
        if self.regression:
            yield from (("extend", self._factor(*pair, 1.5)) for pair in REGRESSING)
            yield from [("weigh", 2.0), ("shorten", None)]
        else:
            yield from [("weigh", 0.6), ("weigh", 1.5), *[("margin", None)] * self.soft]
            if genome.searched:
                yield from (("recast", self._factor(*pair)) for pair in CLASSIFYING[::3])
        yield from [
            ("interact", self._factor("rbf", "scaled", 1.0 * self.regression)),
            ("repeat", "periodic"),
        ]
        yield from [("widen", None), ("prune", 0.02), ("prune", 0.15)]
        yield from (("season", cycle) for cycle in self.views.seasons[:MOST_SEASONS])

    def _second_chances(self, pool: list[Result]) -> Iterator[Candidate]:
        leader, crossed = pool[0], self.regression or pool[0].candidate.move != "plant"
        for result in pool:
            (move, parent, argument), genome = result.candidate, result.genome
            is_close, is_tied = result.loss < 2 * leader.loss, lead(leader.blocks, result.blocks) < NEAR_TIE
            if move == "interact" and not parent.terms and argument.family == "rbf" and self.views.is_narrow:
                yield Candidate("widen", genome)
            elif move == "repeat" and is_close and not self.regression:
                yield Candidate("polish", genome)
            elif result.candidate == self.tuned_rbf and is_tied and self.soft:
                yield Candidate("margin", genome)
            elif move == "adopt" and is_close and not any(factor.text for factor in leader.genome.factors):
                yield Candidate("cross", leader.genome, genome)
            elif move == "plant" and is_tied and not crossed and result is not leader:
                crossed = True
                yield Candidate("cross", leader.genome, genome)

    def _random_moves(self, mate: Genome, rng: np.random.Generator) -> Iterator[tuple[str, Any]]:
        narrow, freedom = self.views.is_narrow, round(float(rng.uniform(0.3, 2.5)), 1)
        family = str(rng.choice(["rbf", "rq", "matern", *(["laplace", "additive"] if narrow else [])]))
        view = str(rng.choice(["scaled", "logs", "ranks"] if narrow else ["raw", "unit"]))
        donor = self._factor(family, view, freedom * (narrow and self.regression and family != "additive"))
        yield from [("plant", donor), ("plant", donor), ("cross", mate), ("extend", donor), ("shorten", None)]
        if narrow:
            count = rng.integers(1, len(donor.columns), endpoint=True)
            some = replace(donor, columns=self.views.ordered(rng.choice(donor.columns, count, replace=False)))
            yield from [("extend", some), ("multiply", some), ("recast", donor), ("gate", donor)]
            yield from [("interact", donor), ("repeat", str(rng.choice(list(WAVES)))), ("widen", None)]
            yield from [("weigh", freedom), ("prune", round(float(rng.uniform(0.01, 0.4)), 2))]
            yield from [("margin", None)] * self.soft

    def _factor(self, family: str, view: str, freedom: float = 0.0) -> Factor:
        """On all columns."""
        columns = () if view in ("raw", "unit") else self.views.columns
        return Factor(family, "scaled" if view in self.left_out else view, columns, freedom=freedom)

    def _allowed(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        return [candidate for candidate in candidates if candidate.move not in self.left_out]
