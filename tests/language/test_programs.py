import re

import numpy as np
import pytest
from hypothesis import given
from strategies import WIDTH, expressions, numpy_gram, rows

import kdsl
from kdsl.language.binding import Binder
from kdsl.language.evaluation import reference_gram
from kdsl.language.expansion import expand
from kdsl.language.program import Program
from kdsl.language.programs import as_program, combine
from kdsl.language.quoting import as_syntax
from kdsl.language.tables import Columns


def meaning(text):
    return expand(kdsl.parse(text))


@given(expressions())
def test_terms_mean_what_numpy_computes(pair):
    text, function = pair
    term = Binder(Columns(WIDTH)).bind(meaning(text))
    expected = numpy_gram(function, rows(3), rows(2, 1))
    np.testing.assert_allclose(reference_gram(term, rows(3), rows(2, 1)), expected, rtol=1e-9, atol=1e-11)


@given(expressions())
def test_a_quoted_term_expands_to_itself(pair):
    term = meaning(pair[0])
    assert expand(Program(as_syntax(term))) is term


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("rbf(0.5)", "exp(-0.5 * sum((x - z)^2))"),
        ("poly(2, coef0=3)", "(1 * dot(x, z) + 3)**2"),
        ("-2^2 + 2^3^2 + x[0]", "508 + x[0]"),
        ("\ufeff# note\r\n\r\nrbf(1) +  # more\r\n  rbf(\r\n2)\r\n", "rbf(1) + rbf(2)"),
        ("let a = x[0]\nswap(a)", "z[0]"),
        ("let a = dot(x, z)\na on (2 * x)", "dot(2 * x, 2 * z)"),
        ("def f(k) = k on sin(x)\nf(dot(x, z))", "dot(sin(x), sin(z))"),
        ("dot(x, z) on sin(x) on cos(x)", "dot(sin(cos(x)), sin(cos(z)))"),
        ("2 * dot(x, z) on x[0] * 3", "2 * dot([x[0]], [z[0]]) * 3"),
        ("let gamma = 5\nrbf()", "rbf(1)"),
        ("def dot(a, b) = 0\nlinear()", "linear()"),
        ("def f(x) = x^2\nf(z[0])", "z[0]^2"),
        ("def f() = pi\nlet pi = 3\nf() * x[0]", "3.141592653589793 * x[0]"),
    ],
)
def test_meaning(text, same):
    assert meaning(text) is meaning(same)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rfb(1)", "line 1, column 1: unknown name `rfb`; did you mean `rbf`?\n  rfb(1)\n  ^^^"),
        ("let a = 1\na * dot(x, y)", "line 2, column 12: unknown name `y`; the two rows are `x` and `z`"),
        ("def f() = rfb(1)\n1", "unknown name `rfb`"),
        ("rbf(1) on x[0] / 10", "reads two ways"),
        ("2 * rbf(1) on x^2", "reads two ways"),
        ("rbf(1) on (x - z)", "must not mention `z`"),
        ("rbf(1) on [1, 2]", "must mention `x`"),
        ("2 x", "to multiply, write `*`"),
        ("rbf(1", "never closed"),
        ("rbf(1) +", "a value is missing after `+`"),
        ("rbf(1)\n+ 2", "end the line above with the operator"),
        ("x * z", "this is a vector"),
        ("rbf", "call it"),
        ("rbf(gama=1)", "did you mean `gamma`?"),
        ("poly()", "needs a value for `degree`"),
        ("exp(1, 2)", "takes 1 argument"),
        ("matern(2)", "`matern` requires"),
        ("1e999", "too large"),
        ("# nothing", "this text has none"),
        ("param g = 5 in [0, 1]\nrbf(g)", "outside its range"),
        ("let a = 1\nlet a = 2\na", "is taken"),
        ("def f(a) = f(a)\nf(1)", "do not recurse"),
        ("interp(x[0], [1, 1], [0, 1])", "must increase"),
        ("columns a, a\n1", "named twice"),
        ("columns age, sex\nx.aeg", "did you mean `age`?"),
        ("columns a, b\nx[2]", "out of range"),
        ("columns a, b\nsum(x[0:3])", "out of range"),
        ("columns a, b\nsum(x - [1, 2, 3])", "2 and 3 elements do not match"),
        ("columns a, b\n(x.a * z.a) on (2 * x)", "lost in the map"),
    ],
)
def test_errors_name_the_cause(text, message):
    with pytest.raises(kdsl.KdslError, match=re.escape(message)):
        kdsl.parse(text)


def test_a_name_follows_its_column_through_a_selection():
    term = Binder(Columns(3, ("a", "b", "c"))).bind(meaning("(x.c * z.a) on x[2, 0]"))
    assert reference_gram(term, np.array([[2.0, 3, 5]]), np.array([[7.0, 11, 13]])) == 35


def doubling(first, step, last):
    return "\n".join([first, *(step.format(i + 1, i) for i in range(60)), last])


@pytest.mark.parametrize(
    "text",
    [
        "(" * 5000 + "1" + ")" * 5000,
        "-" * 500 + "x[0]",
        "x[0]" + "^x[0]" * 500,
        "x[0]" + " + x[0]" * 6000,
        "1" * 2_000_000,
        doubling("def f0(a) = a", "def f{0}(a) = f{1}(a + 1) + f{1}(a * 2)", "f30(x[0])"),
        doubling("def f0(a) = sin(a)", "def f{0}(a) = f{1}(f{1}(a))", "f60(x[0])"),
        doubling("let v0 = [1, 2]", "let v{0} = [v{1}, v{1}]", "sum(v60)"),
        doubling("columns a\nlet v0 = x", "let v{0} = [v{1}, v{1}]", "sum(v60)"),
        doubling("let k0 = rbf(1)", "let k{0} = k{1} on sin(x) + k{1} on cos(x)", "k60"),
    ],
    ids=lambda text: text[:12],
)
def test_unbounded_input_is_refused(text):
    with pytest.raises(kdsl.KdslError, match=r"more than|the limit"):
        kdsl.parse(text)


def test_a_long_sum_is_not_deep_nesting():
    program = kdsl.parse(" + ".join(f"x[{i}] * z[{i}]" for i in range(1500)))
    X = rows(2, width=1500)
    assert kdsl.parse(str(program)) == program
    np.testing.assert_allclose(reference_gram(Binder(Columns(1500)).bind(expand(program)), X, X), X @ X.T)


def test_combining_keeps_both_sides_names_apart():
    left, right = (
        kdsl.parse("param g = 1\ndef linear() = 7\nrbf(g) + linear()"),
        kdsl.parse("param g = 2\nlinear(g)"),
    )
    both = combine("*", left, right)
    assert expand(both) is meaning("param g = 1\nparam g_2 = 2\n(rbf(g) + 7) * linear(g_2)")


def test_a_file_error_names_the_file(tmp_path):
    (tmp_path / "a.kernel").write_text("rfb(1)")
    with pytest.raises(kdsl.KdslError, match=r"a\.kernel: line 1"):
        as_program(tmp_path / "a.kernel")
    with pytest.raises(kdsl.KdslError, match="cannot read"):
        as_program(tmp_path / "missing.kernel")
