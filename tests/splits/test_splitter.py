import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.signal import lfilter
from sklearn.datasets import load_digits, load_iris, load_wine

import kdsl
from kdsl.splits.folds import folds_in_time
from kdsl.splits.splitter import Splitter
from kdsl.table.reading import as_table

RNG = np.random.default_rng(0)
NOISE, COINS = RNG.normal(size=(300, 5)), RNG.integers(0, 2, 300)
WALKS = RNG.normal(size=(300, 5)).cumsum(axis=0)
DAYS = pd.date_range("2020-01-01", periods=300)


def splitter(X, y, **options):
    return Splitter.of(as_table(X), np.asarray(y), np.asarray(y).dtype.kind == "f", **options)


def folds(found, y):
    return found.folds(y, 5, np.random.default_rng(0), stratify=y.dtype.kind != "f")


@pytest.mark.parametrize(
    "rows",
    [np.repeat(np.arange(300), 2), np.tile(np.arange(300), 3), np.r_[:300, :15], np.r_[:300, [7] * 40]],
)
@pytest.mark.parametrize(
    "X",
    [
        NOISE,
        np.where(NOISE > 1, np.nan, NOISE),
        RNG.integers(0, 4, (300, 12)),
        sparse.hstack([sparse.random(300, 3000, 0.002, rng=0), NOISE[:, :1]], "csr"),
        pd.DataFrame({"a": NOISE[:, 0], "town": RNG.choice(list("pqr"), 300)}),
    ],
)
def test_copies_stay_in_one_fold(X, rows):
    found = splitter(X.iloc[rows] if hasattr(X, "iloc") else X[rows], COINS[rows])
    assert len(set(zip(rows, folds(found, COINS[rows]).numbers, strict=True))) == 300
    assert f"{len(rows) - 300} rows are copies" in found.reasons[0]


@pytest.mark.parametrize(("levels", "width"), [(2, 3), (3, 4), (3, 6), (5, 5), (40, 1), (20, 2)])
def test_natural_repeats_are_left_alone(levels, width):
    rng = np.random.default_rng(1)
    X = np.minimum(rng.integers(0, levels, (600, width)), rng.integers(0, 2 * levels, (600, 1)))
    assert len(np.unique(X, axis=0)) < 600
    assert splitter(X, X.sum(axis=1) + rng.normal(size=600) > X.mean() * width).is_plain
    assert splitter(X, X.sum(axis=1) > X.mean() * width).is_plain


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("when", DAYS),
        ("when", DAYS[::-1]),
        ("when", RNG.permutation(DAYS)),
        ("t", np.arange(300)),
        ("Time (s)", np.arange(300) / 10),
        ("modelYear", 70 + np.arange(300) // 25),
        ("c", 1990 + np.arange(300) / 12),
        ("c", 1.7e9 + 60 * np.arange(300)),
        ("c", 1.7e9 + 60 * np.r_[:100, 101, 100, 102:300]),
        ("timestamp", 1.7e9 + 60 * RNG.permutation(300)),
        ("days_since_start", np.arange(300) * 1.5),
        ("week", np.arange(300) % 75),
        ("year", 2020 + np.arange(300) // 75),
    ],
)
def test_with_time_no_fold_but_the_first_sees_later_rows(name, values):
    found = splitter(pd.DataFrame({"a": NOISE[:, 0], name: values}), NOISE[:, 1])
    assert found.time_column == 1 and name in found.reasons[0]
    values = np.asarray(values)
    assert all(
        values[train].max() < values[held].min() for train, held in list(folds(found, NOISE[:, 1]))[1:]
    )


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("birth_date", DAYS),
        ("time", NOISE[:, 2]),
        ("dose", np.linspace(0, 5, 300)),
        ("d", DAYS[COINS]),
        ("hour", np.arange(300) % 24),
        ("Time", np.arange(300).clip(0, 150) // 10),
    ],
)
def test_what_is_not_time(name, values):
    assert splitter(pd.DataFrame({"a": NOISE[:, 0], name: values}), NOISE[:, 1]).is_plain


