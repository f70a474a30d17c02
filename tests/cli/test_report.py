import re
import warnings
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from scipy import sparse
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import confusion_matrix, roc_auc_score

import kdsl
from kdsl.cli.report.axes import Axis
from kdsl.cli.report.columns import shape_of
from kdsl.cli.report.mathematics import formula
from kdsl.cli.report.page import report_html, unbroken
from kdsl.cli.report.search import progress
from kdsl.cli.summary import Summary
from kdsl.language.levels import days_of
from kdsl.model.metrics import metric_named
from kdsl.model.warp import Warp
from kdsl.scoring.columns import importances, position
from kdsl.scoring.curves import reliability, roc
from kdsl.scoring.effects import Prober, local_errors
from kdsl.scoring.plan import planned, splitter_for
from kdsl.scoring.procedure import assessed
from kdsl.scoring.series import following, series
from kdsl.scoring.terms import parts, shares
from kdsl.search.estimators import estimator_for

LEVELS = {"<i>": 0.0, "a & b": 2.0, "$_$": -1.0}


def summary_of(path, target=None, **options):
    data = kdsl.load_data(path, target=target)
    model, metric = estimator_for(data.task, **options), metric_named(None, data.task == "regression")
    assessment = assessed(model, planned(data, splitter_for(data, "auto"), metric, 1, 0))
    return Summary(model, data, Path(), assessment, importances(model.model_, data))


def page_of(summary):
    with warnings.catch_warnings(action="error", category=kdsl.KdslWarning):
        return BeautifulSoup(report_html(summary), "html.parser")


def captions(page):
    return {item.h3.text: item.p.text if item.p else "" for item in page("figcaption")}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def saved(**columns):
        pd.DataFrame(columns).to_csv(path := tmp_path_factory.mktemp("data") / "rows.csv", index=False)
        return path

    return saved


@pytest.fixture(scope="module")
def additive(saved):
    """y = sin(a) - b + a level's own number + noise, where a gap in b counts as -3."""
    rng = np.random.default_rng(0)
    a, b, kind = rng.uniform(0, 3, 400), rng.uniform(-1, 1, 400), rng.choice(list(LEVELS), 400)
    b[rng.random(400) < 0.1] = np.nan
    truth = {"R&D": 2 * np.sin(a), "$x$": -np.nan_to_num(b, nan=-3), "<b>": pd.Series(kind).map(LEVELS)}
    y = sum(truth.values()) + 0.3 * rng.normal(size=400)
    path = saved(**{"R&D": a, "$x$": b, "<b>": kind, "noise": rng.normal(size=400), "<script>": y})
    return summary_of(path, "<script>", method="rbf"), truth


@pytest.fixture(scope="module")
def growing(saved):
    years = np.arange(120) / 12
    y = np.exp(3 + years / 4 + np.sin(2 * np.pi * years) / 4 + np.random.default_rng(0).normal(size=120) / 50)
    return summary_of(saved(day=pd.date_range("2000-01-01", periods=120, freq="MS"), sales=y))


def test_an_effects_band_holds_the_true_curve(additive):
    summary, truth = additive
    prober, mean = Prober(summary.model.model_, summary.assessment), sum(truth.values()).mean()
    for column, name, own in (
        (0, "R&D", lambda a: 2 * np.sin(a)),
        (1, "$x$", lambda b: -np.nan_to_num(b, nan=-3)),
    ):
        effect = prober.effect(column)
        wanted = (mean - truth[name].mean() + own(effect.values))[:, None]
        assert np.mean((effect.low <= wanted) & (wanted <= effect.high)) > 0.9
        assert np.abs(effect.mean - wanted).mean() < 0.1 and np.median(effect.high - effect.low) < 0.6
    assert np.isnan(effect.values[-1])


def test_the_page_says_which_way_each_column_acts(additive):
    said = captions(page_of(additive[0]))
    assert re.search(r"is highest near 1\.[4-7]", said["R&D"]) and "falls with it" in said["$x$"]
    assert re.search(r"highest for “a & b” .* lowest for “\$_\$”", said["<b>"]) and "noise" not in said


def test_users_text_stays_text_and_nothing_is_fetched(additive):
    page = page_of(additive[0])
    assert page.h1.text == "Predicting “<script>”" and not page(["script", "i", "img", "link"])
    assert "<b>" in [code.text for code in page("code")] and "<b>" not in [bold.text for bold in page("b")]
    page.style.extract()
    assert not re.search(r"<code>|&(amp|lt|gt|#)|`|\bnan\b", page.text) and not re.search(
        "https?:|nan", str(page)
    )


def test_the_opening_has_the_scores_and_the_details_are_folded(additive):
    page, judged = page_of(additive[0]), additive[0].assessment.judged
    error = f"{np.sqrt(np.mean((judged.y - judged.predictions) ** 2)):.4g}"
    assert error in page.select_one(".headline").text and error in page.select_one(".opening .ours").text
    assert "k(x, z) = exp(" in page.select_one(".opening").text and not page.select("details[open]")
    assert page.find(string=re.compile("missing values")).find_parent("details")


