"""Syntax tree to term: names are looked up, types checked, and definitions substituted."""

import math
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from hashlib import blake2b
from typing import NamedTuple

from kdsl.language.errors import KdslError, Span, error_at, suggestion
from kdsl.language.forms import FORMS, mapped, selected
from kdsl.language.maps import with_tables
from kdsl.language.parser import MAX_NESTING, TOO_NESTED
from kdsl.language.prelude import prelude_definitions
from kdsl.language.primitives import OPERATORS
from kdsl.language.program import Program
from kdsl.language.syntax import (
    CHAINING,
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
    String,
)
from kdsl.language.tables import WEIGHTS, Columns
from kdsl.language.terms import Term, X, Z, const, make, postorder

MAX_STEPS = 100_000
REMEMBERED = 20_000
SHALLOW = 16
ONLY_COMPARED = (
    'text in quotes is a level, which goes with `==` or `!=`; a column is `x["name"]`, '
    'and a date `date("2024-01-31")`'
)

# Offspring share most subtrees with their parents. Trees from text are not kept: errors need their spans.
_remembered: dict[tuple[Expression, bytes], Term] = {}


class Function(NamedTuple):
    definition: Def
    scope: "Scope"


Scope = Mapping[str, Term | Function]


@lru_cache(maxsize=256)
def expand(program: Program) -> Term:
    """The scalar term that a program stands for."""
    return with_tables(Expander(program.inputs).program(program), program)


