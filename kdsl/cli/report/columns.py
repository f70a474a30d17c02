"""Pictures of how the leading columns act."""

from contextlib import suppress

import numpy as np

from kdsl.cli.report.axes import Axis, spelt
from kdsl.cli.report.plots import Mark, Plot, Range, Rows, Shading
from kdsl.cli.report.subject import GAP, Subject
from kdsl.compiler.diagnosis import NotFinite
from kdsl.scoring.columns import position
from kdsl.scoring.effects import Effect, Prober

MOST_COLUMNS, MOST_CLASSES, MOST_LINES = 8, 3, 6
LEAST_SHARE = 0.01
DETOUR = 0.2  # of a curve's height, from which it no longer just rises or falls
GAP_AT = 0.22  # of the range, beyond its end
PAIR_SHARE = 0.4  # that two columns need between them to be shown together
PAIR_ROWS, FEWEST_STEPS, MOST_STEPS = 24, 6, 60


class Columns:
    """`plots` has a picture for each column, and `pair` one of the first two together."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.plots, self.pair = subject, list[Plot | Rows](), None
        shares = list(subject.summary.importances.items())[:MOST_COLUMNS]
        columns = {position(name, subject.data): share for name, share in shares if share >= LEAST_SHARE}
        if columns.keys() <= {subject.time}:
            return
        self.prober, effects = Prober(subject.model, subject.assessment), []
        for column in columns:
            with suppress(NotFinite):  # A kernel need not be finite between the rows.
                effects.append(self.prober.effect(column))
        # A rare level's wide band is not to flatten the curves.
        self.scales = {True: self.scale([e for e in effects if e.is_curve]), False: self.scale(effects)}
        self.span = max((np.ptp(each.mean[:, self.outputs(each)]) for each in effects), default=0.0)
        self.plots = [self.curve(each) if each.is_curve else self.rows(each) for each in effects]
        with suppress(NotFinite):
            curve = next((each for each in effects[:2] if each.is_curve), None)
            share = sum(columns[each.column] for each in effects[:2] if not each.is_zoomed)
            if curve and not curve.is_zoomed and effects[1:] and share >= PAIR_SHARE:
                self.pair = self.together(curve, effects[curve is effects[0]])

    def outputs(self, effect: Effect) -> list[int]:
        """Of many classes, those that the column moves most."""
        if len(self.subject.classes) <= 2:
            return [self.subject.assessment.judged.positive if self.subject.classes else 0]
        return np.argsort(-np.ptp(effect.mean, axis=0), kind="stable")[:MOST_CLASSES].tolist()

    def legend(self, effect: Effect) -> list[tuple[int, int, str]]:
        """Each output with its colour and label."""
        codes = self.outputs(effect)
        labels = [self.subject.classes[code] for code in codes] if codes[1:] else [""]
        return list(zip(codes, self.subject.colours(codes), labels, strict=True))

    def scale(self, effects: list[Effect]) -> Axis:
        ends = (end[:, self.outputs(each)] for each in effects for end in (each.low, each.high))
        return Axis.over(list(ends), self.subject.unit)

    def scale_for(self, effect: Effect) -> Axis:
        codes = self.outputs(effect)
        return self.scales[effect.is_curve]._replace(
            title="chance of" if codes[1:] else self.subject.output(codes[0])
        )

    def amount(self, value: float) -> str:
        return spelt(value, self.span, self.subject.unit)

    def curve(self, effect: Effect) -> Plot:
        subject, is_gap, marks = self.subject, np.isnan(effect.values), []
        x, name = effect.values[~is_gap], subject.name(effect.column)
        across = Axis.over([x], subject.unit_of(effect.column), name)
        legend = self.legend(effect)
        beyond = x[-1] + np.ptp(x) * (GAP_AT + 0.02 * np.arange(len(legend)))
        if is_gap.any():
            across = across._replace(
                high=beyond[-1] + np.ptp(x) / 20, ticks=[*across.ticks, (beyond.mean(), GAP)]
            )
        for at, (code, colour, label) in zip(beyond, legend, strict=True):
            mean, ends = effect.mean[:, code], np.array([effect.low[:, code], effect.high[:, code]])
            marks += [
                Mark("band", x, ends[:, ~is_gap], colour),
                Mark("line", x, mean[~is_gap], colour, label),
            ]
            if is_gap.any():
                marks += [
                    Mark("whiskers", [at], ends[:, is_gap], colour),
                    Mark("points", [at], mean[is_gap], colour),
                ]
        code = legend[0][0]
        caption = f"The {subject.output(code)} {self.course(x, effect.mean[~is_gap, code], effect.column)}."
        caption += "".join(
            f" Where it is empty, that is {self.amount(at)}." for at in effect.mean[is_gap, code]
        )
        caption += _doubt(effect, code)
        caption += " It repeats too often to draw whole, so this is its last stretch." * effect.is_zoomed
        return Plot(name, caption, across, self.scale_for(effect), marks)

    def course(self, x: np.ndarray, y: np.ndarray, column: int) -> str:
        first, last, least, most = map(self.amount, (y[0], y[-1], y.min(), y.max()))
        if least == most:
            return f"stays at about {least}, on average"
        if (shape := shape_of(y)) in ("rises", "falls"):
            return f"{shape} with it, from {first} to {last}"
        if shape == "wavy":
            return f"goes up and down with it, between {least} and {most}"
        at = y.argmax() if shape == "highest" else y.argmin()
        place = spelt(x[at], 5 * np.ptp(x), self.subject.unit_of(column))
        return f"is {shape} near {place}, at {self.amount(y[at])}"

    def rows(self, effect: Effect) -> Rows:
        subject, legend = self.subject, self.legend(effect)
        names, mean = (
            [subject.cell(value, effect.column) for value in effect.values],
            effect.mean[:, legend[0][0]],
        )
        is_ordered = subject.data.table.layout.field(effect.column).kind not in ("levels", "text")
        rows = [
            (
                names[at],
                [Range(colour, label, *(v[at, code] for v in effect[-3:])) for code, colour, label in legend],
            )
            for at in (range(len(names)) if is_ordered else np.argsort(-mean, kind="stable").tolist())
        ]
        top, bottom = (f"“{names[at]}” ({self.amount(mean[at])})" for at in (mean.argmax(), mean.argmin()))
        caption = f"The {subject.output(legend[0][0])} is highest for {top} and lowest for {bottom}."
        caption += _doubt(effect, legend[0][0])
        if effect.left_out:
            caption += f" That leaves out {effect.left_out:,} rarer value{'s' * (effect.left_out > 1)}."
        scale = self.scale_for(effect)
        return Rows(
            subject.name(effect.column),
            caption,
            scale._replace(title="chance") if legend[1:] else scale,
            rows,
        )

    def together(self, curve: Effect, other: Effect) -> Plot:
        subject, columns, code = self.subject, (curve.column, other.column), self.outputs(curve)[0]
        count, probes = 1 if len(subject.summary.importances) == 2 else PAIR_ROWS, 3 * self.prober.budget
        steps = (probes / count) ** 0.5 if other.is_curve else probes / count / MOST_LINES
        steps = int(np.clip(steps, FEWEST_STEPS, MOST_STEPS))
        (x, across), names = self.grid(curve, steps), list(map(subject.name, columns))
        title = f"{names[0]} and {names[1]} together"
        if other.is_curve:
            y, up = self.grid(other, steps)
            values = self.prober.surface(columns, x, y, count)[:, :, code]
            shading = Shading(values, (self.amount(values.min()), self.amount(values.max())))
            return Plot(title, f"The darker, the higher the {subject.output(code)}.", across, up, (), shading)
        order = np.argsort(-other.mean[:, code], kind="stable")
        levels = other.values[
            order[np.unique(np.linspace(0, len(order) - 1, MOST_LINES).round().astype(int))]
        ]
        lines = self.prober.surface(columns, x, levels, count)[:, :, code]
        marks = [Mark("line", x, lines[at], at, subject.cell(v, other.column)) for at, v in enumerate(levels)]
        caption = f"A line for each of {len(levels)} values of {names[1]}. Unlike shapes show an interplay."
        return Plot(title, caption, across, Axis.over([lines], subject.unit, subject.output(code)), marks)

    def grid(self, effect: Effect, steps: int) -> tuple[np.ndarray, Axis]:
        """The middles of equal cells, and the axis that these fill."""
        low, high = np.nanmin(effect.values), np.nanmax(effect.values)
        axis = Axis.over([low, high], self.subject.unit_of(effect.column), self.subject.name(effect.column))
        ticks = [tick for tick in axis.ticks if low <= tick[0] <= high]
        return low + (high - low) * (np.arange(steps) + 0.5) / steps, Axis(low, high, ticks, axis.title)


def _doubt(effect: Effect, code: int) -> str:
    may_be_flat = effect.low[:, code].max() <= effect.high[:, code].min()
    return " That is within the doubt that the bands show." if may_be_flat else ""


def shape_of(y: np.ndarray) -> str:
    """One of: rises, falls, highest or lowest (for a single turn), and wavy."""

    def rises(part: np.ndarray) -> bool:
        return bool((np.maximum.accumulate(part) - part).max() <= DETOUR * np.ptp(y))

    if rises(y) or rises(-y):
        return "rises" if rises(y) else "falls"
    for own, turn in (y, "highest"), (-y, "lowest"):
        if rises(own[: own.argmax() + 1]) and rises(-own[own.argmax() :]):
            return turn
    return "wavy"
