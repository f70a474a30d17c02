"""What goes into a reader, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from kdsl.io.schema import Schema
from kdsl.table.spelling import listed, shown


@dataclass(frozen=True)
class Request:
    """The arguments of `load_data`."""

    target: str | int | Literal[False] | None = None
    drop: tuple[str | int, ...] = ()
    keep: tuple[str | int, ...] = ()
    task: str | None = None
    schema: Schema | None = None
    need_labels: bool = True
    groups: str | int | None = None

    @property
    def left_out(self) -> tuple[str | int, ...]:
        return self.drop if self.groups is None else (*self.drop, self.groups)


@dataclass(frozen=True, eq=False)
class Data:
    """Rows read from a file.

    `X` is a float64 array with NaN for missing values, CSR for a wide sparse file, or a DataFrame if some
    column is categorical. `y` holds integers or text for classes and floats for regression; it is None
    if the file has no labels. `schema.spell` writes labels as the file did.
    """

    X: Any
    y: np.ndarray | None
    schema: Schema
    notes: tuple[str, ...] = ()
    groups: np.ndarray | None = None

    @property
    def feature_names(self) -> Sequence[str]:
        names = self.schema.feature_names
        return tuple(names) if isinstance(self.X, np.ndarray) else names

    @property
    def task(self) -> str | None:
        return self.schema.task

    def describe(self) -> list[str]:
        """What was understood, as lines for the user to check."""
        rows, width = self.X.shape
        columns = self.schema.columns
        lines = [f"{rows:,} row{'s' * (rows != 1)}, {width:,} feature{'s' * (width != 1)}", *self._labels()]
        categorical = [shown(column.name) for column in columns if column.role == "category"]
        left_out = [f"{shown(column.name)} ({column.reason})" for column in columns if column.reason]
        if self.schema.indices is not None:
            left_out = [f"`f{index}` (as asked)" for index in self.schema.indices.dropped]
        if categorical:
            lines.append(f"categorical: {listed(categorical, 30)}")
        if left_out:
            lines.append(f"left out: {listed(left_out, 30)}")
        if missing := self._count_missing():
            lines.append(f"missing values: {missing:,}")
        return lines + [f"note: {note}" for note in self.notes]

    def _labels(self) -> list[str]:
        if self.y is None:
            return ["no labels"]
        label = "the first field of each line"
        for number, column in enumerate(self.schema.columns, 1):
            if column.role == "label":
                label = f"column {number}" + f", {shown(column.name)}" * self.schema.has_header
        if self.task == "regression":
            return [f"label: {label}", f"task: regression, from {self.y.min():g} to {self.y.max():g}"]
        values, counts = np.unique(self.y, return_counts=True)
        classes = [
            f"{shown(name)} ({n:,})" for name, n in zip(self.schema.spell(values), counts, strict=True)
        ]
        return [f"label: {label}", "task: classification", f"classes ({len(classes)}): {listed(classes)}"]

    def _count_missing(self) -> int:
        if isinstance(self.X, np.ndarray):
            return int(np.isnan(self.X).sum())
        return int(self.X.isna().to_numpy().sum()) if hasattr(self.X, "isna") else 0
