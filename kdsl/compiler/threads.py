"""The one thread pool. numba's own parallel layer aborts under concurrent calls and after a fork."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

PATIENCE_SECONDS = 0.1  # between looks at Ctrl-C, while waiting

_limit: ContextVar[int | None] = ContextVar("limit", default=None)


@cache
def _cores() -> int:
    from joblib import cpu_count  # Work too small for threads never loads it.

    # joblib sets OMP_NUM_THREADS in its worker processes to each one's share of the machine.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(cpu_count(), int(share)) if share.isdecimal() and int(share) else cpu_count()


@cache
def _pool() -> ThreadPoolExecutor:
    from joblib import cpu_count

    return ThreadPoolExecutor(cpu_count(), thread_name_prefix="kdsl")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def workers() -> int:
    """How many threads the caller may use."""
    return _limit.get() or _counted(_configured() or -1, _cores())


def _configured() -> int | None:
    """The `n_jobs` of `joblib.parallel_config` around the caller."""
    from joblib.parallel import get_active_backend

    return get_active_backend()[1]


def _counted(n_jobs: int, everything: int) -> int:
    return n_jobs if n_jobs > 0 else max(1, everything + 1 + n_jobs)


@contextmanager
def limited_to(n_jobs: int | None) -> Iterator[None]:
    """Bound the threads used inside the block. -1 is all; None is joblib's setting, or else one."""
    token = _limit.set(_counted(n_jobs, workers()) if n_jobs else workers() if _configured() else 1)
    try:
        yield
    finally:
        _limit.reset(token)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Results in the items' order. The caller works too, and nested calls stay on their thread."""
    if len(items) < 2 or (helpers := min(workers(), len(items)) - 1) < 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    queue, failed = enumerate(items), threading.Event()

    def work() -> None:
        try:
            with limited_to(1):
                for position, item in queue:
                    if failed.is_set():
                        return
                    results[position] = function(item)
        except BaseException:
            failed.set()
            raise

    try:
        futures = [_pool().submit(work) for _ in range(helpers)]
        work()
        started = [future for future in futures if not future.cancel()]
        _await(started)
    finally:
        failed.set()  # After an error or Ctrl-C, the helpers are not waited for.
    for future in started:
        future.result()
    return results


def in_background(job: Callable[[], Result]) -> Future[Result]:
    """On a thread of its own, under the caller's limit. After Ctrl-C, the process does not wait for it."""
    future = Future[Result]()

    def run() -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    with limited_to(workers()):  # joblib's setting would not reach another thread.
        threading.Thread(target=copy_context().run, args=[run], daemon=True).start()
    return future


def interruptibly(job: Callable[..., Result], *args: Any) -> Result:
    """For a long call of compiled code, during which the main thread would not see Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        return job(*args)
    future = in_background(partial(job, *args))
    _await([future])
    return future.result()


def _await(futures: Sequence[Future[Any]]) -> None:
    while wait(futures, PATIENCE_SECONDS).not_done:
        pass
