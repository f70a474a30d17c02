"""Which columns a program leans on, and the program with only the most important of them."""

import numpy as np

from kdsl.compiler.engines import engine_for
from kdsl.language.expansion import expand
from kdsl.language.program import Program
from kdsl.language.syntax import Index, call
from kdsl.language.terms import X, Z, postorder
from kdsl.search.auto import screening
from kdsl.search.auto.edits import keeping
from kdsl.search.auto.genome import Draft, Genome, atoms, joined, operands
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.views import ROW, Views
from kdsl.table.sparse import with_cells

PROBES = 100
MOST_SHUFFLED = 300


def used_columns(views: Views, program: Program) -> set[int]:
    """Those that the expanded program picks; all, if it reads a row whole."""
    parts = [part for part in postorder([expand(program)]) if {X, Z} & {*part.args} and part.op != "width"]
    if any(part.op not in ("pick", "select") for part in parts):
        return set(views.columns)
    return {
        at
        for part in parts
        for s in (part.value if part.is_vector else [part.value])
        for at in views.positions(s)
    }


def importances(sample: Sample, genome: Genome) -> dict[int, float]:
    """Each column's share in how far the decisions move when it is shuffled among the rows, largest first.

    Of very many columns, those that go most closely with the labels are tried.
    """
    table, rng, columns = (
        sample.problem.table,
        np.random.default_rng(0),
        sorted(used_columns(sample.views, genome.program)),
    )
    if len(columns) > MOST_SHUFFLED:
        found = screening.strongest(
            sample.X, sample.residuals(Genome()), tuple(columns), MOST_SHUFFLED // 3, eager=True
        )
        columns = list(found.columns) if found else []
    coefficients, count = sample.evidence(genome).coefficients, min(len(table), PROBES)
    engine, probes = engine_for(sample.views.fitted(genome.program), table), table[:count]
    known = engine.prepare(table, np.float64)

    def decisions(at: int | None) -> np.ndarray:
        rows = probes if at is None else with_cells(probes, at, rng.permutation(table.column(at))[:count])
        return engine.multiply(engine.prepare(rows, np.float64), known, coefficients)

    before = decisions(None)
    moves = {at: float(np.nan_to_num(np.mean((decisions(at) - before) ** 2))) for at in columns}
    total = sum(moves.values()) or 1.0
    return {at: moves[at] / total for at in sorted(moves, key=lambda at: -moves[at])}


def limited(sample: Sample, genome: Genome, count: int) -> Genome | None:
    """The genome itself if it reads at most `count` columns, and None if it cannot be cut to that."""
    views, program = sample.views, genome.program
    if len(used_columns(views, program)) <= count:
        return genome
    draft, kept, gone = Draft(genome), sorted(list(importances(sample, genome))[:count]), call("gone")
    for path, atom in atoms(program):
        if not atom.features:
            atom = atom._replace(features=tuple(map(views.column, kept)))
        elif not atom.weights and all(isinstance(f, Index) and f.args[0] == ROW for f in atom.features):
            columns = (at for feature in atom.features for at in sorted(views.columns_in(feature)))
            atom = atom._replace(features=tuple(map(views.column, columns)))
        places = [at for at, feature in enumerate(atom.features) if views.columns_in(feature) <= {*kept}]
        draft.put(path, keeping(draft, atom, places).expression if places else gone)
    products = (
        [factor for factor in operands("*", term) if factor != gone] for term in operands("+", draft.body)
    )
    terms = [joined("*", factors) for factors in products if any(factor.args for factor in factors)]
    child = draft.child(terms) if terms else None
    return child if child and len(used_columns(views, child.program)) <= count else None
