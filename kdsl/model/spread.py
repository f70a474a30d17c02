"""How far a regression's targets may lie from its predictions.

A Gaussian process on some training rows says how the doubt grows away from them. Its held-out errors say
how their size follows the prediction, and what shape they have.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # It loads its parts when they are first used.

from kdsl.compiler.engine import Engine, Rows
from kdsl.model.expansion import BLOCK_VALUES
from kdsl.model.ridge import Ridge, held_out_errors
from kdsl.splits.folds import Folds
from kdsl.table.table import Table

MOST_ANCHORS = 3000
BIN_ROWS, MOST_BINS = 60, 12
# The errors' shape is kept at these scores of the normal distribution, and is taken as normal beyond them.
SCORES = np.linspace(-3, 3, 61)
PRIOR_ROWS = 20
# The kernel is itself an estimate, so the doubt about the function counts for more than the process says.
CAUTION = 3.0


@dataclass(frozen=True, eq=False)
class Spread:
    anchors: Any  # the values of those rows
    noise: np.ndarray  # of each, at the kernel's scale
    knots: np.ndarray  # predictions, ascending
    sizes: np.ndarray  # the errors' size at each, over the Gaussian process's deviation
    shape: np.ndarray  # the quantiles of the errors over their size, at `SCORES`

    @classmethod
    def fit(
        cls, gram: np.ndarray, rows: Table, y: np.ndarray, noise: np.ndarray, folds: Folds | None
    ) -> tuple["Spread", np.ndarray]:
        """With each row's prediction by all others."""
        noise = np.maximum(noise, 1e-10 * abs(gram.diagonal().mean()))
        ridge = Ridge(gram, noise)
        coefficients, precision = ridge.solve(y)[0], ridge.precision()
        by_others = y - held_out_errors(precision, coefficients, None)[0]
        errors, variances = held_out_errors(precision, coefficients, folds)
        predictions, scaled = y - errors, errors / np.sqrt(noise + CAUTION * np.maximum(variances - noise, 0))
        bins = np.array_split(
            np.argsort(predictions, kind="stable"), np.clip(len(y) // BIN_ROWS, 1, MOST_BINS)
        )
        usual = np.abs(scaled).mean() or 1e-300
        knots = np.array([predictions[part].mean() for part in bins])
        sizes = np.array(
            [(np.abs(scaled[part]).sum() + PRIOR_ROWS * usual) / (len(part) + PRIOR_ROWS) for part in bins]
        )
        shapes = scaled / np.interp(predictions, knots, sizes)
        deviation = float(np.sqrt(np.mean(shapes**2))) or 1.0
        trust = len(y) / (
            len(y) + 5 / scipy.special.ndtr(-np.abs(SCORES))
        )  # Few rows say little of the tails.
        shape = (
            trust * np.quantile(shapes / deviation, scipy.special.ndtr(SCORES), method="weibull")
            + (1 - trust) * SCORES
        )
        return cls(rows.values, noise, knots, sizes * deviation, np.maximum.accumulate(shape)), by_others

    def deviations(self, engine: Engine, rows: Rows, predictions: np.ndarray) -> np.ndarray:
        if "_process" not in vars(self):
            anchors = engine.mapped(self.anchors, np.dtype(np.float64))
            vars(self)["_process"] = anchors, Ridge(engine.gram(anchors), self.noise)
        (anchors, ridge), step, rows = (
            vars(self)["_process"],
            max(256, BLOCK_VALUES // len(self.noise)),
            rows[:],
        )
        blocks = (rows[start : start + step] for start in range(0, len(rows), step))
        variances = [ridge.variances(engine.gram(anchors, block), engine.diag(block)) for block in blocks]
        usual = 1 / np.mean(1 / self.noise)
        return np.sqrt(CAUTION * np.concatenate([np.empty(0), *variances]) + usual) * np.interp(
            predictions, self.knots, self.sizes
        )

    def quantile(self, share: float) -> float:
        """Of an error, in deviations."""
        score = float(scipy.special.ndtri(share))
        return (
            float(np.interp(score, SCORES, self.shape)) + score - float(np.clip(score, SCORES[0], SCORES[-1]))
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_process"}
