"""Text to syntax tree. Names and types are checked later, when the tree is expanded."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args
from lark.lark import PostLex

from kdsl.language.errors import KdslError, Span, error_at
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
    Slice,
    String,
    Vector,
    operation,
)

MAX_CHARACTERS = 1_000_000
MAX_NESTING = 100
MAX_DEPTH = 5_000
TOO_NESTED = f"the kernel is nested more than {MAX_NESTING} levels deep"

OPERATORS = {"PLUS", "MINUS", "TIMES", "DIVIDE", "POWER", "COMPARISON", "ON", "EQUAL", "COMMA", "IN"}
REMEDIES = {
    "=": "to compare, write `==`; to name a value, start the line with `let`",
    ";": "put each statement on a line of its own",
    "@": "for an inner product, write `dot(x, z)`",
    "|": "write `abs(a)` or `norm(v)`",
    '"': "close the quotes on the same line",
    "'": "close the quotes on the same line",
    "−": "write `-`",
    "×": "write `*`",
    "·": "write `*`",
}

_source: ContextVar[str] = ContextVar("source")


class Columns(NamedTuple):
    names: tuple[str, ...]
    span: Span


def read(text: str) -> tuple[tuple[Declaration, ...], tuple[str, ...] | None, Expression | None]:
    """The declarations, the column names and the closing expression."""
    if len(text) > MAX_CHARACTERS:
        raise KdslError(f"the kernel has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
    _source.set(text)
    try:
        parsed: Any = _lark().parse(text + "\n")
    except UnexpectedCharacters as error:
        remedy = f"; {REMEDIES[error.char]}" if error.char in REMEDIES else ""
        start = error.pos_in_stream or 0
        raise Span(text, start, start + 1).error(f"unexpected character {error.char!r}{remedy}") from None
    except UnexpectedToken as error:
        raise _span(error.token).error(_complaint(error.token, error.expected)) from None
    *statements, body = parsed
    headers = [item for item in statements if isinstance(item, Columns)]
    if len(headers) > 1:
        raise headers[1].span.error("`columns` is declared twice; list them all on one line")
    declarations = tuple(item for item in statements if not isinstance(item, Columns))
    return declarations, headers[0].names if headers else None, body


def _complaint(token: Token, expected: set[str]) -> str:
    if token.type == "_NEWLINE":
        return "the statement ends too early"
    if "$END" in expected and "NAME" not in expected:
        return (
            "the kernel's expression is already complete; to continue it, end the line above with the "
            "operator, and put declarations first"
        )
    if token.type == "EQUAL":
        return f"unexpected `=`; {REMEDIES['=']}"
    if token.type == "COMPARISON" and "PLUS" in expected:
        return "comparisons do not chain; multiply them, as in `(a < b) * (b < c)`"
    if token.type in ("NAME", "NUMBER", "LPAR") and "TIMES" in expected:
        return f"an operator is missing before `{token}`; to multiply, write `*`"
    if token.type == "NAME" and "COLON" in expected:
        return f'a column is chosen by position or by a name in quotes: `x["{token}"]`'
    return f"unexpected `{token}`" + ("; a value is missing before it" if "NUMBER" in expected else "")


def _span(first: Any, last: Any = None) -> Span:
    """From the start of one token or node to the end of another."""
    last = first if last is None else last
    start = first.start_pos if isinstance(first, Token) else first.span.start
    return Span(_source.get(), start or 0, (last.end_pos if isinstance(last, Token) else last.span.end) or 0)


class Layout(PostLex):
    """The rules that depend on brackets: which newlines count, and which maps read two ways."""

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        opened: list[Token] = []
        in_map = [False]
        previous = None
        for token in stream:
            kind = token.type
            if kind == "_NEWLINE" and (opened or previous is None or previous.type in OPERATORS):
                continue
            if kind in ("DIVIDE", "POWER") and in_map[-1]:
                raise _span(token).error(
                    f"`k on v {token} a` reads two ways; write `k on (v {token} a)` or `(k on v) {token} a`"
                )
            if kind in OPERATORS or kind == "_NEWLINE":
                in_map[-1] = kind == "ON"
            elif kind in ("LPAR", "OPEN_SQUARE"):
                opened.append(token)
                in_map.append(False)
                if len(opened) > MAX_NESTING:
                    raise _span(token).error(TOO_NESTED)
            elif kind in ("CLOSE", "CLOSE_SQUARE") and opened:
                opened.pop()
                in_map.pop()
            previous = None if kind == "_NEWLINE" else token
            yield token
        if opened:
            raise _span(opened[-1]).error(f"this `{opened[-1]}` is never closed")
        if previous is not None:
            raise _span(previous).error(f"a value is missing after `{previous}`")


@v_args(inline=True)
class Builder(Transformer[Token, Any]):
    def start(self, *statements: Any) -> tuple[Any, ...]:
        return statements

    def columns(self, *names: Token) -> Columns:
        seen = Counter(map(str, names))
        for name in reversed(names):
            if seen[str(name)] > 1:
                raise _span(name).error(f"the column `{name}` is named twice")
        return Columns(tuple(seen), _span(names[0]))

    def string(self, token: Token) -> String:
        return String(str(self.column(token)), span=_span(token))

    def column(self, token: Token) -> Token:
        if token.type == "NAME":
            return token
        escaped = re.sub(
            r"""\\.|\"""", lambda found: {"\\'": "'", '"': '\\"'}.get(found[0], found[0]), token[1:-1]
        )
        try:
            return token.update(value=json.loads(f'"{escaped}"', strict=False))
        except ValueError:
            raise _span(token).error("unknown escape; write a backslash as `\\\\`") from None

    def param(self, name: Token, value: Any, low: float | None, high: float | None) -> Param:
        return Param(str(name), value, None if low is None or high is None else (low, high), _span(name))

    def numbers(self, *values: float) -> tuple[float, ...]:
        return values

    def let(self, name: Token, value: Expression) -> Let:
        return Let(str(name), value, _span(name))

    def define(self, name: Token, *rest: Any) -> Def:
        return Def(str(name), rest[:-1], rest[-1], _span(name))

    def parameter(self, name: Token, default: Expression | None) -> tuple[str, Expression | None]:
        return str(name), default

    def signed(self, minus: Token | None, token: Token) -> float:
        if math.isinf(value := float(token)):
            raise _span(token).error("this number is too large to be represented")
        return 0.0 - value if minus else value

    def position(self, minus: Token | None, token: Token) -> int:
        if not token.isdecimal() or len(token) > 18:
            raise _span(token).error("a column position is a whole number of at most 18 digits")
        return -int(token) if minus else int(token)

    def slice(self, start: int | None, stop: int | None, step: int | None = None) -> Slice:
        return Slice(start, stop, step)

    def number(self, token: Token) -> Number:
        return Number(self.signed(None, token), span=_span(token))

    def name(self, token: Token) -> Name:
        return Name(str(token), span=_span(token))

    def negative(self, minus: Token, operand: Expression) -> Expression:
        return _bounded(replace(operation("-", operand), span=_span(minus, operand)))

    def binary(self, left: Expression, symbol: Token, right: Expression) -> Expression:
        return _bounded(Operation(symbol.replace("**", "^"), args=(left, right), span=_span(symbol)))

    def keyword(self, name: Token, value: Expression) -> tuple[str, Expression]:
        return str(name), value

    def call(self, name: Token, *rest: Any) -> Call:
        plain = [arg for arg in rest[:-1] if isinstance(arg, Expression)]
        named = rest[len(plain) : -1]
        if any(isinstance(arg, Expression) for arg in named):
            raise _span(name).error("arguments given by name come after the others")
        args = (*plain, *(value for _, value in named))
        return Call(str(name), tuple(key for key, _ in named), args=args, span=_span(name))

    def vector(self, opening: Token, *rest: Any) -> Vector:
        return Vector(args=rest[:-1], span=_span(opening, rest[-1]))

    def index(self, base: Expression, *rest: Any) -> Expression:
        selectors = tuple(str(item) if isinstance(item, Token) else item for item in rest[:-1])
        return _bounded(Index(selectors, args=(base,), span=_span(base, rest[-1])))

    def field(self, base: Expression, token: Token) -> Expression:
        return _bounded(Index((token[1:],), args=(base,), span=_span(base, token)))


def _bounded(node: Expression) -> Expression:
    if node.depth > MAX_DEPTH:
        raise error_at(node.span, f"the kernel chains more than {MAX_DEPTH:,} operations")
    return node


@cache
def _lark() -> Lark:
    grammar = files("kdsl_grammar").joinpath("kernel.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", postlex=Layout(), transformer=Builder())
