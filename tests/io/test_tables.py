import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_diabetes, load_digits, load_wine

from kdsl.io.data import load_data
from kdsl.io.schema import Schema
from kdsl.language.errors import KdslError, KdslWarning

CLEAN = """\
size,colour,mass,kind
1.5,red,1200,été
-2.25,blue,?,hiver
3.5,red,7,été
0.5,blue,8,hiver
1.25,red,9,hiver
"""
FEATURES = {
    "size": [1.5, -2.25, 3.5, 0.5, 1.25],
    "colour": pd.Categorical(["red", "blue", "red", "blue", "red"]),
    "mass": [1200, np.nan, 7, 8, 9],
}
LABELS = ["été", "hiver", "été", "hiver", "hiver"]
HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def table(*columns, header=""):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


RNG = np.random.default_rng(0)
REAL, OTHER = RNG.normal(size=(2, 40)).round(3)
BINARY, WORDS, IDS = [0, 1] * 20, ["a", "b", "b", "a"] * 10, RNG.permutation(40) * 7919 + 10**6

SPELLINGS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accent": CLEAN.replace("été", "e\u0301te\u0301", 1),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "  \t ").replace("\n", " \n "),
    "padded": CLEAN.replace(",", " , "),
    "tab after comma": CLEAN.replace(",", ",\t"),
    "decimal commas": EUROPEAN,
    "decimal commas and spaces": EUROPEAN.replace(";", " "),
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "title": "Sizes, 2024\n\n" + CLEAN,
    "padded title": "Sizes,,,\n,,,\n" + CLEAN,
    "group names": "A,A,B,B\n" + CLEAN,
    "comments": "# from, the, lab\n" + CLEAN + "# end\n",
    "commented header": "# " + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "row names": HEADER + "\n" + "".join(f"{n},{line}\n" for n, line in enumerate(BODY.splitlines(), 1)),
    "NA": CLEAN.replace("?", "NA"),
    "empty cell": CLEAN.replace("?", ""),
    "minus sign": CLEAN.replace("-", "−"),
    "letter case": CLEAN.replace("3.5,red", "3.5,RED"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_same_table_saved_another_way(load, spelling):
    data = load(SPELLINGS[spelling])
    pd.testing.assert_frame_equal(data.X, pd.DataFrame(FEATURES))
    assert data.y.tolist() == LABELS
    if spelling not in ("row names", "blank rows"):
        pd.testing.assert_frame_equal(load(SPELLINGS[spelling], schema=load(CLEAN).schema).X, data.X)


@pytest.mark.parametrize(
    "content", [BODY, "Title\n" + BODY, EUROPEAN.split("\n", 1)[1], BODY.replace(",", " ")]
)
def test_without_a_header(load, content):
    data = load(content)
    pd.testing.assert_frame_equal(data.X, pd.DataFrame(FEATURES).set_axis(["c1", "c2", "c3"], axis=1))
    assert data.y.tolist() == LABELS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "1.5,red", "line 7 has 2 fields where the table has 4"),
        (CLEAN.replace("3.5,", "3,5,"), "line 4 has 5 fields"),
        ("1.5,red\n" + BODY, "line 1 has 2 fields"),
        (CLEAN.replace("7,", '7,"'), "line 4: a quote"),
        (CLEAN.replace("3.5", "#DIV/0!"), "line 4, column `size`: `#DIV/0!` is not a number"),
        (CLEAN.replace("3.5", "inf"), "line 4, column `size`: `inf` is not finite"),
        (CLEAN.replace("3.5", '"3,5"'), "line 4, column `size`: `3,5` has another decimal mark"),
        (HEADER + "\ncm,,kg,\n" + BODY, "line 2, column `size`: `cm`"),
        (CLEAN + "Total,,1224,\n", "line 7.*totals"),
        (CLEAN + CLEAN, "line 7 repeats the header"),
        ("a;y\n1,200;u\n3,400;v\n", "`1,200` may have a decimal comma or a thousands comma"),
        (table([f"{value} kg" for value in REAL], WORDS, header="w,class"), "kg` is not a number"),
        (HEADER, "no data rows"),
        ("1\n2\n3\n", "a label column and a feature column are needed"),
    ],
)
def test_what_could_be_misread_is_refused(load, content, message):
    with pytest.raises(KdslError, match=message):
        load(content)


