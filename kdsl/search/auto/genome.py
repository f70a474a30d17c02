"""The genome, a short sum of products of named kernels."""

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple

from kdsl.language.program import Program
from kdsl.language.programs import parse
from kdsl.language.syntax import Expression, call, rounded, vector
from kdsl.search.auto.views import Columns

MAX_TERMS = 4


class Family(NamedTuple):
    """A named kernel in which `gamma` multiplies the columns' differences, raised to `power`."""

    phrase: str
    leading: tuple[float, ...] = ()  # its arguments before the width
    by_length: bool = False  # whether the width is written as a length, 1 / sqrt(gamma)
    power: int = 2
    slope: str | None = None  # its derivative by the sum of those powers, at gamma 1


FAMILIES = {
    "rbf": Family("a smooth function", slope="-rbf()"),
    "laplace": Family("a function with steps and kinks", power=1, slope="-laplace()"),
    "rq": Family("a smooth function, at several scales,", (1,), True, slope="-0.5 * rq(1)^2"),
    "matern": Family("a fairly smooth function", (1.5,), True, slope="-1.5 * matern(0.5, 3^-0.5)"),
    "additive": Family("a sum of separate smooth effects"),
    "periodic": Family("a repeating function", by_length=True),
    "spectral": Family("a wave", (1,)),
}
WAVES = {"periodic": 1.0, "spectral": 1e-4}  # with a usual gamma for each
GATES = {"above": ">", "below": "<="}


@dataclass(frozen=True)
class Factor:
    """One of `FAMILIES`, `linear`, one of `GATES`, or `start`, which is the user's kernel `text`."""

    family: str
    view: str = "raw"
    columns: Columns = ()
    gamma: float = 1.0
    weights: tuple[float, ...] = ()  # one a column; none means equal
    freedom: float = 0.0  # how far the logarithms of the weights are expected to differ
    constants: tuple[float, ...] = ()  # periods, a gate's threshold, or the values of the text's `param`s
    text: str = ""

    def rounded(self) -> "Factor":
        family, gamma, weights = FAMILIES.get(self.family), self.gamma, self.weights
        if family and weights:
            gamma *= max(weights) ** family.power
            weights = tuple(max(round(weight / max(weights), 3), 0.001) for weight in weights)
        if family:
            gamma = rounded(gamma**-0.5) ** -2 if family.by_length else rounded(gamma)
        constants = tuple(map(rounded, self.constants)) if self.family in WAVES else self.constants
        return replace(self, gamma=gamma, weights=weights, constants=constants)


class Term(NamedTuple):
    amplitude: float
    factors: tuple[Factor, ...]


@dataclass(frozen=True)
class Genome:
    """With `soft`, `equal()` is added to the sum, which gives an SVM a squared loss near its margin."""

    terms: tuple[Term, ...] = ()
    C: float = 1.0
    soft: bool = False
    fitted: float = 0.0  # the effective number of constants that were fitted to the labels
    searched: float = 0.0  # the logarithm of the number of structures that the labels chose among

    @property
    def factors(self) -> Iterator[Factor]:
        return (factor for term in self.terms for factor in term.factors)

    @property
    def columns(self) -> Columns:
        """Those that the kernel reads; none where it takes whole rows."""
        used = [factor.columns for factor in self.factors]
        return tuple(sorted(set().union(*used))) if all(used) else ()

    @property
    def size(self) -> int:
        """The number of summed terms."""
        return len(self.terms) + self.soft

    @property
    def softness(self) -> float:
        return rounded(2 / self.C) if self.soft else 0.0

    def mapped(self, change: Callable[[Factor], Factor]) -> "Genome":
        terms = (Term(amplitude, tuple(map(change, factors))) for amplitude, factors in self.terms)
        return replace(self, terms=tuple(terms))

    def replaced(self, old: Factor, new: Factor) -> "Genome":
        return self.mapped(lambda factor: new if factor == old else factor)

    def sharpened(self, by: float) -> "Genome":
        return self.mapped(lambda f: replace(f, gamma=f.gamma * by) if f.family in FAMILIES else f).rounded()

    def rounded(self) -> "Genome":
        """The same model with 3 digits to each constant, and its largest term first, at amplitude 1."""
        terms = sorted(self.mapped(Factor.rounded).terms, key=lambda term: -term.amplitude)
        top = terms[0].amplitude
        terms = [Term(rounded(amplitude / top), factors) for amplitude, factors in terms]
        return replace(self, terms=tuple(terms), C=rounded(self.C * top))


def to_record(genome: Genome) -> list[Any]:
    terms = [[amplitude, [astuple(factor) for factor in factors]] for amplitude, factors in genome.terms]
    return [terms, genome.C, genome.soft, genome.fitted, genome.searched]


def from_record(record: list[Any]) -> Genome:
    def factor(fields: list[Any]) -> Factor:
        values: list[Any] = [tuple(field) if isinstance(field, list) else field for field in fields]
        return Factor(*values)

    terms = tuple(Term(amplitude, tuple(map(factor, factors))) for amplitude, factors in record[0])
    return Genome(terms, *record[1:])


def named_kernel(factor: Factor) -> Expression:
    if factor.family not in FAMILIES:
        return call("linear", 1, 1) if factor.family == "linear" else call("linear")
    family, periods = FAMILIES[factor.family], factor.constants
    leading = [listed(periods)] if factor.family == "periodic" else family.leading
    return call(factor.family, *leading, rounded(factor.gamma**-0.5 if family.by_length else factor.gamma))


def start_program(factor: Factor) -> Program:
    program = parse(factor.text)
    return program.with_values(dict(zip(program.values, factor.constants, strict=False)))


def listed(values: tuple[float, ...]) -> Expression | float:
    return vector(values) if len(values) > 1 else values[0]