class Expander:
    def __init__(self, inputs: Columns | None = None) -> None:
        self.inputs = inputs
        self.steps = self.level = 0
        self.calls: dict[tuple[int, tuple[Term, ...]], Term] = {}
        # Where the user's text first gave rise to a term, and why a constant condition fails.
        self.spans: dict[Term, Span | None] = {}
        self.unmet: dict[Term, str] = {}
        self.in_prelude: Call | None = None
        self.outermost: Scope = {}
        self.declared = b""  # names the outermost scope

    def program(self, program: Program) -> Term:
        term = self.expression(program.body, self.declare(program.declarations, prelude_scope()))
        if _is_level(term):
            raise error_at(program.body.span, ONLY_COMPARED)
        if term.is_vector:
            remedy = "reduce it with `sum`, `prod` or `dot`"
            raise error_at(program.body.span, f"a kernel's value is a scalar, but this is a vector; {remedy}")
        for part in postorder([term]) if self.unmet else ():
            if part in self.unmet:
                raise error_at(self.spans[part], self.unmet[part])
        return term

    def declare(self, declarations: Iterable[Declaration], outer: Scope) -> Scope:
        own: dict[str, Term | Function] = {}
        scope = self.outermost = dict(outer)
        for item in declarations:
            if item.name in own or item.name in ("x", "z"):
                raise error_at(item.span, f"the name `{item.name}` is taken; choose another")
            if isinstance(item, Param):
                own[item.name] = self.param(item)
            elif isinstance(item, Let):
                own[item.name] = self.expression(item.value, scope)
            else:
                own[item.name] = self.function(item, scope)
            value = scope[item.name] = own[item.name]
            meaning = value.digest if isinstance(value, Term) else str(item).encode()
            self.declared = blake2b(self.declared + meaning + item.name.encode()).digest()
        return scope

    def param(self, item: Param) -> Term:
        low, high = item.bounds or (-math.inf, math.inf)
        if not all(low <= value <= high for value in item.elements.values()):
            raise error_at(item.span, f"the value of `{item.name}` lies outside its range")
        terms = [Term("param", value=name) for name in item.elements]
        if item.columns and self.inputs:
            weights = dict(zip(item.columns, terms, strict=True))
            terms = [weights.get(column, const(0)) for column in self.inputs.selectors]
        return make("concat", *terms) if isinstance(item.value, tuple) else terms[0]

    def function(self, item: Def, scope: Scope) -> Function:
        """The definition with what its names mean here, so that no later declaration can capture them."""
        names = [name for name, _ in item.parameters]
        if len(set(names)) < len(names):
            raise error_at(item.span, f"`{item.name}` has two parameters of the same name")
        seen: dict[str, Term | Function] = {}
        for root in (item.body, *(default for _, default in item.parameters if default)):
            for node in root.walk():
                if not isinstance(node, Name | Call):
                    continue
                if node.name in scope:
                    seen[node.name] = scope[node.name]
                elif node.name == item.name and node.name not in (*names, *FORMS):
                    raise error_at(node.span, f"`{item.name}` cannot use itself: definitions do not recurse")
                elif node.name not in (*names, *FORMS) and not WEIGHTS.fullmatch(node.name):
                    raise error_at(node.span, _unknown(node.name, [*scope, *names]))
        return Function(item, seen)

    def expression(self, node: Expression, scope: Scope) -> Term:
        if node.span or not node.args or scope is not self.outermost:
            return self.expanded(node, scope)
        if (term := _remembered.get(key := (node, self.declared))) is None:
            term = self.expanded(node, scope)
            if len(_remembered) > REMEMBERED:
                _remembered.clear()
            if not self.unmet:
                _remembered[key] = term
        return term

    def expanded(self, node: Expression, scope: Scope) -> Term:
        self.level += 1
        if self.level > MAX_NESTING:
            raise self.error(node, TOO_NESTED)
        # A long sum leans to the left, and is walked without recursion.
        chain = []
        while (
            node.depth > SHALLOW and isinstance(node, Operation) and node.symbol in CHAINING and node.args[1:]
        ):
            chain.append(node)
            node = node.args[0]
        term = self.step(node, [self.expression(arg, scope) for arg in node.args], scope)
        for link in reversed(chain):
            term = self.step(link, [term, self.expression(link.args[1], scope)], scope)
        self.level -= 1
        return term

    def step(self, node: Expression, args: list[Term], scope: Scope) -> Term:
        if isinstance(node, Number):
            return const(node.value)
        function = scope.get(node.name) if isinstance(node, Call) else None
        if isinstance(node, Call) and isinstance(function, Function):
            term = self.call(node, function, args)
        else:
            try:
                term = self.built_in(node, args, scope)
            except KdslError as error:
                raise self.error(node, str(error)) from None
        self.steps += 1
        if (isinstance(node, Call) and node.name in ("swap", "normalize")) or node.label == "on":
            self.steps += len(postorder([term]))
        elif term.op == "const" and term.is_vector and not isinstance(node, Name):
            self.steps += len(term.value) // 4
        if self.steps > MAX_STEPS:
            raise self.error(node, f"the kernel expands to more than {MAX_STEPS:,} operations")
        if term.nesting > MAX_NESTING:
            raise self.error(node, TOO_NESTED)
        self.spans.setdefault(term, (self.in_prelude or node).span)
        if isinstance(node, Call) and node.name == term.op == "require" and term.args[0] is const(0):
            owner = f"`{self.in_prelude.name}`" if self.in_prelude else "the kernel"
            self.unmet[term] = f"{owner} requires `{node.args[0]}`"
        return term

    def built_in(self, node: Expression, args: list[Term], scope: Scope) -> Term:
        if any(map(_is_level, args)) and node.label not in (None, "==", "!=", ("date", ())):
            raise KdslError(ONLY_COMPARED)
        match node:
            case String():
                return Term("level", value=node.text)
            case Name() if node.name not in scope and WEIGHTS.fullmatch(node.name):
                return Term("weights", value=node.name)
            case Operation(symbol="on"):
                return mapped(*args)
            case Operation():
                return make(OPERATORS[node.symbol, len(args)], *args)
            case Index():
                return selected(args[0], node.selectors)
            case Name() | Call() if node.name not in scope and node.name not in FORMS:
                raise KdslError(_unknown(node.name, scope))
            case Name():
                if not isinstance(value := scope.get(node.name), Term):
                    raise KdslError(f"`{node.name}` is a function; call it, as in `{node.name}(...)`")
                return value
            case Call():
                if node.name not in FORMS:
                    raise KdslError(f"`{node.name}` is a value, not a function; to multiply, write `*`")
                arities, build = FORMS[node.name]
                if node.keywords or len(args) not in arities:
                    count = f"{arities[0]} or more" if len(arities) > 1 else arities[0]
                    raise KdslError(f"`{node.name}` takes {count} argument{'s' * (count != 1)}, by position")
                return build(*args)
        return make("concat", *args)

    def call(self, node: Call, function: Function, args: list[Term]) -> Term:
        definition, outer = function.definition, self.in_prelude
        given = self.arguments(node, definition, args)
        if function is prelude_scope().get(node.name):
            self.in_prelude = outer or node
        for name, default in definition.parameters:
            if name not in given and default is not None:
                given[name] = self.expression(default, function.scope)
        key = id(function), tuple(given[name] for name, _ in definition.parameters)
        if key not in self.calls:
            self.calls[key] = self.expression(definition.body, {**function.scope, **given})
        self.in_prelude = outer
        return self.calls[key]

    def arguments(self, node: Call, definition: Def, args: list[Term]) -> dict[str, Term]:
        names, plain = [name for name, _ in definition.parameters], len(args) - len(node.keywords)
        if plain > len(names):
            raise self.error(node, f"too many arguments for `{node.name}({', '.join(names)})`")
        given = dict(zip(names, args[:plain], strict=False))
        for name, value in zip(node.keywords, args[plain:], strict=True):
            if name not in names:
                usage = f"`{node.name}({', '.join(names)})`"
                raise self.error(node, f"{usage} has no parameter `{name}`{suggestion(name, names)}")
            if name in given:
                raise self.error(node, f"`{name}` is given twice")
            given[name] = value
        for name, default in definition.parameters:
            if name not in given and default is None:
                raise self.error(node, f"`{node.name}({', '.join(names)})` needs a value for `{name}`")
        return given

    def error(self, node: Expression, message: str) -> KdslError:
        return error_at((self.in_prelude or node).span, message)


def _is_level(term: Term) -> bool:
    if term.op == "concat":
        return any(part.op == "level" for part in postorder([term], lambda part: part.op == "concat"))
    return term.op == "level"


def _unknown(name: str, known: Iterable[str]) -> str:
    hint = "; the two rows are `x` and `z`" if name == "y" else suggestion(name, [*known, *FORMS])
    return f"unknown name `{name}`{hint}"


@cache
def prelude_scope() -> Scope:
    return Expander().declare(prelude_definitions(), {"x": X, "z": Z, "pi": const(math.pi)})
