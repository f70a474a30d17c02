"""A trained model: one kernel machine, or several that vote."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kdsl.language.errors import KdslError
from kdsl.language.program import Program
from kdsl.model.expansion import Expansion
from kdsl.model.findings import Training
from kdsl.model.intake import Intake
from kdsl.model.metrics import Judged
from kdsl.model.pairs import class_decisions, vote
from kdsl.table.spelling import listed, shown
from kdsl.table.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """A boosted model has `confidences`, expansions x classes. `best` scores best alone."""

    intake: Intake
    expansions: tuple[Expansion, ...]
    training: Training
    classes: np.ndarray | None = None
    confidences: np.ndarray | None = None
    best: int = 0

    def predict(self, X: Any) -> np.ndarray:
        table = self.intake.table(X)
        if self.classes is None:
            return self._outputs(table)[:, 0]
        codes = self._outputs(table, vote) if self.confidences is None else self._votes(table).argmax(axis=1)
        return self.classes[codes]

    def decision_function(self, X: Any) -> np.ndarray:
        """As `SVC`'s: for two classes, positive for the second; for more, each class's votes."""
        if self.classes is None:
            raise KdslError("a regression model has no decision function; use `predict`")
        if self.confidences is None:
            return self._outputs(self.intake.table(X), class_decisions)
        return self.pair_decisions(X)[:, 0] if len(self.classes) == 2 else self._votes(self.intake.table(X))

    def pair_decisions(self, X: Any) -> np.ndarray:
        """For each pair of classes, positive for its second; for regression, the predictions as a column."""
        if self.confidences is None:
            return self._outputs(self.intake.table(X))
        votes = self._votes(self.intake.table(X))
        first, second = np.triu_indices(votes.shape[1], 1)
        return votes[:, second] - votes[:, first]

    def _outputs(self, table: Table, reduce: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        return self.expansions[self.best].outputs(table, reduce)

    def _votes(self, table: Table) -> np.ndarray:
        """For each class, the confidences of the members that predict it."""
        assert self.confidences is not None
        codes = {expansion: expansion.outputs(table, vote) for expansion in set(self.expansions)}
        votes, rows = np.zeros((len(table), self.confidences.shape[1])), np.arange(len(table))
        for expansion, confidences in zip(self.expansions, self.confidences, strict=True):
            votes[rows, codes[expansion]] += confidences[codes[expansion]]
        return votes

    def judged(self, X: Any, y: Any, predictions: np.ndarray | None = None) -> Judged:
        """The targets beside the predictions, as metrics take them. A class that training lacked is wrong."""
        said, y, ones = (
            self.predict(X) if predictions is None else predictions,
            np.asarray(y),
            np.ones(len(y)),
        )
        if self.classes is None:
            return Judged(y.astype(np.float64), said, said[:, None], ones)
        codes = {label: code for code, label in enumerate(self.classes.tolist())}
        y, said = (np.array([codes.get(label, len(codes)) for label in side.tolist()]) for side in (y, said))
        decisions = self.pair_decisions(X) if self.training.metric == "auc" else said[:, None]
        return Judged(y, said, decisions, ones, self.classes, self.training.positive)

    def score(self, X: Any, y: Any) -> float:
        """As in scikit-learn: the accuracy, or R² for regression."""
        y, said, *_ = self.judged(X, y)
        if self.classes is not None:
            return float(np.mean(y == said))
        return float(1 - np.mean((y - said) ** 2) / y.var()) if y.var() else float((y == said).all())

    @property
    def program(self) -> Program:
        return self.expansions[self.best].program

    def remarks(self) -> list[str]:
        """What it does that plain `SVC` or `SVR` with its kernel and C would not."""
        training, intake, remarks = self.training, self.intake, []
        if intake.kept is not None:
            remarks.append(
                f"Only the {intake.width:,} of {intake.layout.width:,} columns that training used are kept: "
                f"those at positions {listed([*map(str, intake.kept.tolist())], 20)}, counted from 0."
            )
        scales = self.program.tables.scales
        if coded := [shown(key) for (name, key), scale in scales.items() if name == "codes" and scale.levels]:
            remarks.append(
                f"The kernel computes with {listed(coded, 5)}, so their levels are numbered in sorted order; "
                "`on standard(x)` would keep them apart."
            )
        remarks += [f"Classes are weighted: {training.class_weight}."] * bool(training.class_weight)
        remarks += ["Rows are weighted."] * training.weighs_rows
        if self.confidences is not None:
            remarks.append(
                f"The model is a vote of {len(self.expansions)} SVMs; "
                "this kernel is the member that scores best alone."
            )
        if training.machine == "kernel ridge":
            remarks.append(
                "The model is kernel ridge regression with noise 1 / C and an intercept, not an SVR."
            )
        if training.landmarks:
            remarks.append(
                f"The model is a Nyström approximation on {training.landmarks:,} landmarks, "
                "as an exact fit would be too slow."
            )
        return remarks
