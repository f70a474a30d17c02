"""Structure that the search finds without a fit."""

from itertools import combinations
from random import Random

import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.stats import multivariate_normal

from kdsl.language.syntax import Name
from kdsl.search.auto import proposals, screening
from kdsl.search.auto.blocks import Joint
from kdsl.svm.learners import Gaussian, Targets


@pytest.mark.parametrize("order", [1, 2, 3])
def test_screening_visits_every_set_of_columns(order):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5))
    X -= np.median(X, axis=0)
    for columns in combinations(range(5), order):
        assert screening.interaction(X, np.sign(X[:, columns].prod(axis=1))[:, None]).columns == columns


def test_screening_finds_a_period():
    rng = np.random.default_rng(0)
    X, noise = rng.uniform(0, 10, (300, 3)), rng.normal(size=(300, 1))
    wave = screening.periodicity(X, np.sin(2 * np.pi * X[:, [1]] / 0.8) + noise)
    assert wave.columns == (1,) and wave.constants == pytest.approx((0.8,), rel=0.02)


def test_screening_finds_nothing_in_noise():
    rng = np.random.default_rng(0)
    screens = screening.interaction, screening.periodicity
    draws = [(rng.normal(size=(150, 8)), rng.normal(size=(150, 1))) for _ in range(20)]
    assert sum(screen(*draw) is not None for screen in screens for draw in draws) <= 1


def judge_of(target):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 4, (150, 4))
    y = target(*X.T) + 0.1 * rng.normal(size=150)
    fit = Gaussian().evidence(np.zeros((150, 150)), Targets(y, np.ones(150)))
    return proposals.Judge(dict(zip(map(Name, "abcd"), X.T, strict=True)), Joint([fit]), Random(0)), y


@pytest.mark.parametrize(
    ("target", "formulas"),
    [
        (lambda a, b, c, d: np.sin(3 * b / d), {"b / d", "d / b"}),
        (lambda a, b, c, d: np.cos(a + b - c), {"a + b - c", "a - c + b", "b - c + a"}),
    ],
)
def test_the_best_proposal_is_the_true_formula(target, formulas):
    judge, _ = judge_of(target)
    judge.formulas()
    assert str(judge.ranking()[0][0].feature) in formulas


def test_a_proposals_gain_is_that_in_the_marginal_likelihood():
    judge, y = judge_of(lambda a, b, c, d: np.sin(2 * a))
    judge.formulas()
    proposal, contrasts = (proposals.Factor("smooth", Name("a")),), null_space(np.ones((1, 150)))
    basis = judge._basis(proposal).astype(float) @ contrasts
    logs = [
        multivariate_normal.logpdf(
            y @ contrasts, cov=judge.fit.scale * (np.eye(149) + size * basis.T @ basis)
        )
        for size in (0, *proposals.AMPLITUDES.ravel())
    ]
    assert judge.gains[proposal] == pytest.approx(max(logs) - logs[0] - 2 / 3 * np.log(8), rel=1e-3)
