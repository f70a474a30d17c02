"""Running tasks on a Dask cluster or, without one, in this process."""

import asyncio
import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from time import monotonic
from typing import Any

from kdsl.cluster.workers import Workers
from kdsl.compiler.blas import one_blas_thread
from kdsl.compiler.threads import in_background, limited_to
from kdsl.language.errors import KdslError

CONNECT_SECONDS = 3
WORKER_SECONDS = 30
GATHERED = 8  # results at a time

Task = Callable[..., Any]


class Runner:
    """A task takes one item of each list, and the shared arguments. A handle stands for what it keeps."""

    def keep(self, task: Task, *lists: Iterable[Any], **shared: Any) -> list[Any]:
        return list(map(partial(task, **shared), *lists))

    def results(self, task: Task, *lists: Iterable[Any], **shared: Any) -> Iterator[Any]:
        return map(partial(task, **shared), *lists)

    def share(self, value: Any) -> Any:
        """A handle, so that it goes to each worker only once."""
        return value


class Cluster(Runner):
    """All that it keeps comes from tasks, which are run again if the worker that holds their result dies."""

    def __init__(self, client: Any, address: str) -> None:
        self.client, self.address, self.workers = client, address, Workers(client)
        self.workers.threads()

    def keep(self, task: Task, *lists: Iterable[Any], **shared: Any) -> list[Any]:
        import distributed

        def sealed(value: Any) -> Any:
            return value if isinstance(value, distributed.Future) else _Sealed(value)

        items, options = (
            ([*map(sealed, each)] for each in lists),
            {name: sealed(shared[name]) for name in shared},
        )
        return list(self.client.map(partial(_on_one_thread, task), *items, pure=False, **options))

    def results(self, task: Task, *lists: Iterable[Any], **shared: Any) -> Iterator[Any]:
        futures = self.keep(task, *lists, **shared)
        while futures:
            next(self.finished(futures[:1]))
            count = next((at for at, future in enumerate(futures) if not future.done()), len(futures))
            ready, futures = futures[: min(count, GATHERED)], futures[min(count, GATHERED) :]
            yield from self.client.gather(ready)

    def share(self, value: Any) -> Any:
        import cloudpickle  # It sends by value what the workers could not import, such as a lambda.

        return self.keep(pickle.loads, [cloudpickle.dumps(value)])[0]

    def finished(self, futures: Iterable[Any], proceed: Callable[[], bool] = lambda: True) -> Iterator[Any]:
        import distributed

        waiting, staffed, at = set(futures), monotonic(), self.address
        while waiting and proceed():
            done = set()
            with suppress(TimeoutError), self.client.as_current():
                done = distributed.wait(list(waiting), 0.5, "FIRST_COMPLETED").done
            if (
                self.workers.threads() or done
            ):  # One that has just joined is checked before its results count.
                staffed = monotonic()
            elif monotonic() - staffed > WORKER_SECONDS:
                raise KdslError(f"the scheduler at {at} has no workers; start one with `dask worker {at}`")
            waiting -= done
            yield from done


@contextmanager
def cluster_at(address: str) -> Iterator[Cluster]:
    try:
        import distributed
    except ImportError:
        raise KdslError("a scheduler needs Dask; install kdsl with its `cluster` extra") from None
    try:
        # On a thread, since the caller's may be running an event loop.
        in_background(lambda: asyncio.run(_greet(address))).result()
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise KdslError(
            f"cannot reach a Dask scheduler at {address} ({error}); start one with `dask scheduler`, "
            "and give the address that it prints as `Scheduler at`"
        ) from None
    with client:
        try:
            yield Cluster(client, address)
        except BrokenPipeError:
            raise
        except (OSError, ImportError, distributed.KilledWorker, distributed.CancelledError) as error:
            raise KdslError(f"the cluster at {address} failed: {error}") from error


def runner_at(address: str | None) -> AbstractContextManager[Runner]:
    return cluster_at(address) if address else nullcontext(Runner())


async def _greet(address: str) -> None:
    """Dask's client would wait for ever on a port that takes the connection and then says nothing."""
    import distributed

    security = distributed.Security().get_connection_args("client")
    try:
        async with distributed.rpc(address, timeout=CONNECT_SECONDS, connection_args=security) as peer:
            kind = (await asyncio.wait_for(peer.identity(), CONNECT_SECONDS + 1))["type"]
    except (TimeoutError, MemoryError):  # Dask reads another protocol's first bytes as a length.
        raise OSError("something else is on that port, perhaps its dashboard") from None
    if kind in ("Worker", "Nanny"):
        raise OSError("a worker is on that port")


class _Sealed:
    """Dask would look inside a list or a tuple for tasks and their names."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _on_one_thread(task: Task, *items: Any, **shared: Any) -> Any:
    def opened(value: Any) -> Any:
        return value.value if isinstance(value, _Sealed) else value

    with limited_to(1), one_blas_thread():
        return task(*map(opened, items), **{name: opened(value) for name, value in shared.items()})
