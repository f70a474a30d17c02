import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import check_is_fitted

from kdsl.io.layouts import layout_from, layout_record
from kdsl.io.schema import Indices
from kdsl.language.errors import KdslError
from kdsl.language.levels import level_value
from kdsl.table.reading import as_table, unseen_levels
from kdsl.table.sparse import cut, dense
from kdsl.table.table import Field, Layout

NAN = np.nan
RED, BLUE = level_value("red"), level_value("blue")
COLUMNS = {
    "size": [1.5, None, 4.0],
    "count": [1, 2, None],
    "colour": ["red", "blue", None],
    "ripe": [True, None, False],
    "day": [date(1970, 1, 2), None, date(1971, 1, 1)],
    "at": [datetime(1970, 1, 1, 6), datetime(1969, 12, 31), None],
    "wait": [timedelta(hours=36), None, timedelta(0)],
}
VALUES = [[1.5, 1, RED, 1, 1, 0.25, 1.5], [NAN, 2, BLUE, NAN, NAN, -1, NAN], [4, NAN, NAN, 0, 365, NAN, 0]]
FIELDS = {2: Field("levels", ("blue", "red")), 3: Field("truth"), 4: Field("date"), 5: Field("date")}
LAYOUT = Layout(7, tuple(COLUMNS), FIELDS)
FRAMES = {
    "pandas": pd.DataFrame,
    "objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "arrow-backed": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "pyarrow": pa.table,
}
frames = pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)


def one(cells, field=None):
    table = as_table(pd.DataFrame({"a": cells}), field and Layout(1, ("a",), {0: field}))
    return table.values[:, 0], table.layout.field(0)


@frames
def test_every_frame_gives_the_same_table(make):
    table = as_table(make(COLUMNS))
    assert_array_equal(table.values, VALUES)
    assert table.layout == LAYOUT
    assert as_table(make(COLUMNS)[:0], LAYOUT).shape == as_table(make(COLUMNS)[:0]).shape == (0, 7)


@frames
def test_columns_are_matched_by_name(make):
    later = {"extra": [[1], [2], []]} | dict(reversed(COLUMNS.items()))
    assert_array_equal(as_table(make(later), LAYOUT).values, VALUES)
    assert "string or a number" in as_table(make(later)).layout.field(0).fault
    later["sizes"] = later.pop("size")
    with pytest.raises(KdslError, match=r"`size` is missing.*did you mean `sizes`"):
        as_table(make(later), LAYOUT)


def test_rows_without_names_go_by_position():
    rows = [list(row) for row in zip(*COLUMNS.values(), strict=True)]
    for X in (rows, np.array(rows, object), pd.DataFrame(rows), np.array(VALUES)):
        table = as_table(X, LAYOUT)
        assert_array_equal(table.values, VALUES)
        assert table.layout.names == LAYOUT.names and not unseen_levels(table, LAYOUT)
    assert as_table(rows).layout == Layout(7, None, FIELDS)
    with pytest.raises(KdslError, match="X has 3 features, but kdsl is expecting 7 features as input"):
        as_table(np.ones((1, 3)), LAYOUT)


def test_names_of_any_type():
    frame = pd.DataFrame([[10, 11, 12]])
    shuffled = frame[[2, 0, 1]]
    assert (as_table(frame).layout.names, as_table(shuffled).layout.names) == (None, ("2", "0", "1"))
    assert as_table(shuffled, Layout(3)).values.tolist() == [[10, 11, 12]]
    assert as_table(frame, as_table(shuffled).layout).values.tolist() == [[12, 10, 11]]
    assert as_table(frame.set_axis(["a", "a", 1.5], axis=1)).layout.names == ("a", "a_2", "1.5")
    assert as_table(pa.table([[1], [2]], ["a", "a"])).layout.names == ("a", "a_2")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_floats_pass_as_they_are(dtype):
    X = np.array([[1, NAN], [3, 4]], dtype)
    assert as_table(X).values is X
    for frame in (pd.DataFrame(X), pl.DataFrame(X), pa.table({"a": X[:, 0], "b": X[:, 1]})):
        assert_array_equal(as_table(frame).values, X, strict=True)
    assert as_table(pl.DataFrame({"a": X[:, 0], "b": np.int8([1, 2])})).values.dtype == np.float64


