import threading

import numpy as np
import pytest
from distributed import LocalCluster, Nanny
from problems import rings

import kdsl

pytestmark = pytest.mark.timeout(180)
X, y = rings(40)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as local:
        yield local


def test_the_other_ports_of_a_cluster_are_refused(cluster, monkeypatch):
    monkeypatch.setattr("kdsl.cluster.connection.CONNECT_SECONDS", 1)
    dashboard, (worker,) = f"127.0.0.1:{cluster.scheduler.http_server.port}", cluster.scheduler.workers
    for address, cause in {dashboard: "dashboard", f"http://{dashboard}": "http", worker: "a worker"}.items():
        with pytest.raises(kdsl.KdslError, match=rf"cannot reach a Dask scheduler at \S+ \(.*{cause}"):
            kdsl.EvolvedKernelClassifier("gp", scheduler=address).fit(X, y)


def test_a_lambda_is_a_fitness(cluster):
    same = y[:, None] == y
    remote, local = (
        kdsl.KernelSearch(
            lambda gram: (gram * same).sum() / np.linalg.norm(gram), max_evaluations=30, scheduler=address
        ).fit(X)
        for address in (cluster.scheduler_address, None)
    )
    assert (str(remote.kernel_), remote.fitness_) == (str(local.kernel_), local.fitness_)


def test_a_fitness_that_cannot_travel_is_named(cluster):
    lock = threading.Lock()
    with pytest.raises(kdsl.KdslError, match=r"cannot be sent to a cluster.*lock"):
        kdsl.KernelSearch(lambda gram: lock.locked(), scheduler=cluster.scheduler_address).fit(X)


def test_a_worker_with_another_kdsl_is_refused_though_it_joins_late(cluster, tmp_path, monkeypatch):
    (tmp_path / "kdsl").mkdir()
    (tmp_path / "kdsl" / "__init__.py").touch()
    (tmp_path / "kdsl-0.0.7.dist-info").mkdir()
    (tmp_path / "kdsl-0.0.7.dist-info" / "METADATA").write_text("Name: kdsl\nVersion: 0.0.7\n")
    joined = []

    async def join():
        joined.append(await Nanny(cluster.scheduler_address, nthreads=1, host="127.0.0.1", silence_logs=50))

    def let_it_join(search):
        if not joined:
            with monkeypatch.context() as patch:
                patch.syspath_prepend(tmp_path)  # A spawned process starts with this one's path.
                cluster.sync(join)

    model = kdsl.EvolvedKernelClassifier("gp", scheduler=cluster.scheduler_address, callback=let_it_join)
    try:
        with pytest.raises(kdsl.KdslError, match=r"worker at \S+ has kdsl 0\.0\.7 .* this machine has kdsl"):
            model.fit(X, y)
    finally:
        for nanny in joined:
            cluster.sync(nanny.close)
