"""Structure that no gradient leads to: columns that matter only together, and periods."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from kdsl.compiler.jit import jit
from kdsl.table.sparse import cut

# The sizes of the sets of columns, with the number of intervals that each column is cut into.
GRIDS = ((1, 2), (1, 8), (2, 2), (2, 3), (2, 4), (2, 6), (3, 2), (3, 3), (3, 4), (4, 2), (4, 3), (5, 2))
WORK = 8e7  # rows times sets, for one grid
SIGNIFICANT = 5.0  # by which minus the logarithm of a p-value must exceed that of the number of trials
SLOWEST = 1.25  # cycles over a column's range
PAIR_CYCLES = np.arange(SLOWEST, 8.01, 0.25)
PAIRED_COLUMNS = 24
MOST_STEPS, SEASONAL = 5000, 0.25  # the latter a correlation


class Finding(NamedTuple):
    columns: tuple[int, ...]
    constants: tuple[float, ...] = ()


def interaction(X: np.ndarray, residuals: np.ndarray) -> Finding | None:
    """The few columns whose grid of cells explains the residuals beyond chance by the widest margin."""
    (n, width), target = X.shape, _leading(residuals)
    shares, best, margin = (rankdata(X, axis=0) - 0.5).T / n, None, SIGNIFICANT
    for order, bins in GRIDS:
        trials = math.comb(width, order)
        if not 0 < trials * n <= WORK or 4 * bins**order > n:
            continue
        codes = np.array([_cut(column, bins) for column in shares])
        chosen, evidence = _best_cells(codes, target, order, bins)
        if evidence - math.log(trials) > margin:
            best, margin = Finding(tuple(chosen.tolist())), evidence - math.log(trials)
    return best


def _cut(shares: np.ndarray, bins: int) -> np.ndarray:
    """Intervals with equally many rows, or one for each value if there are few."""
    values, codes = np.unique(shares, return_inverse=True)
    return (codes if len(values) <= bins else shares * bins).astype(np.int64)


@jit
def _best_cells(codes: np.ndarray, target: np.ndarray, order: int, bins: int) -> tuple[np.ndarray, float]:
    width, n = codes.shape
    chosen, best, most, changed = np.arange(order), np.arange(order), -np.inf, 0
    cells, sums, counts = np.zeros((order, n), np.int64), np.empty(bins**order), np.empty(bins**order)
    while changed >= 0:
        for level in range(changed, order - 1):
            for t in range(n):
                cells[level + 1, t] = (cells[level, t] + codes[chosen[level], t]) * bins
        sums[:], counts[:] = 0.0, 0.0
        for t in range(n):
            cell = np.uint64(cells[order - 1, t] + codes[chosen[order - 1], t])
            sums[cell] += target[t]
            counts[cell] += 1
        explained, filled = 0.0, -1.0
        for at in range(len(sums)):
            if counts[at]:
                explained, filled = explained + sums[at] ** 2 / counts[at], filled + 1
        # Chernoff's bound on the tail of the beta distribution that the explained share has by chance.
        share, chance = min(explained / n, 1 - 1e-9), filled / (n - 1)
        if share > chance > 0:
            evidence = chance * math.log(chance / share) + (1 - chance) * math.log((1 - chance) / (1 - share))
            if evidence * (n - 1) / 2 > most:
                most = evidence * (n - 1) / 2
                for level in range(order):
                    best[level] = chosen[level]
        changed = order - 1
        while changed >= 0 and chosen[changed] == width - order + changed:
            changed -= 1
        for level in range(changed, order if changed >= 0 else changed):
            chosen[level] = chosen[level] + 1 if level == changed else chosen[level - 1] + 1
    return best, most


def periodicity(X: np.ndarray, residuals: np.ndarray) -> Finding | None:
    """The strongest wave along one column or across two, if it stands out from chance; with its periods."""
    (n, width), target, spans = X.shape, _leading(residuals), np.ptp(X, axis=0)
    turns = 2 * np.pi * (X - X.min(axis=0)) / spans
    # Above half the number of distinct values, a wave is an alias of a slower one.
    limits = [min(n / 4, len(np.unique(column)) / 2, WORK / 80 / (n * width) + 8) for column in X.T]
    peaks: list[tuple[float, float, tuple[int, ...], list[float]]] = []
    for at in range(width):
        if len(cycles := np.arange(SLOWEST, limits[at], 0.25)):
            power = np.abs(_waves(turns[:, at], cycles) @ target) ** 2 / n
            peaks.append((power.max(), len(cycles) * width, (at,), [cycles[power.argmax()]]))
    paired = [at for at in range(width) if limits[at] > SLOWEST] if width <= PAIRED_COLUMNS else []
    waves = {at: _waves(turns[:, at], PAIR_CYCLES[limits[at] > PAIR_CYCLES]) for at in paired}
    for a, b in combinations(paired, 2):
        left = waves[a] * target.astype(np.float32)
        power = (np.abs(left @ waves[b].T) ** 2 + np.abs(left @ waves[b].conj().T) ** 2) / n
        cycles = PAIR_CYCLES[list(np.unravel_index(power.argmax(), power.shape))]
        # The sum of two powers has a heavier tail.
        peaks.append((power.max() - np.log1p(power.max()), power.size * width**2 / 2, (a, b), list(cycles)))
    power, trials, columns, found = max(peaks, key=lambda p: p[0] - math.log(p[1]), default=(0, 1, (), []))
    # A peak at the slowest wave on trial is a trend that leaks into it.
    if not found or power - math.log(trials) < SIGNIFICANT or min(found) == SLOWEST:
        return None
    return Finding(columns, tuple((spans[list(columns)] / found).tolist()))


def season(times: np.ndarray, residuals: np.ndarray) -> float | None:
    """The whole number of steps after which the changes of a series are most alike, as a period."""
    order, step = np.argsort(times, kind="stable"), float(np.median(np.diff(np.unique(times))))
    grid = np.linspace(times.min(), times.max(), min(round(np.ptp(times) / step), MOST_STEPS) + 1)
    changes = np.diff(np.interp(grid, times[order], residuals[order]))
    changes = changes - changes.mean()
    likeness = np.correlate(changes, changes, "full")[len(changes) - 1 :] / (changes @ changes or 1)
    lags = np.arange(2, len(changes) * 2 // 5)
    if len(changes) > 20 and (past := lags[lags >= np.argmax(likeness < 0)]).size:
        lag = int(past[likeness[past].argmax()])
        if likeness[lag] > max(SEASONAL, 3 / math.sqrt(len(changes))):
            return float(f"{lag * (grid[1] - grid[0]):.5g}")
    found = periodicity(times[:, None], residuals[:, None])
    return float(f"{found.constants[0]:.5g}") if found else None


def _waves(turns: np.ndarray, cycles: np.ndarray) -> np.ndarray:
    angles = np.outer(cycles, turns).astype(np.float32)
    waves = np.cos(angles) + 1j * np.sin(angles)
    return waves - waves.mean(axis=1, keepdims=True)


def strongest(
    X: Any, residuals: np.ndarray, columns: Sequence[int], count: int, eager: bool = False
) -> Finding | None:
    """At most `count` columns that go with the residuals, if the first does so beyond chance."""
    if not columns:
        return None
    target, chosen = (
        _leading(residuals),
        X[:, list(columns)] if isinstance(X, np.ndarray) else cut(X, np.array(columns)),
    )
    if isinstance(chosen, np.ndarray):
        chosen = rankdata(chosen, axis=0)
    variances = np.ravel((chosen * chosen).mean(axis=0)) - np.ravel(chosen.mean(axis=0)) ** 2
    evidence = (chosen.T @ target) ** 2 / (2 * len(target) * np.maximum(variances, 1e-300))
    order, searched = np.argsort(-evidence, kind="stable")[:count], math.log(len(columns))
    kept = [
        at for rank, at in enumerate(order.tolist(), 1) if eager or evidence[at] > searched - math.log(rank)
    ]
    return Finding(tuple(columns[at] for at in kept)) if kept else None


def _leading(residuals: np.ndarray) -> np.ndarray:
    """The direction in which the residuals vary most, with mean 0 and variance 1."""
    centred = residuals - residuals.mean(axis=0)
    target = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    return target / (target.std() or 1.0)
