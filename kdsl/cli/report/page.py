"""Puts the page together. It needs no network, and holds no script."""

import re
from contextlib import suppress

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from kdsl.analysis.check import check
from kdsl.analysis.report import VERDICTS
from kdsl.cli.report import opening, search, unseen
from kdsl.cli.report.columns import Columns
from kdsl.cli.report.mathematics import formula
from kdsl.cli.report.subject import Subject
from kdsl.cli.report.timeline import Timeline
from kdsl.cli.summary import Summary, with_numbers
from kdsl.compiler.diagnosis import NotFinite


def prose(text: str) -> Markup:
    return Markup(re.sub("`(.+?)`", r"<code>\1</code>", str(escape(text))))


def unbroken(text: str) -> str:
    """With signs at which no line breaks."""
    return re.sub(r"-(?=\d)", "−", text).replace("± ", "±\N{NO-BREAK SPACE}")


def report_html(summary: Summary) -> str:
    subject, model = Subject(summary), summary.model
    (terms, notes), timeline = opening.terms(subject), None
    if subject.time is not None:
        with suppress(NotFinite):  # A kernel need not be finite beyond the rows.
            timeline = Timeline(subject, subject.time, [term.words or term.text for term in terms])
    templates = Environment(
        loader=PackageLoader("kdsl.cli.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"prose": prose, "unbroken": unbroken, "with_numbers": with_numbers}
    return templates.get_template("page.html").render(
        subject=subject,
        summary=summary,
        model=model,
        headline=opening.headline(subject),
        meanings=opening.meanings(subject),
        formula=formula(subject.model.program),
        terms=terms,
        notes=notes,
        timeline=timeline,
        columns=Columns(subject),
        unseen=unseen.plots(subject),
        confusion=unseen.confusion(subject),
        mistakes=unseen.mistakes(subject),
        progress=search.progress(model.history_, model.outcome_.loss_name),
        front=search.front(model.front_),
        validity=check(model.kernel_),
        verdicts=VERDICTS,
    )
