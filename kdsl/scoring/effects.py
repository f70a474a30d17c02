"""How a column acts: the mean prediction when all rows are given one value of it (partial dependence)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdsl.language.syntax import Call
from kdsl.model.model import Model
from kdsl.scoring.assessment import Assessment
from kdsl.scoring.estimates import Estimator
from kdsl.scoring.probes import affordable, expected, some
from kdsl.table.sparse import with_cells

WORK = 4e8  # for one column
LOOKED_AT, MOST_AVERAGED = 10_000, 4000  # rows
FEWEST_ROWS = 4  # that a value is tried on
MOST_LEVELS = 12
POINTS, POINTS_OF_A_WAVE = 24, 160
ZOOM, MOST_ZOOMS = 8, 3
WAVES = {"periodic", "spectral", "sin", "cos"}
NEARBY = 0.06  # of the range shown
MARGIN = 2  # standard errors


class Effect(NamedTuple):
    """`mean`, `low` and `high` have a row for each value, and a column for each class or for the target."""

    column: int
    values: np.ndarray  # the last may be NaN, for a gap
    is_curve: bool  # or else each value stands alone
    left_out: int  # rarer levels
    is_zoomed: bool  # to the top of the range, as the whole has too many waves
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Prober:
    def __init__(self, model: Model, assessment: Assessment) -> None:
        self.model, plan, judged = model, assessment.plan, assessment.judged
        self.rows = plan.data.table[some(len(plan.data.table), LOOKED_AT)]
        self.budget = affordable(model, WORK, 300, 10_000)
        self.said = expected(model, self.rows[: min(3 * self.budget, MOST_AVERAGED)])
        self.has_waves = any(isinstance(n, Call) and n.name in WAVES for n in model.program.body.walk())
        self.unseen, self.held = [split.test.table for split in plan.splits], some(len(judged.y), LOOKED_AT)
        self.units, judged = Estimator(plan).units[self.held], judged.subset(self.held)
        if model.classes is None:
            self.errors = (judged.y - judged.predictions)[:, None]
        else:
            self.errors = (judged.y[:, None] == np.arange(len(model.classes))) - judged.probabilities

    def effect(self, column: int) -> Effect:
        """Its band reaches as far as the errors on unseen rows near each value leave room for."""
        values, is_curve, left_out = self.values(column, POINTS_OF_A_WAVE if self.has_waves else POINTS)
        whole = values
        for _ in range(MOST_ZOOMS if is_curve and self.has_waves else 0):
            if self.is_too_coarse(column, grid := values[~np.isnan(values)]):
                finer = np.linspace(grid[-1] - np.ptp(grid) / ZOOM, grid[-1], len(grid))
                values = np.append(finer, values[len(grid) :])
        mean, variance = self.mean([column], values[:, None], self.budget // len(values))
        cells = np.concatenate([table.column(column) for table in self.unseen])[self.held]
        weights = (cells == values[:, None]) * 1.0
        if is_curve:
            reach = NEARBY * (np.nanmax(values) - np.nanmin(values))
            weights = np.nan_to_num(np.exp(-(((cells - values[:, None]) / reach) ** 2) / 2))
        weights[np.isnan(values)] = np.isnan(cells)
        lean, doubt = local_errors(weights, self.errors, self.units)
        margin = MARGIN * np.sqrt(variance + doubt)
        ends = mean + np.minimum(lean - margin, 0), mean + np.maximum(lean + margin, 0)
        return Effect(
            column, values, is_curve, left_out, values is not whole, *map(self.possible, (mean, *ends))
        )

    def is_too_coarse(self, column: int, grid: np.ndarray) -> bool:
        """Whether the line through these values would miss what the model says of real cells between them."""
        cells = self.rows.column(column)
        cells = cells[(grid[0] <= cells) & (cells <= grid[-1])][:POINTS]
        mean = self.mean([column], np.append(grid, cells)[:, None], FEWEST_ROWS)[0]
        on_grid, between = np.split(mean[:, mean.var(axis=0).argmax()], [len(grid)])
        return len(cells) > 1 and np.std(between - np.interp(cells, grid, on_grid)) > np.std(between) / 6

    def values(self, column: int, points: int) -> tuple[np.ndarray, bool, int]:
        """The values to try, whether they make a curve, and how many levels are not among them."""
        cells, kind = self.rows.column(column), self.rows.layout.field(column).kind
        present = cells[~np.isnan(cells)]
        gap = [np.nan] * (len(present) < len(cells) and not self.rows.is_sparse)
        distinct, counts = np.unique(present, return_counts=True)
        if kind not in ("number", "date") or len(distinct) <= 2:
            commonest = np.sort(distinct[np.argsort(-counts, kind="stable")[:MOST_LEVELS]])
            return np.append(commonest, gap), False, len(distinct) - len(commonest)
        usual = np.quantile(present, np.linspace(0.01, 0.99, points // 3), method="nearest")
        low, high = usual[[0, -1]] if usual[0] < usual[-1] else distinct[[0, -1]]
        if len(inside := distinct[(low <= distinct) & (distinct <= high)]) > points:
            inside = np.union1d(usual, np.linspace(low, high, points - len(usual)))
        return np.append(inside, gap), True, 0

    def mean(self, columns: Sequence[int], cells: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For each row of `cells`, with the variance that comes of trying only `count` rows.

        Only the change is measured on those, and added to the mean of many more.
        """
        count = min(max(count, FEWEST_ROWS), len(self.said))
        probes = self.rows[np.tile(np.arange(count), len(cells))]
        for column, values in zip(columns, cells.T, strict=True):
            probes = with_cells(probes, column, np.repeat(values, count))
        tried, before = expected(self.model, probes).reshape(len(cells), count, -1), self.said[:count]
        centred = before - before.mean(axis=0)
        # As much of the few rows' luck is taken back as shows in their own predictions.
        slopes = ((tried * centred).sum(axis=1) / ((centred**2).sum(axis=0) + 1e-300)).clip(0, 1)
        mean = tried.mean(axis=1) + slopes * (self.said.mean(axis=0) - before.mean(axis=0))
        rest = (tried - slopes[:, None] * centred).var(axis=1, ddof=1)
        return mean, rest / count + slopes**2 * self.said.var(axis=0) / len(self.said)

    def surface(self, columns: Sequence[int], across: np.ndarray, up: np.ndarray, count: int) -> np.ndarray:
        """The mean for each value `up` and each value `across`."""
        cells = np.column_stack([grid.ravel() for grid in np.meshgrid(across, up)])
        return self.possible(self.mean(columns, cells, count)[0]).reshape(len(up), len(across), -1)

    def possible(self, values: np.ndarray) -> np.ndarray:
        if self.model.classes is not None:
            return values.clip(0, 1)
        return values if self.model.warp.floor is None else values.clip(self.model.warp.floor)


def local_errors(weights: np.ndarray, errors: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean error under each row of `weights`, and its variance. Rows of a unit err together.

    One more row, with an error of the usual size, keeps the variance high where there are next to none.
    """
    order = np.argsort(units, kind="stable")
    starts, errors = np.flatnonzero(np.diff(units[order], prepend=-1)), errors[order]
    weights, counts = weights[:, order], weights.sum(axis=1, keepdims=True) + 1
    if len(starts) == len(units):
        squares = weights**2 @ errors**2
    else:
        squares = np.array([(np.add.reduceat(w[:, None] * errors, starts) ** 2).sum(axis=0) for w in weights])
    return weights @ errors / counts, (squares + (errors**2).mean(axis=0)) / counts**2
