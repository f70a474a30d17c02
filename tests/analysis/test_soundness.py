"""Nothing that is called proved has a negative eigenvalue. The programs lie on both sides of every rule."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import WIDTH, texts

from kdsl.analysis.conditions import conditional_proof
from kdsl.analysis.refutation import Search
from kdsl.analysis.rewriting import expanded
from kdsl.language.binding import Binder
from kdsl.language.evaluation import reference_gram
from kdsl.language.expansion import expand
from kdsl.language.programs import parse
from kdsl.language.tables import Columns
from kdsl.language.terms import X as ALL_COLUMNS
from kdsl.language.terms import with_values

PARAMS = "param g = 1 in [0.2, 2]\nparam h = 0.5 in [-1, 1.5]\n"
# K is a kernel, D a distance, F a function of x, M a map, C a weight and P an exponent: or nearly so.
GRAMMAR = {
    "C": ["1", "0.5", "2", "0.3", "3", "0", "-0.5", "-1", "g", "h", "(1 - h)", "h^2", "(1 / 3)"],
    "P": ["2", "1", "0.5", "3", "1.5", "2.2", "-1", "-0.5", "-2", "0", "g", "h", "(-g)", "(g / 2)"],
    "F": [
        "x[0]",
        "x[1]^2",
        "(1 - x[0])",
        "abs(x[2])",
        "exp(x[1])",
        "(x[0] > 0)",
        "norm(x)",
        "(C + F)",
        "tanh(F)",
    ],
    "M": [
        "abs(x)",
        "(x - 1)",
        "(C * x)",
        "[x[1:], F]",
        "(x * [1, -2, 0, 3])",
        "(x > 0)",
        "nonnegative(x)",
        "(x^2)",
    ],
    "D": [
        *("sqdist(x, z)", "dist(x, z)", "l1dist(x, z)", "abs(x[0] - z[0])", "(x[0] - z[0])", "(x[0] + z[0])"),
        *(
            "sum(abs(x - z)^P)",
            "sum(C * (x - z)^2)",
            "sum([1, -1, 1, 1] * (x - z)^2)",
            "sum(x != z)",
            "(F - swap(F))",
        ),
        *("sum((x - z)^2 / (x + z))", "sum(where(x + z == 0, C, (x - z)^2 / (x + z)))", "sum(sin(x - z)^P)"),
        *("sum(where(x + z > 0, (x - z)^P / (x + z + C), 0))", "(dot(x, x) + dot(z, z) - C * dot(x, z))"),
        *("sum(max(x, z))", "sum(min(x, z))", "(D + D)", "(D + C)", "(D - D)", "(C * D)", "(D * D)", "(D)^P"),
        *(
            "log1p(D)",
            "log(D)",
            "sqrt(D)",
            "sin(D)^2",
            "abs(D)",
            "max(D, C)",
            "min(D, C)",
            "(C - K)",
            "acos(K)",
        ),
        *(
            "(D on M)",
            "(D / (C + D))",
            "where(x[0] == z[0], C, C)",
            "where(h > 0, D, D)",
            "(D + F + swap(F))",
        ),
    ],
    "K": [
        *(
            "dot(x, z)",
            "rbf(C)",
            "laplace(C)",
            "cosine()",
            "poly(P, C, C)",
            "sum(min(x, z))",
            "tanimoto()",
            "equal()",
        ),
        *(
            "matern(1.5, C)",
            "matern(2.5)",
            "rq(C)",
            "chi2(C)",
            "anova(2, C)",
            "arccos(1)",
            "arccos(0)",
            "gibbs(F)",
        ),
        *(
            "powexp(C, P, P)",
            "pearson(C, C)",
            "spectral(C, C)",
            "prod(x == z)",
            "prod(x - z)",
            "C",
            "(x[0] < z[0])",
        ),
        *(
            "exp(-D)",
            "exp(-D)",
            "exp(C * D)",
            "(C + D)^P",
            "(1 + D)^-1",
            "cos(D)",
            "(D == 0)",
            "(D < C)",
            "(C)^D",
        ),
        *(
            "shape(D, 1, 0)",
            "shape(D, C, C)",
            "shape(D, 1, C)",
            "(shape(D, 1, 1 / 3) * K)",
            "varying(F, P, D)",
        ),
        *(
            "varying(abs(F), 2, D)",
            "arc(K, C)",
            "ratio(C, C)",
            "(K + K)",
            "(K - K)",
            "(K * K)",
            "(K / K)",
            "(C * K)",
        ),
        *(
            "(K + C)",
            "(K)^P",
            "exp(K)",
            "tanh(K)",
            "abs(K)",
            "sqrt(K)",
            "log1p(K)",
            "normalize(K)",
            "(K on M)",
        ),
        *("weighted(F, K, 1)", "weighted(F, K, C)", "(F * K * swap(F))", "min(F, swap(F))", "min(K, C)"),
        *("max(-1, min(1, K))", "where(x[0] == z[0], K, C)", "where(D == 0, C, K / D)", "where(K, K, 0)"),
        *("(K * K + C * K)", "sum([K, K])", "esym([K, K, K], 2)", "(C - acos(K))", "require(x[0] > 0, K)"),
    ],
}
DEFINITIONS = """
def shape(r, a, b) = (1 + a * r + b * r^2) * exp(-r)
def varying(l, p, d) = (2 * l * swap(l) / (l^2 + swap(l)^2))^p * exp(-d / (l^2 + swap(l)^2))
def arc(k, c) = sin(acos(k)) + c * (pi - acos(k)) * k
def ratio(a, b) = where(dot(x, x) + dot(z, z) == 0, a, dot(x, z) / (dot(x, x) + dot(z, z) - b * dot(x, z)))
def weighted(w, k, c) = w * k * swap(c * w)
"""


def drawn(choose, letter="K", depth=3):
    forms = [form for form in GRAMMAR[letter] if depth > 0 or not set(form) & {"K", "D", letter}]
    return "".join(drawn(choose, part, depth - 1) if part in GRAMMAR else part for part in choose(forms))


def assert_sound(text):
    """Whether it was proved."""
    program = parse(PARAMS + DEFINITIONS + text)
    term = expand(program)
    params = program.values, program.ranges
    proof = conditional_proof(term, *params) or conditional_proof(expanded(term), *params)
    if not proof:
        return False
    random = np.random.default_rng(0)
    for g, h, scale in [(0.2, -1, 0.3), (2, 1.5, 1), (0.7, 0.4, 0.1), (1.3, -0.3, 2), (2, 1, 0.5)]:
        points = scale * np.vstack([random.normal(size=(24, WIDTH)), random.integers(0, 2, size=(12, WIDTH))])
        for columns in proof.nonnegative:
            at = slice(None) if columns is ALL_COLUMNS else Binder(Columns(WIDTH)).bind(columns).value
            points[:, at] = np.abs(points[:, at])
        gram = reference_gram(
            Binder(Columns(WIDTH)).bind(with_values(term, {"g": g, "h": h})), points, points
        )
        kept = np.isfinite(gram.diagonal())
        gram = gram[np.ix_(kept, kept)]
        if gram.size and np.isfinite(gram).all():
            gram = gram / max(1, np.abs(gram).max())
            assert np.allclose(gram, gram.T, atol=1e-6), text
            assert np.linalg.eigvalsh(gram)[0] > -1e-5, text
    if not proof.nonnegative:
        found = Search(term, [Columns(WIDTH)], [{"g": 2, "h": -1}]).counterexample(is_symmetric=False)
        assert found is None, text
    return True


@settings(max_examples=150)
@given(st.data())
def test_no_near_miss_is_proved(data):
    assert_sound(drawn(lambda forms: data.draw(st.sampled_from(forms))))


@given(texts)
def test_no_random_program_is_wrongly_proved(text):
    assert_sound(f"({text}) * swap({text})")


def test_the_programs_fall_on_both_sides():
    random = np.random.default_rng(0)
    proved = [assert_sound(drawn(random.choice)) for _ in range(100)]
    assert 20 < sum(proved) < 80
