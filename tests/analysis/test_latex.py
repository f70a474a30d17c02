import json
import re
import shutil
import subprocess
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.mathtext import MathTextParser
from strategies import rows, texts

import kdsl
from kdsl.analysis.latex import latex, latex_lines
from kdsl.analysis.latex.equations import Symbol, X, Z, equation
from kdsl.language.binding import Binder
from kdsl.language.evaluation import evaluate
from kdsl.language.expansion import expand
from kdsl.language.forms import FORMS
from kdsl.language.prelude import catalogue
from kdsl.language.program import Program
from kdsl.language.syntax import Def, Name, call
from kdsl.language.tables import Columns
from kdsl.language.terms import X as LEFT
from kdsl.language.terms import Z as RIGHT
from kdsl.language.terms import with_values

NEEDED = {
    "poly": 3,
    "matern": 2.5,
    "rq": 2,
    "periodic": 3,
    "spectral": 0.2,
    "anova": 2,
    "gibbs": "1 + x[0]^2",
}
PRELUDE = [f"{entry.name}({NEEDED.get(entry.name, '')})" for entry in catalogue()]
DECLARING = [
    "param gamma = 0.5\nparam w = [1, 2, 3, 4]\nlet u = x / w\nrbf(gamma) on u * rbf(2) on (w * u)",
    "def bump(width=2) = exp(-sqdist(x, z) / width^2)\nbump() on x[0:2] + bump(width=x[0] * z[0])",
    "def both(f) = f * swap(f)\ndef twice(f) = 2 * both(f)\ntwice(x[0] + 1) + twice(3)",
    "def part(s) = matern(1.5, s) on (s * x)\npart(2) + part(1 + x[0]^2)",
    "param a = 2\ndef f(x, a, z=a) = x * a + z * linear()\nf(z[0], 3) + dot(x, z)",
    "let early = rbf(2)\ndef rbf(k) = k * pi\nlet pi = 3\nlet k = x[0]\nearly + rbf(k) + pi",
    "let a = x\nlet a1 = a[1]\nlet b_1 = z[0]\nlet b1 = z[1]\na1 * b_1 * b1",
    "let α = 1\nlet alpha = 2\nα / alpha",
    "gated(step(x[0], 1), normalize(poly(2)), sigmoid(2, -1)) + matern(0.5) + arccos(0) + arccos(2)",
    "param nu = 1.5\nmatern(nu) * linear() on project(x, [1, 2, 3, 4], 2)",
]
TABLES = [
    *(f"rbf(0.5) on (weights * {name}(x))" for name in ("standard", "logscale", "rank", "filled", "codes")),
    'linear() on [onehot(x.a), x.c == ["AA", ""], missing(x.a), x.t > date("2024-01-31")]',
]
ODD = [
    *(
        "a&b",
        "%#_{}$",
        "\\input{f}",
        "^^5cend",
        "~^",
        "'",
        "''",
        '"',
        "`",
        "\\",
        "}",
        "<b>",
        "@",
        "a]",
        "$a$",
    ),
    *(
        "größe",
        "grosse",
        "é",
        "e\u0301",
        "č",
        "ą",
        "²",
        "Жук",
        "жук",
        "α",
        "Ω",
        "年",
        "月",
        "😀",
        "“a”",
        "⟨0041⟩",
    ),
    *(
        "a\nb",
        "a\tb",
        "a b",
        "a  b",
        " ",
        "\0",
        "\x7f",
        "\u202e",
        "0",
        "0:1",
        "a,b",
        "x" * 99,
        "x" * 98 + "y",
    ),
]
HUGE = [
    "exp(1 / sqrt(2 + " * 20 + "x[0]" + "))" * 20,
    "x[0] * (x[1] * " * 30 + "x[0]" + ")" * 30,
    " + ".join(["x[0] * z[1]"] * 1000),
    " / ".join(["x[0]"] * 1000),
    " + ".join(f"rbf(1) on (x / {at})" for at in range(1, 500)),
    "let a0 = x[0]\n" + "".join(f"let a{at + 1} = a{at}\n" for at in range(2000)) + "a2000",
    "def f0(a) = swap(a)\n"
    + "".join(f"def f{at + 1}(a) = f{at}(a) + f{at}(a)\n" for at in range(30))
    + "f30(x[0])",
    f"param w = {list(range(2000))}\nrbf() on (w * x)",
]


def naming(name):
    text = json.dumps(name)
    return f"(x[{text}] == {text}) * z[{text}]^2"


