"""Equations in the part of LaTeX that pdflatex, MathJax and matplotlib's mathtext all take."""

import re
from collections.abc import Callable, Iterator, Sequence
from heapq import nlargest
from itertools import count
from textwrap import wrap

from kdsl.analysis.latex.equations import Definition, Omitted, Symbol, X, Z, equation
from kdsl.analysis.latex.glossary import GLOSSARY, SCALING
from kdsl.analysis.latex.lettering import CODE_POINT, DOTS, column, prose, quotation, symbol, upright
from kdsl.language.notation import ATOM, COMPARISON, POWER, PRODUCT, SUM, UNARY, Text, number_text
from kdsl.language.program import Program
from kdsl.language.syntax import (
    Call,
    Def,
    Expression,
    Index,
    Name,
    Number,
    Operation,
    Selector,
    Slice,
    String,
    operation,
    rounded,
)

# What lies beyond these becomes dots. mathtext's parser recurses deeply at each level.
MAX_NODES, MAX_DEPTH, MAX_ITEMS, MAX_SYMBOLS, MAX_WEIGHTS = 250, 12, 10, 40, 5
HEAD = "k(x, z) = "
BREAK, WEAK_BREAK = "\n", "\t"  # where a line may be broken, and where only if it must be
WIDTH = 54  # about the number of signs that fit across an article's page
TALL = re.compile(r"\\(frac|sum|prod|sqrt)")

RELATIONS = {"<": "<", "<=": r"\leq", ">": ">", ">=": r"\geq", "==": "=", "!=": r"\neq"}
BUILT_IN = {
    **{name: Text(rf"\{name}\left(@\right)") for name in ("exp", "log", "sin", "cos", "tanh", "min", "max")},
    **{name: Text(rf"\{name} \left(@\right)", PRODUCT) for name in ("sum", "prod")},
    "acos": Text(r"\arccos\left(@\right)"),
    "sqrt": Text(r"\sqrt{@}"),
    "abs": Text(r"\left|@\right|"),
}
PRELUDE = {
    "norm": Text(r"\left\Vert @\right\Vert "),
    "dot": Text(r"\left\langle @\right\rangle "),
    "dist": Text(r"\left\Vert @\right\Vert "),
    "sqdist": Text(r"\left\Vert @\right\Vert ^{2}", POWER),
    "l1dist": Text(r"\left\Vert @\right\Vert _{1}", POWER),
}


