"""A program as ordinary equations, in which whatever depends on a row takes it as an argument.

That leaves no `on`, `swap` or `normalize`. The prelude's kernels are written out on the way.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

import numpy as np

from kdsl.language.expansion import MAX_STEPS
from kdsl.language.prelude import prelude_definitions
from kdsl.language.primitives import OPERATORS, PRIMITIVES
from kdsl.language.program import Program
from kdsl.language.syntax import (
    Call,
    Declaration,
    Def,
    Expression,
    Index,
    Let,
    Name,
    Number,
    Operation,
    Param,
    call,
    operation,
    rounded,
    vector,
)
from kdsl.language.tables import WEIGHTS

# The helpers of the prelude that read better by name.
NAMED = frozenset({"dot", "sqdist", "dist", "l1dist", "norm", "mean", "unit", "step"})
SMALL = 3  # nodes; anything larger gets a name before it is repeated

Kind = Literal["variable", "declared", "weights", "auxiliary", "prelude"]


@dataclass(frozen=True, eq=False)
class Definition:
    """`name(variables) = value`. Two may want the same name."""

    name: str
    kind: Kind
    variables: tuple[Expression, ...] = ()
    value: Expression | None = None

    def __call__(self, *args: Expression) -> "Symbol":
        return Symbol(self, args=args)


@dataclass(frozen=True, eq=False)
class Symbol(Expression):
    definition: Definition

    @property
    def label(self) -> Definition:
        return self.definition


@dataclass(frozen=True, eq=False)
class Omitted(Expression):
    """What is left out for length."""


@dataclass(frozen=True, eq=False)
class Function:
    """It `moves_rows` if an argument may be evaluated at other rows than those of the call."""

    source: Def
    scope: "Scope" = field(repr=False)
    kind: Kind
    moves_rows: bool


Scope = Mapping[str, Expression | Function]
X, Z = Definition("x", "variable")(), Definition("z", "variable")()


def equation(program: Program) -> Expression:
    """The kernel's value, from whose symbols all definitions can be reached."""
    resolver = Resolver()
    return resolver.resolved(program.body, resolver.declare(program.declarations, _prelude(), "declared"))


@cache
def _prelude() -> Scope:
    return Resolver().declare(prelude_definitions(), {"x": X, "z": Z}, "prelude")


