"""Scoring candidates on a Dask cluster."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kdsl.cluster.connection import cluster_at
from kdsl.language.errors import KdslError
from kdsl.search.ledger import Score
from kdsl.search.loop import Evaluator, Fitness, score_of

BATCHES_PER_THREAD = 2


@contextmanager
def evaluator_at(address: str) -> Iterator[Evaluator]:
    sent: dict[str, Any] = {}

    def evaluate(
        fitness: Fitness,
        genomes: Sequence[Any],
        deliver: Callable[[int, Score], None],
        proceed: Callable[[], bool],
    ) -> None:
        if fitness.stage not in sent:
            try:
                sent[fitness.stage] = cluster.share(fitness)
            except (pickle.PicklingError, TypeError) as error:
                raise KdslError(f"the fitness cannot be sent to a cluster: {error}") from None
        count = min(len(genomes), BATCHES_PER_THREAD * max(1, cluster.workers.threads()))
        shares = [range(first, len(genomes), count) for first in range(count)]
        parcels = [pickle.dumps([genomes[at] for at in share]) for share in shares]
        futures = dict(
            zip(cluster.keep(_score_all, parcels, fitness=sent[fitness.stage]), shares, strict=True)
        )
        for future in cluster.finished(futures, proceed):
            for at, score in zip(futures[future], future.result(), strict=True):
                deliver(at, score)

    with cluster_at(address) as cluster:
        yield evaluate


def _score_all(parcel: bytes, fitness: Fitness) -> list[Score]:
    return [score_of(fitness, genome) for genome in pickle.loads(parcel)]
