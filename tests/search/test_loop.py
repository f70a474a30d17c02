import contextlib
import time

import numpy as np
import pytest
from problems import rings

import kdsl
from kdsl.compiler.diagnosis import NotFinite
from kdsl.compiler.threads import limited_to
from kdsl.search import loop
from kdsl.search.ledger import DISCARDED, Score
from kdsl.search.loop import Search

SMALL = {
    "gp": {"population": 20},
    "ktree": {"population": 40},
    "infoboost": {"population": 12, "generations": 3},
    "auto": {},
}


class Remainder:
    """Numbers are alike modulo 100, and multiples of 3 fail."""

    stage = ""

    def __init__(self, pause=0):
        self.seen, self.pause = [], pause

    def identify(self, number):
        return bytes([number % 100])

    def __call__(self, number):
        self.seen.append(number)
        time.sleep(self.pause)
        if number % 3 == 0:
            raise NotFinite
        return Score(number)


@pytest.mark.parametrize("jobs", [1, 2])
def test_duplicates_and_discards_are_free_and_the_budget_is_exact(jobs):
    search, fitness = Search(0, max_evaluations=3), Remainder()
    with limited_to(jobs):
        scored = search.evaluate([1, 101, 3, 2, 6, 4, 5, 102], fitness)
    expected = {
        1: Score(1),
        101: Score(1),
        3: DISCARDED,
        2: Score(2),
        6: DISCARDED,
        4: Score(4),
        102: Score(2),
    }
    assert dict(scored) == expected
    assert (sorted(fitness.seen), search.evaluations, search.discarded, search.stopped) == (
        [1, 2, 3, 4, 6],
        3,
        2,
        True,
    )


def test_a_time_limit_still_gives_one_usable_candidate():
    with limited_to(1):
        scored = Search(0, max_time=1e-9).evaluate([3, 6, 1, 2, 4], Remainder(0.001))
    assert [item.genome for item in scored] == [3, 6, 1]


def model_for(method, **options):
    return kdsl.EvolvedKernelClassifier(
        method, **{"max_evaluations": 60, "settings": SMALL[method]} | options
    )


def found(model):
    return str(model.kernel_), model.C_, model.n_evaluations_, [(str(k), c) for k, c in model.members_]


@pytest.mark.parametrize("method", SMALL)
def test_one_seed_gives_one_result_with_any_number_of_workers(method):
    X, y = rings()
    assert found(model_for(method, n_jobs=1).fit(X, y)) == found(model_for(method, n_jobs=2).fit(X, y))


@pytest.mark.parametrize("method", SMALL)
def test_an_interrupted_search_keeps_its_best_and_resumes_to_the_same_end(method, tmp_path):
    X, y = rings()
    whole = model_for(method).fit(X, y)

    def interrupt(search):
        if len(search.history) == min(len(whole.history_), 5):
            raise KeyboardInterrupt

    broken = model_for(method, checkpoint=tmp_path / "c", callback=interrupt)
    with pytest.raises(KeyboardInterrupt):
        broken.fit(X, y)
    assert len(broken.predict(X)) == len(y)
    resumed = model_for(method, checkpoint=tmp_path / "c").fit(X, y)
    assert found(resumed) == found(whole)
    assert resumed.n_resumed_ == broken.n_evaluations_ > 0


def test_a_checkpoint_is_written_while_the_search_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    sizes = []
    model_for(
        "gp", checkpoint=tmp_path / "c", callback=lambda _: sizes.append((tmp_path / "c").stat().st_size)
    ).fit(*rings())
    assert sizes[0] < sizes[-1]


def test_a_checkpoint_is_refused_for_another_search_and_left_alone(tmp_path):
    X, y = rings()
    model_for("gp", checkpoint=tmp_path / "c").fit(X, y)
    before = (tmp_path / "c").read_bytes()
    for rows, options, message in [
        (X + 1e-9, {}, "other data"),
        (X, {"random_state": 1}, r"other seed \(0\)"),
        (X, {"settings": {}}, "other settings"),
    ]:
        with pytest.raises(kdsl.KdslError, match=message):
            model_for("gp", checkpoint=tmp_path / "c", **options).fit(rows, y)
    assert (tmp_path / "c").read_bytes() == before


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as local:
        yield local


@pytest.mark.parametrize("method", ["infoboost", "auto"])
def test_a_cluster_finds_the_same_kernel(cluster, method):
    X, y = rings()
    assert found(model_for(method, scheduler=cluster.scheduler_address).fit(X, y)) == found(
        model_for(method).fit(X, y)
    )


def test_a_cluster_survives_a_killed_worker(cluster):
    import psutil

    X, y = rings()
    victims = [psutil.Process(next(iter(cluster.workers.values())).pid)]

    def kill_one(search):
        if len(search.history) == 2 and victims:
            victims.pop().kill()

    remote = model_for("gp", scheduler=cluster.scheduler_address, callback=kill_one).fit(X, y)
    assert not victims and found(remote) == found(model_for("gp").fit(X, y))


def test_an_unreachable_scheduler_is_named(monkeypatch):
    import socket

    monkeypatch.setattr("kdsl.cluster.connection.CONNECT_SECONDS", 0.2)
    with contextlib.closing(socket.socket()) as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(kdsl.KdslError, match="cannot reach a Dask scheduler"):
            model_for("gp", scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}").fit(*rings())


def test_a_sample_keeps_every_class_in_its_share():
    from kdsl.search.problem import Problem

    y = np.repeat([0, 1, 2], [900, 99, 1])
    sample = Problem(np.zeros((1000, 1)), y, 3, np.ones(1000), np.ones(1000)).sample(
        101, np.random.default_rng(0)
    )
    assert np.bincount(sample.y).tolist() == [90, 10, 1]
