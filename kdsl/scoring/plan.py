"""Which rows a score comes from, and why."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kdsl.io.dataset import Data
from kdsl.language.errors import KdslError
from kdsl.model.metrics import Metric
from kdsl.splits.folds import folds_in_time
from kdsl.splits.splitter import AS_BEFORE, Splitter
from kdsl.table.table import Table

FOLDS, FORECASTS = 5, 3
MOST_HELD_OUT = 10_000
# With fewer, one split says too little.
ENOUGH_ROWS, ENOUGH_FORECAST_ROWS, ENOUGH_OF_A_CLASS, ENOUGH_GROUPS = 300, 1000, 50, 50


class Split(NamedTuple):
    train: Data
    splitter: Splitter  # of the training rows
    test: Data
    places: np.ndarray | None = None  # of the test rows in the data, unless they come from another file


class Plan(NamedTuple):
    data: Data
    splitter: Splitter
    splits: list[Split]
    title: str  # such as "160 rows kept back from the search"
    reasons: tuple[str, ...]

    @property
    def is_nested(self) -> bool:
        """Whether each split has a search of its own, beside the one whose result is saved."""
        return len(self.splits) > 1

    @property
    def places(self) -> np.ndarray | None:
        """Of all test rows, split by split."""
        parts = [split.places for split in self.splits if split.places is not None]
        return np.concatenate(parts) if parts else None


def splitter_for(data: Data, time: Any) -> Splitter:
    assert data.y is not None
    return Splitter.of(data.table, data.y, data.task == "regression", data.groups, time)


def on_other_rows(data: Data, splitter: Splitter, rows: Data, name: str) -> Plan:
    title = f"{len(rows.table):,} rows of {name}"
    parts = [data.table.values, rows.table.values]
    both = (
        sparse.vstack([*map(sparse.csr_array, parts)], "csr")
        if any(map(sparse.issparse, parts))
        else np.vstack(parts)
    )
    y, count = np.append(np.asarray(data.y), np.asarray(rows.y)), len(data.table)
    copied = Splitter.of(Table(both, data.table.layout), y, data.task == "regression", time=None).originals
    known = 0 if copied is None else np.count_nonzero(copied[count:] < count)
    flattery = (f"{known:,} of the test rows are copies of training rows, which flatters the score.",) * bool(
        known
    )
    return Plan(data, splitter, [Split(data, splitter, rows)], title, splitter.reasons + flattery)


def planned(data: Data, splitter: Splitter, metric: Metric, count: int | None, seed: int) -> Plan:
    """With `count` folds; without it, as few as will do. A `count` of 1 is one split, come what may."""
    doubt = "" if count else _why_one_split_fails(data, splitter, metric)
    is_forecast = splitter.times is not None
    count = count or (1 if not doubt else FORECASTS if is_forecast else FOLDS)
    splits = _splits(data, splitter, count, seed)
    rows = sum(len(split.test.table) for split in splits)
    if is_forecast:
        title = f"the last {rows:,} rows" + (f", in {len(splits)} forecasts" if splits[1:] else "")
    else:
        title = f"{len(splits)} nested folds" if splits[1:] else f"{rows:,} rows kept back from the search"
    is_random = splitter.times is None and splitter.groups is None and AS_BEFORE not in splitter.reasons
    is_guess = any(reason.startswith("Neighbouring") for reason in splitter.reasons)
    reasons = ("Rows were dealt at random.",) * is_random + splitter.reasons
    reasons += ("If new rows will come from among these, pass `--time none`.",) * is_guess
    doubts = (f"With {doubt}, one split would say too little, so each of {len(splits)} has its own search.",)
    return Plan(data, splitter, splits, title, reasons + doubts * bool(doubt and splits[1:]))


def _why_one_split_fails(data: Data, splitter: Splitter, metric: Metric) -> str:
    assert data.y is not None
    y = data.y if splitter.originals is None else data.y[np.unique(splitter.originals)]
    copies = np.ones(len(y)) if splitter.originals is None else np.bincount(splitter.originals)
    if copies.sum() ** 2 / (copies @ copies) < (
        ENOUGH_ROWS if splitter.times is None else ENOUGH_FORECAST_ROWS
    ):
        return f"{len(y):,} {'different ' * (splitter.originals is not None)}rows"
    if splitter.groups is not None and (groups := len(np.unique(splitter.groups))) < ENOUGH_GROUPS:
        return f"{groups} groups"
    sizes = () if metric.is_regression else np.unique(y, return_counts=True)[1]
    if len(sizes) and splitter.times is not None:  # A class may have grown rare.
        late = data.y[splitter.times >= np.quantile(splitter.times, 1 - 1 / FOLDS)]
        least = min(np.count_nonzero(late == label) for label in np.unique(y))
        if FOLDS * least < ENOUGH_OF_A_CLASS <= min(sizes) and (len(sizes) == 2 or metric.balances_classes):
            return f"{least} recent rows of one class"
    if len(sizes) and min(sizes) < ENOUGH_OF_A_CLASS and (len(sizes) == 2 or metric.balances_classes):
        return f"{min(sizes)} rows of the rarest class"
    return ""


def _splits(data: Data, splitter: Splitter, count: int, seed: int) -> list[Split]:
    """A class is never held out whole, unless its rows cannot be parted."""
    assert data.y is not None
    y, is_classes = data.y, data.task == "classification"
    parts = count if count > 1 else max(FOLDS, len(y) // MOST_HELD_OUT)
    if splitter.times is None:
        masks: Any = splitter.folds(y, parts, np.random.default_rng(seed), stratify=is_classes)
    else:  # Forecasts start from half of the rows.
        blocks = folds_in_time(splitter.times, parts * (1 + (count > 1)))
        masks = [(blocks < block, blocks == block) for block in range(1, blocks.max() + 1)[-count:]]
    splits: list[Split] = []
    for train, held in masks:
        if is_classes and splitter.groups is None and splitter.times is None:
            train = ~(held := held & np.isin(y, y[train]))
        if held.any() and len(np.unique(y[train]) if is_classes else y[train]) > 1:
            rows, places = np.flatnonzero(train), np.flatnonzero(held)
            splits.append(Split(rows_of(data, rows), splitter[rows], rows_of(data, places), places))
        if len(splits) == count:
            break
    if is_classes and len(np.unique(y)) < 2:
        raise KdslError("a classifier needs rows of two classes, but got one class")
    if not splits:
        if splitter.times is not None:
            raise KdslError(
                "the earlier rows are too few, or of one class; `--time none` deals all at random"
            )
        raise KdslError("there are too few rows, or groups, to keep any back for a score")
    return splits


def rows_of(data: Data, chosen: np.ndarray) -> Data:
    y, groups, weights = (
        part if part is None else part[chosen] for part in (data.y, data.groups, data.weights)
    )
    return Data(data.table[chosen], y, data.schema, groups=groups, weights=weights)
