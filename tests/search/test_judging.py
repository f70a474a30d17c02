"""How the search judges candidates: weights, charges, folds and the choice among learners."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVC

import kdsl
from kdsl.compiler.workspace import Workspace
from kdsl.search.auto.fitness import Result, Training, results, score_of
from kdsl.search.auto.genome import Genome
from kdsl.search.auto.losses import held_out_losses
from kdsl.search.auto.racing import Race
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.trial import Entry, Lattice, Trial
from kdsl.search.auto.views import Views
from kdsl.search.baselines import BestC
from kdsl.search.loop import Individual, Search
from kdsl.search.papers.fitness import GramFitness
from kdsl.search.problem import Problem
from kdsl.splits.folds import Folds
from kdsl.splits.splitter import Splitter
from kdsl.table.reading import as_table

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 2))
Y = 1 * (X[:, 0] + RNG.normal(size=120) > 0.8)
ONES, COSTS, FOLDS = np.ones(120), np.where(Y, 6.0, 1.0), Folds(np.arange(120) % 4)
PLAIN = Problem(as_table(X), Y, 2, ONES, ONES)
WEIGHTED = replace(PLAIN, costs=COSTS)


def sample_of(problem, *folds):
    return Sample(Views(problem), problem, list(folds or [FOLDS]))


def genome(body):
    return Genome(kdsl.parse(f"param a = 1 in [1e-7, 1e8]\na * {body}"))


def test_the_log_loss_is_weighted():
    losses = held_out_losses(sample_of(WEIGHTED), np.zeros((120, 2)))
    share = np.average(Y, weights=COSTS)
    assert losses.mean() == pytest.approx(log_loss(Y, np.full(120, share), sample_weight=COSTS), rel=1e-3)


@pytest.mark.parametrize(("n_classes", "expected"), [(2, 0.5 + 6 / 120), (0, 0.5 * np.exp(2 * 6 / 120))])
def test_a_charge_is_a_cost_in_log_likelihood(n_classes, expected):
    sample = sample_of(replace(PLAIN, n_classes=n_classes))
    assert score_of(sample, genome("rbf(1)"), ONES / 2, 6.0).loss == pytest.approx(expected)


def test_the_grid_and_the_papers_fitness_train_with_the_costs():
    svc, gram = SVC(kernel="precomputed"), rbf_kernel(X, gamma=0.5)
    said = cross_val_predict(svc, gram, Y, cv=PredefinedSplit(FOLDS.numbers), params={"sample_weight": COSTS})
    grid = BestC("", Workspace(X), WEIGHTED, FOLDS, np.ones(1))
    papers = GramFitness("", Workspace(X), WEIGHTED, FOLDS, "cv", 1.0, 10_000)
    for fitness in (grid, papers):
        assert fitness(kdsl.parse("rbf(0.5)")).loss == pytest.approx(np.mean(said != Y), abs=0.01)


def test_a_trial_averages_over_its_deals():
    entry, deals = Entry(genome("linear()"), 0.0, ("logistic",)), [FOLDS, Folds(np.arange(120) // 60)]
    lattices = [Lattice(sample_of(PLAIN, *folds), entry) for folds in (deals[:1], deals[1:], deals)]
    for lattice in lattices:
        lattice.climbed()
    first, second, both = (lattice.cells["logistic", 0, 0][0] for lattice in lattices)
    assert not np.allclose(first, second) and both == pytest.approx((first + second) / 2)


def test_a_trial_takes_its_best_learner():
    lattice = Lattice(sample_of(PLAIN), Entry(genome("linear()"), 0.0, ("squared_hinge", "hinge")))
    (result,) = results([Individual(None, lattice.climbed())])
    losses = {cell: found[0].mean() for cell, found in lattice.cells.items()}
    own, other = (
        min(v for cell, v in losses.items() if (cell.learner == result.training.learner) == it)
        for it in (1, 0)
    )
    assert result.plain == pytest.approx(own, rel=0.005) and own < other


def test_the_race_goes_to_the_kernel_on_the_deciding_column():
    bodies = ["linear() on x[1]", "linear() on x[0]", "rbf(9) on x[1]"]
    field = [Result(0.0, genome(body), ONES, 0.0, 0.0, 0.0, Training(), None) for body in bodies]
    race = Race(PLAIN, lambda count, deals: sample_of(PLAIN), frozenset())
    assert race.run(Search(0), field) and isinstance(race.trial, Trial)
    assert race.champion.genome == field[1].genome


def test_the_tuner_pulls_a_constant_that_the_rows_leave_open_to_its_priors_centre():
    program = kdsl.parse(
        "param a = 1 in [1e-7, 1e8]\nparam g = 50 in [0.01, 100]\na * linear() * rbf(g) on (0 * x)"
    )
    assert sample_of(PLAIN).tuned(Genome(program)).program.values["g"] == pytest.approx(1, abs=0.9)


def test_a_group_is_held_out_whole():
    grouped = replace(PLAIN, splitter=Splitter(groups=FOLDS.numbers))
    assert sample_of(grouped).held_folds is FOLDS and sample_of(PLAIN).held_folds is None
