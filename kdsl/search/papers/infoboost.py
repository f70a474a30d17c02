"""InfoBoosted GP (Gârdea and Ciortuz, 2007): each round evolves a kernel for the rows that are still hard."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kdsl.compiler.diagnosis import NotFinite
from kdsl.language.errors import KdslError
from kdsl.language.expansion import expand
from kdsl.language.program import Program
from kdsl.search.ledger import Score
from kdsl.search.loop import Individual, Search
from kdsl.search.outcome import Member, Outcome
from kdsl.search.papers.fitness import GramFitness
from kdsl.search.papers.genetic import Run, standing
from kdsl.search.papers.gp import GP
from kdsl.search.problem import Problem

SAMPLE_SHARE, MOST_SAMPLED = 0.7, 200


@dataclass(frozen=True)
class InfoBoost(GP):
    generations: int = 20  # in a round
    rounds: int = 30
    sample: int = 0  # 0 takes 70% of the rows, and at most 200
    threshold: float = 0.0

    def run(self, search: Search, problem: Problem) -> Iterator[Outcome]:
        if problem.is_regression or problem.measure:
            raise KdslError(
                "`infoboost` is for classification; for regression or a fitness, use `gp` or `ktree`"
            )
        run = Run(self, search, problem)
        problem, genomes = run.problem, run.first_population()
        judge = self.fitness("all", run.rows, problem, search)
        distribution = problem.costs / problem.costs.sum()
        members: list[tuple[float, Member]] = []
        for number in range(self.rounds):
            fitness, population = self._on_sample(number, run, distribution, search), []
            for population in search.evolve(genomes, fitness, run.breed, self.generations):  # noqa: B007
                pass
            if found := _best_on_all_rows(population, judge, run):
                program, predictions, loss = found
                confidences = confidences_of(problem.y, predictions, distribution, problem.n_classes)
                distribution = reweighted(problem.y, predictions, distribution, confidences)
                run.remember([Individual(program, Score(loss))])
                if confidences.max() > self.threshold:
                    members.append((loss, Member(run.scaling.wrap(program), tuple(confidences.tolist()))))
                # With no member, the best kernel alone is the model.
                best = (
                    min(members, key=lambda item: item[0])[1].kernel
                    if members
                    else run.scaling.wrap(run.best.genome)
                )
                voters = tuple(member for _, member in members)
                yield Outcome(
                    best, self.C, front=run.front(), members=voters, loss_name=self.loss_name(problem)
                )
            if search.stopped:
                return
            genomes = run.breed(population)

    def _on_sample(self, number: int, run: Run, distribution: np.ndarray, search: Search) -> GramFitness:
        """A row drawn several times is one row of that weight, so its copies share a fold."""
        size = self.sample or min(MOST_SAMPLED, math.ceil(SAMPLE_SHARE * len(distribution)))
        copies = search.rng.multinomial(size, distribution).astype(np.float64)
        drawn = np.flatnonzero(copies)
        sample = replace(
            run.problem.subset(drawn), weights=copies[drawn], costs=copies[drawn], metric="accuracy"
        )
        return self.fitness(f"round {number}", run.rows[drawn], sample, search)


def _best_on_all_rows(
    population: list[Individual], judge: GramFitness, run: Run
) -> tuple[Program, np.ndarray, float] | None:
    """The round's best kernel that also works on all rows, with its out-of-fold predictions and loss."""
    for program in dict.fromkeys(item.genome for item in sorted(population, key=standing)):
        try:
            fits = judge.out_of_fold(judge.workspace.gram(expand(program), symmetric=True))
        except NotFinite:
            continue
        if fits.converged[0] and run.is_robust(program):
            return program, fits.predictions[0], judge.problem.loss(fits.predictions[0], fits.decisions[0])
    return None


def confidences_of(
    y: np.ndarray, predictions: np.ndarray, distribution: np.ndarray, n_classes: int
) -> np.ndarray:
    """For each predicted class, half the log odds that the prediction is right; 0 if it is never made.

    One row's weight on both sides keeps it finite. The last term is SAMME's, and vanishes for two classes.
    """
    right, wrong = (
        np.bincount(predictions, distribution * side, n_classes)
        for side in (y == predictions, y != predictions)
    )
    odds = (right + 1 / len(y)) / (wrong + 1 / len(y)) * (n_classes - 1)
    return np.where(right + wrong > 0, np.log(odds) / 2, 0.0)


def reweighted(
    y: np.ndarray, predictions: np.ndarray, distribution: np.ndarray, confidences: np.ndarray
) -> np.ndarray:
    weights = distribution * np.exp(np.where(y == predictions, -1, 1) * confidences[predictions])
    return np.asarray(weights / weights.sum())
