"""Scales, their ticks, and numbers as a reader wants them."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from kdsl.language.levels import date_text
from kdsl.table.dates import days_from, moments_from

Unit = Literal["number", "whole", "share", "date"]

MOST_TICKS = 6
PADDING = 0.03
SUFFIXES = {"bn": 1e9, "M": 1e6, "k": 1e3}
CALENDAR = {
    "M": (1, 2, 3, 6),
    "D": (1, 2, 7, 14),
    "h": (1, 2, 3, 6, 12),
    "m": (1, 2, 5, 10, 30),
    "s": (1, 5, 15, 30),
}


class Axis(NamedTuple):
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    title: str = ""

    @classmethod
    def over(cls, values: Sequence[Any], unit: Unit = "number", title: str = "") -> "Axis":
        """It holds all the finite values in these arrays."""
        flat = np.concatenate([[], *map(np.ravel, values)])
        flat = flat[np.isfinite(flat)]
        low, high = (float(flat.min()), float(flat.max())) if len(flat) else (0.0, 0.0)
        room = PADDING * (high - low) if high - low > 1e-12 * abs(high) else abs(high) / 10 or 1.0
        low, high = low - room, high + room
        return cls(low, high, _dates(low, high) if unit == "date" else _numbers(low, high, unit), title)

    def roomy(self, characters: int) -> set[float]:
        """The ticks whose labels stay apart, if it is so many characters long."""
        usual, kept = self._replace(ticks=self.ticks[:-1]).widest, self.ticks[-1:]
        for value, text in self.ticks[-2::-1]:
            room = characters * (kept[-1][0] - value) / (self.high - self.low)
            if room >= (usual + max(usual, len(kept[-1][1]))) / 2 + 1:
                kept = [*kept, (value, text)]
        return {value for value, _ in kept}

    def place(self, values: Any) -> Any:
        """In percent of its length."""
        return np.round(100 * (np.asarray(values, float) - self.low) / (self.high - self.low), 2)

    @property
    def widest(self) -> int:
        return max((len(text) for _, text in self.ticks), default=0)


def spelt(value: float, span: float, unit: Unit = "number") -> str:
    """With the digits that matter among values this far apart."""
    if unit == "date":
        return date_text(round(value) if span > 30 else value)
    if unit == "share":
        return f"{value:.{0 if span > 0.1 else 1}%}"
    return _plain(round(value, 2 - math.floor(math.log10(span))) if span > 0 else value)


def _plain(value: float) -> str:
    return f"{value + 0.0:{',' * bool(abs(value) >= 1e4)}.12g}".replace("-", "−")


def _step(span: float) -> float:
    unit = 10.0 ** math.floor(math.log10(span / MOST_TICKS))
    return next(unit * factor for factor in (1, 2, 5, 10, 20) if span / (unit * factor) <= MOST_TICKS)


def _numbers(low: float, high: float, unit: Unit) -> list[tuple[float, str]]:
    step = max(_step(high - low), 1 if unit == "whole" else 0)
    values = [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
    if unit == "share":
        return [(value, f"{_plain(100 * value)}%") for value in values]
    top = max(-low, high) if step >= 1e4 else 0
    suffix, size = next(
        ((name, size) for name, size in SUFFIXES.items() if size <= top < 1e4 * size), ("", 1)
    )
    return [(value, _plain(value / size) + suffix * bool(value)) for value in values]


def _dates(low: float, high: float) -> list[tuple[float, str]]:
    for unit, steps in CALENDAR.items():
        first, last = moments_from(np.array([low, high])).astype(f"M8[{unit}]").astype(int)
        if last - first > MOST_TICKS * steps[-1] and unit == "M":
            years = _numbers(1970 + (first + 1) / 12, 1970 + last / 12, "whole")
            return [(float(days_from(np.array(int(year) - 1970, "M8[Y]"))), text) for year, text in years]
        if last - first > 2:
            step = next((step for step in steps if last - first <= MOST_TICKS * step), 2 * steps[-1])
            moments = np.array(
                [count for count in range(first + 1, last + 1) if not count % step], f"M8[{unit}]"
            )
            texts = np.datetime_as_string(moments, "m" if unit == "h" else None)
            return [(at, text.replace("T", " ")) for at, text in zip(days_from(moments), texts, strict=True)]
    return [((low + high) / 2, date_text((low + high) / 2))]
