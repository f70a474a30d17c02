"""More rows than the search can hold in one matrix."""

import numpy as np
import pytest
from scipy.linalg import block_diag, null_space
from scipy.stats import multivariate_normal
from sklearn.metrics.pairwise import rbf_kernel

import kdsl
from kdsl.search.auto.blocks import Joint, alike_in_blocks, mixed_in_blocks
from kdsl.svm.learners import GUIDES, Targets


def test_the_joint_evidence_is_that_of_a_block_diagonal_process():
    rng = np.random.default_rng(1)
    X, y, values, logs = rng.normal(size=(50, 2)), rng.normal(size=50) * np.repeat([1, 4], [20, 30]), [], []
    contrasts = block_diag(*(null_space(np.ones((1, n))) for n in (20, 30)))
    for gamma in (0.1, 2):
        grams = [rbf_kernel(rows, gamma=gamma) for rows in np.split(X, [20])]
        covariance = contrasts.T @ (block_diag(*grams) + np.eye(50)) @ contrasts
        targets = [Targets(part, np.ones(len(part))) for part in np.split(y, [20])]
        joint = Joint(list(map(GUIDES["Gaussian"].evidence, grams, targets)))
        values.append(joint.value)
        logs.append(multivariate_normal.logpdf(y @ contrasts, cov=joint.scale * covariance))
    assert np.diff(values) == pytest.approx(-np.diff(logs))


def test_blocks_follow_the_kernel_or_share_the_classes():
    rng = np.random.default_rng(1)
    X = rng.uniform(size=(900, 2))
    engine = kdsl.compile("rbf(1) on x[1]").bind(X)
    blocks = alike_in_blocks(engine, engine.prepare(X), 300)
    assert sorted(np.concatenate(blocks)) == [*range(900)] and max(np.ptp(X[b, 1]) for b in blocks) < 0.4
    assert [np.count_nonzero(b < 9) for b in mixed_in_blocks(np.arange(900) < 9, 300)] == [3, 3, 3]


def test_a_faint_effect_is_found_only_with_all_the_rows():
    rng = np.random.default_rng(1)
    X = rng.uniform(-1, 1, (6000, 6))
    clean = np.sin(3 * X[:, 0]) + 0.13 * np.sin(40 * X[:, 1])
    y, errors = clean + 0.8 * rng.normal(size=6000), []
    for without in ("", "blocks"):
        model = kdsl.EvolvedKernelRegressor(settings={"without": without, "rows": 150}).fit(
            X[:5000], y[:5000]
        )
        errors.append(np.std(model.predict(X[5000:]) - clean[5000:]))
    assert errors[0] < 0.7 * errors[1]


def test_large_groups_are_bred_on_in_blocks_too():
    rng = np.random.default_rng(1)
    groups = np.arange(1500) % 5
    X = rng.normal(size=(1500, 2)) + 5 * groups[:, None] * [1, 0]
    model = kdsl.EvolvedKernelRegressor(settings={"generations": 1}).fit(X, np.sin(X[:, 1]), groups=groups)
    assert np.isfinite([g.best_loss for g in model.history_ if g.stage == "auto breeding 1500"]).tolist() == [
        True
    ]
