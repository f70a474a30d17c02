"""What the closure rules cannot reach. docs/validity.md states each theorem with its conditions."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import product as combinations
from typing import Protocol

from kdsl.analysis.canonical import (
    HALF,
    ONE,
    ZERO,
    added,
    canonical,
    is_number,
    links,
    multiplied,
    scaled,
    split,
    summands,
    total,
)
from kdsl.analysis.intervals import Ranges
from kdsl.analysis.products import Product, by_rows, is_whole, mirrored, plain, raised
from kdsl.analysis.steps import Step
from kdsl.language.expansion import expand
from kdsl.language.primitives import PRIMITIVES, REDUCTIONS
from kdsl.language.programs import parse
from kdsl.language.syntax import Slice
from kdsl.language.terms import BOTH, NEITHER, Term, X, Z, const, make, postorder, substitute

ROUNDING = 1 + 1e-13
MINUS_ONE, TWO = const(-1), const(2)

ANOVA = "ANOVA: a sum of products of PSD kernels"
MATERN = "Matérn, on a distance r whose square is CND, such as the Euclidean (Schoenberg 1938)"
GIBBS = "Gibbs (1997): exp(-sqdist / s) / s^(width / 2) for s = g(x) + g(z) >= 0"
ARC_COSINE = "arc-cosine (Cho and Saul 2009): a power series without negative terms in a PSD cosine"
CHI_SQUARED = "chi-squared: (a - b)^2 / (a + b) is a + b - 4ab / (a + b), for a, b >= 0"
TANIMOTO = "Tanimoto: the limit of k / (e + d) as e falls to 0, and a constant >= 0 where both are 0"
ARC_COSINE_SHAPES = (
    "pi / 2 - t",
    "s + (pi - t) * c",
    "s / pi + (1 - t / pi) * c",
    "3 * s * c + (pi - t) * (1 + 2 * c^2)",
)


class Prover(Protocol):
    """What a theorem may ask of the closure rules."""

    ranges: Ranges

    def psd(self, form: Term) -> Step | None: ...
    def cnd(self, form: Term) -> Step | None: ...
    def distance(self, form: Term) -> Step | None: ...
    def diagonal(self, form: Term) -> Term: ...
    def is_difference(self, form: Term) -> bool: ...


def matern(prover: Prover, product: Product) -> Iterator[Step]:
    """Takes each (1 + r + b r²) exp(-r) with 0 <= b <= 1/3 out of the product."""
    for base, power in product.of(BOTH).items() if product.exponent.rows else ():
        fixed, left, right, pairs = by_rows(base)
        if left or right or not (fixed and 0 < len(pairs) <= 2 and is_whole(power) and power.value > 0):
            continue
        terms = [
            plain(multiplied([(part, 1), (total(fixed), -1)], weight), prover.ranges)
            for part, weight in pairs.items()
        ]
        for r, quadratic in [(terms[0], ZERO)] if len(terms) == 1 else [terms, terms[::-1]]:
            if r is ZERO or prover.ranges.sign(r) <= 0:
                continue
            share = plain(multiplied([(quadratic, 1), (r, -2)]), prover.ranges)
            if not (is_number(share) and 0 <= 3 * share.value <= ROUNDING):
                continue
            if step := prover.distance(plain(multiplied([(r, 2)]), prover.ranges)):
                del product.powers[base]
                product.multiply(total(fixed), power)
                product.exponent = _less(plain(product.exponent, prover.ranges), scaled(-power.value, r))
                shape = added([(ONE, 1), (r, 1), (quadratic, 1)])
                yield Step(multiplied([(shape, 1), (make("exp", scaled(-1, r)), 1)]), "PSD", MATERN, (step,))
                break


def gibbs(prover: Prover, product: Product) -> Iterator[Step]:
    """Takes each exp(-sqdist / s) / s^(width / 2) out of the product."""
    for part, weight in summands(product.exponent).items() if product.of(BOTH) else ():
        inner = Product(scaled(-weight, part), prover.ranges)
        scale = next((base for base, power in inner.of(BOTH).items() if power is MINUS_ONE), None)
        if scale is None or scale not in product.powers or not _is_row_sum(prover, scale):
            continue
        del inner.powers[scale]
        step, width = prover.cnd(inner.term()), _dimension(prover, inner)
        if step and width:
            power = product.powers.pop(scale)
            widths = {term: _width(term.args[0]) for term in postorder([power]) if term.op == "width"}
            product.put(scale, canonical(substitute(power, widths)))
            product.put(scale, scaled(0.5, width))
            product.exponent = _less(product.exponent, scaled(weight, part))
            term = multiplied(
                [(make("exp", scaled(weight, part)), 1), (raised(scale, scaled(0.5, width)), -1)]
            )
            yield Step(term, "PSD", GIBBS, (step,))


def arc_cosine(prover: Prover, form: Term) -> Step | None:
    parts = summands(form)
    nearby = postorder([form], lambda term: term.op in ("add", "mul", "pow", "sin", "cos"))
    for angle in (term for term in nearby if term.op == "acos"):
        if not (step := prover.psd(cosine := angle.args[0])):
            continue
        sines = make("sin", angle), make("pow", make("sub", ONE, make("pow", cosine, TWO)), HALF)
        for shape, s, c in combinations(_arc_cosine_shapes(), sines, (make("cos", angle), cosine)):
            named = {Term("param", value=name): term for name, term in (("t", angle), ("s", s), ("c", c))}
            instance = canonical(substitute(shape, named))
            weights = [parts.get(part, 0) / value for part, value in summands(instance).items() if part.rows]
            if weights and 0 < min(weights) <= max(weights) <= ROUNDING * min(weights):
                instance = scaled(weights[0], instance)
                if rest := prover.psd(_less(form, instance)):
                    return Step(form, "PSD", ARC_COSINE, (step, rest) if rest.term.rows else (step,))
    return None


def chi_squared(prover: Prover, form: Term, powers: dict[Term, Term]) -> Step | None:
    bases = {power: base for base, power in powers.items()}
    if len(powers) != 2 or set(bases) != {TWO, MINUS_ONE} or not _is_row_sum(prover, bases[MINUS_ONE]):
        return None
    (_, above, _, pairs), (_, below, _, _) = by_rows(bases[TWO]), by_rows(bases[MINUS_ONE])
    if pairs or split(total(above))[1] is not split(total(below))[1] or not prover.is_difference(bases[TWO]):
        return None
    return Step(form, "CND", CHI_SQUARED)


def psd_function(prover: Prover, base: Term) -> Step | None:
    match base.op, base.args:
        case "cos", [angle] if is_gap(prover, angle):
            return Step(base, "PSD", "cos(a - b) is cos(a) cos(b) + sin(a) sin(b)")
        case "eq", [a, b] if prover.ranges.is_total_in_pairs(base):  # It turns what is undefined into 0.
            if prover.is_difference(gap := added([(a, 1), (b, -1)])):
                return Step(base, "PSD", "equality, the Kronecker delta")
            step = _either_distance(prover, gap)
            return step and Step(base, "PSD", "d == 0 is the limit of exp(-t d) for a distance d", (step,))
        case "min", _ if _is_mirrored(base) and prover.ranges.sign(base) > 0:
            return Step(base, "PSD", "min(a, b) for a, b >= 0, the covariance of Brownian motion")
        case (("min" | "max"), _):
            return _clipped(prover, base)
        case "where", [condition, chosen, other]:
            if condition.rows and ZERO in (chosen, other) and prover.ranges.is_indicator(condition):
                gate = condition if other is ZERO else added([(ONE, 1), (condition, -1)])
                first, second = prover.psd(gate), prover.psd(chosen if other is ZERO else other)
                if first and second:
                    return Step(base, "PSD", "a product with an indicator", (first, second))
            steps = [step for case in _cases(prover, base) if (step := prover.psd(case))]
            if steps and len(steps) == len(_cases(prover, base)):
                return Step(base, "PSD", "by cases", tuple(steps))
            return _tanimoto(prover, base)
    return None


def cnd_function(prover: Prover, base: Term, sign: int) -> Step | None:
    match base.op, base.args, sign:
        case ("max", _, 1) | ("min", _, -1) if _is_mirrored(base):
            return Step(scaled(sign, base), "CND", "max(a, b) and -min(a, b) are (|a - b| ± (a + b)) / 2")
        case "max", [a, b], 1 if ZERO in (a, b) and (step := prover.distance(b if a is ZERO else a)):
            return Step(base, "CND", "a distance is never below 0", (step,))
        case "acos", [cosine], 1 if step := prover.psd(cosine):
            return Step(base, "CND", ARC_COSINE, (step,))
        case "where", _, _:
            steps = [step for case in _cases(prover, base) if (step := prover.cnd(scaled(sign, case)))]
            if steps and len(steps) == len(_cases(prover, base)):
                return Step(scaled(sign, base), "CND", "by cases", tuple(steps))
            tested, at_zero, body = _guard(prover, base)
            step = prover.cnd(scaled(sign, body)) if at_zero is ZERO else None
            if step and step.rule == CHI_SQUARED:
                is_divisor = Product(body, prover.ranges).powers.get(split(tested)[1]) is MINUS_ONE
                return Step(scaled(sign, base), "CND", f"{CHI_SQUARED}; 0 at 0/0") if is_divisor else None
    return None


def _tanimoto(prover: Prover, base: Term) -> Step | None:
    """`where(t == 0, c, k / d)`, in which the diagonals of t, k and d are zero together."""
    tested, at_zero, body = _guard(prover, base)
    product = Product(body, prover.ranges)
    divisors = [part for part, power in product.of(BOTH).items() if power is MINUS_ONE]
    if len(divisors) != 1 or at_zero.rows or prover.ranges.sign(at_zero) <= 0:
        return None
    if not prover.ranges.is_total_in_pairs(tested):
        return None
    del product.powers[divisors[0]]
    guard, below = _either_distance(prover, tested), _either_distance(prover, divisors[0])
    if not (guard and below):
        return None
    above = product.term() if prover.distance(divisors[0]) else scaled(-1, product.term())
    if not (step := prover.psd(above)):
        return None
    diagonals = [Product(prover.diagonal(term), prover.ranges, True) for term in (tested, above, divisors[0])]
    varying = [[(part, power) for part, power in item.powers.items() if part.rows] for item in diagonals]
    zeros = [{part.args[0] if part.op == "abs" else part for part, _ in item} for item in varying]
    if not zeros[0] or any(item != zeros[0] for item in zeros):
        return None
    is_positive = all(is_number(power) and power.value > 0 for item in varying for _, power in item)
    scales = [prover.ranges(item.part(NEITHER)) for item in (diagonals[0], diagonals[2])]
    if is_positive and all(scale.low > 0 for scale in scales):
        return Step(base, "PSD", TANIMOTO, (step, below, guard))
    return None


def _clipped(prover: Prover, form: Term) -> Step | None:
    """A PSD kernel stays within its largest diagonal value, so clipping beyond that changes nothing."""
    inner, limits = form, []
    while inner.op in ("min", "max") and any(map(is_number, inner.args)):
        limit, rest = inner.args if is_number(inner.args[0]) else inner.args[::-1]
        limits.append(limit.value if inner.op == "min" else -limit.value)
        inner = rest
    if not limits or not (step := prover.psd(inner)):
        return None
    diagonal = Product(prover.diagonal(inner), prover.ranges, True)
    for base, power in list(diagonal.powers.items()):
        # A divisor where(n == 0, 1, n) gives what n gives, or else 0.
        if base.op == "where" and is_whole(power) and power.value < 0 and power.value % 2 == 0:
            tested, at_zero, body = _guard(prover, base)
            if is_number(at_zero) and split(tested)[1] is split(body)[1]:
                unguarded = Product(
                    multiplied([(diagonal.term(), 1), (base, -int(power.value)), (body, int(power.value))]),
                    prover.ranges,
                    True,
                )
                diagonal = unguarded if is_number(unguarded.term()) else diagonal
    if prover.ranges(diagonal.term()).high <= min(limits) * ROUNDING:
        return Step(form, "PSD", "clipping beyond the diagonal's range changes nothing", (step,))
    return None


def _cases(prover: Prover, choice: Term) -> list[Term]:
    """Terms that together stand for a `where` that reads no row in its condition, or none elsewhere."""
    condition, chosen, other = choice.args
    if not condition.rows:
        return [chosen, other]
    if chosen.rows or other.rows or not prover.ranges.is_indicator(condition):
        return []
    return [added([(other, 1), (multiplied([(condition, 1), (added([(chosen, 1), (other, -1)]), 1)]), 1)])]


def _guard(prover: Prover, choice: Term) -> tuple[Term, Term, Term]:
    """A `where` as what it tests, its value where that is zero, and its value elsewhere."""
    condition, chosen, other = choice.args
    for test, sides in ((condition, (chosen, other)), (added([(ONE, 1), (condition, -1)]), (other, chosen))):
        if test.op == "eq" and ZERO in test.args:
            return test.args[test.args[0] is ZERO], *sides
    if condition.op == "lt" and condition.args[0] is ZERO:
        tested = condition.args[1]
        if prover.ranges.is_total(tested) and (prover.ranges.sign(tested) > 0 or prover.distance(tested)):
            return tested, other, chosen
    return condition, other, chosen


def _is_row_sum(prover: Prover, form: Term) -> bool:
    """Whether it is g(x) + g(z) for some g >= 0."""
    _, left, right, pairs = by_rows(form)
    return not pairs and prover.ranges.sign(form) > 0 and mirrored(total(left)) is total(right)


def _is_mirrored(extreme: Term) -> bool:
    """Whether it is the `min` or `max` of f(x) and f(z)."""
    return all(arg.rows != BOTH for arg in links(extreme.op, extreme)) and mirrored(extreme) is extreme


def _either_distance(prover: Prover, form: Term) -> Step | None:
    return prover.distance(form) or prover.distance(scaled(-1, form))


def is_gap(prover: Prover, form: Term) -> bool:
    """Whether it is f(x) - f(z) but for its sign, as a distance in one column is."""
    return (
        prover.is_difference(form)
        or _dimension(prover, Product(multiplied([(form, 2)]), prover.ranges)) is ONE
    )


def _dimension(prover: Prover, product: Product) -> Term | None:
    """The number of columns in a weighted squared Euclidean distance."""
    if not product.is_of_pairs() or product.sign() <= 0 or len(product.of(BOTH)) != 1:
        return None
    ((base, power),) = product.of(BOTH).items()
    if base.op == "sum" and power is ONE:
        return (
            _width(base.args[0]) if _dimension(prover, Product(base.args[0], prover.ranges)) is ONE else None
        )
    return ONE if power is TWO and prover.is_difference(base) else None


def _width(vector: Term) -> Term:
    """A number where the text settles it, and otherwise the width of a vector that it is made from."""

    def is_elementwise(term: Term) -> bool:
        return term.is_vector and term.op in PRIMITIVES

    # A fitted map's width depends on its levels, and it stretches the plain vectors beside it.
    if maps := {term for term in postorder([vector], _keeps_blocks) if term.op == "fitted"}:
        bearers = (term for term in postorder([vector], is_elementwise) if not is_elementwise(term))
        mapped = {substitute(term, {Z: X}) for term in bearers if maps & {*postorder([term], _keeps_blocks)}}
        return canonical(make("width", mapped.pop() if len(mapped) == 1 else vector))
    widths = []
    for term in postorder([vector], is_elementwise):
        if not term.is_vector or is_elementwise(term):
            continue
        if term.op == "const" or (
            term.op == "select" and not any(isinstance(at, Slice) for at in term.value)
        ):
            return const(len(term.value))
        if term.op == "concat":
            return added((_width(arg) if arg.is_vector else ONE, 1) for arg in term.args)
        widths.append(
            _width(term.args[0]) if term.op == "interp" else Term("width", (substitute(term, {Z: X}),))
        )
    return canonical(min(widths, key=lambda width: width.digest))


def _keeps_blocks(term: Term) -> bool:
    return term.op not in REDUCTIONS and term.op not in ("width", "fitted")


def _less(form: Term, taken: Term) -> Term:
    """The difference, without what only rounding leaves of a summand."""
    parts = summands(form)
    for part, weight in summands(taken).items():
        rest = parts.pop(part, 0.0) - weight
        if abs(rest) > (ROUNDING - 1) * abs(weight):
            parts[part] = rest
    return total(parts)


@cache
def _arc_cosine_shapes() -> list[Term]:
    return [expand(parse(f"param t = 0\nparam s = 0\nparam c = 0\n{text}")) for text in ARC_COSINE_SHAPES]
