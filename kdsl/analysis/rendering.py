"""A canonical term as a person would write it, with the prelude's names where they fit."""

from collections.abc import Collection, Mapping
from functools import cache, partial, reduce

from kdsl.analysis.canonical import (
    HALF,
    ONE,
    ZERO,
    added,
    canonical,
    factors,
    multiplied,
    scaled,
    split,
    summands,
    total,
)
from kdsl.language.expansion import expand
from kdsl.language.prelude import prelude_definitions
from kdsl.language.primitives import PRIMITIVES
from kdsl.language.program import Program
from kdsl.language.syntax import (
    Def,
    Expression,
    Name,
    Number,
    Operation,
    String,
    call,
    index,
    operation,
    vector,
)
from kdsl.language.terms import LEFT, RIGHT, Term, const


class HiddenName(LookupError):
    """The text would need a name that the program has given another meaning."""


def tidy(value: float) -> float:
    """Without the last digits, where only rounding put them there: 0.1 + 0.2 is 0.3."""
    short = float(f"{value:.12g}")
    return short if abs(short - value) <= 1e-14 * abs(value) else value


class Renderer:
    """`given` holds the text of some terms, and `hidden` the names that it must not call."""

    def __init__(self, given: Mapping[Term, Expression], hidden: Collection[str] = ()) -> None:
        self._given, self._hidden, self._done = given, hidden, dict[Term, Expression]()

    def __call__(self, form: Term) -> Expression:
        if form not in self._done:
            self._done[form] = self._given.get(form) or self._named(form) or self._written(form)
        return self._done[form]

    def _call(self, name: str, *args: Expression | float) -> Expression:
        if name in self._hidden:
            raise HiddenName(name)
        return call(name, *args)

    def _named(self, form: Term) -> Expression | None:
        name = _fixed_kernels().get(form)
        if name and name not in self._hidden:
            return call(name)
        if form.op == "tanh" and (line := self._line(form.args[0], "sigmoid", ZERO)) is not None:
            return call("sigmoid", *line)
        if form.op in ("add", "mul", "sum") and (line := self._line(form, "linear", ZERO)):
            return call("linear", *line)
        return None

    def _line(self, form: Term, name: str, default: Term) -> list[Expression] | None:
        """The arguments `gamma, coef0` of `gamma * dot(x, z) + coef0`, without trailing defaults."""
        parts = summands(form)
        varying = [part for part in parts if part.rows]
        if len(varying) != 1 or name in self._hidden:
            return None
        gamma = _multiple(varying[0], parts.pop(varying[0]), _form("dot"))
        if gamma is None or (name != "sigmoid" and min(parts.values(), default=0) < 0):
            return None
        offset = total(parts)
        return list(map(self, [gamma, offset] if offset is not default else [gamma] * (gamma is not ONE)))

    def _written(self, form: Term) -> Expression:
        match form.op:
            case "add":
                return self._sum(form)
            case "mul" | "exp":
                return self._product(form)
            case "pow":
                return self._product(form) if factors(form)[1][0][1] != 1 else self._power(*form.args)
            case "const":
                return vector(map(tidy, form.value)) if form.is_vector else Number(tidy(form.value))
            case "x" | "z" | "param" | "weights":
                return Name(form.value or form.op)
            case "level":
                return String(form.value)
            case "fitted":
                return self._call(form.value.name, self(form.args[0]))
            case "sum" if node := self._reduction(form.args[0]):
                return node
        args = list(map(self, form.args))
        if form.op in PRIMITIVES and PRIMITIVES[form.op].commutative:
            args = list(map(self, sorted(form.args, key=_place)))
        match form.op:
            case "concat":
                return vector(args)
            case "pick":
                return index(args[0], form.value)
            case "select":
                node = index(args[0], *form.value)
                return (
                    vector([node]) if len(form.value) == 1 and isinstance(form.value[0], int | str) else node
                )
            case "abs" | "cos":
                args = [self(_x_first(form.args[0]))]
        symbol = PRIMITIVES[form.op].symbol if form.op in PRIMITIVES else None
        return operation(symbol, *args) if symbol else self._call(form.op, *args)

    def _sum(self, form: Term) -> Expression:
        parts = summands(form)
        first, *others = sorted(parts, key=lambda part: (parts[part] < 0, _place(part), -self(part).size))
        node = self(scaled(parts[first], first))
        for part in others:
            item = self(scaled(abs(parts[part]), part))
            symbol = "-" if (parts[part] < 0) != _is_negation(item) else "+"
            node = operation(symbol, node, item.args[0] if _is_negation(item) else item)
        size, rest = abs(split(form)[0]), None
        if size != 1:
            rest = self(total({part: weight / size for part, weight in parts.items()}))
        return operation("*", tidy(size), rest) if rest and rest.size + 2 < node.size else node

    def _product(self, form: Term) -> Expression:
        coefficient, powers = factors(form)
        above, below = list[Expression](), list[Expression]()
        for base, count in sorted(
            powers, key=lambda item: (bool(item[0].rows), _place(item[0]), item[1] < 0)
        ):
            if given := self._given.get(multiplied([(base, count)])):
                above.append(given.args[0] if _is_negation(given) else given)
                coefficient *= -1 if _is_negation(given) else 1
                continue
            if base.op == "add" and count % 2 == 0:
                base = _x_first(base)
            elif base.op == "add":
                # A sum may take in the coefficient or its sign, if that makes the text shorter.
                scales = [1.0, -1.0, *[coefficient] * (count == 1 and coefficient != 0)]
                scale = min(scales, key=partial(self._cost, base, coefficient))
                base, coefficient = scaled(scale, base), coefficient / scale
            nodes = self._exponential(base.args[0]) if base.op == "exp" and abs(count) == 1 else None
            (above if count > 0 else below).extend(nodes or [self._power(base, const(abs(count)))])
        divisor = tidy(1 / abs(coefficient or 1))
        if divisor.is_integer() and divisor < 1e6 and coefficient != float(f"{coefficient:.12g}"):
            below, coefficient = [Number(divisor), *below], 1 if coefficient > 0 else -1
        if abs(tidy(coefficient)) != 1 or not above:
            above.insert(0, Number(tidy(coefficient)))
        elif coefficient < 0:
            above[0] = operation("-", above[0])
        return reduce(partial(operation, "/"), below, reduce(partial(operation, "*"), above))

    def _cost(self, base: Term, coefficient: float, scale: float) -> tuple[int, bool, bool]:
        rest, taken = coefficient / scale, scaled(scale, base)
        only_subtracts = max(summands(taken).values()) < 0
        return self(taken).size + {1.0: 0, -1.0: 1}.get(rest, 2), only_subtracts, rest < 0

    def _exponential(self, exponent: Term) -> list[Expression]:
        parts, nodes = summands(exponent), list[Expression]()
        for name, distance in (("rbf", "sqdist"), ("laplace", "l1dist")):
            gammas = {part: _multiple(part, -weight, _form(distance)) for part, weight in parts.items()}
            found = {part: gamma for part, gamma in gammas.items() if gamma}
            if found and name not in self._hidden:
                nodes.append(call(name, self(added((gamma, 1) for gamma in found.values()))))
                parts = {part: weight for part, weight in parts.items() if part not in found}
        return [*nodes, self._call("exp", self(total(parts)))] if parts else nodes

    def _power(self, base: Term, exponent: Term) -> Expression:
        if exponent is ONE:
            return self(base)
        if exponent is HALF:
            node = self(base)
            if node.label == ("sqdist", ()) and "dist" not in self._hidden:
                return call("dist", *node.args)
            is_square = (
                node.label == ("dot", ()) and node.args[0] == node.args[1] and "norm" not in self._hidden
            )
            return call("norm", node.args[0]) if is_square else self._call("sqrt", node)
        if base.op == "add" and not exponent.rows and (line := self._line(base, "poly", ONE)) is not None:
            return call("poly", self(exponent), *line)
        return operation("^", self(base), self(exponent))

    def _reduction(self, body: Term) -> Expression | None:
        coefficient, powers = factors(body)
        if coefficient != 1 or not all(base.is_vector for base, _ in powers):
            return None
        match powers:
            case [(base, 1)] if base.op == "abs":
                name, sides = "l1dist", _sides(base.args[0])
            case [(base, 2)] if _sides(base):
                name, sides = "sqdist", _sides(base)
            case [(base, 2)] if not base.args:
                name, sides = "dot", [base, base]
            case [_, _]:
                name, sides = "dot", [multiplied([item]) for item in powers]
                sides.sort(key=lambda side: (_place(side), self(side).size))
            case _:
                return None
        return call(name, *map(self, sides)) if sides and name not in self._hidden else None


