import threading

import pytest
from joblib import parallel_config

from kdsl.compiler import threads
from kdsl.compiler.threads import in_background, limited_to, parallel_map, workers


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 8)


@pytest.mark.parametrize(
    ("config", "n_jobs", "expected"),
    [
        ({}, None, 1),
        ({}, -2, 7),
        ({"backend": "threading"}, -1, 8),
        ({"n_jobs": 2}, None, 2),
        ({"n_jobs": -1}, None, 8),
        ({"n_jobs": 2}, -1, 2),
        ({"n_jobs": 2}, 3, 3),
    ],
)
def test_n_jobs_counts_under_the_setting_of_joblib(config, n_jobs, expected):
    with parallel_config(**config), limited_to(n_jobs):
        assert workers() == expected


def test_the_setting_of_joblib_bounds_what_has_no_n_jobs():
    assert workers() == 8
    with parallel_config(n_jobs=2):
        assert workers() == in_background(workers).result() == 2
    with parallel_config(n_jobs=1):
        assert set(parallel_map(lambda _: threading.get_ident(), range(5000))) == {threading.get_ident()}
