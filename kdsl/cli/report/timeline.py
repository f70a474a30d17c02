"""Pictures of a series."""

from collections.abc import Sequence

import numpy as np

from kdsl.cli.report.axes import Axis, spelt
from kdsl.cli.report.plots import Mark, Plot
from kdsl.cli.report.subject import Subject
from kdsl.scoring.series import LEVEL, Stretch, series

FIT, SCORED, AHEAD = 0, 1, 2  # colours
BAND = f"The band is meant to hold {LEVEL:.0%} of the true values."


class Timeline:
    """`plots` has the fit and the forecasts, and `terms` one curve for each of the `titles`."""

    def __init__(self, subject: Subject, column: int, titles: Sequence[str]) -> None:
        self.subject, self.name, self.unit = subject, subject.name(column), subject.unit_of(column)
        read = list(subject.summary.importances) or subject.schema.feature_names
        needs_only_time = len(read) == 1 and read[0] == subject.schema.feature_names[column]
        self.found = series(subject.model, subject.assessment, column, needs_only_time)
        self.plots = [self.fit(), *[self.scored()] * bool(self.found.forecasts)]
        self.terms = (
            [self.term(*pair) for pair in zip(titles, self.found.terms, strict=True)] if titles[1:] else []
        )
        self.level = spelt(self.found.level, np.ptp(self.found.fit.predictions))

    def fit(self) -> Plot:
        found, fit = self.found, self.found.fit
        marks = [_truths(fit), Mark("line", fit.times, fit.predictions, FIT, "fit")]
        lines = [f"These are the latest {len(fit.times):,} times."] * (not found.is_whole)
        lines += ["Rows of one time are averaged."] * found.is_averaged
        if not (ahead := found.ahead):
            lines.append("A forecast needs later values of the other columns too; give them to kdsl predict.")
            return self.plot("The fit", lines, marks)
        forecasts = [self.forecast(ahead, at) for at in sorted({0, len(ahead.times) - 1})]
        lines = [f"The forecast is {', and '.join(forecasts)}.", *[BAND] * (ahead.band is not None), *lines]
        return self.plot("The fit, and the forecast ahead", lines, marks + _forecast(ahead, AHEAD))

    def forecast(self, ahead: Stretch, at: int) -> str:
        span, step = np.ptp(self.found.fit.predictions), ahead.times[0] - self.found.fit.times[-1]
        ends = [] if ahead.band is None else [spelt(end, span) for end in ahead.band[:, at]]
        band = f" ({' to '.join(ends)})" * bool(ends)
        return f"{spelt(ahead.predictions[at], span)}{band} for {spelt(ahead.times[at], step, self.unit)}"

    def scored(self) -> Plot:
        fit, forecasts = self.found.fit, self.found.forecasts
        start = forecasts[0].times[0]
        before = (start - (forecasts[-1].times[-1] - start) / 2 <= fit.times) & (fit.times < start)
        assert fit.truths is not None
        marks = [Mark("dots", fit.times[before], fit.truths[before], "grey", "true")]
        marks += [mark for each in forecasts for mark in (_truths(each), *_forecast(each, SCORED))]
        lines = ["Each forecast was made without the rows that it covers."]
        inside = [(e.band[0] <= e.truths) & (e.truths <= e.band[1]) for e in forecasts if e.band is not None]
        if inside and not self.found.is_averaged:
            lines.append(f"{BAND[:-1]}, and here holds {np.concatenate(inside).mean():.0%}.")
        elif inside:
            lines.append("Rows of one time are averaged, but the band is that of a single row.")
        return self.plot("Forecasts put to the test", lines, marks)

    def term(self, title: str, values: np.ndarray) -> Plot:
        fit, ahead = self.found.fit, self.found.ahead
        times, known = np.append(fit.times, ahead.times if ahead else []), len(fit.times)
        marks = [
            Mark("line", fit.times, values[:known], FIT),
            Mark("line", times[known - 1 :], values[known - 1 :], AHEAD),
        ]
        return Plot(
            title, "", Axis.over([times], self.unit), Axis.over([values, 0]), marks[: 1 + bool(ahead)]
        )

    def plot(self, title: str, lines: list[str], marks: list[Mark]) -> Plot:
        across = Axis.over([mark.x for mark in marks], self.unit, self.name)
        up = Axis.over([mark.y for mark in marks], title=self.subject.target)
        return Plot(title, " ".join(lines), across, up, marks)


def _truths(stretch: Stretch) -> Mark:
    return Mark("dots", stretch.times, stretch.truths, "grey", "true")


def _forecast(stretch: Stretch, colour: int) -> list[Mark]:
    band = (
        []
        if stretch.band is None
        else [Mark("band", stretch.times, stretch.band, colour, f"{LEVEL:.0%} band")]
    )
    return [Mark("line", stretch.times, stretch.predictions, colour, "forecast"), *band]
