"""What goes into a reader, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from kdsl.io.schema import TASKS, Schema
from kdsl.language.errors import KdslError
from kdsl.table.dates import moments_from
from kdsl.table.fields import level_codes
from kdsl.table.spelling import listed, shown
from kdsl.table.table import Field, Table

TITLES = {"category": "categorical", "truth": "true or false", "date": "dates", "text": "text"}
MOST_NOTES = 12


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
    missing: tuple[str, ...] = ()
    encoding: str | None = None
    copy: tuple[str | int, ...] = ()

    def __post_init__(self) -> None:
        if self.task not in (None, *TASKS):
            raise KdslError(f"the task must be classification or regression, not {shown(str(self.task))}")
        if self.schema:
            object.__setattr__(self, "missing", tuple(dict.fromkeys((*self.schema.missing, *self.missing))))

    @property
    def left_out(self) -> tuple[str | int, ...]:
        return self.drop if self.groups is None else (*self.drop, self.groups)


@dataclass(frozen=True, eq=False)
class Data:
    """Rows read from a file.

    `y` holds integers, bools or text for classes and floats for regression; it is None if the file has no
    labels. `schema.spell` writes labels as the file did. `copied` has the cells of the columns asked for.
    """

    table: Table
    y: np.ndarray | None
    schema: Schema
    notes: tuple[str, ...] = ()
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None
    copied: dict[str, list[str]] = field(default_factory=dict)
    some: tuple[np.ndarray, np.ndarray] | None = None  # places and labels, where only some rows have one

    @cached_property
    def labelled(self) -> "Data":
        """The rows to score by: of a later file in which only some have a label, those."""
        if self.some is None:
            return self
        places, y = self.some
        weights = None if self.weights is None else self.weights[places]
        return Data(self.table[places], y, self.schema, self.notes, weights=weights)

    @cached_property
    def X(self) -> Any:
        """An array with NaN for gaps, CSR for a wide sparse file, or a DataFrame if not all are numbers."""
        values, layout = self.table.values, self.table.layout
        if self.table.is_sparse:
            from scipy.sparse import csr_matrix

            return csr_matrix(values)
        if all(field.kind == "number" for field in layout.fields.values()):
            return values
        import pandas as pd

        return pd.DataFrame(
            {layout.name(at): _series(values[:, at], layout.field(at)) for at in range(layout.width)}
        )

    @property
    def feature_names(self) -> Sequence[str]:
        names = self.schema.feature_names
        return tuple(names) if not self.table.is_sparse else names

    def __post_init__(self) -> None:
        if len(self.notes) > MOST_NOTES:
            more = f"there are {len(self.notes) - MOST_NOTES + 1:,} more notes"
            object.__setattr__(self, "notes", (*self.notes[: MOST_NOTES - 2], more, self.notes[-1]))

    @property
    def task(self) -> str | None:
        return self.schema.task

    def describe(self) -> list[str]:
        """What was understood, as lines for the user to check."""
        rows, width = self.table.shape
        columns = self.schema.columns
        lines = [f"{rows:,} row{'s' * (rows != 1)}, {width:,} feature{'s' * (width != 1)}", *self._labels()]
        left_out = [f"{shown(column.name)} ({column.reason})" for column in columns if column.reason]
        if self.schema.indices is not None:
            left_out = [f"`f{index}` (as asked)" for index in self.schema.indices.dropped]
        for role, title in TITLES.items():
            if names := [shown(column.name) for column in columns if column.role == role]:
                lines.append(f"{title}: {listed(names, 30)}")
        if left_out:
            lines.append(f"left out: {listed(left_out, 30)}")
        if missing := np.isnan(self.table.values.data if self.table.is_sparse else self.table.values).sum():
            lines.append(f"missing values: {missing:,}")
        if self.weights is not None:
            lines.append(f"row weights: from {self.weights.min():g} to {self.weights.max():g}")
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


def _series(values: np.ndarray, field: Field) -> Any:
    import pandas as pd

    if field.kind == "truth":
        return (
            pd.arrays.BooleanArray(values == 1, np.isnan(values)) if np.isnan(values).any() else values == 1
        )
    if field.kind in ("levels", "text"):
        levels = pd.Categorical.from_codes(level_codes(values, field), list(field.levels))
        return levels if field.kind == "levels" else np.asarray(levels)
    return moments_from(values) if field.kind == "date" else values
