"""`copy` gives cells as the file has them."""

import csv
import io
from datetime import date
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

from kdsl.language.errors import KdslError

TRAIN = "size,kind\n1.5,a\n2.5,b\n3.5,a\n"
LONG = 1234567890123456789
CELLS = [
    "007",
    "1.10",
    str(LONG),
    "31.01.2024",
    "NA",
    "",
    'a "b", c',
    "a\nb",
    "a\r\nb",
    "a\rb",
    " a ",
    "-9",
    "é",
]


@pytest.fixture
def copy(load):
    schema = load(TRAIN).schema
    return lambda content, *columns, **options: load(content, schema=schema, copy=columns, **options).copied


@pytest.mark.parametrize("separator", ",\t;")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_delimited(copy, separator, quoting):
    rows = [("note", "size"), *((cell, "1.50") for cell in CELLS)]
    csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting).writerows(rows)
    assert copy(text.getvalue(), 2, "Note", missing=-9) == {"size": ["1.50"] * len(CELLS), "note": CELLS}


def test_gaps_beside_a_quoted_marker(copy):
    assert copy('land,size\n"NA",1\nNA,2\n?,3\n', "land") == {"land": ["NA", "NA", "?"]}


def test_spaces_before_quotes_only_align(copy):
    assert copy('size, name\n1, "a, b"\n2, c\n', "name") == {"name": ["a, b", "c"]}


def test_line_breaks_do_not_make_levels(load):
    data = load('town,y\n"a\r\nb",u\n"a\nb",v\nc,u\nc,v\n', copy="town")
    assert data.schema.columns[0].levels == ("a\nb", "c") and data.copied["town"][0] == "a\r\nb"


def test_a_file_without_a_header_has_trainings_names(copy):
    assert copy("1.50,a\n2,b\n", "kind", 1) == {"kind": ["a", "b"], "size": ["1.50", "2"]}


def test_cells_stay_beside_their_rows(load, copy):
    text = "id,size,kind\n01,1,a\n,,\n03,3,\n04,4,b\n,,\n"
    assert copy(text, "id") == {"id": ["01", "", "03", "04"]}
    assert load(text, copy="id").copied == {"id": ["01", "04"]}


def test_arff(load):
    head = "@relation r\n@attribute id string\n@attribute size real\n@attribute day date dd.MM.yyyy\n"
    text = (
        head
        + "@attribute kind {a,b}\n@data\n'x, \\'y\\'\\n',1.10,31.01.2024,a\n007,?,01.02.2024,b\n?,?,?,?\n"
    )
    data = load(text, schema=load(text).schema, copy=[1, 2, 3])
    assert list(data.copied.values()) == [
        ["x, 'y'\n", "007", "?"],
        ["1.10", "?", "?"],
        ["31.01.2024", "01.02.2024", "?"],
    ]


def test_xlsx(copy):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [("id", "size"), ("007", 1.5), (str(LONG), 2), (date(2024, 1, 31), None), ("NA", -9)]:
        book.active.append(row)
    book.save(file)
    assert copy(file.getvalue(), 1, 2, missing=-9) == {
        "id": ["007", str(LONG), "2024-01-31", "NA"],
        "size": ["1.5", "2", "", "-9"],
    }


def test_parquet(copy):
    columns = {
        "id": ([LONG, None], [str(LONG), ""]),
        "size": ([-9.0, 2.5], ["-9", "2.5"]),
        "short": (pa.array([1.1, None], pa.float32()), ["1.1", ""]),
        "price": ([Decimal("1.10"), None], ["1.10", ""]),
        "day": ([date(2024, 1, 31), None], ["2024-01-31", ""]),
        "word": (["NA", "007"], ["NA", "007"]),
    }
    parquet.write_table(pa.table({name: pair[0] for name, pair in columns.items()}), file := io.BytesIO())
    assert copy(file.getvalue(), *columns, missing=-9) == {name: pair[1] for name, pair in columns.items()}


def test_libsvm(load):
    text = "# title\n+1 qid:07 1:1.10 11:3 # doc 1:5\r\n\n-1 2:1e3\n"
    schema = load(text).schema
    data = load(text + "1:4\n", schema=schema, copy=["label", "qid", "comment", 1, "f2"])
    assert data.copied == {
        "label": ["+1", "-1", ""],
        "qid": ["07", "", ""],
        "comment": ["doc 1:5", "", ""],
        "f1": ["1.10", "0", "4"],
        "f2": ["0", "1e3", "0"],
    }
    assert_array_equal(data.table.values[:, 0], [1.1, 0, 4])
    for name in ("id", 0, 12):
        with pytest.raises(KdslError, match="has label, qid, comment, and f1 to f11"):
            load(text, schema=schema, copy=name)
