"""Reverse-mode derivatives of bound terms: as terms for a pair's scalars, and as arrays for row maps."""

from collections.abc import Callable, Collection, Mapping
from functools import lru_cache

import numpy as np

from kdsl.analysis.canonical import ONE, ZERO
from kdsl.analysis.derivatives import plus, slopes_between, times_partial
from kdsl.language.evaluation import Array, evaluate
from kdsl.language.terms import Term, postorder


def varying_parts(root: Term) -> set[Term]:
    """Those that depend on a `param`."""
    varying: set[Term] = set()
    for term in postorder([root]):
        if term.op == "param" or not varying.isdisjoint(term.args):
            varying.add(term)
    return varying


def adjoint_terms(root: Term, opens: Callable[[Term], bool], varying: Collection[Term]) -> dict[Term, Term]:
    """The derivative of a scalar by each varying part at which `opens` stops. It opens only primitives."""
    adjoints = {root: ONE} if root in varying else {}
    for term in reversed(postorder([root], opens)):
        if term in adjoints and term.args and opens(term):
            above = adjoints.pop(term)
            for at, arg in enumerate(term.args):
                if arg in varying:
                    adjoints[arg] = plus(adjoints.get(arg, ZERO), times_partial(term, at, above))
    return {term: adjoint for term, adjoint in adjoints.items() if adjoint is not ZERO}


def pulled_back(
    seeds: Mapping[Term, Array], values: Mapping[Term, Array], varying: Collection[Term]
) -> dict[str, Array]:
    """From derivatives by some terms' values to those by the `param`s. A seed has one more, leading axis."""
    adjoints = dict(seeds)
    for term in reversed(postorder(seeds, varying.__contains__)):
        if term not in adjoints or not term.args:
            continue
        above, start = adjoints.pop(term), 0
        for at, arg in enumerate(term.args):
            if arg in varying:
                part = _fitted_to(_passed(term, at, start, above, values), values[arg].shape)
                adjoints[arg] = adjoints[arg] + part if arg in adjoints else part
            start += values[arg].shape[-1]
    return {term.value: adjoint[:, 0] for term, adjoint in adjoints.items() if term.op == "param"}


def _passed(term: Term, at: int, start: int, above: Array, values: Mapping[Term, Array]) -> Array:
    width = values[term.args[at]].shape[-1]
    match term.op:
        case "concat":
            return above[..., start : start + width]
        case "sum":
            return np.broadcast_to(above, (*above.shape[:-1], width))
        case "pick" | "select":
            spread = np.zeros((*above.shape[:-1], width))
            np.add.at(spread.T, np.ravel(term.value), above.T)
            return spread
    partial = _partial(term, at)
    slopes = evaluate([partial], values)[partial]
    slopes = np.where(np.isfinite(slopes), slopes, 0)  # A gap, or a pole that a zero meets.
    return above * slopes


@lru_cache(maxsize=1024)
def _partial(term: Term, at: int) -> Term:
    if term.op == "interp":
        return slopes_between(term.args[0], term.args[1].value, term.args[2].value)
    return ZERO if term.op == "place" else times_partial(term, at, ONE)


def _fitted_to(adjoint: Array, shape: tuple[int, ...]) -> Array:
    """Summed over the rows and elements that the value was stretched to."""
    if adjoint.ndim > len(shape) + 1:
        adjoint = adjoint.sum(axis=1)
    return adjoint.sum(axis=-1, keepdims=True) if shape[-1] < adjoint.shape[-1] else adjoint
