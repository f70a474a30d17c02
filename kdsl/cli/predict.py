"""`kdsl predict`."""

import sys
import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kdsl.cli.console import inert, print_json, say, tell
from kdsl.cli.options import DataOptions
from kdsl.io.data import load_data, load_for_model, markers_of
from kdsl.io.dataset import MOST_NOTES, Data, Request
from kdsl.io.export import write_csv
from kdsl.io.folder import Partition, partitions_of
from kdsl.io.schema import Schema
from kdsl.language.errors import KdslError, KdslWarning
from kdsl.language.levels import number_level
from kdsl.model.metrics import METRICS, Judged
from kdsl.model.model import Model, load_model
from kdsl.table.spelling import unique_names
from kdsl.table.table import Table


class Question(NamedTuple):
    model: Model
    probabilities: bool
    interval: float | None


class Answers(NamedTuple):
    """For the rows of a file or a partition. The columns by name are empty unless they were asked for."""

    predictions: np.ndarray
    schema: Schema
    copied: dict[str, list[str]]
    probabilities: dict[str, np.ndarray]
    interval: dict[str, np.ndarray]
    judged: Judged | None
    known: int  # of the rows that have labels, how many the model was trained on
    notes: tuple[str, ...]


def run(
    path: Path, source: DataOptions, probabilities: bool, interval: float | None,
    copy: list[str], scheduler: str | None, as_json: bool,
) -> None:  # fmt: skip
    model = load_model(path)
    _require_answers(model, probabilities, interval)
    question, metric = Question(model, probabilities, interval), METRICS[model.training.metric]
    records, judged, known, told = [], [], 0, 0
    for number, answers in enumerate(_all_answers(question, source, copy, scheduler)):
        for note in answers.notes[: max(0, MOST_NOTES - told)]:
            tell(f"note: {note}")
        known, told = known + answers.known, told + len(answers.notes)
        judged += [answers.judged] if answers.judged else []
        if as_json:
            records.append(_record(answers, metric.is_regression))
        else:
            _print(answers, is_first=not number)
    score = metric.score(metric.loss(judged[0].joined(judged[1:]))) if judged else None
    if as_json:
        record = _joined(records)
        print_json({"predictions": record.pop("predictions"), "metric": metric.name, "score": score} | record)
    if score is not None:
        rows = sum(len(part.y) for part in judged)
        caveat = f"; the model was trained on at least {known:,} of them, which flatters it"
        tell(f"{metric.name} {metric.text(score)} on {rows:,} rows" + caveat * (10 * known > rows))


def _all_answers(
    question: Question, source: DataOptions, copy: list[str], scheduler: str | None
) -> Iterator[Answers]:
    if not Path(source.path).is_dir():
        if scheduler:
            raise KdslError(f"--scheduler takes a folder of Parquet files, and {source.path} is none")
        yield _answers(_read(question.model, source, copy), question)
        return
    from kdsl.cluster.connection import runner_at

    if not (schema := question.model.schema_):
        raise KdslError(
            "a folder needs a model that was trained on a file or a folder; give one file at a time"
        )
    request = Request(schema=schema, missing=markers_of(source.missing), copy=tuple(copy))
    partitions = partitions_of(source.path)
    with runner_at(scheduler) as runner:
        yield from runner.results(_of_partition, partitions, request=request, question=runner.share(question))


def _of_partition(partition: Partition, request: Request, question: Question) -> Answers:
    answers = _answers(data := partition.data(request), question)
    return answers._replace(
        notes=tuple(f"{partition.name}: {note}" for note in (*data.notes, *answers.notes))
    )


def _answers(data: Data, question: Question) -> Answers:
    model, scored, probabilities, interval = question.model, data.labelled, {}, {}
    # The reader has told of new levels, and each call would tell of rows that lie far outside.
    with warnings.catch_warnings(action="ignore", category=KdslWarning):
        table = model.intake.table(data.table)
        predictions, chances = model.predictions_and_chances(data.table)
        said = (predictions, chances) if scored is data else None
        judged = None if scored.y is None else model.judged(scored.table, scored.y, said)
        if question.probabilities:
            assert model.classes is not None and chances is not None
            probabilities = dict(zip(data.schema.spell(model.classes.tolist()), chances.T, strict=True))
        if question.interval is not None:
            interval = dict(
                zip(("low", "high"), model.predict_interval(data.table, question.interval).T, strict=True)
            )
    known = _known_rows(model, table[data.some[0]] if data.some else table) if judged else 0
    notes = tuple(filter(None, [model.intake.far_outside(table)]))
    return Answers(predictions, data.schema, data.copied, probabilities, interval, judged, known, notes)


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


def _record(answers: Answers, is_regression: bool) -> dict[str, Any]:
    values = answers.predictions.tolist()
    chances, ends = (
        {name: each[name].tolist() for name in each} for each in (answers.probabilities, answers.interval)
    )
    parts = {"copied": answers.copied, "probabilities": chances, **ends}
    record = {"predictions": values if is_regression else answers.schema.spell(values)}
    return record | {name: part for name, part in parts.items() if part}


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {name: _joined([part[name] for part in parts]) for name in parts[0]}
    return [*chain.from_iterable(parts)]


def _print(answers: Answers, is_first: bool) -> None:
    labels, (copied, probabilities, interval) = (
        answers.schema.spell(answers.predictions.tolist()),
        answers[2:5],
    )
    if not (copied or probabilities or interval):
        lines = {label: inert(label, is_cell=True) for label in set(labels)}
        say(*map(lines.__getitem__, labels))
        return
    own = ["prediction", *probabilities, *interval]
    names = unique_names([*own, *copied])  # so that scripts can rely on kdsl's own
    ends = [[*map(number_level, end.tolist())] for end in interval.values()]
    columns: list[Any] = [*copied.values(), labels, *probabilities.values(), *ends]
    write_csv(sys.stdout.buffer, (names[len(own) :] + names[: len(own)]) * is_first, columns)


def _known_rows(model: Model, table: Table) -> int:
    """How many of the rows are support vectors."""
    vectors = model.expansions[model.best].vectors
    if table.is_sparse or not isinstance(vectors, np.ndarray):
        return 0
    known = {row.tobytes() for row in vectors}
    return sum(row.tobytes() in known for row in table.values)
