"""One splitter for the rows kept back, the search's folds, the rivals and calibration."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from kdsl.language.errors import KdslError
from kdsl.splits.copies import originals, replicates
from kdsl.splits.folds import Folds, folds_in_time, make_folds
from kdsl.splits.neighbours import runs
from kdsl.splits.times import named_time_column, time_column
from kdsl.table.spelling import shown
from kdsl.table.table import Table

FIND_TIME = "auto"
COPIES = "{}; a copy stays with its original."
GROUPS = "The rows of a group stay together."
TIME = "Column {} is the time, so later rows are forecast from earlier ones."
SERIES = "Neighbouring rows are alike, as in a series, so later rows are forecast from earlier ones."
RUNS = "Neighbouring rows are alike, so they stay together, in {:,} runs."
GROUPS_IN_TIME = (
    "Groups are put in order by their mean {}, and the later ones are predicted from the earlier."
)
NO_FORECAST = (
    "Column {} is a time, but the classes follow one another in it, so this is no score of a forecast."
)
REPLICATES = "Many rows have the same cells as others, and stay with those."
AS_BEFORE = "Rows were dealt as the checkpoint had them, whatever their order or copies."


@dataclass(frozen=True, eq=False)
class Splitter:
    """What belongs together among some rows. Each array has an entry for each row."""

    groups: np.ndarray | None = None  # codes of rows that stay in one fold
    times: np.ndarray | None = None
    originals: np.ndarray | None = None  # equal for a row and its copies
    time_column: int | None = None
    reasons: tuple[str, ...] = ()  # in sentences

    @classmethod
    def of(
        cls, table: Table, y: np.ndarray, is_regression: bool, groups: Any = None, time: Any = FIND_TIME
    ) -> Self:
        """`time` is a column's name or position, None for rows in no order, or `FIND_TIME`."""
        y = np.asarray(y, np.float64) if is_regression else np.unique(y, return_inverse=True)[1]
        splitter, places = cls(), np.arange(len(y))
        if (copied := originals(table, y, is_regression)) is not None:
            distinct, places = np.unique(copied, return_inverse=True)
            more = len(y) - len(distinct)
            count = f"{more:,} rows are copies" if more > 1 else "One row is a copy"
            splitter = splitter._also(COPIES.format(count), originals=copied)
            table, y = table[distinct], y[distinct]
        if groups is not None:
            codes = np.unique(groups, return_inverse=True)[1]
            if not codes.any():
                raise KdslError("all rows are in one group, so none can be held out")
            splitter = splitter._also(GROUPS, groups=codes if copied is None else codes[copied])
        if groups is not None and time in (None, FIND_TIME):
            return splitter
        if time not in (None, FIND_TIME):
            return splitter._in_time(table, named_time_column(table, time), places)

        def can_forecast(times: np.ndarray) -> bool:
            """Not if either half has but one class."""
            late = times > np.nanmedian(times)
            return is_regression or min(len(np.unique(y[half])) for half in (late, ~late)) > 1

        if time and (column := time_column(table)) is not None:
            if can_forecast(table.column(column)):
                return splitter._in_time(table, column, places)
            splitter = splitter._also(NO_FORECAST.format(shown(table.layout.name(column))))
        if found := time and runs(table, y, is_regression):
            if found.drifts and can_forecast(np.arange(len(y))):
                return splitter._also(SERIES, times=1.0 * places)
            return splitter._also(RUNS.format(found.numbers.max() + 1), groups=found.numbers[places])
        if groups is None and (alike := replicates(table)) is not None:
            return splitter._also(REPLICATES, groups=alike[places])
        return splitter

    @classmethod
    def of_groups(cls, groups: Any) -> Self:
        """Without a look at the rows."""
        codes = None if groups is None else np.unique(np.ravel(groups), return_inverse=True)[1]
        return cls(codes, reasons=(AS_BEFORE,))

    def _also(self, reason: str, **found: Any) -> Self:
        return replace(self, reasons=(*self.reasons, reason), **found)

    def _in_time(self, table: Table, column: int, places: np.ndarray) -> Self:
        """A row without a time is earliest."""
        times, name = table.column(column)[places], shown(table.layout.name(column))
        times = np.nan_to_num(times, nan=np.nanmin(times))
        if (groups := self.groups) is None:
            return self._also(TIME.format(name), times=times, time_column=column)
        times = (np.bincount(groups, times) / np.bincount(groups).clip(1))[groups]
        return self._also(GROUPS_IN_TIME.format(name), times=times, time_column=column)

    def __getitem__(self, rows: np.ndarray) -> Self:
        parts = {name: getattr(self, name) for name in ("groups", "times", "originals")}
        return replace(self, **{name: part[rows] for name, part in parts.items() if part is not None})

    def without_copies(self) -> Self:
        return replace(self, originals=None)

    @property
    def units(self) -> np.ndarray | None:
        """Codes of the rows that cannot be parted."""
        return self.originals if self.groups is None else self.groups

    @property
    def is_plain(self) -> bool:
        return self.units is None and self.times is None

    def folds(self, y: np.ndarray, count: int, rng: np.random.Generator, *, stratify: bool) -> Folds:
        """A sample in which all rows belong together is dealt as if none did."""
        if self.times is not None and np.ptp(self.times):
            return Folds(folds_in_time(self.times, count), is_forward=True)
        units = self.units if self.units is not None and np.ptp(self.units) else None
        return Folds(make_folds(y, count, rng, stratify=stratify, groups=units))
