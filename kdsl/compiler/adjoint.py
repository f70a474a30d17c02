"""A symmetric kernel's Gram matrix K, and the gradient of `sum(G * K)` by its `param`s in one reverse pass.

The pass goes back through the plan's three stages: the scalar tail in the tile code, the pair reductions as
matrix products, and the row maps in NumPy. It costs a few Gram matrices, however many `param`s there are.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from kdsl.analysis.reverse import adjoint_terms, pulled_back, varying_parts
from kdsl.compiler.diagnosis import NotFinite
from kdsl.compiler.drivers import Floats
from kdsl.compiler.engine import Engine, Rows, padded
from kdsl.compiler.jit import jit
from kdsl.compiler.levels import without_indicators
from kdsl.compiler.lowering import is_pair, lower, unrolled
from kdsl.compiler.memory import aligned
from kdsl.compiler.plan import Plan, blocked_form
from kdsl.compiler.sparse_engine import DOUBLE
from kdsl.compiler.workspace import Workspace
from kdsl.language.evaluation import Array, evaluate
from kdsl.language.primitives import REDUCTIONS
from kdsl.language.terms import LEFT, RIGHT, Term, postorder, rebuilt, swap

BAND_ROWS = 64


class Differentiable:
    """Reductions that no `param` reaches are computed once, and kept by the workspace."""

    def __init__(self, term: Term, workspace: Workspace) -> None:
        self.workspace, self.binder, self.count = workspace, workspace.binder(), workspace.count
        self.root = self._lowered(self.binder.bind(term))
        self.varying = varying_parts(self.root)
        self.tail = Plan([self.root], self.binder, given=True)
        self.reductions = {
            part: Plan([part], self.binder) for part in self.tail.given if part in self.varying
        }
        self.row_maps = [part for plan in (self.tail, *self.reductions.values()) for part in plan.row_maps]
        self.varying |= {part for row_map in self.row_maps for part in varying_parts(row_map)}
        fixed = [
            part for part in postorder(self.row_maps, self.varying.__contains__) if part not in self.varying
        ]
        self._fixed = workspace.row_values(fixed)
        self._given = {part: self._buffer(part) for part in self.tail.given}

    def gram(self, values: Mapping[str, float]) -> Floats:
        """The point that `gradients` then refers to."""
        self._params = {Term("param", value=name): np.array([value]) for name, value in values.items()}
        self._values, self._point = evaluate(self.row_maps, self._fixed | self._params), values
        for part, plan in self.reductions.items():
            rows = self._rows(plan)
            Engine(plan, values, _is_mirrored(part), fuse=False).fill(self._given[part][None], rows, rows)
        out, rows = aligned((1, self.count, self.count), DOUBLE), self._rows(self.tail)
        given = [self._given[part] for part in self.tail.given]
        if (
            Engine(self.tail, values, True, fuse=False).fill(out, rows, rows, given)
            and not np.isfinite(out).all()
        ):
            raise NotFinite("a value of the kernel is not finite")
        return out[0]

    def gradients(self, weights: Sequence[Floats]) -> Array:
        """For each symmetric matrix G, a row with the derivatives by the values that `gram` was given."""
        if not self._adjoints:
            return np.zeros((len(weights), len(self._point)))
        plan, values = self._backward, evaluate(self._constants, self._values | self._params)
        engine, features = Engine(plan, self._point, False, fuse=False), self._rows(plan).features
        seeds = {part: np.zeros((len(weights), *values[part].shape)) for part in self._seeded}
        planes = aligned((len(plan.terms), BAND_ROWS, self.count), DOUBLE)
        sides = {
            part: Sides(part, values, len(weights)) for part in self.reductions if part in self._adjoints
        }
        for start in range(0, self.count, BAND_ROWS):
            stop = min(start + BAND_ROWS, self.count)
            given = [self._given[part][start:] for part in plan.given]
            engine.fill(planes, Rows(features[start:stop], None), Rows(features[:stop], None), given)
            band, by_row, by_column = np.empty((stop - start, stop)), np.empty(stop - start), np.empty(stop)
            for plane, part in zip(planes, self._adjoints, strict=True):
                for number, matrix in enumerate(weights):
                    _weigh(plane, matrix, start, band, by_row, by_column)
                    if part in sides:
                        sides[part].add(number, start, band, by_row, by_column)
                    elif part.rows == LEFT:
                        seeds[part][number, start:stop, 0] += by_row
                    elif part.rows == RIGHT:
                        seeds[swap(part)][number, :stop, 0] += by_column
                    else:
                        seeds[part][number] += by_row.sum()
        for side in sides.values():
            for part, adjoint in side.adjoints():
                if part in self.varying:
                    seeds[part] = seeds.get(part, 0) + adjoint
        found = defaultdict(lambda: np.zeros(len(weights)), pulled_back(seeds, values, self.varying))
        return np.array([found[name] for name in self._point]).T

    def _lowered(self, bound: Term) -> Term:
        """With each varying reduction either one of the three common ones, or spelt out."""
        (root,) = lower(without_indicators([bound], self.binder), self.binder)
        varying, done = varying_parts(root), dict[Term, Term]()
        for term in postorder([root], varying.__contains__):
            done[term] = part = rebuilt(term, [done[arg] for arg in term.args]) if term in varying else term
            if (
                term in varying
                and part.op in REDUCTIONS
                and not (blocked_form(part) if is_pair(part) else part.op == "sum")
            ):
                done[term] = unrolled(part, self.binder)
        return done[root]

    def _is_input(self, term: Term) -> bool:
        return not is_pair(term) or term.op in REDUCTIONS

    @cached_property
    def _adjoints(self) -> dict[Term, Term]:
        return adjoint_terms(self.root, lambda term: not self._is_input(term), self.varying)

    @cached_property
    def _backward(self) -> Plan:
        return Plan(list(self._adjoints.values()), self.binder, given=True)

    @cached_property
    def _constants(self) -> list[Term]:
        return [part for part in self._adjoints if not part.rows]

    @cached_property
    def _seeded(self) -> set[Term]:
        return {swap(part) if part.rows == RIGHT else part for part in self._adjoints if not is_pair(part)}

    def _buffer(self, reduction: Term) -> Floats:
        if reduction not in self.varying:
            return self.workspace.reduction(reduction)
        out = padded(self.count, self.count, DOUBLE)
        out[self.count :] = out[:, self.count :] = 0
        return out

    def _rows(self, plan: Plan) -> Rows:
        values, features = (
            evaluate(plan.row_maps, self._values | self._params),
            np.empty((self.count, plan.features)),
        )
        for part, offset in plan.row_maps.items():
            features[:, offset : offset + values[part].shape[-1]] = values[part]
        return Rows(features, None)


def _is_mirrored(reduction: Term) -> bool:
    _, left, right = blocked_form(reduction) or ("", reduction, reduction)
    return swap(left) is right


class Sides:
    """The derivatives by the two vectors of a `dot`, `sqdist` or `l1dist`, gathered band by band."""

    def __init__(self, reduction: Term, values: Mapping[Term, Array], count: int) -> None:
        self.op, left, right = blocked_form(reduction) or ("", reduction, reduction)
        self.terms = left, swap(right)
        self.left, self.right = (values[term] for term in self.terms)
        if self.op == "sqdist":  # An offset would cancel.
            self.left, self.right = self.left - self.left[0], self.right - self.left[0]
        elif self.op == "l1dist":
            self.left, self.right = np.ascontiguousarray(self.left.T), np.ascontiguousarray(self.right.T)
        self.by_left, self.by_right = np.zeros((2, count, *self.left.shape))

    def add(self, number: int, start: int, band: Array, by_row: Array, by_column: Array) -> None:
        stop = band.shape[1]
        if self.op == "l1dist":
            _add_signs(band, start, self.left, self.right, self.by_left[number], self.by_right[number])
            return
        left, right = self.left[start:stop], self.right[:stop]
        by_left, by_right = band @ right, band.T @ left
        if self.op == "sqdist":
            by_left, by_right = (
                2 * (by_row[:, None] * left - by_left),
                2 * (by_column[:, None] * right - by_right),
            )
        self.by_left[number, start:stop] += by_left
        self.by_right[number, :stop] += by_right

    def adjoints(self) -> list[tuple[Term, Array]]:
        found = zip(self.terms, (self.by_left, self.by_right), strict=True)
        return [(term, by.swapaxes(1, 2) if self.op == "l1dist" else by) for term, by in found]


@jit(allocates=False, fastmath={"reassoc", "contract"})
def _weigh(plane: Floats, weights: Floats, start: int, band: Array, by_row: Array, by_column: Array) -> None:
    """A pair left of the diagonal block stands for its mirror image too. A pole at distance 0 counts as 0."""
    by_column[:] = 0.0
    for a in range(len(band)):
        total, slopes, own, out = 0.0, plane[a], weights[start + a], band[a]
        for b in range(len(out)):
            value = (slopes[b] if abs(slopes[b]) < 1e300 else 0.0) * own[b] * (2.0 if b < start else 1.0)
            out[b] = value
            by_column[b] += value
            total += value
        by_row[a] = total


@jit(allocates=False, fastmath={"reassoc", "contract"})
def _add_signs(band: Array, start: int, left: Array, right: Array, by_left: Array, by_right: Array) -> None:
    for column in range(len(left)):
        others, target = right[column], by_right[column]
        for a in range(len(band)):
            own, total, row = left[column, start + a], 0.0, band[a]
            for b in range(len(row)):
                value = (row[b] if own > others[b] else 0.0) - (row[b] if own < others[b] else 0.0)
                target[b] -= value
                total += value
            by_left[column, start + a] += total
