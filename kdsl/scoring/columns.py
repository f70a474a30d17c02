"""Which columns matter to a model."""

from bisect import bisect_left
from contextlib import suppress

import numpy as np
from scipy.sparse import csr_array

from kdsl.compiler.diagnosis import NotFinite
from kdsl.io.dataset import Data
from kdsl.model.model import Model
from kdsl.scoring.probes import affordable, expected, some
from kdsl.table.sparse import cut, with_cells
from kdsl.table.table import Table

MOST_SHUFFLED, SCREENED = 100, 30  # columns
WORK = 1e9
DONORS, RARE = 20_000, 0.05  # the rows that cells come from, and a share of them


def importances(model: Model, data: Data) -> dict[str, float]:
    """Each column's share, largest first, in the variance of the output that shuffling it brings about.

    Of very many columns, only the likeliest are tried.
    """
    known, kept, width = np.array(model.outcome_.importances), model.intake.kept, data.table.layout.width
    if width <= MOST_SHUFFLED:
        columns = list(range(width))
    elif len(known):
        places = np.argsort(-known, kind="stable")[: min(MOST_SHUFFLED, np.count_nonzero(known))]
        columns = (places if kept is None else kept[places]).tolist()
    else:
        columns = _likeliest(model, data.table)
    moves = _moves(model, data.table, columns)
    names, total = data.schema.feature_names, sum(moves.values())
    return {names[at]: float(moves[at] / total) for at in sorted(moves, key=lambda at: -moves[at])}


def position(name: str, data: Data) -> int:
    names = data.schema.feature_names
    if data.schema.indices is None:
        return names.index(name)
    return bisect_left(names, int(name[1:]), key=lambda each: int(each[1:]))  # There may be billions.


def _moves(model: Model, table: Table, columns: list[int]) -> dict[int, float]:
    table, moves = table[some(len(table), DONORS)], {}
    rows = table[: affordable(model, WORK / (len(columns) or 1), 60, 500)]
    before = expected(model, rows)
    for at in columns:
        cells = table.column(at)[::-1]
        values, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
        start, weight, others = before, 1.0, codes != counts.argmax()
        with suppress(NotFinite):  # A kernel need not be finite between the rows.
            if 0 < (share := others.mean()) < RARE:  # A shuffle of a few rows would miss the rare values.
                start = expected(model, with_cells(rows, at, np.full(len(rows), values[counts.argmax()])))
                cells, weight = cells[others], 2 * share * (1 - share)
            after = expected(model, with_cells(rows, at, np.resize(cells, len(rows))))
            moves[at] = weight * np.mean((after - start) ** 2)
    return {at: float(move) for at, move in moves.items() if move > 0}


def _likeliest(model: Model, table: Table) -> list[int]:
    """The columns that go most closely with its output."""
    rows = table[some(len(table), affordable(model, WORK / 4, 100, 2000))]
    outputs, cells = expected(model, rows), csr_array(rows.values, copy=True)
    cells.data = np.nan_to_num(cells.data)
    used = np.unique(cells.indices).astype(np.int64)
    cells = cut(cells, used)
    scatters = cells.power(2).sum(axis=0) - cells.sum(axis=0) ** 2 / len(rows)
    links = ((cells.T @ (outputs - outputs.mean(axis=0))) ** 2).sum(axis=1)
    return used[np.argsort(-links / np.where(scatters > 0, scatters, np.inf))[:SCREENED]].tolist()