def test_the_band_is_two_errors_of_a_mean_and_counts_a_group_once():
    errors, weights = np.tile([1.0, -1.0], 50)[:, None], np.array([np.ones(100), np.zeros(100)])
    lean, variance = local_errors(weights, errors + 0.1, np.arange(100))
    assert lean[:, 0] == pytest.approx([0.1, 0], abs=0.002)
    assert variance[:, 0] == pytest.approx([1 / 100, 1], rel=0.02)
    assert local_errors(weights, errors, np.arange(100) % 4)[1][0, 0] == pytest.approx(1 / 4, rel=0.02)


def test_too_many_waves_are_shown_in_part(additive):
    summary = additive[0]
    rows = summary.data.table
    fitted = kdsl.KernelRidgeRegressor('periodic(0.01) on x["R&D"]', C=100).fit(
        rows, np.sin(200 * np.pi * rows.column(0))
    )
    model = replace(summary.model.model_, expansions=(fitted.expansion_,), warp=Warp())
    effect = Prober(model, summary.assessment).effect(0)
    assert effect.is_zoomed and np.diff(effect.values).max() < 0.003
    assert effect.mean[:, 0] == pytest.approx(np.sin(200 * np.pi * effect.values), abs=0.15)


@pytest.mark.parametrize(
    ("y", "shape"),
    [
        (np.tanh, "rises"),
        (np.negative, "falls"),
        (np.cos, "highest"),
        (np.square, "lowest"),
        (np.sin, "wavy"),
    ],
)
def test_shapes(y, shape):
    assert shape_of(y(np.linspace(-3, 3, 30))) == shape


def test_terms_share_the_fit_as_they_do_the_truth(additive):
    summary, truth = additive
    rows, y = summary.data.table, (truth["R&D"] + truth["<b>"]).to_numpy()
    fitted = kdsl.KernelRidgeRegressor('rbf(1) on x["R&D"] + equal() on x["<b>"]', C=100).fit(rows, y)
    model = replace(summary.model.model_, expansions=(fitted.expansion_,))
    variances = np.array([truth["R&D"].var(), truth["<b>"].var()])
    assert shares(model, rows) == pytest.approx(variances / variances.sum(), abs=0.005)
    assert np.ptp(parts(model, rows)[0, :, 0] - truth["R&D"]) < 0.05


def test_a_series_goes_on_and_its_terms_add_up(growing):
    model = growing.model.model_
    found = series(model, growing.assessment, 0, True)
    years = np.arange(120, 144) / 12
    wanted, (low, high) = np.exp(3 + years / 4 + np.sin(2 * np.pi * years) / 4), found.ahead.band
    assert found.ahead.times[[0, -1]].tolist() == [days_of("2010-01-01"), days_of("2011-12-01")]
    assert model.warp.power == 0 and ((low < wanted) & (wanted < high) & (high < 1.2 * wanted)).all()
    assert found.level + found.terms.sum(axis=0) == pytest.approx(
        np.append(found.fit.predictions, found.ahead.predictions)
    )
    cycle = found.terms[1]
    assert np.ptp(cycle[108:120]) / np.ptp(cycle[:12]) == pytest.approx(np.exp(9 / 4), rel=0.1)
    assert found.forecasts[0].truths == pytest.approx(growing.data.y[-24:])


def test_a_series_page_names_each_curve(growing):
    said = captions(page_of(growing))
    assert {"A rising trend in day.", "A yearly cycle that grows with time."} <= said.keys()
    assert "for 2010-01-01" in said["The fit, and the forecast ahead"] and "Forecasts put to the test" in said


