"""What a column's cells mean: numbers, truth values, dates, levels or gaps. Frames and files share it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from kdsl.language.errors import KdslError
from kdsl.language.levels import TRUTHS
from kdsl.language.levels import number_level as number_text
from kdsl.table import dates
from kdsl.table.spelling import (
    MISSING,
    MISSING_NUMBER,
    SEPARATOR,
    Spelt,
    category_key,
    clean,
    is_number,
    is_word,
    listed,
    shown,
    to_number,
    unique_names,
)
from kdsl.table.table import EXACT_UP_TO, Kind

__all__ = ["Cells", "Spelt", "Typed", "listed", "number_text", "shown", "to_number", "unique_names"]

FEW_LEVELS = 10
TEXT_SHARE = 0.9  # of the filled cells, distinct
ONLY_EMPTY = frozenset([""])
REMEDY = "correct it, or write `?` if it is missing"

_DECORATED = re.compile(r"[-+(<>~$€£¥ ]{0,3}\d[\d.,' ]{0,30}[^\d.,' ]\D{0,7}|[-+<>~$€£¥ ]{1,3}\d[\d.,' ]*")
_INFINITY = re.compile(r"[+-]?(?:inf|infinity|∞)", re.IGNORECASE)
_LONG_INTEGER = re.compile(r"(?<![\d.,])\d{16,309}(?![\d.,eE])")
NO_TEXT = Spelt("")


class Cells:
    """One column as text. Set its attributes before asking anything of it."""

    decimal: str | None = None  # the mark that the rest of the table uses
    declared: Kind | None = None  # where the format says
    gaps = MISSING  # among words; all of `MISSING_NUMBER` are gaps among numbers and dates

    def __init__(self, name: str, spelt: Spelt, place: Callable[[int], str]) -> None:
        self.name, self.spelt, self.place = name, spelt, place

    @property
    def written(self) -> Spelt:
        """The text that is at hand, which shows the decimal mark."""
        return self.spelt

    def cell(self, row: int) -> str:
        return clean(self.spelt.split()[row if self.spelt.codes is None else self.spelt.codes[row]])

    @cached_property
    def counts(self) -> Counter[str]:
        """The cells that are not missing, in order of appearance."""
        return self._counts_without(self.gaps)

    @cached_property
    def entry_counts(self) -> np.ndarray:
        """How many rows have each entry."""
        entries, codes = self.spelt.text.count(SEPARATOR) + 1, self.spelt.codes
        return np.ones(entries, np.int8) if codes is None else np.bincount(codes, minlength=entries)

    def _counts_without(self, gaps: frozenset[str]) -> Counter[str]:
        entries, counts = self.spelt.split(), Counter[str]()
        counted = zip(entries, self.entry_counts.tolist(), strict=True)
        for entry, count in Counter(entries).items() if self.spelt.codes is None else counted:
            if count and (cell := clean(entry)) not in gaps:
                counts[cell] += count
        return counts

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The values, with NaN where missing, or None if some cell is a word."""
        text = self.spelt.text
        if any(is_word(cell) and not _INFINITY.fullmatch(cell.strip()) for cell in self.spelt.head()[:3]):
            return None
        cells = self.spelt.split()
        if "_" not in text and not (self.decimal == "," and "." in text):
            try:
                return self.spelt.by_row(np.fromiter(map(float, cells), np.float64, len(cells)))
            except ValueError:
                pass
        readings = {mark: values for mark in ".," if (values := _read_numbers(cells, mark)) is not None}
        if len(readings) < 2:
            self.decimal = next(iter(readings), self.decimal)
        elif self.decimal is None and "," in text:
            raise self.error(
                next(clean(cell) for cell in cells if "," in cell),
                "may have a decimal comma or a thousands comma; save the numbers without grouping and "
                "with a decimal point",
            )
        return self.spelt.by_row(readings[self.decimal or "."]) if readings else None

    @cached_property
    def extremes(self) -> tuple[float, ...]:
        """The lowest and highest number, if there are numbers."""
        if self.numbers is None or np.isnan(low := np.fmin.reduce(self.numbers, initial=np.nan)):
            return ()
        return float(low), float(np.fmax.reduce(self.numbers))

    @property
    def is_rounded(self) -> bool:
        """Whether some whole number has more digits than its value keeps."""
        if max(map(abs, self.extremes), default=0) < EXACT_UP_TO:
            return False
        return any(int(found[0]) != float(found[0]) for found in _LONG_INTEGER.finditer(self.spelt.text))

    @property
    def is_empty(self) -> bool:
        return not self.extremes and self.kind in ("number", self.declared) and not self.counts

    def finite_numbers(self) -> np.ndarray:
        """The values of a column that has to be numeric."""
        if self.numbers is None:
            words = [cell for cell in self.counts if is_word(cell)]
            if words:
                raise self.error(words[0], f"is not a number; {REMEDY}")
            unfit = (
                cell
                for cell in self.counts
                if is_number(cell) and to_number(cell, self.decimal or ".") is None
            )
            raise self.error(
                next(unfit, next(iter(self.counts))), "has another decimal mark than other cells"
            )
        return self._valid(self.numbers, "is not finite") if np.isinf(self.extremes).any() else self.numbers

    @cached_property
    def kind(self) -> Kind:
        """What is meant. One stray word or a unit must not turn numbers or dates into levels."""
        if self.declared or self.numbers is not None:
            return self.declared or "number"
        if any(map(dates.has_shape, self.spelt.head())) and self._dates.are_meant():
            return "date"
        if self._is_plainly_text():
            return "text"
        filled = {cell: count for cell, count in self.counts.items() if cell.lower() not in MISSING_NUMBER}
        if all(cell.lower() in TRUTHS or cell in MISSING for cell in self.counts):
            return "truth"
        if _are_meant_as_numbers(filled):
            return "number"
        return (
            "text" if len(self.counts) > max(2 * FEW_LEVELS, TEXT_SHARE * self.counts.total()) else "levels"
        )

    def _is_plainly_text(self) -> bool:
        """Spares a million names the count that would show the same."""
        text, codes = self.spelt
        if codes is None or text.count(SEPARATOR) < max(1000, TEXT_SHARE * len(codes)):
            return False
        words = [
            cell for cell in self.spelt.head() if is_word(cell) and not _DECORATED.fullmatch(clean(cell))
        ]
        return len(words) > 2 * FEW_LEVELS

    def truths(self) -> np.ndarray:
        def truth(entry: str) -> float:
            if (cell := clean(entry).lower()) in MISSING_NUMBER:
                return np.nan
            value = TRUTHS.get(cell, to_number(cell))
            return value if value in (0, 1) else np.inf

        return self._valid(self.spelt.mapped(truth), "is neither true nor false")

    def _valid(self, values: np.ndarray, fault: str) -> np.ndarray:
        if np.isinf(values).any():
            raise self.error_at(int(np.isinf(values).argmax()), f"{fault}; {REMEDY}")
        return values

    @cached_property
    def _dates(self) -> dates.Readings:
        return dates.read(self.spelt.text)

    def days(self, order: str = "") -> tuple[np.ndarray, str]:
        """The dates, and the order of their day and month, which is `order` if that is known."""
        readings = self._dates
        order = order if order in readings.days else readings.likeliest()
        days = self.spelt.by_row(readings.days[order])
        return self._valid(days, "is not a date" + f" with the {order}" * bool(order)), order

    def settled_days(self) -> tuple[np.ndarray, str]:
        """As `days`, where only the column itself can show the order."""
        days, order = self.days()
        for rival in self._dates.rivals(order):
            if (differ := np.abs(self.spelt.by_row(self._dates.days[rival]) - days) > 0).any():
                raise self.error_at(
                    int(differ.argmax()),
                    f"may have the {order} or the {rival}, and no other cell shows which; write the "
                    "dates as year-month-day, such as 2024-01-31",
                )
            order = ""
        return days, order

    def categories(
        self, known: Sequence[str] = (), *, joining: bool = True
    ) -> tuple[list[str], np.ndarray, list[str]]:
        """The levels (`known` ones first), each row's level or -1, and notes on joined spellings.

        Beside known levels, a word such as `NA` is a level only if it is one of them.
        """
        levels, codes, notes = self.entry_levels(known, joining=joining)
        return levels, self.spelt.by_row(codes), notes

    def entry_levels(
        self, known: Sequence[str] = (), *, joining: bool = True
    ) -> tuple[list[str], np.ndarray, list[str]]:
        """As `categories`, with a code for each entry."""
        codes, levels, joined = {level: code for code, level in enumerate(known)}, list(known), []
        codes.pop("", None)
        gaps = (MISSING - codes.keys()) | ONLY_EMPTY if known else self.gaps
        counts = self.counts if gaps == self.gaps else self._counts_without(gaps)
        new = [cell for cell, _ in counts.most_common() if cell not in codes]
        by_key = {category_key(level): code for level, code in codes.items()} if new else {}
        for cell in new:
            key = category_key(cell) if joining else cell
            codes[cell] = by_key.get(key, len(levels))
            if codes[cell] == len(levels):
                levels.append(cell)
                if self.declared != "levels":
                    by_key[key] = codes[cell]
            elif not is_number(cell) and key not in TRUTHS:
                joined.append(f"{shown(cell)} as {shown(levels[codes[cell]])}")
        notes = [f"in column {shown(self.name)}, read {listed(joined, 3)}"] if joined else []
        entries = Spelt(self.spelt.text)
        return levels, entries.mapped(lambda entry: codes.get(clean(entry), -1), np.int32), notes

    def error(self, cell: str, fault: str) -> KdslError:
        return self.error_at(int(self.spelt.mapped(lambda entry: clean(entry) == cell).argmax()), fault)

    def error_at(self, row: int, fault: str) -> KdslError:
        return KdslError(f"{self.place(row)}, column {shown(self.name)}: {shown(self.cell(row))} {fault}")


