"""A search over widths, scales and kinds of rows for a Gram matrix that is asymmetric or indefinite."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from kdsl.analysis.intervals import COMPARISONS
from kdsl.language.binding import Binder
from kdsl.language.errors import KdslError
from kdsl.language.evaluation import Array, evaluate, value_of
from kdsl.language.tables import Columns
from kdsl.language.terms import BOTH, Term, X, Z, postorder, with_values
from kdsl.table.spelling import listed
from kdsl.table.table import Field, Layout
from kdsl.table.usage import cell_text

# How many rows, and how far they spread.
DRAWS = [*((40, scale) for scale in (1, 0.3, 3, 0.1, 10, 0.02, 100, 3000)), (150, 0.7), (150, 0.2)]
# Work is counted in array elements, and a call to NumPy as so many.
CALL_COST, MATRIX_BUDGET, SEARCH_BUDGET = 2_000, 10_000_000, 100_000_000
# A finding exceeds this share of the largest entry, and `MARGIN` times what `NOISE` in each operation does.
TOLERANCE, NOISE, MARGIN = 1e-7, 1e-14, 10
SHOWN = 12  # columns of a row
EXACT = frozenset({"x", "z", "const", "place", "pick", "select", "concat", "where", "require", "min", "max"})


@dataclass(frozen=True, eq=False)
class Counterexample:
    """Rows whose Gram matrix has a negative `eigenvalue`; or, where that is None, two that show asymmetry."""

    points: Array
    gram: Array
    eigenvalue: float | None
    names: tuple[str, ...] | None = None
    params: Mapping[str, float] = field(default_factory=dict)
    layout: Layout | None = None  # to spell levels and dates
    gap: float | None = None  # k(a, b) - k(b, a), where it is too small to be read from `gram`

    def __str__(self) -> str:
        values = listed([f"{name} = {value:g}" for name, value in self.params.items()])
        start = f"with {values}, " if values else ""
        if self.eigenvalue is None:
            a, b = self.rows()
            if self.gap is not None:
                return f"{start}k(a, b) - k(b, a) = {self.gap:.3g} for a = {a} and b = {b}"
            there, back = self.gram[0, 1], self.gram[1, 0]
            return f"{start}k(a, b) = {there:.9g} but k(b, a) = {back:.9g} for a = {a} and b = {b}"
        rows = "1 row" if len(self.points) == 1 else f"{len(self.points)} rows"
        return f"{start}the Gram matrix of {rows} has the eigenvalue {self.eigenvalue:.3g}"

    def rows(self) -> list[str]:
        layout = self.layout or Layout(self.points.shape[1])
        cells = ([cell_text(v, layout.field(at)) for at, v in enumerate(row[:SHOWN])] for row in self.points)
        return [f"[{', '.join(row)}{', ...' * (layout.width > SHOWN)}]" for row in cells]


class Probe:
    """A kernel on inputs of one width, with numbers for its `param`s."""

    def __init__(self, term: Term, columns: Columns, values: Mapping[str, float]) -> None:
        self.binder = binder = Binder(columns)
        self.term, self.columns, self.values = binder.bind(with_values(term, values)), columns, values
        named = Field("levels", tuple(part.value for part in postorder([term]) if part.op == "level"))
        self.layout = Layout(columns.width, None, dict.fromkeys(range(min(columns.width, SHOWN)), named))
        self.parts, self.work = postorder([self.term]), 0
        self.per_pair = sum(binder.widths.get(part, 1) for part in self.parts if part.rows == BOTH)
        self.per_row = columns.width + sum(binder.widths.get(part, 1) for part in self.parts if part.rows)

    def cost(self, rows: int) -> int:
        return (self.per_pair * rows + self.per_row) * rows + CALL_COST * len(self.parts)

    def affordable(self, rows: int, budget: int) -> int:
        """How many of these rows fit the budget; at least two."""
        return next((count for count in range(rows, 2, -1) if self.cost(count) <= budget), min(rows, 2))

    def gram(self, points: Array, noise: float = 0, seed: int = 0) -> Array:
        self.work += self.cost(len(points))
        block = max(1, MATRIX_BUDGET // ((self.per_pair + 1) * len(points)))
        gram = np.empty((len(points), len(points)))
        for start in range(0, len(points), block):
            values = evaluate([self.term], {X: points[start : start + block, None], Z: points[None]})
            if noise:
                self._disturb(values, noise, np.random.default_rng(seed))
            gram[start : start + block] = values[self.term][..., 0]
        return gram

    def defined(self, points: Array) -> tuple[Array, Array]:
        """The rows among which every value is finite, and their Gram matrix."""
        gram = self.gram(points)
        kept = np.flatnonzero(np.isfinite(gram.diagonal()))
        faults = ~np.isfinite(gram[np.ix_(kept, kept)])
        faults |= faults.T
        usable = np.ones(len(kept), dtype=bool)
        for row in np.argsort(faults.sum(axis=1), kind="stable") if faults.any() else ():
            usable &= ~(faults[row] & usable[row])
        kept = kept[usable]
        return points[kept], gram[np.ix_(kept, kept)]

    def asymmetry(self, points: Array, gram: Array) -> Counterexample | None:
        gaps = np.abs(gram / 2 - gram.T / 2)
        pair = np.array(np.unravel_index(gaps.argmax(), gaps.shape))
        gap, gram = gaps.max(), gram[np.ix_(pair, pair)]
        if gap > TOLERANCE * np.abs(gram).max() and gap > self._rounding(points[pair], gram):
            return Counterexample(points[pair], gram, None, self.columns.names, self.values, self.layout)
        return None

    def indefiniteness(self, points: Array, gram: Array) -> Counterexample | None:
        """On as few of the rows as show it."""
        size = np.abs(gram).max() or 1.0
        if np.linalg.eigvalsh(gram / size)[0] >= -TOLERANCE:
            return None
        eigenvalues, vectors = np.linalg.eigh(gram / size)
        order = np.argsort(-np.abs(vectors[:, 0]), kind="stable")
        for count in [*(count for count in (1, 2, 3, 4, 5, 6, 8, 12, 20) if count < len(order)), len(order)]:
            part = gram[np.ix_(order[:count], order[:count])]
            lowest = float(np.linalg.eigvalsh(part / size)[0])
            if lowest < min(-TOLERANCE, eigenvalues[0] / 100) and -lowest * float(size) > self._rounding(
                points[order[:count]], part
            ):
                return Counterexample(
                    points[order[:count]],
                    part,
                    lowest * float(size),
                    self.columns.names,
                    self.values,
                    self.layout,
                )
        return None

    def _rounding(self, points: Array, gram: Array) -> float:
        """A generous bound on how far rounding moves an eigenvalue; not a number where there is none."""
        # Both ways, since one may leave the domain of `acos` or `sqrt`.
        disturbed = [self.gram(points, noise, seed) for noise in (NOISE, -NOISE) for seed in range(2)]
        with np.errstate(all="ignore"):
            shifts = np.fmax.reduce(np.abs(np.array(disturbed) - gram))
            return float(MARGIN * (shifts + shifts.T).sum(axis=1).max())

    def _disturb(self, values: dict[Term, Array], noise: float, random: np.random.Generator) -> None:
        with np.errstate(all="ignore"):
            for part in self.parts:
                if part.args and part.op not in COMPARISONS:
                    value = value_of(part, [values[arg] for arg in part.args])
                    is_exact = part.op in EXACT
                    values[part] = (
                        value if is_exact else value * (1 + noise * random.normal(size=value.shape))
                    )


class Search:
    """Runs the same way every time, within a fixed amount of work."""

    def __init__(
        self, term: Term, inputs: Sequence[Columns], settings: Sequence[Mapping[str, float]]
    ) -> None:
        self.term, self.inputs, self.settings = term, [*inputs[:5], *inputs[5:][-1:]], settings

    def counterexample(self, is_symmetric: bool) -> Counterexample | None:
        """Asymmetry, unless that is ruled out, comes before a negative eigenvalue."""
        found = None
        for probe, points, gram in self.grams():
            if not is_symmetric and (pair := probe.asymmetry(points, gram)):
                return pair
            found = found or probe.indefiniteness(points, gram)
            if found and is_symmetric:
                break
        return found

    def probes(self) -> Iterator[list[Probe]]:
        """For each setting that the kernel takes, one for each input."""
        for values in self.settings:
            with suppress(KdslError):
                yield [Probe(self.term, columns, values) for columns in self.inputs]

    def grams(self) -> Iterator[tuple[Probe, Array, Array]]:
        for probes in self.probes():
            random, budget = np.random.default_rng(0), SEARCH_BUDGET // min(len(self.settings), 4)
            for (count, scale), kind, probe in product(DRAWS, ("normal", "positive", "lattice"), probes):
                shape = probe.affordable(count, MATRIX_BUDGET), probe.columns.width
                points, gram = probe.defined(_rows(kind, scale, shape, random))
                if len(points):
                    yield probe, points, gram
                if sum(probe.work for probe in probes) > budget:
                    break


def _rows(kind: str, scale: float, shape: tuple[int, int], random: np.random.Generator) -> Array:
    """With few digits, so that the printed rows are the tested ones."""
    if kind == "lattice":
        drawn = random.integers(0, max(2, int(shape[0] ** (1 / shape[1]))), size=(4 * shape[0], shape[1]))
        hundredths = 100 * np.array(list({row.tobytes(): row for row in drawn}.values())[: shape[0]])
    else:
        hundredths = np.round(100 * random.normal(size=shape))
    return np.round((np.abs(hundredths) if kind == "positive" else hundredths) * scale / 100, 4) + 0.0
