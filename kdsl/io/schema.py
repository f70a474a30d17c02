"""What was decided about a training file, so that later files are read the same way."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from kdsl.io.records import Record, get, get_choice, get_int, get_list, get_optional, require
from kdsl.language.levels import TRUTHS
from kdsl.table.cells import number_text
from kdsl.table.dates import ORDERS
from kdsl.table.spelling import to_number
from kdsl.table.table import Field, Kind

TASKS = ("classification", "regression")
FEATURE_ROLES: dict[str, Kind] = {
    "number": "number",
    "category": "levels",
    "truth": "truth",
    "date": "date",
    "text": "text",
}
ROLES = (*FEATURE_ROLES, "label", "unused")
STYLES = {"number": ("", ".", ","), "date": ("", *ORDERS)}
MAX_INDEX = 10**15


@dataclass(frozen=True)
class Column:
    name: str
    role: str
    levels: tuple[str, ...] = ()
    reason: str = ""  # why it is unused
    style: str = ""
    is_kept: bool = False  # whether the user vouched for it

    @classmethod
    def of(cls, name: str, field: Field) -> "Column":
        role = next(role for role, kind in FEATURE_ROLES.items() if kind == field.kind)
        return cls(name, role, field.levels if field.kind == "levels" else (), style=field.style)

    @property
    def is_feature(self) -> bool:
        return self.role in FEATURE_ROLES

    @property
    def field(self) -> Field:
        return Field(FEATURE_ROLES[self.role], self.levels, self.style)


@dataclass(frozen=True)
class Indices(Sequence[str]):
    """A LIBSVM file's columns, as a sequence of their names that takes no memory however long it is."""

    base: int
    highest: int
    dropped: tuple[int, ...] = ()  # ascending

    def __len__(self) -> int:
        return self.highest + 1 - self.base - len(self.dropped)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return tuple(self[each] for each in range(len(self))[position])
        index = self.base + range(len(self))[position]
        skipped = bisect_right(range(len(self.dropped)), index, key=lambda nth: self.dropped[nth] - nth)
        return f"f{index + skipped}"


@dataclass(frozen=True)
class Schema:
    """A table has `columns`, in the file's order; a LIBSVM file has `indices`."""

    task: str | None = None  # None without labels
    classes: tuple[str, ...] = ()  # as the file spells them
    columns: tuple[Column, ...] = ()
    has_header: bool = False
    decimal: str | None = None
    indices: Indices | None = None
    missing: tuple[str, ...] = ()
    encoding: str | None = None
    has_truth_labels: bool = False  # whether `y` holds bools

    @property
    def feature_names(self) -> Sequence[str]:
        if self.indices is not None:
            return self.indices
        return tuple(column.name for column in self.columns if column.is_feature)

    @property
    def label(self) -> str | None:
        """The name of a table's label column."""
        return next((column.name for column in self.columns if column.role == "label"), None)

    def spell(self, labels: Iterable[Any]) -> list[str]:
        """Labels or predictions as text: a class as the training file wrote it, `+1` for 1."""
        spellings = {TRUTHS.get(name.lower(), to_number(name)): name for name in self.classes}
        return [
            str(label) if isinstance(label, str) else spellings.get(label) or number_text(label)
            for label in labels
        ]

    def to_record(self) -> Record:
        def plain(fields: list[tuple[str, Any]]) -> Record:
            return {name: list(value) if isinstance(value, tuple) else value for name, value in fields}

        return asdict(self, dict_factory=plain)

    @classmethod
    def from_record(cls, record: Record) -> "Schema":
        """Format 1 lacks the optional fields, and their defaults read files as it did."""
        columns = tuple(
            Column(
                get(column, "name", str),
                get_choice(column, "role", ROLES),
                tuple(get_list(column, "levels", str)),
                get(column, "reason", str),
                get_optional(column, "style", str) or "",
                get_optional(column, "is_kept", bool) or False,
            )
            for column in get_list(record, "columns", dict)
        )
        indices = get_optional(record, "indices", dict)
        schema = cls(
            get_optional(record, "task", str),
            tuple(get_list(record, "classes", str)),
            columns,
            get(record, "has_header", bool),
            get_optional(record, "decimal", str),
            None if indices is None else indices_from(indices),
            tuple(get_list(record, "missing", str)) if "missing" in record else (),
            get_optional(record, "encoding", str),
            get_optional(record, "has_truth_labels", bool) or False,
        )
        require(all(c.style in STYLES.get(c.role, ("",)) for c in columns), "a column's style is unknown")
        require(schema.task in (None, *TASKS), "the task is unknown")
        require(schema.decimal in (None, ".", ","), "the decimal mark is unknown")
        require(bool(schema.classes) == (schema.task == "classification"), "the classes do not fit the task")
        require(bool(columns) == (indices is None) and schema.feature_names, "there are no feature columns")
        require(sum(column.role == "label" for column in columns) <= 1, "there are several label columns")
        for names in ([column.name for column in columns], schema.classes, *(c.levels for c in columns)):
            require(len(set(names)) == len(names), "a name is repeated")
        return schema


def indices_from(record: Record) -> Indices:
    base, highest = get_int(record, "base", 0, 1), get_int(record, "highest", 0, MAX_INDEX)
    dropped = get_list(record, "dropped", int)
    in_range = all(base <= index <= highest for index in dropped)
    require(in_range and dropped == sorted(set(dropped)), "the dropped columns are out of range or order")
    return Indices(base, highest, tuple(dropped))