def fitted(width):
    frame = pd.DataFrame(rows(9, width=width), columns=[f"c_{at}" for at in range(width)])
    program = kdsl.compile("rbf() on (weights * standard(x)) + rbf() on (weights2 * x)").fitted(frame).program
    return program.with_values({f"weights[{at}]": at for at in range(width)})


EXAMPLES = [*PRELUDE, *DECLARING, *TABLES, *map(naming, ODD), "let Жук_ö = x[0]\nЖук_ö", *HUGE]

# A function, a named or single letter with any decoration, or a piece of notation.
LETTER = r"(?:\\mathit\{[^{}]*\}|\{\\[a-z]+\}|[A-Za-z])"
SYMBOL = re.compile(
    rf"\\mathrm\{{\w+\}}(?=\(|\\left\()|\\mathbf|\{{(?![xz]_){LETTER}(?:_\{{\d+\}}|\^\{{\(\d+\)\}}|')\}}|{LETTER}|\\[A-Za-z]+"
)
NOTATION = re.compile(r"v_|x, z|\[a, b\]")
COMMON = {
    *(
        "\\" + name
        for name in re.findall(r"\w+", "left right rangle frac sqrt cdot times leq geq neq ldots mathrm")
    ),
    *("\\" + name for name in re.findall(r"\w+", "exp log sin cos arccos tanh min max")),
    r"{\pi}",
}


def symbols(text):
    without_text = re.sub(r"\\mathrm\{(?:\\.|[^{}]|\{[^{}]*\})*\}(?!\(|\\left\()", "", text)
    return set(SYMBOL.findall(without_text)) - COMMON


def undefined(lines):
    """A line defines the first symbol in it, and binds the others before its `=` or colon."""
    parts = [re.split(r" = |\{:\}\\ ", line, maxsplit=1) for line in lines]
    heads = [[name for name in SYMBOL.findall(head) if name not in COMMON] for head, _ in parts]
    first = (head[0] for head, line in zip(heads, lines, strict=True) if head and not NOTATION.match(line))
    defined = set(first)
    return set().union(
        *(symbols(body) - defined - set(head) for head, (_, body) in zip(heads, parts, strict=True))
    )


@cache
def draw(line):
    assert MathTextParser("path").parse(f"${line}$").width > 0


def stands_alone(source):
    lines = latex_lines(source)
    assert lines[0].startswith("k(x, z) = ") and not undefined(lines)
    for line in lines:
        draw(line)


def values(program):
    term = Binder(Columns(4)).bind(with_values(expand(program), program.values))
    return evaluate([term], {LEFT: np.abs(rows(6)), RIGHT: np.abs(rows(6, 1))})[term]


def read_back(program):
    """Its equations as a program, in which each is a `def` that sees only its arguments."""
    names, definitions = {X.definition: "x", Z.definition: "z"}, []

    def plain(node):
        if not isinstance(node, Symbol):
            return node
        if (item := node.definition) not in names:
            names[item] = f"s{len(names)}"
            if item.value:
                assert {part for part in item.value.walk() if part in (X, Z)} <= set(item.variables)
                parameters = tuple((plain(variable).name, None) for variable in item.variables)
                definitions.append(Def(names[item], parameters, item.value.rewritten(plain)))
        return call(names[item], *node.args) if item.value else Name(names[item])

    body = equation(program).rewritten(plain)
    return kdsl.parse(str(Program(body, tuple(definitions))))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "rbf(0.5) on standard(x)",
            [r"\exp(-0.5 \cdot \Vert u(x) - u(z)\Vert ^{2})", r"u(x) = \mathrm{standard}(x)"],
        ),
        (
            "param gamma = 2\nlaplace(gamma)",
            [r"\exp(-{\gamma} \cdot \Vert x - z\Vert _{1})", r"{\gamma} = 2"],
        ),
        ("poly(3)", [r"(\langle x, z\rangle  + 1)^{3}"]),
        (
            "matern(1.5)",
            [r"(1 + r(x, z)) \cdot \exp(-r(x, z))", r"r(x, z) = \sqrt{3} \cdot \Vert x - z\Vert "],
        ),
        ("x[0] - (z[0] - 1e-7)", [r"x_{0} - (z_{0} - 1 \times 10^{-7})"]),
        ("(-x[0])^2 * -2", [r"(-x_{0})^{2} \cdot (-2)"]),
        ("let u = x / 2\nu[0] * swap(u)[1]", [r"u(x)_{0} \cdot u(z)_{1}", r"u(x) = \frac{x}{2}"]),
        ('x.c == "AA"', [r"\mathbf{1}[x_{\mathrm{c}} = \mathrm{“AA”}]"]),
        ("x[0] == 12345678", [r"\mathbf{1}[x_{0} = 12345678]"]),
    ],
)
def test_it_reads_as_mathematics(text, expected):
    assert latex_lines(text)[: len(expected)] == ["k(x, z) = " + expected[0], *expected[1:]]


