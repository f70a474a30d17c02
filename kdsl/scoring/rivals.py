"""The models that a user would try in place of kdsl, each within an allowance of time.

A rival starts on a sample of a large table, and goes on to four times the rows for as long as its time lasts.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)

from kdsl.compiler.blas import thread_pools
from kdsl.model.intake import Intake
from kdsl.model.metrics import METRICS, judge, rarer_class
from kdsl.scoring.plan import Split
from kdsl.search.estimators import EvolvedKernelModel
from kdsl.svm.examples import Examples
from kdsl.svm.thresholds import leanings
from kdsl.table.sparse import dense
from kdsl.table.table import Table

RBF, TREES, LINEAR, CHANCE = "tuned RBF", "boosted trees", "linear model", "chance"
GROWTH = 4
FIRST_ROWS, FIRST_RBF_ROWS, HURRIED_RBF_ROWS = 20_000, 4000, 1500
FIRST_ROUNDS, ROUNDS = 3, 100  # of boosting; the latter is scikit-learn's default
MOST_TREE_COLUMNS, MOST_TREE_LEVELS = 300, 255
THREADED_CELLS = 200_000  # Below this, OpenMP's threads mostly wait for each other.
HURRY = 2.0  # seconds

Learn = Callable[[Examples, float], tuple[Any, str]]  # with a deadline; gives what it had to leave out


class Entrant(NamedTuple):
    model: Any
    shortfall: str = ""  # such as "on 5,000 of the rows"


def rivals_of(ours: EvolvedKernelModel, split: Split, seconds: float) -> dict[str, Entrant]:
    """`ours` is fitted to the split's training rows."""
    deadline, intake = monotonic() + seconds, Intake.of(split.train.table)
    class_weight, train = getattr(ours, "class_weight", None), split.train
    examples = Examples.of(
        intake.table(train.table), train.y, train.weights, split.splitter, ours.metric_, class_weight
    )
    examples, entrants = examples.without_copies(), {}
    with warnings.catch_warnings(action="ignore"):
        for name, learn, share in ((LINEAR, _linear, 0.15), (TREES, _trees, 0.4)):
            until = monotonic() + share * (deadline - monotonic())
            entrants[name] = _on_growing_samples(
                partial(_with_threshold, learn, intake), examples, FIRST_ROWS, until
            )
        rbf = Entrant(ours.model_) if ours.method == "rbf" else _rbf(ours, intake, examples, deadline)
    return {RBF: rbf, TREES: entrants[TREES], LINEAR: entrants[LINEAR], CHANCE: Entrant(Constant(examples))}


