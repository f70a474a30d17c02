"""One BLAS thread for each candidate: that is faster, and its rounding is the same for any `n_jobs`.

Some libraries keep one limit for the process, and others, such as those on OpenMP, one for each thread.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

import scipy.linalg  # noqa: F401 (it loads a BLAS of its own, which `thread_pools` must find)
from threadpoolctl import ThreadpoolController

_lock, _inside = Lock(), 0
_shared_limit: Any = None


@cache
def thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Each thread that computes enters it. The process's limits are restored when the last one leaves."""
    global _inside, _shared_limit
    with _lock:
        if not _inside:
            _shared_limit = _on_a_passing_thread(lambda: thread_pools().limit(limits=1))
        _inside += 1
    try:
        with thread_pools().limit(limits=1):
            yield
    finally:
        with _lock:
            _inside -= 1
            if not _inside:
                _on_a_passing_thread(_shared_limit.restore_original_limits)


def _on_a_passing_thread(job: Callable[[], Any]) -> Any:
    """Of the limits that it sets, only the process's outlast it."""
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(job).result()
