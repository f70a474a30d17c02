"""The whole of `kdsl evolve` between reading and writing: search, score, and train on all rows."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from time import monotonic
from typing import Any

from sklearn.base import clone

from kdsl.io.dataset import Data
from kdsl.language.errors import KdslError
from kdsl.model.intake import Intake
from kdsl.scoring.assessment import Assessment
from kdsl.scoring.plan import Plan
from kdsl.scoring.rivals import rivals_of
from kdsl.search.estimators import EvolvedKernelModel
from kdsl.splits.splitter import Splitter
from kdsl.svm.examples import Examples
from kdsl.svm.primal import Whole

RIVALS_SHARE = 0.25  # of `max_time`, or of a long search
LEAST_FOR_RIVALS, AMPLE_FOR_RIVALS = 2.0, 10.0  # seconds
WARMING_ROWS = 40

Progress = Callable[[str], AbstractContextManager[Any]]  # takes a title, and gives a search's callback


def assessed(
    model: EvolvedKernelModel,
    plan: Plan,
    progress: Progress = lambda title: nullcontext(),
    whole: Callable[[Intake], Whole] | None = None,
) -> Assessment:
    """Leaves `model` fitted to all rows. A limit on its time is shared among searches and rivals.

    The plan's rows may be a sample, and `whole` then gives all.
    """
    limit, data, first = model.max_time, plan.data, plan.splits[0]
    is_split = not plan.is_nested and first.places is not None
    model.max_time = own = limit and limit * (1 - RIVALS_SHARE) / (1 + plan.is_nested)
    _load_code(model, data)
    try:
        with progress("searching") as model.callback:
            searched = [(model, _fit(model, *(first[:2] if is_split else (data, plan.splitter))))]
    finally:
        model.max_time = limit
    if plan.is_nested:
        searched = []
        for number, split in enumerate(plan.splits, 1):
            repeat = clone(model).set_params(checkpoint=None, max_time=own and own / len(plan.splits))
            with progress(f"scoring, by search {number} of {len(plan.splits)}") as repeat.callback:
                searched.append((repeat, _fit(repeat, split.train, split.splitter)))
                if bool(repeat.model_.training.landmarks) != bool(model.model_.training.landmarks):
                    repeat.refit(
                        split.train.table,
                        split.train.y,
                        split.train.weights,
                        groups=split.splitter,
                        like=model,
                    )
    with progress("training the rivals"):
        seconds = max(sum(taken for _, taken in searched), LEAST_FOR_RIVALS)
        seconds = min(seconds, max(AMPLE_FOR_RIVALS, RIVALS_SHARE * seconds))
        seconds = min(seconds, RIVALS_SHARE * limit) if limit else seconds
        entrants = [
            rivals_of(each, split, seconds / len(searched))
            for (each, _), split in zip(searched, plan.splits, strict=True)
        ]
        assessment = Assessment.of(plan, [each.model_ for each, _ in searched], entrants)
    with progress("training on all rows"):
        if whole:
            model.refit_whole(data, plan.splitter, whole)
        elif is_split:
            model.refit(data.table, data.y, data.weights, groups=plan.splitter)
    return assessment


def _fit(model: EvolvedKernelModel, data: Data, splitter: Splitter) -> float:
    """The seconds that it took."""
    began = monotonic()
    model.fit(data.table, data.y, data.weights, groups=splitter, schema=data.schema)
    return monotonic() - began


def _load_code(model: EvolvedKernelModel, data: Data) -> None:
    """That of the last fit, which Ctrl-C would otherwise have to wait for."""
    small = type(model)("rbf", max_evaluations=1)
    with suppress(KdslError):
        some = Examples.of(
            data.table, data.y, None, Splitter(), "rmse" if model.is_regression else "accuracy"
        ).sample(WARMING_ROWS)
        small.fit(some.table, some.y, groups=Splitter())
