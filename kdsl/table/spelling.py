"""Cells as text: one as a number, a level or part of a message, and a column of them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from kdsl.language.levels import number_level

Cell = TypeVar("Cell")

SEPARATOR = "\0"
MISSING = frozenset(["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"])
MISSING_NUMBER = frozenset({marker.lower() for marker in MISSING} | {"none", "-", "--", "."})

_EXPONENT = r"(?:[eE][+-]?\d+)?"
_STYLES = {
    ".": re.compile(rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[, ']\d{{3}})+|\d+)(?:\.\d*)?|\.\d+){_EXPONENT}"),
    ",": re.compile(rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[. ']\d{{3}})+|\d+)(?:,\d+)?|,\d+){_EXPONENT}"),
}
_PLAIN = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


class Spelt(NamedTuple):
    """Entries joined by `SEPARATOR`, since a string for each takes eight times the memory."""

    text: str
    codes: np.ndarray | None = None  # each row's entry, unless there is one for each row

    def split(self) -> list[str]:
        return self.text.split(SEPARATOR)

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """From a value for each entry."""
        return values if self.codes is None else values.take(self.codes)

    def mapped(self, function: Callable[[str], float], dtype: type = np.float64) -> np.ndarray:
        """For each row; `function` is called once for each spelling."""
        entries = self.split()
        results = {entry: function(entry) for entry in set(entries)}
        return self.by_row(np.fromiter(map(results.__getitem__, entries), dtype, len(entries)))

    def last(self) -> str:
        """The last row's entry."""
        skipped = 0 if self.codes is None else self.text.count(SEPARATOR) - int(self.codes[-1])
        return self.text.rsplit(SEPARATOR, skipped + 1)[-1 - skipped]

    def head(self) -> list[str]:
        """The first entries."""
        return self.text[: self.text.find(SEPARATOR, 20_000) % (len(self.text) + 1)].split(SEPARATOR)[:500]


def clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip())


def tidy_name(name: str) -> str:
    return " ".join(clean(name).split())


def shown(text: str) -> str:
    """Users' text inside a message: short, on one line, and with no control characters."""
    visible = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:60])
    return f"`{visible}{'...' * (len(text) > 60)}`"


def listed(items: Sequence[str], most: int = 12) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def to_number(cell: str, decimal: str = ".") -> float | None:
    """The cell's value when it is written with this decimal mark, and perhaps grouped in thousands."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'")
    cell = cell.strip()
    return float(cell.translate(_PLAIN[decimal])) if _STYLES[decimal].fullmatch(cell) else None


def is_number(cell: str) -> bool:
    if cell.isascii():
        return bool(_STYLES["."].fullmatch(cell := cell.strip()) or _STYLES[","].fullmatch(cell))
    return to_number(cell) is not None or to_number(cell, ",") is not None


def is_word(cell: str) -> bool:
    return cell.strip().lower() not in MISSING_NUMBER and not is_number(cell)


def category_key(cell: str) -> str:
    """Equal for two spellings of one category. Short codes, such as `a` and `A`, keep their case."""
    number = to_number(cell)
    if number is not None and abs(number) < 2**53:
        return number_level(number)
    text = unicodedata.normalize("NFKC", cell)
    folded = text.casefold().removesuffix(".")
    return folded if len(folded) > 2 or folded == "no" else text


def unique_names(names: Iterable[str]) -> tuple[str, ...]:
    """Repeats get a suffix: a, a_2, a_3."""
    result = list(names)
    taken, seen = set(result), Counter[str]()
    for position, name in enumerate(result):
        seen[name] += 1
        if seen[name] > 1:
            while f"{name}_{seen[name]}" in taken:
                seen[name] += 1
            result[position] = f"{name}_{seen[name]}"
            taken.add(result[position])
    return tuple(result)


def factorized(cells: Sequence[Cell]) -> tuple[list[Cell], np.ndarray]:
    """The distinct cells in order of appearance, and which of them each cell is."""
    codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    return list(codes), np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells))
