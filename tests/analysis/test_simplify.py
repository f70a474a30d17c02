import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from strategies import WIDTH, expressions, numpy_gram, rows

from kdsl.analysis.check import check
from kdsl.analysis.simplify import Simplifier, simplify
from kdsl.compiler.kernel import compile
from kdsl.language.binding import Binder
from kdsl.language.evaluation import reference_gram
from kdsl.language.expansion import expand
from kdsl.language.programs import parse
from kdsl.language.tables import Columns

TABLE = "columns a, b\nparam g = 1 in [0.1, 2]\nlet u = (x - [1, 2]) / [3, 4]\n"


def gram(program, X, Z):
    return reference_gram(Binder(Columns(WIDTH)).bind(expand(program)), X, Z)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rbf(0.5) * rbf(0.5)", "rbf(1)"),
        ("rbf(0.1) * laplace(2) * rbf(0.2)", "rbf(0.3) * laplace(2)"),
        ("exp(-0.5 * sum((z - x)^2))", "rbf(0.5)"),
        ("exp(dot(x - z, swap(x - z)))^2", "rbf(2)"),
        ("let v = x - z\nexp(0.5 * dot(v, swap(v)))", "rbf(0.5)"),
        ("poly(2, 0.5) * poly(3, 0.5) * 1 + 0", "poly(5, 0.5)"),
        ("(2 * dot(x, z) + 3) * linear(2, 3)", "poly(2, 2, 3)"),
        ("dot(x, z)^2 + 2 * dot(z, x) + 1", "poly(2)"),
        ("tanh(dot(x, z) * 0.5 - 1)", "sigmoid(0.5, -1)"),
        ("matern(1.5) + 2 * matern(1.5) + 0 * rbf(1)", "3 * matern(1.5)"),
        ("rbf(1) * x[0] + rbf(1) * z[0]", "(x[0] + z[0]) * rbf(1)"),
        ("sin(x[0] - z[0])^2 + cos(z[0] - x[0])^2", "1"),
        ("dist(x, z)^2 + abs(sqdist(x, z))", "2 * sqdist(x, z)"),
        ("prod(z == x) * 1", "equal()"),
        ("(x[0] + x[0] - x[0]) / 3", "x[0] / 3"),
        ("matern(0.5, 1 + 1) on x", "matern(0.5, 2)"),
        (f"{TABLE}(rbf(g) * rbf(g) + 0) on u", f"{TABLE}rbf(g)^2 on u"),
        (f"{TABLE}rbf(1) on u * rbf(2) on u", f"{TABLE}rbf(3) on u"),
        ("let unused = 3\nlet rbf = 2 + x[0]\nrbf * exp(-sqdist(x, z)) * swap(rbf) * 1", None),
    ],
)
def test_it_finds_the_short_form(text, expected):
    result = simplify(text)
    assert result.size < parse(text).size
    assert expected is None or str(result) == expected


@pytest.mark.parametrize(
    "text",
    [
        "x[0] / x[0]",
        "sqrt(x[0])^2",
        "0 * log(x[0])",
        "chi2(1) - chi2(1)",
        "1 + 0 * require(x[0] > 0, 1)",
        "exp(log(x[0] - 1))",
    ],
)
def test_what_is_undefined_stays_so(text):
    points = np.array([[0.0] * WIDTH, [-1.0] * WIDTH])
    expected = gram(parse(text), points, points)
    assert not np.isfinite(expected).all()
    np.testing.assert_array_equal(np.isfinite(gram(simplify(text), points, points)), np.isfinite(expected))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sum(standard(x) - standard(x) - [1, 1]) + 2", -2),
        ("sum(0 * rank(x) * rank(z) + [1, 5]) + 0", 16),
        ("prod([2] + standard(x.town) - standard(x.town)) * 1", 8),
        ("let u = onehot(x)\nsum((u + 1) * [1, 1] - u * [1, 1])", 4),
    ],
)
def test_a_map_that_cancels_still_counts_its_levels(text, expected):
    table = pd.DataFrame({"age": [1.0, 2, 4], "town": ["a", "b", "c"]})
    for program in (parse(text), simplify(text)):
        np.testing.assert_allclose(compile(program).fitted(table)(table), expected)


@given(expressions(4))
def test_it_is_never_larger_and_has_the_same_values(case):
    text, function = case
    X, Z = rows(5), rows(4, seed=1)
    # The second is the algebra alone, before `simplify` compares values.
    for result in (simplify(text), Simplifier(parse(text)).program()):
        assert result.size <= parse(text).size
        assert parse(str(result)) == result
        np.testing.assert_allclose(gram(result, X, Z), numpy_gram(function, X, Z), rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize(
    "text",
    [
        "sin(64 * dist(x, z)) / sqrt(cos(64 * dist(x, z)))",
        "(x[0] + x[1] + z[0] + z[1] + 1)^60 * (x[0] - z[0])^1e9",
        "tanh(" * 60 + "dot(x, z)" + " + 0)" * 30 + ")" * 30,
        " * ".join(f"(x[0] + {at} * z[1])" for at in range(300)),
        "let a0 = x[0] * z[0]\n"
        + "".join(f"let a{at + 1} = sin(a{at}) * a{at}\n" for at in range(40))
        + "a40",
    ],
    ids=["sine", "powers", "nested", "product", "doubling"],
)
def test_what_would_swamp_sympy_ends(text):
    assert simplify(text).size <= parse(text).size
    assert "PSD" in str(check(text))
