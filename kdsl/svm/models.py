"""Training a `Model` with a given kernel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kdsl.language.program import Program
from kdsl.model.expansion import Expansion
from kdsl.model.findings import Training
from kdsl.model.intake import Intake
from kdsl.model.metrics import METRICS, rarer_class
from kdsl.model.model import Model
from kdsl.model.pairs import Calibration
from kdsl.model.spread import MOST_ANCHORS, Spread
from kdsl.model.warp import Warp, has_no_power, warped
from kdsl.svm.calibration import calibrate
from kdsl.svm.classifier import KernelSVC
from kdsl.svm.examples import Examples
from kdsl.svm.learners import LEARNERS, Targets
from kdsl.svm.primal import Summed, Teaching, Whole
from kdsl.svm.regressor import KernelRidgeRegressor, KernelSVR
from kdsl.svm.thresholds import leanings
from kdsl.svm.training import MOST_EXACT_ROWS, exact_is_too_slow

QUICK_ROWS = 2000
CALIBRATION_FOLDS = 10
LIKE_WITHIN = 1.5  # times the rows of the model that one is to be like
MOST_FLATTERY = 0.2  # of the errors' variance
# With more classes, the held-out decisions of all their pairs take too much memory, and the slope is a guess.
MOST_CALIBRATED_CLASSES, USUAL_SLOPE = 200, 3.0


class Recipe(NamedTuple):
    """How to train. For regression, no `epsilon` means kernel ridge."""

    C: float
    epsilon: float | None = None
    loss: str = ""  # a classifier's, if not the hinge
    loss_C: float | None = None
    power: float = 1.0  # of the target
    moves_threshold: bool = False  # whether calibration may change which class is predicted
    tuned: int = 0  # how many of the kernel's constants were fitted to these rows
    like: Training | None = None  # of a model whose score this one is to live up to, and so of its kind
    whole: Whole | None = None  # the rows that the examples are a sample of


def train_model(
    programs: Sequence[Program], intake: Intake, examples: Examples, recipe: Recipe, **more: Any
) -> Model:
    """One machine for each of the fitted programs."""
    is_regression, y = METRICS[examples.metric].is_regression, examples.y
    kind = "SVC" if not is_regression else "kernel ridge" if recipe.epsilon is None else "SVR"
    training = Training(
        kind,
        float(recipe.C),
        recipe.epsilon if kind == "SVR" else None,
        examples.metric,
        len(recipe.whole or y),
    )
    like = recipe.like if recipe.like and training.rows <= LIKE_WITHIN * recipe.like.rows else None
    if recipe.loss in ("squared_hinge", "logistic"):
        training = training._replace(loss=recipe.loss, loss_C=recipe.loss_C)
    taught = examples._replace(y=warped(y, recipe.power))
    whole = (
        _Warped(recipe.whole, recipe.power, taught.y.min())
        if recipe.whole and recipe.power != 1
        else recipe.whole
    )
    machines = {
        program: _machine(program, taught, training, like, whole) for program in dict.fromkeys(programs)
    }
    best = machines[programs[more.get("best", 0)]]
    training = training._replace(
        landmarks=best.landmarks and int(best.expansion_.coefficients.count_nonzero(axis=0).max(initial=1)),
        class_weight=str(examples.class_weight or ""),
        copies=examples.copies,
        weighs_rows=bool((examples.weights != 1).any()),
        positive=1 if is_regression else rarer_class(np.searchsorted(best.classes_, y)),
    )
    expansions = tuple(machines[program].expansion_ for program in programs)
    model = Model(
        intake.for_kernels(machines, examples.table),
        expansions,
        training,
        getattr(best, "classes_", None),
        **more,
    )
    some = examples.sample(MOST_ANCHORS)
    return (
        with_spread(model, some, recipe, 0.0 if y.min() >= 0 else None)
        if is_regression
        else calibrated(model, some, recipe.moves_threshold)
    )


def with_spread(model: Model, some: Examples, recipe: Recipe, floor: float | None) -> Model:
    y, training, power = warped(some.y, recipe.power), model.training, recipe.power
    folds = None if some.splitter.is_plain else some.folds(CALIBRATION_FOLDS)
    noise = (float(y.std()) or 1.0 if training.machine == "SVR" else 1.0) / (training.C * some.costs)
    try:
        spread, held_out = Spread.fit(_gram(model.expansions[0], some), some.table, y, noise, folds)
    except np.linalg.LinAlgError:  # The kernel is not PSD.
        return replace(model, warp=Warp(power))
    # The held-out rows did help to set those constants, so their errors are a little too small.
    spread = replace(
        spread, sizes=spread.sizes * np.sqrt(1 + min(recipe.tuned / training.rows, MOST_FLATTERY))
    )
    has_dates = some.splitter.times is not None or any(
        field.kind == "date" for field in some.table.layout.fields.values()
    )
    warp = Warp.fit(some.y, power, held_out, some.weights, some.metric, has_dates)._replace(floor=floor)
    is_plain_svr = training.machine == "SVR" and not model.outcome_.method  # It predicts as LIBSVM's does.
    return replace(model, spread=spread, warp=Warp() if is_plain_svr else warp)


def calibrated(model: Model, some: Examples, moves_threshold: bool) -> Model:
    """On the scores that each machine gives to rows that it was not trained on."""
    classes, training = np.asarray(model.classes), model.training
    if len(classes) > MOST_CALIBRATED_CLASSES:
        return replace(model, calibration=Calibration(USUAL_SLOPE, np.zeros(len(classes))))
    targets = Targets(np.searchsorted(classes, some.y), some.costs, len(classes))
    folds, metric = some.folds(CALIBRATION_FOLDS), METRICS[some.metric]
    learner, C = LEARNERS[training.loss or "hinge"], training.loss_C or training.C
    held = {
        each: learner.held_out(_gram(each, some), targets, C, folds).scores for each in set(model.expansions)
    }
    scores = held[model.expansions[0]]
    if model.confidences is not None:
        said = (np.eye(len(classes))[held[each].argmax(axis=1)] for each in model.expansions)
        scores = np.sum([choices * row for choices, row in zip(said, model.confidences, strict=True)], axis=0)
    # A class that some fold has not seen would get an offset that says nothing of the whole model.
    is_rich = np.bincount(targets.y, minlength=len(classes)).min() >= CALIBRATION_FOLDS
    if not (metric.balances_classes and is_rich):
        return replace(
            model, calibration=calibrate(scores, targets.y, some.costs, moves_threshold and is_rich)
        )
    # The probabilities are those of the rows as they come, and the metric gets its way in the threshold.
    calibration = calibrate(scores, targets.y, some.weights)
    leaning = leanings(metric, calibration.logits(scores), targets.y, some.weights)
    return replace(model, calibration=calibration._replace(leanings=leaning))


def _gram(expansion: Expansion, some: Examples) -> np.ndarray:
    return expansion.engine.gram(expansion.engine.prepare(some.table, np.float64))


def _machine(
    program: Program, examples: Examples, training: Training, like: Training | None, whole: Whole | None
) -> Any:
    ridge = training.machine == "kernel ridge"
    if training.epsilon is not None:
        machine: Any = KernelSVR(program, training.C, training.epsilon)
    elif training.loss_C:
        machine = KernelSVC(program, training.loss_C, loss=training.loss)
    else:
        machine = (KernelRidgeRegressor if ridge else KernelSVC)(program, training.C)
    table = examples.table
    count, width = len(table), table.values.nnz // len(table) if table.is_sparse else table.layout.width
    loss = "square" if ridge else training.loss
    if loss == "logistic" and examples.codes is not None:  # Each pair of classes has a matrix of its own.
        count = int(np.sort(np.bincount(examples.codes))[-2:].sum())
    if whole or like:
        is_slow = bool(whole or (like and like.landmarks))
    elif (is_slow := exact_is_too_slow(count, width, loss)) and loss not in MOST_EXACT_ROWS:
        pairs_apart = 1 if examples.codes is None else (examples.codes.max() + 1) / 2
        some = examples.sample(min(int(QUICK_ROWS * pairs_apart), count // 5))
        share = (
            machine._fit(some.table, some.y, some.costs).expansion_.coefficients.nnz
            / len(some.y)
            / pairs_apart
        )
        is_slow = exact_is_too_slow(count, width, loss, share)
    machine.landmarks = "auto" if is_slow else None
    return machine._fit(table, examples.y, examples.costs, whole=whole)


@dataclass(frozen=True)
class _Warped:
    whole: Whole
    power: float
    least: float  # what a target with no such power counts as

    def __len__(self) -> int:
        return len(self.whole)

    def summed(self, program: Program, teaching: Teaching) -> Summed:
        return self.whole.summed(program, partial(_taught_warped, teaching, self.power, self.least))


def _taught_warped(
    teaching: Teaching, power: float, least: float, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    strays = has_no_power(y, power)
    return teaching(np.where(strays, least, warped(np.where(strays, 1, y), power)))
