import io

import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.io.arff import loadarff

from kdsl.language.errors import KdslError

HEAD = """% A comment, with commas
@RELATION test
@attribute 'leaf size' REAL
@attribute grade {1,2,3}
@attribute class {'no, thanks',yes}
@data
"""


def test_agrees_with_scipy(load):
    text = HEAD + "1.5,1,'no, thanks'\n% between\n?,3,yes\n-2e3,?,yes\n"
    data, (expected, _) = load(text), loadarff(io.StringIO(text))
    assert_array_equal(data.X["leaf size"], expected["leaf size"])
    assert data.X["grade"].astype(object).fillna("?").tolist() == expected["grade"].astype(str).tolist()
    assert data.X["grade"].dtype == "category"
    assert data.y.tolist() == expected["class"].astype(str).tolist()


def test_sparse_rows_other_quotes_and_comments(load):
    data = load(HEAD + "{0 2.5, 2 'yes'}\n{}\n{1 3,2 'no, thanks'}\n 4 , '2' , \"no, thanks\" % why\n")
    assert data.X.to_numpy().tolist() == [[2.5, "1"], [0, "1"], [0, "3"], [4, "2"]]
    assert data.y.tolist() == ["yes", "no, thanks", "no, thanks", "no, thanks"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD + "1,1,yes\n1,4,yes\n", "line 8, column `grade`: `4` is not among"),
        (HEAD + "big,1,yes\n", "line 7, column `leaf size`: `big` is not a number"),
        (HEAD + "1,1\n", "line 7 has 2 values for 3"),
        (HEAD + "{3 1}\n", "line 7: `3 1`"),
        (HEAD.replace("REAL", "relational"), "line 3: the type `relational`"),
        (HEAD.replace("@data", ""), "no @data"),
        (HEAD, "no data rows"),
    ],
)
def test_refusals(load, content, message):
    with pytest.raises(KdslError, match=message):
        load(content)


def test_weights_and_white_space(load):
    rows = "1.5\t1\tyes\n2 2 'no, thanks' {5}\n3,3,yes,{0.5} % c\n{0 4 2 yes} % {9}\n{0 5}, {2}\n6,1,?,{7}\n"
    data = load(HEAD + rows)
    assert data.table.values.tolist() == [[1.5, 1], [2, 2], [3, 3], [4, 1], [5, 1]]
    assert data.y.tolist() == ["yes", "no, thanks", "yes", "yes", "no, thanks"]
    assert data.weights.tolist() == [1, 5, 0.5, 1, 2]
    assert load(HEAD + "1,1,yes\n").weights is None
    with pytest.raises(KdslError, match="line 7: the row's weight"):
        load(HEAD + "1,1,yes,{-1}\n")


def test_quoted_values_are_levels_whatever_they_hold(load):
    levels = [r"'?'", r"'a\tb'", r"atb", r"'it\'s'", r"'5\%'", r"'\u00e9'"]
    rows = "".join(f"{level},1\n" for level in [*levels, "?"])
    content = f"@relation r\n@attribute a {{{' '.join(levels)}}}\n@attribute y real\n@data\n{rows}"
    for data in (load(content), load(content, schema=load(content).schema)):
        assert data.X["a"].dropna().tolist() == ["?", "a\tb", "atb", "it's", "5%", "é"]


@pytest.mark.parametrize(
    ("form", "cell"),
    [
        ("", "2024-02-01T14:05:00"),
        ("\"yyyy-MM-dd'T'HH:mm:ssZ\"", "2024-02-01T15:05:00+0100"),
        ("'dd/MM/yy hh:mm a'", "'01/02/24 02:05 PM'"),
        ("yyyyMMddHHmm", "202402011405"),
    ],
)
def test_dates_follow_their_format(load, form, cell):
    data = load(f"@relation r\n@attribute at date {form}\n@attribute y real\n@data\n{cell},1\n?,2\n")
    assert data.X["at"].tolist() == [pd.Timestamp("2024-02-01 14:05"), pd.NaT]


def test_a_keel_header_names_the_inputs_and_the_label(load):
    head = "@relation r\n@attribute kind{u, v}\n@attribute a real [0.0, 9.0]\n@attribute b integer[1,5]\n"
    data = load(
        head + "@attribute class real\n@inputs a, b\n@outputs kind\n@data\nu, 1.5, <null>, 1\nv, 2, 3, 2\n"
    )
    assert_array_equal(data.X, [[1.5, float("nan")], [2, 3]])
    assert data.y.tolist() == ["u", "v"]