class Typesetter:
    """It notes what it writes, so that just that is defined."""

    def __init__(self, program: Program) -> None:
        self.program, self.remaining = program, MAX_NODES
        self.declared = {item.name for item in program.declarations}
        defs = (item for item in program.declarations if isinstance(item, Def))
        self.indexable = {*"xzw", *self.declared, *(name for item in defs for name, _ in item.parameters)}
        self.names: dict[Definition, str] = {X.definition: "x", Z.definition: "z"}
        self.used: list[Definition] = []
        self.terms = {"rows"}

    def lines(self, spelt: Callable[[str], str] = str) -> list[str]:
        formula = HEAD + self.at(equation(self.program), COMPARISON, 0, may_break=True)
        self.remaining = 2 * MAX_NODES
        defined = {definition: self.defined(definition) for definition in self.used}  # It grows meanwhile.
        lines = [formula, *map(defined.__getitem__, sorted(defined, key=lambda item: item.kind == "prelude"))]
        if any(CODE_POINT in spelt(line) for line in lines):
            self.terms.add("code point")
        lines += (_explained(*entry) for term, entry in GLOSSARY.items() if term in self.terms)
        return list(map(spelt, lines))

    def defined(self, definition: Definition) -> str:
        if definition.value is None:
            return self.weights(definition)
        self.remaining += len(definition.variables)
        head = self.applied(definition(*definition.variables), 1).text
        return f"{head} = {self.at(definition.value, COMPARISON, 0, may_break=True)}"

    def weights(self, definition: Definition) -> str:
        name, words = self.names[definition], "one weight for each column"
        fitted = next((param for param in self.program.weights if param.name == definition.name), None)
        if not fitted or not (inputs := self.program.inputs):
            return _explained(name, f"{words}, 1 until it is fitted")
        pairs = zip(fitted.columns, fitted.elements.values(), strict=True)
        items = [
            f"{name}_{{{self.selector(selector)}}} = {_number(value).text}"
            for selector, value in nlargest(MAX_WEIGHTS, pairs, key=lambda pair: abs(pair[1]))
        ]
        if len(fitted.columns) > MAX_WEIGHTS:
            items.append(self.dots())
        elif len(fitted.columns) < inputs.width:
            items.append(upright("the others 0"))
        return rf",\ {BREAK}".join([_explained(name, f"{words}, the largest first"), *items])

    def name(self, definition: Definition) -> str:
        if definition not in self.names:
            taken = {"k", symbol("pi"), *self.names.values()}
            self.names[definition] = next(name for name in self.spellings(definition) if name not in taken)
            if definition.kind != "variable":
                self.used.append(definition)
        return self.names[definition]

    def spellings(self, definition: Definition) -> Iterator[str]:
        """The program's own names come first, and no subscript can be taken for an index."""
        name = "w" if definition.kind == "weights" else definition.name
        numbered = re.fullmatch("([A-Za-z]+)_?([0-9]{1,9})", name)
        if numbered and numbered[1] not in self.indexable:
            yield f"{{{symbol(numbered[1])}_{{{numbered[2]}}}}}"
        if definition.kind == "declared" or name not in self.declared:
            yield symbol(name)
        if definition.kind == "variable":
            yield f"{{{symbol(name)}'}}"
        for number in count(2):
            yield (
                "{" + symbol(name) + (f"_{{{number}}}" if definition.variables else f"^{{({number})}}") + "}"
            )

    def dots(self) -> str:
        self.terms.add("omitted")
        return DOTS

    def at(self, node: Expression, level: int, depth: int, may_break: bool = False) -> str:
        """In brackets, if it binds less tightly than `level`."""
        self.remaining -= 1
        if self.remaining < 0 or (depth > MAX_DEPTH and node.args):
            return self.dots()
        text, own, _ = self.written(node, depth + 1)
        if own < level:
            return _bracketed(unbroken(text))
        return text if may_break else unbroken(text)

    def written(self, node: Expression, depth: int) -> Text:
        match node:
            case Number():
                return _number(node.value)
            case String():
                self.terms |= set() if node.text else {"empty"}
                return Text(quotation(node.text))
            case Name():
                return Text(symbol(node.name))
            case Symbol() if node.definition in self.names or len(self.used) < MAX_SYMBOLS:
                return self.applied(node, depth)
            case Symbol() | Omitted():
                return Text(self.dots())
            case Index():
                selectors = list(map(self.selector, node.selectors[:MAX_ITEMS]))
                selectors += [self.dots()] if node.selectors[MAX_ITEMS:] else []
                return Text(f"{self.at(node.args[0], ATOM, depth)}_{{{','.join(selectors)}}}", POWER)
            case Call(name="log1p"):
                return self.enclosed(BUILT_IN["log"], [operation("+", 1, *node.args)], depth)
            case Call():
                self.terms |= {node.name, "gaps"} if node.name in SCALING else {node.name}
                return self.enclosed(
                    BUILT_IN.get(node.name) or _function(upright(node.name)), node.args, depth
                )
            case Operation():
                return self.operated(node, depth)
        self.terms.add("vector")
        return Text("[" + f",{BREAK}".join(self.listed(node.args, depth)) + "]")

    def applied(self, node: Symbol, depth: int) -> Text:
        definition, args = node.definition, node.args
        if definition.kind != "prelude":
            name = self.name(definition)
            return self.enclosed(_function(name), args, depth) if args else Text(name)
        if definition not in self.used:
            self.used.append(definition)
        form = PRELUDE.get(definition.name) or _function(upright(definition.name))
        return self.enclosed(
            form, [operation("-", *args)] if definition.name.endswith("dist") else args, depth
        )

    def enclosed(self, form: Text, args: Sequence[Expression], depth: int) -> Text:
        return Text(_filled(form.text, ", ".join(self.listed(args, depth))), form.level)

    def listed(self, args: Sequence[Expression], depth: int) -> list[str]:
        items: list[str] = []
        for arg in args:
            if len(items) == MAX_ITEMS or self.remaining <= 0:
                return [*items, self.dots()]
            items.append(self.at(arg, COMPARISON, depth))
        return items

    def selector(self, selector: Selector) -> str:
        self.terms.add({str: "column", Slice: "slice"}.get(type(selector), "position"))
        return column(selector) if isinstance(selector, str) else str(selector).replace(":", "{:}")

    def operated(self, node: Operation, depth: int) -> Text:
        match node.symbol, node.args:
            case _, [operand]:
                return Text(f"-{self.at(operand, PRODUCT, depth)}", UNARY)
            case "/", [a, b]:
                above, below = self.at(a, COMPARISON, depth), self.at(b, COMPARISON, depth)
                return Text(rf"\frac{{{above}}}{{{below}}}", POWER)
            case "^", [a, b]:
                base = self.at(a, POWER if isinstance(a, Index) else ATOM, depth)
                return Text(f"{base}^{{{self.at(b, COMPARISON, depth)}}}", POWER)
            case relation, [a, b] if relation in RELATIONS:
                self.terms.add("comparison")
                left, right = self.at(a, SUM, depth), self.at(b, SUM, depth)
                return Text(_filled(r"\mathbf{1}\left[@\right]", f"{left} {RELATIONS[relation]} {right}"))
        return self.chained(node, depth)

    def chained(self, node: Operation, depth: int) -> Text:
        symbols, level = (("*",), PRODUCT) if node.symbol == "*" else (("+", "-"), SUM)
        chain: list[Operation] = []
        first: Expression = node
        while isinstance(first, Operation) and first.symbol in symbols and len(first.args) == 2:
            chain.append(first)
            first = first.args[0]
        text = self.at(first, level, depth, may_break=True)
        for link in reversed(chain):
            is_last = self.remaining <= 0
            right = self.at(link.args[1], PRODUCT, depth, may_break=True)
            right = _bracketed(unbroken(right)) if right.startswith("-") else right
            text += rf"{WEAK_BREAK}\cdot {right}" if level == PRODUCT else f"{BREAK}{link.symbol} {right}"
            if is_last:
                break
        return Text(text, level)


def unbroken(text: str) -> str:
    return text.replace(BREAK, " ").replace(WEAK_BREAK, " ")


def _number(value: float) -> Text:
    exact = number_text(value + 0.0)
    digits, _, exponent = (exact if len(exact) <= 10 else number_text(rounded(value, 6))).partition("e")
    text = rf"{digits} \times 10^{{{exponent}}}" if exponent else digits
    return Text(text, PRODUCT if exponent else UNARY if value < 0 else ATOM)


def _function(name: str) -> Text:
    return Text(name + r"\left(@\right)")


def _bracketed(text: str) -> str:
    return _filled(r"\left(@\right)", text)


def _filled(form: str, text: str) -> str:
    """Brackets stretch only round what is tall, since mathtext would also shrink them."""
    before, _, after = (form if TALL.search(text) else re.sub(r"\\left|\\right", "", form)).rpartition("@")
    return before + text + after


def _explained(head: str, words: str) -> str:
    def row(text: str) -> str:
        return "".join(part if at % 2 else prose(part) for at, part in enumerate(text.split("$")) if part)

    rows = wrap(words, WIDTH - 8, break_long_words=False, break_on_hyphens=False)
    return rf"{head}{{:}}\ \ " + rf"\ {BREAK}".join(map(row, rows))
