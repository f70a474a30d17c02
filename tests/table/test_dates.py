from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from kdsl.table import dates
from kdsl.table.reading import as_table


def days(*moments):
    return [(datetime.fromisoformat(str(each)) - datetime(1970, 1, 1)) / timedelta(1) for each in moments]


def read(cells):
    table = as_table([[cell] for cell in cells])
    return table.values[:, 0].tolist(), table.layout.field(0)


@pytest.mark.parametrize(
    ("cells", "moment"),
    [
        ("2024-01-31|2024/01/31|2024/1/31|2024.01.31|31.01.2024|31.1.2024|31.01.24|31-01-2024", "2024-01-31"),
        ("1/31/2024|1/31/24|31/1/24|31 Jan 2024|31-JAN-24|31jan2024|Jan 31, 2024", "2024-01-31"),
        ("January 31st, 2024|Wednesday, January 31, 2024|2024-Jan-31| 2024-01-31 ", "2024-01-31"),
        ("2024-04|2024/04|4/2024|Apr 2024|April 2024|2024-Q2|2024 Q2|2024Q2|Q2 2024|2024M04", "2024-04-01"),
        ("2024-01-31T14:05|2024-01-31 14:05:00Z|1/31/2024 2:05 PM|1/31/24, 2:05\u202fpm", "2024-01-31 14:05"),
        ("2024-01-31T15:35+01:30|2024-01-31 09:05 -0500|Wed, 31 Jan 2024 14:05:00 GMT", "2024-01-31 14:05"),
        (
            "2024-01-31 00:00:01.25|2024-01-31T00:00:01.250000000|1/31/24 12:00:01.25 AM",
            "2024-01-31 00:00:01.25",
        ),
        ("14:30|14:30:00|2:30 PM", "1970-01-01 14:30"),
        ("12/31/69", "1969-12-31"),
        ("01.02.2024", "2024-02-01"),
    ],
)
def test_spellings(cells, moment):
    for cell in cells.split("|"):
        values, field = read([cell])
        assert (values, field.kind) == (days(moment), "date"), cell


@given(
    st.lists(st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1)), max_size=20),
    st.sampled_from(
        ["%Y-%m-%dT%H:%M:%S.%f", "%d/%m/%Y %H:%M:%S.%f", "%m/%d/%Y %I:%M:%S.%f %p", "%B %d, %Y %X.%f"]
    ),
)
def test_what_strftime_writes(moments, form):
    moments = [*moments, datetime(2024, 1, 31)]
    values = read([moment.strftime(form) for moment in moments])[0]
    assert values == days(*moments)
    assert dates.days_from(dates.moments_from(np.array(values))).tolist() == values


def test_a_long_column_is_read_in_pieces(monkeypatch):
    monkeypatch.setattr(dates, "PIECE", 30)
    moments = pd.date_range("2024-01-01", periods=40)
    values, field = read([*(f"{each.day}/{each.month}/2024" for each in moments), "NA"])
    assert_array_equal(values, [*days(*moments), np.nan])
    assert field.style == "day first"


@pytest.mark.parametrize(
    "cells",
    [
        ["10-20", "20-30"],
        ["1-2-3", "1-2-10"],
        ["3/4", "1/2"],
        ["1.2.10", "3.10.12", "10.11.12"],
        ["2024.1.3", "2024.2.1"],
        ["555-1234", "555-12-3456", "0171-12-34"],
        ["May", "June"],
        ["2010-11", "2011-12", "2012-13"],
        ["45:12", "12:30"],
        ["now", "today"],
    ],
)
def test_codes_are_not_dates(cells):
    assert read(cells)[1].kind == "levels"


@pytest.mark.parametrize(
    ("cells", "fault"),
    [
        (["1/1/2024", "2/1/2024"], "row 1, column `x[0]`: `2/1/2024` may have the day first or the month"),
        (["13/1/2024", "14/1/2024", "1/15/2024"], "`1/15/2024` is not a date with the day first"),
        (["2024-02-28", "2024-02-29", "2024-02-30"], "`2024-02-30` is not a date"),
        (["2024-02-28", "2024-02-29", "soon"], "`soon` is not a date"),
        ([f"24/01/{day:02}" for day in range(1, 30)], "or the year first"),
    ],
)
def test_doubts(cells, fault):
    assert fault in read(cells)[1].fault


def test_an_order_that_makes_no_difference_stays_open():
    values, field = read(["1/1/2020", "1/1/2021"])
    assert (values, field.kind, field.style) == (days("2020-01-01", "2021-01-01"), "date", "")


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_every_unit_and_zone_gives_days(unit):
    moments = np.array(["2024-01-31", "2024-02-01T06", "NaT"], f"M8[{unit}]")
    frame = pd.DataFrame({"a": moments, "b": pd.DatetimeIndex(moments, tz="UTC").tz_convert("Asia/Tokyo")})
    expected = [*days("2024-01-31", "2024-02-01 06:00"), np.nan]
    arrow = pa.table(frame)
    for rows in (
        moments[:, None],
        frame,
        arrow,
        pl.from_arrow(arrow),
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
    ):
        for column in as_table(rows).values.T:
            assert_array_equal(column, expected)
