"""Which columns matter to a model."""

import numpy as np

from kdsl.io.dataset import Data
from kdsl.model.model import Model
from kdsl.table.table import Table

SHUFFLED_ROWS, SHUFFLED_COLUMNS = 500, 200


def importances(model: Model, data: Data) -> dict[str, float]:
    """Each column's share: by the method's account, or else by how far shuffling it moves the output."""
    names, shares = model.intake.layout.names, np.array(model.outcome_.importances)
    if not names or (not len(shares) and len(names) > SHUFFLED_COLUMNS):
        return {}
    if not len(shares):
        rows = model.intake.table(
            data.table[np.random.default_rng(0).permutation(len(data.table))[:SHUFFLED_ROWS]]
        )
        before, shares = model.pair_decisions(rows), np.zeros(len(names))
        for at in range(len(names)):
            shuffled = rows.values.copy()
            shuffled[:, at] = np.roll(shuffled[:, at], 1)
            shares[at] = np.abs(model.pair_decisions(Table(shuffled, rows.layout)) - before).mean()
    return {
        names[at]: float(shares[at] / shares.sum())
        for at in np.argsort(-shares, kind="stable")
        if shares[at] > 0
    }
