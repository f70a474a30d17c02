"""What a fitted map has learnt of each column, and the plain term that applies it."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

from kdsl.language.levels import level_value
from kdsl.language.terms import Term, const, make, postorder

# The value of a level's own element in each map. `filled` and `codes` give one element for a column.
HEIGHTS = {"standard": 1.0, "logscale": 1.0, "rank": 0.25, "onehot": 1.0}
MAPS = (*HEIGHTS, "filled", "codes")
CARRYING = ("x", "z", "pick", "select", "concat")


class Scale(NamedTuple):
    """Either `levels`, "" being the gap, or the steps that a number goes through, in this order."""

    levels: tuple[str, ...] | None = None
    gap: float | None = None  # what an empty cell counts as
    marked: bool = False  # whether gaps also get an element of their own
    shift: float = 0.0
    floor: float | None = None  # with it, log(max(v + shift, floor))
    centre: float = 0.0
    spread: float = 1.0
    knots: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()


# Stand-ins, for looking at a formula without data.
TYPICAL = {"rank": Scale(knots=(-3.0, 3.0), shares=(0.0, 1.0)), "onehot": Scale(("0", "1"))}


@dataclass(frozen=True, repr=False)
class Scales:
    """A map's name, and once it is fitted a scale for each element of its argument."""

    name: str
    items: tuple[Scale, ...] | None = None

    @cached_property
    def _digest(self) -> bytes:
        return blake2b(ascii((self.name, self.items)).encode(), digest_size=16).digest()

    def __hash__(self) -> int:
        return int.from_bytes(self._digest[:7])

    def __repr__(self) -> str:
        return self._digest.hex()


class Block(NamedTuple):
    """The elements that stand for one column: one for each level, or a number and its mark for gaps."""

    size: int = 1
    marked: bool = False


def applied(
    name: str, scales: tuple[Scale, ...], values: Term, marks: bool
) -> tuple[Term, tuple[Block, ...]]:
    """The map of the vector `values`. Columns that take the same steps take them together."""
    groups, parts, owners = defaultdict[tuple[bool, ...], list[int]](list), list[Term](), list[int]()
    for at, scale in enumerate(scales):
        if scale.levels is None:
            is_linear = (scale.centre, scale.spread) != (0, 1)
            groups[scale.gap is not None, scale.floor is not None, is_linear, bool(scale.knots)].append(at)
    for steps, columns in groups.items():
        parts.append(
            _numbers(_selected(values, columns, len(scales)), [scales[at] for at in columns], *steps)
        )
        owners += columns
    marked = [at for at, scale in enumerate(scales) if marks and scale.marked and name in HEIGHTS]
    if marked:  # A gap lies as far from a number as two levels lie apart.
        gaps = make("missing", _selected(values, marked, len(scales)))
        parts.append(make("mul", const(HEIGHTS[name] * math.sqrt(2)), gaps))
        owners += marked
    sizes = [1] * len(scales)
    for at, scale in enumerate(scales):
        if scale.levels is not None:
            parts.append(_levels(name, make("pick", values, value=at), scale.levels))
            sizes[at] = max(1, len(scale.levels)) if name in HEIGHTS else 1
            owners += [at] * sizes[at]
    blocks = list(map(Block, sizes))
    for at in marked:
        blocks[at] = Block(2, marked=True)
    order = sorted(range(len(owners)), key=owners.__getitem__)
    return _selected(make("concat", *parts), order, len(owners)), tuple(blocks)


def _selected(values: Term, positions: list[int], width: int) -> Term:
    return values if positions == list(range(width)) else make("select", values, value=tuple(positions))


def _numbers(
    values: Term, scales: list[Scale], fills: bool, logs: bool, is_linear: bool, ranks: bool
) -> Term:
    def each(field: str) -> Term:
        return const(getattr(scale, field) for scale in scales)

    if fills:
        # A ratio or logarithm of columns may be infinite on a new row, and then counts as a gap.
        is_computed = any(part.op not in CARRYING for part in postorder([values]))
        values = make(
            "where",
            make("missing", make("sub", values, values) if is_computed else values),
            each("gap"),
            values,
        )
    if logs:
        values = make("log", make("max", make("add", values, each("shift")), each("floor")))
    if is_linear:
        values = make("div", make("sub", values, each("centre")), each("spread"))
    if ranks:
        picked = (make("pick", values, value=at) for at in range(len(scales)))
        tables = ((const(scale.knots), const(scale.shares)) for scale in scales)
        values = make("concat", *(make("interp", v, *table) for v, table in zip(picked, tables, strict=True)))
    return values


def _levels(name: str, cell: Term, levels: tuple[str, ...]) -> Term:
    if not levels:
        return make("mul", const(0), make("missing", cell))
    place = make("place", cell, value=tuple(map(level_value, levels)))
    if name in HEIGHTS:
        indicators = make("eq", place, const(range(len(levels))))
        return indicators if HEIGHTS[name] == 1 else make("mul", const(HEIGHTS[name]), indicators)
    # A new level gets a code of its own above the others.
    return make("where", make("lt", place, const(0)), make("sub", const(len(levels)), place), place)
