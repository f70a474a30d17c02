import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import kdsl

LONG = [2**60, 2**60 + 1]
COLUMN = np.array(LONG)[:, None]


@pytest.mark.parametrize(
    ("text", "rows", "expected"),
    [
        ("rbf(1e-40)", [0, 1e20], np.exp(-1)),
        ("rbf(1e-38)", [0, 2e19], np.exp(-4)),
        ("1e30 * linear()", [1e-25, 1e-25], 1e-20),
        ("(1 + sqdist(x, z))^-0.01", [0, 1e20], 10**-0.4),
        ("1 / (1 + sqdist(x, z)^3)^0.01", [0, 1e8], 10**-0.48),
        ("dot(x, z)^2 / (1 + dot(x, z)^3) * 1e9", [1e7, 1e7], 1e-5),
        ("sqrt(sqdist(x, z))", [0, 1e-30], 1e-30),
        ("normalize(linear()^4)", [10, 1e5], 1),
        ("exp(dot(x, z))", [10, 10], np.exp(100)),
    ],
)
@pytest.mark.parametrize("width", [1, 100])
def test_float32_gives_way_where_it_cannot_hold_the_numbers(text, rows, expected, width):
    kernel, X = kdsl.compile(text), np.zeros((2, width), np.float32)
    X[:, 0] = rows
    X = X if width == 1 else sparse.csr_array(X)
    for value in (kernel(X)[0, 1], kernel(X[:1], X[1:])[0, 0], kernel.matvec(X, X, [0, 1])[0]):
        assert value == pytest.approx(expected, rel=1e-5, abs=0)
    np.testing.assert_allclose(kernel.diag(X), kernel(X.astype(float)).diagonal(), rtol=1e-5)


@pytest.mark.parametrize("text", ["rbf(0.001)", "matern(1.5)", "poly(3) on standard(x)", "chi2() * cosine()"])
def test_ordinary_float32_stays_so(text):
    X = np.float32([[1, 1e-30], [3, 2000], [2, 0]])
    assert kdsl.compile(text).fitted(X)(X).dtype == np.float32


@pytest.mark.parametrize(
    "rows",
    [
        COLUMN,
        -COLUMN,
        COLUMN.astype(np.uint64),
        COLUMN.astype(str),
        COLUMN[1:],
        [[2**70 + 1]],
        [[2**53 + 1, 0.5]],
        sparse.csr_array(COLUMN),
        pd.DataFrame({"id": LONG, "size": 0.5}),
        pd.DataFrame({"id": pd.array([*LONG, None], "Int64")}),
        pl.DataFrame({"id": LONG}),
        pl.DataFrame({"id": [*LONG, None]}),
    ],
)
def test_whole_numbers_that_lost_digits_are_not_compared(rows):
    with pytest.raises(kdsl.KdslError, match="too long for float64"):
        kdsl.compile("equal()")(rows)


@pytest.mark.parametrize(
    "text", ["x[0] - z[0] == 0", *(f"equal() on {name}(x)" for name in ("onehot", "rank", "standard"))]
)
def test_nor_is_anything_made_of_them(text):
    with pytest.raises(kdsl.KdslError, match="too long for float64"):
        kdsl.compile(text).fitted(COLUMN)(COLUMN)


def test_nor_are_those_of_a_file_or_of_later_rows(tmp_path):
    (path := tmp_path / "a.csv").write_text("card,label\n" + f"{LONG[0]},a\n{LONG[1]},b\n" * 5)
    with pytest.raises(kdsl.KdslError, match="`card` has whole numbers too long"):
        kdsl.compile("equal()")(kdsl.load_data(path).table)
    model = kdsl.KernelSVC("overlap()").fit([[0], [LONG[0]]], [0, 1])
    with pytest.raises(kdsl.KdslError, match="too long"):
        model.predict([[LONG[1]]])


def test_long_numbers_can_be_levels_or_measures():
    for rows in (pd.DataFrame({"id": pd.Categorical(LONG)}), [[2**60], [2**61]], [[1e300], [2e300]]):
        assert kdsl.compile("equal()")(rows).tolist() == [[1, 0], [0, 1]]
    frame = pd.DataFrame({"nanoseconds": [2**60 + 1, 2**61 + 1], "kind": 3})
    gram = kdsl.compile("x.nanoseconds / z.nanoseconds * (x.kind == z.kind)")(frame)
    assert gram.tolist() == [[1, 0.5], [2, 1]]
