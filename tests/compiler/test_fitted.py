"""Levels, dates, gaps, vector params and fitted maps, against scikit-learn's transformers and plain NumPy."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import rankdata, skew
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from strategies import texts

import kdsl
from kdsl import KdslError


def frame(count=80, towns=3, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": np.where(rng.random(count) < 0.15, np.nan, rng.normal(40, 9, count)),
            "town": [None if n == 0 else f"t{n}" for n in rng.integers(0, towns + 1, count)],
            "max rate": rng.lognormal(size=count),
        }
    )


def blocks(train, rows):
    """What `standard` makes of each column."""
    age = (rows.age.fillna(train.age.median()) - train.age.mean()) / train.age.std(ddof=0)
    towns = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(train[["town"]].fillna("~"))
    return [
        np.column_stack([age, np.sqrt(2) * rows.age.isna()]),
        towns.transform(rows[["town"]].fillna("~")),
        StandardScaler().fit(train[["max rate"]]).transform(rows[["max rate"]]),
    ]


def test_standard_is_the_standard_scaler_on_numbers():
    X, Z = np.random.default_rng(0).normal(5, [1, 1e-6, 1e6], (2, 30, 3))
    scale = StandardScaler().fit(X).transform
    kernel = kdsl.compile("rbf(0.1) on standard(x)").fitted(X)
    np.testing.assert_allclose(kernel(Z, X), rbf_kernel(scale(Z), scale(X), 0.1), rtol=1e-8)
    with pytest.raises(KdslError, match="expecting 3"):
        kernel(X[:, :2])


REFERENCES = {
    "rbf(0.1)": lambda x, z: np.exp(-0.1 * ((x - z) ** 2).sum(-1)),
    "laplace(0.2)": lambda x, z: np.exp(-0.2 * abs(x - z).sum(-1)),
    "poly(2)": lambda x, z: ((x * z).sum(-1) + 1) ** 2,
    "additive(0.5)": lambda x, z: np.exp(-0.5 * (x - z) ** 2).sum(-1),
    "overlap()": lambda x, z: (x == z).mean(-1),
    "prod(1.01 + 0.1 * x * z)": lambda x, z: (1.01 + 0.1 * x * z).prod(-1),
    "cosine()": lambda x, z: (x * z).sum(-1) / np.sqrt((x * x).sum(-1) * (z * z).sum(-1)),
    "anova(2)": lambda x, z: ((e := np.exp(-((x - z) ** 2))).sum(-1) ** 2 - (e**2).sum(-1)) / 2,
}


@pytest.mark.parametrize("towns", [3, 70])
@pytest.mark.parametrize("name", REFERENCES)
def test_a_column_of_levels_is_its_indicators_under_one_weight(name, towns):
    train, later = frame(150, towns), frame(20, towns + 9, seed=1)
    kernel = kdsl.compile(f"param w = [1, 0.5, 2]\n{name} on (w * standard(x))").fitted(train)
    x, z = (
        np.hstack([w * b for w, b in zip([1, 0.5, 2], blocks(train, r), strict=True)]) for r in (later, train)
    )
    np.testing.assert_allclose(
        kernel(later.iloc[:, ::-1], train), REFERENCES[name](x[:, None], z[None]), atol=1e-8
    )


@given(texts.filter(lambda text: "[" not in text))
def test_any_program_sees_many_levels_as_their_indicators(text):
    rows = frame(70, 150)
    indicators = np.hstack(blocks(rows, rows))
    try:
        expected = kdsl.compile(text)(indicators)
    except KdslError:
        return
    found = kdsl.compile(f"({text}) on standard(x)").fitted(rows)(rows)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6 * (1 + abs(expected).max()))


@pytest.mark.parametrize("name", REFERENCES)
def test_a_map_whose_columns_all_have_many_levels(name):
    rows = pd.DataFrame({"town": frame(150, 70).town, "street": frame(150, 60, seed=1).town})
    x = OneHotEncoder(sparse_output=False).fit_transform(rows.fillna("~"))
    found = kdsl.compile(f"{name} on standard(x)").fitted(rows)(rows)
    np.testing.assert_allclose(found, REFERENCES[name](x[:, None], x[None]), atol=1e-8)


def test_thousands_of_levels_take_no_column_each():
    rows = frame(12_000, 5000)
    kernel = kdsl.compile("rbf(0.5) on (weights * standard(x))").fitted(rows)
    kernel(rows[:10], rows[:10])
    tracemalloc.start()
    found = kernel(rows[:10], rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows.town.nunique() > 4000 and peak < 20e6  # The indicators would take 400 MB.
    np.testing.assert_allclose(
        found[:, :50], rbf_kernel(np.hstack(blocks(rows, rows[:50])), gamma=0.5)[:10], 1e-8
    )


def test_names_and_positions_count_columns_inside_a_map():
    rows = frame()
    age, town, _ = blocks(rows, rows)
    kernel = kdsl.compile("(rbf(1) on x.age * equal() on x[1]) on standard(x)").fitted(rows)
    np.testing.assert_allclose(kernel(rows), rbf_kernel(age[:, :1], gamma=1) * (town @ town.T), atol=1e-9)


def test_rank_and_logscale():
    values = np.random.default_rng(0).lognormal(0, 2, (400, 1))

    def mapped(name):
        return kdsl.compile(f"{name}(x[0]) + 0 * z[0]").fitted(values)(values, values[:1])[:, 0]

    np.testing.assert_allclose(mapped("rank"), (rankdata(values) - 0.5) / 400, atol=0.05)
    logs = mapped("logscale")
    np.testing.assert_array_equal(logs.argsort(), values[:, 0].argsort())
    np.testing.assert_allclose([logs.mean(), logs.std()], [0, 1], atol=1e-9)
    assert abs(skew(logs)) < 1 < skew(values[:, 0])


def test_onehot_takes_numbers_as_levels_only_where_there_are_no_others():
    rows = pd.DataFrame({"grade": [10, 20, 30, 20], "town": ["a", "b", "a", "a"]})
    alone, table = (kdsl.compile(f"linear() on onehot({v})").fitted(rows)(rows) for v in ("x.grade", "x"))
    np.testing.assert_array_equal(alone, np.equal.outer(*[rows.grade.to_numpy()] * 2))
    dummies = pd.get_dummies(rows).to_numpy(float)
    np.testing.assert_array_equal(table, dummies @ dummies.T)


def test_literals_and_gaps():
    rows = pd.DataFrame(
        {
            "c": ["AA", "DL", None, 'U"A', None],
            "grade": pd.Categorical([10, 20, 20, 30, 10]),
            "ok": [True, False, True, True, False],
            "day": ["2024-01-30", "2024-01-31", "2024-02-01", None, "2025-01-01"],
        }
    )
    for text, expected in {
        'x.c == "AA"': [1, 0, 0, 0, 0],
        'sum(x.c == ["DL", "U\\"A"])': [0, 1, 0, 1, 0],
        'x.c != "AA"': [0, 1, 1, 1, 1],
        'x.grade == "20"': [0, 1, 1, 0, 0],
        "x.grade == 20": [0, 1, 1, 0, 0],
        'x.ok == "TRUE"': [1, 0, 1, 1, 0],
        "missing(x.c) + 2 * missing(x.day)": [0, 0, 1, 2, 1],
        'x.day > date("2024-01-31")': [0, 0, 1, 0, 1],
        'where(missing(x.day), 9, x.day - date("2024-01-30 12:00"))': [-0.5, 0.5, 1.5, 9, 336.5],
        "x.c == z.c": [0, 0, 1, 0, 1],
        'x.c == ""': [0, 0, 1, 0, 1],
        'sum(x.c != ["", "AA"])': [1, 2, 1, 2, 1],
    }.items():
        np.testing.assert_array_equal(kdsl.compile(text)(rows)[:, 2], expected, text)


@pytest.mark.parametrize("value", ["1 * x", "weights * x", "log(x)", "where(x > 1, 2, x)"])
def test_a_gap_equals_a_gap_after_a_map(value):
    rows = np.array([[1], [np.nan], [2], [np.nan]])
    kernel, labels = kdsl.compile(f"equal() on ({value})").fitted(rows), np.array(list("abcb"))
    np.testing.assert_array_equal(kernel(rows), labels[:, None] == labels)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('x.age + "a"', "goes with `==`"),
        ('x.age < "2024-01-31"', "date"),
        ('"a"', "goes with `==`"),
        ('x.age * date("31/01/2024")', "2024-01-31"),
        ("sum(standard(x - z))", "alone"),
        ("standard(x.town) * standard(z.town)", "a value for each level"),
        ('(linear() on (x.town == "t1")) on standard(x)', "outside the map"),
        ("rbf(1) on ([1, 2] * standard(x))", "2 and 3 elements"),
        ("rbf(1) on standard(log(x.town))", "`town` is not numeric"),
        ("rbf(1) on standard(log(x.age - 40))", "not finite in row"),
        ("rbf(1) on x.age", 'NaN, in row . and column "age"'),
        ("rbf(1) on filled(x)", "`town` is not numeric"),
    ],
)
def test_what_makes_no_sense_is_refused(text, message):
    with pytest.raises(KdslError, match=message):
        kdsl.compile(text).fitted(frame())(frame())


def test_a_gap_in_another_column_does_not_hide_an_undefined_value():
    rows = pd.DataFrame({"a": [1.0, -1, 4], "b": [1, np.nan, 4]})
    for argument in ("log(x.a)", "[log(x.a), x.b]"):
        with pytest.raises(KdslError, match="not finite in row 1"):
            kdsl.compile(f"linear() on standard({argument})").fitted(rows)
    found = kdsl.compile("linear() on standard(log(x.b))").fitted(rows)(rows)
    np.testing.assert_allclose(found, np.outer([-1, 0, 1], [-1, 0, 1]), atol=1e-9)


def test_a_misspelt_level_is_noted():
    with pytest.warns(kdsl.KdslWarning, match="no level `T1`"):
        kdsl.compile('linear() on (x.town == "T1")').fitted(frame())


@pytest.mark.parametrize("text", ["rbf(0.1) on standard(x)", "rbf(1) on (weights * x)"])
def test_an_open_formula_in_plain_svc_says_to_call_fitted(text):
    with pytest.raises(KdslError, match=r"fitted\(X\)"):
        SVC(kernel=kdsl.compile(text)).fit(np.eye(4), [0, 0, 1, 1])


names = st.text(min_size=1, max_size=6).map(lambda name: "n" + " ".join(name.split()))


@given(st.lists(names, min_size=2, max_size=2, unique=True), st.lists(names, min_size=3, max_size=3))
def test_the_text_holds_everything_whatever_the_names(columns, levels):
    rows = pd.DataFrame({columns[0]: [1.5, np.nan, 4, 90], columns[1]: [*levels, None]})
    formula = "rbf(1) on (weights * rank(x)) + linear() on [logscale(x), standard(2 * x[0])]"
    kernel = kdsl.compile(formula).fitted(rows)
    again = kdsl.compile(str(kernel))
    assert again == kernel == pickle.loads(pickle.dumps(kernel))
    assert kernel.formula == formula and str(kernel).startswith(formula + "\n\n@")
    np.testing.assert_array_equal(again(rows.iloc[:, ::-1]), kernel(rows))


def test_a_formula_and_a_fitted_kernel_can_be_fitted_to_other_rows():
    one, other = frame(), frame(towns=5, seed=1)
    kernel = kdsl.compile("laplace(0.1) on standard(x)").fitted(one)
    expected = laplacian_kernel(np.hstack(blocks(other, other)), gamma=0.1)
    for start in (kdsl.compile(kernel.formula), kernel):
        np.testing.assert_allclose(start.fitted(other)(other), expected, rtol=1e-8)
    both = kernel + kernel.fitted(other)
    np.testing.assert_allclose(both(other), kernel(other) + expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("spread ", "spread -", "above 0"),
        ("centre ", "center ", "line 9"),
        ("centre ", "centre NaN, shift ", "line 9"),
        ('["t1"', '["t2"', "each once"),
        ("@standard", "@standart", "did you mean `standard`"),
        ("x.town        | 1", "x.village | 1", "kernel's columns"),
        ("@columns", "@columns\nx.age", "repeats"),
        ("x.town        | levels", "x.other | levels", "fitted"),
    ],
)
def test_a_damaged_table_is_refused(old, new, message):
    text = str(kdsl.compile("rbf(1) on (weights * standard(x))").fitted(frame()))
    assert old in text
    with pytest.raises(KdslError, match=message):
        kdsl.compile(text.replace(old, new, 1))(frame())


def test_weights_are_found_by_name_and_absent_ones_are_zero():
    kernel = kdsl.compile("linear() on (weights * x)\n@weights\nx.c | 3\nx.a | 2\n@columns\nx.a\nx.b\nx.c")
    assert kernel([[1.0, 1.0, 10.0]]) == 2**2 + 30**2
    assert (kernel * kernel).formula == "linear() on (weights * x) * linear() on (weights_2 * x)"
    assert kdsl.compile(str(kernel * kernel))([[1.0, 1.0, 10.0]]) == 904**2


@pytest.mark.parametrize("towns", [3, 70])
@pytest.mark.parametrize(
    "text",
    [
        "param w = [1, 0.5, 2]\nparam g = 0.1\nrbf(g) on (w * standard(x))",
        'param p = 0.5\nmatern(1.5) on (weights * rank(x)) * rbf(1) on standard(x["max rate"]^p)',
    ],
)
def test_gradients_by_vector_params_and_through_maps(text, towns):
    rows = frame(90, towns)
    kernel = kdsl.compile(text).fitted(rows)
    gradient = kernel(rows, eval_gradient=True)[1]
    assert gradient.shape[2] == len(kernel.theta) == 4
    for at, step in enumerate(1e-6 * np.eye(4)):
        above, below = (kernel.clone_with_theta(kernel.theta + sign * step)(rows) for sign in (1, -1))
        np.testing.assert_allclose(gradient[..., at], (above - below) / 2e-6, atol=1e-6)


def test_a_gaussian_process_tunes_open_weights():
    X = np.random.default_rng(0).normal(size=(80, 3))
    kernel = kdsl.compile("rbf(0.5) on (weights * standard(x))").fitted(X)
    weights = GaussianProcessRegressor(kernel, alpha=1e-3).fit(X, np.sin(2 * X[:, 1])).kernel_.weights
    assert weights[1] > 10 * max(weights[0], weights[2])


def test_a_vector_param_is_set_whole():
    kernel = kdsl.compile("param w = [1, 1] in [0, 5]\nlinear() on (w * x)", w=[2, 3])
    assert kernel([[1.0, 1.0]]) == 13 and str(kernel).startswith("param w = [2, 3] in [0, 5]\n")
    for value, message in (([1, 2, 3], "2 finite numbers"), (1, "2 finite"), ([1, 9], r"w\[1\]` = 9")):
        with pytest.raises(KdslError, match=message):
            kernel.set_params(w=value)


def test_cross_validation_fits_the_maps_to_each_training_fold():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_cauchy((90, 3)), columns=list("abc"))
    y, folds = X.a > X.b, KFold(3)
    ours, theirs = (
        cross_val_predict(model, X, y, cv=folds, method="decision_function")
        for model in (
            kdsl.KernelSVC("rbf(0.5) on standard(x)"),
            make_pipeline(StandardScaler(), SVC(gamma=0.5)),
        )
    )
    np.testing.assert_allclose(ours, theirs, atol=5e-3)


def test_rows_of_weight_zero_do_not_reach_a_map():
    rows, y = frame(), np.arange(80) % 2
    weighted = kdsl.KernelSVC("rbf(1) on standard(x)").fit(rows, y, np.arange(80) < 50)
    assert weighted.kernel_ == kdsl.compile("rbf(1) on standard(x)").fitted(rows[:50])


def test_sparse_rows_give_the_same_values():
    X = sparse.random_array((30, 200), density=0.05, rng=0)
    kernel = kdsl.compile("rbf(0.01) on standard(x)").fitted(X)
    np.testing.assert_allclose(
        kernel(X), rbf_kernel(StandardScaler().fit_transform(X.toarray()), gamma=0.01), 1e-8
    )


def test_where_scikit_learn_drops_the_names_the_error_says_so():
    with pytest.raises(KdslError, match=r"KernelRidge.*order"):
        KernelRidge(kernel=kdsl.compile("rbf(1) on x.a")).fit(pd.DataFrame({"a": [1.0, 2]}), [1, 2])


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (
            "rbf(1) on [rank(x.age), missing(x.age)] * equal() on x.town + laplace() on (weights * rank(x))",
            True,
        ),
        ('param w = [1, 2]\nmatern(1.5) on (w * (x.town == ["t1", "t2"]))', True),
        ("min(rank(x.age), rank(z.age))", True),
        ("gibbs(1 + x[0]^2) on standard(x)", True),
        ("cos(3 * dist(x, z)) on standard(x.town)", False),  # It would be valid on one number.
        ("-linear() on rank(x)", False),
    ],
)
def test_proofs_and_refutations(text, verdict):
    assert kdsl.check(text, frame(towns=9)).psd is verdict
    assert (kdsl.check(text).psd is True) is verdict


def test_a_counterexample_spells_levels():
    assert '"t' in str(kdsl.check("1 - 2 * equal() on x.town", frame()).counterexample.rows())


def test_simplify_keeps_the_tables():
    rows, text = (
        frame(),
        'rbf(1) on rank(x) * 1 + 0 * linear() on (x.town == "t1") + rbf(1) on rank(1 * x.age)',
    )
    kernel = kdsl.compile(text).fitted(rows)
    simpler = kdsl.simplify(kernel)
    assert simpler.size < kernel.program.size
    np.testing.assert_allclose(kdsl.compile(simpler)(rows), kernel(rows))


def test_simplify_keeps_what_a_gap_gives():
    simpler = kdsl.simplify("linear() on [missing(0 * x[0]), 1]")
    np.testing.assert_array_equal(kdsl.compile(simpler)([[3], [np.nan]]), [[1, 1], [1, 2]])
