"""Terms: what a program means once its names, `on` and `swap` are substituted away.

Equal terms are one object, so a term is a graph that shares its parts. Besides primitives and reductions:

    const    a float or a tuple of floats          param   a name
    x, z     the two rows                          concat  its arguments end to end
    pick     one column, by position or name       select  several columns, by a tuple of selectors
    interp   a value, its knots and their images   width   the length of a vector
    level    a level's spelling                    weights the name of weights that are still open
    fitted   a fitted map, with its `Scales`       place   the position of a cell among levels, or below 0
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import blake2b
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from kdsl.language.primitives import PRIMITIVES

NEITHER, LEFT, RIGHT, BOTH = range(4)
FAMILIES = {"add": "add", "sub": "add", "mul": "mul", "div": "mul"}

_interned: WeakValueDictionary[tuple[Any, ...], Term] = WeakValueDictionary()
_interning = Lock()


class Term:
    """`rows` says which of `x` and `z` it reads. `digest` names it alike in every process.

    `nesting` is its depth, where a chain such as `a + b - c + ...` counts once.
    """

    __slots__ = ("__weakref__", "args", "digest", "is_vector", "nesting", "op", "rows", "value")

    op: str
    args: tuple[Term, ...]
    value: Any
    is_vector: bool
    rows: int
    nesting: int
    digest: bytes

    def __new__(cls, op: str, args: tuple[Term, ...] = (), value: Any = None) -> Term:
        known = _interned.get(key := (op, args, value))
        if known is not None:
            return known
        self = object.__new__(cls)
        self.op, self.args, self.value = key
        rows, nesting, any_vector, content = {"x": LEFT, "z": RIGHT}.get(op, NEITHER), 0, False, b""
        for arg in args:
            chained = not content and op in FAMILIES and FAMILIES[op] == FAMILIES.get(arg.op)
            rows, nesting = rows | arg.rows, max(nesting, arg.nesting + (not chained))
            any_vector, content = any_vector or arg.is_vector, content + arg.digest
        self.rows, self.nesting = NEITHER if op == "width" else rows, nesting
        self.digest = blake2b(f"{op}{value!a}".encode() + content, digest_size=16).digest()
        if op in PRIMITIVES or op in ("interp", "fitted"):
            self.is_vector = any_vector if op in PRIMITIVES else args[0].is_vector
        else:
            self.is_vector = op in ("x", "z", "concat", "select", "weights") or (
                op == "const" and isinstance(value, tuple)
            )
        with _interning:
            return _interned.setdefault(key, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Term, (self.op, self.args, self.value)

    def __repr__(self) -> str:
        return f"<{self.op} {self.digest[:4].hex()}>"


X, Z = Term("x"), Term("z")


def const(value: float | Iterable[float]) -> Term:
    """Adding zero merges -0.0 with 0.0, which compare equal and so would be interned as one."""
    if isinstance(value, Iterable):
        return Term("const", value=tuple(float(item) + 0.0 for item in value))
    return Term("const", value=float(value) + 0.0)


def make(op: str, *args: Term, value: Any = None) -> Term:
    """A term, with constants folded. What is not finite stays unfolded, so that an error can name it."""
    if op == "where" and args[0].op == "const" and not args[0].is_vector:
        chosen = args[1] if args[0].value else args[2]
        if chosen.is_vector or not (args[1].is_vector or args[2].is_vector):
            return chosen
    if op == "require" and args[0].op == "const" and not args[0].is_vector and args[0].value:
        return args[1]
    if op == "concat" and len(args) == 1 and args[0].is_vector:
        return args[0]
    if op == "width":
        return Term(op, (substitute(args[0], {Z: X}),))  # The rows are equally wide.
    for arg in args:
        if arg.op != "const":
            return Term(op, args, value)
    if op == "concat":
        return const(item for arg in args for item in (arg.value if arg.is_vector else [arg.value]))
    if op in PRIMITIVES and len({len(arg.value) for arg in args if arg.is_vector}) < 2:
        with np.errstate(all="ignore"):
            result = PRIMITIVES[op].formula(np, *(np.float64(arg.value) for arg in args)).tolist()
        if all(map(math.isfinite, result)) if isinstance(result, list) else math.isfinite(result):
            return const(result)
    return Term(op, args, value)


def postorder(roots: Iterable[Term], descend: Callable[[Term], bool] | None = None) -> list[Term]:
    """Each distinct term once, after its arguments. Those that `descend` rejects are listed as leaves."""
    done: dict[Term, None] = {}
    waiting = [(root, False) for root in reversed(list(roots))]
    while waiting:
        term, expanded = waiting.pop()
        if term in done:
            continue
        if expanded or not term.args or (descend and not descend(term)):
            done[term] = None
        else:
            waiting.append((term, True))
            waiting += [(arg, False) for arg in reversed(term.args)]
    return list(done)


def rebuilt(term: Term, args: Sequence[Term]) -> Term:
    return term if tuple(args) == term.args else make(term.op, *args, value=term.value)


def substitute(root: Term, replacements: Mapping[Term, Term]) -> Term:
    """All replacements at once: what is put in is not searched again."""
    done = dict(replacements)
    for term in postorder([root], lambda term: term not in replacements):
        if term not in done:
            done[term] = rebuilt(term, [done[arg] for arg in term.args])
    return done[root]


def swap(term: Term) -> Term:
    return substitute(term, {X: Z, Z: X})


def with_values(term: Term, values: Mapping[str, float]) -> Term:
    """The term with numbers in place of these `param`s."""
    return substitute(term, {Term("param", value=name): const(value) for name, value in values.items()})
