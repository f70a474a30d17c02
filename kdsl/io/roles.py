"""Which columns of a table are the label, ids and features."""

import re
from collections.abc import Sequence

import numpy as np

from kdsl.language.errors import KdslError, suggestion
from kdsl.table.cells import FEW_LEVELS, Cells
from kdsl.table.spelling import listed, shown

LABEL_NAMES = frozenset(["class", "classes", "label", "labels", "target"])
LIKELY_LABEL_NAMES = LABEL_NAMES | {"y", "outcome", "response", "output", "species", "diagnosis", "survived"}
ID_REASON = "an id"

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid)|id[\W_].*|index|idx|row|rownames?|no\.?|nr\.?|#|unnamed: 0)|.*[a-z](Id|ID)"
)
_AXIS_NAME = re.compile(r"x\d*|t|time|step|hour|day|week|month|year|age", re.IGNORECASE)


def name_key(name: str) -> str:
    """Equal for `Bill length` and `bill_length`."""
    return re.sub(r"[\s_]+", " ", name.casefold()).strip()


def find_column(wanted: str | int, names: Sequence[str]) -> int:
    """The position of a column that is given by name, or by its number from 1."""
    if isinstance(wanted, str):
        if wanted in names:
            return names.index(wanted)
        similar = [position for position, name in enumerate(names) if name_key(name) == name_key(wanted)]
        if len(similar) == 1:
            return similar[0]
        if not re.fullmatch(r"-?[0-9]{1,18}", wanted):
            remedy = suggestion(wanted, names) or f"; the columns are {listed([*map(shown, names)])}"
            raise KdslError(f"there is no column {shown(wanted)}{remedy}")
    if not 1 <= int(wanted) <= len(names):
        raise KdslError(f"there is no column {wanted}; the columns are numbered from 1 to {len(names)}")
    return int(wanted) - 1


def has_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name[-100:]))


def counts_rows(values: np.ndarray) -> bool:
    return len(values) >= 5 and values[0] in (0, 1) and bool((values[1:] == values[:-1] + 1).all())


def resembles_ids(values: np.ndarray) -> bool:
    """Whole numbers that hardly repeat, and either rise from row to row or are all long."""
    values = values[~np.isnan(values)]
    if len(values) < 20 or (values != np.round(values)).any():
        return False
    are_long = values.min() >= 1000 and np.median(values) >= 100_000
    return bool(
        (values[1:] > values[:-1]).all() or (are_long and len(np.unique(values)) >= 0.9 * len(values))
    )


def why_unused(column: Cells, rows: int, *, is_first: bool, is_named: bool) -> str:
    """The reason to leave a column out, or "" if it can be a feature."""
    values = column.numbers
    if (values is None or np.isnan(values).all()) and not column.counts:
        return "empty"
    if has_id_name(column.name) and len(column.counts) > max(2, rows / 2):
        is_measured = values is not None and (values[np.isfinite(values)] % 1).any()
        return "" if is_measured else ID_REASON
    if values is not None:
        is_counter = counts_rows(values) and not _AXIS_NAME.fullmatch(column.name)
        is_id = is_counter or (is_first and not is_named and resembles_ids(values))
        return ID_REASON if is_id else ""
    levels, filled = len(column.counts), column.counts.total()
    if (levels == filled >= 5 or levels > max(2 * FEW_LEVELS, filled / 2)) and column.kind != "number":
        return "text that hardly repeats"
    return ""


def named_label(columns: Sequence[Cells], candidates: list[int]) -> list[int]:
    """The columns whose name says that they are the label: one, none, or several in doubt."""
    names = {position: name_key(columns[position].name) for position in candidates}
    last = candidates[-1]
    if names[last] in LABEL_NAMES:
        return [last]
    words = LIKELY_LABEL_NAMES - {"y"} if "x" in names.values() and names[last] != "y" else LIKELY_LABEL_NAMES
    named = [position for position, name in names.items() if name in words]
    if last in named and not LABEL_NAMES.intersection(names.values()):
        return [last]
    if len(named) == 1 and named[0] not in (*candidates[:2], last) and names[named[0]] not in LABEL_NAMES:
        return [named[0], last]
    return named


def placed_label(columns: Sequence[Cells], usable: list[int]) -> list[int]:
    """The last column, with any rival that looks more like a label than it does."""
    first, last = usable[0], usable[-1]
    texts = [position for position in usable if columns[position].kind != "number"]
    if last in texts and len(columns[last].counts) == 1:
        return [usable[-2], last]
    if last in texts or columns[last].declared:
        return [last]
    first_classes, last_classes = count_classes(columns[first]), count_classes(columns[last])
    is_lone_text = len(texts) == 1 and len(columns[texts[0]].counts) <= 3 * FEW_LEVELS
    if is_lone_text and (texts[0] == first or not last_classes):
        return [texts[0], last]
    if first in texts:
        return [last] if last_classes == 2 else [first, last]
    return [first, last] if first_classes and not 0 < last_classes < first_classes else [last]


def count_classes(column: Cells) -> int:
    """How many classes the column would have as a label; 0 if it does not look like classes."""
    if column.numbers is None:
        return 0 if (column.kind == "number") else len(column.counts)
    levels = np.unique(column.numbers[np.isfinite(column.numbers)])
    are_few = 2 <= len(levels) <= min(FEW_LEVELS, max(2, len(column.numbers) / 2))
    return len(levels) if are_few and not (levels % 1).any() else 0
