"""Sums and products over the indicators of a column with many levels, without an element for each.

Two rows' indicators of one level are (1, 1), (1, 0), (0, 1) or (0, 0), and the rows' two places among the
levels say how often each pair occurs. What this does not reach is computed from the indicators themselves.
"""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate

import numpy as np

from kdsl.language.binding import Binder
from kdsl.language.primitives import PRIMITIVES
from kdsl.language.terms import LEFT, Term, const, make, postorder, rebuilt, substitute, swap

MANY_LEVELS = 40
CLASH = -1
OWN, OTHER = Term("param", value="#x"), Term("param", value="#z")
ZERO, ONE = const(0), const(1)

add, sub, mul = (partial(make, op) for op in ("add", "sub", "mul"))


class NotUniform(Exception):
    """Something other than the indicators varies from level to level."""


def without_indicators(roots: Sequence[Term], binder: Binder) -> Sequence[Term]:
    if binder.most_levels <= MANY_LEVELS:
        return roots
    blocks, done = Blocks(binder), dict[Term, Term]()
    for term in postorder(roots):
        done[term] = rebuilt(term, [done[arg] for arg in term.args])
        if done[term].op in ("sum", "prod"):
            done[term] = blocks.reduced(done[term])
    return [done[root] for root in roots]


def _is_block(term: Term) -> bool:
    return term.op == "eq" and term.args[0].op == "place" and len(term.args[0].value) > MANY_LEVELS


def _operands(term: Term) -> tuple[Term, ...]:
    """Those that it is computed from element by element."""
    return term.args if term.op in PRIMITIVES else term.args[:1] if term.op == "interp" else ()


class Blocks:
    def __init__(self, binder: Binder) -> None:
        self.binder, self.places = binder, list[Term]()
        self._owners: dict[Term, np.ndarray] = {}

    def reduced(self, term: Term) -> Term:
        body, join = term.args[0], add if term.op == "sum" else mul
        owners = self.owners(body)
        if not owners.any() or CLASH in owners:
            return term
        try:
            parts = [
                _counted(term.op, self._uniform(body, positions), place)
                for number, place in enumerate(self.places, 1)
                for positions in np.flatnonzero(owners == number).reshape(-1, len(place.value))
            ]
        except (NotUniform, ValueError, RecursionError):
            return term
        if len(rest := np.flatnonzero(owners == 0)):
            parts.insert(0, make(term.op, self._taken(body, rest)))
        return reduce(join, parts)

    def owners(self, root: Term) -> np.ndarray:
        """For each element, the number of the place whose indicator it depends on, from 1; or 0."""
        for term in postorder([root], lambda term: term.is_vector and term not in self._owners):
            if term not in self._owners:
                self._owners[term] = self._found(term)
        return self._owners[root]

    def _found(self, term: Term) -> np.ndarray:
        own = np.zeros(self.binder.width(term), np.int64)
        if _is_block(term):
            place = term.args[0] if term.rows == LEFT else swap(term.args[0])
            self.places += [place] * (place not in self.places)
            return own + self.places.index(place) + 1
        if term.op == "concat":
            return np.concatenate([self._owners[arg] for arg in term.args])
        if term.op == "select":
            return self._owners[term.args[0]][list(term.value)]
        for other in (self._owners[arg] for arg in _operands(term) if term.is_vector):
            own = np.where(own == 0, other, np.where((other == 0) | (other == own), own, CLASH))
        return own

    def _taken(self, term: Term, positions: np.ndarray) -> Term:
        """The elements at these positions, none of which is an indicator."""
        if not term.is_vector or np.array_equal(positions, np.arange(self.binder.width(term))):
            return term
        if not self.owners(term).any():
            return self.binder.bind(make("select", term, value=tuple(positions.tolist())))
        if term.op == "select":
            return self._taken(term.args[0], np.array(term.value)[positions])
        if term.op == "concat":
            runs = self._runs(term, positions)
            parts = ([self._taken(arg, own)] * (1 if arg.is_vector else len(own)) for arg, own in runs)
            return make("concat", *(part for run in parts for part in run))
        operands = [self._taken(arg, positions) for arg in _operands(term)]
        return rebuilt(term, [*operands, *term.args[len(operands) :]])

    def _uniform(self, term: Term, positions: np.ndarray) -> Term:
        """The one scalar that all these elements are, in terms of the two rows' indicators."""
        if not term.is_vector:
            return term
        if _is_block(term) and np.array_equal(positions, np.arange(len(term.args[0].value))):
            return OWN if term.rows == LEFT else OTHER
        if term.op == "const" and len(values := {term.value[at] for at in positions.tolist()}) == 1:
            return const(values.pop())
        if not np.ptp(positions) and not self.owners(term).any():
            return self.binder.bind(make("pick", term, value=int(positions[0])))
        if term.op == "select":
            return self._uniform(term.args[0], np.array(term.value)[positions])
        if term.op == "concat" and len(runs := self._runs(term, positions)) == 1:
            return self._uniform(*runs[0])
        if _is_block(term) or not _operands(term):
            raise NotUniform
        operands = [self._uniform(arg, positions) for arg in _operands(term)]
        return rebuilt(term, [*operands, *term.args[len(operands) :]])

    def _runs(self, joined: Term, positions: np.ndarray) -> list[tuple[Term, np.ndarray]]:
        """Each stretch of positions that lies in one argument, counted from that argument's start."""
        starts = np.array([*accumulate(map(self.binder.width, joined.args), initial=0)])
        homes = starts.searchsorted(positions, "right") - 1
        cuts = np.flatnonzero(np.diff(homes)) + 1
        runs = zip(homes[np.append(0, cuts)], np.split(positions, cuts), strict=True)
        return [(joined.args[home], run - starts[home]) for home, run in runs]


def _counted(op: str, element: Term, place: Term) -> Term:
    used = set(postorder([element]))
    own, other = place if OWN in used else swap(place), swap(place) if OTHER in used else place
    is_known, other_is_known = (make("ge", side, ZERO) for side in (own, other))
    same = mul(make("eq", own, other), is_known)
    counts = {(ONE, ONE): same, (ONE, ZERO): sub(is_known, same), (ZERO, ONE): sub(other_is_known, same)}
    counts[ZERO, ZERO] = add(sub(sub(const(len(place.value)), is_known), other_is_known), same)
    neutral, parts = ZERO if op == "sum" else ONE, []
    for (a, b), count in counts.items():
        if (value := substitute(element, {OWN: a, OTHER: b})) is neutral:
            continue
        if a is b is ZERO:
            parts.append(mul(count, value) if op == "sum" else make("pow", value, count))
        else:
            parts.append(make("where", count, value, neutral))
    return reduce(add if op == "sum" else mul, parts or [neutral])
