"""Large arrays are refused when they cannot fit."""

import psutil

from kdsl.language.errors import KdslError

ALWAYS_FITS = 2**28


def require_memory(n_bytes: float, what: str) -> None:
    if n_bytes > ALWAYS_FITS and n_bytes > (free := psutil.virtual_memory().available):
        raise KdslError(
            f"{what} needs {n_bytes / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB is free"
        )
