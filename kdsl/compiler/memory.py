"""Large arrays, aligned for vector instructions."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

CACHE_LINE = 64
WORTH_ALIGNING = 1024


def aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    if math.prod(shape) < WORTH_ALIGNING:
        return np.empty(shape, dtype)
    raw = np.empty(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -address(raw) % CACHE_LINE)


def address(array: NDArray[Any]) -> int:
    return int(array.ctypes.data)
