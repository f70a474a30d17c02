from math import log, sqrt
from random import Random

import numpy as np
import pytest
from problems import rings, two_regimes, wave
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVC, SVR

import kdsl
from kdsl.compiler.workspace import Workspace
from kdsl.language.program import read_program
from kdsl.language.syntax import Call, Name, Number, Operation
from kdsl.search import trees
from kdsl.search.ledger import DISCARDED
from kdsl.search.loop import Search, score_of
from kdsl.search.papers.fitness import GramFitness, is_mercer
from kdsl.search.papers.gp import GP
from kdsl.search.papers.infoboost import confidences_of, reweighted
from kdsl.search.papers.ktree import KTree
from kdsl.search.problem import Problem
from kdsl.splits.folds import Folds
from kdsl.table.table import Table

ROWS = np.random.default_rng(0).normal(size=(90, 2))
LABELS = (ROWS[:, 0] * ROWS[:, 1] > 0.1).astype(int)
PROBLEM = Problem(Table(ROWS), LABELS, 2, np.ones(90), np.ones(90))


def fitness(measure="cv", mercer_rows=250):
    return GramFitness(
        "", Workspace(ROWS), PROBLEM, Folds(np.arange(90) % 3), measure, 1.0, 10_000, mercer_rows
    )


def depth(node, kind):
    return max((1 + depth(node.args[at], kind) for at in trees.branches(node, kind)), default=0)


@pytest.mark.parametrize("method", [GP(max_depth=4, max_size=40), KTree(max_depth=4, max_size=40)])
def test_operators_keep_types_and_limits_for_200_generations(method):
    space, rng = method.space(ROWS), Random(0)
    population = [space.random(rng) for _ in range(10)]
    changing = set()
    for _ in range(200):
        for operator in method.operators():
            for child in operator(space, lambda: rng.choice(population), rng):
                changing |= {operator} if child not in population else set()
                population[rng.randrange(10)] = child
                assert child.size <= 40 and read_program(str(child)) == child
                assert all(map(lambda tree, kind: depth(tree, kind) <= 4, space.trees(child), space.kinds))
                if isinstance(method, KTree):
                    vector, scalar = (list(tree.walk()) for tree in space.trees(child))
                    assert {node.label for node in vector} <= {"x", "z", "+", "-", "*"}
                    assert {node.name for node in scalar if isinstance(node, Name)} <= {"s"}
    assert changing == set(method.operators())


def offspring(operator, *parents, count=200):
    space, rng = GP().space(ROWS), Random(0)
    drawn = iter([kdsl.parse(text) for text in parents] * count)
    return {child for _ in range(count) for child in operator(space, lambda: next(drawn), rng)}


def test_each_gp_operator_makes_its_own_kind_of_change():
    crossed = {"1 + 2", "3", "3 + 2", "1 + 3", "1", "2"}
    assert set(map(str, offspring(trees.crossover, "1 + 2", "3"))) == crossed
    swapped = {"1 + 2 * 3", "2 * 3 + 1", "2 + 1 * 3", "3 + 2 * 1", "1 + 3 * 2"}
    assert set(map(str, offspring(trees.internal_crossover, "1 + 2 * 3"))) == swapped
    for child in offspring(trees.node_mutation, "1 + 2"):
        assert [
            child.body.symbol == "+",
            child.body.args[0] == Number(1),
            child.body.args[1] == Number(2),
        ].count(False) == 1
    for child in offspring(trees.constant_mutation, "poly(200, 1e9, 1e9)"):
        assert (
            child.body.name == "poly"
            and sum(arg.value < 200 or 200 < arg.value < 1e9 for arg in child.body.args) == 1
        )
    assert {type(child.body) for child in offspring(trees.subtree_mutation, "1")} == {Number, Call, Operation}


def test_the_cross_validated_fitness_is_scikit_learns():
    predictions = cross_val_predict(SVC(gamma=0.5), ROWS, LABELS, cv=PredefinedSplit(np.arange(90) % 3))
    ktree_rbf = kdsl.parse("let v = x - z\nlet s = dot(v, swap(v))\nexp(0.5 * s)")
    assert fitness()(ktree_rbf).loss == pytest.approx(np.mean(predictions != LABELS))
    assert fitness().identify(ktree_rbf) == fitness().identify(kdsl.parse("rbf(0.5)"))


def test_the_training_fitnesses_are_scikit_learns():
    svc = SVC(kernel="precomputed").fit(gram := 3 * rbf_kernel(ROWS, gamma=0.5), LABELS)
    loss, bound, _ = fitness("alphas")(kdsl.parse("3 * rbf(0.5)"))
    assert loss == pytest.approx(1 - svc.score(gram, LABELS))
    assert bound == pytest.approx(3 * np.abs(svc.dual_coef_).sum(), rel=1e-2)
    assert fitness("training")(kdsl.parse("3 * rbf(0.5)"))[:2] == (loss, 0)


