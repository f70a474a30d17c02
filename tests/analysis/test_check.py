import json
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from strategies import rows

from kdsl.analysis.check import check, vet
from kdsl.analysis.proofs import proved_psd
from kdsl.language.binding import Binder
from kdsl.language.errors import KdslError, KdslWarning
from kdsl.language.evaluation import reference_gram
from kdsl.language.expansion import expand
from kdsl.language.prelude import catalogue
from kdsl.language.programs import parse
from kdsl.language.tables import Columns
from kdsl.language.terms import with_values

RANGES = """
param a = 1 in [0.01, 100]
param b = 1 in [0.01, 100]
param p = 2 in [1.3, 2]
param q = 1 in [0.1, 1.3]
"""
PRELUDE = {
    "linear": ["", "a, b"],
    "poly": ["3", "2, a, b"],
    "rbf": ["", "a"],
    "laplace": ["", "a"],
    "matern": ["0.5", "1.5", "2.5, 0.3", "0.5, a", "1.5, a", "2.5, a"],
    "rq": ["0.7", "a, b"],
    "periodic": ["1", "a, b", "[1, 2, 3, 4]"],
    "powexp": ["", "2, 1.7, 1.7", "1, 2, 2", "1, 1, 0.3", "a, p, q"],
    "pearson": ["", "a, b"],
    "spectral": ["1", "[1, -2, 0, 3], [1, 0, 2, 3]", "a, b"],
    "chi2": ["", "a"],
    "additive": ["", "a", "[1, 2, 0, 4]"],
    "anova": ["2", "3, a"],
    "arccos": ["0", "1", "2"],
    "gibbs": ["2", "a", "1 + x[0]^2", "x[1]", "a * exp(b * x[0])"],
}
BY_HAND = [
    "exp(-sum((z - x) * (z - x)) / 2)",
    "exp(dot(x - z, z - x))",
    "exp(2 * dot(x, z) - norm(x)^2 - norm(z)^2)",
    "exp(-sqrt(max(0, dot(x, x) + dot(z, z) - 2 * dot(x, z))))",
    "exp(-sum(((x - [1, 2]) / [3, -4] - (z - [1, 2]) / [3, -4])^2))",
    "exp(-sum([1, 2] * (x - z)^2)) + exp(-norm([x[0] - z[0], z[1] - x[1]]))",
    "exp(-dot([1, -2], x - z)^2) * cos(dot([1, -2], x) - dot([1, -2], z))",
    "exp(dot(x, z)) + 2^dot(x, z) + 0.5^sqdist(x, z)",
    "1 / (1 + dist(x, z)) + 1 / sqrt(2 + sqdist(x, z)) + (1 / (1 + l1dist(x, z)))^0.3",
    "exp(-log1p(log1p(l1dist(x, z)) + dist(x, z)^1.5)^0.5)",
    "exp(-dist(x, z)^2) * sqrt(rbf(1) * laplace(2))",
    "1 / (2 - rbf(1)) + exp(rbf(1) - 1)",
    "normalize(poly(3) + rbf(1)) * (1 - x[0]) * (1 - z[0])",
    "dot(x, z) / (norm(x) * norm(z))",
    "let w = 1 / (1 + exp(-2 * (x[0] - 0.3)))\nw * swap(w) * rbf(1) + (1 - w) * swap(1 - w) * poly(2)",
    "let r = sqrt(3) * dist(x, z) / 2\nexp(-r) + r * exp(-r)",
    "let r = dist(x, z)\n(5 * sqdist(x, z) / 3 + 1 + sqrt(5) * r) / exp(sqrt(5) * r)",
    "matern(0.5) * matern(1.5)^2 * matern(2.5, 3) * rbf(1)",
    "prod((1 + abs(x - z)) * exp(-abs(z - x)))",
    "exp(-2 * sin(pi * abs(x[0] - z[0]))^2) + exp(-sin(dist(x, z))^2) on x[1]",
    "min(abs(x[0]), abs(z[0]), 3) + sum(min(x^2, z^2)) / sum(max(x^2, z^2))",
    "where(x[0] == z[0], 1, 0.3) + where(x[1] != z[1], 0, rbf(1)) + exp(-sum(x != z))",
    "exp(-sum((x - z)^2 / (x + z + 1e-9))) on abs(x)",
    "sum(where(x + z == 0, 0, 2 * x * z / (x + z))) on abs(x)",
    "dot(x, z) / (sum(x^2) + sum(z^2) - dot(z, x))",
    "1 - acos(dot(x, z) / norm(x) / norm(z)) / pi",
    "let c = cosine()\nnorm(x) * norm(z) * (sqrt(1 - c^2) + (pi - acos(c)) * c)",
    "let l = 1 + x[0]^2\nlet s = l^2 + swap(l)^2\nsqrt(2 * l * swap(l) / s) * exp(-(x[0] - z[0])^2 / s)",
    "(dot(x, z) + 1)^2 - 1",
    "exp(dot(x, z)) on (x - 1e6)",
    "(dot(x, x) + dot(z, z) - sqdist(x, z)) / 2",
]
INVALID = [
    "tanh(dot(x, z) - 1)",
    "sigmoid()",
    "-dot(x, z)",
    "sqdist(x, z)",
    "exp(-dist(x, z)^3)",
    "exp(-dist(x, z)^2.1)",
    "powexp(1, 1, 2)",
    "powexp(1, 4, 2)",
    "let r = l1dist(x, z)\n(1 + r) * exp(-r)",
    "let r = dist(x, z)\n(1 + r + r^2 / 2) * exp(-r)",
    "let r = dist(x, z)\n(1 + 2 * r) * exp(-r)",
    "exp(-2 * sin(pi * dist(x, z))^2)",
    "cos(dist(x, z))",
    "cos(x[0] + z[0])",
    "rbf(1) - 0.2 * rbf(3)",
    "rbf(-0.1)",
    "poly(2, 1, -1)",
    "abs(dot(x, z))",
    "abs(dot(x, z))^1.5",
    "sum(min(x - 1, z - 1))",
    "sum(max(x, z))",
    "max(0, 1 - dist(x, z))",
    "min(1, dot(x, z))",
    "1 / (1 + l1dist(x, z)^2)",
    "let s = 2 + x[0]^2 + z[0]^2\nexp(-sqdist(x, z) / s)",
    "where(x[0] == z[0], 0.3, 1)",
    "abs(x[0] - z[0]) < 1",
    "x[0] - z[0] + 0 * log(dist(x, z) - 1) == 0",
    "where(require(dist(x, z) < 1, x[0] == z[0]), 1, 0)",
    "param g = 1 in [-1, 1]\nrbf(g)",
    "param p = 1 in [1, 3]\nexp(-dist(x, z)^p)",
    "param g = -1\nrbf(g)",
]


