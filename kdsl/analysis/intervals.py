"""The values that a canonical term can take where it is defined, by interval arithmetic."""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

import numpy as np

from kdsl.analysis.canonical import is_number
from kdsl.language.primitives import PRIMITIVES
from kdsl.language.terms import BOTH, Term, postorder

COMPARISONS = frozenset({"lt", "le", "gt", "ge", "eq", "ne", "missing"})


class Interval(NamedTuple):
    """It holds every element of a vector."""

    low: float = -inf
    high: float = inf
    whole: bool = False


class Ranges:
    """Intervals of terms, given those of some `param`s and columns."""

    def __init__(self, assumed: Mapping[Term, Interval] | None = None) -> None:
        self._known = dict(assumed or {})

    def __call__(self, root: Term) -> Interval:
        known = self._known
        if root not in known:
            for term in postorder([root], lambda term: term not in known):
                if term not in known:
                    low, high, whole = _interval(term, [known[arg] for arg in term.args], known)
                    known[term] = Interval(low, high, whole) if low <= high else Interval()
        return known[root]

    def sign(self, form: Term) -> int:
        """1 if it is never negative, -1 if it is never positive, and otherwise 0."""
        low, high, _ = self(form)
        return 1 if low >= 0 else -1 if high <= 0 else 0

    def is_total(self, form: Term) -> bool:
        """Whether it is defined on all rows, overflow aside."""
        return all(map(self._is_defined, postorder([form])))

    def is_total_in_pairs(self, form: Term) -> bool:
        """Whether it is defined on any two rows on which its parts that read one row are."""
        return all(self._is_defined(term) for term in postorder([form]) if term.rows == BOTH)

    def is_indicator(self, form: Term) -> bool:
        """Whether it is 0 or 1 on all rows. A comparison is, even of what is undefined."""
        low, high, whole = self(form)
        parts = postorder([form], lambda term: term.op not in COMPARISONS)
        return whole and low >= 0 and high <= 1 and all(map(self._is_defined, parts))

    def _is_defined(self, term: Term) -> bool:
        if term.op == "pow":
            base, exponent = map(self, term.args)
            is_real = exponent.whole or base.low >= 0
            return is_real and (exponent.low >= 0 or base.low > 0 or base.high < 0)
        if term.op in PRIMITIVES and (domain := PRIMITIVES[term.op].domain):
            low, high, _ = self(term.args[0])
            return domain[0] < low and high <= domain[1]
        return term.op not in ("div", "require")


def _interval(term: Term, args: list[Interval], known: Mapping[Term, Interval]) -> Interval:
    match term.op, args:
        case "const", _:
            values = term.value if term.is_vector else [term.value]
            return Interval(min(values), max(values), all(value.is_integer() for value in values))
        case "add", [a, b]:
            return Interval(a.low + b.low, a.high + b.high, a.whole and b.whole)
        case "mul", [a, b]:
            corners = [p * q if p and q else 0.0 for p in a[:2] for q in b[:2]]
            return Interval(min(corners), max(corners), a.whole and b.whole)
        case "pow", [a, b]:
            return _power(a, b, is_number(term.args[1]))
        case op, _ if op in COMPARISONS:
            return Interval(0, 1, True)
        case (("min" | "max"), [a, b]):
            choose = min if term.op == "min" else max
            return Interval(choose(a.low, b.low), choose(a.high, b.high), a.whole and b.whole)
        case ("where", [_, *parts]) | ("concat" | "pick" | "select", parts) | ("interp", [_, _, *parts]):
            lows, highs, wholes = zip(*parts, strict=True)
            return Interval(min(lows), max(highs), all(wholes) and term.op != "interp")
        case "require", [_, a]:
            condition, value = term.args
            if condition.op in ("lt", "le") and condition.args[1] is value:
                return a._replace(low=max(a.low, known[condition.args[0]].low))
            return a
        case "sum", [a]:
            return Interval(a.low if a.low >= 0 else -inf, a.high if a.high <= 0 else inf, a.whole)
        case (("prod" | "esym"), [a, *_]) if a.low >= 0:
            return Interval(0, 1 if term.op == "prod" and a.high <= 1 else inf, a.whole)
        case "fitted", _ if term.value.name == "rank" and _stays_a_share(term):
            return Interval(0, 1)
        case "width", _:
            return Interval(1, inf, True)
        case op, [a] if op in PRIMITIVES:
            primitive = PRIMITIVES[op]
            if not primitive.monotone:
                return Interval(*primitive.image)
            with np.errstate(all="ignore"):
                ends = primitive.formula(np, np.clip(a[:2], *(primitive.domain or (-inf, inf))))
            return Interval(*sorted(ends.tolist()))
    return Interval()


def _stays_a_share(ranks: Term) -> bool:
    """Unless its table was edited."""
    scales = ranks.value.items or ()
    return all(
        s.levels is not None or (s.shares and 0 <= min(s.shares) <= max(s.shares) <= 1) for s in scales
    )


def _power(base: Interval, exponent: Interval, is_fixed: bool) -> Interval:
    low, high, _ = base
    if low < 0:
        if not is_fixed:
            return Interval()
        if not exponent.whole:
            low = 0.0
        elif exponent.low % 2 == 0:
            low, high = max(0.0, -high), max(-low, high)
        elif exponent.low < 0 <= high:
            return Interval()
    if high < low:
        return Interval()
    with np.errstate(all="ignore"):
        corners = np.power([[float(low)], [float(high)]], exponent[:2]).ravel().tolist()
    return Interval(min(corners), max(corners), base.whole and exponent.whole and exponent.low >= 0)