def _is_negation(node: Expression) -> bool:
    return isinstance(node, Operation) and len(node.args) == 1


def _place(form: Term) -> tuple[bool, bool]:
    """`x` is written before `z`, and numbers last."""
    return not form.rows, form.rows == RIGHT


def _x_first(form: Term) -> Term:
    """The term or its negative, whichever adds `x`."""
    weights = sorted((_place(part), part.rows != LEFT, weight < 0) for part, weight in summands(form).items())
    return scaled(-1, form) if weights[0][-1] else form


def _sides(form: Term) -> list[Term]:
    """`a` and `b`, if it is a difference of vectors."""
    parts = summands(_x_first(form))
    if (
        len(parts) != 2
        or min(parts.values()) * max(parts.values()) >= 0
        or not all(part.is_vector for part in parts)
    ):
        return []
    return [scaled(abs(parts[part]), part) for part in sorted(parts, key=lambda part: -parts[part])]


def _multiple(part: Term, weight: float, unit: Term) -> Term | None:
    """The factor `gamma` of `weight * part = gamma * unit`, if it reads no row and is written positive."""
    powers = factors(part)[1]
    others = [item for item in powers if item != (unit, 1)]
    is_multiple = len(others) < len(powers) and not any(base.rows or base.is_vector for base, _ in others)
    return multiplied(others, weight) if is_multiple and weight > 0 else None


@cache
def _form(name: str) -> Term:
    return canonical(expand(Program(call(name, Name("x"), Name("z")))))


@cache
def _fixed_kernels() -> dict[Term, str]:
    """Those of the prelude that take no arguments."""
    names = [item.name for item in prelude_definitions() if isinstance(item, Def) and not item.parameters]
    return {canonical(expand(Program(call(name)))): name for name in names}