def test_time_can_be_named_or_turned_off_and_groups_overrule_it():
    table, y, groups = pd.DataFrame({"a": NOISE[:, 0], "when": DAYS}), NOISE[:, 1], np.arange(300) % 20
    assert splitter(table, y, time="a").time_column == splitter(table, y, time=0).time_column == 0
    assert splitter(table, y, time=None).is_plain and splitter(table, y, groups=groups).times is None
    both = folds(splitter(table, y, groups=groups, time="when"), y)
    assert both.is_forward and len(set(zip(groups, both.numbers, strict=True))) == 20
    with pytest.raises(kdsl.KdslError, match=r"no feature `whne`.*when"):
        splitter(table, y, time="whne")


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (WALKS[:, :4], WALKS[:, 4]),
        (np.column_stack([WALKS[:, 0], NOISE]), WALKS[:, 4] > np.median(WALKS[:, 4])),
        (lfilter([1], [1, -0.9], NOISE[:, :3], axis=0), lfilter([1], [1, -0.9], NOISE[:, 4])),
        (np.repeat(NOISE[:30], 10, axis=0) + 0.1 * NOISE, np.repeat(COINS[:30], 10)),
        (np.repeat(NOISE[:150], 2, axis=0) + 0.01 * NOISE, np.repeat(COINS[:150], 2)),
        (np.repeat(NOISE[:30], 10, axis=0) + 0.1 * NOISE, np.repeat(np.sort(COINS[:30]), 10)),
    ],
)
def test_neighbours_that_are_alike_stay_together(X, y):
    found = splitter(X, y)
    assert np.mean(np.diff(folds(found, y).numbers) != 0) < 0.06 and "Neighbouring" in found.reasons[0]


@pytest.mark.parametrize("load", [load_iris, load_wine, load_digits])
def test_a_file_sorted_by_its_label_or_by_a_column_is_still_shuffled(load):
    X, y = load(return_X_y=True)
    shuffled = np.random.default_rng(0).permutation(len(y))
    X, y = X[shuffled], y[shuffled]
    total = X @ np.linspace(1, 2, X.shape[1])
    for order, target in [
        (np.argsort(y, kind="stable"), y),
        (np.lexsort((X[:, 2], y)), y),
        (total.argsort(), total),
        (X[:, 2].argsort(), total),
    ]:
        assert (found := splitter(X[order], target[order])).groups is found.times is None


@pytest.mark.parametrize(("levels", "width", "times"), [(2, 12, (1, 11)), (5, 5, (2, 2)), (4, 6, (1, 3))])
def test_copies_are_found_among_categories(levels, width, times):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, levels, (500, width)), rng.random(500) < 0.15
    rows = np.repeat(np.arange(500), np.where(y, times[1], times[0]))
    numbers = folds(splitter(X[rows], y[rows]), y[rows]).numbers
    assert len(set(zip(rows, numbers, strict=True))) == 500


def test_columns_that_follow_the_sorted_one_are_no_series():
    rng = np.random.default_rng(0)
    size = np.sort(rng.lognormal(size=2000)).round(2)
    X = np.column_stack([size, size[:, None] ** (1 / 3) * rng.normal(1, 0.01, (2000, 3))])
    assert splitter(X, size * rng.lognormal(0, 0.1, 2000)).is_plain


def test_replicates_stay_together():
    rows = np.random.default_rng(1).permutation(np.repeat(np.arange(100), 3))
    y = NOISE[rows, 0] + 0.1 * NOISE[:, 1]
    assert len(set(zip(rows, folds(splitter(NOISE[rows, 1:], y), y).numbers, strict=True))) == 100


def test_a_few_last_rows_are_no_fold():
    times = np.r_[np.arange(2500) // 250, [20] * 1999, 30]
    assert np.bincount(folds_in_time(times, 5))[-1] == 2000
