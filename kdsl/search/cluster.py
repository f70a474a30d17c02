"""Scoring candidates on a Dask cluster."""

import asyncio
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any

from kdsl.compiler.threads import in_background, limited_to
from kdsl.language.errors import KdslError
from kdsl.compiler.blas import one_blas_thread
from kdsl.search.ledger import Score
from kdsl.search.loop import Evaluator, Fitness, score_of
from kdsl.search.workers import Workers

CONNECT_SECONDS = 3
WORKER_SECONDS = 30
BATCHES_PER_THREAD = 2


@contextmanager
def cluster_at(address: str) -> Iterator[Evaluator]:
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
    sent: dict[str, Any] = {}
    workers = Workers(client)

    def evaluate(
        fitness: Fitness,
        genomes: Sequence[Any],
        deliver: Callable[[int, Score], None],
        proceed: Callable[[], bool],
    ) -> None:
        threads = workers.threads()
        if fitness.stage not in sent:
            # A task, unlike scattered data, is run again if the worker that holds its result dies.
            sent[fitness.stage] = client.submit(_unpack, _pack(fitness), pure=False)
        count = min(len(genomes), BATCHES_PER_THREAD * max(1, threads))
        shares = [range(first, len(genomes), count) for first in range(count)]
        parcels = [pickle.dumps([genomes[at] for at in share]) for share in shares]
        futures = client.map(_score_all, parcels, fitness=sent[fitness.stage], pure=False)
        waiting, staffed = dict(zip(futures, shares, strict=True)), monotonic()
        while waiting and proceed():
            done = []
            with suppress(TimeoutError), client.as_current():
                done = distributed.wait(list(waiting), 0.5, "FIRST_COMPLETED").done
            if workers.threads() or done:  # One that has just joined is checked before its scores are taken.
                staffed = monotonic()
            elif monotonic() - staffed > WORKER_SECONDS:
                raise KdslError(
                    f"the scheduler at {address} has no workers; start one with `dask worker {address}`"
                )
            for future in done:
                for at, score in zip(waiting.pop(future), future.result(), strict=True):
                    deliver(at, score)

    with client:
        try:
            yield evaluate
        except (OSError, ImportError, distributed.KilledWorker, distributed.CancelledError) as error:
            raise KdslError(f"the cluster at {address} failed: {error}") from error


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


def _pack(fitness: Fitness) -> bytes:
    """By value where the workers could not import it, as with a lambda."""
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(fitness))
    except (pickle.PicklingError, TypeError) as error:
        raise KdslError(f"the fitness cannot be sent to a cluster: {error}") from None


def _unpack(parcel: bytes) -> Any:
    return pickle.loads(parcel)


def _score_all(parcel: bytes, fitness: Fitness) -> list[Score]:
    with limited_to(1), one_blas_thread():
        return [score_of(fitness, genome) for genome in pickle.loads(parcel)]
