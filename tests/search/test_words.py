import numpy as np
import pandas as pd
import pytest

import kdsl
from kdsl.search.auto.genome import Genome
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.views import Views
from kdsl.search.auto.words import sentences
from kdsl.search.problem import Problem
from kdsl.table.reading import as_table

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.uniform(1, 3, (120, 4)), columns=[*"abcd"])
A, B, C, D = (TABLE.to_numpy() - 2).T
DATES = pd.DataFrame({"day": pd.date_range("2000-01-01", periods=120, freq="MS")})
YEARS, NOISE = np.arange(120) / 12, 0.01 * RNG.normal(size=120)
WAVE = np.sin(2 * np.pi * YEARS)
LINE, CYCLE = "linear() on standard(x.day)", "periodic(365.25, 1) on x.day"


def words(text, y, rows=TABLE, power=1.0):
    y, ones = y + NOISE, np.ones(120)
    problem = Problem(as_table(rows), (y - y.mean()) / y.std(), 0, ones, ones, metric="rmse", raw=y)
    return sentences(Genome(kdsl.parse(text), power), Sample(Views(problem), problem, []))


@pytest.mark.parametrize(("slope", "way"), [(1, "rising"), (-1, "falling")])
def test_a_trend_has_the_direction_of_the_data(slope, way):
    said = words(f"9 * {LINE} + 9 * {CYCLE}", slope * YEARS + WAVE, DATES)
    assert said == (f"A {way} trend in day.", "A yearly cycle in day.")


@pytest.mark.parametrize(
    ("y", "power", "ending"),
    [
        (YEARS + (1 + YEARS / 5) * WAVE, 1, " that grows with time."),
        (YEARS + (3 - YEARS / 5) * WAVE, 1, " that fades with time."),
        (YEARS + WAVE, 1, " in day, whose shape may change over time."),
        (np.exp(2 + YEARS / 5 + WAVE / 3), 0, " that grows with time."),
        (np.exp(4 - YEARS / 5 + WAVE / 3), 0, " that fades with time."),
        (20 + 4 * YEARS + 3 * WAVE, 0, " in day, whose shape may change over time."),
    ],
)
def test_a_cycle_grows_only_if_it_does_in_the_targets_units(y, power, ending):
    cycle = f"99 * {CYCLE} * rbf(0.1) on standard(x.day)"
    assert (
        words(f"9999 * rbf(0.1) on standard(x.day) + {cycle}", y, DATES, power)[1]
        == f"A yearly cycle{ending}"
    )
    assert words(cycle, y, DATES, power) == (f"A yearly cycle{ending[:-1]}, on a drifting level.",)


def test_swings_last_as_long_as_the_length_scale():
    """Ten even years have a deviation of 10 / sqrt(12)."""
    said = words(f"9 * matern(0.5, {0.5 / (10 / 12**0.5)}) on standard(x.day)", WAVE, DATES)
    assert said == ("Irregular ups and downs with day, over about 6 months.",)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("param c2 = 0.25\nrbf(1) on (c2 * sum(x) + 0)", "A smooth function of 0.25 * sum(all columns)."),
        ("param c = 1\nrbf(1) on (c * x.a + -2)", "A smooth function of a - 2."),
        ("def bump(g) = exp(-g * sum((x - z)^2))\nbump(2) on x['a', 'b']", "The given kernel bump, on a, b."),
        ("def rbf(g) = g * sum(x * z)\nrbf(2) on x.a", "The given kernel rbf, on a."),
        ("exp(-abs(x.b - z.b))", "A function of b, from the start kernel."),
        ("poly(5, 1) on x.a", "A function of a, from the start kernel."),
        ("rbf(1) on x.a * rbf(2) on x.a", "A smooth function of a."),
        ("linear() on (1 - step(x.b, 2))", "A constant; only where b is below about 2."),
    ],
)  # fmt: skip
def test_a_term_is_told_by_its_columns_and_numbers(text, said):
    assert words(text.replace("'", '"'), A) == (said,)


def test_products_are_named_only_if_the_fit_has_them():
    text = "9 * linear(1, 1) on standard(x.a) * linear(1, 1) on standard(x.b)"
    assert words(text, A + 2 * B) == ("An almost linear function of a, b.",)
    assert words(text, A + 2 * A * B) == ("A linear function of a, b and their products.",)
    twice = '9 * linear(1, 1) on standard(x["c", "d"]) * linear(1, 1) on standard([x.c, log(x.a)])'
    assert words(twice, C * D) == ("A linear function of c, d, log(a) and their products.",)


def test_sensitivity_needs_unequal_weights_and_a_term_that_counts():
    term = 'rbf(0.3) on (w * standard(x["a", "b", "c"]))'
    assert words(f"param w = [1, 2, 0.5]\n9 * {term}", B)[0].endswith("; most sensitive to b.")
    assert words(f"param w = [1, 1.5, 0.5]\n9 * {term}", A)[0].endswith("; most sensitive to a.")
    assert "sensitive" not in words(f"param w = [1, 1, 1]\n9 * {term}", B)[0]
    faint = words(f"param w = [1, 2, 0.5]\n9 * linear() on standard(x.d) + 1e-4 * {term}", D + B / 9)
    assert "sensitive" not in faint[1]
