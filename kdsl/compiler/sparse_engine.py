"""The engine for wide sparse rows. Pair sums come from their entries, and the tile code does the rest.

That takes row maps that keep zeros at zero. Any other kernel gets dense rows, a bounded block at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from kdsl.compiler.drivers import Floats
from kdsl.compiler.engine import Engine, Rows, padded
from kdsl.compiler.lowering import is_pair_vector
from kdsl.compiler.plan import Plan, blocked_form
from kdsl.compiler.sparse_sums import Body, SparseVector, pair_sums
from kdsl.compiler.threads import parallel_map
from kdsl.language.evaluation import Array, evaluate, value_of
from kdsl.language.terms import BOTH, LEFT, NEITHER, Term, X, postorder, swap

NARROW = 64
DENSE_SHARE = 0.1
BAND_PAIRS = 2**17
DENSE_BLOCK_VALUES = 2**24
DOUBLE = np.dtype(np.float64)


def is_wide_sparse(rows: Any) -> bool:
    if not (hasattr(rows, "nnz") and rows.ndim == 2):
        return False
    return bool(rows.shape[1] > NARROW and rows.nnz <= DENSE_SHARE * rows.shape[0] * rows.shape[1])


class NeedsDense(Exception):
    pass


class SparseRows(Rows):
    """`vectors` is None if the kernel needs these rows dense."""

    vectors: dict[Term, SparseVector] | None = None

    def __getitem__(self, chosen: Any) -> SparseRows:
        plain = super().__getitem__(chosen)
        part, rows = SparseRows(plain.features, plain.source, plain.positions), np.arange(len(self))[chosen]
        if self.vectors is not None:
            part.vectors = {term: SparseVector(vector.matrix[rows]) for term, vector in self.vectors.items()}
        return part


class SparseEngine(Engine):
    def __init__(self, plan: Plan, values: Mapping[str, float], symmetric: bool, fuse: bool = True) -> None:
        super().__init__(Plan(plan.terms, plan.binder, given=True), values, symmetric, fuse)
        self.dense = Engine(plan, values, symmetric, fuse)
        self.sums = [PairSum(term, self) for term in self.plan.given]

    def mapped(self, matrix: Any, dtype: np.dtype[Any]) -> SparseRows:
        matrix = sparse.csr_array(matrix, dtype=np.float64)
        rows = SparseRows(np.zeros((matrix.shape[0], self.plan.features), dtype), matrix)
        needed = [term for item in self.sums for term in item.inputs.values()]
        try:
            if not all(item.is_sparse for item in self.sums):
                raise NeedsDense
            with np.errstate(all="ignore"):
                scalars, vectors = _map_rows([*self.plan.row_maps, *needed], matrix, self.params)
                for term, offset in self.plan.row_maps.items():
                    rows.features[:, offset] = scalars[term][:, 0]
            rows.vectors = {term: vectors[term] for term in needed}
        except NeedsDense:
            pass
        return rows

    def fill(self, out: Floats, left: Rows, right: Rows, given: Sequence[Floats] = ()) -> bool:
        def keep(rows: slice, columns: slice, block: Floats) -> None:
            out[:, rows, columns] = block

        return self._in_blocks(left, right, keep, out)

    def multiply(self, left: Rows, right: Rows, weights: Floats) -> Array:
        out = np.zeros((len(left), weights.shape[1]))

        def add(rows: slice, columns: slice, block: Floats) -> None:
            out[rows] += np.einsum("ij,jk->ik", block[0], weights[columns])

        self._in_blocks(left, right, add)
        return out

    def _in_blocks(
        self, left: Any, right: Any, use: Callable[[slice, slice, Floats], None], out: Floats | None = None
    ) -> bool:
        dtype, planes = left.features.dtype, len(self.plan.terms)
        if not len(left) * len(right):
            return False
        if left.vectors is None or right.vectors is None:
            step, failed = (
                max(1, min(2048, DENSE_BLOCK_VALUES // max(self.columns.width, self.dense.plan.features))),
                False,
            )
            for columns in _slices(len(right), step):
                others = self._densified(right, columns)
                for rows in _slices(len(left), step):
                    block = np.empty((planes, rows.stop - rows.start, len(others)), dtype)
                    failed |= self.dense.fill(block, self._densified(left, rows), others)
                    use(rows, columns, block)
            return failed
        fillers = [item.filler(left.vectors, right.vectors) for item in self.sums]

        def run(rows: slice) -> bool:
            given = [fill(rows, dtype) for fill in fillers]
            direct = out is not None and planes == 1
            shape = planes, rows.stop - rows.start, len(right)
            block = out[:, rows] if out is not None and direct else np.empty(shape, dtype)
            failed = Engine.fill(self, block, Rows(left.features[rows], None), right, given)
            if not direct:
                use(rows, slice(len(right)), block)
            return failed

        self.tile(len(left) * len(right), dtype)
        return any(parallel_map(run, _slices(len(left), max(4, BAND_PAIRS // len(right)))))

    def _densified(self, rows: Rows, part: slice) -> Rows:
        chosen = part if rows.positions is None else rows.positions[part]
        return self.dense.mapped(rows.source[chosen], rows.features.dtype)


class PairSum:
    """One reduction over both rows. `inputs` maps the row vectors in its body to functions of `x`."""

    def __init__(self, term: Term, engine: Engine) -> None:
        self.body, self.width = term.args[0], engine.plan.binder.width(term.args[0])
        leaves = [part for part in postorder([self.body], is_pair_vector) if not is_pair_vector(part)]
        self.inputs = {
            part: part if part.rows == LEFT else swap(part) for part in leaves if part.rows != NEITHER
        }
        fixed = [part for part in leaves if part.rows == NEITHER]
        self.fixed = {part: value for part, value in evaluate(fixed, engine.params).items() if part in fixed}
        self.name = (blocked_form(term) or [None])[0]
        self.is_sparse = (
            term.op == "sum"
            and all(part.is_vector and part.rows != BOTH for part in self.inputs)
            and len({_base(part) for part in self.inputs.values()}) == 1
            and bool(np.isfinite(self._at_zero()).all())
        )

    def _at_zero(self) -> Array:
        return evaluate([self.body], self.fixed | dict.fromkeys(self.inputs, np.zeros(1)))[self.body]

    def filler(
        self, left: dict[Term, SparseVector], right: dict[Term, SparseVector]
    ) -> Callable[[slice, Any], Floats]:
        vectors = {part: (left if part.rows == LEFT else right)[term] for part, term in self.inputs.items()}
        data = {part: np.append(vector.matrix.data, 0) for part, vector in vectors.items()}
        sides = {part.rows == LEFT: vector for part, vector in vectors.items()}
        at_zero = self._at_zero()
        empty = float(np.broadcast_to(at_zero, self.width).sum() if at_zero.any() else 0)

        def body(columns: Any, a: Any, b: Any) -> Array:
            """Less its value at two zeros, which is added for all columns at the end."""
            known = {
                part: np.atleast_1d(values[a if part.rows == LEFT else b]) for part, values in data.items()
            }
            known |= {part: value[columns] if part.is_vector else value for part, value in self.fixed.items()}
            value = evaluate([self.body], known)[self.body] - (
                at_zero[columns] if len(at_zero) > 1 else at_zero
            )
            return np.broadcast_to(value, len(columns))

        alone = _own_parts(body, sides[True], sides[False])

        def fill(rows: slice, dtype: Any) -> Floats:
            shape = rows.stop - rows.start, len(alone[1])
            out = padded(*shape, DOUBLE)
            with np.errstate(all="ignore"):
                pair_sums(self.name, body, sides[True], sides[False], rows, alone, out)
                if empty:
                    out += empty
                if dtype == DOUBLE:
                    return out
                single = padded(*shape, dtype)
                single[:, : shape[1]] = out[:, : shape[1]]
                return single

        return fill


def _own_parts(body: Body, left: SparseVector, right: SparseVector) -> tuple[Array, Array]:
    return (
        left.row_sums(body(left.matrix.indices, slice(-1), -1)),
        right.row_sums(body(right.matrix.indices, -1, slice(-1))),
    )


def dense_parts(roots: Sequence[Term], matrix: Any) -> dict[Term, Array]:
    """The values of the smallest parts of these row maps that read sparse rows, and are narrow themselves."""

    def narrows(term: Term) -> bool:
        return (
            X in term.args if term.op in ("pick", "select") else term.op == "sum" and X in _base(term.args[0])
        )

    parts = list(filter(narrows, postorder(roots, lambda term: not narrows(term))))
    with np.errstate(all="ignore"):
        sums = _map_rows([part for part in parts if part.op == "sum"], sparse.csr_array(matrix), {})[0]
    return {
        part: sums[part] if part.op == "sum" else matrix[:, np.ravel(part.value)].toarray() for part in parts
    }


def _slices(count: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def _base(root: Term) -> frozenset[Term]:
    """The selections of columns that a vector is computed from."""
    parts = postorder([root], lambda term: term.is_vector and term.op != "select")
    return frozenset(term for term in parts if term.op in ("x", "select") and term.rows)


def _map_rows(
    roots: list[Term], matrix: Any, params: Mapping[Term, Array]
) -> tuple[dict[Term, Array], dict[Term, SparseVector]]:
    """A vector of the rows has its entries in the second result, and in the first its value at a zero."""
    dense, vectors = {**params, X: np.zeros(1)}, {X: SparseVector(matrix)}
    for term in postorder(roots):
        if term in dense:
            continue
        args, inputs = (
            [dense[arg] for arg in term.args],
            [vectors[arg] for arg in term.args if arg in vectors],
        )
        if not inputs and not (term.is_vector and term.rows):
            dense[term] = value_of(term, args)
        elif term.op in ("concat", "prod", "esym") or (
            term.op in ("pick", "select", "sum") and args[0].any()
        ):
            raise NeedsDense
        elif term.op == "pick":
            dense[term] = inputs[0].matrix[:, term.value : term.value + 1].toarray()
        elif term.op == "sum":
            dense[term] = inputs[0].row_sums(inputs[0].matrix.data)[:, None]
        elif term.op == "select":
            dense[term] = np.zeros(1)
            vectors[term] = SparseVector(inputs[0].matrix[:, list(term.value)].sorted_indices())
        elif len(_base(term)) != 1 or (
            any(arg.ndim == 2 for arg in args) and any(arg.shape[-1] > 1 for arg in args)
        ):
            raise NeedsDense  # At a zero, it would have a value for each row and column.
        else:
            dense[term], vectors[term] = value_of(term, args), _elementwise(term, inputs[0], dense, vectors)
    if any(dense[term].any() for term in roots if term.is_vector):
        raise NeedsDense
    return dense, vectors


def _elementwise(
    term: Term, like: SparseVector, dense: dict[Term, Array], vectors: dict[Term, SparseVector]
) -> SparseVector:
    def at_entries(arg: Term) -> Array:
        if arg in vectors:
            return np.asarray(vectors[arg].matrix.data)
        if arg.rows:
            return dense[arg][like.owners, 0]
        return dense[arg][like.matrix.indices] if arg.is_vector and term.op != "interp" else dense[arg]

    values = value_of(term, [at_entries(arg) for arg in term.args])
    return SparseVector(
        sparse.csr_array((values, like.matrix.indices, like.matrix.indptr), like.matrix.shape)
    )
