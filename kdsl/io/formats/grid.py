"""Rows of text that hold a table somewhere: below titles, and among comments and blank rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from kdsl.io.dataset import Request
from kdsl.io.formats.header import find_header, is_comment, used_width
from kdsl.io.sheet import Row, Sheet, is_blank
from kdsl.language.errors import KdslError
from kdsl.table.cells import Typed
from kdsl.table.spelling import clean, is_number, shown

SAMPLE_ROWS = 200

_SUMMARY = re.compile(r"(grand )?totals?:?|sum", re.IGNORECASE)


class Grid(NamedTuple):
    """Where the table is, as the first rows show it."""

    header: list[str] | None
    first_line: int
    width: int
    used: int  # the width without separators at the ends of lines
    keeps_blanks: bool  # each row of a file to predict needs its prediction
    notes: list[str]

    @classmethod
    def find(cls, rows: Iterable[Row], request: Request) -> "Grid":
        sample = sample_of(rows)
        if not (usual := usual_rows(sample)):
            raise KdslError("the file has no data rows")
        width, lines = len(usual[0]), [line for line, _ in sample]
        gaps = {marker: "?" for marker in request.missing if not is_number(marker)}
        plain = [
            [gaps.get(cell.strip(), cell) for cell in fields] if gaps else fields for _, fields in sample
        ]
        header, start = find_header(plain, width, request.schema)
        titles = [line for line, fields in sample[: start - bool(header)] if not is_comment(fields)]
        notes = [f"skipped the text above the table, up to line {titles[-1]}"] if titles else []
        first_line = lines[start - 1] + 1 if start else 1
        if titles and not header and start < len(lines):
            first_line = lines[start]
        return cls(header, first_line, width, max(map(used_width, usual)), bool(request.schema), notes)

    def body(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Rows may differ in length only by separators at their ends."""
        header, first_line, width, used, keeps_blanks, _ = self
        empty_lines: list[Row] = []
        has_begun = False
        for line, fields in rows:
            if line < first_line:
                continue
            if is_blank(fields):
                if keeps_blanks and width == 1 and not fields:
                    empty_lines += [(line, [""])] * (has_begun or bool(header))
                if not keeps_blanks or len(fields) < max(used, min(width, 2)):
                    continue
                fields = [""] * width
            if empty_lines:  # in a single column, they are gaps unless they end the file
                yield from empty_lines
                empty_lines = []
            has_begun = True
            if fields == header and not all(map(is_number, fields)):
                raise KdslError(f"line {line} repeats the header; remove it")
            if len(fields) == width:
                yield line, fields
            elif used <= len(fields) and used_width(fields) <= width:
                yield line, (fields + [""] * width)[:width]
            elif not is_comment(fields):
                raise KdslError(
                    f"line {line} has {len(fields)} field{'s' * (len(fields) > 1)} where the table has "
                    f"{width}: {shown(' '.join(fields))}; complete or remove it, and quote text that holds "
                    "the separator"
                )

    def finished(self, sheet: Sheet) -> Sheet:
        for cells in sheet.columns[:3]:
            if sheet.rows > 3 and not isinstance(cells, Typed):
                last = clean(cells.spelt.last())
                if _SUMMARY.fullmatch(last) and cells.counts[last] == 1:
                    raise cells.error(last, "starts a row of totals, which is not data; remove the row")
        sheet.notes += self.notes
        return sheet


def sample_of(rows: Iterable[Row]) -> list[Row]:
    return list(islice((row for row in rows if not is_blank(row[1])), SAMPLE_ROWS))


def usual_rows(sample: list[Row]) -> list[list[str]]:
    """The rows of the most common length."""
    rows = [fields for _, fields in sample if not is_comment(fields)] or [fields for _, fields in sample]
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return [fields for _, fields in sample if len(fields) == width]
