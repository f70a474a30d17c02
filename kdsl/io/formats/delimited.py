"""CSV, TSV and space-separated tables."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO, TextIOWrapper
from itertools import islice
from typing import NamedTuple

from kdsl.io.dataset import Request
from kdsl.io.formats import quoting
from kdsl.io.formats.grid import SAMPLE_ROWS, Grid, sample_of, usual_rows
from kdsl.io.formats.header import SAMPLE_COLUMNS
from kdsl.io.schema import Schema
from kdsl.io.sheet import Row, Sheet, is_blank
from kdsl.io.source import LARGE, Bytes
from kdsl.language.errors import KdslError
from kdsl.table import dates
from kdsl.table.spelling import SEPARATOR, Spelt, clean, is_number

SPACE = " "
HEAD_BYTES = 1 << 16


def recognises(content: bytes, suffix: str, request: Request) -> bool:
    return True


def read(content: bytes, request: Request) -> Sheet:
    """Cell by cell."""
    separator = _separator(content, request.schema)
    grid = Grid.find(_rows(content, separator), request)
    sheet = Sheet.of(grid.body(_rows(quoting.marked(content, separator), separator)), grid.header)
    sheet.verbatim = partial(_with_spaces, sheet.verbatim, content, separator, grid)
    for cells in sheet.columns:  # a level is the same whichever system broke its lines
        cells.spelt = Spelt(cells.spelt.text.replace("\r\n", "\n").replace("\r", "\n"))
    quoting.unmark(sheet.columns)
    return grid.finished(sheet)


def read_large(content: Bytes, request: Request) -> Sheet | None:
    """The same sheet, sooner; or None if the file is small or irregular."""
    if len(content) <= LARGE or (head := head_of(content)).count(b"\r") != head.count(b"\r\n"):
        return None
    from kdsl.io.formats import blocks

    text = head.removeprefix(BOM_UTF8)
    separator = _separator(text, request.schema)
    try:
        grid = Grid.find(_rows(text, separator), request)
        rows = list(islice(grid.body(_rows(quoting.marked(text, separator), separator)), SAMPLE_ROWS))
        sample = Sheet.of(rows, grid.header)
    except KdslError:
        return None
    decimal = (
        sample.settle((), request.schema.decimal if request.schema else None) or sample.columns[0].decimal
    )
    first_line = rows[0][0]
    start = len(head) - len(text) + sum(map(len, text.splitlines(keepends=True)[: first_line - 1]))
    sheet = blocks.read(content, start, first_line, separator, sample, decimal or ".", request.missing)
    if sheet:
        quoting.unmark(sheet.columns)
    return sheet and grid.finished(sheet)


def head_of(content: Bytes) -> bytes:
    """Enough whole lines for a sample."""
    size = HEAD_BYTES
    while (head := content[:size]).count(b"\n") < 2 * SAMPLE_ROWS and size < len(content):
        size *= 2
    return head if size >= len(content) else head[: head.rfind(b"\n") + 1]


def _with_spaces(
    trimmed: Callable[[int], Spelt], content: bytes, separator: str, grid: Grid, at: int
) -> Spelt:
    """The column with the spaces that its cells start with, unless the file has such spaces before quotes."""
    spaces = rb"[%b\r\n] +" % re.escape(separator).encode()
    text = b"\n" + content
    if separator == SPACE or not re.search(spaces, text) or re.search(spaces + b'"', text):
        return trimmed(at)
    rows = grid.body(_rows(content, separator, trims=False))
    return Spelt(SEPARATOR.join(fields[at] for _, fields in rows))


def _rows(content: bytes, separator: str, trims: bool = True) -> Iterator[Row]:
    lines: Iterator[str] = TextIOWrapper(BytesIO(content), "utf-8", newline="")
    if separator == SPACE:
        lines = (line.replace("\t", SPACE).strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=trims, strict=True)
    line = 1
    try:
        for fields in reader:
            yield line, fields
            line = reader.line_num + 1
    except csv.Error as error:
        raise KdslError(f"line {line}: a quote is misplaced or left open ({error})") from error


def _separator(content: bytes, schema: Schema | None) -> str:
    """The right one gives rows of one length, and keeps numbers such as 1,5 whole."""
    trials = {separator: _try(content, separator) for separator in ";\t,|"}
    best = max(trials, key=lambda separator: trials[separator].agreement + trials[separator].numeric)
    marked, spaced = trials[best], _try(content, SPACE)
    if not marked.agreement:
        return SPACE if spaced.agreement and not _is_one_column(content, schema) else ","
    # Text is full of spaces, so they must do better, or as well as commas that are all decimal marks.
    is_better = spaced.agreement > marked.agreement or (spaced.agreement == marked.agreement and best == ",")
    return SPACE if is_better and not spaced.leaves_separators else best


def _is_one_column(content: bytes, schema: Schema | None) -> bool:
    """Whether the spaces are inside dates, or inside levels that training had."""
    levels = {level for column in schema.columns for level in column.levels} if schema else set()
    cells = [clean(fields[0]) for _, fields in sample_of(_rows(content, ",")) if SPACE in fields[0].strip()]
    return any(cell in levels or dates.has_shape(cell) for cell in cells[-3:])


class Trial(NamedTuple):
    agreement: float = 0.0  # the share of rows with the usual length
    numeric: float = 0.0  # the share of characters that are in numbers
    leaves_separators: bool = False


def _try(content: bytes, separator: str) -> Trial:
    sample: list[Row] = []
    with suppress(KdslError):
        sample.extend(islice((row for row in _rows(content, separator) if not is_blank(row[1])), SAMPLE_ROWS))
    usual = usual_rows(sample)
    if not usual or len(usual[0]) == 1:
        return Trial()
    cells = [cell for fields in usual[-20:] for cell in fields[:SAMPLE_COLUMNS]]
    words = "".join(cell for cell in cells if not is_number(cell))
    numeric = 1 - len(words) / max(1, sum(map(len, cells)))
    return Trial(len(usual) / len(sample), numeric, any(mark in words for mark in ",;|"))