class Typed(Cells):
    """A column that came as numbers, truth values or days. It is spelt only if something asks."""

    def __init__(
        self,
        name: str,
        kind: Kind,
        values: np.ndarray,
        spell: Callable[[], Spelt],
        place: Callable[[int], str],
        sample: Spelt = NO_TEXT,
    ) -> None:
        self._sample = sample
        self.name, self.kind, self.values, self._spell, self.place = name, kind, values, spell, place
        self.numbers = values if kind == "number" else None

    @cached_property
    def spelt(self) -> Spelt:  # type: ignore[override]
        return self._spell()

    @property
    def written(self) -> Spelt:
        return self._sample

    @property
    def is_empty(self) -> bool:
        return not self.extremes if self.kind == "number" else bool(np.isnan(self.values).all())

    def truths(self) -> np.ndarray:
        return self.values if self.kind == "truth" else super().truths()

    def days(self, order: str = "") -> tuple[np.ndarray, str]:
        return (self.values, order) if self.kind == "date" else super().days(order)

    def settled_days(self) -> tuple[np.ndarray, str]:
        return self.days()


def decimal_mark(columns: Iterable[Cells]) -> str | None:
    """The mark that some column of numbers cannot be read without, if there is one."""
    marks = set()
    for column in columns:
        cells = [cell for cell in column.written.head() if "," in cell or "." in cell]
        fitting = [mark for mark in ".," if all(to_number(cell, mark) is not None for cell in cells)]
        if len(fitting) == 1:
            marks.add(fitting[0])
    return marks.pop() if len(marks) == 1 else None


