"""The default search's genome, tuner and mutations, each on a problem made for it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import kdsl
from kdsl.language.prelude import catalogue
from kdsl.language.syntax import Call
from kdsl.search.auto.finishing import finished, ordered
from kdsl.search.auto.fitness import KEEP, Candidate, Stage, results
from kdsl.search.auto.genome import Genome
from kdsl.search.auto.mutations import SHARES
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.views import Views
from kdsl.search.auto.words import sentences
from kdsl.search.loop import Individual
from kdsl.search.problem import Problem
from kdsl.splits.folds import Folds
from kdsl.table.reading import as_table

RNG = np.random.default_rng(0)
X, NOISE = RNG.uniform(1, 3, (150, 3)), 0.03 * RNG.normal(size=150)
A, B, C = X.T


def stage_for(target, rows=X):
    y, ones = (target + NOISE[: len(target)]) / target.std(), np.ones(len(target))
    problem = Problem(as_table(rows), y - y.mean(), 0, ones, ones, metric="rmse")
    return Stage("test", Sample(Views(problem), problem, [Folds(np.arange(len(y)) % 5)]))


def made(stage, *candidate):
    return next(iter(results([Individual(Candidate(*candidate), stage(Candidate(*candidate)))])), None)


def tuned(stage, body, more=""):
    return made(
        stage, KEEP, Genome(kdsl.parse(f"param a = 9 in [1e-7, 1e8]\nparam g = 0.5\n{more}\na * {body}"))
    )


def test_tuning_recovers_the_constants_of_a_gaussian_process():
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(150, 3))
    y = rng.multivariate_normal(np.zeros(150), rbf_kernel(rows * [1, 0.3, 0], gamma=1) + 0.01 * np.eye(150))
    program = kdsl.parse("param a = 3 in [1e-7, 1e8]\nparam w = [0.5, 0.5, 0.5]\na * rbf() on (w * x)")
    found = stage_for(y, rows).sample.tuned(Genome(program), 40)
    assert found.program.params["w"].value == pytest.approx((1, 0.3, 0), abs=0.15)
    assert 30 < found.program.params["a"].value < 300 and 2.5 < found.determined < 4


@pytest.mark.parametrize(
    ("target", "parent", "mutation", "written"),
    [
        (np.sin(6 * A) + 0.2 * B, "rbf(g) on standard(x[0, 1, 2])", "weigh", "w * standard"),
        (np.sin(4 * A) * B, "rbf(g) on standard(x[0])", "widen", "w * standard"),
        (np.sin(4 * A) * B, "rbf(g) on standard(x[0])", "insert", "x[0, 1]"),
        (np.sin(4 * A) * B, "rbf(g) on standard(x[0])", "multiply", "x[1]"),
        (np.sin(9 * A), "rbf(g) on standard(x[0, 1])", "remove", "standard(x[0])"),
        (np.sin(6 * A) + np.sin(6 * B), "rbf(g) on standard(x[0])", "add", " + "),
        (np.sin(9 * A) + np.sin(9 * B), "rbf(g) on standard(x[0, 1])", "split", " + "),
        (np.sign(X - 2).sum(axis=1), "rbf(g) on standard(x[0, 1, 2])", "recast", ""),
        (2 * A + np.sign((B - 2) * (C - 2)), "rbf(g) on standard(x[0])", "interact", "x["),
        (2 * A + np.sin(40 * B), "rbf(g) on standard(x[0])", "repeat", "periodic(p"),
        (np.sin(2.5 * A * B), "rbf(g) on standard(x[0, 1])", "grow", "] * x["),
        (np.sin(5 * B / C) + A, "rbf(g) on standard(x[0])", "derive", "] / x["),
        (np.where(A > 2.1, np.sin(6 * B), 0), "rbf(g) on standard(x[1])", "gate", "step(x[0]"),
    ],
)
def test_a_mutation_halves_the_loss_where_it_fits(target, parent, mutation, written):
    stage = stage_for(target)
    parent = tuned(stage, parent)
    children = (made(stage, mutation, parent.genome, (), seed) for seed in range(60))
    better = (child.genome for child in children if child and child.loss < 0.6 * parent.loss)
    assert any(written in finished(genome, stage.sample.views)[0].formula for genome in better)


def test_a_users_definition_becomes_a_term():
    stage = stage_for(np.sin(6 * A) + np.sin(6 * B))
    stage.sample.definitions = kdsl.parse("def bump(w=0.5) = exp(-sqdist(x, z) / w^2)\nbump()").declarations
    parent = tuned(stage, "rbf(g) on standard(x[0])")
    children = (made(stage, "define", parent.genome, (), seed) for seed in range(30))
    assert any(c and c.loss < 0.3 * parent.loss and "bump(" in str(c.genome.program.body) for c in children)


def test_what_does_not_matter_is_dropped():
    stage = stage_for(np.sin(4 * A) * B)
    parent = tuned(
        stage, "rbf(g) on (w * standard(x[0, 1, 2])) + b * rbf(9) on x[2]", "param w = [1, 1, 1]\nparam b = 1"
    )
    shorter = min(
        (made(stage, "shorten", parent.genome, (), seed) or parent for seed in range(6)), key=lambda r: r.loss
    )
    pruned = made(stage, "prune", shorter.genome, (0.001,))
    assert str(pruned.genome.program.body) == "a * rbf(g) on (w * standard(x[0, 1]))"


def test_crossover_gives_a_child_both_parents_subtrees():
    stage = stage_for(np.sin(6 * A) + np.sin(6 * B))
    one, other = (tuned(stage, f"rbf(g) on standard(x[{at}])") for at in (0, 1))
    children = (made(stage, "cross", one.genome, (other.genome,), seed) for seed in range(9))
    assert {len(child.genome.terms) for child in children if "x[1]" in str(child.genome.program)} == {1, 2}


def test_mutants_reach_every_valid_named_kernel_and_are_what_is_printed():
    counts = pd.DataFrame(np.random.default_rng(1).poisson(2, (40, 8))).add_prefix("a long name ")
    mixed = counts.iloc[:, :3].assign(town=[*"abcd"] * 10, gappy=np.where(A[:40] > 2.6, np.nan, B[:40]))
    rng, reached = np.random.default_rng(0), set()
    for rows in (counts, mixed):
        stage = stage_for(np.sin(5 * rows.iloc[:, 0].to_numpy()) + A[:40], rows)
        sample, pool = stage.sample, [made(stage, "plant", Genome(), ("rbf", "standard", 0.5)).genome]
        for seed, name in enumerate(
            [name for name, share in SHARES.items() if share] * 6 + ["recast", "plant"] * 120
        ):
            parent, mate = (pool[at] for at in rng.integers(len(pool), size=2))
            if child := made(stage, name, parent, (mate,) * (name == "cross"), seed):
                pool.append(genome := ordered(sample, child.genome))
                program, factor = finished(genome, sample.views)
                printed, scored = (
                    kdsl.compile(str(sample.views.fitted(program)))(rows),
                    sample.gram(genome.program),
                )
                np.testing.assert_allclose(
                    factor * (printed - printed.mean()),
                    scored - scored.mean(),
                    atol=0.03 * abs(scored).max(),
                    err_msg=str(program),
                )
                assert len(sentences(genome, sample)) == len(genome.terms) <= 4
                reached |= {node.name for node in program.body.walk() if isinstance(node, Call)}
    # The two waves come only where the errors have a period, and `sigmoid` is not PSD.
    assert {entry.name for entry in catalogue()} - reached <= {"spectral", "periodic", "sigmoid"}


def test_a_stage_scores_alike_after_pickling():
    stage, candidate = stage_for(np.sin(4 * A) * B), Candidate("plant", Genome(), ("rbf", "rank", 0.5))
    score = stage(candidate)
    assert pickle.loads(pickle.dumps(stage))(candidate) == score
