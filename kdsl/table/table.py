"""Typed columns with their gaps: what the compiler, `check`, the estimators and the commands all take."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

Kind = Literal["number", "truth", "date", "levels", "text"]
EXACT_UP_TO = 2**53  # Past this, float64 does not hold every whole number.
KINDS: tuple[Kind, ...] = ("number", "truth", "date", "levels", "text")


class Field(NamedTuple):
    """A column's type. Text is words that hardly repeat, such as names."""

    kind: Kind = "number"
    levels: tuple[str, ...] = ()  # of levels and text: the spellings, sorted, and without the gap
    style: str = ""  # how its cells were written, for later rows: a decimal mark, or the order in a date
    fault: str = ""  # why a column that seems meant as numbers or dates was read as text
    is_rounded: bool = False  # whether whole numbers in it lost digits


NUMBER = Field()


def may_be_rounded(numbers: np.ndarray) -> bool:
    return bool((numbers >= EXACT_UP_TO).any() or (numbers <= -EXACT_UP_TO).any())


class Layout(NamedTuple):
    """A table without its rows. `fields` leaves out the columns of plain numbers."""

    width: int
    names: Sequence[str] | None = None
    fields: Mapping[int, Field] = {}

    def field(self, column: int) -> Field:
        return self.fields.get(column, NUMBER)

    def name(self, column: int) -> str:
        return self.names[column] if self.names else f"x[{column}]"


class Table:
    """`values` has one number for each cell, and is an array or, for sparse numbers, a canonical CSR array.

    A gap is NaN, a truth value 0 or 1, a date the days since 1970, and a level or text its `level_value`.
    Nothing is infinite. It is float32 only if every column came so.
    """

    __slots__ = ("layout", "values")

    def __init__(self, values: Any, layout: Layout | None = None) -> None:
        self.values, self.layout = values, layout or Layout(values.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Table:
        """Some rows. Their fields still list the levels of all."""
        return Table(self.values[rows], self.layout)

    def column(self, at: int) -> np.ndarray:
        values = self.values[:, at : at + 1].toarray()[:, 0] if self.is_sparse else self.values[:, at]
        return np.asarray(values, np.float64)

    def gappy_columns(self) -> np.ndarray:
        if self.is_sparse:
            return np.unique(self.values.indices[np.isnan(self.values.data)])
        return np.flatnonzero(np.isnan(self.values).any(axis=0))
