"""Parquet and xlsx."""

import gzip
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from kdsl.io import source
from kdsl.language.errors import KdslError

FRAME = pd.DataFrame(
    {
        "id": range(6),
        "size": [1.5, np.nan, 0.1, 4, 5.25, 6],
        "colour": ["red", "blue", None, "RED", "red", "blue"],
        "paid": pd.array([True, False, None, True, True, False]),
        "at": pd.to_datetime(["2024-01-31 14:05", None, "2024-02-01 00:00"] * 2),
        "class": [1, 2, 1, 2, 2, 1],
    }
)


def saved(write, **options):
    file = BytesIO()
    write(file, **options)
    return file.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    return saved(book.save)


FILES = {
    "parquet": lambda: saved(FRAME.to_parquet),
    "parquet with an index": lambda: saved(FRAME.assign(id=[1, 2, 4, 5, 7, 9]).set_index("id").to_parquet),
    "parquet in groups": lambda: saved(pl.from_pandas(FRAME).write_parquet, row_group_size=2),
    "parquet, compressed": lambda: gzip.compress(saved(FRAME.astype({"colour": "category"}).to_parquet)),
    "xlsx": lambda: saved(FRAME.to_excel, index=False),
    "xlsx with a margin": lambda: saved(FRAME.to_excel, index=False, startrow=2, startcol=1),
}


@pytest.mark.parametrize("name", FILES)
def test_the_same_as_the_csv(load, name):
    expected, content = load(FRAME.to_csv(index=False)), FILES[name]()
    data = load(content)
    assert (data.schema, data.table.layout) == (expected.schema, expected.table.layout)
    for each in (data, load(content, schema=expected.schema)):
        assert_array_equal(each.table.values, expected.table.values)
        assert_array_equal(each.y, expected.y, strict=True)
    assert np.isnan(load(content, missing=[1.5, "2024-02-01"]).table.values).sum() > 5


def test_typed_labels_and_lists(load):
    data = load(saved(FRAME.assign(tags=[[1]] * 6).to_parquet), "paid")
    assert data.y.tolist() == [True, False, True, True, False]
    assert "tags" not in data.feature_names


def test_the_first_sheet_with_cells_is_read(load):
    data = load(workbook([["Sizes"], [], ["a", "b", "y"], [1, 2, "u"], [3, None, "v"]], [["other"]]))
    assert_array_equal(data.X, [[1, 2], [3, np.nan]])
    assert data.notes == (
        "skipped the text above the table, up to line 1",
        "read the sheet `Sheet1`, and not `Sheet2`",
    )


def zipped(**members):
    file = BytesIO()
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: saved(FRAME.to_parquet)[:-20], "Parquet file is cut short"),
        (lambda: saved(FRAME[:0].to_parquet), "no data rows"),
        (lambda: saved(FRAME.assign(size=np.inf).to_parquet), "row 1, column `size`: `inf` is not finite"),
        (lambda: saved(pd.DataFrame({"a": ["a" * 10**7]}).to_parquet, compression="zstd"), "over the limit"),
        (lambda: FILES["xlsx"]()[:-20], "workbook is cut short"),
        (workbook, "no data rows"),
        (lambda: workbook([["a", "y"], [1.5, 1], ["#DIV/0!", 2], [2.5, 1]]), "line 3, column `a`: `#DIV/0!`"),
        (lambda: workbook([["a"], *[[]] * 1000, {"XFD": 1}]), "over the limit"),
        (lambda: zipped(a="1,2"), "not an xlsx workbook"),
        (lambda: zipped(a=bytes(10**7)), "over the limit"),
    ],
)
def test_refusals(load, monkeypatch, make, message):
    monkeypatch.setattr(source, "ALWAYS_UNPACKED", 1 << 20)
    with pytest.raises(KdslError, match=message):
        load(make())
