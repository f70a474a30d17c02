"""A user's kernel as a genome, with its literal constants made tunable."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import count, product

import numpy as np

from kdsl.analysis.simplify import simplify
from kdsl.compiler.params import discrete_params
from kdsl.language.errors import KdslError
from kdsl.language.expansion import expand
from kdsl.language.prelude import prelude_definitions
from kdsl.language.program import Program
from kdsl.language.programs import without_unused
from kdsl.language.scales import MAPS
from kdsl.language.syntax import (
    Call,
    Declaration,
    Def,
    Expression,
    Let,
    Name,
    Number,
    Param,
    call,
    index,
    operation,
)
from kdsl.language.terms import BOTH
from kdsl.search.auto.genome import Draft, Genome, joined, operands
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.tuning import Coordinates, inside
from kdsl.search.auto.views import ROW, Views
from kdsl.search.trees import replaced
from kdsl.svm.learners import GUIDES

MOST_LIFTED = 40
WIDTHS = ("gamma", "length", "sigma")
LEAPS = ((-9, -7.5, -6, -4.5, -3, -1.5, 1.5, 3, 4.5, 6, 7.5, 9), (-1.5, -0.7, 0.7, 1.5))
MOST_LEAPING = 4


def genome_of(program: Program, views: Views, number: int) -> Genome:
    """Each term gets an amplitude. Its maps are open again, to be fitted to the search's own rows."""
    program = _with_defaults(simplify(_with_plain_weights(views.fitted(program), views)))
    draft, uses = Draft(Genome(program, starts=(number,))), Counter(program.body.walk())
    terms = []
    for factors in (operands("*", term) for term in operands("+", draft.body)):
        first = factors[0]
        own = [first.value] if isinstance(first, Number) else draft.get(first) * (uses[first] == 1)
        has_amplitude = len(own) == 1 < len(factors) and own[0] > 0 and first.label not in program.ranges
        terms.append(draft.term(own[0] if has_amplitude else 1, *factors[has_amplitude:]))
    lifted = _lifted(Program(joined("+", terms), tuple(draft.declarations.values())))
    return draft.parent._replace(program=without_unused(lifted, params_too=True))


def definitions_of(programs: tuple[Program, ...]) -> tuple[Def, ...]:
    """The `def`s that are kernels by themselves."""
    found: dict[str, Def] = {}
    for item in (item for program in programs for item in program.declarations if isinstance(item, Def)):
        with suppress(KdslError):
            if expand(Program(call(item.name, *[1.0] * len(item.parameters)), (item,))).rows == BOTH:
                found.setdefault(item.name, item)
    return tuple(found.values())


def _with_plain_weights(program: Program, views: Views) -> Program:
    """`weights * rank(x)` becomes a plain `param` on the columns that have a weight."""
    tables, others = (
        {param.name: param for param in program.weights},
        program.declarations[len(program.weights) :],
    )
    whole = {
        name: sum(node == Name(name) for node in program.body.walk()) == 1 and not others for name in tables
    }
    named: set[str] = set()

    def rewrite(node: Expression) -> Expression:
        if node.label == "*" and whole.get(name := node.args[0].label) and node.args[1].args == (ROW,):
            named.add(name)
            columns = index(ROW, *tables[name].columns)
            return node.with_args([node.args[0], node.args[1].with_args([columns])])
        return node

    body = program.body.rewritten(rewrite)
    for name, param in tables.items():
        values = dict(zip(param.columns, param.elements.values(), strict=True))
        every = tuple(values.get(column, 0.0) for column in views.inputs.selectors)
        tables[name] = Param(name, param.value if name in named else every)
    return Program(body, (*tables.values(), *others))


