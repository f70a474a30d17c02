"""Which mutations are tried on which parents."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kdsl.search.auto.fitness import ADOPT, KEEP, Candidate, Result
from kdsl.search.auto.genome import Genome, atoms
from kdsl.search.auto.mutations import SHARES
from kdsl.search.auto.views import Views

CLASSIFYING = (("laplace", "rank"), ("rq", "logscale"), ("rbf", "rank"))
REGRESSING = (("matern", "logscale"), ("laplace", "rank"), ("rbf", "logscale"))
WHOLE_ROWS = (("rq", ""), ("rbf", "unit"), ("linear", "unit"))
SCREENS = ("interact", "derive", "repeat", "select", "season")
MUTANTS = 12
MOST_SEASONS = 9
MEAN_RANK = 2  # of a mutant's parent

Choice = tuple[Any, ...]  # a mutation and its arguments


@dataclass(frozen=True)
class Breeder:
    views: Views
    regression: bool
    starts: tuple[Genome, ...]
    left_out: frozenset[str] = frozenset()

    def tuned_rbf(self, power: float = 1.0) -> Candidate:
        return Candidate("plant", Genome(power=power), ("rbf", "standard" if self.views.can_scale else ""))

    def scouts(self) -> list[Candidate]:
        """The tuned RBF, the starts, and one founder for each power of the target that is defined."""
        lowest, starts = self.views.lowest_target, (Candidate(ADOPT, start) for start in self.starts)
        powers = (
            [1.0, *[0.5] * (lowest >= 0), *[0.0] * (lowest > 0)] if "warp" not in self.left_out else [1.0]
        )
        scouts = (_on(Genome(power=power), [next(self._founding())])[0] for power in powers)
        return self._allowed([self.tuned_rbf(), *starts, *scouts])

    def founders(self, power: float) -> list[Candidate]:
        starts = (Candidate(ADOPT, start._replace(power=power)) for start in self.starts)
        return self._allowed([self.tuned_rbf(power), *starts, *_on(Genome(power=power), self._founding())])

    def offspring(self, pool: list[Result], screens_only: bool = False) -> list[Candidate]:
        """Every mutation that suits the leader, and those that give a promising rival its chance.

        With `screens_only`, those that more rows may let find something new; and then what refines that.
        """
        leader = pool[0]
        choices = [
            c
            for c in self._leading(leader.genome)
            if c != (leader.candidate.mutation, *leader.candidate.arguments) or c[0] in SCREENS
        ]
        if screens_only:
            is_new, is_plain = (
                leader.candidate.mutation != KEEP,
                not any(a.weights for _, a in atoms(leader.genome.program)),
            )
            allowed = (*SCREENS, *("widen", "recast", "prune") * is_new)
            choices = [c for c in choices if c[0] in allowed] + [("weigh", 0.4)] * (
                is_plain and self.views.is_narrow
            )
            return self._allowed(_on(leader.genome, choices))
        return self._allowed([*_on(leader.genome, choices), *self._second_chances(pool)])

    def mutants(self, pool: list[Result], rng: np.random.Generator) -> list[Candidate]:
        """Any mutations, of parents that are likely to be among the best."""
        shares = np.array([share * (name not in self.left_out) for name, share in SHARES.items()])
        candidates = []
        for name in (
            rng.choice(list(SHARES), MUTANTS, p=shares / shares.sum()).tolist() if shares.any() else ()
        ):
            parent, mate = (
                pool[int(rng.exponential(mean)) % len(pool)].genome for mean in (MEAN_RANK, 8 * MEAN_RANK)
            )
            candidates.append(Candidate(name, parent, (mate,) * (name == "cross"), int(rng.integers(2**31))))
        return candidates

    def _founding(self) -> Iterator[Choice]:
        views, freedom = self.views, 0.5 * self.regression
        if self.regression and views.is_series:
            yield "trend", views.times[0]
            return
        if views.is_narrow:
            yield from (
                ("plant", *pair, freedom) for pair in (REGRESSING if self.regression else CLASSIFYING)
            )
            yield from [("blend", *CLASSIFYING[:2])] * (not self.regression)
            yield from [("plant", "rbf", "")] * (views.share_a_unit and not self.regression)
            yield from [
                ("plant", "linear", "standard"),
                ("interact", "affine"),
                ("interact", "linear", 0),
                ("derive", "formulas"),
            ]
            yield from (("repeat", family) for family in ("periodic", "spectral"))
            yield from (("season", cycle) for cycle in views.seasons[:MOST_SEASONS])
            yield from (("trend", column) for column in views.times if self.regression)
        else:
            yield from (("plant", *pair) for pair in WHOLE_ROWS if not (views.raw_view and pair[1]))
            yield from [("plant", "rq", "standard")] * views.can_scale
        yield from [("interact", "rbf", freedom), ("select", 5), ("select", 15)]
        if views.are_counts:
            yield "plant", "tanimoto" if views.are_bits else "chi2", ""

    def _leading(self, genome: Genome) -> Iterator[Choice]:
        if self.regression:
            if self.views.is_series:
                yield from (("season", cycle) for cycle in self.views.seasons)
                return
            yield from (("drift", column) for column in self.views.times)
        if not self.views.is_narrow:
            yield from [("prune", 0.05), ("select", 5)]
            return
        if self.regression:
            yield from (("add", *pair, 0.75) for pair in REGRESSING[:2])
            yield "weigh", 1.0
        else:
            yield from [("weigh", 0.3), ("weigh", 0.75)]
            yield from [("relearn",)] * (genome.guide == "Gaussian")
            if any(0 < len(a.features) < len(self.views.columns) for _, a in [*atoms(genome.program)][-1:]):
                yield from (("recast", *pair) for pair in CLASSIFYING[:2])
        yield from [
            ("interact", "rbf", 0.5),
            ("repeat", "periodic"),
            ("derive", "formulas"),
            ("derive", "products"),
        ]
        yield from [("widen",), ("prune", 0.02), ("prune", 0.15)]
        yield from (("season", cycle) for cycle in self.views.seasons[:MOST_SEASONS])

    def _second_chances(self, pool: list[Result]) -> Iterator[Candidate]:
        leader = pool[0]
        for result in pool:
            (name, parent, arguments, _), genome = result.candidate, result.genome
            if name in ("interact", "repeat") and not parent.terms:
                yield from [Candidate("widen", genome)] * (arguments[0] == "rbf")
                yield from [Candidate("relearn", genome)] * (result.loss < 2 * leader.loss)
            elif name == ADOPT and genome.starts[0] not in leader.genome.starts:
                yield Candidate("cross", leader.genome, (genome, True))
                yield Candidate("weigh", genome, (0.75,))

    def _allowed(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        return [
            c
            for c in candidates
            if self.left_out.isdisjoint([c.mutation, *(a for a in c.arguments if isinstance(a, str))])
        ]


def _on(parent: Genome, choices: Iterable[Choice]) -> list[Candidate]:
    return [Candidate(name, parent, tuple(arguments)) for name, *arguments in choices]
