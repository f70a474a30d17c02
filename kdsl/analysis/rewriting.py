"""Rewrites by sympy, each on one small polynomial whose variables stand for whatever is not + or *."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from math import comb
from typing import Any

import sympy

from kdsl.analysis.canonical import added, canonical, factors, multiplied, split, summands
from kdsl.analysis.intervals import Ranges
from kdsl.analysis.products import Product, without_zeros
from kdsl.analysis.symbolic import from_sympy, symbol
from kdsl.language.terms import Term, make, postorder

MAX_POLYNOMIALS = 100
MAX_NODES = 150
MAX_EXPANDED_TERMS = 64
# Terms, variables and degree of a polynomial that is factored.
MAX_FACTORED = 12, 4, 6


class Polynomial:
    """`terms` and `degree` bound those of the expansion. Raises OverflowError if it is not small."""

    def __init__(self, form: Term) -> None:
        self.symbols: dict[Term, Any] = {}
        self.form, self.nodes = form, 0
        self.expression, self.terms, self.degree = self._converted(form)

    def faithful(self, expressions: Iterable[Any], is_total: Callable[[Term], bool]) -> Iterator[Term]:
        """The terms of those that still are vectors, and undefined, where the original is."""
        meanings = {name: atom for atom, name in self.symbols.items()}
        for expression in expressions:
            if all(is_total(meanings[lost]) for lost in meanings.keys() - expression.free_symbols):
                term = canonical(from_sympy(expression, meanings))
                if term.is_vector == self.form.is_vector:
                    yield term

    def expanded(self) -> Any:
        return sympy.expand(self.expression) if self.terms <= MAX_EXPANDED_TERMS else self.expression

    def variants(self) -> Iterator[Any]:
        yield (flat := self.expanded())
        summed = sympy.Add.make_args(self.expression)
        uses = Counter(name for name in self.symbols.values() for part in summed if part.has(name))
        for name, count in uses.most_common(2):
            if count > 1:
                yield sympy.collect(self.expression, name)
        sizes = self.terms, len(self.symbols), self.degree
        if self.degree > 1 and all(size <= limit for size, limit in zip(sizes, MAX_FACTORED, strict=True)):
            yield sympy.factor(flat)
        for atom, sine in self.symbols.items():
            if atom.op == "sin" and self.terms * self.degree <= MAX_EXPANDED_TERMS:
                cosine = self.symbols.get(canonical(make("cos", *atom.args)))
                if cosine is not None:
                    yield sympy.rem(flat, sine**2 + cosine**2 - 1, sine)

    def _converted(self, form: Term) -> tuple[Any, int, int]:
        summed, terms, degree = [], 0, 0
        for part, weight in summands(form).items():
            product, product_terms, product_degree = [sympy.Rational(Fraction(repr(weight)))], 1, 0
            for base, count in factors(part)[1]:
                self.nodes += 1
                if self.nodes > MAX_NODES or abs(count) > MAX_EXPANDED_TERMS:
                    raise OverflowError
                if base.op == "add" and count > 0:
                    inner, inner_terms, inner_degree = self._converted(base)
                else:
                    atom = base if count > 0 else multiplied([(base, -1)])
                    inner, inner_terms, inner_degree = (
                        self.symbols.setdefault(atom, symbol(len(self.symbols))),
                        1,
                        1,
                    )
                product.append(inner ** abs(count))
                product_terms *= comb(min(inner_terms, MAX_NODES) + abs(count) - 1, abs(count))
                product_degree += inner_degree * abs(count)
            summed.append(sympy.Mul(*product))
            terms, degree = terms + product_terms, max(degree, product_degree)
        return sympy.Add(*summed), terms, degree


class Shortener:
    """Keeps a rewrite only if it is shorter, as wide, and undefined where the original is."""

    def __init__(self, size: Callable[[Term], int], is_total: Callable[[Term], bool]) -> None:
        self.size, self.is_total, self.ranges, self.polynomials = size, is_total, Ranges(), 0

    def __call__(self, form: Term) -> Term:
        return _bottom_up(form, self._shortest)

    def _shortest(self, form: Term) -> Term:
        if form.op == "log" and form.args[0].op == "exp":
            return form.args[0].args[0]
        if form.op in ("abs", "min", "max"):
            return self._without_kink(form)
        if form.op not in ("add", "mul", "pow"):
            return form
        best = min(form, self._merged(form), key=self.size)
        if self.polynomials >= MAX_POLYNOMIALS or not any(
            part.op == "add" for part in (best, *dict(factors(best)[1]))
        ):
            return best
        self.polynomials += 1
        try:
            polynomial = Polynomial(best)
            variants = list(polynomial.faithful(polynomial.variants(), self.is_total))
        except OverflowError:
            return best
        variants += [self._merged(variant) for variant in variants]
        return min([best, *variants], key=self.size)

    def _without_kink(self, form: Term) -> Term:
        if form.op == "abs":
            return form.args[0] if self.ranges.sign(form.args[0]) > 0 else form
        for low, high in (form.args, form.args[::-1]):
            kept, dropped = (low, high) if form.op == "min" else (high, low)
            is_ordered = self.ranges(low).high <= self.ranges(high).low
            if is_ordered and kept.is_vector == form.is_vector and self.is_total(dropped):
                return kept
        return form

    def _merged(self, form: Term) -> Term:
        """Exponentials and powers joined and zeros dropped, among factors that are defined everywhere."""
        parts = []
        for part, weight in summands(form).items():
            powers = factors(part)[1]
            kept = [item for item in powers if not self.is_total(multiplied([item]))]
            rest = multiplied(item for item in powers if item not in kept)
            product = Product(rest, self.ranges, opens_all=True)
            product.exponent = without_zeros(product.exponent)
            if weight or kept:
                parts.append((multiplied([*kept, (min(rest, product.term(), key=self.size), 1)]), weight))
        merged = added(parts)
        return merged if merged.is_vector == form.is_vector else form


def expanded(term: Term) -> Term:
    """With small products of sums multiplied out. It has the same values, overflow aside."""
    remaining, ranges = MAX_POLYNOMIALS, Ranges()

    def multiplied_out(form: Term) -> Term:
        nonlocal remaining
        scale, rest = split(form)
        # Beside a fitted map, a plain vector is repeated over each column's levels, and alone it is not.
        is_plain = rest.op == "sum" and all(part.op != "fitted" for part in postorder([rest]))
        if is_plain and all(part.is_vector for part in summands(rest.args[0])):
            parts = summands(rest.args[0]).items()
            return added((canonical(make("sum", part)), scale * weight) for part, weight in parts)
        if form.op not in ("add", "mul", "pow") or remaining <= 0:
            return form
        remaining -= 1
        polynomial = Polynomial(form)
        return next(polynomial.faithful([polynomial.expanded()], ranges.is_total), form)

    return _bottom_up(canonical(term), multiplied_out)


def _bottom_up(root: Term, rewrite: Callable[[Term], Term]) -> Term:
    """Rewrites whole sums and products, and not each link of their chains."""
    parts, done = postorder([root]), dict[Term, Term]()
    whole = {root} | {arg for part in parts for arg in part.args if not (arg.op == part.op in ("add", "mul"))}
    for part in parts:
        form = Term(part.op, tuple(done[arg] for arg in part.args), part.value)
        if part in whole:
            form = canonical(form)
            with suppress(ArithmeticError):
                form = rewrite(form)
        done[part] = form
    return done[root]
