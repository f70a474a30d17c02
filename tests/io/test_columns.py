from datetime import date

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from kdsl.io.data import load_for_model
from kdsl.io.schema import Schema
from kdsl.language.errors import KdslError
from kdsl.language.levels import level_value
from kdsl.table.reading import as_table
from kdsl.table.table import Field, Layout

NAN = np.nan
JANUARY_31 = (date(2024, 1, 31) - date(1970, 1, 1)).days
SIZES = np.random.default_rng(0).normal(50, 10, 30).round(1).tolist()


def text(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def saved(schema):
    return Schema.from_record(schema.to_record())


def kinds(table):
    return [table.layout.field(at).kind for at in range(table.shape[1])]


def test_truth_values_as_features_and_labels(load):
    data = load("paid,target\nTRUE,FALSE\nfalse,TRUE\n,true\nTrue,TRUE\n")
    assert_array_equal(data.table.column(0), [1, 0, NAN, 1])
    assert_array_equal(data.y, np.array([False, True, True, True]), strict=True)
    assert data.schema.spell([True, False]) == ["TRUE", "FALSE"]
    assert "true or false: `paid`" in data.describe()
    for later in ("paid,target\nFalse,True\n", "paid,target\n0,1\n", "FALSE,TRUE\n"):
        rows = load(later, schema=saved(data.schema))
        assert (rows.table.values.tolist(), rows.y.tolist(), rows.y.dtype) == ([[0]], [True], bool)


@pytest.mark.parametrize("classes", [[False, True], np.array([False, True]), [0, 1]])
def test_a_model_fitted_on_a_frame_scores_its_csv(tmp_path, classes):
    frame = pd.DataFrame(
        {"paid": [True, False], "day": pd.to_datetime(["2024-01-31", None]), "c": ["u", "v"]}
    )
    table = as_table(frame)
    for content in (
        "c,paid,day,y\nu,TRUE,1/31/2024,FALSE\nv,FALSE,,TRUE\n",
        "TRUE,2024-01-31,u,FALSE\nFALSE,,v,TRUE\n",
    ):
        (tmp_path / "rows").write_text(content)
        data = load_for_model(tmp_path / "rows", table.layout, classes)
        assert_array_equal(data.table.values, table.values)
        assert_array_equal(data.y, np.array(classes), strict=True)


def test_a_model_fitted_on_an_array_takes_any_format(tmp_path):
    for content in ("2.5 1:7 2:-9\n", "7,-9,2.5\n", "a,b,target\n7,-9,2.5\n"):
        (tmp_path / "rows").write_text(content)
        data = load_for_model(tmp_path / "rows", Layout(2), None, missing=-9)
        assert_array_equal(data.table.values, [[7, NAN]])
        assert (data.y.tolist(), data.table.layout) == ([2.5], Layout(2))
    with pytest.raises(KdslError, match="3 usable columns, and the model takes 7"):
        load_for_model(tmp_path / "rows", Layout(7), None)


def test_a_column_of_one_or_blank_is_kept(load):
    assert_array_equal(load(text(flag=[1, ""] * 15, size=SIZES, kind="ab" * 15)).X[:, 0], [1, NAN] * 15)


def test_thousands_of_levels_are_a_feature(load):
    data = load(text(town=[f"t{n % 5000}" for n in range(8000)], target="ab" * 4000))
    assert len(data.table.layout.field(0).levels) == 5000


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%Y-%m-%d %H:%M", "%d %b %Y"])
def test_dates_are_features(load, form, repeats):
    offsets = np.arange(30) // repeats
    days = (pd.Timestamp("2024-01-31") + pd.to_timedelta(offsets, "D")).strftime(form)
    plain = text(date=days, value=SIZES)
    for content in (plain, text(value=SIZES, date_id=days), plain.partition("\n")[2]):
        data = load(content)
        assert (data.table.column(0).tolist(), data.y.tolist()) == ((JANUARY_31 + offsets).tolist(), SIZES)
        assert data.describe()[3].startswith("dates: ") and not data.notes
    for later in ("date\n" + "\n".join(days[-2:]), days[-1]):
        assert load(later, schema=saved(load(plain).schema)).table.values[-1] == JANUARY_31 + offsets[-1]
    assert load(text(date=days, holiday=[0, 1] * 15, sales=SIZES)).schema.label == "sales"


def test_dates_in_doubt_stop_at_their_line(load):
    with pytest.raises(KdslError, match=r"line 3, column `day`: `2/1/2024` may have the day first"):
        load("day,y\n1/1/2024,1\n2/1/2024,2\n")


def test_x_gives_the_same_table(load):
    data = load(
        text(
            size=SIZES,
            paid=["TRUE", "", "FALSE"] * 10,
            at=["2024-01-31 10:20:30.5", "", "1901-01-01"] * 10,
            grade=["2", "3", "5more"] * 10,
            name=[f"person {n}" for n in range(29)] + ["NA"],
            target="ab" * 15,
        ),
        keep="name",
    )
    again = as_table(data.X)
    assert_array_equal(again.values, data.table.values)
    assert kinds(again) == kinds(data.table) == ["number", "truth", "date", "levels", "text"]


@pytest.mark.parametrize(
    ("content", "firsts"),
    [
        ("a,b,c\n1,2,3\n,,\n\n4,5,6\n", [1, NAN, 4]),
        (",,\n1,2,3\n,,\n", [NAN, 1, NAN]),
        ("a,b,c,y\n1,2,3,u\n,,,\n4,5,6,v\n", [1, NAN, 4]),
        ("a,b,c,y\n1,2,3,u\n,,,\n,,,\n", [1]),
        ('a\n1\n\n""\n4\n""\n\n\n', [1, NAN, NAN, 4, NAN]),
    ],
)
def test_every_row_to_predict_is_kept(load, content, firsts):
    schema = load("a,b,c,y\n1,2,3,u\n4,5,7,v\n", drop=() if "," in content else ["b", "c"]).schema
    assert_array_equal(load(content, schema=schema).X[:, 0], firsts)


def test_a_quoted_marker_among_words_is_a_word(load):
    content = '"size","land","class"\n1,"NA","NA"\nNA,NA,"EU"\n3,"DE","NA"\n4,"DE",NA\n'
    data = load(content)
    assert data.y.tolist() == ["NA", "EU", "NA"]
    assert_array_equal(data.table.column(1), [level_value("NA"), NAN, level_value("DE")])
    assert_array_equal(load(content, schema=data.schema).table.values[:3], data.table.values)
    assert load("size,land,class\n1,NA,NA\n", schema=data.schema).y.tolist() == ["NA"]


@pytest.mark.parametrize(("gap", "labels"), [("", ["NA", "EU", "AS"]), ("NA", ["EU", "AS"])])
def test_a_file_that_quotes_every_cell_has_gaps(load, gap, labels):
    data = load(f'"size","class"\n"1","NA"\n"{gap}","EU"\n"3","AS"\n')
    assert data.y.tolist() == labels
    assert_array_equal(data.X[-2:, 0], [NAN, 3])


@pytest.mark.parametrize("nines", ["-9999", "-9999.0", "999", "-99", "9999.99"])
@pytest.mark.parametrize("column", ["size", "target"])
def test_nines_stop_until_their_meaning_is_given(load, nines, column):
    content = text(**{"size": SIZES, "target": SIZES} | {column: [*SIZES[:28], nines, nines]})
    marker = nines.removesuffix(".0")
    with pytest.raises(KdslError, match=f"line 30, column `{column}`.*--missing {marker}.*--keep {column}"):
        load(content)
    data = load(content, missing=marker)
    assert np.isfinite(data.X).sum() == 28
    later = load(content, schema=saved(data.schema))
    assert (np.isnan(later.X).sum(), later.y is None) == ((2, False) if column == "size" else (0, True))
    kept = load(content, keep=column)
    assert float(nines) in (kept.X[-1, 0], kept.y[-1])
    assert not load(content, schema=saved(kept.schema)).notes
    assert "--missing" in load(content, schema=load(text(size=SIZES, target=SIZES)).schema).notes[0]


@pytest.mark.parametrize("ending", [[99, 99], [50, 9999], [9998, 9998]])
def test_other_numbers_are_no_sentinels(load, ending):
    assert load(text(size=SIZES[:28] + ending, target=SIZES)).X[-2:, 0].tolist() == ending


def test_nines_in_a_libsvm_file(load):
    content = "".join(f"1 1:1 2:{size}\n" for size in [*SIZES, -999, -999])
    with pytest.raises(KdslError, match=r"line 31, column `f2`.*--missing -999"):
        load(content)
    assert load(content, keep="f2").X[-1, 1] == -999 and np.isnan(load(content, missing=-999).X[-1, 1])


def test_words_as_markers(load):
    data = load("size,colour,y\n1,red,a\nunknown,unknown,b\n3,void,a\n", missing=["unknown", "void"])
    assert np.isnan(data.table.values).tolist() == [[False, False], [True, True], [False, True]]
    assert np.isnan(load("size,colour\nnil,void\n", schema=data.schema, missing="nil").table.values).all()


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16-le"])
def test_an_encoding_is_kept_for_later_files(load, encoding):
    content = "size,class\n1,да\n2,нет\n"
    schema = saved(load(content.encode(encoding), encoding=encoding).schema)
    for later in (encoding, "utf-8", "utf-16"):
        assert load(content.encode(later), schema=schema).y.tolist() == ["да", "нет"]
    assert load(content.encode("koi8-r"), schema=schema, encoding="koi8-r").y.tolist() == ["да", "нет"]


def test_a_wrong_encoding(load):
    for encoding, message in (("ascii", "line 2 is not valid `ascii`"), ("zip", "not a text encoding")):
        with pytest.raises(KdslError, match=message):
            load("a,y\n1,é\n", encoding=encoding)


@pytest.mark.parametrize("header", [True, False])
def test_the_label_after_many_bits_is_the_last_column(load, header):
    bits = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (30, 2048))).add_prefix("b")
    assert load(bits.assign(pIC50=SIZES).to_csv(index=False, header=header)).y.tolist() == SIZES


def test_a_schema_of_format_1_reads_files_as_it_did(load):
    columns = [
        ("day", "category", ["1/2/2024", "1/3/2024"], ""),
        ("when", "unused", [], "text that hardly repeats"),
        ("paid", "category", ["FALSE", "TRUE"], ""),
        ("y", "label", [], ""),
    ]
    record = {
        "task": "classification",
        "classes": ["FALSE", "TRUE"],
        "columns": [dict(zip(("name", "role", "levels", "reason"), each, strict=True)) for each in columns],
        "has_header": True,
        "decimal": None,
        "indices": None,
    }
    data = load("day,when,paid,y\n1/3/2024,2/3/2024,true,TRUE\n", schema=Schema.from_record(record))
    assert (data.X.to_numpy().tolist(), data.y.tolist()) == ([["1/3/2024", "TRUE"]], ["TRUE"])
    assert data.table.layout.field(0) == Field("levels", ("1/3/2024",))


def test_the_description_stays_short(load):
    content = text(**{f"colour {n}": ["red", "RED", "blue"] for n in range(500)}, target="aba")
    assert len("".join(load(content).describe())) < 2000
