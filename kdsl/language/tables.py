"""The tables below a formula: what fitting filled in, one column a line.

@columns                 the table that it was fitted to; `x[0:30]` if its columns have no names
x.age
@weights                 a column that is not listed has weight 0
x.age | 0.82
@standard                a `Scale` for each value that the map is applied to
x.age | gap 41, centre 41.2, spread 12.3
"""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from kdsl.language.errors import KdslError, suggestion
from kdsl.language.notation import is_plain, number_text, quoted
from kdsl.language.parser import read
from kdsl.language.scales import MAPS, Scale
from kdsl.language.syntax import Param

MAX_TABLE_CHARACTERS = 64_000_000
MAX_FITTED_COLUMNS = 100_000
WEIGHTS = re.compile(r"weights(_?[0-9]+)*")

_ROW = re.compile(r'((?:"(?:[^"\\]|\\.)*+"|[^"|])++)(?:\|(.*))?')
_COLUMN = re.compile(r'x\.([^\W\d]\w*)|x\[("(?:[^"\\]|\\.)*+"|0|[1-9][0-9]{0,17})\]')
_UNNAMED = re.compile(r"x\[0:([1-9][0-9]{0,4}|100000)\]")
_FIELD = re.compile(r"[\s,]*(\w+)\s+")
_JSON = json.JSONDecoder(parse_int=float)


class Columns(NamedTuple):
    width: int
    names: tuple[str, ...] | None = None

    @property
    def selectors(self) -> Sequence[str | int]:
        return self.names or range(self.width)


@dataclass(frozen=True)
class Tables:
    """`scales` is by the name of the map and the text of the value that it is applied to."""

    inputs: Columns | None = None
    scales: Mapping[tuple[str, str], Scale] = field(default_factory=dict)

    @cached_property
    def _hash(self) -> int:
        return hash((self.inputs, frozenset(self.scales.items())))

    def __hash__(self) -> int:
        return self._hash


def column_text(selector: str | int) -> str:
    if isinstance(selector, int):
        return f"x[{selector}]"
    return f"x.{selector}" if is_plain(selector) else f"x[{quoted(selector)}]"


def column_of(text: str) -> str | int | None:
    """The inverse of `column_text`."""
    if not (match := _COLUMN.fullmatch(text)):
        return None
    selector: str | int = match[1] or json.loads(match[2], strict=False)
    return selector


def tables_text(tables: Tables, weights: Sequence[Param]) -> Iterator[str]:
    for param in weights:
        rows = zip(map(column_text, param.columns), map(number_text, param.elements.values()), strict=True)
        yield _section(param.name, list(rows))
    for name, group in groupby(sorted(tables.scales, key=lambda key: key[0]), lambda key: key[0]):
        yield _section(name, [(key[1], _scale_text(tables.scales[key])) for key in group])
    if inputs := tables.inputs:
        yield "\n".join(
            ["@columns", *(map(column_text, inputs.names) if inputs.names else [f"x[0:{inputs.width}]"])]
        )


def _section(name: str, rows: list[tuple[str, str]]) -> str:
    width = min(30, max(len(key) for key, _ in rows))
    return "\n".join([f"@{name}", *(f"{key:{width}} | {text}".rstrip() for key, text in rows)])


def _scale_text(scale: Scale) -> str:
    def text(value: Any) -> str:
        if isinstance(value, tuple):
            return f"[{', '.join(map(text, value))}]"
        return quoted(value) if isinstance(value, str) else "true" if value is True else number_text(value)

    changed = (
        (name, value) for name, value in scale._asdict().items() if value != Scale._field_defaults[name]
    )
    return ", ".join(f"{name} {text(value)}" for name, value in changed)


