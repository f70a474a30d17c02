"""A genome as its reader gets it: short, rounded, with its largest term first and nothing idle in it."""

from dataclasses import replace
from itertools import count

import numpy as np

from kdsl.language.program import Program
from kdsl.language.programs import names_in, without_unused
from kdsl.language.scales import MAPS
from kdsl.language.syntax import Expression, Name, Param, call, operation, rounded
from kdsl.language.tables import Tables
from kdsl.search.auto.edits import keeping
from kdsl.search.auto.families import family_of, width_of
from kdsl.search.auto.genome import Atom, Draft, Genome, atom_of, atoms, is_column, joined, operands
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.views import Views

# A kernel names its columns if that takes at most so many characters, and otherwise has a table of weights.
# The next allowance holds if the whole formula is still long.
ALLOWANCES, LONG_FORMULA = (110, 60, 0), 200
ALIKE = 0.02  # the share within which weights say nothing
PRECISE = ("p", "f", "t")  # periods, frequencies and thresholds


def ordered(sample: Sample, genome: Genome) -> Genome:
    """With its terms by how much they vary."""
    spreads = {term: sample.spread(Program(term, genome.program.declarations)) for term in genome.terms}
    return Draft(genome).child(sorted(genome.terms, key=lambda term: -spreads[term])) or genome


def finished(genome: Genome, views: Views, unit: float | None = None) -> tuple[Program, float]:
    """The program, with its maps still open, and the factor on C that makes up for its smaller amplitudes.

    That is `unit`, or else the first amplitude.
    """
    for allowance in ALLOWANCES:
        program, factor = _finished(genome, views, allowance, unit)
        if len(program.formula) <= LONG_FORMULA:
            break
    return program, factor


def _finished(genome: Genome, views: Views, allowance: int, unit: float | None) -> tuple[Program, float]:
    draft, tables, declared = Draft(genome), list[Param](), views.declared if genome.starts else ()
    own = {name: param for name, param in genome.program.params.items() if name not in declared}
    draft.declarations |= {name: replace(param, bounds=None) for name, param in own.items()}
    draft.body = joined("+", [_plainer_line(draft, term) for term in genome.terms])
    for path, atom in atoms(replace(genome.program, body=draft.body)):
        draft.put(path, _shortened(draft, atom, views, allowance, tables))
    terms = [operands("*", term) for term in operands("+", draft.body)]
    factor = unit or draft.get(terms[0][0])[0]
    for name, *_ in terms:
        assert isinstance(name, Name)
        draft.set(name, draft.get(name)[0] / factor)
    body = joined("+", [joined("*", factors[rounded(draft.get(factors[0])[0]) == 1 :]) for factors in terms])
    program = without_unused(Program(body, tuple(draft.declarations.values())), params_too=True)
    program = _renumbered(program.with_values(_rounded(program)), set(own))
    declarations = (*tables, *program.declarations)
    return replace(
        program, declarations=declarations, tables=Tables(views.inputs if tables else None)
    ), factor


def _plainer_line(draft: Draft, term: Expression) -> Expression:
    """A linear term's offset is the intercept's job, and the size of its weights the amplitude's."""
    amplitude, *factors = operands("*", term)
    if len(factors) != 1 or not (atom := atom_of(factors[0], draft.parent.program)):
        return term
    if atom.kernel == call("linear", 1, 1):
        atom = atom._replace(kernel=call("linear"))
    if atom.kernel != call("linear"):
        return term
    if atom.weights and isinstance(amplitude, Name) and (size := max(map(abs, draft.get(atom.weights)))):
        draft.set(atom.weights, [weight / size for weight in draft.get(atom.weights)])
        draft.set(amplitude, draft.get(amplitude)[0] * size**2)
    return operation("*", amplitude, atom.expression)