@pytest.mark.parametrize(
    ("loader", "task"),
    [(load_wine, "classification"), (load_digits, "classification"), (load_diabetes, "regression")],
)
@pytest.mark.parametrize("options", [{}, {"index": False}, {"header": False, "index": False, "sep": " "}])
def test_what_pandas_writes(load, loader, task, options):
    X, y = loader(return_X_y=True)
    data = load(pd.DataFrame(np.column_stack([X, y])).to_csv(**options))
    assert_array_equal(data.X, X)
    assert_array_equal(data.y, y)
    assert data.task == task


@pytest.mark.parametrize(
    ("content", "label", "features"),
    [
        (table(BINARY, REAL, OTHER, header="Class,a,b"), "Class", ("a", "b")),
        (table(REAL, OTHER, WORDS, header="x,y,kind"), "kind", ("x", "y")),
        (table(range(40), REAL, header="x,y"), "y", ("x",)),
        (table(range(40), REAL, OTHER, header="day,a,b"), "b", ("day", "a")),
        (table([1, 0, 5, 2] * 10, [2, 7] * 20, [3, 0] * 20, ["rare", *WORDS[1:]]), "c4", ("c1", "c2", "c3")),
        (table(WORDS, ["12:30", "9:15"] * 20, REAL, WORDS).replace(",", "\t"), "c4", ("c1", "c2", "c3")),
        (table(IDS, REAL, BINARY), "c3", ("c2",)),
        (table(range(1, 41), REAL, OTHER, header="sample,a,b"), "b", ("a",)),
        (table(REAL, BINARY, IDS, header="a,b,patient_id"), "b", ("a",)),
        (table([f"P{n}" for n in IDS], REAL, WORDS, header="who,a,b"), "b", ("a",)),
        (table(REAL, [""] * 40, OTHER, header="a,b,c"), "c", ("a",)),
        (table(WORDS, ["2", "3", "5more", "2"] * 10, WORDS), "c3", ("c1", "c2")),
        (table(WORDS, WORDS, header="left,right"), "right", ("left",)),
        (table(REAL, REAL, OTHER, WORDS, header="400,410,420,oil"), "oil", ("400", "410", "420")),
        (table(REAL, OTHER, REAL, WORDS, header="a,a,a_2,b"), "b", ("a", "a_3", "a_2")),
    ],
)
def test_label_and_features(load, content, label, features):
    data = load(content)
    assert (data.schema.label, data.feature_names, len(data.y)) == (label, features, 40)


@pytest.mark.parametrize(
    "content",
    [
        table(WORDS, REAL, OTHER),
        table(IDS, WORDS, REAL, OTHER),
        table(BINARY, REAL, OTHER),
        table(BINARY, BINARY, REAL, header="label,target,a"),
        table(REAL, BINARY, ["checked"] * 40, header="a,b,remark"),
    ],
)
def test_a_label_in_doubt_stops(load, content):
    with pytest.raises(KdslError, match=r"the label could be column .* or column .*--target"):
        load(content)
    assert load(content, need_labels=False).y is None


def test_target_drop_and_keep(load):
    content = table(range(40), WORDS, REAL, OTHER, header="n,Kind,a,b")
    for target in ("Kind", "kind", "2", 2):
        data = load(content, target, drop=["3"])
        assert (data.y.tolist(), data.feature_names) == (WORDS, ("b",))
    assert load(content, "Kind", keep="n").feature_names == ("n", "a", "b")
    assert load(content, False).feature_names == ("Kind", "a", "b")
    for target, message in (("Kynd", "did you mean `Kind`"), (0, "from 1 to 4"), ("a", "both the label")):
        with pytest.raises(KdslError, match=message):
            load(content, target, drop="a")


