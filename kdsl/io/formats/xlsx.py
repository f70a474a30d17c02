"""Excel workbooks: the first visible sheet that has cells."""

import warnings
from collections.abc import Iterator
from io import BytesIO
from typing import Any
from zipfile import ZipFile

from kdsl.io.dataset import Request
from kdsl.io.formats.grid import Grid
from kdsl.io.sheet import Row, Sheet, is_blank
from kdsl.io.source import require_unpacked_size
from kdsl.language.errors import KdslError
from kdsl.table.columns import spelling
from kdsl.table.spelling import listed, shown

MAX_ROWS = 2**20  # Excel's own


def recognises(content: bytes) -> bool:
    return content.startswith(b"PK\x03\x04")


def read(content: bytes, request: Request) -> Sheet:
    try:
        rows, notes = _first_sheet(content)
    except (KdslError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise KdslError("the workbook is cut short or damaged") from error
    # A sheet has no separators, so its rows are as wide as the cells that hold something.
    filled = [[at for at, cell in enumerate(cells) if cell.strip()] for _, cells in rows]
    left, right = min(each[0] for each in filled if each), max(each[-1] for each in filled if each) + 1
    require_unpacked_size(len(rows) * (right - left), len(content))
    rows = [(line, (cells + [""] * right)[left:right]) for line, cells in rows]
    while is_blank(rows[-1][1]):
        rows.pop()
    grid = Grid.find(rows, request)
    sheet = grid.finished(Sheet.of(grid.body(rows), grid.header))
    sheet.notes += notes
    return sheet


def _first_sheet(content: bytes) -> tuple[list[Row], list[str]]:
    import openpyxl

    with ZipFile(BytesIO(content)) as archive:
        require_unpacked_size(sum(member.file_size for member in archive.infolist()), len(content))
        if "xl/workbook.xml" not in archive.namelist():
            raise KdslError(
                "the file is a zip archive but not an xlsx workbook; unpack it, or save it as CSV"
            )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # on styles that it cannot keep
        book = openpyxl.load_workbook(BytesIO(content), read_only=True, data_only=True, keep_links=False)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for at, sheet in enumerate(sheets):
            rows = list(_rows(sheet, len(content)))
            if not all(is_blank(cells) for _, cells in rows):
                others = [shown(other.title) for other in sheets[at + 1 :]]
                return rows, [f"read the sheet {shown(sheet.title)}, and not {listed(others, 3)}"] * bool(
                    others
                )
    raise KdslError("the file has no data rows")


def _rows(sheet: Any, packed: int) -> Iterator[Row]:
    sheet.reset_dimensions()  # writers often state them wrongly
    size = 0
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if line > MAX_ROWS:
            raise KdslError(f"the sheet is over the limit of {MAX_ROWS:,} rows")
        cells = [str(value).upper() if isinstance(value, bool) else spelling(value) for value in values]
        size += len(cells) + sum(map(len, cells))
        require_unpacked_size(size, packed)
        yield line, cells
