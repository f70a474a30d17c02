"""Training rows that stay with the workers that read them. The solver gets only their sums."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Self

import numpy as np

from kdsl.cluster.connection import Runner
from kdsl.compiler.engine import Rows
from kdsl.compiler.engines import engine_for
from kdsl.io.data import interpreted
from kdsl.io.dataset import MOST_NOTES, Data, Request
from kdsl.io.files import naming
from kdsl.io.folder import Partition
from kdsl.io.formats.parquet import sheet_of
from kdsl.io.schema import Schema
from kdsl.language.errors import KdslWarning
from kdsl.language.program import Program
from kdsl.model.intake import Intake
from kdsl.svm.primal import Function, Loss, Share, Teaching
from kdsl.table.spelling import tidy_name
from kdsl.table.table import Layout, Table

SAMPLE_ROWS = 100_000
ROWS_OF_A_MISSED_CLASS = 20  # from each partition

Held = tuple[
    np.ndarray, Layout, np.ndarray, list[str]
]  # cells, labels and notes, in a form whose size Dask knows


def sample_of(partitions: list[Partition], runner: Runner, request: Request, name: str) -> Data:
    """In the folder's order. Rows of the classes that it misses come last."""
    import pyarrow as pa

    share = SAMPLE_ROWS / sum(partition.rows for partition in partitions)
    rows = pa.concat_tables(runner.results(Partition.sample, partitions, range(len(partitions)), share=share))
    with naming(name):
        data = interpreted(sheet_of(rows), request)
    label = next((each for each in rows.column_names if tidy_name(each) == data.schema.label), None)
    if share >= 1 or data.task != "classification" or label is None:
        return data
    missed = runner.results(
        _missed, partitions, label=label, known=rows[label].drop_null().unique().to_pylist()
    )
    more = pa.concat_tables([rows, *missed])
    with naming(name):
        return data if len(more) == len(rows) else interpreted(sheet_of(more), request)


class Folder:
    """All labelled rows, read as a sample of them was."""

    def __init__(self, partitions: list[Partition], runner: Runner, schema: Schema, intake: Intake) -> None:
        self.runner, self.held = (
            runner,
            runner.keep(_held, partitions, reading=runner.share((schema, intake))),
        )
        counts, notes = zip(*runner.results(_count, self.held), strict=True)
        self.rows: int = sum(counts)
        for note in [note for some in notes for note in some][:MOST_NOTES]:
            warnings.warn(note, KdslWarning, stacklevel=2)

    def __len__(self) -> int:
        return self.rows

    def summed(self, program: Program, teaching: Teaching) -> "Pupils":
        rows, cost = np.sum([*self.runner.results(_size, self.held, teaching=teaching)], axis=0)
        return Pupils(self, self.runner.share(program), teaching, int(rows), cost, [None] * len(self.held))


@dataclass(frozen=True, eq=False)
class Pupils:
    """The rows of one problem, such as a pair of classes."""

    folder: Folder
    program: Any
    teaching: Teaching
    rows: int
    cost: float
    near: list[Any]
    sent: dict[Rows, Any] = field(default_factory=dict)  # landmarks, and their handles

    def __len__(self) -> int:
        return self.rows

    def sweep(self, function: Function, loss: Loss) -> np.ndarray:
        sums = self.folder.runner.results(
            _sweep, self.folder.held, self.near, loss=loss, **self._lesson(function)
        )
        return np.asarray(sum(sums))

    def narrowed(self, function: Function) -> Self:
        return replace(
            self, near=self.folder.runner.keep(_near, self.folder.held, self.near, **self._lesson(function))
        )

    def _lesson(self, function: Function) -> dict[str, Any]:
        runner, (landmarks, *weights) = self.folder.runner, function
        if landmarks not in self.sent:
            self.sent[landmarks] = runner.share(landmarks.source[landmarks.positions])
        handles = {
            "program": self.program,
            "landmarks": self.sent[landmarks],
            "weights": runner.share(weights),
        }
        return handles | {"teaching": self.teaching}


def _missed(partition: Partition, label: str, known: list[Any]) -> Any:
    from pyarrow import compute

    rows = partition.read().filter(compute.field(label).is_valid() & ~compute.field(label).isin(known))
    places = defaultdict[str, Iterator[int]](count)
    nths = [next(places[str(each)]) for each in rows[label].to_pylist()]
    return rows.filter(np.array(nths) < ROWS_OF_A_MISSED_CLASS)


def _held(partition: Partition, reading: tuple[Schema, Intake]) -> Held:
    schema, intake = reading
    data = partition.data(Request(schema=schema)).labelled
    with warnings.catch_warnings(action="ignore", category=KdslWarning):
        table = intake.table(data.table)
    y = np.empty(0) if data.y is None else data.y
    return table.values[: len(y)], table.layout, y, [f"{partition.name}: {note}" for note in data.notes]


def _count(held: Held) -> tuple[int, list[str]]:
    return len(held[2]), held[3]


def _size(held: Held, teaching: Teaching) -> np.ndarray:
    costs = teaching(held[2])[1] if len(held[2]) else np.empty(0)
    return np.array([np.count_nonzero(costs), costs.sum()])


def _sweep(held: Held, near: np.ndarray | None, loss: Loss, **lesson: Any) -> np.ndarray:
    share, function = _taught(held, near, **lesson)
    return share.sweep(function, loss)


def _near(held: Held, near: np.ndarray | None, **lesson: Any) -> np.ndarray | None:
    share, function = _taught(held, None, **lesson)
    return replace(share, near=near).narrowed(function).near


def _taught(
    held: Held,
    near: np.ndarray | None,
    program: Program,
    teaching: Teaching,
    landmarks: np.ndarray,
    weights: Any,
) -> tuple[Share, Function]:
    """Row maps are applied anew each time, so that a worker holds nothing but the table."""
    values, layout, y, _ = held
    targets, costs = teaching(y) if len(y) else (y, y)
    places = np.flatnonzero(costs)[slice(None) if near is None else near]
    engine = engine_for(program, table := Table(values[places], layout))
    share = Share(
        engine, engine.prepare(table, np.float64)[:], np.arange(len(places)), targets[places], costs[places]
    )
    return share, Function(engine.mapped(landmarks, landmarks.dtype), *weights)
