"""Whether a kernel is valid: proved, refuted or unknown."""

import warnings
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from kdsl.analysis.canonical import canonical
from kdsl.analysis.conditions import Proof, conditional_proof, requirements
from kdsl.analysis.empirical import examined, is_nonnegative
from kdsl.analysis.intervals import Ranges
from kdsl.analysis.proofs import proved_psd
from kdsl.analysis.refutation import Counterexample, Search
from kdsl.analysis.report import Report
from kdsl.analysis.steps import derivation
from kdsl.analysis.symmetry import provably_symmetric
from kdsl.language.binding import possible_columns
from kdsl.language.errors import KdslError, KdslWarning
from kdsl.language.expansion import expand
from kdsl.language.notation import number_text
from kdsl.language.program import Program
from kdsl.language.programs import as_program
from kdsl.language.tables import Columns
from kdsl.language.terms import Term, with_values
from kdsl.table.fitting import fitted
from kdsl.table.reading import as_table
from kdsl.table.table import Table
from kdsl.table.upgrade import with_codes_restored
from kdsl.table.usage import columns_of, layout_of

MAX_SETTINGS = 13


def check(source: Any, data: Any = None, names: Sequence[str] | None = None) -> Report:
    """With `data`, the kernel is also tested on a sample of its rows. `names` are those of its columns."""
    program = as_program(source)
    table = None if data is None else _table(program, data, names)
    if table is not None:
        program = fitted(with_codes_restored(program, table), table)
    term = expand(program)
    empirical, found = (None, None) if table is None else examined(term, table, program.values)
    declared = program.inputs or (None if names is None else Columns(len(names), tuple(names)))
    inputs = possible_columns(term, declared) if table is None else [columns_of(table)]
    search = Search(term, inputs, _settings(program))
    report = partial(Report, program, _columns_text(inputs), empirical=empirical)

    symmetric = provably_symmetric(term)
    proof, unmet = _met(conditional_proof(term, program.values, program.ranges), table)
    if not proof and not (found and (symmetric or found.eigenvalue is None)):
        found = _counterexample(search, symmetric) or found
    if found and found.eigenvalue is None:
        return report(False, str(found), False, "it is not symmetric", counterexample=found)
    if not (proof or found or unmet):
        from kdsl.analysis.rewriting import expanded

        proof, unmet = _met(conditional_proof(expanded(term), program.values, program.ranges), table)
    if how := _how_symmetric(term, bool(proof)):
        report = partial(report, True, how)
    else:
        report = partial(report, None, "there is no proof, and no pair of rows that was tried refutes it")

    if found:
        return report(False, f"{found}{unmet}", counterexample=found)
    if not (Ranges().is_total(canonical(term)) or (empirical and empirical.psd) or any(search.grams())):
        return report(None, "it is not finite on any of the rows that were tried")
    if not proof:
        return report(None, f"no rule applies, and no Gram matrix that was tried refutes it{unmet}")
    conditions = tuple(dict.fromkeys([*proof.on_params, *proof.on_data, *requirements(term)]))
    return report(True, _scope(conditions, program), conditions, tuple(derivation(proof.step)))


def vet(source: Any, data: Any = None, names: Sequence[str] | None = None) -> None:
    """Refuses an asymmetric kernel and warns of a refuted one, at the present values of its `param`s.

    One that is valid only on non-negative columns passes quietly if `data` is given and has those.
    """
    program = as_program(source)
    found, proof = _fault(program)
    if not found or (proof and data is not None and _met(proof, _table(program, data, names))[0]):
        return
    if found.eigenvalue is None:
        raise KdslError(f"the kernel is not symmetric: {found}; `k + swap(k)` is symmetric for any `k`")
    unless = f" unless {_joined(proof.on_data)}" if proof else ""
    message = f"the kernel is not positive semi-definite{unless}: {found}; `kdsl check` shows the rows"
    warnings.warn(message, KdslWarning, stacklevel=2)


@lru_cache(maxsize=256)
def _fault(program: Program) -> tuple[Counterexample | None, Proof | None]:
    """A counterexample, with the proof for data that avoids it."""
    term = with_values(expand(program), program.values)
    if proved_psd(term):
        return None, None
    try:
        inputs = possible_columns(term, program.inputs)
    except KdslError:
        return None, None  # Binding it to the data will say what is wrong.
    found = _counterexample(Search(term, inputs, [{}]), provably_symmetric(term))
    return found, conditional_proof(term, {}, {}) if found else None


def _counterexample(search: Search, is_symmetric: bool) -> Counterexample | None:
    found = search.counterexample(is_symmetric)
    if is_symmetric or (found and found.eigenvalue is None):
        return found
    from kdsl.analysis.precise import asymmetric_pair

    return asymmetric_pair(search) or found


def _how_symmetric(term: Term, is_psd: bool) -> str | None:
    if provably_symmetric(term):
        return "exchanging x and z gives the same formula"
    if is_psd:
        return "the proof of PSD shows it"
    from kdsl.analysis.reduction import symmetry_proof

    return symmetry_proof(term)


def _met(proof: Proof | None, table: Table | None) -> tuple[Proof | None, str]:
    """The proof, or else a remark if it is the data that breaks its conditions."""
    if (
        proof
        and table is not None
        and not all(is_nonnegative(columns, table) for columns in proof.nonnegative)
    ):
        return None, f"; it is PSD where {_joined(proof.on_data)}, which the data does not meet"
    return proof, ""


def _table(program: Program, data: Any, names: Sequence[str] | None) -> Table:
    if names is not None:
        data = as_table(data)
        if len(names) != data.layout.width:
            raise KdslError(f"there are {len(names)} names for {data.layout.width} columns")
        data = Table(data.values, data.layout._replace(names=tuple(names)))
    if not len(table := as_table(data, layout_of(program))):
        raise KdslError(f"the data must have rows and columns, but its shape is {table.shape}")
    return table


def _settings(program: Program) -> list[dict[str, float]]:
    """The present values, then one `param` at a time at the ends of its range and inside it."""
    settings = [present := program.values]
    for name, (low, high) in program.ranges.items():
        if len(settings) < MAX_SETTINGS:
            settings += [{**present, name: value} for value in (low, high, 0.63 * low + 0.37 * high)]
    return settings


def _scope(conditions: Sequence[str], program: Program) -> str:
    ranges = [
        f"{name} is in [{', '.join(map(number_text, param.bounds))}]"
        for name, param in program.params.items()
        if param.bounds
    ]
    data = "for any rows on which it is finite"
    return f"{data}, where {_joined([*conditions, *ranges])}" if conditions or ranges else data


def _columns_text(inputs: Sequence[Columns]) -> str:
    width, names = inputs[0]
    count = f"{width} column{'s' * (width > 1)}"
    if len(inputs) > 1:
        count = "any number of columns" if width == 1 else f"{width} or more columns"
    named = [name for name in names or () if not name.startswith("column ")]
    return f"{count} ({', '.join(named[:20])}{', ...' * (len(named) > 20)})" if named else count


def _joined(items: Sequence[str]) -> str:
    return " and ".join(items[:6]) + " and more" * (len(items) > 6)