def test_the_mercer_filter_and_overflow_discard():
    indefinite = kdsl.parse("tanh(dot(x, z) - 1)")
    assert is_mercer(ROWS @ ROWS.T * 1e20) and not is_mercer(ROWS @ ROWS.T - 1e-4 * np.eye(90))
    assert score_of(fitness(), indefinite) == DISCARDED != score_of(fitness(mercer_rows=0), indefinite)
    search = Search(0)
    search.evaluate([kdsl.parse("exp(900 * dot(x, z))"), kdsl.parse("rbf(1)")], fitness())
    assert (search.evaluations, search.discarded) == (1, 1)


def test_one_boosting_round_as_worked_out_on_paper():
    # Predicted 0: rows 0 and 1 right (0.1 + 0.2), row 2 wrong (0.1). Predicted 1: rows 3 and 4 right (0.6).
    y, said, weights = (
        np.array([0, 0, 1, 1, 1]),
        np.array([0, 0, 0, 1, 1]),
        np.array([0.1, 0.2, 0.1, 0.4, 0.2]),
    )
    # With 1/5 added to each side, the odds are 0.5 / 0.3 and 0.8 / 0.2.
    confidences = confidences_of(y, said, weights, 2)
    np.testing.assert_allclose(confidences, [log(5 / 3) / 2, log(2)])
    expected = np.array([0.1 * sqrt(0.6), 0.2 * sqrt(0.6), 0.1 / sqrt(0.6), 0.2, 0.1])
    np.testing.assert_allclose(reweighted(y, said, weights, confidences), expected / expected.sum())
    np.testing.assert_allclose(confidences_of(y, said, weights, 3), [log(10 / 3) / 2, log(8) / 2, 0])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("method", ["gp", "ktree"])
def test_the_printed_kernel_in_plain_svc_is_the_model(method, classes):
    (X, y), (unseen, truth) = rings(150, classes), rings(300, classes, seed=1)
    model = kdsl.EvolvedKernelClassifier(method, max_evaluations=400, settings={"population": 70}).fit(X, y)
    plain = SVC(kernel=kdsl.compile(str(model.kernel_)), C=model.C_).fit(X, y)
    assert model.score(unseen, truth) > 0.9 and model.n_evaluations_ <= 400
    assert np.mean(plain.predict(unseen) == model.predict(unseen)) > 0.995
    sizes, losses, _ = zip(*model.front_, strict=True)
    assert list(sizes) == sorted(sizes) and list(losses) == sorted(losses, reverse=True)


@pytest.mark.parametrize("method", ["gp", "ktree"])
def test_regression(method):
    (X, y), (unseen, truth) = wave(), wave(seed=1)
    model = kdsl.EvolvedKernelRegressor(method, max_evaluations=200, settings={"population": 70}).fit(X, y)
    plain = SVR(kernel=model.kernel_, C=model.C_, epsilon=model.epsilon_).fit(X, y)
    assert model.score(unseen, truth) > 0.9
    np.testing.assert_allclose(model.predict(unseen), plain.predict(unseen), atol=0.5)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_boosted_model_is_the_weighted_vote_of_its_members(classes):
    (X, y), (unseen, truth) = rings(90, classes), rings(200, classes, seed=1)
    model = kdsl.EvolvedKernelClassifier(
        "infoboost", settings={"rounds": 4, "generations": 3, "population": 30}
    ).fit(X, y)
    votes = np.zeros((200, classes))
    for kernel, confidences in model.members_:
        said = SVC(kernel=kernel).fit(X, y).predict(unseen)
        votes[np.arange(200), said] += np.array(confidences)[said]
    assert len(model.members_) > 1 and model.kernel_ in [member.kernel for member in model.members_]
    assert np.mean(model.predict(unseen) == votes.argmax(axis=1)) > 0.99 and model.score(unseen, truth) > 0.85


def test_boosting_without_an_accepted_round_still_predicts_and_refuses_regression():
    settings = {"rounds": 2, "generations": 3, "threshold": 99}
    model = kdsl.EvolvedKernelClassifier("infoboost", settings=settings).fit(*rings())
    assert model.members_ == [] and model.score(*rings(seed=1)) > 0.9
    with pytest.raises(kdsl.KdslError, match="`infoboost` is for classification"):
        kdsl.EvolvedKernelRegressor("infoboost").fit(*wave())


def test_a_gated_kernel_beats_the_ungated_on_two_regimes_and_is_proved():
    (X, y, _), (unseen, _, truth) = two_regimes(200, 2), two_regimes(1000, 1)
    gated, plain = (
        kdsl.EvolvedKernelRegressor(
            "gp", 2, settings={"generations": 30, "max_size": 25, "gate_mutation": rate}
        ).fit(X, y)
        for rate in (0.2, 0)
    )
    assert "gated" in str(gated.kernel_) and kdsl.check(gated.kernel_).psd
    assert gated.score(unseen, truth) > plain.score(unseen, truth)


def test_a_users_fitness_of_the_gram_matrix():
    target = rbf_kernel((ROWS - ROWS.mean(axis=0)) / ROWS.std(axis=0), gamma=0.3)
    search = kdsl.KernelSearch(lambda gram: -np.abs(gram - target).mean(), max_evaluations=500).fit(ROWS)
    assert np.abs(search.kernel_(ROWS) - target).mean() == pytest.approx(-search.fitness_, rel=1e-6)
    assert search.fitness_ > -0.05
