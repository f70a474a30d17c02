import gc
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from strategies import WIDTH, expressions, numpy_gram, rows, texts

from kdsl.analysis import canonical as module
from kdsl.analysis.canonical import canonical
from kdsl.analysis.symmetry import provably_symmetric
from kdsl.language import terms
from kdsl.language.binding import Binder
from kdsl.language.evaluation import reference_gram
from kdsl.language.expansion import expand
from kdsl.language.programs import parse
from kdsl.language.tables import Columns


def term(text):
    return expand(parse(text))


def gram(term, X, Z):
    return reference_gram(Binder(Columns(WIDTH)).bind(term), X, Z)


@given(expressions(4))
def test_the_canonical_form_has_the_same_values(case):
    text, function = case
    X, Z = rows(5), rows(4, seed=1)
    np.testing.assert_allclose(
        gram(canonical(term(text)), X, Z), numpy_gram(function, X, Z), rtol=1e-7, atol=1e-9
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("x[0] + (z[0] + 1) + 2", "3 + z[0] + x[0]"),
        ("2 * rbf(1) * (linear() * 3)", "dot(z, x) * 6 * rbf(1)"),
        ("dot(x - z, z - x)", "-sqdist(x, z)"),
        ("sum(3 * x * z)", "3 * dot(x, z)"),
        ("sqdist(2 * x, 2 * z)", "4 * sqdist(z, x)"),
        ("param g = 1\nsum(g * x * z)", "param g = 1\ndot(x, z) * g"),
        ("cos(x[0] - z[0])", "cos((z - x)[0])"),
        ("tanh(1 - x[0])", "-tanh(x[0] - 1)"),
        ("abs(x[0] - z[0])^2", "(z[0] - x[0]) * (z[0] - x[0])"),
        ("sqrt(4 * x[0])", "2 * x[0]^0.5"),
        ("min(x[0], 1, z[0])", "min(z[0], x[0], 1)"),
        ("x[0] > z[0]", "z[0] < x[0]"),
        ("sum(x - [1, 2])", "sum([-1, -2] + x)"),
    ],
)
def test_rearrangements_share_one_form(first, second):
    assert canonical(term(first)) is canonical(term(second))


@pytest.mark.parametrize(
    "text",
    [
        "x[0] / x[0]",
        "0 * exp(1000 + z[0])",
        "log(x[0]) - log(x[0])",
        "sqrt(x[0] - 1)^2",
        "sqrt(x[0] - 1) * sqrt(x[0] - 1)",
        "1 / (0 * z[0])",
        "(1e200 * (x[0] + 1))^2",
    ],
)
def test_what_is_not_finite_stays_so(text):
    zeros = np.zeros((1, WIDTH))
    assert not np.isfinite(gram(canonical(term(text)), zeros, zeros)).any()


def test_a_cancelled_vector_keeps_its_width():
    assert gram(canonical(term("sum(x - x + 1)")), rows(1), rows(1)) == WIDTH


def test_long_chains_and_shared_parts_stay_small():
    parts = [f"{at} * x[{at}]" for at in range(1, 4900)]
    assert canonical(term(" + ".join(parts))) is canonical(term(" + ".join(reversed(parts))))
    doublings = "".join(f"let a{at + 1} = a{at} + a{at}\n" for at in range(80))
    assert canonical(term(f"let a0 = x[0]\n{doublings}a80")) is canonical(term("2^80 * x[0]"))


def test_memory_stays_flat(monkeypatch):
    monkeypatch.setattr(module, "REMEMBERED", 200)
    gc.collect()
    before = len(terms._interned)
    for value in range(3000):
        canonical(terms.make("sin", terms.make("sub", terms.const(value), terms.X)))
    assert len(terms._interned) < before + 2000


def test_digests_are_the_same_in_another_process_and_sympy_is_not_needed():
    text = "rbf(0.5) * poly(2) + min(x[0], z[0], 3) - matern(2.5)"
    script = (
        "import sys; from kdsl.analysis.symmetry import canonical;"
        "from kdsl.language.expansion import expand; from kdsl.language.programs import parse;"
        f"print(canonical(expand(parse({text!r}))).digest.hex(), 'sympy' in sys.modules)"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    output = subprocess.check_output([sys.executable, "-c", script], text=True, env=environment)
    assert output.split() == [canonical(term(text)).digest.hex(), "False"]


@given(expressions(3, is_vector=True), texts)
def test_symmetry_by_construction_is_seen(vector, scalar):
    for body in ("dot(v, swap(v))", "w * swap(w) * rbf(1)", "0.1 * w + laplace(1) + swap(w) * 0.1"):
        whole = term(f"let v = {vector[0]}\nlet w = {scalar}\n{body}")
        assert provably_symmetric(whole)
        assert provably_symmetric(Binder(Columns(WIDTH)).bind(whole))


@given(expressions(3))
def test_what_is_called_symmetric_is(case):
    text, function = case
    matrix = numpy_gram(function, rows(6), rows(6))
    assert np.allclose(matrix, matrix.T) or not provably_symmetric(term(text))
