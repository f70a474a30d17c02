import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from problems import rings
from threadpoolctl import ThreadpoolController

import kdsl
from kdsl.compiler import blas


class Library:
    """A BLAS of 8 threads, as threadpoolctl sees it. On OpenMP, each calling thread has its own limit."""

    user_api, prefix, filepath = "blas", "libopenblas", ""

    def __init__(self, is_openmp):
        self.state = threading.local() if is_openmp else self

    @property
    def num_threads(self):
        return getattr(self.state, "count", 8)

    def set_num_threads(self, count):
        self.state.count = count

    def info(self, *args, **options):
        return {"user_api": self.user_api, "prefix": self.prefix, "num_threads": self.num_threads}


@pytest.fixture
def counts(monkeypatch):
    """The limits that a thread sees: of the real libraries, and of one of each kind on any machine."""
    pools = ThreadpoolController()
    pools.lib_controllers += [Library(is_openmp=False), Library(is_openmp=True)]
    monkeypatch.setattr(blas, "thread_pools", lambda: pools)
    return lambda: [library.num_threads for library in pools.lib_controllers]


@pytest.mark.timeout(120)
def test_searches_that_overlap_are_limited_inside_and_restore_after(counts):
    first_in, second_in, first_out = (threading.Event() for _ in range(3))
    before, seen = counts(), set()

    def search(entered, go_on):
        def watch(_):
            entered.set()
            go_on.wait()
            seen.update(counts())

        def fitness(gram):
            seen.update(counts())
            return gram[0, 1]

        own, model = counts(), kdsl.KernelSearch(fitness, n_jobs=2, max_evaluations=100)
        model.callback = watch
        try:
            model.fit(rings(20)[0])
        finally:
            first_out.set()
        return own, counts()

    with ThreadPoolExecutor(2) as executor:
        first = executor.submit(search, first_in, second_in)
        first_in.wait()
        second = executor.submit(search, second_in, first_out)
        for own, after in (first.result(), second.result()):
            assert own[-1] == after[-1] == 8
    assert seen == {1} and counts() == before


def test_a_limit_of_the_callers_own_comes_back_after_an_error(counts):
    before = counts()
    with blas.thread_pools().limit(limits=2):
        own = counts()
        with pytest.raises(ZeroDivisionError), blas.one_blas_thread():
            assert set(counts()) == {1}
            raise ZeroDivisionError
        assert counts() == own
    assert counts() == before
