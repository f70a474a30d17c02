"""What a search has bred so far, and the outcome that it amounts to."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from kdsl.analysis.simplify import simplify
from kdsl.language.errors import KdslError
from kdsl.language.program import Program
from kdsl.language.syntax import rounded
from kdsl.model.findings import Start
from kdsl.search.auto.finishing import finished, ordered
from kdsl.search.auto.fitness import ADOPT, CLEAR_LEAD, SOME_LEAD, Result, is_proved, ranked, structure
from kdsl.search.auto.genome import Genome
from kdsl.search.auto.limits import importances, used_columns
from kdsl.search.auto.racing import simplest
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.trial import untried
from kdsl.search.auto.words import sentences
from kdsl.search.outcome import FrontEntry, Outcome, pareto_front
from kdsl.search.problem import Problem

POOL = 100
NO_SIGNAL = "No kernel predicted held-out rows better than chance"
WEAK_SIGNAL = "Its lead over chance is small enough to be luck."


class Standings:
    """`pool` has the best first, all scored on `sample`."""

    def __init__(self, problem: Problem, sample: Sample) -> None:
        self.problem, self.sample, self.views = problem, sample, sample.views
        self.pool: list[Result] = []
        self.rbf: Result | None = None
        self._adopted: dict[int, Result] = {}
        self._first_sample, self._best_beside_starts = sample, np.inf

    def admit(self, newcomers: list[Result]) -> None:
        self.pool = ranked(self.pool + newcomers)[:POOL]
        self._adopted |= {r.genome.starts[0]: r for r in newcomers if r.candidate.mutation == ADOPT}
        if self.pool and self.sample is self._first_sample:
            self._best_beside_starts = self.pool[0].loss

    def outcome(self, champion: Result | None, explained: bool = False) -> Outcome:
        sample, winner = self.sample, champion or simplest(self.pool, self.sample)
        notes: tuple[str, ...] = (WEAK_SIGNAL,) if winner.over_chance < CLEAR_LEAD else ()
        if self.rbf and winner.over_chance < SOME_LEAD and not winner.genome.starts:
            winner, notes = self.rbf, (f"{NO_SIGNAL}, so this is the tuned RBF.",)
        elif winner.over_chance < SOME_LEAD:
            notes = (f"{NO_SIGNAL}.",)
        genome = ordered(sample, winner.genome)
        program, factor = finished(genome, self.views)
        learner, C, svc_C = winner.training if winner.training.learner else untried(genome, sample)
        factor /= float(self.problem.costs.mean())
        bred = next((r for r in self.pool if structure(r.genome) == structure(genome)), self.pool[0])
        entry = FrontEntry(
            _size(program), bred.loss, self.views.fitted(simplify(program) if explained else program)
        )
        outcome = Outcome(
            entry.kernel,
            rounded(svc_C * factor),
            epsilon=None,
            front=(entry,),
            sentences=sentences(genome, sample) + notes,
            loss_name=f"held-out {'squared error' if sample.regression else 'log loss'}, with charges",
            learner=learner,
            learner_C=rounded(C * factor),
            power=genome.power,
            moves_threshold=True,
        )
        if explained:
            outcome = replace(outcome, front=self._front(entry, outcome.C), starts=tuple(self._fates(genome)))
            with suppress(KdslError, np.linalg.LinAlgError):
                outcome = replace(outcome, shares=importances(sample.small, genome))
        return outcome

    def _front(self, winner: FrontEntry, C: float) -> tuple[FrontEntry, ...]:
        """By the losses in breeding, and scaled to suit the winner's C. What lost the race is left out."""

        def scaled(genome: Genome) -> Program:
            unit = C * float(self.problem.costs.mean()) / untried(genome, self.sample).svc_C
            return self.views.fitted(simplify(finished(genome, self.views, unit)[0]))

        worse = {finished(r.genome, self.views)[0]: r for r in reversed(self.pool) if r.loss > winner.loss}
        smaller = pareto_front(
            FrontEntry(_size(p), r.loss, p) for p, r in worse.items() if _size(p) < winner.size
        )
        return (*(entry._replace(kernel=scaled(worse[entry.kernel].genome)) for entry in smaller), winner)

    def _fates(self, winner: Genome) -> list[Start]:
        fates = []
        for number, program in enumerate(self.problem.start):
            if (result := self._adopted.get(number)) is None:
                fate = self._why_unscored(program)
            elif structure(result.genome)[2:] == structure(winner)[2:]:
                fate = "won, with its constants tuned"
            else:
                fate = "is a parent of the winner" if number in winner.starts else "was beaten"
                fate += f"; the best on the same rows had {self._best_beside_starts:.4g}"
            fates.append(Start(program.formula, result and result.loss, fate))
        return fates

    def _why_unscored(self, program: Program) -> str:
        if not is_proved(program):
            return "was left out, as it is not proved PSD"
        if 0 < (limit := self.problem.max_columns) < len(used_columns(self.views, program)):
            return f"was left out, as it could not be cut down to {limit} column{'s' * (limit > 1)}"
        return "was not scored: the budget ended first, or its fit failed"


def _size(program: Program) -> int:
    """Its nodes and its weights."""
    return program.size + sum(len(param.elements) - 1 for param in program.params.values())
