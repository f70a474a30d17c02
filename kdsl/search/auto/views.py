"""What the search knows of a table's columns before it looks at the labels."""

from functools import cached_property
from typing import Any

import numpy as np

from kdsl.language.program import Program
from kdsl.language.programs import for_columns
from kdsl.language.syntax import Expression, Index, Name, Slice, call, index
from kdsl.search.problem import Problem
from kdsl.table.fitting import Known, fitted
from kdsl.table.usage import columns_of

VIEWS = ("standard", "logscale", "rank")
# Beyond this many columns, only those that screening picks get weights; beyond the second, nothing is scaled.
WIDE, MAX_SCALED = 200, 10_000
SEASONS = (1.0, 7.0, 365.25)  # in days
ROW = Name("x")


class Views:
    """Of a sample of rows, but with what must hold for the `whole` problem."""

    def __init__(self, problem: Problem, whole: Problem | None = None) -> None:
        whole = whole or problem
        self.lowest_target = -np.inf if whole.raw is None else float(whole.raw.min())
        self.declared = {item.name for program in whole.start for item in program.declarations}
        self.table, self.X, self.inputs = problem.table, problem.X, columns_of(problem.table)
        self.gappy = frozenset(whole.table.gappy_columns().tolist())
        self.has_levels = any(field.kind in ("levels", "text") for field in self.table.layout.fields.values())
        only_gaps = (at for at in self.gappy if len(np.unique(self.table.column(at))) == 2)
        self.categorical = frozenset([*np.flatnonzero(problem.levels).tolist(), *only_gaps])
        self.known: Known = {}
        self._time: Any = problem.splitter.time_column

    @cached_property
    def columns(self) -> tuple[int, ...]:
        """Those that vary."""
        if self.table.is_sparse:
            return tuple(np.unique(self.X.indices[self.X.data != 0]).tolist())
        return tuple(np.flatnonzero(self.X.min(axis=0) < self.X.max(axis=0)).tolist())

    @cached_property
    def numbers(self) -> tuple[int, ...]:
        """Those with more than two values in an order."""
        ordered = (at for at in self.columns if at not in self.categorical) if self.is_narrow else ()
        return tuple(at for at in ordered if len(np.unique(self.X[:, at])) > 2)

    @cached_property
    def dates(self) -> tuple[int, ...]:
        return tuple(at for at in self.numbers if self.table.layout.field(at).kind == "date")

    @cached_property
    def times(self) -> tuple[int, ...]:
        """The column by which rows are forecast, if there is one; or else the first date."""
        return (self._time,) if self._time in self.numbers else self.dates[:1]

    @property
    def is_narrow(self) -> bool:
        return not self.table.is_sparse and 0 < len(self.columns) <= WIDE

    @property
    def is_series(self) -> bool:
        """Whether time is all there is to go by."""
        return self.columns == self.times != ()

    @property
    def can_scale(self) -> bool:
        return not self.table.is_sparse and self.inputs.width <= MAX_SCALED

    @cached_property
    def share_a_unit(self) -> bool:
        """Whether the columns span much the same range, as pixels or ratings do, so that scaling may harm."""
        if self.table.is_sparse or self.has_levels or self.categorical or not self.columns:
            return self.table.is_sparse
        low, middle, top = np.quantile(np.ptp(self.X[:, self.columns] / 2, axis=0), [0.25, 0.5, 1])
        return bool(1e-6 < middle < 1e6 and top <= 1.5 * low)

    @cached_property
    def are_counts(self) -> bool:
        """Whether rows could be histograms or sets."""
        if self.has_levels or self.gappy or len(self.columns) < 8 or self.X.min() < 0 or self.X.max() > 1e9:
            return False
        totals = np.ravel(self.X.sum(axis=1))
        return bool(self.share_a_unit or totals.std() < 0.05 * totals.mean())

    @cached_property
    def are_bits(self) -> bool:
        values = self.X.data if self.table.is_sparse else self.X
        return self.are_counts and bool(((values == 0) | (values == 1)).all())

    @cached_property
    def seasons(self) -> list[tuple[int, float]]:
        """Each date column with the day, week or year that it runs through, in more than two steps."""
        days = {at: np.unique(self.X[:, at]) for at in self.dates}
        return [
            (at, period)
            for at, values in days.items()
            for period in SEASONS
            if np.ptp(values) >= 1.5 * period > 3 * np.diff(values).min()
            and len(np.unique((values % period / period).round(3) % 1)) > 2
        ]

    def column(self, at: int) -> Expression:
        return index(ROW, self.inputs.selectors[at])

    def number(self, at: int) -> Expression:
        """The column as it is, but for its gaps."""
        return call("filled", self.column(at)) if at in self.gappy else self.column(at)

    @property
    def raw_view(self) -> str:
        """The least that makes every cell a number."""
        return "onehot" if self.has_levels else "filled" if self.gappy else ""

    def columns_in(self, root: Expression) -> set[int]:
        """Those that an expression names; all, if it reads a row whole."""
        picks = [node for node in root.walk() if isinstance(node, Index) and node.args[0] == ROW]
        if sum(node == ROW for node in root.walk()) > len(picks):
            return set(self.columns)
        return {at for node in picks for selector in node.selectors for at in self.positions(selector)}

    def positions(self, selector: int | str | Slice) -> range:
        if isinstance(selector, Slice):
            return range(self.inputs.width)[slice(*selector)]
        at = self._places[selector] if isinstance(selector, str) else selector % self.inputs.width
        return range(at, at + 1)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.inputs.names or ())}

    def fitted(self, program: Program) -> Program:
        return fitted(for_columns(program, self.inputs), self.table, "none", self.known)
