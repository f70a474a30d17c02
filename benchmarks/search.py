"""A search's cost for each candidate, on one core, two and a cluster: python benchmarks/search.py"""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import psutil
from distributed import LocalCluster
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from timing import print_table, seconds

import kdsl
from kdsl.compiler.threads import limited_to
from kdsl.language.binding import Binder
from kdsl.language.evaluation import evaluate, reference_gram
from kdsl.language.expansion import expand
from kdsl.language.tables import Columns
from kdsl.language.terms import BOTH, Term, X, Z, postorder
from kdsl.search.cluster import evaluator_at
from kdsl.search.ledger import Score
from kdsl.search.loop import Evaluator, Search, on_threads
from kdsl.search.methods import configured
from kdsl.search.problem import Problem
from kdsl.table.reading import as_table

EVALUATIONS = 2000
SAMPLED = 150


def problem_of(rows: np.ndarray, y: np.ndarray) -> Problem:
    return Problem(as_table(rows), y, 2, np.ones(len(y)), np.ones(len(y)))


def run(method: str, problem: Problem, jobs: int, evaluator: Evaluator = on_threads) -> Search:
    search = Search(0, max_evaluations=EVALUATIONS, evaluator=evaluator)
    with limited_to(jobs):
        list(configured(method, {}).run(search, problem))
    return search


def plain_fitness(fitness: Any, program: kdsl.Program, known: dict[Term, np.ndarray]) -> None:
    """NumPy on whole matrices, with inner products and distances computed once, then `cross_val_score`."""
    rows = fitness.workspace.rows
    term = Binder(Columns(rows.shape[1])).bind(expand(program))
    sums = {part: known.get(part) for part in postorder([term]) if part.op == "sum" and part.rows == BOTH}
    sums = {
        part: reference_gram(part, rows, rows)[..., None] if value is None else value
        for part, value in sums.items()
    }
    gram = np.broadcast_to(
        evaluate([term], sums | {X: rows[:, None], Z: rows[None]})[term][..., 0], (len(rows),) * 2
    )
    if not np.abs(gram).max() < 3e38:
        return
    if fitness.mercer_rows:
        values = np.linalg.eigvalsh(gram[:250, :250])
        if values[0] < -2.5e-8 * np.abs(gram.diagonal()).max():
            return
    try:
        svc, folds = (
            SVC(kernel="precomputed", max_iter=fitness.max_iter),
            PredefinedSplit(fitness.folds.numbers),
        )
        cross_val_score(svc, gram, fitness.problem.y, cv=folds)
    except ValueError:
        return


def plain_seconds(method: str, problem: Problem) -> float:
    """For all of the search's distinct candidates, from an even sample of them. Breeding is not charged."""
    tried: list[tuple[Any, kdsl.Program]] = []

    def recording(
        fitness: Any, genomes: Sequence[Any], deliver: Callable[[int, Score], None], proceed: Any
    ) -> None:
        tried.extend((fitness, genome) for genome in genomes)
        on_threads(fitness, genomes, deliver, proceed)

    run(method, problem, 1, recording)
    rows, sample = tried[0][0].workspace.rows, tried[:: len(tried) // SAMPLED]
    squares = euclidean_distances(rows, squared=True)
    matrices = {"dot(x, z)": rows @ rows.T, "dot(z, x)": rows @ rows.T, "sqdist(x, z)": squares}
    matrices |= {"dot(x - z, z - x)": -squares, "dot(z - x, x - z)": -squares}
    known = {expand(kdsl.parse(text)): matrix[..., None] for text, matrix in matrices.items()}
    start = time.perf_counter()
    for fitness, program in sample:
        plain_fitness(fitness, program, known)
    return (time.perf_counter() - start) * len(tried) / len(sample)


def search_rows(address: str) -> Iterator[list[str]]:
    sets = {
        "250 x 10, generated": make_classification(250, 10, n_informative=6, flip_y=0.1, random_state=0),
        "569 x 30, breast cancer": load_breast_cancer(return_X_y=True),
        "600 x 8, generated": make_classification(600, 8, n_informative=6, flip_y=0.2, random_state=1),
    }
    for name, (rows, y) in sets.items():
        for method in ("gp", "ktree"):
            problem = problem_of(rows, y)
            plain, search = plain_seconds(method, problem), run(method, problem, 1)
            one, two = (seconds(partial(run, method, problem, jobs), runs=1) for jobs in (1, 2))
            with evaluator_at(address) as evaluator:
                remote = seconds(partial(run, method, problem, 1, evaluator), runs=1)
            each = 1e3 * one / (search.evaluations + search.discarded)
            yield [
                f"{method}, {name}",
                f"{each:.2f}",
                *(f"{ratio:.2f}" for ratio in (plain / one, one / two, one / remote)),
            ]


class Idle:
    stage = "idle"

    def identify(self, genome: int) -> bytes:
        return bytes(genome)

    def __call__(self, genome: int) -> Score:
        return Score(0)


def memory_growth() -> list[list[str]]:
    marks, sizes = (25_000, 50_000, 75_000, 100_000), dict[int, float]()

    def watch(search: Search) -> None:
        for mark in marks:
            if search.evaluations + search.discarded >= mark:
                sizes.setdefault(mark, psutil.Process().memory_info().rss / 2**20)
        search.stopped = len(sizes) == len(marks)

    settings = {"generations": 10**9, "mutation": 0.4}
    model = kdsl.EvolvedKernelClassifier("gp", n_jobs=1, settings=settings, callback=watch)
    model.fit(*make_classification(60, 5, flip_y=0.3, random_state=0))
    return [[f"{mark:,}", f"{size:.0f}"] for mark, size in sizes.items()]


def main() -> None:
    from search import Idle  # by its module's name, under which workers find it

    warnings.simplefilter("ignore")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, threadpool_limits(1):
        with evaluator_at(cluster.scheduler_address) as evaluator:
            run("ktree", problem_of(*make_classification(100, random_state=0)), 1, evaluator)
            batch = partial(evaluator, Idle(), range(70), lambda at, score: None, lambda: True)
            batch()
            overhead = np.median([seconds(batch, 0, 1) for _ in range(30)])
        header = ["Search", "ms a candidate", "Against the plain loop", "Second thread", "Two Dask workers"]
        print_table(header, search_rows(cluster.scheduler_address))
    print(f"\nA generation's round trip to the cluster, with nothing to compute: {1e3 * overhead:.0f} ms")
    print_table(["Candidates", "Resident MiB"], memory_growth())


if __name__ == "__main__":
    main()
