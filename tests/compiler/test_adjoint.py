"""The reverse pass, against central differences of the compiled kernel."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy import sparse
from strategies import rows, texts

import kdsl
from kdsl.compiler.adjoint import Differentiable
from kdsl.compiler.workspace import Workspace
from kdsl.language.expansion import expand
from kdsl.table.reading import as_table

PARAMS = "param a = 0.7\nparam g = 0.3\nparam w = [1, 0.5, 2]\n"
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"u": RNG.normal(size=150), "v": RNG.uniform(1, 2, 150), "town": RNG.integers(70, size=150)}
)
TABLE = TABLE.assign(gappy=TABLE.u.mask(TABLE.v > 1.8), town=TABLE.town.astype("category"))


def compare(text, data, tolerance=1e-5):
    kernel, table = kdsl.compile(text).fitted(data), as_table(data)
    program, weights = kernel.program, np.random.default_rng(1).normal(size=(2, len(table), len(table)))
    weights += weights.swapaxes(1, 2)
    found = Differentiable(expand(program), Workspace(table, table.layout.names))
    np.testing.assert_allclose(found.gram(program.values), kernel(data), rtol=1e-9, atol=1e-9)
    expected = [
        np.subtract(
            *(kdsl.compile(program.with_values({name: value + step}))(data) for step in (1e-6, -1e-6))
        )
        for name, value in program.values.items()
    ]
    expected = np.einsum("pab,gab->gp", expected, weights) / 2e-6
    np.testing.assert_allclose(found.gradients(weights), expected, atol=tolerance * (1 + abs(expected).max()))


@pytest.mark.parametrize(
    "body",
    [
        *(
            f'a * {name} on (w * standard(x["gappy", "v", "town"]))'
            for name in ("rbf(g)", "laplace(g)", "matern(0.5, g)", "matern(2.5, g)", "rq(a, g)", "poly(3, g)")
        ),
        *(
            f"{name} on (w * [x.u, x.v, x.u * x.v])"
            for name in ("additive(g)", "anova(2, g)", "cosine()", "tanimoto()")
        ),
        "periodic(a, g) on x.u * linear(g, a) on x.v + spectral(a, g) on x[0, 1]",
        "gated(step(x.u, a, g), rbf(g) on x.v, equal() on x.town)",
        "gibbs(g + a * x.v) on x[0, 1] + chi2(g) on (x.v^a)",
        "rbf(1) on [standard(x.u + a * x.v), interp(a * x.v, [0, 1, 2], [0, 3, 1]), prod(w + x.u)]",
        "normalize(linear(1, g) on x.u)",
    ],
)
def test_the_gradient_of_named_kernels_and_maps(body):
    compare(PARAMS + body, TABLE)


@given(
    texts.filter(
        lambda text: not any(kink in text for kink in ("where", "min(", "max(", "interp", "abs", "cos"))
    )
)
def test_the_gradient_of_any_symmetric_program(text):
    try:
        compare(
            f"param w = [1, 0.5, 0.8, 0.3]\nparam s = 0.1\n(({text}) + swap({text})) on (w * x + s)",
            rows(9),
            1e-4,
        )
    except kdsl.KdslError:
        return  # Not finite.


def test_sparse_rows():
    X = sparse.random_array((70, 3000), density=0.05, rng=0).tocsr()
    compare(PARAMS + "a * rbf(g) on unit(x) + tanimoto() + laplace(g) on (w * x[5, 70, 2999])", X)
