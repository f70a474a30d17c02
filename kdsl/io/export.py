"""Columns as CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from io import StringIO
from typing import BinaryIO

import numpy as np

from kdsl.table.spelling import unique_names

BLOCK_CELLS = 1 << 16
DIGITS = "%.8g"  # so that any number of shares still sum to 1 within 1e-7

_FORMULA = re.compile(r"(?! *[-+](?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)? *\Z) *[-+=@\t\r]", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202d\u202e]")


def write_csv(file: BinaryIO, header: Sequence[str], columns: Sequence[list[str] | np.ndarray]) -> None:
    """In UTF-8, with the header if there is one. A column is text, or numbers that may be rounded."""
    # Before Python 3.13, the csv module quotes only the line breaks that it ends rows with.
    has_returns = any(
        "\r" in "".join(cells) for cells in (header, *columns) if not isinstance(cells, np.ndarray)
    )

    def write(rows: Iterable[Sequence[str]]) -> None:
        text = StringIO()
        csv.writer(text, "unix", quoting=csv.QUOTE_ALL if has_returns else csv.QUOTE_MINIMAL).writerows(rows)
        file.write(text.getvalue().encode())

    write([unique_names(_inert(header))] if header else [])
    step = 1 + BLOCK_CELLS // len(columns)
    for start in range(0, len(columns[0]), step):
        write(zip(*(_cells(column[start : start + step]) for column in columns), strict=True))
    file.flush()


def _cells(column: list[str] | np.ndarray) -> list[str]:
    return [DIGITS % value for value in column.tolist()] if isinstance(column, np.ndarray) else _inert(column)


def _inert(cells: Sequence[str]) -> list[str]:
    """An apostrophe keeps a spreadsheet from running text as a formula, and escapes spare a terminal."""
    changed = {
        cell: "'" * bool(_FORMULA.match(cell)) + _CONTROL.sub(lambda found: ascii(found[0])[1:-1], cell)
        for cell in set(cells)
        if _FORMULA.match(cell) or not cell.isprintable()
    }
    return [changed.get(cell, cell) for cell in cells]
