"""What a report is about, with the names that its parts share."""

from functools import cached_property

import numpy as np

from kdsl.cli.report.axes import Unit
from kdsl.cli.report.plots import COLOURS
from kdsl.cli.summary import Summary
from kdsl.language.levels import date_text, number_level
from kdsl.table.statistics import levels_of

GAP = "(empty)"
LONGEST_NAME = 60


class Subject:
    def __init__(self, summary: Summary) -> None:
        assert summary.assessment
        self.summary, self.assessment, self.data = summary, summary.assessment, summary.data
        self.model, self.schema = summary.model.model_, summary.data.schema
        label = self.schema.has_header and self.schema.label
        self.target, self.title = (
            (readable(label), f"“{readable(label)}”") if label else ("label", "the label")
        )
        self.unit: Unit = "number" if self.model.classes is None else "share"

    @cached_property
    def classes(self) -> list[str]:
        labels = [] if self.model.classes is None else self.model.classes.tolist()
        return list(map(readable, self.schema.spell(labels)))

    @property
    def time(self) -> int | None:
        """The column along which a regression is a series."""
        return None if self.classes else self.assessment.plan.splitter.time_column

    def output(self, code: int) -> str:
        return f"chance of “{self.classes[code]}”" if self.classes else f"predicted {self.target}"

    def colours(self, codes: list[int]) -> list[int]:
        """A class keeps its colour across the page, if there are enough."""
        return codes if 2 < len(self.classes) <= COLOURS else list(range(len(codes)))

    def name(self, column: int) -> str:
        return readable(self.schema.feature_names[column])

    def unit_of(self, column: int) -> Unit:
        if self.data.table.layout.field(column).kind == "date":
            return "date"
        return "number" if (self.data.table.column(column) % 1 > 0).any() else "whole"

    def cell(self, value: float, column: int) -> str:
        field = self.data.table.layout.field(column)
        if np.isnan(value):
            return GAP
        if field.kind in ("levels", "text"):
            return readable(levels_of(np.array([value]), field)[0])
        if field.kind == "truth":
            return "true" if value else "false"
        return date_text(value) if field.kind == "date" else number_level(float(f"{value:.7g}"))


def readable(text: str) -> str:
    """On one line, and of a length that leaves room for the picture."""
    text = "".join(char if char.isprintable() else " " for char in text)
    return text if len(text) <= LONGEST_NAME else f"{text[:LONGEST_NAME]}…"
