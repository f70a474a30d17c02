"""`report.html`: one file that needs no network."""

import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from kdsl.analysis.check import check
from kdsl.analysis.latex import latex_lines
from kdsl.analysis.report import VERDICTS
from kdsl.cli import charts
from kdsl.cli.summary import Summary
from kdsl.compiler.diagnosis import NotFinite
from kdsl.table.statistics import numeric_columns

MOST_CLASSES = 30
MOST_TYPESET = 3000  # characters of LaTeX in a line


def report_html(summary: Summary) -> str:
    assert summary.assessment
    model, validity = summary.model, check(summary.model.kernel_)
    templates = Environment(loader=PackageLoader("kdsl.cli", ""), autoescape=True, undefined=StrictUndefined)
    templates.filters["prose"] = lambda text: Markup(re.sub("`(.*?)`", r"<code>\1</code>", escape(text)))
    plane, lines = _plane(summary), latex_lines(validity.program)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        pictures = {
            "formula": max(map(len, lines)) < MOST_TYPESET and charts.formula(lines),
            "front": charts.front(model),
            "history": charts.history(model),
            "residuals": model.is_regression and charts.residuals([summary.assessment.judged]),
            "boundary": plane and _unless_undefined(lambda: charts.boundary(model, summary.data, plane)),
        }
    return templates.get_template("report.html").render(
        summary=summary,
        model=model,
        validity=validity,
        verdicts=VERDICTS,
        pictures=pictures,
        confusion=_confusion(summary),
    )


def _unless_undefined(draw: Callable[[], str]) -> str | None:
    """A kernel need not be finite between the rows."""
    try:
        return draw()
    except NotFinite:
        return None


def _plane(summary: Summary) -> list[int]:
    """The two numeric columns that matter most, if there are two."""
    table, shares = summary.data.table, summary.importances
    numeric = numeric_columns(table) if shares else []
    return (
        sorted(sorted(numeric, key=lambda at: -shares.get(table.layout.name(at), 0))[:2])
        if numeric[1:]
        else []
    )


def _confusion(summary: Summary) -> list[tuple[str, Any]]:
    """Each class with the counts of what its rows were predicted to be."""
    if summary.model.is_regression or len(classes := summary.model.classes_) > MOST_CLASSES:
        return []
    assert summary.assessment
    counts = np.zeros((len(classes) + 1, len(classes)), int)
    for fold in [summary.assessment.judged]:
        codes = np.append(np.searchsorted(classes, fold.classes), len(classes))
        np.add.at(counts, (codes[fold.y], codes[fold.predictions]), 1)
    return list(zip(summary.data.schema.spell(classes.tolist()), counts.tolist(), strict=False))