class Resolver:
    def __init__(self) -> None:
        self.steps = 0
        self.define = cache(Definition)
        self.named = cache(self._named)

    def declare(self, declarations: Iterable[Declaration], outer: Scope, kind: Kind) -> Scope:
        scope = dict(outer)
        for item in declarations:
            if isinstance(item, Let):
                scope[item.name] = self.abbreviated(item.name, self.resolved(item.value, scope), kind)
            elif isinstance(item, Def):
                scope[item.name] = _function(item, scope, kind)
            elif not item.columns:
                scope[item.name] = self.abbreviated(item.name, _value(item), kind)
        return scope

    def resolved(self, root: Expression, scope: Scope, tidy: bool = False) -> Expression:
        done: list[Expression] = []
        for node in reversed(list(root.walk())):
            result = self.step(node, [done.pop() for _ in node.args], scope)
            done.append(_tidied(result) if tidy and not isinstance(node, Name) else result)
        return done[0]

    def step(self, node: Expression, args: list[Expression], scope: Scope) -> Expression:
        meaning = scope.get(node.name) if isinstance(node, Name | Call) else None
        match node:
            case Call() if isinstance(meaning, Function):
                return self.called(meaning, node.keywords, args)
            case Name() if isinstance(meaning, Expression):
                return meaning
            case Name() if WEIGHTS.fullmatch(node.name):
                return self.define(node.name, "weights")()
            case Call(name="swap"):
                return self.at(args[0], Z, X)
            case Call(name="normalize"):
                kernel = self.shortened("kappa", args[0])
                diagonal = operation("*", self.at(kernel, X, X), self.at(kernel, Z, Z))
                return operation("/", kernel, call("sqrt", diagonal))
            case Operation(symbol="on"):
                is_plain = isinstance(args[1], Symbol | Index) and args[1].size < SMALL
                row = args[1] if is_plain else self.abbreviated("u", args[1])
                return self.at(args[0], row, self.at(row, Z, X))
        return node.with_args(args) if args else node

    def called(self, function: Function, keywords: tuple[str, ...], args: list[Expression]) -> Expression:
        source = function.source
        positional = [name for name, _ in source.parameters[: len(args) - len(keywords)]]
        given = dict(zip([*positional, *keywords], args, strict=True))
        given = {
            name: given[name] if name in given or not default else self.resolved(default, function.scope)
            for name, default in source.parameters
        }
        is_named = function.kind == "declared" or source.name in NAMED
        if is_named and not (function.moves_rows and _rows(*given.values())):
            definition = self.named(function)
            return definition(*_rows(*definition.variables), *given.values())
        if not self.affords(source.body):
            return Omitted()
        uses = Counter(node.name for node in source.body.walk() if isinstance(node, Name))
        given = {name: self.shortened(name, arg) if uses[name] > 1 else arg for name, arg in given.items()}
        return self.resolved(source.body, {**function.scope, **given}, tidy=function.kind == "prelude")

    def _named(self, function: Function) -> Definition:
        source = function.source
        variables = {name: self.define(name, "variable")() for name, _ in source.parameters}
        value = self.resolved(source.body, {**function.scope, **variables})
        return Definition(source.name, function.kind, (*_rows(value), *variables.values()), value)

    def abbreviated(self, name: str, value: Expression, kind: Kind = "auxiliary") -> Expression:
        free = (node for node in value.walk() if isinstance(node, Symbol) and node.label.kind == "variable")
        variables = tuple(dict.fromkeys([*_rows(value), *free]))
        return self.define(name, kind, variables, value)(*variables)

    def shortened(self, name: str, value: Expression) -> Expression:
        return value if value.size <= SMALL else self.abbreviated(name, value)

    def at(self, root: Expression, x: Expression, z: Expression) -> Expression:
        rows: dict[Expression, Expression] = {X: x, Z: z}
        return root.rewritten(lambda node: rows.get(node, node)) if self.affords(root) else Omitted()

    def affords(self, node: Expression) -> bool:
        self.steps += node.size
        return self.steps <= MAX_STEPS


def _function(item: Def, scope: Scope, kind: Kind) -> Function:
    roots = item.body, *(default for _, default in item.parameters if default)
    nodes = [node for root in roots for node in root.walk()]
    seen = {n.name: scope[n.name] for n in nodes if isinstance(n, Name | Call) and n.name in scope}
    moves_rows = any(node.label in ("on", ("swap", ()), ("normalize", ())) for node in nodes) or any(
        isinstance(other, Function) and other.moves_rows for other in seen.values()
    )
    return Function(item, seen, kind, moves_rows)


def _value(param: Param) -> Expression:
    return vector(param.value) if isinstance(param.value, tuple) else Number(param.value)


def _rows(*roots: Expression) -> list[Expression]:
    return [row for row in (X, Z) if any(row in root.walk() for root in roots)]


def _tidied(node: Expression) -> Expression:
    """Without what constant arguments make needless, such as a factor of 1 or a case that cannot arise."""
    numbers = [np.float64(arg.value) for arg in node.args if isinstance(arg, Number)]
    if isinstance(node, Operation) and len(numbers) == len(node.args):
        with np.errstate(all="ignore"):
            value = float(PRIMITIVES[OPERATORS[node.symbol, len(numbers)]].formula(np, *numbers))
        if np.isfinite(value) and rounded(value, 4) == rounded(value, 14):
            return Number(rounded(value, 4))
    match node.name if isinstance(node, Call) else node.label, node.args:
        case "where", [Number(value=condition), a, b]:
            return a if condition else b
        case "require", [Number(value=condition), a] if condition:
            return a
        case (
            ("*", [Number(value=1), a])
            | ("*" | "/" | "^", [a, Number(value=1)])
            | ("+", [a, Number(value=0)])
        ):
            return a
        case "*", [Number(value=-1), a]:
            return operation("-", a)
        case "+", [a, Number(value=offset)] if offset < 0:
            return operation("-", a, -offset)
    return node
