"""Typed genetic programming on syntax trees: a space of programs, and the operators that move in it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from random import Random
from typing import NamedTuple

from kdsl.language.program import Program
from kdsl.language.syntax import Call, Expression, Number, call, operation

Trees = tuple[Expression, ...]
Path = tuple[int, ...]

GATE = "gated"


@dataclass(frozen=True)
class Kind:
    """What one tree of a genome is made of. A function is an operator's symbol or a name, with its arity."""

    functions: dict[str, int]
    terminal: Callable[[Random], Expression]
    terminal_share: float = 0.5


class Site(NamedTuple):
    tree: int
    path: Path
    node: Expression


@dataclass(eq=False)
class Space:
    """A genome is a program made of one tree of each kind. Operators never mix the kinds."""

    kinds: tuple[Kind, ...]
    assemble: Callable[[Trees], Program]
    trees: Callable[[Program], Trees]
    initial_depth: int
    max_depth: int
    max_size: int
    gate: Callable[[Random], Expression] | None = None

    def __post_init__(self) -> None:
        self.sites = lru_cache(1024)(self._sites)

    def random(self, rng: Random) -> Program:
        return self.assemble(tuple(grow(kind, self.initial_depth, rng) for kind in self.kinds))

    def _sites(self, program: Program) -> list[Site]:
        roots = enumerate(zip(self.trees(program), self.kinds, strict=True))
        return sorted(
            (Site(at, *site) for at, pair in roots for site in sites(*pair)), key=lambda s: len(s.path)
        )

    def grafted(self, program: Program, rng: Random, *changes: tuple[Site, Expression]) -> Program:
        """The program with new subtrees, pruned to the depth limit; unchanged if it would be too large."""
        trees = list(self.trees(program))
        for site, node in changes:
            node = _pruned(node, self.kinds[site.tree], self.max_depth - len(site.path), rng)
            trees[site.tree] = replaced(trees[site.tree], site.path, node)
        child = self.assemble(tuple(trees))
        return child if child.size <= self.max_size else program


def sites(root: Expression, kind: Kind) -> list[tuple[Path, Expression]]:
    """Each subtree with its place, level by level."""
    found: list[tuple[Path, Expression]] = [((), root)]
    for path, node in found:
        found += [((*path, at), node.args[at]) for at in branches(node, kind)]
    return found


def branches(node: Expression, kind: Kind) -> range:
    """The positions of a node's subtrees, which a terminal's constants and a gate's region are not."""
    if isinstance(node, Call) and node.name == GATE:
        return range(1, 3)
    is_function = (node.name if isinstance(node, Call) else node.label) in kind.functions
    return range(len(node.args) if is_function else 0)


def grow(kind: Kind, depth: int, rng: Random) -> Expression:
    if depth <= 0 or rng.random() < kind.terminal_share:
        return kind.terminal(rng)
    name, arity = rng.choice(list(kind.functions.items()))
    return _applied(name, [grow(kind, depth - 1, rng) for _ in range(arity)])


def _applied(name: str, args: Sequence[Expression]) -> Expression:
    return call(name, *args) if name.isalpha() else operation(name, *args)


def replaced(root: Expression, path: Path, node: Expression) -> Expression:
    if not path:
        return node
    args = list(root.args)
    args[path[0]] = replaced(args[path[0]], path[1:], node)
    return root.with_args(args)


def _pruned(node: Expression, kind: Kind, depth: int, rng: Random) -> Expression:
    if node.depth <= depth or not (below := branches(node, kind)):
        return node
    if depth <= 0:
        return kind.terminal(rng)
    return node.with_args(
        _pruned(arg, kind, depth - 1, rng) if at in below else arg for at, arg in enumerate(node.args)
    )


# An operator takes the space, a way to draw a parent, and chance, and yields offspring.
Parent = Callable[[], Program]
Operator = Callable[[Space, Parent, Random], Iterator[Program]]


def crossover(space: Space, parent: Parent, rng: Random) -> Iterator[Program]:
    first, second = parent(), parent()
    here = rng.choice(space.sites(first))
    there = rng.choice([site for site in space.sites(second) if site.tree == here.tree])
    yield space.grafted(first, rng, (here, there.node))
    yield space.grafted(second, rng, (there, here.node))


def internal_crossover(space: Space, parent: Parent, rng: Random) -> Iterator[Program]:
    """Swaps two subtrees of one parent, neither inside the other."""
    sites = space.sites(program := parent())
    here = rng.choice(sites)
    apart = [
        s
        for s in sites
        if s.tree == here.tree and any(a != b for a, b in zip(s.path, here.path, strict=False))
    ]
    there = rng.choice(apart or [here])
    yield space.grafted(program, rng, (here, there.node), (there, here.node))


def subtree_mutation(space: Space, parent: Parent, rng: Random) -> Iterator[Program]:
    site = rng.choice(space.sites(program := parent()))
    yield space.grafted(program, rng, (site, grow(space.kinds[site.tree], space.initial_depth, rng)))


def node_mutation(space: Space, parent: Parent, rng: Random) -> Iterator[Program]:
    """Another node with as many subtrees, which it keeps."""
    site = rng.choice(space.sites(program := parent()))
    kind = space.kinds[site.tree]
    args = [site.node.args[at] for at in branches(site.node, kind)]
    names = [name for name, arity in kind.functions.items() if arity == len(args) and name != site.node.label]
    yield space.grafted(
        program, rng, (site, _applied(rng.choice(names), args) if names else kind.terminal(rng))
    )


def constant_mutation(space: Space, parent: Parent, rng: Random) -> Iterator[Program]:
    """Draws one constant afresh, as a new terminal of the same type would."""
    sites = space.sites(program := parent())
    site = rng.choice([site for site in sites if not branches(site.node, space.kinds[site.tree])])
    old, new = site.node, space.kinds[site.tree].terminal(rng)
    while type(new) is not type(old) or (isinstance(old, Call) and new.label != old.label):
        new = space.kinds[site.tree].terminal(rng)
    if not isinstance(old, Number) and old.args:
        at = rng.randrange(len(old.args))
        new = replace(old, args=(*old.args[:at], new.args[at], *old.args[at + 1 :]))
    yield space.grafted(program, rng, (site, new))


def gate_mutation(space: Space, parent: Parent, rng: Random) -> Iterator[Program]:
    """Keeps a subtree for one region of the space, and gives the rest a kernel from another parent."""
    site, other = rng.choice(space.sites(program := parent())), rng.choice(space.sites(parent()))
    sides = (site.node.args[1:] if site.node.label == (GATE, ()) else None) or (site.node, other.node)
    yield space.grafted(program, rng, (site, call(GATE, space.gate(rng), *sides))) if space.gate else program


def reproduction(space: Space, parent: Parent, rng: Random) -> Iterator[Program]:
    yield parent()