def _with_defaults(program: Program) -> Program:
    """Calls spell out the numbers that they left to the user's `def`s, and the widths left to the prelude."""
    own = {item.name: item for item in program.declarations if isinstance(item, Def)}
    known = {item.name: item for item in prelude_definitions() if item.name != "linear"} | own

    def spelt(node: Expression) -> Expression:
        if not (isinstance(node, Call) and isinstance(called := known.get(node.name), Def)):
            return node
        for place, (name, default) in enumerate(called.parameters):
            is_given = place < len(node.args) - len(node.keywords) or name in node.keywords
            if not is_given and isinstance(default, Number) and (node.name in own or name in WIDTHS):
                keywords = (*node.keywords, name) if node.keywords or place > len(node.args) else ()
                node = Call(node.name, keywords, args=(*node.args, default))
        return node

    for owner, root in _roots(program).items():
        program = _with_root(program, owner, root.rewritten(spelt))
    return program


def _lifted(program: Program) -> Program:
    """With a `param` for each number that is not 0, an exponent, compared, or bound to be what it is."""
    roots, taken = _roots(program), {item.name for item in program.declarations}
    taken |= {name for item in program.declarations if isinstance(item, Def) for name, _ in item.parameters}
    names = (name for number in count(1) if (name := f"c{number}") not in taken)
    places = [(owner, *found) for owner, root in roots.items() for found in _literals(root)]
    for (owner, path, value), name in zip(places[:MOST_LIFTED], names, strict=False):
        signed = Name(name) if value > 0 else operation("-", Name(name))
        lifted = _with_root(program, owner, replaced(_roots(program)[owner], path, signed))
        lifted = replace(lifted, declarations=(Param(name, abs(value)), *lifted.declarations))
        with suppress(KdslError):
            program = program if name in discrete_params(expand(lifted)) else lifted
    return program


def _roots(program: Program) -> dict[str, Expression]:
    """The body, and what each `let` and `def` stands for."""
    items = (item for item in program.declarations if not isinstance(item, Param))
    return {"": program.body} | {
        item.name: item.value if isinstance(item, Let) else item.body for item in items
    }


def _with_root(program: Program, owner: str, root: Expression) -> Program:
    def changed(item: Declaration) -> Declaration:
        if item.name != owner:
            return item
        return replace(item, body=root) if isinstance(item, Def) else Let(owner, root)

    return Program(program.body if owner else root, tuple(map(changed, program.declarations)))


def _literals(root: Expression, path: tuple[int, ...] = ()) -> list[tuple[tuple[int, ...], float]]:
    if isinstance(root, Number):
        return [(path, root.value)] * bool(root.value)
    if root.label in ("==", "!=", "<", "<=", ">", ">=") or (isinstance(root, Call) and root.name in MAPS):
        return []
    args = root.args[:1] if root.label in ("^", ("interp", ())) else root.args
    is_complement = root.label == "-" and root.args[0] == Number(1)
    return [
        found
        for at, arg in enumerate(args)
        if at or not is_complement
        for found in _literals(arg, (*path, at))
    ]


def leapt(sample: Sample, genome: Genome) -> Genome:
    """Its first constants take long steps, as the evidence may be flat where they begin."""
    amplitudes = [operands("*", term)[0] for term in genome.terms]

    def judged(program: Program) -> tuple[float, Program]:
        factor = 10 / sample.spread(program)
        values = {
            a.label: inside(program.values[a.label] * factor, program.ranges[a.label]) for a in amplitudes
        }
        program = program.with_values(values)
        return GUIDES[genome.guide].evidence(
            sample.gram(program), sample.targets(genome.power)
        ).value, program

    best = judged(genome.program)
    space = Coordinates(
        genome.program, discrete_params(expand(genome.program)) | {a.label for a in amplitudes}
    )
    leaping = [
        name for name, is_log in zip(space.names, space.is_log, strict=True) if is_log and "[" not in name
    ]
    for leaps, name in product(LEAPS, leaping[:MOST_LEAPING]):
        start = best[1]
        for value in sorted(
            {inside(start.values[name] * float(np.exp(leap)), start.ranges.get(name)) for leap in leaps}
        ):
            with suppress(KdslError, np.linalg.LinAlgError):
                best = min(best, judged(start.with_values({name: value})), key=lambda pair: pair[0])
    return genome._replace(program=best[1])
