"""What the estimators share: their input, their settings, and the fitted expansion."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted

from kdsl.compiler.engine import Engine, Rows
from kdsl.compiler.engines import engine_for, tables_for
from kdsl.compiler.kernel import Kernel, compile
from kdsl.language.errors import KdslError, KdslWarning
from kdsl.model.expansion import Expansion
from kdsl.model.intake import later_table
from kdsl.svm.primal import Whole
from kdsl.svm.training import Settings, Trained
from kdsl.table.fitting import fitted, warn_of_absent_levels
from kdsl.table.upgrade import with_codes_restored

LARGEST_COST = 1e200
_POSITIVE = "a positive number", lambda value: isinstance(value, Real) and 0 < float(value) < np.inf
_COUNT = "None or a whole number from 1", lambda n: n is None or (isinstance(n, Integral) and int(n) >= 1)
RULES: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "C": _POSITIVE,
    "tol": _POSITIVE,
    "epsilon": ("a number from 0", lambda value: isinstance(value, Real) and 0 <= float(value) < np.inf),
    "loss": ("hinge, squared_hinge or logistic", lambda name: name in ("hinge", "squared_hinge", "logistic")),
    "max_iter": _COUNT,
    "landmarks": ('None, "auto" or a whole number from 1', lambda n: n == "auto" or _COUNT[1](n)),
    "probability": ("True or False", lambda value: isinstance(value, bool | np.bool_)),
}


class NotConverged(KdslWarning, ConvergenceWarning):
    """The solver stopped short of the optimum."""


class KernelMachine(BaseEstimator):
    """A subclass trains in `_learn`, and predicts from `_decide`."""

    kernel: Any
    C: float
    random_state: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Rows of weight 0 are left out. An asymmetric kernel is refused, and an indefinite one noted."""
        return self._fit(X, y, sample_weight, vetting=True)

    def _fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, vetting: bool = False, whole: Whole | None = None
    ) -> Self:
        self._check_settings()
        program = compile(self.kernel).program
        table = tables_for(program, X)[0]
        with as_kdsl_error():
            y, weights = checked_targets(y, len(table)), checked_weights(sample_weight, len(table))
            seed = self.random_state
            rng = np.random.default_rng(
                int(seed) if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
            )
        if float(self.C) * float(weights.max()) > LARGEST_COST:
            raise KdslError(f"C times a weight is too large; keep it under {LARGEST_COST:g}")
        kept = np.flatnonzero(weights)
        program = fitted(with_codes_restored(program, table), table if weights.all() else table[kept])
        kernel, engine = Kernel(program), engine_for(program, table)
        rows = engine.prepare(table, np.float64)[slice(None) if weights.all() else kept]
        if vetting:
            from kdsl.analysis.check import vet

            vet(program, table)
            warn_of_absent_levels(program, table)
        self._layout = table.layout
        trained = self._learn(kernel, engine, rows, y[kept], weights[kept], rng, whole)
        self._adopt(expansion_of(kernel, engine, rows, trained), kept[trained.support])
        self.n_iter_, self.converged_ = int(trained.steps.sum()), trained.converged
        if not trained.converged:
            remedy = "scale the columns, lower C or raise max_iter"
            message = f"the fit did not converge in {self.n_iter_:,} steps; {remedy}"
            warnings.warn(message, NotConverged, stacklevel=3)
        return self

    def _learn(
        self,
        kernel: Kernel,
        engine: Engine,
        rows: Rows,
        y: np.ndarray,
        weights: np.ndarray,
        rng: Any,
        whole: Whole | None,
    ) -> Trained:
        raise NotImplementedError

    def _check_settings(self) -> None:
        for name, (wanted, holds) in RULES.items():
            if hasattr(self, name) and not holds(getattr(self, name)):
                raise KdslError(f"{name} must be {wanted}, not {getattr(self, name)!r:.40}")

    def _settings(self) -> Settings:
        return Settings(**{name: getattr(self, name) for name in Settings._fields if hasattr(self, name)})

    def _adopt(self, expansion: Expansion, support: np.ndarray) -> None:
        self.expansion_, self.support_, self.n_features_in_ = expansion, support, expansion.vectors.shape[1]
        self.kernel_, self.support_vectors_ = Kernel(expansion.program), expansion.vectors
        self.intercept_, dual = expansion.intercepts, expansion.coefficients
        self.dual_coef_ = dual.data[None, :] if len(self.intercept_) == 1 else dual.T
        self.__dict__.pop("feature_names_in_", None)
        if expansion.names:
            self.feature_names_in_ = np.array(expansion.names, object)

    def _decide(self, X: Any, reduce: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.expansion_.outputs(later_table(X, self._layout), reduce)

    def set_params(self, **params: Any) -> Self:
        """`kernel__gamma` sets a `param` of the kernel, also of one given as text."""
        if any(name.startswith("kernel__") for name in params):
            params["kernel"] = compile(params.get("kernel", self.kernel))
        return super().set_params(**params)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "expansion_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        return tags


def expansion_of(kernel: Kernel, engine: Engine, rows: Rows, trained: Trained) -> Expansion:
    vectors = rows.source[rows.positions[trained.support]]
    return Expansion(kernel.program, engine.columns.names, vectors, trained.coefficients, trained.intercepts)


@contextmanager
def as_kdsl_error() -> Iterator[None]:
    """For scikit-learn's checks of input."""
    try:
        yield
    except ValueError as error:
        raise KdslError(str(error)) from None


def checked_targets(y: Any, n: int) -> np.ndarray:
    if y is None:
        raise KdslError("a fit requires y to be passed, but the target y is None")
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind == "c":
        given, y = y, column_or_1d(y, warn=True)
        if y.dtype.kind in "Of" and _are_truths(np.asarray(given, object).ravel()):
            y = y.astype(bool)  # as a nullable or object column of them comes
    if len(y) != n or not n:
        raise KdslError(f"X has {n} rows and y has {len(y)}; a fit needs as many of each, and at least one")
    return y


def _are_truths(labels: np.ndarray) -> bool:
    return all(isinstance(label, bool | np.bool_) for label in labels)


def checked_weights(weights: Any, n: int) -> np.ndarray:
    if weights is None:
        return np.ones(n)
    weights = np.full(n, weights) if isinstance(weights, Real) else weights
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n,) or (weights < 0).any() or not weights.any():
        raise KdslError(f"sample_weight needs {n} weights, none negative and not all zero")
    return weights
