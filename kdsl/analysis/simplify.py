"""A shorter program with the same values.

What reads best as written (`on`, tables, most named kernels, the program's own names) is a *hole*: it is
simplified inside, and the algebra around it sees only a symbol.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from kdsl.analysis.canonical import canonical
from kdsl.analysis.intervals import Ranges
from kdsl.analysis.refutation import MATRIX_BUDGET, Probe
from kdsl.analysis.rendering import HiddenName, Renderer
from kdsl.analysis.rewriting import Shortener
from kdsl.analysis.symmetry import provably_symmetric
from kdsl.language.binding import possible_columns
from kdsl.language.errors import KdslError
from kdsl.language.expansion import Expander, Function, expand, prelude_scope
from kdsl.language.maps import open_parts
from kdsl.language.primitives import PRIMITIVES, REDUCTIONS
from kdsl.language.program import Program
from kdsl.language.programs import as_program, names_in, parse, without_unused
from kdsl.language.scales import MAPS
from kdsl.language.syntax import (
    CHAINING,
    Call,
    Declaration,
    Def,
    Expression,
    Let,
    Name,
    Number,
    Operation,
    String,
    Vector,
    call,
    operation,
)
from kdsl.language.terms import BOTH, LEFT, NEITHER, RIGHT, Term, X, Z, make, postorder, swap

# Calls that the algebra looks into, because the renderer can write them again.
OPENED = frozenset(
    {*PRIMITIVES, "sum", "prod", "swap", "dot", "sqdist", "dist", "l1dist", "norm"}
    | {"linear", "poly", "rbf", "laplace", "sigmoid"}
)
MAX_STEPS = 50_000


def simplify(source: Any) -> Program:
    """Never larger than the original, which it returns if it finds nothing shorter."""
    program = as_program(source)
    expand(program)
    best = program
    for start in dict.fromkeys([program, _inlined(program)]):
        try:
            candidate = Simplifier(start).program()
            if candidate.size < best.size and _agree(program, candidate := parse(str(candidate))):
                best = candidate
        except (KdslError, RecursionError):
            continue  # The rewritten text went past one of the language's limits.
    return best


class Simplifier:
    def __init__(self, start: Program) -> None:
        self.start, self.expander, self.scope = start, Expander(start.inputs), dict(prelude_scope())
        self.declared = {item.name for item in start.declarations}
        self.holes: dict[Term, Term] = {}
        self.texts: dict[Term, Expression] = {}
        self.partial: set[Term] = set()  # the holes that no rewrite may drop
        if "linear" in names_in(start) - self.declared:
            self.texts[canonical(expand(parse("linear()")))] = call("linear")
        self.render = Renderer(self.texts, self.declared)
        self.shorten = Shortener(lambda form: self.render(form).size, self.is_total)

    def program(self) -> Program:
        declarations = []
        for item in self.start.declarations:
            declarations.append(
                replace(item, value=self.simplified(item.value)) if isinstance(item, Let) else item
            )
            self.scope[item.name] = self.meaning(item)
        body = self.simplified(self.start.body)
        return without_unused(replace(self.start, body=body, declarations=tuple(declarations)))

    def meaning(self, item: Declaration) -> Term | Function:
        if isinstance(item, Def):
            return self.expander.function(item, self.scope)
        if isinstance(item, Let):
            return self.expander.expression(item.value, self.scope)
        return self.expander.param(item)

    def simplified(self, node: Expression) -> Expression:
        if not node.args or _is_table(node) or self.expander.steps > MAX_STEPS:
            return node
        holes: dict[str, Term] = {}
        written, outline = self.outlined(node, holes)
        if isinstance(outline, Name):
            return written
        try:
            form = canonical(self.expander.expression(outline, {**prelude_scope(), **holes}))
            rewritten = self.render(self.shorten(form))
        except (HiddenName, ArithmeticError):
            return written
        return rewritten if rewritten.size < written.size else written

    def outlined(self, node: Expression, holes: dict[str, Term]) -> tuple[Expression, Expression]:
        """The node with its holes simplified, and the same with a name for each hole."""
        chain = []
        while isinstance(node, Operation) and node.symbol in CHAINING and len(node.args) == 2:
            chain.append(node)
            node = node.args[0]
        if self.is_hole(node):
            is_kept = _is_table(node) or (_is_map(node) and bool(self.start.tables.scales))
            written = _without_idle_map(node if is_kept else node.with_args(map(self.simplified, node.args)))
            outline: Expression = Name(f"#{len(holes)}")
            holes[f"#{len(holes)}"] = self.hole(written)
        else:
            pairs = [self.outlined(arg, holes) for arg in node.args]
            written, outline = (node.with_args(pair[side] for pair in pairs) for side in (0, 1))
        for link in reversed(chain):
            right, right_outline = self.outlined(link.args[1], holes)
            written, outline = link.with_args([written, right]), link.with_args([outline, right_outline])
        return written, outline

    def is_hole(self, node: Expression) -> bool:
        if isinstance(node, Call):
            return node.name not in OPENED or node.name in self.declared
        is_name = isinstance(node, Name) and node.name not in ("x", "z")
        return is_name or _is_table(node) or _is_mapped(node)

    def hole(self, node: Expression) -> Term:
        """A symbol that reads the same rows as the node, and changes under `swap` if the node does."""
        meaning = canonical(self.expander.expression(node, self.scope))
        if meaning not in self.holes:
            rows = {NEITHER: (), LEFT: (X,), RIGHT: (Z,), BOTH: (X, Z)}[meaning.rows]
            if meaning.rows == BOTH and provably_symmetric(meaning):
                rows = (canonical(make("add", X, Z)),)
            hole = Term("param", rows, f"#{len(self.holes)}")
            hole = self.holes[meaning] = make("concat", hole) if meaning.is_vector else hole
            swapped = canonical(swap(hole))
            if "swap" not in self.declared:
                self.texts[swapped] = call("swap", node)
            self.texts[hole] = node
            if not Ranges().is_total(meaning) or _may_widen(meaning):
                self.partial |= {hole, swapped}
        return self.holes[meaning]

    def is_total(self, form: Term) -> bool:
        return self.shorten.ranges.is_total(form) and self.partial.isdisjoint(postorder([form]))


def _may_widen(meaning: Term) -> bool:
    """A fitted map stretches what it meets over a column's levels, so it counts even where it cancels."""
    return any(part.op == "fitted" for part in postorder([meaning], lambda part: part.op not in REDUCTIONS))