def gram(text, points, params=None):
    program = parse(text)
    values = {name: param.value for name, param in program.params.items()} | dict(params or {})
    term = Binder(Columns(points.shape[1])).bind(with_values(expand(program), values))
    return reference_gram(term, points, points)


@pytest.mark.parametrize("name", [entry.name for entry in catalogue() if entry.name != "sigmoid"])
@pytest.mark.parametrize("row_map", ["", " on ((x - [1, 2, 3, -4]) / 3)", " on [x[1:], 2 * x[0]^2]"])
def test_the_prelude_is_proved_within_its_ranges(name, row_map):
    for arguments in PRELUDE.get(name, [""]):
        report = check(f"{RANGES}{name}({arguments}){row_map}")
        assert (report.symmetric, report.psd) == (True, True), arguments
        assert name in ("chi2", "intersection", "hellinger", "gibbs") or not report.conditions


@pytest.mark.parametrize("text", BY_HAND)
def test_formulas_written_by_hand_are_proved(text):
    report = check(text)
    assert (report.psd, report.conditions) == (True, ())
    assert "is PSD" in report.derivation[-1]


@pytest.mark.parametrize("text", INVALID)
def test_near_misses_are_refuted_with_rows_that_show_it(text):
    report = check(text)
    assert (report.symmetric, report.psd) == (True, False)
    found = report.counterexample
    lowest = np.linalg.eigvalsh(gram(text, found.points, found.params))[0]
    assert lowest == pytest.approx(found.eigenvalue) and lowest < 0
    assert not proved_psd(expand(parse(text)))


@pytest.mark.parametrize("text", ["x[0]", "rbf(1) + 1e-3 * x[2] * z[1]", "sum(x < z)", "exp(-sum(x - z))"])
def test_asymmetry_is_refuted_with_a_pair_of_rows(text):
    report = check(text)
    assert (report.symmetric, report.psd) == (False, False)
    matrix = gram(text, report.counterexample.points)
    assert matrix.shape == (2, 2) and matrix[0, 1] != pytest.approx(matrix[1, 0])
    with pytest.raises(KdslError, match="not symmetric"):
        vet(parse(text))


@pytest.mark.parametrize("bounds", ["[0, 1]", "[0, 2]", "[-3, 1]"])
@pytest.mark.parametrize("angle", ["acos(p)", "sin(acos(p))", "acos(p / 2)^2"])
def test_an_angle_that_reads_no_row_gets_a_verdict(angle, bounds):
    report = check(f"param p = 0.5 in {bounds}\n{angle} * rbf() - linear()")
    assert (report.symmetric, report.psd) == (True, False)


@pytest.mark.parametrize(
    "text",
    [
        "tanh(1e-9 * rbf(1))",
        "1e15 + tanh(1e-9 * rbf(1)) * 1e9 - 1e15",
        "cos(1e9 * x[0] - 1e9 * z[0]) * (sin(x[0] * z[0])^2 + cos(x[0] * z[0])^2)",
        "sin(x[0] * z[0])^2 + cos(x[0] * z[0])^2 - 1",
    ],
)
def test_rounding_is_no_refutation(text):
    report = check(text)
    assert report.psd is not False and report.symmetric is not False


def test_what_is_never_finite_is_not_called_proved():
    for text in ("1 / sqdist(x, z)", "sqrt(-1 - x[0]^2) * sqrt(-1 - z[0]^2)"):
        assert check(text).psd is None


