"""A trained model: one kernel machine, or several that vote."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from kdsl.language.errors import KdslError, KdslWarning
from kdsl.language.program import Program
from kdsl.model.expansion import Expansion
from kdsl.model.findings import Training
from kdsl.model.intake import Intake
from kdsl.model.metrics import Judged, judge
from kdsl.model.pairs import Calibration, class_decisions, class_scores, vote
from kdsl.model.spread import Spread
from kdsl.model.warp import POWERS, Warp
from kdsl.table.spelling import listed, shown
from kdsl.table.table import Table

UNCALIBRATED = (
    "this model knows no probabilities: its file is of format 1, or its kernel is not valid; fit it again"
)


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """A boosted model has `confidences`, expansions x classes. `best` scores best alone."""

    intake: Intake
    expansions: tuple[Expansion, ...]
    training: Training
    classes: np.ndarray | None = None
    confidences: np.ndarray | None = None
    best: int = 0
    calibration: Calibration | None = None
    warp: Warp = field(default=Warp())
    spread: Spread | None = None

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """With `return_std`, a regression also gives the standard deviation of each row's target."""
        if return_std:
            outputs, deviations = self._deviations(X)
            below, above = (self.warp.back(outputs + side * deviations, is_mean=False) for side in (-1, 1))
            return self.warp.back(outputs), deviations if self.warp.power == 1 else (above - below) / 2
        table = self._table(X)
        if self.classes is None:
            return self.warp.back(self._outputs(table)[:, 0])
        if self.confidences is not None:
            return self.classes[self._shifted(self._votes(table)).argmax(axis=1)]
        return self.classes[
            self._outputs(table, lambda pairs: self._shifted(class_scores(pairs)).argmax(axis=1))
            if self.calibration
            else self._outputs(table, vote)
        ]

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """For each row, the low and high end between which its target lies with this probability."""
        if not (isinstance(level, Real) and 0 < level < 1):
            raise KdslError(f"the level is a number between 0 and 1, such as 0.9, not {level!r:.40}")
        outputs, deviations = self._deviations(X)
        assert self.spread
        ends = [min(self.spread.quantile((1 - level) / 2), 0), max(self.spread.quantile((1 + level) / 2), 0)]
        low, high = self.warp.back(outputs[:, None] + deviations[:, None] * ends, is_mean=False).T
        return np.column_stack([np.minimum(low, self.warp.back(outputs)), high])

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each class. `predict` gives the likeliest, unless a metric moved the line."""
        if self.calibration is None:
            raise KdslError(
                UNCALIBRATED
                if self.classes is not None
                else "a regression has no classes; use `predict_interval`"
            )
        return self.calibration.probabilities(self._scores(self._table(X)))

    def decision_function(self, X: Any) -> np.ndarray:
        """For two classes, positive for the second; for more, a score for each. The highest is predicted."""
        if self.classes is None:
            raise KdslError("a regression model has no decision function; use `predict`")
        table = self._table(X)
        if self.confidences is None and not self.calibration:
            return self._outputs(table, class_decisions)
        scores = self._shifted(self._scores(table))
        return (
            (scores[:, 1] - scores[:, 0]) / (2 if self.confidences is None else 1)
            if len(self.classes) == 2
            else scores
        )

    def _table(self, X: Any) -> Table:
        table = self.intake.table(X)
        if note := self.intake.far_outside(table):
            warnings.warn(note, KdslWarning, stacklevel=3)
        return table

    def _scores(self, table: Table) -> np.ndarray:
        return self._outputs(table, class_scores) if self.confidences is None else self._votes(table)

    def _shifted(self, scores: np.ndarray) -> np.ndarray:
        return self.calibration.shifted(scores) if self.calibration else scores

    def _deviations(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        if self.spread is None:
            raise KdslError(
                UNCALIBRATED if self.classes is None else "classes have no interval; use `predict_proba`"
            )
        expansion = self.expansions[self.best]
        rows = expansion.engine.prepare(self._table(X), np.float64)
        outputs = expansion.decide(rows)[:, 0]
        return outputs, self.spread.deviations(expansion.engine, rows, outputs)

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

    def predictions_and_chances(self, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """With any probabilities, from one pass of the kernel."""
        if self.calibration is None or self.classes is None:
            return self.predict(X), None
        scores = self._scores(self._table(X))
        return self.classes[self._shifted(scores).argmax(axis=1)], self.calibration.probabilities(scores)

    def judged(self, X: Any, y: Any, said: tuple[np.ndarray, np.ndarray | None] | None = None) -> Judged:
        """The targets beside the predictions, as metrics take them. A class that training lacked is wrong."""
        predictions, chances = said or self.predictions_and_chances(X)
        judged = judge(y, predictions, self.classes, self.training.positive)._replace(probabilities=chances)
        is_ranked = chances is None and self.training.metric == "auc"
        return judged._replace(decisions=self.pair_decisions(X)) if is_ranked else judged

    def score(self, X: Any, y: Any) -> float:
        """As in scikit-learn: the accuracy, or R² for regression."""
        y, said, *_ = judge(y, self.predict(X), self.classes)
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
        if training.loss:
            remarks.append(
                f"The model has the {training.loss.replace('_', ' ')} loss, at C = {training.loss_C:g}; "
                f"C = {training.C:g} is the best for a plain SVM."
            )
        if training.copies:
            remarks.append(f"Copies of other rows ({training.copies:,}) were left out of the fit.")
        if self.calibration and self.calibration.leanings is not None:
            remarks.append(self._threshold(self.calibration.leanings))
        elif self.calibration and self.calibration.offsets.any():
            remarks.append("It predicts the likeliest class, by probabilities calibrated on held-out rows.")
        if self.warp.power != 1:
            remarks.append(f"It models the {POWERS[self.warp.power]} of the target.")
        if training.landmarks:
            remarks.append(
                f"The model is a Nyström approximation on {training.landmarks:,} landmarks, "
                "as an exact fit would be too slow."
            )
        return remarks

    def _threshold(self, leanings: np.ndarray) -> str:
        assert self.classes is not None
        if len(leanings) > 2:
            return f"For {self.training.metric}, it leans towards the rarer classes."
        own, label = self.training.positive, shown(str(self.classes[self.training.positive]))
        share = 1 / (1 + np.exp(leanings[own] - leanings[1 - own]))
        return f"For {self.training.metric}, it predicts {label} from a probability of {share:.1%}."
