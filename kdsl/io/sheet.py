"""The cells of any tabular file, before its columns have roles."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from kdsl.compiler.threads import parallel_map
from kdsl.io.missing import without
from kdsl.language.errors import KdslError
from kdsl.table.cells import Cells, Spelt, Typed, decimal_mark
from kdsl.table.fields import read_field
from kdsl.table.spelling import SEPARATOR, tidy_name, unique_names
from kdsl.table.table import NUMBER, Field, Layout, Table

MAX_COLUMNS = 100_000
BLOCK_ROWS = 256

Row = tuple[int, list[str]]  # a line number and its fields


@dataclass
class Sheet:
    columns: list[Cells]
    header: Sequence[str] | None
    rows: int
    verbatim: Callable[[int], Spelt]  # the column at a position, before anything was made of its cells
    notes: list[str] = field(default_factory=list)
    inputs: Sequence[str] = ()  # the features and the labels, where the format names them
    outputs: Sequence[str] = ()
    weights: np.ndarray | None = None
    blank_end: int = 0  # how many of the last rows have nothing in them
    space: np.ndarray | None = None  # the memory of the typed columns, with a row for every column

    @classmethod
    def of(cls, rows: Iterable[Row], header: Sequence[str] | None) -> "Sheet":
        """The rows have equal lengths."""
        lines: list[int] = []
        blocks, remaining, blank_end = [], iter(rows), 0
        while block := list(islice(remaining, BLOCK_ROWS)):
            numbers, fields = zip(*block, strict=True)
            require_width(len(fields[0]))
            lines += numbers
            blocks.append([SEPARATOR.join(cells) for cells in zip(*fields, strict=True)])
            blanks = next((nth for nth, cells in enumerate(reversed(fields)) if not is_blank(cells)), None)
            blank_end = blank_end + len(block) if blanks is None else blanks
        if not blocks:
            raise KdslError("the file has no data rows")
        texts = [Spelt(SEPARATOR.join(parts)) for parts in zip(*blocks, strict=True)]
        columns = [
            Cells(name, spelt, lambda row: f"line {lines[row]}")
            for name, spelt in zip(names_from(header, len(texts)), texts, strict=True)
        ]
        return cls(columns, header, len(lines), texts.__getitem__, blank_end=blank_end)

    @property
    def names(self) -> list[str]:
        return [cells.name for cells in self.columns]

    def is_named(self, position: int) -> bool:
        return bool(self.header and self.header[position].strip())

    def is_blank(self, position: int) -> bool:
        cells = self.columns[position]
        return cells.is_empty and not cells.spelt.text.strip(SEPARATOR + " \t")

    def cut_blank_end(self, width: int) -> None:
        """Remove the columns beyond `width` that separators at the ends of lines make."""
        while len(self.columns) > width and not self.is_named(last := len(self.columns) - 1):
            if not self.is_blank(last):
                return
            self.columns.pop()

    def settle(self, missing: Sequence[str], decimal: str | None) -> str | None:
        """Take out the `missing` cells and give each column the decimal mark: the file's own, or else
        `decimal`. Returns the file's own."""
        has_commas = any("," in cells.written.text for cells in self.columns)
        own = decimal_mark(self.columns) if has_commas else None
        for at, cells in enumerate(self.columns):
            cells.decimal = own or (decimal if has_commas else None)
            self.columns[at] = without(cells, missing)
        if self.space is not None:
            parallel_map(_survey, self.columns)
        return own

    def table(self, places: list[int], likes: Sequence[Field | None], rows: np.ndarray | slice) -> Table:
        """The columns at `places`. It may take over their memory, so nothing can be read afterwards."""
        width, height = len(places), len(range(self.rows)[rows] if isinstance(rows, slice) else rows)
        if self.space is not None and places == sorted(places) and 2 * width > len(self.space):
            values = self.space.ravel()[: width * height].reshape(width, height)
        else:
            values = np.empty((width, height))

        def fill(at: int) -> tuple[Field, tuple[str, ...]]:
            column, field, notes = read_field(self.columns[places[at]], likes[at])
            values[at] = column[rows]  # NumPy skips a copy onto itself
            return field, notes

        # Columns that move must do so in order, each onto memory that is done with.
        stay = self.space is not None and height == self.rows and places == list(range(width))
        filled = parallel_map(fill, range(width)) if stay else [*map(fill, range(width))]
        self.notes += [note for _, notes in filled for note in notes]
        fields = {at: field for at, (field, _) in enumerate(filled) if field != NUMBER}
        return Table(values.T, Layout(width, tuple(self.columns[at].name for at in places), fields))


def _survey(cells: Cells) -> object:
    """The passes over a long column that are asked for later, and that threads can share."""
    return cells.extremes if isinstance(cells, Typed) else cells.entry_counts


def names_from(header: Sequence[str] | None, width: int) -> tuple[str, ...]:
    """A column without a name is called c1, c2, ... by its place."""
    return unique_names(tidy_name(name) or f"c{at}" for at, name in enumerate(header or [""] * width, 1))


def require_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise KdslError(f"the table is over the limit of {MAX_COLUMNS:,} columns; use LIBSVM format")


def is_blank(fields: Sequence[str]) -> bool:
    return not (fields and (fields[0].strip() or "".join(fields).strip()))
