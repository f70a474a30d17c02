"""Which columns matter to a model."""

from bisect import bisect_left
from contextlib import suppress

import numpy as np
from scipy.sparse import csr_array

from kdsl.compiler.diagnosis import NotFinite
from kdsl.io.dataset import Data
from kdsl.model.model import Model
from kdsl.scoring.probes import affordable, expected, some, with_cells
from kdsl.table.sparse import cut
from kdsl.table.table import Table

MOST_SHUFFLED, SCREENED = 100, 30  # columns
WORK = 1e9


def importances(model: Model, data: Data) -> dict[str, float]:
    """Each column's share, largest first, in the variance of the output that shuffling it brings about.

    A search may have measured that already. Of very many columns, only the likeliest are tried.
    """
    known, kept = np.array(model.outcome_.importances), model.intake.kept
    if len(known):
        places = np.flatnonzero(known)
        moves = dict(zip((places if kept is None else kept[places]).tolist(), known[places], strict=True))
    else:
        moves = _moves(model, data.table)
    names, total = data.schema.feature_names, sum(moves.values())
    return {names[at]: float(moves[at] / total) for at in sorted(moves, key=lambda at: -moves[at])}


def position(name: str, data: Data) -> int:
    names = data.schema.feature_names
    if data.schema.indices is None:
        return names.index(name)
    return bisect_left(names, int(name[1:]), key=lambda each: int(each[1:]))  # There may be billions.


def _moves(model: Model, table: Table) -> dict[int, float]:
    width, moves = table.layout.width, {}
    columns = list(range(width)) if width <= MOST_SHUFFLED else _likeliest(model, table)
    rows = table[some(len(table), affordable(model, WORK / (len(columns) or 1), 20, 500))]
    before, donors = expected(model, rows), table[some(len(table), 2 * len(rows))[::-1][: len(rows)]]
    for at in columns:
        with suppress(NotFinite):  # A kernel need not be finite between the rows.
            moves[at] = np.mean((expected(model, with_cells(rows, at, donors.column(at))) - before) ** 2)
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
