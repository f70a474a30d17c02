"""A large file, which pyarrow parses, gives what a small one would."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from kdsl.io import source
from kdsl.io.formats import blocks, delimited
from kdsl.language.errors import KdslError

RNG, ROWS = np.random.default_rng(0), 600
FRAME = pd.DataFrame(
    {
        "id": range(ROWS),
        "size": np.where(RNG.random(ROWS) < 0.1, np.nan, RNG.normal(size=ROWS)),
        "town": RNG.choice(["Köln", "köln", "Bonn, Beuel", "NA", None], ROWS),
        "count": RNG.integers(100, size=ROWS),
        "paid": RNG.random(ROWS) < 0.5,
        "at": np.datetime64("2024-01-01") + RNG.integers(10**7, size=ROWS).astype("m8[s]"),
        "kind": RNG.choice(["+1", "-1"], ROWS),
    }
)
PLAIN = FRAME.to_csv(index=False)
REGULAR = {
    "plain": PLAIN,
    "crlf, bom and title": ("Sizes\n\n" + PLAIN + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "no last line end": PLAIN.rstrip(),
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "quoted gaps": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL, na_rep="NA"),
    "quoted words": FRAME.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC),
    "european": FRAME.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
    "no header": FRAME.to_csv(index=False, header=False, sep="\t", na_rep="?"),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "a row without a label": PLAIN + "600,1,Bonn,1,True,2024-01-01,\n",
    "compressed": gzip.compress(PLAIN.encode("cp1252")),
}
IRREGULAR = {
    "blank rows": PLAIN + "\n,,,,,,\n",
    "a line break in a cell": PLAIN + '600,1,"Bonn\nBeuel",1,True,2024-01-01,+1\n',
    "grouped thousands": PLAIN + '600,1,Bonn,"1,200",True,2024-01-01,+1\n',
    "a quote after a space": PLAIN + '600,1, "Bonn",1,True,2024-01-01,+1\n',
    "windows-1252": PLAIN.encode().replace(b"\xc3\xb6", b"o") + b"600,1,\xe9,1,True,2024-01-01,+1\n",
}


@pytest.fixture
def load_large(load, monkeypatch):
    def load_large(*arguments, is_regular=False, **options):
        with monkeypatch.context() as patch:
            for module, name in ((source, "LARGE"), (delimited, "LARGE"), (blocks, "BYTES_PER_COLUMN")):
                patch.setattr(module, name, 0)
            patch.setattr(blocks, "BLOCK_BYTES", 3000)
            patch.setattr(delimited, "HEAD_BYTES", 100)
            if is_regular:
                patch.delattr(delimited, "read")
            return load(*arguments, **options)

    return load_large


def assert_same(data, expected):
    assert_array_equal(data.table.values, expected.table.values)
    assert_array_equal(data.y, expected.y)
    assert_array_equal(data.groups, expected.groups)
    assert (data.table.layout, data.schema, data.notes) == (
        expected.table.layout,
        expected.schema,
        expected.notes,
    )


def test_the_values_are_the_frames(load_large):
    data = load_large(PLAIN, is_regular=True)
    for name in ("size", "count", "paid", "at"):
        assert_array_equal(data.X[name], FRAME[name])
    assert data.schema.spell(data.y) == FRAME["kind"].tolist()


@pytest.mark.parametrize("name", REGULAR | IRREGULAR)
def test_the_same_as_cell_by_cell(load, load_large, name):
    content = (REGULAR | IRREGULAR)[name]
    expected = load(content)
    assert_same(load_large(content, is_regular=name in REGULAR), expected)
    assert_same(load_large(content, schema=expected.schema), load(content, schema=expected.schema))


@pytest.mark.parametrize(
    "options",
    [
        {"target": "count", "task": "classification"},
        {"target": "size", "groups": "count"},
        {"missing": [7, "Köln"]},
    ],
)
def test_with_options(load, load_large, options):
    assert_same(load_large(PLAIN, is_regular=True, **options), load(PLAIN, **options))


@pytest.mark.parametrize("name", REGULAR)
def test_copies_are_the_same_as_cell_by_cell(load, load_large, name):
    options = {"schema": load(REGULAR[name]).schema, "copy": range(1, 8), "missing": [7, "Köln"]}
    assert (
        load_large(REGULAR[name], is_regular=True, **options).copied == load(REGULAR[name], **options).copied
    )


def test_copied_numbers_keep_their_spelling(load, load_large):
    cells = [f"{10**18 + row}" for row in range(ROWS)] + ["007", "1.10", "NA", "", " 5"]
    content = FRAME.reindex(range(len(cells))).assign(id=cells, size=1).to_csv(index=False)
    data = load_large(content, is_regular=True, schema=load(PLAIN).schema, copy="id")
    assert data.copied == {"id": cells}


def test_later_columns_in_another_order(load, load_large):
    expected = load(PLAIN)
    content = FRAME.iloc[:, ::-1].to_csv(index=False)
    assert_array_equal(
        load_large(content, is_regular=True, schema=expected.schema).table.values, expected.table.values
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN + "600,big,Bonn,1,True,2024-01-01,+1\n", "line 602, column `size`: `big` is not a number"),
        (PLAIN + "600,1e999,Bonn,1,True,2024-01-01,+1\n", "line 602, column `size`: `1e999` is not finite"),
        (PLAIN + "600,1,Bonn,1,True,2024-02-30,+1\n", "line 602, column `at`: `2024-02-30` is not a date"),
        (PLAIN + "600,1,Bonn\n", "line 602 has 3 fields"),
        (PLAIN + '600,1,Bonn,1,True,2024-01-01,"+1', "line 602: a quote"),
        (PLAIN + "600,1,Total,1,,,\n", "line 602.*totals"),
        (PLAIN + PLAIN, "line 602 repeats the header"),
        (("a,b\n" + "u,v\n" * 600) * 2, "line 602 repeats the header"),
        ("1.5 2.5 3.5\n" * 600 + "1.5  3.5\n", "line 601 has 2 fields"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_fault_is_named_by_its_line(load_large, content, message):
    with pytest.raises(KdslError, match=message):
        load_large(content)
