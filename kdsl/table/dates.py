"""Dates and times as days since 1970.

A cell's shape is its text with every digit made 0. A column has few shapes, so each is matched once, and
the digits of all its cells are then taken at the places that the match gives.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kdsl.table.spelling import MISSING_NUMBER, SEPARATOR, factorized

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = ORDERS = ("day first", "month first", "year first")
MICROSECONDS = 86_400_000_000  # in a day
LAST_DAY = 2_932_897  # the end of the year 9999
CENTURY_TURN = 69  # as in POSIX, 68 is 2068 and 69 is 1969
PIECE = 1 << 18

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:end]: at for at, name in enumerate(_MONTHS.split(), 1) for end in (3, 9)} | {
    "sept": 9
}
_NAME = rf"(?P<name>{'|'.join(_MONTH_NUMBERS)})\.?"
_YEAR, _ANY_YEAR, _DAY = r"(?P<year>0000)", r"(?P<year>0000|00)", r"(?P<day>00?)(?:st|nd|rd|th|\.)?"
_TIME = (
    r"(?P<hour>00?)(?=:| ?[ap])(?::(?P<minute>00)(?::(?P<second>00)(?:[.,](?P<fraction>0{1,6})0*)?)?)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
)
_ZONE = r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hour>00)(?::?(?P<zone_minute>00))?)?"
# With points or hyphens, short forms must be padded: 1.2.10 is a version, and 1-2-10 a code.
_DAYS = (
    rf"{_YEAR}(?P<mark>[-/]|\.(?=00\.00))(?P<month>00?)(?P=mark)(?P<day>00?)",
    rf"(?P<one>00?)(?P<mark>[-/.])(?P<two>00?)(?P=mark){_YEAR}",
    r"(?=.*/|00.00)(?P<one>00?)(?P<mark>[-/.])(?P<two>00?)(?P=mark)(?P<year>00)",
    rf"{_DAY}[-/ ]?{_NAME}[-/, ]*{_ANY_YEAR}",
    rf"{_NAME}[-/ ]+{_DAY}[-/, ]+{_ANY_YEAR}",
    rf"{_YEAR}[-/ ]{_NAME}[-/ ]{_DAY}",
)
_PERIODS = (
    rf"{_YEAR}[-/m](?P<month>00)",
    rf"(?P<month>00|0(?=/))[-/]{_YEAR}",
    rf"{_NAME}[-/, ]*{_YEAR}",
    rf"{_YEAR}[- ]{_NAME}",
    rf"{_YEAR}[- ]?q(?P<quarter>0)",
    rf"q(?P<quarter>0)[-/ ]{_YEAR}",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_PATTERNS = (*(rf"{_WEEKDAY}{day}(?:(?:t|,? +){_TIME}{_ZONE})?" for day in _DAYS), *_PERIODS, _TIME)
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


class Readings(NamedTuple):
    """For each order that could matter, the entries' days: NaN for a gap, and infinity for no date."""

    days: dict[str, np.ndarray]
    evident: int  # how many entries can hardly be anything but dates
    has_points: bool

    def likeliest(self) -> str:
        return min((order for order in self.days if order != YEAR_FIRST), key=self._failures)

    def are_meant(self) -> bool:
        days = self.days[self.likeliest()]
        if not np.isinf(days).any():
            return True
        return 2 * min(self.evident, np.isfinite(days).sum()) > (~np.isnan(days)).sum()

    def rivals(self, order: str) -> list[str]:
        """The other orders that fit as well as this one, which fits."""
        fitting = [other for other in self.days if other != order and not self._failures(other)]
        if YEAR_FIRST in fitting:
            # 24/01/31 always fits as 24 January 2031, but daily rows would then jump by years.
            own, other = (np.unique(d[~np.isnan(d)]) for d in (self.days[order], self.days[YEAR_FIRST]))
            if len(own) <= 12 or 4 * np.ptp(other) > np.ptp(own):
                fitting.remove(YEAR_FIRST)
        # No country writes the month first with points.
        return [other for other in fitting if not (self.has_points and other == MONTH_FIRST)]

    def _failures(self, order: str) -> int:
        return int(np.isinf(self.days[order]).sum())


def days_from(moments: np.ndarray) -> np.ndarray:
    """From datetime64 or timedelta64 of any unit."""
    ticks = moments.astype(f"{moments.dtype.kind}8[us]", copy=False).view(np.int64)
    return np.where(np.isnat(moments), np.nan, ticks / MICROSECONDS)