@pytest.mark.parametrize("step", ["MS", "ME", "QS", "YS", "W", "4W", "h"])
def test_later_times_follow_the_calendar(step):
    days = (pd.date_range("2019-01-01", periods=14, freq=step) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    assert following(days[:9].to_numpy(), 5, True) == pytest.approx(days[9:].to_numpy(), abs=1e-6)


def test_wide_sparse_columns_are_found_by_their_names_in_the_file(tmp_path):
    rng = np.random.default_rng(0)
    X = sparse.random_array((300, 3000), density=0.001, rng=rng).tolil()
    X[:, [7, 2500]] = rng.random((300, 2)) < 0.4
    X = sparse.csr_matrix(X)
    y = (X[:, 7] - X[:, 2500]).toarray()[:, 0] > 0
    dump_svmlight_file(X, 2 * y - 1, str(tmp_path / "wide"), zero_based=False)
    summary = summary_of(tmp_path / "wide", method="rbf")
    assert set(list(summary.importances)[:2]) == {"f8", "f2501"} and position("f2501", summary.data) == 2500
    said = captions(page_of(summary))
    assert "highest for “1”" in said["f8"] and "highest for “0”" in said["f2501"]


@pytest.mark.parametrize(
    ("classes", "options"),
    [(3, {"method": "infoboost", "settings": {"rounds": 2, "generations": 1}}), (12, {"method": "rbf"})],
)
def test_many_classes(saved, classes, options):
    rng = np.random.default_rng(0)
    a = rng.uniform(0, classes, 300)
    codes = (a + rng.normal(size=300) / 4).clip(0, classes - 1).astype(int)
    summary = summary_of(saved(a=a, kind=[f"k{code:02}" for code in codes]), **options)
    page, judged = page_of(summary), summary.assessment.judged
    counts = confusion_matrix(judged.y, judged.predictions)
    if classes == 3:
        assert [int(cell.text) for cell in page.select(".confusion td")] == counts.ravel().tolist()
    else:
        true, said, count = (cell.text for cell in page.select_one("figure .list")("td")[:3])
        assert int(count) == counts[int(true[1:]), int(said[1:])] == (counts * (1 - np.eye(12))).max()
    assert {"a", "Telling the classes apart (ROC)"} <= captions(page).keys()


def test_roc_and_calibration_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    chances = rng.random(3000)
    truths = rng.random(3000) < chances**2
    false, true = roc(truths, chances)
    assert np.trapezoid(true, false) == pytest.approx(roc_auc_score(truths, chances), abs=0.002)
    found, (seen, said) = (
        reliability(truths, chances),
        calibration_curve(truths, chances, n_bins=10, strategy="quantile"),
    )
    assert found.said == pytest.approx(said) and found.seen == pytest.approx(seen)
    wilson = binomtest(round(seen[4] * 300), 300).proportion_ci(method="wilson")
    assert (found.low[4], found.high[4]) == pytest.approx(tuple(wilson), abs=1e-4)


def test_progress_is_the_best_so_far_of_each_stage():
    losses = [("a", 0.5), ("a", 0.7), ("a", np.inf), ("a", 0.2), ("b", 0.4), ("b", 0.6)]
    history = [
        SimpleNamespace(evaluations=at, best_loss=loss, stage=s) for at, (s, loss) in enumerate(losses)
    ]
    lines = {mark.label: mark.y[::2].tolist() for mark in progress(history, "").marks if mark.kind == "line"}
    assert lines == {"a": [0.5, 0.5, 0.2], "b": [0.4, 0.4]}


def test_a_formula_has_its_numbers_and_breaks_between_terms():
    head = formula(kdsl.parse('param g = 0.5\nrbf(g) on x["<b>"] + 2 * sqrt(x.a * z.a) / 3')).head
    first, second = (BeautifulSoup("".join(term), "html.parser") for term in head)
    assert (
        " ".join(first.text.split()) == "k(x, z) = exp(−0.5 · ‖x“<b>” − z“<b>”‖2)" and first.sup.text == "2"
    )
    assert [" ".join(part.text.split()) for part in second.select(".fraction > span")] == [
        "2 · √xa · za",
        "3",
    ]
    assert "日本" in formula(kdsl.parse('linear() on x["日本"]')).head[0][0]
    assert unbroken("-3 ± 1") == "−3 ±\N{NO-BREAK SPACE}1"


@pytest.mark.parametrize(
    ("values", "unit", "labels"),
    [
        ([0, 1], "share", ["0%", "20%", "40%", "60%", "80%", "100%"]),
        ([1e5, 7e5], "number", ["200k", "400k", "600k"]),
        ([1988, 2011], "number", ["1990", "1995", "2000", "2005", "2010"]),
        ([days_of("1949-01-01"), days_of("1961-01-01")], "date", ["1950", "1955", "1960"]),
        ([days_of("2020-02-10"), days_of("2020-05-20")], "date", ["2020-03", "2020-04", "2020-05"]),
    ],
)
def test_ticks(values, unit, labels):
    axis = Axis.over([values], unit)
    assert [text for _, text in axis.ticks] == labels and len(axis.roomy(40)) > len(axis.roomy(8)) > 0


def test_a_rare_column_and_a_gap_are_told_of(saved):
    rng = np.random.default_rng(0)
    a, b, flag = rng.normal(size=600), rng.normal(size=600), np.arange(600) % 150 == 7
    y = a + 30 * flag + 4 * (b > 1) + 0.1 * rng.normal(size=600)
    summary = summary_of(
        saved(a=a, b=np.where(b > 1, np.nan, 0.1 * rng.normal(size=600)), flag=1 * flag, y=y),
        max_evaluations=12,
    )
    variances = {"flag": 900 * flag.var(), "b": 16 * (b > 1).var(), "a": a.var()}
    assert summary.importances == pytest.approx(
        {n: v / sum(variances.values()) for n, v in variances.items()}, abs=0.08
    )
    empty = float(re.search(r"Where it is empty, that is ([\d.]+)\.", captions(page_of(summary))["b"])[1])
    assert empty == pytest.approx(y[b > 1].mean() + 0.2 - 30 * flag[b > 1].mean(), abs=0.5)


def test_columns_that_all_matter_a_little_are_still_listed(saved):
    summary = summary_of(
        saved(**{f"c{at}": np.sin(np.arange(60) ** 2 * (at + 1)) for at in range(13)}),
        "c0",
        max_evaluations=1,
    )
    page = page_of(replace(summary, importances={f"c{at}": 0.005 for at in range(1, 13)}))
    assert (
        "no single column" in page.text and "Which columns matter" in captions(page) and "2 more" in page.text
    )
