"""A kernel that is a sum gives a model that is a sum: each term's part in it."""

from dataclasses import replace

import numpy as np

from kdsl.language.program import Program
from kdsl.language.syntax import Expression, operation
from kdsl.model.expansion import Expansion
from kdsl.model.model import Model
from kdsl.scoring.probes import affordable, quietly, some
from kdsl.search.auto.genome import operands
from kdsl.table.table import Table

MOST_TERMS = 8
WORK = 1e8


def terms_of(model: Model) -> list[Program]:
    """A vote, or a very long sum, stays whole."""
    program, bodies = model.program, _summands(model.program.body)
    if model.confidences is not None or len(bodies) > MOST_TERMS:
        return [program]
    return [replace(program, body=body) for body in bodies]


def _summands(node: Expression) -> list[Expression]:
    if node.label == "on":
        return [operation("on", part, node.args[1]) for part in _summands(node.args[0])]
    parts = operands("+", node)
    return [each for part in parts for each in _summands(part)] if parts[1:] else parts


def parts(model: Model, rows: Table) -> np.ndarray:
    """Terms x rows x outputs. With the intercepts, they add up to the model's outputs."""
    whole = model.expansions[model.best]
    with quietly():
        table, zeros = model.intake.table(rows), np.zeros_like(whole.intercepts)
    if len(terms := terms_of(model)) == 1:
        return (whole.outputs(table) - whole.intercepts)[None]
    return np.array(
        [
            Expansion(term, whole.names, whole.vectors, whole.coefficients, zeros).outputs(table)
            for term in terms
        ]
    )


def shares(model: Model, table: Table) -> np.ndarray:
    """The variance of each term's part over the rows, as a share of the sum of these variances."""
    if len(terms_of(model)) == 1:
        return np.ones(1)
    rows = table[some(len(table), affordable(model, WORK, 100, 500))]
    variances = parts(model, rows).var(axis=1).sum(axis=1)
    return variances / (variances.sum() or 1)