def moments_from(days: np.ndarray) -> np.ndarray:
    """The datetime64 values that give these days."""
    gaps, whole = np.isnan(days), np.floor(np.nan_to_num(days))
    within = np.round((np.nan_to_num(days) - whole) * MICROSECONDS)
    ticks = whole.astype(np.int64) * MICROSECONDS + within.astype(np.int64)
    return np.where(gaps, np.datetime64("NaT", "us"), ticks.view("M8[us]"))


def has_shape(cell: str) -> bool:
    return len(cell) < 100 and _match(_plain(cell).translate(_ZEROS)) is not None


def read(text: str) -> Readings:
    """`text` is entries joined by `SEPARATOR`."""
    count = text.count(SEPARATOR) + 1
    days, evident, marks = {"": np.full(count, np.inf)}, 0, set()
    for shape, entries, digits in _by_shape(text):
        if shape.decode().strip() in MISSING_NUMBER:
            for values in days.values():
                values[entries] = np.nan
        elif match := _match(shape):
            found = {name for name, part in match.groupdict().items() if part}
            is_long = "year" in found and len(match["year"]) == 4
            evident += len(entries) * bool(found & {"day", "one"} and (is_long or "name" in found))
            if "one" in found:
                marks.add(match["mark"])
                for order in ORDERS[: 2 if is_long or len(match["one"]) == 1 else 3]:
                    days.setdefault(order, days[""].copy())
            for order, values in days.items():
                if order or "one" not in found:
                    values[entries] = _days(match, digits, order)
    if marks:
        del days[""]
    return Readings(days, evident, marks == {"."})


def _plain(text: str) -> bytes:
    return text.replace("\u202f", " ").replace("\xa0", " ").encode("ascii", "backslashreplace").lower()


@lru_cache(1000)
def _match(shape: bytes) -> re.Match[str] | None:
    if b"00" not in shape and b"m" not in shape:
        return None
    matches = (re.fullmatch(rf"\s*+{pattern}\s*+", shape.decode()) for pattern in _PATTERNS)
    return next(filter(None, matches), None)


def _by_shape(text: str) -> Iterator[tuple[bytes, np.ndarray, np.ndarray]]:
    """A shape, the entries that have it, and their digits, a row for each place. Pieces bound the memory."""
    start = first = 0
    while start <= len(text):
        end = text.find(SEPARATOR, start + PIECE) % (len(text) + 1)
        piece = _plain(text[start:end])
        raw = np.frombuffer(piece, np.uint8)
        starts = np.append(0, np.flatnonzero(raw == 0) + 1)
        shapes, codes = factorized(piece.translate(_ZEROS).split(b"\0"))
        groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        for shape, entries in zip(shapes, groups, strict=True):
            if len(shape) < 100:
                yield shape, first + entries, raw[starts[entries] + np.arange(len(shape))[:, None]] - ord("0")
        start, first = end + 1, first + len(codes)


def _days(match: re.Match[str], digits: np.ndarray, order: str) -> np.ndarray:
    parts = {name: part for name, part in match.groupdict().items() if part}

    def number(name: str, default: int = 0) -> np.ndarray:
        value = np.full(digits.shape[1], 0 if name in parts else default)
        for place in range(*match.span(name)) if name in parts else ():
            value = 10 * value + digits[place]
        return value

    year, month, day = number("year", 1970), number("month", 1), number("day", 1)
    if "name" in parts:
        month[:] = _MONTH_NUMBERS[parts["name"]]
    elif "quarter" in parts:
        month = 3 * number("quarter") - 2
    elif "one" in parts:
        one, two = number("one"), number("two")
        arranged = {DAY_FIRST: (year, two, one), MONTH_FIRST: (year, one, two), YEAR_FIRST: (one, two, year)}
        year, month, day = arranged[order]
    if parts.get("year") == "00":
        year = year + np.where(year < CENTURY_TURN, 2000, 1900)
    months = (12 * (year - 1970) + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    valid = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    if parts.keys() & {"day", "one"}:
        valid &= ((year >= 1000) & (year < 3000)) | (year == 9999)
    else:
        valid &= (year >= 1600) & (year < 2200)

    hour, minute, second = number("hour"), number("minute"), number("second")
    if "half" in parts:
        valid &= hour <= 12
        hour = hour % 12 + 12 * (parts["half"] == "p")
    valid &= (minute < 60) & (second <= 60) & (60 * hour + minute <= 24 * 60)
    zone = (60 * number("zone_hour") + number("zone_minute")) * (-1 if parts.get("sign") == "-" else 1)
    seconds = 60 * (60 * hour + minute - zone) + second
    fraction = number("fraction") * 10 ** (6 - len(parts.get("fraction", "")))
    return np.where(
        valid, (days.view(np.int64) * MICROSECONDS + seconds * 10**6 + fraction) / MICROSECONDS, np.inf
    )
