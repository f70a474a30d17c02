"""The test of a kernel on a sample of the user's own rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kdsl.analysis.refutation import SEARCH_BUDGET, Counterexample, Probe
from kdsl.language.binding import Binder
from kdsl.language.evaluation import Array
from kdsl.language.terms import Term, X
from kdsl.table.table import Table
from kdsl.table.usage import columns_of, computed_columns, require_numbers

SAMPLE = 300


class Empirical(NamedTuple):
    """`undefined` counts the sampled rows that were left out because a value was not finite."""

    rows: int
    of_rows: int
    undefined: int
    smallest_eigenvalue: float | None
    largest_eigenvalue: float | None
    symmetric: bool | None
    psd: bool | None

    def __str__(self) -> str:
        start = f"on {self.rows:,} of {self.of_rows:,} rows"
        if self.psd is None:
            return f"{start} the kernel is not finite"
        verdict = "PSD up to rounding" if self.psd else "not PSD" if self.symmetric else "not symmetric"
        left_out = f"; {self.undefined:,} rows on which it is not finite are left out" * bool(self.undefined)
        eigenvalues = f"eigenvalues from {self.smallest_eigenvalue:.3g} to {self.largest_eigenvalue:.3g}"
        return f"{start} it is {verdict}, with {eigenvalues}{left_out}"


def is_nonnegative(columns: Term, table: Table) -> bool:
    """In every row, and not only in the sample."""
    positions = Binder(columns_of(table)).bind(columns).value
    return not ((table.values if columns is X else table.values[:, np.ravel(positions)]) < 0).sum()


def _sample(table: Table, count: int) -> Array:
    chosen = table.values[np.sort(np.random.default_rng(0).choice(len(table), count, replace=False))]
    return np.asarray(chosen.toarray() if table.is_sparse else chosen, dtype=np.float64)


def examined(
    term: Term, table: Table, values: Mapping[str, float]
) -> tuple[Empirical, Counterexample | None]:
    probe, available = Probe(term, columns_of(table), values), len(table)
    require_numbers(
        table.layout, computed_columns([probe.term], probe.binder) if table.layout.fields else set()
    )
    count = probe.affordable(min(SAMPLE, available), SEARCH_BUDGET)
    points, gram = probe.defined(_sample(table, count))
    if not len(points):
        return Empirical(count, available, count, None, None, None, None), None
    pair = probe.asymmetry(points, gram)
    found = pair or probe.indefiniteness(points, gram)
    smallest, largest = np.linalg.eigvalsh(gram / 2 + gram.T / 2)[[0, -1]].tolist()
    empirical = Empirical(count, available, count - len(points), smallest, largest, not pair, not found)
    return empirical, found and replace(found, layout=table.layout)