def _sizes(total: int, first: int) -> Iterator[int]:
    if total > first:
        yield from _sizes(-(-total // GROWTH), first)
    yield total


def _on_growing_samples(
    learn: Learn, examples: Examples, first: int, deadline: float, cost: float = GROWTH
) -> Entrant:
    """`cost` is how many times longer the next sample takes."""
    for size in _sizes(total := len(examples.y), first):
        began = monotonic()
        model, shortfall = learn(examples.sample(size), deadline)
        if size < total and monotonic() + cost * (monotonic() - began) > deadline:
            return Entrant(model, " and ".join(filter(None, [f"{size:,} of the rows", shortfall])))
    return Entrant(model, shortfall)


def _rbf(ours: EvolvedKernelModel, intake: Intake, examples: Examples, deadline: float) -> Entrant:
    """Tuned on its first sample alone."""
    cleared = ("max_evaluations", "max_columns", "start", "settings", "scheduler", "checkpoint", "callback")
    rival = clone(ours).set_params(method="rbf", **dict.fromkeys(cleared))
    left = max(deadline - monotonic(), 0.01)
    first = FIRST_RBF_ROWS if left > HURRY else HURRIED_RBF_ROWS
    tuning = examples.sample(first)
    rival.set_params(max_time=left * (0.8 if len(examples.y) <= HURRIED_RBF_ROWS else 0.5))
    rival.fit(tuning.table, tuning.y, tuning.weights, groups=tuning.splitter)
    shortfall = "a part of its grid" * rival.was_cut_short_

    def refit(some: Examples, deadline: float) -> tuple[Any, str]:
        if len(some.y) > len(tuning.y):
            rival.refit(some.table, some.y, some.weights, groups=some.splitter)
        return Taking(intake, rival.model_), shortfall

    if len(examples.y) > first and monotonic() > deadline:
        return Entrant(refit(tuning, deadline)[0], f"{first:,} of the rows")
    return _on_growing_samples(refit, examples, 2 * first, deadline, GROWTH**1.5)


class Taking:
    """A model of the table as the intake gives it."""

    def __init__(self, intake: Intake, model: Any) -> None:
        self.intake, self.model, self.classes_ = intake, model, getattr(model, "classes_", None)

    def predict(self, table: Table) -> np.ndarray:
        return np.asarray(self.model.predict(self.intake.table(table)))

    def predict_proba(self, table: Table) -> np.ndarray:
        return np.asarray(self.model.predict_proba(self.intake.table(table)))


class Foreign:
    """One of scikit-learn's models behind its encoder, with leanings as kdsl's have."""

    def __init__(self, encoder: Any, model: Any) -> None:
        self.encoder, self.model, self.classes_ = encoder, model, getattr(model, "classes_", None)
        self.leanings: Any = 0.0

    def predict(self, table: Table) -> np.ndarray:
        if self.classes_ is not None:
            return np.asarray(self.classes_[(self.logits(table) + self.leanings).argmax(axis=1)])
        return self._asked(self.model.predict, table)

    def predict_proba(self, table: Table) -> np.ndarray:
        return self._asked(self.model.predict_proba, table)

    def _asked(self, method: Any, table: Table) -> np.ndarray:
        with thread_pools().limit(limits=1):
            return np.asarray(method(self.encoder.transform(table.values)))

    def logits(self, table: Table) -> np.ndarray:
        return np.asarray(np.log(np.maximum(self.predict_proba(table), 1e-300)))


def _with_threshold(learn: Learn, intake: Intake, examples: Examples, deadline: float) -> tuple[Any, str]:
    metric, codes, leaning = METRICS[examples.metric], examples.codes, None
    if metric.balances_classes and codes is not None:
        examples = examples._replace(costs=examples.weights)
        leaning = leanings(METRICS["auc"], np.zeros((1, codes.max() + 1)), codes, examples.weights)
        train, held = map(np.flatnonzero, [*examples.folds(3)][-1])
        if (
            metric.has_threshold
            and min(np.bincount(codes[part], minlength=len(leaning)).min() for part in (train, held)) > 3
        ):
            probe = learn(examples.subset(train), (monotonic() + deadline) / 2)[0]
            leaning = leanings(
                metric, probe.logits(examples.table[held]), codes[held], examples.weights[held]
            )
    model, shortfall = learn(examples, deadline)
    model.leanings = 0.0 if leaning is None else leaning
    return Taking(intake, model), shortfall


def _by_kind(table: Table) -> tuple[list[int], list[int]]:
    """The columns of numbers, and those of levels."""
    kinds = [table.layout.field(at).kind for at in range(table.layout.width)]
    numbers = [at for at, kind in enumerate(kinds) if kind not in ("levels", "text")]
    return numbers, [at for at, kind in enumerate(kinds) if kind == "levels"]


def _linear(examples: Examples, deadline: float) -> tuple[Any, str]:
    encoder: Any = MaxAbsScaler()
    if not examples.table.is_sparse:
        numbers, levels = _by_kind(examples.table)
        filling = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        encoder = ColumnTransformer([
            ("numbers", make_pipeline(filling, StandardScaler()), numbers),
            ("levels", OneHotEncoder(handle_unknown="ignore"), levels),
            ("constant", FunctionTransformer(np.zeros_like), [0]),
        ])  # fmt: skip
    model = Ridge() if examples.codes is None else LogisticRegression()
    with thread_pools().limit(limits=1):
        model.fit(encoder.fit_transform(examples.table.values), examples.y, examples.costs)
    return Foreign(encoder, model), ""


def _trees(examples: Examples, deadline: float) -> tuple[Any, str]:
    table, is_regression, levels = examples.table, examples.codes is None, list[int]()
    if table.is_sparse:
        strongest = SelectKBest(f_regression if is_regression else f_classif, k=MOST_TREE_COLUMNS)
        encoder: Any = make_pipeline(strongest, FunctionTransformer(dense))
    else:
        numbers, levels = _by_kind(table)
        coding = OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=MOST_TREE_LEVELS
        )
        encoder = ColumnTransformer([
            ("levels", coding, levels),
            ("numbers", "passthrough", [at for at in numbers if not np.isnan(table.column(at)).all()]),
            ("constant", FunctionTransformer(np.zeros_like), [0]),
        ])  # fmt: skip
    rows, done = encoder.fit_transform(table.values, examples.y), 0
    model = (HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier)(
        categorical_features=list(range(len(levels))) or None,
        early_stopping=False,
        warm_start=True,
        random_state=0,
    )
    weights, more = examples.costs if np.ptp(examples.costs) else None, FIRST_ROUNDS
    with thread_pools().limit(limits=1 if rows.size < THREADED_CELLS else None, user_api="openmp"):
        while more > 0:
            began, done = monotonic(), done + more
            model.set_params(max_iter=done).fit(rows, examples.y, weights)
            more = min(ROUNDS - done, 8 * done, int((deadline - monotonic()) / (monotonic() - began) * more))
    return Foreign(encoder, model), f"{done} of its {ROUNDS} rounds" * (done < ROUNDS)


class Constant:
    """The one answer that does best on the training rows, and the classes' shares as their probabilities."""

    def __init__(self, examples: Examples) -> None:
        y, codes, metric = examples.y, examples.codes, METRICS[examples.metric]
        self.classes_ = None if codes is None else np.unique(y)
        if codes is None:
            answers, positive = np.array([np.average(y, weights=examples.weights), np.median(y)]), 1
        else:
            self.shares = np.bincount(codes, examples.weights) / examples.weights.sum()
            answers, positive = np.unique(y)[[self.shares.argmax(), self.shares.argmin()]], rarer_class(codes)
        guesses = (judge(y, answers[np.full(len(y), at)], self.classes_, positive) for at in (0, 1))
        losses = [
            0 if metric.name == "auc" else metric.loss(g._replace(weights=examples.weights)) for g in guesses
        ]
        self.answer = answers[[int(np.argmin(losses))]]

    def predict(self, table: Table) -> np.ndarray:
        return np.repeat(self.answer, len(table))

    def predict_proba(self, table: Table) -> np.ndarray:
        return np.tile(self.shares, (len(table), 1))
