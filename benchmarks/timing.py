"""Timing and Markdown tables for the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

SETTLING_SECONDS = 0.15


def seconds(job: Callable[[], Any], budget: float = 0.1, runs: int = 2) -> float:
    """The best of at least `runs` runs, and of as many more as fit in `budget` seconds."""
    times: list[float] = []
    while len(times) < runs or sum(times) < budget:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def command(folder: str, *words: str) -> tuple[float, float, str]:
    """Seconds, peak MiB and output of a new process, which works and caches its code in `folder`."""
    start = time.perf_counter()
    environment = os.environ | {"KDSL_CACHE_DIR": folder}
    with subprocess.Popen(
        [sys.executable, *words],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{words} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024, output


def settle() -> None:
    """BLAS and OpenMP threads spin for a while after their work, at the next contender's expense."""
    time.sleep(SETTLING_SECONDS)


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