def test_valid_input_loads_nothing_heavy():
    code = """if True:
        import sys, numpy as np
        from kdsl.table.reading import as_table
        as_table(np.ones((2, 2))), as_table([[1, "a", "2024-01-31"]])
        assert not {"pandas", "narwhals", "scipy"} & set(sys.modules)
        import pandas, scipy.sparse
        as_table(pandas.DataFrame({"a": ["b"]})), as_table(scipy.sparse.eye(3))
        assert "sklearn" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_other_arrays():
    for X in (
        np.ma.masked_equal([[1, 9]], 9),
        np.ma.masked_equal([["1", "x"]], "x"),
        np.matrix([[1, NAN]]),
        np.array([[1, NAN]], ">f8"),
        np.array([["1", "?"]]),
        np.array([[b"1", b""]]),
        np.array([["1970-01-02", "NaT"]], "M8[D]"),
        [[Decimal(1), pd.NA]],
    ):
        assert_array_equal(as_table(X).values, np.array([[1, NAN]]), strict=True)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_sparse_formats(form):
    X = np.array([[0, 2, 0], [3, 0, 4]])
    for given in (sparse.csr_matrix(X).asformat(form), sparse.csr_array(X).asformat(form)):
        values = as_table(given).values
        assert type(values) is sparse.csr_array and values.dtype == np.float64
        assert_array_equal(dense(values), X)
    assert_array_equal(cut(values, np.array([0, 2])).toarray(), X[:, [0, 2]])
    assert as_table(pd.DataFrame(X).astype(pd.SparseDtype(int, 0))).is_sparse


def test_sparse_input_is_checked_and_left_unchanged():
    X = sparse.csr_array(([1, 2, 3], [2, 0, 2], [0, 3]), (1, 3))
    assert as_table(X).values.data.tolist() == [2, 4]
    assert (X.data.tolist(), X.indices.tolist()) == ([1, 2, 3], [2, 0, 2])
    X.indices[0] = 7
    with pytest.raises(KdslError, match="malformed"):
        as_table(X)


def test_a_billion_names_are_never_listed():
    like = Layout(10**9, Indices(1, 10**9))
    table = as_table(sparse.csr_array((2, 10**9)), like)
    assert as_table(table, layout_from(layout_record(like))) is table
    with pytest.raises(KdslError, match="`f2` is missing"):
        as_table(pd.DataFrame({"f1": [1]}), like)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.array([[0, 1], [1, np.inf]]), r"infinity, in row 1 and column `x\[1\]`"),
        (sparse.csr_array([[0, 1], [-np.inf, 0]]), r"infinity, in row 1 and column `x\[0\]`"),
        (pd.DataFrame({"a": ["u", "v"], "b": [0, np.inf]}), "infinity, in row 1 and column `b`"),
        ([["u", np.inf]], "infinity"),
        (np.ones(2), "Reshape your data"),
        (pd.Series([1, 2]), "Reshape your data"),
        (np.ones((2, 2, 2)), "dim 3"),
        (pd.DataFrame(index=[0]), "0 feature"),
        ([[1j]], "Complex"),
        ([[1], [2, 3]], "do not make a table"),
        ([[10**400]], "too large"),
        (pl.LazyFrame({"a": [1]}), "lazy"),
        (None, "2D"),
    ],
)
def test_refusals(X, message):
    with pytest.raises(KdslError, match=message):
        as_table(X)


def test_a_categorical_type_always_gives_levels():
    for frame in (
        pd.DataFrame({"a": pd.Categorical([30, 10, None, 20])}),
        pd.DataFrame({"a": pd.Categorical([30.0, 10.0, None, 20.0])}),
        pl.DataFrame({"a": ["30", "10", None, "20"]}, {"a": pl.Categorical}),
        pl.DataFrame({"a": ["30", "10", None, "20"]}, {"a": pl.Enum(["30", "20", "10"])}),
        pa.table({"a": pa.array([30, 10, None, 20]).dictionary_encode()}),
    ):
        table = as_table(frame)
        assert_array_equal(table.values[:, 0], [30, 10, NAN, 20])
        assert table.layout.fields == {0: Field("levels", ("10", "20", "30"))}
    assert one(pd.Categorical(["Red", "red"], ["Red", "red", "tan"]))[1].levels == ("Red", "red", "tan")


@pytest.mark.parametrize(
    ("cells", "values", "field"),
    [
        (["1.5", "?", "NA", ""], [1.5, NAN, NAN, NAN], Field()),
        (["1,5", "1.200"], [1.5, 1200], Field(style=",")),
        (["TRUE", "true", "False", "NA"], [1, 1, 0, NAN], Field("truth")),
        (["red", "RED", " red", "NA"], [RED, RED, RED, level_value("NA")], Field("levels", ("NA", "red"))),
        ([None, None], [NAN, NAN], Field()),
    ],
)
def test_strings_are_read_as_a_files_cells_are(cells, values, field):
    assert_array_equal(one(cells)[0], values)
    assert one(cells)[1] == field


def test_text_is_words_that_hardly_repeat():
    assert one([f"town {n % 5000}" for n in range(8000)])[1].kind == "levels"
    assert one([f"name {n}" for n in range(21)])[1].kind == "text"


@pytest.mark.parametrize(
    ("cells", "field", "fault"),
    [
        (["1.5", "2.5", "big", "3.5"], None, "row 2, column `a`: `big` is not a number"),
        (["1,200", "3,400"], None, "decimal comma or a thousands comma"),
        (["01/02/2024", "03/02/2024"], None, "day first or the month first"),
        (["maybe"], Field("truth"), "neither true nor false"),
        ([45322], Field("date"), "not a date"),
    ],
)
def test_a_column_in_doubt_is_text_with_a_fault(cells, field, fault):
    values, found = one(cells, field)
    assert found.kind == "text" and fault in found.fault
    assert values.tolist() == [level_value(str(cell)) for cell in cells]


@pytest.mark.parametrize(
    ("cells", "field", "values"),
    [
        (["RED", "NA"], Field("levels", ("red",)), [RED, NAN]),
        (["NA"], Field("levels", ("NA", "red")), [level_value("NA")]),
        ([2.0, 7.0], Field("levels", ("02", "5more")), [level_value("02"), 7]),
        ([2**60 + 1], Field("levels", ("a",)), [level_value(str(2**60 + 1))]),
        ([True, False], Field("levels", ("FALSE", "TRUE")), [1, 0]),
        (["1/2/2024"], Field("levels", ("1/2/2024",)), [level_value("1/2/2024")]),
        ([1, 0], Field("truth"), [1, 0]),
        (["1,200"], Field(style=","), [1.2]),
        (["1/2/1970"], Field("date", style="day first"), [31]),
    ],
)
def test_a_listed_column_is_read_as_its_kind(cells, field, values):
    found, read = one(cells, field)
    assert_array_equal(found, values)
    assert read.kind == field.kind


def test_a_table_is_matched_as_a_frame_is():
    table = as_table(pd.DataFrame(COLUMNS))
    assert as_table(table, LAYOUT) is table
    other = as_table(pd.DataFrame(COLUMNS | {"colour": ["Red", "Blue", None]}).iloc[:, ::-1])
    before = other.values.copy()
    assert_array_equal(as_table(other, LAYOUT).values, VALUES)
    assert_array_equal(other.values, before)


def test_unseen_levels():
    like = Layout(1, ("a",), {0: Field("levels", ("red",))})
    table = as_table(pd.DataFrame({"a": ["red", None, *"bcde"]}), like)
    assert unseen_levels(table, like) == [
        "column `a` has categories that training did not: `b`, `c`, `d` and 1 more"
    ]
    assert as_table(table, like) is table and unseen_levels(table[:2], like) == []


def test_a_record_keeps_a_layout_but_for_its_text():
    assert layout_from(layout_record(LAYOUT)) == LAYOUT
    text = Layout(1, None, {0: Field("text", ("a",), fault="why")})
    assert layout_from(layout_record(text)).fields == {0: Field("text", fault="why")}
    for change in ({"width": 3}, {"names": ["a"] * 7}, {"fields": [{"column": 7}]}):
        with pytest.raises(KdslError, match="inconsistent"):
            layout_from(layout_record(LAYOUT) | change)


class Tabling(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        table = as_table(X)
        if not len(table):
            raise KdslError("there are no rows")
        self.layout_, self.n_features_in_ = table.layout, table.shape[1]
        return self

    def transform(self, X):
        check_is_fitted(self)
        return as_table(X, self.layout_).values

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def test_an_estimator_built_on_it_passes_scikit_learns_checks():
    results = check_estimator(Tabling(), on_skip=None, on_fail=None)
    assert len(results) > 30
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []
