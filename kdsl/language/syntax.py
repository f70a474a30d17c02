"""The syntax tree: what a user wrote, and the genome of a search."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kdsl.language.errors import Span
from kdsl.language.notation import ATOM, UNARY, Text, is_plain, number_text, operation_text, quoted

CHAINING = frozenset("+-*/")


class Slice(NamedTuple):
    start: int | None
    stop: int | None
    step: int | None = None

    def __str__(self) -> str:
        return ":".join("" if part is None else str(part) for part in self[: 2 if self.step is None else 3])


Selector = int | str | Slice


@dataclass(frozen=True, eq=False)
class Expression:
    """Equal by structure, wherever in a text it stands."""

    span: Span | None = field(default=None, kw_only=True, repr=False)
    args: tuple[Expression, ...] = field(default=(), kw_only=True)
    size: int = field(init=False, repr=False)
    depth: int = field(init=False, repr=False)
    _hash: int = field(init=False, repr=False)

    def __post_init__(self) -> None:
        size, depth = 1, 0
        for arg in self.args:
            size, depth = size + arg.size, max(depth, arg.depth + 1)
        self.__dict__.update(size=size, depth=depth, _hash=hash((self.label, self.args)))

    @property
    def label(self) -> Any:
        """What tells this node from another of its class with the same arguments."""
        return None

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        pairs: list[tuple[Any, Any]] = [(self, other)]
        for a, b in pairs:
            if a is not b:
                if type(a) is not type(b) or a.label != b.label or len(a.args) != len(b.args):
                    return False
                pairs += zip(a.args, b.args, strict=True)
        return True

    def __str__(self) -> str:
        done: list[Text] = []
        for node in reversed(list(self.walk())):
            done.append(node.written([done.pop() for _ in node.args]))
        return done[0].text

    def written(self, args: list[Text]) -> Text:
        raise NotImplementedError

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()  # The hash of a string differs between processes.

    def with_args(self, args: Iterable[Expression]) -> Expression:
        node = object.__new__(type(self))  # Several times quicker than `replace`, which matters in a search.
        node.__setstate__({**self.__dict__, "args": tuple(args), "span": None})
        return node

    def rewritten(self, rewrite: Callable[[Expression], Expression]) -> Expression:
        """With `rewrite` applied to each node, after its arguments."""
        done: list[Expression] = []
        for node in reversed(list(self.walk())):
            done.append(rewrite(node.with_args([done.pop() for _ in node.args])))
        return done[0]

    def walk(self) -> Iterator[Expression]:
        """This node and all below it, parents first and from left to right."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting += reversed(node.args)


@dataclass(frozen=True, eq=False)
class Number(Expression):
    value: float

    @property
    def label(self) -> float:
        return self.value

    def written(self, args: list[Text]) -> Text:
        return Text(number_text(self.value + 0.0), UNARY if self.value < 0 else ATOM)


@dataclass(frozen=True, eq=False)
class String(Expression):
    """A level, or the argument of `date`."""

    text: str

    @property
    def label(self) -> str:
        return quoted(self.text)

    def written(self, args: list[Text]) -> Text:
        return Text(self.label)


@dataclass(frozen=True, eq=False)
class Name(Expression):
    name: str

    @property
    def label(self) -> str:
        return self.name

    def written(self, args: list[Text]) -> Text:
        return Text(self.name)


@dataclass(frozen=True, eq=False)
class Call(Expression):
    """The last `len(keywords)` arguments are given by name."""

    name: str
    keywords: tuple[str, ...] = ()

    @property
    def label(self) -> tuple[str, tuple[str, ...]]:
        return self.name, self.keywords

    def written(self, args: list[Text]) -> Text:
        prefixes = [""] * (len(args) - len(self.keywords)) + [f"{keyword}=" for keyword in self.keywords]
        return Text(f"{self.name}({', '.join(p + arg.text for p, arg in zip(prefixes, args, strict=True))})")


@dataclass(frozen=True, eq=False)
class Operation(Expression):
    """An infix operator, `on` among them, or `-` before one argument."""

    symbol: str

    @property
    def label(self) -> str:
        return self.symbol

    def written(self, args: list[Text]) -> Text:
        return operation_text(self.symbol, args)


@dataclass(frozen=True, eq=False)
class Vector(Expression):
    """Its arguments, scalars and vectors alike, end to end."""

    def written(self, args: list[Text]) -> Text:
        return Text(f"[{', '.join(arg.text for arg in args)}]")


@dataclass(frozen=True, eq=False)
class Index(Expression):
    selectors: tuple[Selector, ...]

    @property
    def label(self) -> tuple[Selector, ...]:
        return self.selectors

    def written(self, args: list[Text]) -> Text:
        base = f"({args[0].text})" if isinstance(self.args[0], Number) else args[0].at(ATOM).text
        if len(self.selectors) == 1 and is_plain(self.selectors[0]):
            return Text(f"{base}.{self.selectors[0]}")
        return Text(
            f"{base}[{', '.join(quoted(s) if isinstance(s, str) else str(s) for s in self.selectors)}]"
        )


@dataclass(frozen=True)
class Param:
    """A number or a vector. Fitted weights name the column of each element, and are 0 for all others."""

    name: str
    value: float | tuple[float, ...]
    bounds: tuple[float, float] | None = None
    span: Span | None = field(default=None, compare=False, repr=False)
    columns: tuple[str | int, ...] = ()

    @property
    def elements(self) -> dict[str, float]:
        """Each number under the name that it has in a term: `gamma`, or `w[0]`."""
        if isinstance(self.value, tuple):
            return {f"{self.name}[{at}]": value for at, value in enumerate(self.value)}
        return {self.name: self.value}

    def __str__(self) -> str:
        value = vector(self.value) if isinstance(self.value, tuple) else number_text(self.value)
        return f"param {self.name} = {value}" + (f" in {vector(self.bounds)}" if self.bounds else "")


@dataclass(frozen=True)
class Let:
    name: str
    value: Expression
    span: Span | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"let {self.name} = {self.value}"


@dataclass(frozen=True)
class Def:
    name: str
    parameters: tuple[tuple[str, Expression | None], ...]
    body: Expression
    span: Span | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        parameters = (name if default is None else f"{name}={default}" for name, default in self.parameters)
        return f"def {self.name}({', '.join(parameters)}) = {self.body}"


Declaration = Param | Let | Def


def _node(value: Expression | float) -> Expression:
    return value if isinstance(value, Expression) else Number(float(value))


def call(name: str, *args: Expression | float) -> Call:
    return Call(name, args=tuple(map(_node, args)))


def operation(symbol: str, *args: Expression | float) -> Expression:
    nodes = tuple(map(_node, args))
    if len(nodes) == 1 and isinstance(nodes[0], Number):
        return Number(0.0 - nodes[0].value)  # As the parser reads a minus before a number.
    return Operation(symbol, args=nodes)


def vector(items: Iterable[Expression | float]) -> Vector:
    return Vector(args=tuple(map(_node, items)))


def index(base: Expression, *selectors: Selector) -> Index:
    return Index(selectors, args=(base,))


def rounded(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")