@pytest.mark.parametrize("text", EXAMPLES, ids=lambda text: ascii(text[:30]))
def test_every_symbol_is_defined_and_mathtext_draws_it(text):
    stands_alone(text)


@pytest.mark.parametrize("text", [*DECLARING[:2], *TABLES[::5], "anova(2) + cosine() + gibbs(1 + x[0]^2)"])
def test_a_missing_definition_is_noticed(text):
    lines = latex_lines(text)
    noticed = [line for line in lines[1:] if undefined([other for other in lines if other != line])]
    unnoticed = set(lines[1:]) - set(noticed)
    assert noticed and all(
        re.match(r"v_|x, z|\[a, b\]|\\Vert|\\mathrm\{(gaps|“”)", line) for line in unnoticed
    )


@pytest.mark.parametrize("name", sorted(FORMS))
def test_every_built_in_function_is_defined(name):
    special = {"date": '"2024-01-31"', "interp": "x, [0, 1], [0, 1]", "esym": "x, 2", "normalize": "rbf()"}
    stands_alone(f"sum({name}({special.get(name, ', '.join('x' * FORMS[name][0][0]))}))")


@pytest.mark.parametrize("text", PRELUDE + DECLARING)
def test_the_equations_have_the_values_of_the_kernel(text):
    np.testing.assert_allclose(values(read_back(kdsl.parse(text))), values(kdsl.parse(text)))


@settings(max_examples=30)
@given(texts)
def test_random_programs(text):
    stands_alone(text)
    np.testing.assert_allclose(values(read_back(kdsl.parse(text))), values(kdsl.parse(text)), atol=1e-12)


def test_different_things_have_different_symbols():
    for text in DECLARING:
        heads = [line.split(" = ")[0] for line in latex_lines(text)]
        assert len(set(heads)) == len(heads)
    for typeset in (latex, lambda text: latex_lines(text)[0]):
        assert len({typeset(naming(name)) for name in ODD}) == len(ODD)
    for one, other in [('x["0"]', "x[0]"), ('x["a,b"]', 'x["a", "b"]'), ('x["0:1"]', "x[0:1]")]:
        assert latex_lines(f"sum({one})")[0] != latex_lines(f"sum({other})")[0]


def test_weights_are_the_largest_by_name_and_tables_stay_out():
    stands_alone(program := fitted(300))
    weights = next(line for line in latex_lines(program) if line.startswith("w{:}"))
    assert re.findall(r"c\\_(\d+)\}\} = \1", weights) == ["299", "298", "297", "296", "295"]
    assert weights.endswith(r"\cdots ") and len(latex(program)) < 3000
    few = replace(program.weights[0], value=(2.0,), columns=("c_1",))
    assert r"others\ 0" in latex(replace(program, declarations=(few, *program.declarations[1:])))


@pytest.mark.parametrize("text", HUGE, ids=range(len(HUGE)))
def test_deep_and_long_programs_are_cut_short(text):
    assert len(latex(text)) < 10_000 and r"\cdots" in latex(text)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_pdflatex_takes_it_without_a_package(tmp_path):
    letters = "".join(map(chr, range(0x500)))
    sources = [*EXAMPLES, fitted(9), *(naming(letters[at : at + 40]) for at in range(0, len(letters), 40))]

    @settings(max_examples=50)
    @given(texts, st.text(min_size=1))
    def collect(text, name):
        sources.extend([text, naming(name)])

    collect()
    body = "\n\n".join(rf"${text}$ \[{text}\]" for text in map(latex, sources))
    assert not any(markup in body for markup in (r"\input", "^^", "<b", '"'))
    (tmp_path / "all.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}", encoding="utf-8"
    )
    command = ["pdflatex", "-interaction=batchmode", "-halt-on-error", "-no-shell-escape", "all.tex"]
    status = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).returncode
    log = (tmp_path / "all.log").read_text(encoding="latin-1")
    assert status == 0, log[-2000:]
    assert "Missing character" not in log and "invalid in math mode" not in log
