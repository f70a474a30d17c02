"""The compiled kernel: one object for SVC, Gaussian processes and everything else in scikit-learn."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels

from kdsl.compiler.drivers import Floats
from kdsl.compiler.engine import Engine
from kdsl.compiler.engines import engine_for, tables_for
from kdsl.compiler.params import checked, tunable_ranges
from kdsl.compiler.precision import in_own_precision, prepared
from kdsl.language.errors import KdslError, error_at
from kdsl.language.expansion import expand
from kdsl.language.program import Program
from kdsl.language.programs import FittedApart, as_program, combine
from kdsl.language.syntax import Number
from kdsl.language.terms import LEFT, NEITHER, Term, X, const, postorder, substitute, swap
from kdsl.table.fitting import fitted, warn_of_absent_levels
from kdsl.table.table import Table
from kdsl.table.upgrade import with_codes_restored


def compile(source: Any, /, **params: Any) -> Kernel:
    """The kernel for a text, a `Path`, a program or another kernel, with new values for its `param`s."""
    return Kernel(as_program(source)).set_params(**params)


class Kernel(kernels.Kernel):
    """Call it as `k(X)` or `k(X, Z)` for a Gram matrix. Its `param`s are its scikit-learn parameters."""

    program: Program = None  # type: ignore[assignment]

    def __init__(self, program: Program) -> None:
        for name, param in program.params.items():
            if hasattr(Kernel, name) or "__" in name:
                raise error_at(
                    param.span, f"a `param` cannot be named `{name}`: the kernel object needs that name"
                )
        self.program = program

    def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        """With `eval_gradient`, also the derivatives by the logarithms in `theta`, along a third axis."""
        tables = tables_for(self.program, X, Y)
        if eval_gradient:
            params = self.program.params
            names = tuple(name for item in self.hyperparameters for name in params[item.name].elements)
            engine = self._engine(tables, names)
            planes = engine.grams(*prepared(engine, tables, np.float64))
            return planes[0], planes[1:].transpose(1, 2, 0)
        engine = self._engine(tables)
        return in_own_precision(engine, tables, engine.gram)

    def diag(self, X: Any) -> Floats:
        engine = self._engine(tables := tables_for(self.program, X))
        return in_own_precision(engine, tables, lambda rows, _: engine.diag(rows))

    def matvec(self, X: Any, Z: Any, v: Any) -> Floats:
        """`k(X, Z) @ v` for a vector or matrix `v`, without holding the Gram matrix."""
        engine = self._engine(tables := tables_for(self.program, X, Z))
        return in_own_precision(engine, tables, lambda left, right: engine.matvec(left, right, v))

    def bind(self, X: Any, Y: Any = None) -> Engine:
        """The engine for rows like these."""
        return self._engine(tables_for(self.program, X, Y))

    def fitted(self, X: Any) -> Kernel:
        """A new kernel whose fitted maps take their constants from these rows. Open weights start at 1."""
        table = tables_for(self.program, X)[0]
        program = fitted(with_codes_restored(self.program, table), table, keep="none")
        warn_of_absent_levels(program, table)
        return Kernel(program)

    @property
    def formula(self) -> str:
        """The text without its fitted tables. It compiles, and can be fitted to other rows."""
        return self.program.formula

    def _engine(self, tables: tuple[Table, Table], gradients: tuple[str, ...] = ()) -> Engine:
        program, training = self.program, tables[1]
        if (restored := with_codes_restored(program, training)) is not program:
            program = fitted(restored, training)
        return engine_for(program, *tables, gradients=gradients)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.program.params}

    def set_params(self, /, **params: Any) -> Kernel:
        if params:
            self.program = self.program.with_values(checked(self.program, params))
        return self

    @property
    def hyperparameters(self) -> list[kernels.Hyperparameter]:
        return [
            kernels.Hyperparameter(name, "numeric", bounds, len(self.program.params[name].elements))
            for name, bounds in tunable_ranges(self.program).items()
        ]

    def is_stationary(self) -> bool:
        """Whether the rows enter only by the differences of their columns."""
        term = expand(self.program)
        columns = {X}
        for part in postorder([term]):
            if (
                part.op in ("pick", "select", "concat")
                and part.rows == LEFT
                and columns.issuperset(part.args)
            ):
                columns.add(part)
        pairs = [pair for part in columns for pair in ((part, swap(part)), (swap(part), part))]
        differences = {Term(op, pair): const(0) for pair in pairs for op in ("sub", "eq", "ne")}
        return substitute(term, differences).rows == NEITHER

    def __getattr__(self, name: str) -> Any:
        if self.program is None or name not in self.program.params:
            raise AttributeError(f"the kernel has no attribute or parameter {name!r}")
        value = self.program.params[name].value
        return np.array(value) if isinstance(value, tuple) else value

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value) if hasattr(Kernel, name) else self.set_params(**{name: value})

    def __add__(self, other: Any) -> Any:
        return _combined("+", self, other) or super().__add__(other)

    def __radd__(self, other: Any) -> Any:
        return _combined("+", other, self) or super().__radd__(other)

    def __mul__(self, other: Any) -> Any:
        return _combined("*", self, other) or super().__mul__(other)

    def __rmul__(self, other: Any) -> Any:
        return _combined("*", other, self) or super().__rmul__(other)

    def __pow__(self, exponent: Any) -> Any:
        return _combined("^", self, exponent) or super().__pow__(exponent)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kernel) and self.program == other.program

    def __sklearn_clone__(self) -> Kernel:
        return Kernel(self.program)

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self.program,)

    def __str__(self) -> str:
        return str(self.program)

    __repr__ = __str__

    def _repr_latex_(self) -> str:
        from kdsl.analysis.latex import latex

        return f"${latex(self.program)}$"


def _combined(symbol: str, *sides: Any) -> Kernel | None:
    if not all(isinstance(side, Kernel | Real) for side in sides):
        return None
    if not all(isinstance(side, Kernel) or np.isfinite(side) for side in sides):
        raise KdslError("a kernel combines only with finite numbers")
    programs = (side.program if isinstance(side, Kernel) else Program(Number(float(side))) for side in sides)
    try:
        return Kernel(combine(symbol, *programs))
    except FittedApart:
        return None  # scikit-learn's sum or product keeps the two apart.
