import os
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from strategies import expressions, numpy_gram, rows

import kdsl
from kdsl.compiler import engine, tiles
from kdsl.compiler.engine import Engine
from kdsl.compiler.internals import target_has
from kdsl.compiler.workspace import Workspace
from kdsl.language.expansion import expand

MIX = "rbf(0.3) * poly(2, 0.5) + tanh(0.1 * dot(x, z))"


def mix(X, Z):
    return rbf_kernel(X, Z, gamma=0.3) * (0.5 * X @ Z.T + 1) ** 2 + np.tanh(0.1 * X @ Z.T)


def assert_close(actual, expected, rtol=1e-9):
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=rtol / 100 * np.abs(expected).max(initial=1))


def fused(kernel, X, Z):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "FUSE_AFTER", 0)
        return kernel(X, Z)


@settings(max_examples=300)
@given(expressions())
def test_random_programs_match_numpy(pair):
    text, function = pair
    kernel, X, Z = kdsl.compile(text), rows(9), rows(35, 1)
    assert_close(kernel(X, Z), numpy_gram(function, X, Z))
    assert_close(kernel(Z), numpy_gram(function, Z, Z))
    assert_close(Workspace(Z).gram(expand(kernel.program)), numpy_gram(function, Z, Z))


@settings(max_examples=25)
@given(expressions(depth=4).filter(lambda pair: len(pair[0]) > 40))
def test_fused_code_equals_the_interpreter(pair):
    kernel, X, Z = kdsl.compile(pair[0]), rows(9), rows(35, 1)
    interpreted = Engine(kernel.bind(X).plan, {}, symmetric=False, fuse=False)
    np.testing.assert_array_equal(fused(kernel, X, Z), interpreted.gram(*map(interpreted.prepare, (X, Z))))


@pytest.mark.parametrize(
    ("n", "m", "width"), [(0, 3, 2), (3, 0, 2), (1, 1, 1), (33, 65, 3), (703, 531, 4), (260, 300, 400)]
)
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-9), (np.float32, 1e-3)])
def test_every_shape(n, m, width, dtype, rtol):
    X, Z = ((rows(count, count, width) / width**0.5).astype(dtype) for count in (n, m))
    kernel, v = kdsl.compile(MIX), rows(m, 2, 3)
    cross = mix(X.astype(float), Z.astype(float)) if n * m else np.zeros((n, m))
    own = mix(X.astype(float), X.astype(float)) if n else np.zeros((0, 0))
    assert kernel(X, Z).dtype == dtype
    assert_close(kernel(X, Z), cross, rtol)
    assert_close(kernel(X), own, rtol)
    assert_close(kernel.diag(X), own.diagonal(), rtol)
    assert_close(kernel.matvec(X, Z, v), cross @ v, rtol)
    assert_close(kernel.matvec(X, Z, v[:, 0]), cross @ v[:, 0], rtol)


def test_a_proved_symmetric_kernel_is_mirrored_and_another_is_not():
    X, text = rows(300), "sin(x[0]) * rbf(1) * sin(z[0])"
    gram, computed = kdsl.compile(text)(X, X), kdsl.compile(text)(X, X.copy())
    assert (gram == gram.T).all() and not (computed == computed.T).all()
    assert_close(kdsl.compile("x[0] - z[1]")(X), X[:, :1] - X[:, 1])


def test_small_inputs_and_new_constants_compile_nothing():
    kdsl.compile("x[0]")(rows(2))
    before = tiles.tile_function.cache_info().misses
    for _ in range(100):
        kdsl.compile("cos(poly(2, 0.5))")(rows(200))
    assert tiles.tile_function.cache_info().misses == before
    for text in ("cos(poly(2, 0.5))", "cos(poly(3, 1))", "cos(poly(1.5, 1e-3, 7))"):
        kdsl.compile(text)(rows(2000, width=len(text)))
    assert tiles.tile_function.cache_info().misses == before + 1


def test_exp_and_tanh_are_vector_instructions(monkeypatch, tmp_path):
    monkeypatch.setenv("KDSL_CACHE_DIR", str(tmp_path))
    shape = kdsl.compile(MIX).bind(rows(1)).plan.shape()
    assembly = tiles.tile_function.__wrapped__(shape, np.dtype(float))._library.get_asm_str()
    assert re.search("zmm" if target_has("avx512f") else r"ymm|mulpd|\.2d", assembly)
    assert os.environ.get("NUMBA_CPU_NAME") != "generic" or "vfmadd" not in assembly
    assert not re.search(r"\b_?(exp|tanh|pow|log)\b", assembly)


SPECIAL = [
    0,
    1,
    -1,
    0.5,
    -0.5,
    2,
    3,
    -3,
    1e-310,
    1e-300,
    1e-17,
    709.7,
    709.8,
    -708,
    -744,
    -746,
    1e7,
    1e22,
    1e300,
]


def computed(formula, a, b):
    """A formula in both rows, which vector code computes, with what is not finite kept."""
    bound = kdsl.compile(formula).bind(np.zeros((1, 2)))
    out = np.empty((1, len(a), len(b)), a.dtype)
    left, right = (bound.mapped(np.column_stack([v, np.ones_like(v)]), a.dtype) for v in (a, b))
    bound.fill(out, left, right)
    return out[0]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", ["exp", "log", "log1p", "tanh", "sin", "cos", "acos", "sqrt"])
