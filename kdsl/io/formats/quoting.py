"""A quoted `"NA"` is a word. Parsers do not say which cells were quoted, so such cells get a mark first."""

import re
from collections.abc import Iterable

from kdsl.table.cells import Cells, Spelt, Typed
from kdsl.table.spelling import MISSING, SEPARATOR, is_number, is_word

MARK = "\ufdd0"  # a code point that Unicode keeps out of all text
WORDS = MISSING - {""}


def marked(content: bytes, separator: str, words: Iterable[str] = WORDS) -> bytes:
    if b'"' not in content:
        return content
    edge = rf"[^{re.escape(separator)}\s]"
    pattern = rf'"(?<!{edge}")(?=(?:{"|".join(map(re.escape, words))})"(?!{edge}))'
    return re.sub(pattern.encode(), f'"{MARK}'.encode(), content)


def unmark(columns: list[Cells]) -> None:
    """Where a column has such words, its other markers are its gaps. A file that has them among numbers
    just quotes its gaps."""
    columns = [cells for cells in columns if MARK in cells.written.text]
    are_gaps = any(map(_has_only_numbers, columns))
    for cells in columns:
        if isinstance(cells, Typed):
            continue
        text = cells.spelt.text
        if not are_gaps:
            entries = cells.spelt.split()
            cells.gaps = MISSING - {entry[1:] for entry in entries if entry.startswith(MARK)}
            text = SEPARATOR.join("" if entry.strip() in MISSING else entry for entry in entries)
        cells.spelt = Spelt(text.replace(MARK, ""), cells.spelt.codes)


def _has_only_numbers(cells: Cells) -> bool:
    head = [cell.replace(MARK, "") for cell in cells.written.head()]
    return any(map(is_number, head)) and not any(map(is_word, head))
