"""numba compilation, behind the code cache."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

from kdsl.compiler.code_cache import CodeCache
from kdsl.compiler.internals import (
    WITHOUT_C_WRAPPER,
    WITHOUT_PYTHON_WRAPPER,
    WITHOUT_REFERENCE_COUNTS,
    c_function,
    keep_code_in,
)
from kdsl.language.errors import KdslError

if numba.config.DISABLE_JIT:
    raise KdslError("kdsl runs kernels as machine code, which NUMBA_DISABLE_JIT forbids; unset it")


def jit(
    function: Callable[..., Any] | None = None, *, allocates: bool = True, inner: bool = False, **options: Any
) -> Any:
    """`numba.njit` without the GIL, compiled at the first call and cached on disk.

    A function that `allocates` no array is spared counting the references to those it is given.
    An `inner` one compiles sooner, and only compiled code may call it.
    """
    if function is None:
        return partial(jit, allocates=allocates, inner=inner, **options)
    options |= {} if allocates else WITHOUT_REFERENCE_COUNTS
    options |= WITHOUT_C_WRAPPER | (WITHOUT_PYTHON_WRAPPER if inner else {})
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    keep_code_in(CodeCache(function), dispatcher)
    return dispatcher


def callback(function: Callable[..., Any], signature: Any) -> Any:
    """A function that compiled code can call by its `address`."""
    return c_function(function, signature, CodeCache(function), error_model="numpy")