def read_tables(text: str, first_line: int, declared: Columns | None) -> tuple[Tables, tuple[Param, ...]]:
    """The tables, and the weights as `param`s."""
    sections: dict[str, dict[Any, Any]] = {}
    name = ""
    for number, line in enumerate(map(str.strip, text.split("\n")), first_line):
        try:
            if line.startswith("@"):
                name = _heading(line[1:])
                sections.setdefault(name, {})
            elif line and not line.startswith("#"):
                key, value = _row(name, line)
                if key in sections[name]:
                    raise ValueError("it repeats an earlier line")
                if len(sections[name]) >= 10 * MAX_FITTED_COLUMNS:
                    raise ValueError("the table has too many lines")
                sections[name][key] = value
        except (ValueError, TypeError, RecursionError) as error:
            cause = (
                "its values are not as `fitted` writes them"
                if type(error) not in (ValueError, KdslError)
                else error
            )
            raise KdslError(
                f"line {number}, in a fitted table: {cause}\n  {quoted(line[:100])[1:-1]}"
            ) from None
    inputs = _inputs(list(sections.pop("columns", ())))
    if bool(inputs) == bool(declared):
        raise KdslError("fitted tables need either a `@columns` table or a `columns` line")
    known = set((inputs or declared or Columns(0)).selectors)
    weights = []
    for name in filter(WEIGHTS.fullmatch, sections):
        if not sections[name] or not known.issuperset(sections[name]):
            raise KdslError(
                f"the table `@{name}` must list one or more of the kernel's columns, and no other"
            )
        weights.append(Param(name, tuple(sections[name].values()), columns=tuple(sections[name])))
    scales = {(name, key): scale for name in MAPS for key, scale in sections.get(name, {}).items()}
    return Tables(inputs, scales), tuple(weights)


def _heading(name: str) -> str:
    if name not in ("columns", *MAPS) and not WEIGHTS.fullmatch(name):
        raise ValueError(f"there is no such table{suggestion(name, ['columns', 'weights', *MAPS])}")
    return name


def _row(section: str, line: str) -> tuple[Any, Any]:
    if not (match := _ROW.fullmatch(line)):
        raise ValueError("a quote is left open")
    key, values = match[1].strip(), match[2] or ""
    column = column_of(key)
    if section in MAPS:
        return str(read(key)[2]) if column is None else column_text(column), _scale(values)
    if section == "columns" and (unnamed := _UNNAMED.fullmatch(key)):
        return range(int(unnamed[1])), None
    if column is None or (section == "columns" and isinstance(column, int)):
        raise ValueError("a line starts with a column, such as `x.age`")
    return column, None if section == "columns" else _finite(_JSON.decode(values))


def _inputs(listed: list[Any]) -> Columns | None:
    if not any(isinstance(item, range) for item in listed):
        return Columns(len(listed), tuple(listed)) if listed else None
    if len(listed) > 1:
        raise KdslError("the table `@columns` lists names, or else one range such as `x[0:30]`")
    return Columns(len(listed[0]))


def _scale(text: str) -> Scale:
    fields: dict[str, Any] = {}
    at = 0
    while at < len(text):
        if not (match := _FIELD.match(text, at)) or match[1] not in Scale._fields:
            raise TypeError
        value, at = _JSON.raw_decode(text, match.end())
        fields[match[1]] = _field(match[1], value)
    scale = Scale(**fields)
    if scale.levels is not None and (len(fields) > 1 or len(set(scale.levels)) < len(scale.levels)):
        raise ValueError("levels stand alone on their line, each once")
    if len(scale.knots) != len(scale.shares) or any(a >= b for a, b in pairwise(scale.knots)):
        raise ValueError("the knots must increase, with one share each")
    if scale.spread <= 0 or (scale.floor is not None and scale.floor <= 0):
        raise ValueError("a spread or a floor is above 0")
    return scale


def _field(name: str, value: Any) -> Any:
    if name == "marked" and isinstance(value, bool):
        return value
    if name == "levels" and isinstance(value, list) and all(isinstance(level, str) for level in value):
        return tuple(value)
    if name in ("marked", "levels"):
        raise TypeError
    return tuple(map(_finite, value)) if name in ("knots", "shares") else _finite(value)


def _finite(value: Any) -> float:
    if not isinstance(value, float) or not math.isfinite(value):
        raise TypeError
    return value + 0.0