@pytest.mark.parametrize(
    ("text", "conditions"),
    [
        ("param g = 2\nrbf(g)", ("g >= 0",)),
        ("param g = -2\nexp(g * sqdist(x, z))", ("g <= 0",)),
        ("param s = -2\nrbf(1 / s^2)", ()),
        ("param d = 3\npoly(d)", ("d is a whole number >= 0",)),
        ("param p = 1.5\nexp(-dist(x, z)^p)", ("0 <= p <= 2",)),
        ("param w = 0.2\nw * rbf(1) + (1 - w) * linear()", ("0 <= w <= 1",)),
        ("param nu = 1.5\nparam l = 2\nmatern(nu, l)", ("nu = 1.5", "l >= 0")),
        ("intersection()", ("x >= 0",)),
        ("(dot(x, z) + 1)^3 + 2 * sum(min(x, z))", ("x >= 0",)),
        ("exp(-sum(where(x + z > 0, (x - z)^2 / (x + z), 0)))", ("x >= 0",)),
        ("min(x.age, z.age) * x.pay * z.pay", ("x.age >= 0",)),
    ],
)
def test_conditions_are_stated(text, conditions):
    report = check(text)
    assert (report.psd, report.conditions) == (True, conditions)
    assert all(condition in report.psd_reason for condition in conditions)


def test_a_condition_is_held_against_all_of_the_data():
    X = np.abs(rows(5000))
    assert check("sum(min(x, z))", X).psd is True
    X[4321, 2] = -1
    report = check("sum(min(x, z))", X)
    assert report.psd is False and "does not meet" in report.psd_reason
    assert check("min(x[0], z[0])", sparse.csr_array(X)).psd is True


def test_the_empirical_test_gives_the_eigenvalues_of_the_rows():
    X = rows(50)
    expected = np.linalg.eigvalsh(np.tanh(X @ X.T))
    for data in (X, X.tolist(), sparse.coo_matrix(X), pd.DataFrame(X)):
        found = check("sigmoid()", data).empirical
        assert (found.smallest_eigenvalue, found.largest_eigenvalue) == pytest.approx(expected[[0, -1]])
        assert (found.rows, found.symmetric, found.psd) == (50, True, False)
    assert check("rbf(1)", rows(2000)).empirical[:2] == (300, 2000)
    assert check("hellinger()", X).empirical.undefined == (X < 0).any(axis=1).sum()


def test_data_is_matched_by_name_or_refused():
    frame = pd.DataFrame({"b": [-1.0, 2], "a": [1.0, 3]})
    assert check("columns a, b\nx[0] * z[0]", frame).empirical.largest_eigenvalue == pytest.approx(10)
    assert check("x.a * z.a", frame.to_numpy(), ["b", "a"]).empirical.largest_eigenvalue == pytest.approx(10)
    for text, data in [
        ("columns a, c\nrbf()", frame),
        ("rbf()", [1, 2]),
        ("rbf()", [["a"]]),
        ("x[5]", frame),
    ]:
        with pytest.raises(KdslError):
            check(text, data)


def test_wide_search_results_are_proved():
    ranks = ", ".join(f"interp(x[{at}], [0, 1, {at + 2}], [-1, 0.5, 1])" for at in range(300))
    text = (
        f"let u = [{ranks}, 0.5 * (x[300] == [0, 1, 2])]\nlet w = 1 / (1 + exp(-3 * (u[2] - 0.1)))\n"
        "w * swap(w) * (0.3 * rbf(0.1) + matern(1.5, 2) * linear() on x[0:5]) on u"
        " + (1 - w) * swap(1 - w) * laplace(0.2) on (u / 2)"
    )
    assert proved_psd(expand(parse(text)))
    assert len(str(check(text).derivation)) < 10_000


def test_the_report_reads_and_serialises():
    proved, refuted = check("param g = 1 in [0, 2]\nrbf(g) * rbf(g) + 0 * x[3]"), check("-dot(x, z)", rows(9))
    assert "proved" in str(proved) and "4 or more columns" in str(proved) and "g is in [0, 2]" in str(proved)
    assert "refuted" in str(refuted) and "eigenvalue" in str(refuted)
    for report in (proved, refuted):
        assert json.loads(json.dumps(report.to_record(), allow_nan=False)) == report.to_record()


def test_vet_warns_only_of_refuted_kernels():
    for _ in range(2):
        with pytest.warns(KdslWarning, match="not positive semi-definite"):
            vet(parse("sigmoid()"))
    with pytest.warns(KdslWarning, match="unless x >= 0"):
        vet(parse("sum(min(x, z))"), rows(3))
    with warnings.catch_warnings(action="error"):
        vet(parse("sum(min(x, z))"), np.abs(rows(3)))
        vet(parse("param g = 1 in [-1, 1]\nrbf(g)"))
        vet(parse("exp(dot(x, z)) - 1"))


def test_vet_does_not_import_sympy():
    script = (
        "import sys; from kdsl.analysis.check import vet;"
        "vet('matern(1.5) + arccos(1)'); vet('sigmoid()'); sys.exit('sympy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True)
