"""A plan: the row maps, applied once a row, and the instructions that combine them into a tile of pairs.

An instruction is an opcode, a target register and three operands:

    constant, left, right   load from offset a; inside a loop, at the loop's column if b is 1
    given                   load from the a-th matrix of pair values computed beforehand
    dot, sqdist, l1dist     reduce c columns, from offsets a on the left and b on the right
    mend                    as sqdist, but only for those pairs where the target holds NaN
    loop ... next           repeat for a columns; `next` returns to instruction a
    a primitive, fma        combine the registers a, b and c
    output                  write register a to the b-th result
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from kdsl.compiler.levels import without_indicators
from kdsl.compiler.lowering import is_pair, is_pair_vector, lower, mul
from kdsl.language.binding import Binder
from kdsl.language.primitives import PRIMITIVES, REDUCTIONS
from kdsl.language.terms import LEFT, NEITHER, RIGHT, Term, const, make, postorder, swap

LOADS = ("constant", "left", "right")
BLOCKED = ("dot", "sqdist", "l1dist", "mend")
OPS = ("stop", "loop", "next", "output", "given", "fma", *LOADS, *BLOCKED, *PRIMITIVES)
OPCODES = {name: code for code, name in enumerate(OPS)}

Instruction = tuple[str, int, int, int, int]

ZERO, ONE, TWO = const(0), const(1), const(2)
# Loads go to these registers just before they are used, so they stay in the first-level cache.
OPERAND_REGISTERS = 3
# From this width a squared distance comes from an inner product that is needed anyway, except where it is
# below this share of the squared norms, so that more than four bits would cancel.
SHARED_WIDTH, CANCELLED = 48, const(1 / 16)


class Plan:
    """For bound terms. With `given`, the pair reductions are left to the caller, who finds them there."""

    def __init__(self, terms: Sequence[Term], binder: Binder, given: bool = False) -> None:
        self.terms, self.binder, self.columns = tuple(terms), binder, binder.columns
        self.instructions: list[Instruction] = []
        self.constants: list[Term] = []
        self.row_maps: dict[Term, int] = {}
        self.given: list[Term] = []
        self.features = self.cost = self._constant_count = 0
        self.registers = OPERAND_REGISTERS
        self._held: dict[Term, int] = {}

        outputs = lower(without_indicators(terms, binder), binder)
        steps = postorder(outputs, lambda term: is_pair(term) and not (given and term.op in REDUCTIONS))
        if not given:  # Reductions first, which leaves the scalar tail in one piece.
            reductions = sorted((term for term in steps if term.op in REDUCTIONS), key=_is_distance)
            steps = postorder(reductions + outputs, is_pair)
        for term in steps:
            if not is_pair(term) or term.is_vector:
                continue
            if term.op not in REDUCTIONS:
                self._held[term] = self._apply(term.op, term.args)
            elif given:
                self._held[term] = self._emit("given", None, len(self.given))
                self.given.append(term)
            else:
                self._held[term] = self._blocked(term) or self._loop(term)
        for plane, term in enumerate(outputs):
            self._emit("output", 0, self._operand(term, 0), plane)
        self._emit("stop", 0)
        flat = chain.from_iterable((OPCODES[item[0]], *item[1:]) for item in self.instructions)
        self.code = np.fromiter(flat, np.int64, 5 * len(self.instructions))

    def shape(self) -> tuple[Instruction, ...]:
        """The instructions without offsets and widths, which fused code reads at run time."""
        return tuple(
            (op, target, 0, b if op in LOADS else 0, 0)
            if op in (*LOADS, *BLOCKED, "loop")
            else (op, target, a, b, c)
            for op, target, a, b, c in self.instructions
        )

    def _emit(self, op: str, target: int | None, a: int = 0, b: int = 0, c: int = 0) -> int:
        if target is None:
            target, self.registers = self.registers, self.registers + 1
        self.instructions.append((op, target, a, b, c))
        self.cost += 1
        return target

    def _apply(self, op: str, args: Sequence[Term], target: int | None = None, *more: int) -> int:
        return self._emit(op, target, *map(self._operand, args, range(OPERAND_REGISTERS)), *more)

    def _operand(self, term: Term, target: int | None) -> int:
        if is_pair(term):
            return self._held[term]
        if term.rows == NEITHER:
            # Each use has its own slot, so that two constants which happen to be equal give the same shape.
            offset = self._constant_count
            self.constants.append(term)
            self._constant_count += self.binder.width(term) if term.is_vector else 1
            return self._emit("constant", target, offset, int(term.is_vector))
        return self._emit(
            "left" if term.rows == LEFT else "right", target, self._offset(term), int(term.is_vector)
        )

    def _offset(self, term: Term) -> int:
        """Both sides keep the same features, each a function of `x`."""
        row_map = swap(term) if term.rows == RIGHT else term
        if row_map not in self.row_maps:
            self.row_maps[row_map] = self.features
            self.features += self.binder.width(row_map)
        return self.row_maps[row_map]

    def _blocked(self, term: Term) -> int | None:
        if not (found := blocked_form(term)):
            return None
        op, left, right = found
        width, target = self.binder.width(left), None
        if op == "sqdist" and width >= SHARED_WIDTH and (dot := make("sum", mul(left, right))) in self._held:
            op, target = "mend", self._estimate(dot, left, right)
        self.cost += width * (op != "mend")
        return self._emit(op, target, self._offset(left), self._offset(right), width)

    def _estimate(self, dot: Term, left: Term, right: Term) -> int:
        norms = make("add", *(make("sum", mul(side, side)) for side in (left, right)))
        estimate = make("sub", norms, mul(TWO, dot))
        guarded = make("require", make("gt", estimate, mul(CANCELLED, norms)), estimate)
        for term in postorder([guarded], lambda term: is_pair(term) and term not in self._held):
            if is_pair(term) and term not in self._held:
                self._held[term] = self._apply(term.op, term.args)
        return self._held.pop(guarded)

    def _loop(self, term: Term) -> int:
        body, width = term.args[0], self.binder.width(term.args[0])
        order = int(term.args[1].value) if term.op == "esym" else 1
        totals = [self._operand(ONE if term.op == "prod" else ZERO, None) for _ in range(order)]
        self._emit("loop", 0, width)
        start = len(self.instructions)
        factors = _factors(body) if term.op == "sum" else None
        for part in filter(is_pair_vector, postorder(factors or [body], is_pair_vector)):
            self._held[part] = (
                self._apply("mul", pair) if (pair := _factors(part)) else self._apply(part.op, part.args)
            )
        if factors:
            self._apply("fma", factors, totals[0], totals[0])
        else:
            value = self._operand(body, 0)
            for k in range(order - 1, 0, -1):
                self._emit("fma", totals[k], value, totals[k - 1], totals[k])
            self._emit("mul" if term.op == "prod" else "add", totals[0], totals[0], value)
        self._emit("next", 0, start)
        self.cost += width * (len(self.instructions) - start)
        return totals[-1]


def blocked_form(term: Term) -> tuple[str, Term, Term] | None:
    """The name of a common reduction, with its left and right vectors."""
    inner = term.args[0]
    if term.op != "sum":
        return None
    if inner.op == "mul" and inner.args[0] is not inner.args[1]:
        op = "dot"
    elif inner.op == "abs" or _factors(inner):
        op, inner = "l1dist" if inner.op == "abs" else "sqdist", inner.args[0]
        if inner.op != "sub":
            return None
    else:
        return None
    sides = {arg.rows: arg for arg in inner.args if arg.is_vector}
    return (op, sides[LEFT], sides[RIGHT]) if LEFT in sides and RIGHT in sides else None


def _is_distance(term: Term) -> bool:
    return (blocked_form(term) or ("",))[0] == "sqdist"


def _factors(term: Term) -> tuple[Term, ...] | None:
    if term.op == "pow" and term.args[1] is TWO:
        return term.args[0], term.args[0]
    return term.args if term.op == "mul" else None
