"""Rewrites after which every vector that mixes the two rows is element-wise, and so is one loop."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate, groupby, pairwise
from typing import Any

from kdsl.language.binding import Binder
from kdsl.language.primitives import REDUCTIONS
from kdsl.language.terms import BOTH, RIGHT, Term, const, make, postorder, rebuilt

add, mul = partial(make, "add"), partial(make, "mul")
ONE = const(1)
SEPARABLE = ("mul", "add", "sub")


def is_pair(term: Term) -> bool:
    return term.rows == BOTH


def is_pair_vector(term: Term) -> bool:
    return term.rows == BOTH and term.is_vector


def lower(roots: Sequence[Term], binder: Binder) -> list[Term]:
    done: dict[Term, Term] = {}
    for term in filter(is_pair, postorder(roots, is_pair)):
        done[term] = _lowered(rebuilt(term, [done.get(arg, arg) for arg in term.args]), binder)
    return [done.get(root, root) for root in roots]


def unrolled(reduction: Term, binder: Binder) -> Term:
    """A lowered reduction as a formula in the single elements."""
    body = reduction.args[0]
    elements = [_take(body, (at,), binder) for at in range(binder.width(body))]
    if reduction.op == "esym":
        return _esym(elements, int(reduction.args[1].value))
    return reduce(add if reduction.op == "sum" else mul, elements)


def _lowered(term: Term, binder: Binder) -> Term:
    if not is_pair(term):
        return term
    if term.op in ("pick", "select"):
        taken = _take(term.args[0], term.value if term.is_vector else (term.value,), binder)
        return make("concat", taken) if term.is_vector else taken
    if term.op == "interp":
        return _interp(term.args[0], term.args[1].value, term.args[2].value)
    if term.op not in REDUCTIONS:
        return term
    pieces = _pieces(term.args[0], binder)
    if term.op == "esym":
        order = int(term.args[1].value)
        return _esym(pieces, order) if order <= binder.width(term.args[0]) else const(0)
    return reduce(add if term.op == "sum" else mul, (_reduced(term.op, piece) for piece in pieces))


def _reduced(op: str, piece: Term) -> Term:
    """A body that is a function of `x` times a function of `z` becomes the inner product of two row maps."""
    if not piece.is_vector:
        return piece
    if op == "sum" and is_pair(piece) and piece.op in SEPARABLE:
        sides: dict[Term, tuple[Term, Term] | None] = {}
        for term in postorder([piece], is_pair_vector):
            sides[term] = _separated(term, [sides.get(arg) for arg in term.args])
        if (found := sides[piece]) and all(side.is_vector and side.rows for side in found):
            piece = mul(*found)
    return make(op, piece)


def _separated(term: Term, args: list[Any]) -> tuple[Term, Term] | None:
    """The term's factors in `x` and in `z`. A sum is factored but not multiplied out, which could cancel."""
    if not is_pair(term):
        return (ONE, term) if term.rows == RIGHT else (term, ONE)
    if not term.is_vector or term.op not in SEPARABLE or None in args:
        return None
    (left, right), (other_left, other_right) = args
    if term.op == "mul":
        return _times(left, other_left), _times(right, other_right)
    if left is other_left:
        return left, make(term.op, right, other_right)
    return (make(term.op, left, other_left), right) if right is other_right else None


def _times(a: Term, b: Term) -> Term:
    return b if a is ONE else a if b is ONE else mul(a, b)


def _pieces(body: Term, binder: Binder) -> list[Term]:
    """The vector, cut wherever a concatenation inside it has a seam."""
    joined = [term for term in postorder([body], is_pair_vector) if is_pair(term) and term.op == "concat"]
    if not joined:
        return [body]
    cuts = sorted({cut for term in joined for cut in accumulate(map(binder.width, term.args), initial=0)})
    stretches = [_take(body, tuple(range(start, stop)), binder) for start, stop in pairwise(cuts)]
    return [piece for stretch in stretches for piece in _pieces(stretch, binder)]


def _take(root: Term, positions: tuple[int, ...], binder: Binder) -> Term:
    """Some elements of a vector, selected from its operands. One position gives a scalar."""
    done: dict[Term, Term] = {}
    for term in postorder([root], lambda term: is_pair_vector(term) and term.op != "concat"):
        if not term.is_vector:
            done[term] = term
        elif not is_pair(term):
            many = len(positions) > 1
            done[term] = binder.bind(
                make("select" if many else "pick", term, value=positions if many else positions[0])
            )
        elif term.op == "concat":
            owners = [(arg, at) for arg in term.args for at in range(binder.width(arg))]
            runs = groupby((owners[position] for position in positions), key=lambda owner: owner[0])
            parts = [part for arg, run in runs for part in _run(arg, tuple(at for _, at in run), binder)]
            done[term] = parts[0] if len(parts) == 1 else make("concat", *parts)
        else:
            done[term] = make(term.op, *(done[arg] for arg in term.args))
    return done[root]


def _run(term: Term, positions: tuple[int, ...], binder: Binder) -> list[Term]:
    return [_take(term, positions, binder)] if term.is_vector else [term] * len(positions)


def _esym(pieces: list[Term], order: int) -> Term:
    if order == 0:
        return const(1)
    if len(pieces) == 1 and pieces[0].is_vector:
        return make("esym", pieces[0], const(order))
    sums = [const(1)] + [const(0)] * order
    for piece in pieces:
        own = [make("esym", piece, const(k)) for k in range(1, order + 1)] if piece.is_vector else [piece]
        sums = [reduce(add, map(mul, own, sums[:k][::-1]), sums[k]) for k in range(order + 1)]
    return sums[order]


def _interp(value: Term, knots: tuple[float, ...], images: tuple[float, ...]) -> Term:
    inside = make("min", make("max", value, const(knots[0])), const(knots[-1]))
    result = add(const(images[-1]), make("sub", inside, const(knots[-1])))
    for (left, low), (right, high) in reversed(list(pairwise(zip(knots, images, strict=True)))):
        line = add(const(low), mul(const((high - low) / (right - left)), make("sub", inside, const(left))))
        result = make("where", make("lt", inside, const(right)), line, result)
    return result