def _are_meant_as_numbers(filled: dict[str, int]) -> bool:
    words = {cell: count for cell, count in filled.items() if not is_number(cell)}
    numbers = [cell for cell in filled if cell not in words]
    rows = sum(filled.values())
    plain_words = [cell for cell in words if not _DECORATED.fullmatch(cell)]
    if 2 * sum(words[cell] for cell in plain_words) >= rows or len(plain_words) > 2 * FEW_LEVELS:
        return False
    if 2 * sum(words.values()) >= rows:
        return len(filled) > 2 * FEW_LEVELS or len(filled) > max(3, rows / 2)
    are_codes = len(numbers) <= FEW_LEVELS and all(cell.removesuffix(".0").isdecimal() for cell in numbers)
    is_stray = min(words.values(), default=0) < 3 and not (rows < 30 and len(filled) <= rows / 2)
    return is_stray or not are_codes


def _read_numbers(cells: list[str], decimal: str) -> np.ndarray | None:
    values = []
    for cell in cells:
        value = to_number(cell, decimal)
        if value is None and cell.strip().lower() in MISSING_NUMBER:
            value = np.nan
        elif value is None and _INFINITY.fullmatch(cell.strip()):
            value = np.inf
        elif value is None:
            return None
        values.append(value)
    return np.array(values)
