"""Training a `Model` with a given kernel."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets

from kdsl.language.errors import KdslError
from kdsl.language.program import Program
from kdsl.model.findings import Training
from kdsl.model.intake import Intake
from kdsl.model.metrics import METRICS, rarer_class
from kdsl.model.model import Model
from kdsl.svm.classifier import KernelSVC
from kdsl.svm.folds import sample_rows
from kdsl.svm.machine import as_kdsl_error, checked_targets, checked_weights
from kdsl.svm.regressor import KernelRidgeRegressor, KernelSVR
from kdsl.svm.training import LANDMARKS, exact_is_too_slow
from kdsl.table.table import Table

QUICK_ROWS = 2000


class Examples(NamedTuple):
    """Training rows with their targets as the user gave them. Rows that count for nothing are left out."""

    table: Table
    y: np.ndarray
    weights: np.ndarray  # in the metric
    costs: np.ndarray  # each row's factor on C: its weight times its class's
    groups: np.ndarray | None
    metric: str
    class_weight: Any

    @classmethod
    def of(
        cls, table: Table, y: Any, weights: Any, groups: Any, metric: str, class_weight: Any = None
    ) -> "Examples":
        class_weight = class_weight or ("balanced" if METRICS[metric].balances_classes else None)
        with as_kdsl_error():
            y, weights = checked_targets(y, len(table)), checked_weights(weights, len(table))
            if groups is not None:
                groups = np.unique(checked_targets(groups, len(table)).astype(str), return_inverse=True)[1]
            if METRICS[metric].is_regression:
                y, costs = np.asarray_chkfinite(y, np.float64), weights
            else:
                if y.dtype == object and len({isinstance(label, str) for label in y}) > 1:
                    raise KdslError("the labels mix text with numbers or missing values")
                check_classification_targets(y)
                costs = weights * compute_sample_weight(class_weight, y)
        examples = cls(table, y, weights, costs, groups, metric, class_weight)
        return examples if (costs > 0).all() else examples.subset(np.flatnonzero(costs > 0))

    def subset(self, rows: np.ndarray) -> "Examples":
        parts: list[Any] = [part if part is None else part[rows] for part in self[:5]]
        return Examples._make([*parts, *self[5:]])

    def sample(self, count: int) -> "Examples":
        codes = None if METRICS[self.metric].is_regression else np.unique(self.y, return_inverse=True)[1]
        return self.subset(np.sort(sample_rows(len(self.y), codes, count, np.random.default_rng(0))))


def train_model(
    programs: Sequence[Program],
    intake: Intake,
    examples: Examples,
    C: float,
    epsilon: float | None,
    **more: Any,
) -> Model:
    """One machine for each of the fitted programs. For regression, no `epsilon` means kernel ridge."""
    is_regression = METRICS[examples.metric].is_regression
    kind = "SVC" if not is_regression else "kernel ridge" if epsilon is None else "SVR"
    training = Training(kind, float(C), epsilon if kind == "SVR" else None, examples.metric, len(examples.y))
    machines = {program: _machine(program, examples, training) for program in dict.fromkeys(programs)}
    best = machines[programs[more.get("best", 0)]]
    training = training._replace(
        landmarks=best.landmarks,
        class_weight=str(examples.class_weight or ""),
        weighs_rows=bool((examples.weights != 1).any()),
        positive=1 if is_regression else rarer_class(np.searchsorted(best.classes_, examples.y)),
    )
    expansions = tuple(machines[program].expansion_ for program in programs)
    return Model(intake, expansions, training, getattr(best, "classes_", None), **more)


def _machine(program: Program, examples: Examples, training: Training) -> Any:
    ridge = training.machine == "kernel ridge"
    if training.epsilon is not None:
        machine: Any = KernelSVR(program, training.C, training.epsilon)
    else:
        machine = (KernelRidgeRegressor if ridge else KernelSVC)(program, training.C)
    table = examples.table
    count, width = len(table), table.values.nnz // len(table) if table.is_sparse else table.layout.width
    if exact_is_too_slow(count, width, support_share=1, ridge=ridge):
        some = examples.sample(QUICK_ROWS)
        share = len(machine._fit(some.table, some.y, some.costs).support_) / len(some.y)
        if exact_is_too_slow(count, width, support_share=share, ridge=ridge):
            machine.landmarks = LANDMARKS
    return machine._fit(table, examples.y, examples.costs)
