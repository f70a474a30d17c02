"""The default search's numerical parts, each against plain NumPy, SciPy or scikit-learn."""

import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import null_space
from scipy.special import softmax
from scipy.stats import multivariate_normal, rankdata, skew
from sklearn.metrics import brier_score_loss
from sklearn.metrics.pairwise import rbf_kernel

import kdsl
from kdsl.search.auto import screening, tuning
from kdsl.search.auto.genome import Factor, Genome, Term, from_record, to_record
from kdsl.search.auto.rendering import render
from kdsl.search.auto.ridge import fit_ridge
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.scoring import SLOPES, brier
from kdsl.search.auto.views import Views
from kdsl.search.problem import Problem
from kdsl.table.reading import as_table

ALL = (0, 1, 2, 3)
FACTORS = [
    Factor("rbf", "scaled", ALL, 0.3, (1.0, 0.5, 0.2, 0.7), 1.0),
    Factor("laplace", "ranks", ALL, 0.8, (0.4, 1.0, 0.2, 0.7), 1.0),
    Factor("rq", "logs", (1, 3), 0.25, (1.0, 0.6), 1.0),
    Factor("matern", "logs", ALL, 0.25),
    Factor("additive", "scaled", (0, 1), 0.5),
    Factor("periodic", "raw", (0, 2), 1.0, constants=(1.5, 2.5)),
    Factor("spectral", "raw", (0,), 0.01, constants=(1.5,)),
    Factor("linear", "scaled", (1,)),
]
GATE = Factor("above", "raw", (0,), constants=(0.1,))
START = Factor(
    "start", constants=(0.4, -0.2), text="param g = 1\nparam s = -1\nrbf(g) on (x[0] + s * filled(x[2]))"
)


def sample_of(X, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    problem = Problem(as_table(X), y, 0, weights, weights, metric="rmse")
    return Sample(Views(problem), problem, np.arange(len(y))[None] % 5)


@pytest.fixture(scope="module", params=[3, 200], ids=["few levels", "many levels and gaps"])
def sample(request):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4))
    X[:, 1], X[:, 3] = np.exp(2 * X[:, 1]), rng.integers(request.param, size=60)
    y = np.sin(2 * X[:, 0]) + X[:, 2] * (X[:, 3] == 1) + 0.1 * rng.normal(size=60)
    X[: 5 * (request.param > 3), 2] = np.nan
    table = pd.DataFrame(X, columns=["a", "max rate", "weights", "on"]).astype({"on": "category"})
    return sample_of(table, y, rng.uniform(0.5, 2, 60))


@settings(max_examples=25)
@given(
    st.lists(st.lists(st.sampled_from([*FACTORS, GATE]), min_size=1, max_size=2), min_size=1, max_size=3),
    st.booleans(),
    st.booleans(),
    st.floats(0.1, 10),
)
def test_the_printed_program_is_the_scored_matrix(sample, products, soft, started, sharpness):
    terms = [Term(0.37 ** (at + 1), tuple(f)) for at, f in enumerate(products + [[START]] * started)]
    genome = Genome(tuple(terms), C=7.77, soft=soft).sharpened(sharpness)
    scored = sample.gram(genome)
    scored.ravel()[sample.equal_pairs(genome)] += genome.softness
    text = str(render(genome, sample.views))
    np.testing.assert_allclose(
        kdsl.compile(text)(sample.table), scored, rtol=0.02, atol=0.01
    )  # A table of weights is rounded again.
    assert kdsl.check(text).psd is True
    assert from_record(json.loads(json.dumps(to_record(genome)))) == genome


def test_views_standardise_rank_and_unskew(sample):
    X = sample.X
    np.testing.assert_allclose(
        sample.mapped("scaled", (0,))[:, 0], (X[:, 0] - X[:, 0].mean()) / X[:, 0].std(), atol=0.02
    )
    np.testing.assert_allclose(sample.mapped("ranks", (1,))[:, 0], rankdata(X[:, 1]) / len(X), atol=0.1)
    assert abs(skew(sample.mapped("logs", (1,))[:, 0])) < skew(X[:, 1]) / 3
    apart = sample.factor_gram(Factor("laplace", "scaled", (3,)))
    np.testing.assert_allclose(apart, np.where(X[:, [3]] == X[:, 3], 1, np.exp(-2)))


def test_wide_rows_keep_their_distances():
    X = np.random.default_rng(0).normal(size=(20, 500))
    gram = sample_of(X, X[:, 0]).factor_gram(Factor("rbf", gamma=0.002))
    np.testing.assert_allclose(gram, rbf_kernel(X, gamma=0.002), atol=1e-10)


