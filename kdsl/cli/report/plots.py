"""Pictures as plain data, which `plots.html` draws. Their text is the page's own, so it never shrinks."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from kdsl.cli.report.axes import Axis

COLOURS = 10  # in the style sheet; the first is for what stands alone
SHADES = 12


class Mark(NamedTuple):
    """A band or a whisker has its low and high ends as `y`."""

    kind: Literal["line", "guide", "band", "dots", "points", "whiskers"]
    x: Any
    y: Any
    colour: int | Literal["grey"] = 0
    label: str = ""

    def paths(self, across: Axis, up: Axis) -> list[str]:
        x, y = across.place(self.x), np.round(100 - up.place(self.y), 2)
        if self.kind == "whiskers":
            return [f"M{at:g} {low:g}V{high:g}" for at, low, high in zip(x, *y, strict=True)]
        if self.kind == "band":
            x, y = np.append(x, x[::-1]), np.append(y[0], y[1][::-1])
        points = [f"{a:g} {b:g}" for a, b in zip(x.tolist(), y.tolist(), strict=True) if np.isfinite(a + b)]
        if self.kind in ("dots", "points") or len(points) == 1:
            return [f"M{point}h.01" for point in points]
        return ["M" + " ".join(points)] if points else []


class Shading(NamedTuple):
    """`values` has a row for each step up and a column for each step across, which fill the plot."""

    values: np.ndarray
    ends: tuple[str, str]  # its least and greatest value, spelt

    def paths(self) -> list[tuple[float, str]]:
        """Each strength with its cells, as runs along the rows."""
        scaled = (self.values[::-1] - self.values.min()) / (np.ptp(self.values) or 1)
        runs: dict[int, list[str]] = {}
        for row, shades in enumerate(np.round(scaled * SHADES).astype(int)):
            starts = np.flatnonzero(np.diff(shades, prepend=-1))
            for start, length in zip(starts, np.diff(starts, append=len(shades)), strict=True):
                runs.setdefault(shades[start], []).append(f"M{start} {row}h{length}v1h-{length}z")
        return [(round(shade / SHADES, 2), "".join(cells)) for shade, cells in runs.items()]


class Plot(NamedTuple):
    title: str
    caption: str
    across: Axis
    up: Axis
    marks: Sequence[Mark] = ()
    shading: Shading | None = None


class Range(NamedTuple):
    colour: int
    label: str
    mean: float
    low: float
    high: float


class Rows(NamedTuple):
    """Named rows along one axis, each with one range for each colour."""

    title: str
    caption: str
    across: Axis
    rows: Sequence[tuple[str, Sequence[Range]]]
