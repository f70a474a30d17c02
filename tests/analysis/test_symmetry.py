import math

import numpy as np
import pytest
from hypothesis import given, settings
from strategies import WIDTH, expressions, numpy_gram, rows

from kdsl.analysis.check import check, vet
from kdsl.analysis.precise import asymmetric_pair
from kdsl.analysis.reduction import symmetry_proof
from kdsl.analysis.refutation import Search
from kdsl.language.errors import KdslError
from kdsl.language.expansion import expand
from kdsl.language.programs import parse
from kdsl.language.tables import Columns

# With k(a, b) - k(b, a), worked out on paper.
ASYMMETRIC = {
    "dot(x, z) + 1e-9 * x[0]": lambda a, b: 1e-9 * (a[0] - b[0]),
    "rbf(1) + 1e-200 * x[2] * z[1]": lambda a, b: 1e-200 * (a[2] * b[1] - b[2] * a[1]),
    "1e20 + sum(x)": lambda a, b: sum(a) - sum(b),
    "exp(dot(x, z) + 1e-30 * x[0])": lambda a, b: math.exp(a @ b) * 1e-30 * (a[0] - b[0]),
    "anova(2) + chi2() + 1e-20 * x[1]": lambda a, b: 1e-20 * (a[1] - b[1]),
    "rbf(1) on rank(x) + 1e-20 * x[0]": lambda a, b: 1e-20 * (a[0] - b[0]),
    "1 + (x[0] == 17.25)": lambda a, b: int(a[0] == 17.25) - int(b[0] == 17.25),
    "1 + 1e-20 * (x[0] > 1e6)": lambda a, b: 1e-20 * (int(a[0] > 1e6) - int(b[0] > 1e6)),
    "where(x[0] < z[0], x[1], z[1])": lambda a, b: (a[0] == b[0]) * (b[1] - a[1]),
}
SYMMETRIC = [
    "tanh(dot(x, z + 1) + sum(z))",
    "tanh(x[0] * (z[0] + 1) + z[0])",
    "where(x[0] < z[0], x[0], z[0])",
    "max(x[0] - z[0], 0) + z[0]",
    "exp(-sum(where(x < z, z - x, x - z)))",
    "1 / (1 + x[0] / z[0]) * x[0]",
    "exp(-log(x[0] / z[0])^2)",
    "exp(x[0] + 1) * exp(z[0])",
    "sin(x[0] - z[0]) + 2 * cos(x[0]) * sin(z[0])",
]


@pytest.mark.parametrize("text", ASYMMETRIC)
def test_a_slight_or_rare_asymmetry_is_refuted_with_its_rows(text):
    report = check(text)
    found = report.counterexample
    assert (report.symmetric, report.psd) == (False, False)
    gap = found.gap or found.gram[0, 1] - found.gram[1, 0]
    assert gap and gap == pytest.approx(ASYMMETRIC[text](*found.points), rel=1e-6, abs=0)
    assert all(row in report.symmetric_reason for row in found.rows())
    with pytest.raises(KdslError, match="not symmetric"):
        vet(text)


def test_an_expansion_that_overflows_is_left_alone():
    assert check("let k = 1e200 + x[0]\n(k + 1)^2 + swap(k * (k + 2))").symmetric is not False


def test_a_param_is_tried_over_its_range():
    assert check("param e = 0 in [0, 1e-20]\nrbf(1) + e * x[0]").counterexample.params["e"] > 0


@pytest.mark.parametrize("text", SYMMETRIC)
def test_sympy_proves_what_the_canonical_form_does_not(text):
    assert check(text).symmetric and symmetry_proof(expand(parse(text)))
    assert symmetry_proof(expand(parse(f"{text} + 1e-9 * x[0]"))) is None
    assert check(f"{text} + 1e-20 * x[0]").symmetric is False


@pytest.mark.parametrize(
    "text",
    [
        "where(x[0] < z[0], x[1], z[1])",
        "x[0] < z[0]",
        "sum(where(x < z, x, z) * sum(x))",
        "where(sqrt(x[0]) < sqrt(z[0]), x[0], z[0])",
        "log(x[0] / z[0])",
        "sqrt(x[0]^2) * z[0]",
    ],
)
def test_near_misses_are_not_proved(text):
    assert symmetry_proof(expand(parse(text))) is None


@pytest.mark.parametrize(
    "text", ["(0.1 + 0.2) * x[0] + 0.3 * z[0]", "x[0] / 3 + z[0] * (1 - 2 / 3)", "sin(pi + x[0]) - sin(z[0])"]
)
def test_a_rounded_constant_is_no_asymmetry(text):
    assert check(text).symmetric is not False


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "part",
    [
        "exp(1e9 * log(1 + x[0]^2 + z[1]^2))",
        "sin(exp(exp(exp(exp(x[0] + 2 * z[0] + 9)))))",
        "(x[0] + x[1] + z[0] + 2 * z[1] + 1)^8 * sin(1e9 * x[0]) * 2^(1e9 + z[0])",
        " * ".join(f"abs(x[0] - {at} * z[1])" for at in range(60)),
        "sin(" * 40 + "x[0] - 2 * z[0]" + ")" * 40,
    ],
    ids=["power", "tower", "polynomial", "kinks", "nested"],
)
def test_what_would_swamp_sympy_ends(part):
    term = expand(parse(f"1 + 1e-30 * {part}"))
    assert symmetry_proof(term) is None
    asymmetric_pair(Search(term, [Columns(2)], [{}]))


@settings(max_examples=40)
@given(expressions(3))
def test_the_verdicts_agree_with_the_values(case):
    text, function = case
    X = np.vstack([rows(4), np.round(rows(4, seed=1))])
    if symmetry_proof(expand(parse(text))):
        matrix = numpy_gram(function, X, X)
        np.testing.assert_allclose(matrix, matrix.T, rtol=1e-7, atol=1e-9)
    disguised = expand(parse(f"let k = {text}\n(k + 1)^2 + swap(k * (k + 2))"))
    assert asymmetric_pair(Search(disguised, [Columns(WIDTH)], [{}])) is None


def test_a_counterexample_spells_its_levels():
    assert '["red", ' in str(check('columns c, b\n(x.c == "red") * 1e-9 + rbf(1) on x.b').counterexample)