def _shortened(draft: Draft, atom: Atom, views: Views, allowance: int, tables: list[Param]) -> Expression:
    columns = [min(views.columns_in(feature)) for feature in atom.features if is_column(feature)]
    are_plain, family = len(columns) == len(atom.features) > 1 and views.can_scale, family_of(atom.kernel)
    weights = np.abs(draft.get(atom.weights)) if atom.weights else np.ones(len(columns))
    if atom.weights and family and np.ptp(weights) < ALIKE * weights.max():
        if width_of(atom.kernel):
            atom = keeping(draft, atom, [0])._replace(features=atom.features)
        elif weights.max() == 1:
            atom = atom._replace(weights=None)
        weights = weights if atom.weights else np.ones(len(weights))
    if (
        are_plain
        and not atom.weights
        and tuple(sorted(columns)) == views.columns
        and (atom.view or not views.has_levels)
    ):
        return atom._replace(features=()).expression
    if (
        len(atom.features) == 1
        and atom.view in MAPS
        and views.gappy.isdisjoint(views.columns_in(atom.features[0]))
    ):
        return operation("on", atom.kernel, call(atom.view, atom.features[0]))
    if not family or not len(weights) == len(atom.features) > 1:
        return atom.expression
    is_long = len(str(atom.rows)) + 6 * len(weights) * bool(atom.weights) > allowance
    is_additive = family.per_column or family.raw  # A column of weight 0 would still count.
    tabled = are_plain and is_long and not is_additive and bool(atom.view or views.share_a_unit)
    if not (tabled or atom.weights):
        return atom.expression
    size, (width, power) = 1.0, width_of(atom.kernel) or (None, 0)
    if isinstance(width, Name) and draft.get(width):
        # Tabled weights average 1 over all columns, so that the formula without them has a fair width.
        mean = (weights**family.power).sum() / len(views.columns)
        size = float(mean ** (1 / family.power) if tabled else weights.max())
        draft.set(width, draft.get(width)[0] * size ** (-family.power * power))
    order, weights = np.argsort(-weights, kind="stable").tolist(), weights / size
    if not tabled and atom.weights:
        draft.set(atom.weights, weights[order].tolist())
        return atom._replace(features=tuple(atom.features[at] for at in order)).expression
    names = (f"weights{number if number > 1 else ''}" for number in count(1))
    name = next(
        name for name in names if name not in draft.declarations and all(name != t.name for t in tables)
    )
    selectors = tuple(views.inputs.selectors[columns[at]] for at in order)
    tables.append(Param(name, tuple(map(rounded, weights[order].tolist())), columns=selectors))
    return atom._replace(features=(), weights=Name(name)).expression


def _rounded(program: Program) -> dict[str, float]:
    values = {name: rounded(value, 6 if name[0] in PRECISE else 3) for name, value in program.values.items()}
    return {
        name: min(max(v, program.ranges[name][0]), program.ranges[name][1]) if name in program.ranges else v
        for name, v in values.items()
    }


def _renumbered(program: Program, own: set[str]) -> Program:
    """The search's own `param`s in the order of their use, numbered by their terms."""
    taken, new = {item.name for item in program.declarations} - own, dict[str, str]()
    in_lets = set().union(*map(names_in, program.declarations))
    terms = operands("+", program.body)
    for number, term in enumerate(terms, 1):
        for name in (
            node.name for node in term.walk() if isinstance(node, Name) and node.name in own - in_lets
        ):
            stem = name.rstrip("0123456789_") + (str(number) if terms[1:] else "")
            free = (stem + f"_{more}" * (more > 1) for more in count(1))
            new.setdefault(
                name, next(each for each in free if each not in {*taken, *(own & in_lets), *new.values()})
            )
    body = program.body.rewritten(
        lambda node: Name(new[node.name]) if isinstance(node, Name) and node.name in new else node
    )
    params = program.params
    kept = (item for item in program.declarations if item.name not in new)
    return Program(body, (*(replace(params[old], name=name) for old, name in new.items()), *kept))