def _is_table(node: Expression) -> bool:
    return isinstance(node, Vector) and all(isinstance(arg, Number | String) for arg in node.args)


def _is_map(node: Expression) -> bool:
    return isinstance(node, Call) and node.name in MAPS


def _is_mapped(node: Expression) -> bool:
    return isinstance(node, Operation) and node.symbol == "on"


def _without_idle_map(node: Expression) -> Expression:
    is_idle = _is_mapped(node) and (node.args[1] == Name("x") or isinstance(node.args[0], Number))
    return node.args[0] if is_idle else node


def _hoisted(node: Expression) -> Expression:
    """`a on u + 2 * b on u` is `(a + 2 * b) on u`."""
    if not isinstance(node, Operation) or _is_mapped(node):
        return node
    maps = {arg.args[1] if _is_mapped(arg) else None for arg in node.args if not isinstance(arg, Number)}
    if len(maps) != 1 or (row_map := maps.pop()) is None:
        return node
    return operation(
        "on", node.with_args(arg.args[0] if _is_mapped(arg) else arg for arg in node.args), row_map
    )


def _inlined(program: Program) -> Program:
    """With shared maps taken out, and each `let` but those of tables and maps in place of its name."""
    values: dict[str, Expression] = {}
    roots = [program.body, *(item.value for item in program.declarations if isinstance(item, Let))]
    maps = {node.args[1] for root in roots for node in root.walk() if _is_mapped(node)}
    order = {item.name: at for at, item in enumerate(program.declarations)}

    def inlined(root: Expression) -> Expression:
        done: list[Expression] = []
        for node in reversed(list(root.walk())):
            node = _hoisted(node.with_args([done.pop() for _ in node.args]))
            done.append(values.get(node.name, node) if isinstance(node, Name) else node)
        return done[0]

    declarations, limit = [], 4 * program.size
    for at, item in enumerate(program.declarations):
        if isinstance(item, Let):
            is_kept = Name(item.name) in maps or any(map(_is_table, item.value.walk()))
            would_be_captured = any(order.get(name, -1) >= at for name in names_in(item))
            item = replace(item, value=inlined(item.value))
            if (limit := limit - item.value.size) < 0:
                return program
            if not (is_kept or would_be_captured):
                values[item.name] = item.value
        declarations.append(item)
    if (body := inlined(program.body)).size > limit:
        return program
    return without_unused(replace(program, body=body, declarations=tuple(declarations)))


def _agree(original: Program, candidate: Program) -> bool:
    """Exact algebra can still lose digits to cancellation, so the values are compared on a few rows."""
    if open_parts(expand(candidate)) and not open_parts(expand(original)):
        return False  # A map's argument was rewritten, and its table no longer names it.
    columns = possible_columns(expand(original), original.inputs)[:3][-1]
    before, after = (Probe(expand(program), columns, original.values) for program in (original, candidate))
    points = np.random.default_rng(0).normal(size=(before.affordable(8, MATRIX_BUDGET), columns.width))
    points[::2] = np.abs(points[::2])
    points[7:] = np.nan  # a row of gaps
    expected, found = before.gram(points), after.gram(points)
    finite = np.isfinite(expected)
    scale = np.abs(expected[finite]).max(initial=1e-3)
    return np.allclose(found[finite], expected[finite], rtol=1e-9, atol=1e-11 * scale)
