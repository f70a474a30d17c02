"""Ways to scale a column, as expressions of the language. None of them looks at the labels."""

from functools import cached_property

import numpy as np

from kdsl.compiler.levels import MANY_LEVELS
from kdsl.language.program import Program
from kdsl.language.programs import for_columns
from kdsl.language.syntax import Expression, Name, call, index, vector
from kdsl.search.problem import Problem
from kdsl.search.scaling import RowMap
from kdsl.table.fitting import Known, fitted
from kdsl.table.usage import columns_of

Columns = tuple[int, ...]

# Beyond this many columns there are no weights for each; beyond the second, no scaling either.
WIDE = 300
MAX_SCALED = 10_000
MAPS = {"scaled": "standard", "logs": "logscale", "ranks": "rank"}
SEASONS = (1.0, 7.0, 365.0)  # in days
ROW = Name("x")


class Views:
    """`raw` and `unit` take the whole row; `scaled`, `logs` and `ranks` map each column on its own."""

    def __init__(self, problem: Problem, gappy: frozenset[int] = frozenset()) -> None:
        self.table, self.X, self.inputs = problem.table, problem.X, columns_of(problem.table)
        self.gappy = gappy.union(self.table.gappy_columns().tolist())
        self.has_levels = any(field.kind in ("levels", "text") for field in self.table.layout.fields.values())
        only_gaps = (at for at in self.gappy if len(np.unique(self.table.column(at))) == 2)
        self.categorical = frozenset([*np.flatnonzero(problem.levels).tolist(), *only_gaps])
        self._known: Known = {}
        self._maps: dict[tuple[str, int], RowMap] = {}

    @cached_property
    def columns(self) -> Columns:
        """Those that vary, categorical ones last; none if the table can only be taken by whole rows."""
        if self.table.is_sparse or self.X.shape[1] > MAX_SCALED:
            return ()
        return self.ordered(np.flatnonzero(self.X.min(axis=0) < self.X.max(axis=0)))

    @property
    def is_narrow(self) -> bool:
        return 0 < len(self.columns) <= WIDE

    @property
    def share_a_unit(self) -> bool:
        """Whether the columns span much the same range, as pixels or ratings do, so that scaling may harm."""
        spans = np.ptp(self.X[:, self.columns] / 2, axis=0)
        low, middle, top = np.quantile(spans, [0.25, 0.5, 1])
        return not (self.has_levels or self.categorical) and 1e-6 < middle < 1e6 and top <= 1.5 * low

    @cached_property
    def seasons(self) -> list[tuple[int, float]]:
        """Each date column with the day, week or year that it runs through twice, in more than two steps."""
        dates = [at for at in self.columns if self.table.layout.field(at).kind == "date"]
        days = {at: np.unique(self.X[:, at]) for at in dates if at not in self.categorical}
        return [
            (at, period)
            for at, values in days.items()
            for period in SEASONS
            if np.ptp(values) >= 1.5 * period and len(np.unique((values % period / period).round(3) % 1)) > 2
        ]

    def ordered(self, columns: Columns | np.ndarray) -> Columns:
        return tuple(sorted(map(int, columns), key=lambda column: (column in self.categorical, column)))

    def name(self, column: int) -> str:
        return self.table.layout.name(column)

    def select(self, columns: Columns) -> Expression:
        """No columns stand for the whole row."""
        return index(ROW, *(self.inputs.selectors[column] for column in columns)) if columns else ROW

    def expression(self, view: str, columns: Columns = ()) -> Expression:
        rows = self.select(columns)
        has_gaps = not self.gappy.isdisjoint(columns) if columns else bool(self.gappy)
        if view in MAPS:  # Only in a vector does a number bring its mark for gaps.
            return call(
                MAPS[self.label(view, columns)], vector([rows]) if has_gaps and len(columns) == 1 else rows
            )
        if self.has_levels and not columns:
            rows = call("onehot", rows)
        elif has_gaps:
            rows = call("filled", rows)
        return call("unit", rows) if view == "unit" else rows

    def label(self, view: str, columns: Columns) -> str:
        """The view's name, unless it is `logs` and makes no difference to these columns."""
        if view != "logs":
            return view
        terms = (
            [self.row_map(name, at).term for name in ("logs", "scaled")] for at in columns or self.columns
        )
        return "scaled" if all(logs is scaled for logs, scaled in terms) else view

    def fitted(self, program: Program) -> Program:
        return fitted(for_columns(program, self.inputs), self.table, "none", self._known)

    def row_map(self, view: str, column: int) -> RowMap:
        """A column of many levels is one element here, which holds their codes."""
        if (view, column) not in self._maps:
            rows = self.select((column,))
            if view not in MAPS:
                rows = self.expression(view, (column,))
            else:
                rows = call("codes" if self.has_many_levels(column) else MAPS[view], vector([rows]))
            self._maps[view, column] = RowMap(rows, self.table, self._known)
        return self._maps[view, column]

    def has_many_levels(self, column: int) -> bool:
        return len(self.table.layout.field(column).levels) > MANY_LEVELS

    def widths(self, view: str, columns: Columns) -> list[int]:
        """How many elements each column's `row_map` gives."""
        return [self.row_map(view, column).width for column in columns]
