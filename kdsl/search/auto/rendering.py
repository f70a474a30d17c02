"""The program that a genome stands for."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from kdsl.language.levels import date_text
from kdsl.language.program import Program
from kdsl.language.programs import combine
from kdsl.language.syntax import Expression, Name, Param, String, call, operation, rounded, vector
from kdsl.language.tables import Tables
from kdsl.search.auto.genome import (
    FAMILIES,
    GATES,
    WAVES,
    Factor,
    Genome,
    listed,
    named_kernel,
    start_program,
)
from kdsl.search.auto.views import ROW, Views

# A factor names its columns if that takes at most so many characters, and otherwise has a table of weights.
# The next allowance holds if the whole formula is still long.
ALLOWANCES, LONG_FORMULA = (110, 60, 30), 200
MOST_COMPARED = 4


def render(genome: Genome, views: Views) -> Program:
    return views.fitted(formula_of(genome, views))


def formula_of(genome: Genome, views: Views) -> Program:
    """With its weights, but with its maps still open."""
    for allowance in ALLOWANCES:
        if len((program := Writer(views, allowance).program(genome)).formula) <= LONG_FORMULA:
            break
    return program


def on(kernel: Expression, rows: Expression) -> Expression:
    return kernel if rows == ROW else operation("on", kernel, rows)


def equality(genome: Genome, views: Views) -> Expression:
    """`equal()`, on the genome's columns if they are few."""
    columns = genome.columns
    return on(
        call("equal"),
        views.select(columns if len(columns) < min(MOST_COMPARED + 1, len(views.columns)) else ()),
    )


class Writer:
    def __init__(self, views: Views, allowance: int) -> None:
        self.views, self.allowance, self.weights = views, allowance, list[Param]()

    def program(self, genome: Genome) -> Program:
        starts = [term for term in genome.terms if term.factors[0].text]
        parts = [_product(t.amplitude, *map(self.factor, t.factors)) for t in genome.terms if t not in starts]
        if genome.soft:
            parts.append(_product(genome.softness, equality(genome, self.views)))
        programs = [start_program(term.factors[0]) for term in starts]
        programs = [
            replace(p, body=_product(t.amplitude, p.body)) for p, t in zip(programs, starts, strict=True)
        ]
        if parts:
            tables = Tables(self.views.inputs if self.weights else None)
            programs.append(
                Program(reduce(partial(operation, "+"), parts), tuple(self.weights), None, tables)
            )
        return reduce(partial(combine, "+"), programs)

    def factor(self, factor: Factor) -> Expression:
        views, rows = self.views, self.named(factor)
        if factor.family in GATES:
            (column,), (threshold,) = factor.columns, factor.constants
            is_date = views.table.layout.field(column).kind == "date"
            rows = operation(
                GATES[factor.family],
                rows,
                call("date", String(date_text(threshold))) if is_date else threshold,
            )
        elif factor.family == "spectral":
            rows = operation("/", rows, listed(factor.constants))
        elif (
            factor.family not in (*WAVES, "additive")
            and len(factor.columns) > 1
            and len(str(rows)) > self.allowance
        ):
            factor, rows = self.tabled(factor)
        return on(named_kernel(factor), rows)

    def named(self, factor: Factor) -> Expression:
        views, columns = self.views, factor.columns
        if not factor.weights:
            is_whole = columns == views.columns and len(columns) > 1 and factor.family not in WAVES
            return views.expression(factor.view, () if is_whole else columns)
        pairs = sorted(zip(factor.weights, columns, strict=True), key=lambda pair: -pair[0])
        return vector(_product(weight, views.expression(factor.view, (at,))) for weight, at in pairs)

    def tabled(self, factor: Factor) -> tuple[Factor, Expression]:
        """The weights average 1 over all columns, so that the formula without them still has a fair width."""
        weights = np.array(factor.weights or [1.0] * len(factor.columns))
        if family := FAMILIES.get(factor.family):
            share = float((weights**family.power).sum()) / len(self.views.columns)
            plain = replace(factor, gamma=factor.gamma * share, weights=()).rounded()
            factor, weights = plain, weights * (factor.gamma / plain.gamma) ** (1 / family.power)
        order, selectors = np.argsort(-weights, kind="stable"), self.views.inputs.selectors
        name = f"weights{len(self.weights) + 1 if self.weights else ''}"
        columns = tuple(selectors[factor.columns[at]] for at in order)
        self.weights.append(Param(name, tuple(map(rounded, weights[order].tolist())), columns=columns))
        return factor, operation("*", Name(name), self.views.expression(factor.view))


def _product(amplitude: float, *factors: Expression) -> Expression:
    first = factors[0] if amplitude == 1 else operation("*", amplitude, factors[0])
    return reduce(partial(operation, "*"), factors[1:], first)
