"""`kdsl predict`."""

import sys
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kdsl.cli.console import inert, print_json, say, tell
from kdsl.cli.options import DataOptions
from kdsl.io.data import load_data, load_for_model
from kdsl.io.dataset import Data
from kdsl.io.export import write_csv
from kdsl.language.errors import KdslError, KdslWarning
from kdsl.language.levels import number_level
from kdsl.model.metrics import METRICS, judge
from kdsl.model.model import Model, load_model
from kdsl.table.spelling import unique_names
from kdsl.table.table import Table


class Answers(NamedTuple):
    """Columns by name, each empty unless it was asked for."""

    copied: dict[str, list[str]]
    probabilities: dict[str, np.ndarray]
    interval: dict[str, list[float]]


def run(
    path: Path,
    source: DataOptions,
    probabilities: bool,
    interval: float | None,
    copy: list[str],
    as_json: bool,
) -> None:
    model = load_model(path)
    _require_answers(model, probabilities, interval)
    data, metric = _read(model, source, copy), METRICS[model.training.metric]
    answers = Answers(data.copied, {}, {})
    # The reader has told of new levels, and each call would tell of rows that lie far outside.
    with warnings.catch_warnings(action="ignore", category=KdslWarning):
        table = model.intake.table(data.table)
        predictions, chances = _predicted(model, data.table, probabilities or data.y is not None)
        scored = data.labelled
        said = (predictions, chances) if scored is data else _predicted(model, scored.table, True)
        score = _score(model, scored, *said)
        if probabilities:
            assert model.classes is not None and chances is not None
            answers.probabilities.update(
                zip(data.schema.spell(model.classes.tolist()), chances.T, strict=True)
            )
        if interval is not None:
            low, high = model.predict_interval(data.table, interval).T.tolist()
            answers.interval.update(low=low, high=high)
    if note := model.intake.far_outside(table):
        tell(f"note: {note}")
    labels = data.schema.spell(predictions.tolist())
    if as_json:
        values = predictions.tolist() if metric.is_regression else labels
        print_json({"predictions": values, "metric": metric.name, "score": score} | _record(answers))
    elif any(answers):
        _print_csv(labels, answers)
    else:
        lines = {label: inert(label, is_cell=True) for label in set(labels)}
        say(*map(lines.__getitem__, labels))
    if score is not None:
        rows, known = len(scored.table), _known_rows(model, table[data.some[0]] if data.some else table)
        caveat = f"; the model was trained on at least {known:,} of them, which flatters it"
        tell(f"{metric.name} {metric.text(score)} on {rows:,} rows" + caveat * (10 * known > rows))


def _require_answers(model: Model, probabilities: bool, interval: float | None) -> None:
    if probabilities and model.classes is None:
        raise KdslError("--probabilities is for classes, and this model is a regression; use --interval 0.9")
    if interval is not None and model.classes is not None:
        raise KdslError(
            "--interval is for a regression, and this model predicts classes; use --probabilities"
        )
    if interval is not None and not 0 < interval < 1:
        raise KdslError(f"--interval takes a level between 0 and 1, such as 0.9, not {interval:g}")
    if (probabilities and model.calibration is None) or (interval is not None and model.spread is None):
        raise KdslError(
            f"this model has no {'probabilities' if probabilities else 'intervals'}: its file is of "
            "format 1, or its kernel is not valid; fit it again"
        )


def _read(model: Model, source: DataOptions, copy: list[str]) -> Data:
    if model.schema_:
        return load_data(source.path, schema=model.schema_, copy=copy, **source.reading)
    classes = None if model.classes is None else model.classes.tolist()
    return load_for_model(source.path, model.intake.layout, classes, copy=copy, **source.reading)


def _predicted(model: Model, rows: Table, needs_chances: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """The predictions, and any probabilities, from one pass of the kernel."""
    if not needs_chances or model.calibration is None or model.classes is None:
        return model.predict(rows), None
    chances, leanings = model.predict_proba(rows), model.calibration.leanings
    return model.classes[
        (chances if leanings is None else chances * np.exp(leanings)).argmax(axis=1)
    ], chances


def _score(model: Model, data: Data, predictions: np.ndarray, chances: np.ndarray | None) -> float | None:
    if data.y is None:
        return None
    if chances is None:
        judged = model.judged(data.table, data.y, predictions)
    else:
        judged = judge(data.y, predictions, model.classes, model.training.positive)
        judged = judged._replace(probabilities=chances)
    metric = METRICS[model.training.metric]
    return metric.score(metric.loss(judged))


def _record(answers: Answers) -> dict[str, Any]:
    chances = {name: column.tolist() for name, column in answers.probabilities.items()}
    parts = {"copied": answers.copied, "probabilities": chances, **answers.interval}
    return {name: part for name, part in parts.items() if part}


def _print_csv(labels: list[str], answers: Answers) -> None:
    copied, probabilities, interval = answers
    own = ["prediction", *probabilities, *interval]
    names = unique_names([*own, *copied])  # so that scripts can rely on kdsl's own
    ends = [[*map(number_level, end)] for end in interval.values()]
    columns: list[Any] = [*copied.values(), labels, *probabilities.values(), *ends]
    write_csv(sys.stdout.buffer, names[len(own) :] + names[: len(own)], columns)


def _known_rows(model: Model, table: Table) -> int:
    """How many of the rows are support vectors."""
    vectors = model.expansions[model.best].vectors
    if table.is_sparse or not isinstance(vectors, np.ndarray):
        return 0
    known = {row.tobytes() for row in vectors}
    return sum(row.tobytes() in known for row in table.values)
