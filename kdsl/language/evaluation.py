"""The value of a bound term, by NumPy. It runs row maps, and says what a pair's value means."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from kdsl.language.levels import GAP
from kdsl.language.primitives import PRIMITIVES
from kdsl.language.terms import Term, X, Z, postorder

Array = NDArray[np.float64]


def evaluate(roots: Iterable[Term], known: Mapping[Term, Array]) -> dict[Term, Array]:
    """Every part's value, given those of `X` and `Z`. The last axis is the vector's, or of length 1."""
    values = dict(known)
    with np.errstate(all="ignore"):
        for term in postorder(roots, lambda term: term not in known):
            if term not in values:
                values[term] = value_of(term, [values[arg] for arg in term.args])
    return values


def reference_gram(term: Term, left: Array, right: Array) -> Array:
    """All pairs at once, which takes memory for rows x rows x columns."""
    value = evaluate([term], {X: left[:, None, :], Z: right[None, :, :]})[term]
    return np.array(np.broadcast_to(value[..., 0], (len(left), len(right))))


def value_of(term: Term, args: list[Array]) -> Array:
    match term.op:
        case "const":
            return np.array(term.value, ndmin=1)
        case "pick":
            return args[0][..., term.value : term.value + 1]
        case "select":
            return args[0].take(term.value, axis=-1)
        case "concat":
            shape = np.broadcast_shapes(*{arg.shape[:-1] for arg in args})
            whole = [
                arg if arg.shape[:-1] == shape else np.broadcast_to(arg, shape + arg.shape[-1:])
                for arg in args
            ]
            return np.concatenate(whole, axis=-1)
        case "sum":
            return args[0].sum(axis=-1, keepdims=True)
        case "prod":
            return args[0].prod(axis=-1, keepdims=True)
        case "esym":
            return _elementary_symmetric(args[0], int(args[1].item()))
        case "place":
            return _places(args[0], np.array(term.value))
        case "interp":
            return np.asarray(np.interp(args[0], args[1], args[2]))
    return np.asarray(PRIMITIVES[term.op].formula(np, *args), dtype=np.float64)


def _places(cells: Array, levels: Array) -> Array:
    """A cell that is none of the levels gets a number of its own between -1 and 0."""
    cells, order = np.where(np.isnan(cells), GAP, cells), np.argsort(levels, kind="stable")
    nearest = order[np.searchsorted(levels, cells, sorter=order).clip(max=len(levels) - 1)]
    own = np.where((cells > 0) & (cells < 1), cells, np.abs(np.sin(cells + 0.5)))
    return np.where(levels[nearest] == cells, nearest, -own)


def _elementary_symmetric(values: Array, order: int) -> Array:
    sums = np.zeros((*values.shape[:-1], min(order, values.shape[-1] + 1) + 1), values.dtype)
    sums[..., 0] = 1
    for column in range(values.shape[-1]):
        sums[..., 1:] += values[..., column, None] * sums[..., :-1]
    return sums[..., -1:]
