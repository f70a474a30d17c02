"""A label column as `y`, with its task and the spelling of its classes."""

from typing import NamedTuple

import numpy as np

from kdsl.io.schema import Schema
from kdsl.language.errors import KdslError
from kdsl.language.levels import TRUTHS, level_value
from kdsl.table.cells import FEW_LEVELS, Cells
from kdsl.table.spelling import is_number, listed, shown, to_number

MAX_LABEL_LENGTH = 200


class Labels(NamedTuple):
    y: np.ndarray | None = None
    task: str | None = None
    classes: tuple[str, ...] = ()
    rows: np.ndarray | None = None  # those that have a label, unless all do
    notes: tuple[str, ...] = ()
    some: tuple[np.ndarray, np.ndarray] | None = None  # as in `Data`

    @property
    def are_truths(self) -> bool:
        return self.y is not None and self.y.dtype == bool


def training_labels(cells: Cells, task: str | None) -> Labels:
    """Rows without a label teach nothing, and are left out."""
    if task == "regression" or (task is None and (cells.kind == "number")):
        y = cells.finite_numbers().copy()
        present, notes = ~np.isnan(y), list[str]()
        task = task or infer_task(y if present.all() else y[present])
    classes: list[str] = []
    if task != "regression":
        task = "classification"
        levels, codes, notes = _classes(cells)
        are_truths = cells.kind == "truth" and all(level.lower() in TRUTHS for level in levels)
        values = np.array([*map(level_value, levels)], bool) if are_truths else _class_values(levels, levels)
        y, present = values.take(codes) if levels else codes, codes >= 0
        classes = [levels[code] for code in np.argsort(values)]
    if not present.any():
        raise KdslError(f"the label column {shown(cells.name)} is empty; name another with --target")
    if present.all():
        return Labels(y, task, tuple(classes), None, tuple(notes))
    notes.append(f"left out {_unlabelled(cells, present)}")
    return Labels(y[present], task, tuple(classes), np.flatnonzero(present), tuple(notes))


def later_labels(cells: Cells, schema: Schema, rows: int | None = None) -> Labels:
    """Those of the first `rows`. No row to predict is left out, so `y` is there only if all are."""
    if schema.task is None:
        return Labels()
    if schema.task == "regression":
        y = cells.finite_numbers().copy()
        present, notes = ~np.isnan(y), list[str]()
    elif schema.has_truth_labels or (cells.kind == "truth" and {*map(to_number, schema.classes)} == {0, 1}):
        try:
            truths = cells.truths()
        except KdslError as error:
            return Labels(notes=(f"the labels are ignored: {error}",))
        y, present, notes = (
            (truths == 1).astype(bool if schema.has_truth_labels else int),
            ~np.isnan(truths),
            [],
        )
    else:
        levels, codes, notes = _classes(cells, schema.classes)
        present, unseen = codes >= 0, [shown(level) for level in levels[len(schema.classes) :]]
        values = _class_values(levels, list(schema.classes))
        if unseen:
            notes.append(f"labels that training did not have: {listed(unseen, 5)}")
            if codes[present].min() >= len(schema.classes) or len(values) < len(levels):
                return Labels(notes=(*notes, "the labels are ignored"))
        y = values[codes]
    if (present := present[:rows]).all():
        return Labels(y[:rows], notes=tuple(notes))
    if not len(places := np.flatnonzero(present)):
        return Labels()
    return Labels(
        notes=(*notes, f"a score leaves out {_unlabelled(cells, present)}"), some=(places, y[places])
    )


def infer_task(values: np.ndarray) -> str:
    """Classes are few, or numbered from 0 or 1 with none of them rare; counts and ages have thin tails."""
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) <= 2:
        return "classification"
    if (levels != np.round(levels)).any():
        return "regression"
    are_consecutive = levels[-1] < levels[0] + 2 * len(levels)
    if len(levels) <= FEW_LEVELS:
        are_classes = are_consecutive or counts.mean() >= 2
    else:
        are_classes = are_consecutive and levels[0] in (0, 1) and counts.min() >= max(3, counts.mean() / 10)
    return "classification" if are_classes else "regression"


def _classes(cells: Cells, known: tuple[str, ...] = ()) -> tuple[list[str], np.ndarray, list[str]]:
    levels, codes, notes = cells.categories(known)
    for level in levels[len(known) :]:
        if len(level) > MAX_LABEL_LENGTH:
            raise cells.error(level, f"is over the limit of {MAX_LABEL_LENGTH} characters for a label")
        if "\n" in level or "\r" in level:
            raise cells.error(level, "is a label with a line break in it; is a quote left open?")
    if not cells.declared and cells.numbers is not None:
        # Among numbers, `-` and `none` are missing values too.
        cells.finite_numbers()
        used = [code for code, level in enumerate(levels) if code < len(known) or is_number(level)]
        if 1 < len(used) < len(levels):
            renumbered = np.full(len(levels) + 1, -1)
            renumbered[used] = range(len(used))
            levels, codes = [levels[code] for code in used], renumbered[codes]
    return levels, codes, notes


def _class_values(levels: list[str], training: list[str]) -> np.ndarray:
    """Integers if the training classes are, else text; only the training classes if the others differ."""

    def whole(names: list[str]) -> list[int] | None:
        numbers = [to_number(name) for name in names]
        found = [int(n) for n in numbers if n is not None and n.is_integer() and abs(n) < 2**53]
        return found if len(set(found)) == len(names) else None

    if whole(training) is None:
        return np.array(levels, dtype=str)
    return np.array(whole(levels) or whole(training), dtype=np.int64)


def _unlabelled(cells: Cells, present: np.ndarray) -> str:
    count = int((~present).sum())
    return f"{count:,} row{'s' * (count > 1)} without a label (first at {cells.place(int(present.argmin()))})"
