import numpy as np
import pytest
from hypothesis import assume, given
from strategies import WIDTH, expressions, numpy_gram, rows

from kdsl.analysis.derivatives import derivative
from kdsl.language.binding import Binder
from kdsl.language.errors import KdslError
from kdsl.language.evaluation import reference_gram
from kdsl.language.expansion import expand
from kdsl.language.programs import parse
from kdsl.language.tables import Columns
from kdsl.language.terms import const, postorder, with_values

AT, STEP = 1.3, 1e-6


def term(text):
    return expand(parse(f"param g = 1\n{text}"))


def gram(term, value, X, Z):
    return reference_gram(Binder(Columns(WIDTH)).bind(with_values(term, {"g": value})), X, Z)


@given(expressions(3))
def test_random_programs_match_differences_of_numpy(case):
    text, function = case
    X, Z = rows(4), rows(3, seed=1)

    def difference(step):
        above, below = (numpy_gram(function, g * X + g, g * Z + g) for g in (AT + step, AT - step))
        return (above - below) / (2 * step)

    assume(np.allclose(difference(STEP), difference(4 * STEP), rtol=1e-6, atol=1e-6))
    slope = gram(derivative(term(f"({text}) on (g * x + g)"), "g"), AT, X, Z)
    np.testing.assert_allclose(slope, difference(STEP), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "matern(0.5, g)",
        "matern(0.5) on (x / g)",
        "matern(2.5) on [g * x[0], x[1:]]",
        "powexp(g, 1.5, 0.5)",
        "powexp(1, g, 0.5)",
        "powexp(1, 2, g)",
        "powexp(1, 0.7, 0.5) on (g * x)",
        "rq(g, g) + pearson(g, g) * periodic(g, g)",
        "spectral(g, g) + anova(3, g) + anova(5, g) + additive(g)",
        "chi2(g) on (g * abs(x))",
        "gibbs(g + x[0]^2)",
        "normalize(poly(3, g))",
        "tanimoto() on (g * x) + cosine() on (g * x)",
        "prod(g * x + z)",
        "prod(x - z + [g - 1.3, 1, g, g]) + prod(x - z + (g - 1.3))",
        "esym(x * z + g, 2) + sum(x + g) + sum((x + g)[1:3]) + sum([x, g])",
        "where(x[0] > 0, sqrt(g * x[0]), g)",
        "max(g * x[0], z[1] + 0.1) + require(g > 0, g^2)",
        "sum(interp(g * x + 0.01, [-1, 0, 2], [0, 3, 1]))",
        "1 / (1 + exp(-5000 * g * x[0]))",
        "exp(-g / sqdist(x, z))",
        "g^(x[0] * z[0])",
    ],
)
def test_it_is_finite_on_duplicate_and_zero_rows_bound_or_not(text):
    X = np.vstack([rows(4), rows(1), np.zeros(WIDTH), [1, 0, 0, 2]])
    expected = (gram(term(text), AT + STEP, X, X) - gram(term(text), AT - STEP, X, X)) / (2 * STEP)
    bound = derivative(Binder(Columns(WIDTH)).bind(term(text)), "g")
    for slope in (
        gram(derivative(term(text), "g"), AT, X, X),
        reference_gram(with_values(bound, {"g": AT}), X, X),
    ):
        np.testing.assert_allclose(slope, expected, rtol=1e-5, atol=1e-6, equal_nan=False)


def test_it_reuses_the_kernel():
    kernel = term("rbf(g)")
    assert len(postorder([kernel, derivative(kernel, "g")])) <= len(postorder([kernel])) + 2
    assert derivative(kernel, "other") is const(0)


def test_an_order_that_is_a_param_is_refused_by_name():
    with pytest.raises(KdslError, match="plain number"):
        derivative(term("param n = 2\nanova(n, g)"), "g")
