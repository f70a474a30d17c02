"""One cell's text: as a number, a level or a gap, and inside a message."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeVar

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