def test_a_file_need_not_have_labels(load):
    assert_array_equal(load(table(REAL, OTHER), need_labels=False).X.T, [REAL, OTHER])
    assert_array_equal(load(table(REAL), need_labels=False).X.T, [REAL])
    assert load(table(REAL, WORDS), need_labels=False).y.tolist() == WORDS


def test_ids_are_left_out_with_a_warning(tmp_path):
    (tmp_path / "data.csv").write_text(table(IDS, REAL, WORDS, header="ID,a,b"))
    with pytest.warns(KdslWarning, match=r"left out `ID` \(an id\)"):
        load_data(tmp_path / "data.csv")


def test_the_description(load):
    assert load(CLEAN + "1.5,red,3,\n", drop="size").describe() == [
        "5 rows, 2 features",
        "label: column 4, `kind`",
        "task: classification",
        "classes (2): `hiver` (3), `été` (2)",
        "categorical: `colour`",
        "left out: `size` (as asked)",
        "missing values: 1",
        "note: left out 1 row without a label (first at line 7)",
    ]


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ([*range(1, 27)] * 5, "classification"),
        ([0.5, 1.5] * 5, "classification"),
        ([1, 2, 3], "classification"),
        ([120, 340, 95, 410], "regression"),
        (RNG.poisson(10, 2000), "regression"),
        (REAL, "regression"),
    ],
)
def test_the_task(load, labels, task):
    data = load(table([0.5] * len(labels), labels, header="a,target"))
    assert data.task == task
    assert [float(text) for text in data.schema.spell(data.y)] == list(labels)


def test_the_task_can_be_given(load):
    assert load(table(REAL, BINARY), task="regression").y.dtype == np.float64
    with pytest.raises(KdslError, match="`été` is not a number"):
        load(CLEAN, task="regression")


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("kind,Mass,note,colour,size\nhiver,4,x,green,0.5\n", ["hiver"]),
        ("mass,colour,size\n4,green,0.5\n", None),
        ("size,colour,mass,kind\n0.5,green,4,\n", None),
        ("0.5,green,4,Hiver.\n", ["hiver"]),
        ("0.5,green,4\n", None),
    ],
)
def test_a_later_table_is_read_as_training_was(load, content, labels):
    data = load(content, schema=Schema.from_record(load(CLEAN).schema.to_record()))
    assert data.X.to_dict("records") == [{"size": 0.5, "colour": "green", "mass": 4}]
    assert (None if data.y is None else data.y.tolist()) == labels
    assert "column `colour` has categories that training did not: `green`" in data.notes


def test_a_later_row_with_one_value_is_not_a_title(load):
    assert load("green,,\nb,1,a\n", schema=load(table(WORDS, REAL, WORDS)).schema).X["c1"].tolist() == [
        "green",
        "b",
    ]


def test_a_later_column_of_digits_stays_categorical(load):
    schema = load(table(["2", "3", "5more", "2"] * 10, WORDS, WORDS)).schema
    assert load("2.0,b\n", schema=schema).X.to_numpy().tolist() == [["2", "b"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("size,colour,mas\n1,red,2\n", "`mass` of the training file is missing; did you mean `mas`"),
        ("1.5,red\n", "the file has 2 columns, but training had 4"),
        ("size,colour,mass\nbig,red,2\n", "line 2, column `size`: `big`"),
        ("1 1:1\n", "training read a table"),
    ],
)
def test_a_later_table_that_does_not_fit(load, content, message):
    with pytest.raises(KdslError, match=message):
        load(content, schema=load(CLEAN).schema)


def test_spaces_in_every_label_do_not_split_it(load):
    labels = [f"type {number}" for number in BINARY]
    for separator in ",;\t":
        for header in ("", "a,b"):
            assert load(table(REAL, labels, header=header).replace(",", separator)).y.tolist() == labels


def test_uneven_tabs_are_white_space(load):
    assert load("1.5\t2.5\ta\n3.5\t\t4.5\tb\n0.5\t1.5\ta\n").X.tolist() == [
        [1.5, 2.5],
        [3.5, 4.5],
        [0.5, 1.5],
    ]
