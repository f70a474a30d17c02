"""All that kdsl takes from numba beyond its public interface.

Any release of numba may change these names, so `pyproject.toml` admits only the versions that were tested.
"""

import pickle
from collections.abc import Callable
from typing import Any, Protocol

from llvmlite import ir
from numba import config
from numba.core import caching, ccallback, codegen, compiler, serialize, sigutils
from numba.core.cgutils import alloca_once, alloca_once_value, for_range, get_or_insert_function
from numba.core.runtime import rtsys

__all__ = ["alloca_once", "alloca_once_value", "for_range", "get_or_insert_function"]

WITHOUT_REFERENCE_COUNTS = {"_nrt": False}
WITHOUT_C_WRAPPER, WITHOUT_PYTHON_WRAPPER = {"no_cfunc_wrapper": True}, {"no_cpython_wrapper": True}
# Settings with these words shape no code, and joblib and others vary them from process to process.
IDLE_SETTINGS = ("THREAD", "CACHE", "CUDA")


class Store(Protocol):
    """Keeps the code of one function. A `variant` tells all that numba knows to shape that code."""

    def read(self, variant: str) -> bytes | None: ...

    def write(self, variant: str, code: bytes) -> None: ...


def keep_code_in(store: Store, compiled: Any) -> None:
    compiled._cache = _Cache(store)


def c_function(function: Callable[..., Any], signature: Any, store: Store, **options: Any) -> Any:
    """`numba.cfunc`, which itself compiles before it can be given a store."""
    compiled = ccallback.CFunc(function, sigutils.normalize_signature(signature), {}, options)
    keep_code_in(store, compiled)
    compiled.compile()
    return compiled


def target_has(feature: str) -> bool:
    """Of the processor that numba compiles for: the host, unless its settings name another."""
    features = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return f"+{feature}" in features.split(",")


def array_parts(context: Any, builder: ir.IRBuilder, kind: Any, array: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Inside an intrinsic, the pointer to an array's elements, and its shape."""
    parts = context.make_array(kind)(context, builder, array)
    return parts.data, parts.shape


class _Cache(caching.NullCache):
    def __init__(self, store: Store) -> None:
        self.store = store

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # All that finished code needs; `refresh` would load the whole compiler.
        code = self.store.read(_variant(signature, context.codegen()))
        return code and compiler.CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, result: Any) -> None:
        self.store.write(_variant(signature, result.codegen), serialize.dumps(result._reduce()))


def _variant(signature: Any, generator: Any) -> str:
    settings = sorted(
        (name, repr(value))
        for name, value in vars(config).items()
        if name.isupper() and not any(word in name for word in IDLE_SETTINGS)
    )
    return repr((str(signature), generator.magic_tuple(), settings))
