"""A regression along its time column: the fit, the forecasts that were scored, and what lies ahead."""

from typing import NamedTuple

import numpy as np

from kdsl.io.dataset import Data
from kdsl.model.model import Model
from kdsl.scoring.assessment import Assessment
from kdsl.scoring.probes import affordable, quietly, some
from kdsl.scoring.terms import parts
from kdsl.table.dates import days_from, moments_from
from kdsl.table.sparse import with_cells
from kdsl.table.table import Table

LEVEL = 0.9
WORK = 2e8
MOST_TIMES, MOST_FORECAST_ROWS, MOST_FORECASTS = 1000, 400, 3
AHEAD = 0.2  # of the times shown


class Stretch(NamedTuple):
    """Rows of one time are averaged. `band` has the low and high ends, if the model knows them."""

    times: np.ndarray
    predictions: np.ndarray
    truths: np.ndarray | None = None
    band: np.ndarray | None = None


class Series(NamedTuple):
    fit: Stretch
    forecasts: list[Stretch]  # by models that had not seen these rows
    ahead: Stretch | None
    terms: np.ndarray  # at the times of `fit` and `ahead`, in the target's units
    level: float  # with which the terms add up to the predictions
    is_whole: bool  # or else only the latest times
    is_averaged: bool


def series(model: Model, assessment: Assessment, column: int, needs_only_time: bool) -> Series:
    data, count = assessment.plan.data, affordable(model, WORK, 200, MOST_TIMES)
    cells = data.table.column(column)
    distinct = np.unique(cells[~np.isnan(cells)])
    start = distinct[-count:][0]
    rows, y = _latest(data, column, start, count)
    fit = _stretch(model, rows, column, y, has_band=False)
    forecasts = []
    for split, earlier in list(zip(assessment.plan.splits, assessment.models, strict=True))[-MOST_FORECASTS:]:
        unseen, truths = _latest(split.test, column, start, MOST_FORECAST_ROWS)
        forecasts += [_stretch(earlier, unseen, column, truths)] if len(unseen) else []
    is_averaged, ahead = len(fit.times) < len(rows), None
    if needs_only_time:
        known = np.union1d(distinct[-count:], np.concatenate([[], *(each.times for each in forecasts)]))
        times = following(
            known, max(1, int(AHEAD * len(fit.times))), rows.layout.field(column).kind == "date"
        )
        future = with_cells(rows[np.zeros(len(times), int)], column, times)
        ahead = _stretch(model, future, column)
        rows = with_cells(
            rows[np.zeros(len(fit.times) + len(times), int)], column, np.append(fit.times, times)
        )
    return Series(fit, forecasts, ahead, *_terms(model, rows, column), len(distinct) <= count, is_averaged)


def following(times: np.ndarray, count: int, is_date: bool) -> np.ndarray:
    """The next times at the usual step, by the calendar where that is a number of months."""
    step, numbers = np.median(np.diff(times)), np.arange(1, count + 1)
    for shift in (0, 1) if is_date and step >= 28 else ():  # A day after a month's end is its start.
        moments = moments_from(times + shift)
        months = moments.astype("M8[M]")
        if len(offsets := np.unique(moments - months)) == 1:
            later = months[-1] + numbers * int(np.median(np.diff(months).astype(int)))
            return days_from(later + offsets[0]) - shift
    return np.asarray(times[-1] + step * numbers)


def _latest(data: Data, column: int, start: float, most: int) -> tuple[Table, np.ndarray]:
    """At most so many rows, of at most as many times."""
    assert data.y is not None
    cells = data.table.column(column)
    rows = np.flatnonzero(cells >= np.unique(cells[cells >= start])[-most:].min(initial=np.inf))
    rows = rows[some(len(rows), most)]
    return data.table[rows], data.y[rows]


def _by_time(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    _, places, counts = np.unique(times, return_inverse=True, return_counts=True)
    return np.apply_along_axis(lambda each: np.bincount(places, each) / counts, -1, values)


def _stretch(
    model: Model, rows: Table, column: int, y: np.ndarray | None = None, has_band: bool = True
) -> Stretch:
    times = rows.column(column)
    with quietly():
        band = _by_time(times, model.predict_interval(rows, LEVEL).T) if has_band and model.spread else None
        predictions = _by_time(times, model.predict(rows))
    return Stretch(np.unique(times), predictions, None if y is None else _by_time(times, y), band)


def _terms(model: Model, rows: Table, column: int) -> tuple[np.ndarray, float]:
    """What each adds to the smoother ones. So under a logarithm, a cycle is as large as it is in the data."""
    times, own = rows.column(column), parts(model, rows)[:, :, 0]
    base = own.mean(axis=1).sum() + model.expansions[model.best].intercepts
    own = own - own.mean(axis=1, keepdims=True)
    curves = _by_time(times, own)
    order = np.argsort(np.abs(np.diff(curves)).sum(axis=1) / (np.ptp(curves, axis=1) + 1e-300), kind="stable")
    level = model.warp.back(base)
    added = np.diff(model.warp.back(base + own[order].cumsum(axis=0)), axis=0, prepend=level[0])
    return _by_time(times, added)[np.argsort(order)], float(level[0])
