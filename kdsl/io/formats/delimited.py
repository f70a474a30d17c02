"""CSV, TSV and space-separated tables."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO, TextIOWrapper
from itertools import chain, islice
from typing import NamedTuple

from kdsl.io.dataset import Data, Request
from kdsl.io.formats.header import SAMPLE_COLUMNS, find_header, is_comment, used_width
from kdsl.io.table import Row, Table, interpret
from kdsl.language.errors import KdslError
from kdsl.table.spelling import SEPARATOR, clean, is_number, shown

SAMPLE_ROWS = 200
SPACE = " "

_SUMMARY = re.compile(r"(grand )?totals?:?|sum", re.IGNORECASE)


def recognises(content: bytes, suffix: str, request: Request) -> bool:
    return True


def read(content: bytes, request: Request) -> Data:
    separator = _separator(content)
    rows = _rows(content, separator)
    sample = list(islice(rows, SAMPLE_ROWS))
    usual = _usual(sample)
    if not usual:
        raise KdslError("the file has no data rows")
    header, start = find_header([fields for _, fields in sample], len(usual[0]), request.schema)
    titles = [line for line, fields in sample[: start - bool(header)] if not is_comment(fields)]
    notes = [f"skipped the text above the table, up to line {titles[-1]}"] if titles else []
    body = _even(chain(sample[start:], rows), len(usual[0]), max(map(used_width, usual)), header)
    table = Table.of(body, header, notes)
    _refuse_totals(table)
    return interpret(table, request)


def _rows(content: bytes, separator: str) -> Iterator[Row]:
    """The rows that are not blank."""
    lines: Iterator[str] = TextIOWrapper(BytesIO(content), "utf-8")
    if separator == SPACE:
        lines = (line.replace("\t", SPACE).strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for fields in reader:
            if fields and (fields[0].strip() or "".join(fields).strip()):
                yield line, fields
            line = reader.line_num + 1
    except csv.Error as error:
        raise KdslError(f"line {line}: a quote is misplaced or left open ({error})") from error


def _separator(content: bytes) -> str:
    """The right one gives rows of one length, and keeps numbers such as 1,5 whole."""
    trials = {separator: _try(content, separator) for separator in ";\t,|"}
    best = max(trials, key=lambda separator: trials[separator].agreement + trials[separator].numeric)
    marked, spaced = trials[best], _try(content, SPACE)
    if not marked.agreement:
        return SPACE if spaced.agreement else ","
    # Text is full of spaces, so they must do better, or as well as commas that are all decimal marks.
    is_better = spaced.agreement > marked.agreement or (spaced.agreement == marked.agreement and best == ",")
    return SPACE if is_better and not spaced.leaves_separators else best


class Trial(NamedTuple):
    agreement: float = 0.0  # the share of rows with the usual length
    numeric: float = 0.0  # the share of characters that are in numbers
    leaves_separators: bool = False


def _try(content: bytes, separator: str) -> Trial:
    sample: list[Row] = []
    with suppress(KdslError):
        sample.extend(islice(_rows(content, separator), SAMPLE_ROWS))
    usual = _usual(sample)
    if not usual or len(usual[0]) == 1:
        return Trial()
    cells = [cell for fields in usual[-20:] for cell in fields[:SAMPLE_COLUMNS]]
    words = "".join(cell for cell in cells if not is_number(cell))
    numeric = 1 - len(words) / max(1, sum(map(len, cells)))
    return Trial(len(usual) / len(sample), numeric, any(mark in words for mark in ",;|"))


def _usual(sample: list[Row]) -> list[list[str]]:
    """The rows of the most common length."""
    rows = [fields for _, fields in sample if not is_comment(fields)] or [fields for _, fields in sample]
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return [fields for _, fields in sample if len(fields) == width]


def _even(rows: Iterator[Row], width: int, needed: int, header: list[str] | None) -> Iterator[Row]:
    """Rows may differ in length only by separators at their ends."""
    for line, fields in rows:
        if fields == header and not all(map(is_number, fields)):
            raise KdslError(f"line {line} repeats the header; remove it")
        if len(fields) == width:
            yield line, fields
        elif needed <= len(fields) and used_width(fields) <= width:
            yield line, (fields + [""] * width)[:width]
        elif not is_comment(fields):
            raise KdslError(
                f"line {line} has {len(fields)} field{'s' * (len(fields) > 1)} where the table has {width}: "
                f"{shown(' '.join(fields))}; complete or remove it, and quote text that holds the separator"
            )


def _refuse_totals(table: Table) -> None:
    for cells in table.columns[:3]:
        last = clean(cells.spelt.text[cells.spelt.text.rfind(SEPARATOR) + 1 :])
        if table.rows > 3 and _SUMMARY.fullmatch(last) and cells.counts[last] == 1:
            raise cells.error(last, "starts a row of totals, which is not data; remove the row")