def test_functions_are_accurate_and_keep_special_values(name, dtype):
    rng = np.random.default_rng(0)
    spread = np.concatenate([rng.uniform(-1, 1, 2000) * scale for scale in (1e-6, 1, 5, 80, 700, 1e6)])
    with np.errstate(all="ignore"):
        values = np.concatenate([spread, SPECIAL, np.negative(SPECIAL), [np.inf, -np.inf, np.nan]]).astype(
            dtype
        )
        expected = getattr(np, name)(values.astype(float)).astype(dtype)
    actual = computed(f"{name}(x[1] * z[0])", np.ones(1, dtype), values)[0]
    np.testing.assert_allclose(
        actual, expected, rtol=6 * np.finfo(dtype).eps, atol=np.finfo(dtype).smallest_subnormal
    )


@pytest.mark.parametrize(
    ("formula", "function"),
    [("x[0]^z[0]", np.power), ("min(x[0], z[0])", np.minimum), ("max(x[0], z[0])", np.maximum)],
)
def test_two_argument_functions_keep_special_values(formula, function):
    values = np.array([*SPECIAL, 1.5, -2, 100, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        expected = function(values[:, None], values)
    one_exponent_a_tile = np.hstack([computed(formula, values, value[None]) for value in values])
    for actual in (computed(formula, values, values), one_exponent_a_tile):
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-320)


def test_large_offsets_do_not_cancel():
    X, Z = rows(100, width=30), rows(100, 1, 30)
    X[7, 0], Z[9] = 1e8, X[7]
    Z[9, 0] = 1e8 + 1
    for convert in (
        np.asarray,
        lambda M: sparse.hstack([sparse.csr_array(M), sparse.csr_array((100, 5000))]),
    ):
        assert kdsl.compile("rbf(1)")(convert(X), convert(Z))[7, 9] == pytest.approx(np.exp(-1), rel=1e-14)


@pytest.mark.parametrize("run", [kdsl.Kernel.__call__, fused])
def test_a_distance_taken_from_a_shared_inner_product_does_not_cancel(run):
    X, Z = rows(50, width=80), rows(70, 1, 80)
    X[7, 0], Z[3] = 1e8, X[4]
    Z[9] = X[7] + (np.arange(80) == 0)
    gram = run(kdsl.compile("sqdist(x, z) + 0 * dot(x, z)"), X, Z)
    assert gram[4, 3] == 0 and gram[7, 9] == 1
    np.testing.assert_allclose(gram, ((X[:, None] - Z) ** 2).sum(axis=2), rtol=1e-14)


def test_duplicate_rows_are_exactly_alike():
    X = np.repeat(rows(3) * 1e3, 2, axis=0)
    X[5] += 1e-9
    gram, gradient = kdsl.compile("param l = 2\nparam w = 3\nmatern(0.5, l) on (w * x)")(
        X, eval_gradient=True
    )
    assert gram[0, 1] == gram[2, 3] == 1 and gram[4, 5] < 1
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize(
    ("text", "X", "message"),
    [
        (
            "1 + exp(dot(x, z))",
            [[1], [30]],
            "`exp(dot(x, z))` overflows for rows 1 and 1, where it is applied to 900",
        ),
        ("sqrt(dot(x, z))", [[1], [-1]], "`sqrt(dot(x, z))` is undefined (NaN) for rows 0 and 1"),
        ("1 / sqdist(x, z)", [[1]], "is infinite for rows 0 and 0"),
        (
            "linear() on log(x)",
            [[1, 2], [3, -1]],
            "`log(z)` is undefined (NaN) for row 1 of the second input",
        ),
        ("chi2()", [[1, 0], [1, -2]], "requires `z >= 0`, which fails for row 1"),
        ("normalize(linear())", [[0.0]], "is infinite"),
        ("rbf(1 / 0)", [[0.0]], "`1 / 0` is infinite"),
    ],
)
def test_a_value_that_is_not_finite_is_traced(text, X, message):
    kernel = kdsl.compile(text)
    for run in (lambda: kernel(X), lambda: kernel.matvec(X, X, np.ones(len(X)))):
        with pytest.raises(kdsl.KdslError, match=re.escape(message)):
            run()


def test_the_unused_side_of_where_does_not_count():
    assert kdsl.compile("where(x[0] == z[0], 5, 1 / (x[0] - z[0]))")([[1], [3]]).tolist() == [
        [5, -0.5],
        [0.5, 5],
    ]


def test_a_matrix_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(kdsl.KdslError, match=r"3,000,000 x 3,000,000 Gram matrix needs 67,055\.2 GiB"):
        kdsl.compile("rbf(1)")(np.zeros((3_000_000, 1)))


def test_matvec_holds_no_matrix():
    X, kernel = rows(8000), kdsl.compile("rbf(1)")
    kernel.matvec(X, X, X[:, 0])
    tracemalloc.start()
    kernel.matvec(X, X, X[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000**2 * 8 / 100
