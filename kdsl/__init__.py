"""A language for kernel functions, its compiler, and a search that finds the kernel for your data."""

from importlib import import_module
from typing import Any

# Names load on first use, so that `kdsl --help` waits for neither scikit-learn nor numba.
_HOMES = {
    "EvolvedKernelClassifier": "search.estimators",
    "EvolvedKernelRegressor": "search.estimators",
    "KdslError": "language.errors",
    "KdslWarning": "language.errors",
    "Kernel": "compiler.kernel",
    "KernelRidgeRegressor": "svm.regressor",
    "KernelSearch": "search.evolver",
    "KernelSVC": "svm.classifier",
    "KernelSVR": "svm.regressor",
    "Model": "model.model",
    "Program": "language.program",
    "check": "analysis.check",
    "compile": "compiler.kernel",
    "load_data": "io.data",
    "load_model": "model.model",
    "parse": "language.programs",
    "simplify": "analysis.simplify",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kdsl' has no attribute {name!r}")
    return getattr(import_module(f"kdsl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
