"""How a model takes later rows: as the table that it was trained on."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from kdsl.language.binding import Binder
from kdsl.language.errors import KdslError, KdslWarning
from kdsl.language.expansion import expand
from kdsl.language.program import Program
from kdsl.table.reading import as_table, unseen_levels
from kdsl.table.sparse import cut, dense, stays_sparse
from kdsl.table.spelling import listed, shown
from kdsl.table.statistics import median
from kdsl.table.table import Layout, Table
from kdsl.table.usage import columns_of, computed_columns, has_words

MAX_UNCUT = 2**21
FAR = 0.5  # of a column's range in training


def later_table(rows: Any, layout: Layout) -> Table:
    table = as_table(rows, layout)
    for at, field in table.layout.fields.items():
        if field.kind == "date" and at not in layout.fields:
            raise KdslError(f"column {shown(layout.name(at))} holds dates, but held numbers in training")
    for note in unseen_levels(table, layout) if layout.fields else ():
        warnings.warn(note, KdslWarning, stacklevel=4)
    return table


class Intake(NamedTuple):
    """The kernel takes the gaps of a column that had some in training. Elsewhere a gap is the median."""

    layout: Layout
    fills: np.ndarray | None = None  # NaN where gaps stay; None for wide sparse rows, whose gaps are zeros
    kept: np.ndarray | None = None  # the columns that training used, of more than `MAX_UNCUT`
    ranges: np.ndarray | None = None  # each column's least and greatest value; NaN where they do not matter

    @classmethod
    def of(cls, table: Table) -> "Intake":
        for field in table.layout.fields.values():
            if field.fault:
                raise KdslError(field.fault)
        if not len(table):
            raise KdslError(f"Found array with 0 sample(s) (shape={table.shape}); a fit needs rows")
        layout, values, kept = table.layout, table.values, None
        if table.is_sparse and layout.width > MAX_UNCUT:
            used = np.unique(values.indices[values.data != 0]).astype(np.int64)
            kept = used if len(used) else np.zeros(1, np.int64)
            values = cut(values, kept)
        if table.is_sparse and (kept is not None or stays_sparse(values.shape, values.nnz)):
            layout = Layout(layout.width)
        if table.is_sparse and stays_sparse(values.shape, values.nnz):
            return cls(layout, None, kept)
        values = dense(values) if table.is_sparse else values
        fills = np.array([median(np.sort(column)) for column in values.T], np.float64)
        fills[np.isnan(values).any(axis=0)] = np.nan
        fills[[at for at, field in layout.fields.items() if has_words(field)]] = np.nan
        return cls(layout._replace(names=layout.names and tuple(layout.names)), fills, kept)

    def for_kernels(self, programs: Iterable[Program], training: Table) -> "Intake":
        """It fills only the gaps that these fitted kernels cannot take, and minds what they read."""
        if self.fills is None or self.kept is not None:
            return self
        fills, ranges = np.full_like(self.fills, np.nan), np.full((2, self.width), np.nan)
        for program in programs:
            binder = Binder(program.inputs or columns_of(Table(None, self.layout)))
            terms = [binder.bind(expand(program))]
            needed = list(computed_columns(terms, binder, unfilled=True))
            fills[needed] = self.fills[needed]
            for at in computed_columns(terms, binder):
                if self.layout.field(at).kind in ("number", "date"):
                    ranges[:, at] = np.fmin.reduce(training.column(at)), np.fmax.reduce(training.column(at))
        ranges[:, ranges[0] == ranges[1]] = np.nan
        return self._replace(fills=fills, ranges=ranges)

    def far_outside(self, table: Table) -> str:
        """A note if some of these rows, which `table` gave, lie far beyond those of training."""
        if self.ranges is None or table.is_sparse:
            return ""
        low, high = self.ranges
        reach = FAR * high - FAR * low
        if not (far := (table.values < low - reach) | (table.values > high + reach)).any():
            return ""
        names = [shown(self.layout.name(at)) for at in np.flatnonzero(far.any(axis=0)).tolist()]
        return (
            f"{far.any(axis=1).sum():,} of {len(table):,} rows lie far outside the training range of "
            f"{listed(names, 5)}; their predictions may be far off"
        )

    @property
    def width(self) -> int:
        """Of the rows that the kernel reads."""
        return self.layout.width if self.kept is None else len(self.kept)

    def table(self, rows: Any) -> Table:
        """The input is never changed, but its values may be shared."""
        table = later_table(rows, self.layout)
        values, layout = table.values, table.layout
        if self.kept is not None:
            values = cut(values, self.kept) if table.is_sparse else values[:, self.kept]
            layout = Layout(self.width)
        if (
            table.is_sparse
            and self.fills is not None
            and len(self.fills) == layout.width
            and not stays_sparse(values.shape, values.nnz)
        ):
            values = dense(values)
        return Table(self._filled(values.astype(np.float64, copy=False)), layout)

    def _filled(self, values: Any) -> Any:
        is_dense = isinstance(values, np.ndarray)
        if not (gaps := np.isnan(values if is_dense else values.data)).any():
            return values
        if is_dense:
            return np.where(gaps, 0 if self.fills is None else self.fills, values)
        values = values.copy()
        values.data[gaps] = 0 if self.fills is None else self.fills[values.indices[gaps]]
        return values
