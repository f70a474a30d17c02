"""Whether k(x, z) - k(z, x) is zero, by sympy's algebra on each side of each comparison."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import sympy

from kdsl.analysis.canonical import ONE, ZERO, added, canonical, factors, is_number, scaled, split, summands
from kdsl.analysis.intervals import Ranges
from kdsl.analysis.products import mirrored, without_zeros
from kdsl.analysis.rewriting import expanded
from kdsl.analysis.symbolic import symbol
from kdsl.language.primitives import PRIMITIVES
from kdsl.language.terms import BOTH, Term, const, make, postorder, rebuilt, substitute

# Of one expansion, and the work of all, in terms and nodes.
MAX_TERMS, BUDGET = 300, 3000
MAX_POWER = 8
KINKS = ("lt", "le", "eq", "min", "max", "abs")


def symmetry_proof(term: Term) -> str | None:
    """How it is shown, if it can be within a fixed amount of work."""
    reducer = Reducer()
    try:
        gap = _difference(expanded(term), expanded(mirrored(term)))
        if not (gap is ZERO or reducer.is_symmetric(canonical(term))):
            return None
    except (ArithmeticError, RecursionError):
        return None
    return "sympy reduces k(x, z) - k(z, x) to 0" + " on rows without gaps" * reducer.has_compared


class Reducer:
    def __init__(self) -> None:
        self.work, self.has_compared = 0, False

    def is_symmetric(self, form: Term) -> bool:
        """Each part that is symmetric stands in for its mirror image, inner parts first."""
        alike: dict[Term, Term] = {}
        for part in postorder([form]):
            if self.work > BUDGET:
                return False
            if part.rows != BOTH or part in alike or (image := mirrored(part)) is part:
                continue
            if self.vanishes(_difference(own := substitute(part, alike), substitute(image, alike))):
                if part is form:
                    return True
                alike[image] = canonical(own)
        return False

    def vanishes(self, form: Term) -> bool:
        """In every element."""
        if (form := without_zeros(canonical(form))) is ZERO:
            return True
        parts = postorder([form], _is_elementwise)
        self.work += len(parts)
        if self.work > BUDGET:
            return False
        if self._cancels(form):
            return True
        kinks = [part for part in parts if part.op in KINKS and all(map(Ranges().is_total, part.args))]
        if not kinks:
            return False
        edge = _edge(kinks[0])[1]
        kinks = [kink for kink in kinks if _edge(kink)[1] is edge]
        holds = all(self.vanishes(_on_side(form, kinks, edge, side)) for side in (-1, 1, 0))
        self.has_compared |= holds
        return holds

    def _cancels(self, form: Term) -> bool:
        try:
            ratio = _ratio(form, {})
        except OverflowError:
            return False
        self.work += ratio.above
        return bool(sympy.expand(ratio.value.as_numer_denom()[0]) == 0)


def _difference(left: Term, right: Term) -> Term:
    return without_zeros(added([(canonical(left), 1), (canonical(right), -1)]))


def _is_elementwise(term: Term) -> bool:
    return term.op in PRIMITIVES


def _edge(kink: Term) -> tuple[float, Term]:
    """What changes sign at the kink, as a number and the rest."""
    return split(kink.args[0] if kink.op == "abs" else _difference(*kink.args))


def _on_side(form: Term, kinks: list[Term], edge: Term, side: int) -> Term:
    """The form where `edge` has this sign."""
    for_kink = {}
    for kink in kinks:
        sign = side * _edge(kink)[0]
        if kink.op == "abs":
            for_kink[kink] = scaled(-1 if sign < 0 else 1, kink.args[0])
        elif kink.op in ("min", "max"):
            for_kink[kink] = kink.args[(sign < 0) == (kink.op == "max")]
        else:
            for_kink[kink] = make(kink.op, const(sign), ZERO)
    form = _replaced(form, for_kink)
    for part, weight in summands(edge).items() if not side else ():
        if part is not ONE and weight:
            return _replaced(form, {part: _difference(part, scaled(1 / weight, edge))})
    return form


def _replaced(form: Term, replacements: Mapping[Term, Term]) -> Term:
    """Only in the element at hand: a sum or an index inside it reads other elements."""
    done = dict(replacements)
    for part in postorder([form], _is_elementwise):
        if part not in done:
            done[part] = rebuilt(part, [done[arg] for arg in part.args]) if _is_elementwise(part) else part
    return done[form]


class Ratio(NamedTuple):
    """An expression, with bounds on the terms of its numerator and denominator once they are expanded."""

    value: Any
    above: int = 1
    below: int = 1


def _ratio(form: Term, known: dict[Term, Ratio]) -> Ratio:
    """Raises OverflowError before sympy is given anything large."""
    for part in postorder([form], _is_elementwise):
        is_open = _is_elementwise(part)
        known[part] = ratio = _converted(part, [known[arg] for arg in part.args if is_open], known)
        if max(ratio.above, ratio.below) > MAX_TERMS:
            raise OverflowError
    return known[form]


def _converted(term: Term, args: list[Ratio], known: Mapping[Term, Ratio]) -> Ratio:
    match term.op, args:
        case "const", _ if is_number(term):
            return Ratio(_exact(term.value))
        case _, []:
            return Ratio(symbol(len(known)))
        case "add", [a, b]:
            return Ratio(a.value + b.value, a.above * b.below + b.above * a.below, a.below * b.below)
        case "mul", [a, b]:
            return Ratio(a.value * b.value, a.above * b.above, a.below * b.below)
        case "pow", [a, b] if b.value.is_Rational and b.value.q <= 2 and abs(b.value) <= MAX_POWER:
            count, sizes = int(sympy.ceiling(abs(b.value))), (a.above, a.below)[:: 1 if b.value > 0 else -1]
            return Ratio(a.value**b.value, *(size**count for size in sizes))
        case "exp", [a]:
            return Ratio(sympy.exp(a.value), a.above, 1)
        case (("sin" | "cos" | "tanh"), [a]):
            function = getattr(sympy, term.op)
            return Ratio(function(a.value).rewrite(function, sympy.exp), 2 * a.above, 2 * a.above)
        case "log", [a] if (product := factors(term.args[0]))[0] and all(b in known for b, _ in product[1]):
            # Of each factor's size. sympy's own `log` would turn exp(1e9 * log(a + 1)) into a power.
            bases = [(_exact(abs(product[0])), 1), *((known[base].value, n) for base, n in product[1])]
            logs = [n * sympy.Function("log_abs")(base) for base, n in bases if base != 1]
            return Ratio(sympy.Add(*logs), a.above + len(logs), 1)
    opaque = sympy.Function(f"opaque_{term.op}")
    return Ratio(opaque(*(arg.value for arg in args)), sum(arg.above for arg in args))


def _exact(value: float) -> Any:
    return sympy.Rational(Fraction(repr(value)))
