"""The genome is a program. These are the ways to read its tree, and to write a new one.

The search writes a sum of terms, each an amplitude times kernels on row maps, at C = 1. Every constant is a
`param` whose range is its prior. Any other program is a genome too; it only offers fewer places to edit.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import count
from typing import NamedTuple

from kdsl.language.program import Program
from kdsl.language.programs import without_unused
from kdsl.language.scales import MAPS
from kdsl.language.syntax import (
    Call,
    Expression,
    Index,
    Name,
    Operation,
    Param,
    Slice,
    Vector,
    call,
    index,
    operation,
    rounded,
    vector,
)
from kdsl.search.auto.tuning import DEVIATIONS_IN_RANGE
from kdsl.search.auto.views import ROW
from kdsl.search.trees import Path, replaced

MAX_TERMS, MAX_FACTORS = 4, 3
AMPLITUDE, AMPLITUDE_DEVIATION = 3.0, 3.5
EMPTY = Program(Name("x"))


class Genome(NamedTuple):
    program: Program = EMPTY
    power: float = 1.0  # to which a regression's target is raised; 0 stands for its logarithm
    guide: str = "Gaussian"  # the likelihood that tunes it
    starts: tuple[int, ...] = ()  # the start kernels that it descends from

    @property
    def terms(self) -> list[Expression]:
        return [] if self.program == EMPTY else operands("+", self.program.body)


def operands(symbol: str, root: Expression) -> list[Expression]:
    if isinstance(root, Operation) and root.symbol == symbol and len(root.args) == 2:
        return [part for arg in root.args for part in operands(symbol, arg)]
    return [root]


def joined(symbol: str, parts: Iterable[Expression]) -> Expression:
    return reduce(partial(operation, symbol), parts)


class Atom(NamedTuple):
    """`kernel on (weights * view(features))`. Without features it reads the whole row."""

    kernel: Call
    view: str = ""
    features: tuple[Expression, ...] = ()
    weights: Name | None = None

    @property
    def rows(self) -> Expression:
        if not self.features:
            rows: Expression = ROW
        elif all(map(is_column, self.features)):
            rows = index(ROW, *(feature.label[0] for feature in self.features))
        else:
            rows = vector(self.features) if self.features[1:] else self.features[0]
        if (
            self.view in MAPS and len(self.features) == 1
        ):  # Only in a vector does a number bring its mark for gaps.
            rows = vector([rows])
        rows = call(self.view, rows) if self.view else rows
        return operation("*", self.weights, rows) if self.weights else rows

    @property
    def expression(self) -> Expression:
        return self.kernel if self.rows == ROW else operation("on", self.kernel, self.rows)


def is_column(node: Expression) -> bool:
    return (
        isinstance(node, Index)
        and node.args[0] == ROW
        and not node.selectors[1:]
        and not isinstance(node.selectors[0], Slice)
    )


def atom_of(node: Expression, program: Program) -> Atom | None:
    kernel, rows = node.args if node.label == "on" else (node, ROW)
    if not isinstance(kernel, Call):
        return None
    weights, view = None, ""
    if rows.label == "*" and isinstance(name := rows.args[0], Name) and name.name in program.params:
        weights, rows = (
            (name, rows.args[1]) if isinstance(program.params[name.name].value, tuple) else (None, rows)
        )
    if (
        isinstance(rows, Call)
        and rows.name in (*MAPS, "unit")
        and (rows.name != "filled" or not is_column(rows.args[0]))
    ):
        view, rows = rows.name, rows.args[0]
    if isinstance(rows, Index) and rows.args[0] == ROW:
        return Atom(kernel, view, tuple(index(ROW, selector) for selector in rows.selectors), weights)
    return Atom(
        kernel, view, () if rows == ROW else rows.args if isinstance(rows, Vector) else (rows,), weights
    )


def atoms(program: Program) -> Iterator[tuple[Path, Atom]]:
    """Each with its place in the body, below sums, products and gates."""
    waiting: list[tuple[Path, Expression]] = [] if program == EMPTY else [((), program.body)]
    while waiting:
        path, node = waiting.pop(0)
        if node.label in ("+", "*", ("gated", ())):
            waiting[:0] = [
                ((*path, at), arg) for at, arg in enumerate(node.args) if at or isinstance(node, Operation)
            ]
        elif atom := atom_of(node, program):
            yield path, atom


class Draft:
    """A child in the making."""

    def __init__(self, parent: Genome) -> None:
        self.parent, self.body = parent, parent.program.body
        self.declarations = {item.name: item for item in parent.program.declarations}

    def param(
        self, stem: str, value: float | Sequence[float], deviation: float, centre: float | None = None
    ) -> Name:
        """A positive one, with a log-normal prior around `centre`, or else around its value."""
        centre = centre or (1.0 if isinstance(value, Sequence) else value)
        reach = math.exp(deviation * DEVIATIONS_IN_RANGE / 2)
        return self.ranged(stem, value, rounded(centre / reach, 6), rounded(centre * reach, 6))

    def ranged(self, stem: str, value: float | Sequence[float], low: float, high: float) -> Name:
        name = next(name for number in count(1) if (name := f"{stem}{number}") not in self.declarations)
        self.declarations[name] = Param(name, 0.0, (float(low), float(high)))
        self.set(Name(name), value)
        return Name(name)

    def get(self, name: Expression) -> list[float]:
        """The elements of a `param`; none for anything else."""
        param = self.declarations.get(name.name) if isinstance(name, Name) else None
        return list(param.elements.values()) if isinstance(param, Param) else []

    def set(self, name: Name, value: float | Sequence[float]) -> None:
        param = self.declarations[name.name]
        assert isinstance(param, Param)
        low, high = param.bounds or (-math.inf, math.inf)
        inside = tuple(
            min(max(float(v), low), high) for v in (value if isinstance(value, Sequence) else [value])
        )
        self.declarations[name.name] = replace(
            param, value=inside if isinstance(value, Sequence) else inside[0]
        )

    def put(self, path: Path, node: Expression) -> None:
        self.body = replaced(self.body, path, node)

    def term(self, amplitude: float, *factors: Expression) -> Expression:
        return joined("*", [self.param("a", amplitude, AMPLITUDE_DEVIATION, AMPLITUDE), *factors])

    def child(self, terms: Sequence[Expression] | None = None) -> Genome | None:
        """With these terms, or else with the body as it has been edited; None if that is too large."""
        body = self.body if terms is None else joined("+", terms)
        own, before = operands("+", body), self.parent.terms
        longest = [max((len(operands("*", term)) for term in side), default=0) for side in (own, before)]
        if before and (
            len(own) > max(MAX_TERMS, len(before)) or longest[0] > max(MAX_FACTORS + 1, longest[1])
        ):
            return None
        program = without_unused(Program(body, tuple(self.declarations.values())), params_too=True)
        return self.parent._replace(program=program)
