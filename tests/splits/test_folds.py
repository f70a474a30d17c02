import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdsl.language.errors import KdslError
from kdsl.splits.folds import make_folds


@given(st.lists(st.integers(0, 4), min_size=1, max_size=60), st.integers(2, 7))
def test_folds_and_their_classes_are_even(y, k):
    y = np.array(y)
    folds = make_folds(y, k, np.random.default_rng(0), stratify=True)
    for part in (folds, *(folds[y == label] for label in set(y))):
        assert np.ptp(np.bincount(part, minlength=k)) <= 1


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 12)), min_size=1), st.booleans())
def test_groups_stay_whole_and_no_fold_is_empty(rows, stratify):
    y, groups = np.array(rows).T
    folds = make_folds(y, 4, np.random.default_rng(0), stratify=stratify, groups=groups)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert set(folds) == set(range(min(4, len(set(groups)))))


def test_groups_are_stratified():
    groups = np.arange(120) // 4
    y = groups < 6
    folds = make_folds(y, 3, np.random.default_rng(0), stratify=True, groups=groups)
    assert np.bincount(folds[y]).tolist() == [8, 8, 8]


def test_the_seed_decides_the_shuffle():
    one, same, other = (
        make_folds(np.zeros(40), 4, np.random.default_rng(s), stratify=False) for s in (0, 0, 1)
    )
    assert (one == same).all() and (one != other).any()


def test_one_fold_is_refused():
    with pytest.raises(KdslError, match="at least 2"):
        make_folds(np.zeros(4), 1, np.random.default_rng(0), stratify=False)
