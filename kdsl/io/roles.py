"""Which columns of a table are the label, ids and features."""

import re
from collections.abc import Sequence

import numpy as np

from kdsl.language.errors import KdslError, suggestion
from kdsl.splits.times import has_time_name, is_calendar
from kdsl.table.cells import FEW_LEVELS, Cells
from kdsl.table.spelling import listed, shown

LABEL_NAMES = frozenset(["class", "classes", "label", "labels", "target"])
LIKELY_LABEL_NAMES = LABEL_NAMES | {"y", "outcome", "response", "output", "species", "diagnosis", "survived"}
ID_REASON, TEXT_REASON = "an id", "text that hardly repeats"
GLANCE = 1000  # rows that mostly settle a question, before all are looked at
AXIS_NAMES = ("x", "age")
MANY_BITS = 8
BEYOND_LUCK = 4  # standard errors

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid)|id[\W_].*|index|idx|row|rownames?|no\.?|nr\.?|#|unnamed: 0)|.*[a-z](Id|ID)"
)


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
    starts_so = values[:5].tolist() in ([0, 1, 2, 3, 4], [1, 2, 3, 4, 5])
    return starts_so and bool((values[1:] == values[:-1] + 1).all())


def is_serial(values: np.ndarray) -> bool:
    """Whether they count the rows, from any start and in either direction, but for some that were removed."""
    if counts_rows(values):
        return True
    steps = np.diff(values[:GLANCE])
    if not (len(steps) and abs(steps).min() == 1 and ((steps > 0).all() or (steps < 0).all())):
        return False
    return len(np.unique(values)) == len(values) and _is_too_even(values) and not is_calendar(values)


def numbers_the_classes(column: Cells, labels: np.ndarray) -> bool:
    """Whether it is a serial number that was given to rows sorted by class, whatever came after."""
    values = column.numbers
    if values is None or column.kind != "number" or not _is_too_even(values):
        return False
    known = np.isfinite(values)
    in_order = labels[known][np.argsort(values[known], kind="stable")]
    return bool(np.count_nonzero(in_order[1:] != in_order[:-1]) < len(np.unique(in_order)))


def _is_too_even(values: np.ndarray) -> bool:
    """Whole numbers that fill their range, in their own step, far more evenly than measurements would."""
    if (np.modf(values[:GLANCE])[0] > 0).any():
        return False
    values = values[np.abs(values) < 2**53]
    distinct = np.unique(values)
    if len(distinct) < 3 or (distinct % 1).any():
        return False
    places = np.ptp(distinct) / np.gcd.reduce(np.diff(distinct).astype(np.int64)) + 1
    rate = len(values) / places
    empty = places * np.exp(-rate)  # expected, by Poisson's law
    variance = empty * (1 - (1 + rate) * np.exp(-rate))
    return bool(empty - (places - len(distinct)) > BEYOND_LUCK * np.sqrt(max(variance, 4)))


def resembles_ids(values: np.ndarray) -> bool:
    """Whole numbers that hardly repeat, and either rise from row to row or are all long."""
    if (np.modf(values[:GLANCE])[0] > 0).any():
        return False
    values = values[~np.isnan(values)]
    if len(values) < 20 or (values != np.round(values)).any():
        return False
    are_long = values.min() >= 1000 and np.median(values) >= 100_000
    return bool(
        (values[1:] > values[:-1]).all() or (are_long and len(np.unique(values)) >= 0.9 * len(values))
    )


def may_be_id(column: Cells, is_first: bool) -> bool:
    if column.kind == "date":
        return False
    return has_id_name(column.name) or (
        is_first and column.numbers is not None and resembles_ids(column.numbers)
    )


def why_unused(column: Cells, rows: int, *, is_first: bool, is_named: bool) -> str:
    """The reason to leave a column out, or "" if it can be a feature."""
    if column.is_empty:
        return "empty"
    if column.kind in ("date", "truth") or (column.declared == "levels" and not has_id_name(column.name)):
        return ""
    values = column.numbers
    if column.kind == "text":
        return ID_REASON if has_id_name(column.name) else TEXT_REASON
    if has_id_name(column.name):
        found = None if values is None else np.unique(values[np.isfinite(values)])
        if found is not None and (found > 2**53).any():  # Such numbers are too long to be told apart.
            return ID_REASON
        if len(column.counts if found is None else found) > max(2, rows / 2):
            return "" if found is not None and (found % 1).any() else ID_REASON
    if values is not None:
        is_axis = column.name.lower() in (*AXIS_NAMES, *("x0", "x1") * is_first) or has_time_name(column.name)
        is_id = (is_serial(values) and not is_axis) or (is_first and not is_named and resembles_ids(values))
        return ID_REASON if is_id else ""
    return TEXT_REASON if column.kind == "levels" and len(column.counts) == column.counts.total() >= 5 else ""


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


def placed_label(columns: Sequence[Cells], usable: list[int], *, is_named: bool) -> list[int]:
    """The last column that is not a date, with any rival that looks more like a label than it does."""
    first, usable = usable[0], [at for at in usable if columns[at].kind != "date"] or usable[-1:]
    if len(usable) == 1:
        return usable
    last = usable[-1]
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
    if not first_classes or 0 < last_classes < first_classes:
        return [last]
    return [last] if _starts_a_block([columns[at] for at in usable], is_named) else [first, last]


def _starts_a_block(columns: Sequence[Cells], is_named: bool) -> bool:
    """Whether the first column is one of many alike, by name or as bits, and the last is not."""
    first, second, last = (re.sub(r"\d+", "0", columns[at].name) for at in (0, 1, -1))
    if is_named and first == second != last:
        return True
    are_bits = [set(column.extremes) <= {0, 1} and count_classes(column) in (0, 2) for column in columns]
    return len(columns) > MANY_BITS and all(are_bits[:-1]) and not are_bits[-1]


def count_classes(column: Cells) -> int:
    """How many classes the column would have as a label; 0 if it does not look like classes."""
    if column.numbers is None:
        return 0 if column.kind in ("number", "date") else len(column.counts)
    if len(np.unique(column.numbers[:GLANCE])) > FEW_LEVELS + 3:
        return 0
    levels = np.unique(column.numbers[np.isfinite(column.numbers)])
    are_few = 2 <= len(levels) <= min(FEW_LEVELS, max(2, len(column.numbers) / 2))
    return len(levels) if are_few and not (levels % 1).any() else 0