@pytest.mark.parametrize("folds", [None, np.arange(60) % 7])
def test_ridge_residuals_are_those_of_refitting(sample, folds):
    gram, noise, y = rbf_kernel(sample.X, gamma=0.2), 0.1 / sample.weights, sample.y
    dealt, expected = np.arange(60) if folds is None else folds, np.empty(60)
    for fold in np.unique(dealt):
        kept, held = dealt != fold, dealt == fold
        system = np.pad(gram[kept][:, kept] + np.diag(noise[kept]), (0, 1), constant_values=1)
        system[-1, -1] = 0
        *coefficients, intercept = np.linalg.solve(system, np.append(y[kept], 0))
        expected[held] = y[held] - gram[held][:, kept] @ coefficients - intercept
    np.testing.assert_allclose(fit_ridge(gram, noise, y[:, None]).residuals(folds)[:, 0], expected, atol=1e-9)


def likelihood(sample, genome):
    """Of the targets' contrasts, which do not depend on the intercept."""
    contrasts = null_space(np.ones((1, len(sample))))
    covariance = sample.gram(genome) + np.diag(1 / (genome.C * sample.weights))
    return multivariate_normal.logpdf(contrasts.T @ sample.y, cov=contrasts.T @ covariance @ contrasts)


@pytest.mark.parametrize("factor", [*FACTORS, START], ids=lambda factor: factor.family)
def test_the_gradient_is_that_of_the_likelihood(sample, factor):
    point = tuning._fit(sample, Genome((Term(0.7, (factor,)), Term(0.2, (FACTORS[0], GATE))), C=5.0))
    gradient, _ = tuning._derivatives(sample, point)
    ends = [
        [likelihood(sample, tuning._moved(point.genome, sign * step)) for sign in (1, -1)]
        for step in 1e-5 * np.eye(len(gradient))
    ]
    np.testing.assert_allclose(gradient, [(up - down) / 2e-5 for up, down in ends], rtol=1e-3, atol=1e-4)


def test_tuning_recovers_the_constants_of_a_gaussian_process():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 3))
    y = rng.multivariate_normal(np.zeros(300), rbf_kernel(X * [1, 0.3, 0], gamma=1) + 0.01 * np.eye(300))
    start = Genome((Term(1.0, (Factor("rbf", "scaled", (0, 1, 2), 0.2, freedom=2.0),)),), C=5.0)
    tuned = tuning.tune(sample_of(X, y), start, steps=30)
    (factor,) = tuned.factors
    assert factor.gamma == pytest.approx(1, rel=0.4)
    assert factor.weights == pytest.approx((1, 0.3, 0), abs=0.08)
    assert 40 < tuned.C < 250
    equal = tuning.tune(sample_of(X, y), start.mapped(lambda factor: replace(factor, freedom=0.0)))
    assert equal.fitted == 0 < tuned.fitted < 3


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_weights_fitted_to_classes_are_counted(classes):
    X, ones = np.random.default_rng(0).uniform(size=(200, 4)), np.ones(200)
    y = (classes * X[:, :3].mean(axis=1).argsort().argsort() // 200).astype(int)
    problem = Problem(as_table(X), y, classes, ones, ones)
    sample = Sample(Views(problem), problem, np.zeros((1, 200)))
    tuned = tuning.tune(sample, Genome((Term(1.0, (Factor("rbf", "scaled", ALL, 0.2, freedom=1.5),)),)))
    assert 1.5 < tuned.fitted <= 3  # Four weights and gamma have three degrees of freedom beyond gamma.
    assert np.argmin(next(tuned.factors).weights) == 3


@pytest.mark.parametrize("classes", [2, 4])
def test_the_loss_is_a_brier_score(classes):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(classes, size=80), rng.uniform(0.5, 1.5, 80)
    scores, weights = rng.normal(size=(80, classes)) + np.eye(classes)[y], weights / weights.mean()
    *free, fixed = (
        brier_score_loss(y, softmax(slope / 2 * scores, axis=1), sample_weight=weights, scale_by_half=True)
        for slope in (*SLOPES, 3 + np.log(classes - 1))
    )
    assert brier(scores.T[None], y, weights).mean() == pytest.approx((min(free) + fixed) / 2, rel=1e-5)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_screening_visits_every_set_of_columns(order):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5))
    X -= np.median(X, axis=0)
    for columns in combinations(range(5), order):
        assert screening.interaction(X, np.sign(X[:, columns].prod(axis=1))[:, None]).columns == columns


def test_screening_finds_a_period_and_a_region():
    rng = np.random.default_rng(0)
    X, noise = rng.uniform(0, 10, (300, 3)), rng.normal(size=(300, 1))
    wave = screening.periodicity(X, np.sin(2 * np.pi * X[:, [1]] / 0.8) + noise)
    assert wave.columns == (1,) and wave.constants == pytest.approx((0.8,), rel=0.02)
    region, above = screening.region(X, noise * np.where(X[:, [2]] > 7, 10, 1))
    assert region.columns == (2,) and above and region.constants == pytest.approx((7,), abs=0.3)


def test_screening_finds_nothing_in_noise():
    rng = np.random.default_rng(0)
    screens = screening.interaction, screening.periodicity, screening.region
    draws = [(rng.normal(size=(150, 8)), rng.normal(size=(150, 1))) for _ in range(20)]
    assert sum(screen(*draw) is not None for screen in screens for draw in draws) <= 1
