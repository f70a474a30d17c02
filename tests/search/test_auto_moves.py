"""Each move of the default search, on a problem made for it."""

import pickle

import numpy as np
import pytest

import kdsl
from kdsl.search.auto.fitness import Candidate, Stage, results
from kdsl.search.auto.genome import Factor, Genome
from kdsl.search.auto.rendering import render
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.views import Views
from kdsl.search.loop import Individual
from kdsl.search.problem import Problem
from kdsl.table.table import Table

RNG = np.random.default_rng(0)
X, NOISE = RNG.uniform(-1, 1, (250, 3)), 0.03 * RNG.normal(size=250)
A, B, C = X.T
ALL = (0, 1, 2)
RBF, WEIGHTED = Factor("rbf", "scaled", ALL), Factor("rbf", "scaled", ALL, freedom=1.5)
ON_A = Factor("rbf", "scaled", (0,))
TWO_REGIMES = np.where(A > 0.2, np.sin(6 * B), 0)


def stage_for(target):
    y, ones = (target + NOISE) / target.std(), np.ones(len(X))
    problem = Problem(Table(X), y - y.mean(), 0, ones, ones, metric="rmse")
    return Stage("test", Sample(Views(problem), problem, np.arange(len(X))[None] % 5))


def made(stage, *candidate):
    (result,) = results([Individual(Candidate(*candidate), stage(Candidate(*candidate)))])
    return result


@pytest.mark.parametrize(
    ("target", "founder", "move", "argument", "written"),
    [
        (np.sin(6 * A) + 0.2 * B, RBF, "weigh", 1.5, "[standard(x[0]), 0."),
        (np.sin(4 * A) * B, ON_A, "widen", None, "x[1]"),
        (np.sin(4 * A) * (1 + B), ON_A, "multiply", Factor("rbf", "scaled", (1,)), ") * rbf("),
        (np.sin(6 * A) + np.sin(6 * B), ON_A, "extend", Factor("rbf", "scaled", (1,)), "x[1]"),
        (np.sin(6 * X).sum(axis=1), RBF, "extend", Factor("additive", "scaled", ALL), "additive("),
        (np.sign(X).sum(axis=1), RBF, "recast", Factor("laplace", "ranks", ALL), "laplace("),
        (2 * A + np.sign(B * C), ON_A, "interact", RBF, "x[1, 2]"),
        (2 * A + np.sin(40 * B), ON_A, "repeat", "periodic", "periodic(0.157"),
        (TWO_REGIMES, ON_A, "gate", WEIGHTED, "* linear() on (x[0] > 0."),
    ],
)
def test_a_move_halves_the_loss_where_it_fits(target, founder, move, argument, written):
    stage = stage_for(target)
    parent = made(stage, "plant", Genome(), founder)
    child = made(stage, move, parent.genome, argument)
    program = render(child.genome, stage.sample.views)
    assert child.loss < parent.loss / 2
    assert written in program.formula
    assert kdsl.check(program).psd is True


def test_what_does_not_matter_is_dropped():
    stage = stage_for(np.sin(4 * A) * B)
    parent = made(stage, "plant", Genome(), WEIGHTED)
    assert made(stage, "prune", parent.genome, 0.002).genome.columns == (0, 1)
    longer = made(stage, "extend", parent.genome, Factor("rbf", "scaled", (2,)))
    (kept,) = made(stage, "shorten", longer.genome).genome.factors
    assert kept.columns == ALL


def test_a_stage_scores_alike_after_pickling():
    stage, candidate = stage_for(TWO_REGIMES), Candidate("plant", Genome(), WEIGHTED)
    score = stage(candidate)
    assert pickle.loads(pickle.dumps(stage))(candidate) == score
