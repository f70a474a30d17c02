"""Training a `Model` with a given kernel."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets

from kdsl.language.errors import KdslError
from kdsl.language.program import Program
from kdsl.model.expansion import Expansion
from kdsl.model.findings import Training
from kdsl.model.intake import Intake
from kdsl.model.metrics import METRICS, rarer_class
from kdsl.model.model import Model
from kdsl.model.pairs import Calibration
from kdsl.model.spread import MOST_ANCHORS, Spread
from kdsl.model.warp import Warp, warped
from kdsl.svm.calibration import calibrate
from kdsl.svm.classifier import KernelSVC
from kdsl.svm.folds import make_folds, sample_rows
from kdsl.svm.learners import LEARNERS, Targets
from kdsl.svm.machine import as_kdsl_error, checked_targets, checked_weights
from kdsl.svm.regressor import KernelRidgeRegressor, KernelSVR
from kdsl.svm.training import LANDMARKS, MOST_HELD_ROWS, exact_is_too_slow
from kdsl.table.table import Table

QUICK_ROWS = 2000
CALIBRATION_FOLDS = 10
# With more classes, the held-out decisions of all their pairs take too much memory, and the slope is a guess.
MOST_CALIBRATED_CLASSES, USUAL_SLOPE = 200, 3.0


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


class Recipe(NamedTuple):
    """How to train. For regression, no `epsilon` means kernel ridge."""

    C: float
    epsilon: float | None = None
    loss: str = ""  # a classifier's, if not the hinge
    loss_C: float | None = None
    power: float = 1.0  # of the target
    moves_threshold: bool = False  # whether calibration may change which class is predicted


def train_model(
    programs: Sequence[Program], intake: Intake, examples: Examples, recipe: Recipe, **more: Any
) -> Model:
    """One machine for each of the fitted programs."""
    is_regression, y = METRICS[examples.metric].is_regression, examples.y
    kind = "SVC" if not is_regression else "kernel ridge" if recipe.epsilon is None else "SVR"
    training = Training(
        kind, float(recipe.C), recipe.epsilon if kind == "SVR" else None, examples.metric, len(y)
    )
    if recipe.loss in ("squared_hinge", "logistic") and len(y) <= 1.3 * MOST_HELD_ROWS:
        training = training._replace(loss=recipe.loss, loss_C=recipe.loss_C)
    taught = examples._replace(y=warped(y, recipe.power))
    machines = {program: _machine(program, taught, training) for program in dict.fromkeys(programs)}
    best = machines[programs[more.get("best", 0)]]
    training = training._replace(
        landmarks=best.landmarks,
        class_weight=str(examples.class_weight or ""),
        weighs_rows=bool((examples.weights != 1).any()),
        positive=1 if is_regression else rarer_class(np.searchsorted(best.classes_, y)),
    )
    expansions = tuple(machines[program].expansion_ for program in programs)
    model = Model(intake.for_kernels(machines), expansions, training, getattr(best, "classes_", None), **more)
    some = examples.sample(MOST_ANCHORS)
    return (
        with_spread(model, some, recipe.power, 0.0 if y.min() >= 0 else None)
        if is_regression
        else calibrated(model, some, recipe.moves_threshold)
    )


def with_spread(model: Model, some: Examples, power: float, floor: float | None) -> Model:
    y, training = warped(some.y, power), model.training
    noise = (float(y.std()) or 1.0 if training.machine == "SVR" else 1.0) / (training.C * some.costs)
    try:
        spread, held_out = Spread.fit(_gram(model.expansions[0], some), some.table, y, noise, some.groups)
    except np.linalg.LinAlgError:  # The kernel is not PSD.
        return replace(model, warp=Warp(power))
    has_dates = any(field.kind == "date" for field in some.table.layout.fields.values())
    warp = Warp.fit(some.y, power, held_out, some.weights, some.metric, has_dates)._replace(floor=floor)
    return replace(model, spread=spread, warp=warp if training.machine != "SVR" else Warp())


def calibrated(model: Model, some: Examples, moves_threshold: bool) -> Model:
    """On the scores that each machine gives to rows that it was not trained on."""
    classes, training = np.asarray(model.classes), model.training
    if len(classes) > MOST_CALIBRATED_CLASSES:
        return replace(model, calibration=Calibration(USUAL_SLOPE, np.zeros(len(classes))))
    targets = Targets(np.searchsorted(classes, some.y), some.costs, len(classes))
    folds = make_folds(
        targets.y, CALIBRATION_FOLDS, np.random.default_rng(0), stratify=True, groups=some.groups
    )
    learner, C = LEARNERS[training.loss or "hinge"], training.loss_C or training.C
    held = {
        each: learner.held_out(_gram(each, some), targets, C, folds).scores for each in set(model.expansions)
    }
    scores = held[model.expansions[0]]
    if model.confidences is not None:
        said = (np.eye(len(classes))[held[each].argmax(axis=1)] for each in model.expansions)
        scores = np.sum([choices * row for choices, row in zip(said, model.confidences, strict=True)], axis=0)
    # A class that some fold has not seen would get an offset that says nothing of the whole model.
    shifts = moves_threshold and np.bincount(targets.y, minlength=len(classes)).min() >= CALIBRATION_FOLDS
    return replace(model, calibration=calibrate(scores, targets.y, some.costs, shifts))


def _gram(expansion: Expansion, some: Examples) -> np.ndarray:
    return expansion.engine.gram(expansion.engine.prepare(some.table, np.float64))


def _machine(program: Program, examples: Examples, training: Training) -> Any:
    ridge = training.machine == "kernel ridge"
    if training.epsilon is not None:
        machine: Any = KernelSVR(program, training.C, training.epsilon)
    elif training.loss_C:
        machine = KernelSVC(program, training.loss_C, loss=training.loss)
    else:
        machine = (KernelRidgeRegressor if ridge else KernelSVC)(program, training.C)
    table = examples.table
    count, width = len(table), table.values.nnz // len(table) if table.is_sparse else table.layout.width
    if not training.loss and exact_is_too_slow(count, width, support_share=1, ridge=ridge):
        some = examples.sample(QUICK_ROWS)
        share = len(machine._fit(some.table, some.y, some.costs).support_) / len(some.y)
        if exact_is_too_slow(count, width, support_share=share, ridge=ridge):
            machine.landmarks = LANDMARKS
    return machine._fit(table, examples.y, examples.costs)
