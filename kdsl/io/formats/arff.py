"""Weka's ARFF, with dense or sparse rows."""

import re
from collections.abc import Iterator
from io import BytesIO, TextIOWrapper
from typing import NamedTuple

from kdsl.io.dataset import Data, Request
from kdsl.io.table import Row, Table, interpret
from kdsl.language.errors import KdslError
from kdsl.table.spelling import shown
from kdsl.table.table import Kind

MAX_SPARSE_CELLS = 50_000_000

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_START = re.compile(rb"(?:\s|%[^\r\n]*+)*+@(?:relation|attribute)\b", re.IGNORECASE)
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_FIELD = re.compile(rf"(?:^|,)((?:\s*+(?:\d++\s++)?(?:{_QUOTED}))?[^,%]*+)(?:%.*)?")
_ENTRY = re.compile(r"([0-9]{1,9})\s+(.+)")
_TYPES: dict[str, Kind | None] = {
    "numeric": "number",
    "real": "number",
    "integer": "number",
    "string": None,
    "date": None,
}


class Attribute(NamedTuple):
    name: str
    declared: Kind | None
    levels: tuple[str, ...] = ()


def recognises(content: bytes, suffix: str, request: Request) -> bool:
    return suffix == ".arff" or bool(_START.match(content))


def read(content: bytes, request: Request) -> Data:
    stripped = enumerate(map(str.strip, TextIOWrapper(BytesIO(content), "utf-8")), 1)
    lines = ((number, line) for number, line in stripped if line and not line.startswith("%"))
    attributes = _attributes(lines)
    table = Table.of(_rows(lines, attributes), [attribute.name for attribute in attributes])
    for cells, attribute in zip(table.columns, attributes, strict=True):
        cells.declared = attribute.declared
        if attribute.levels and (undeclared := set(cells.spelt.split()) - {"?", *attribute.levels}):
            row = next(row for row, cell in enumerate(cells.spelt.split()) if cell in undeclared)
            raise cells.error_at(row, "is not among the values that its @attribute line declares")
    return interpret(table, request)


def _attributes(lines: Iterator[tuple[int, str]]) -> list[Attribute]:
    attributes: list[Attribute] = []
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            return attributes
        if line.lower().startswith("@relation"):
            continue
        if not (match := _ATTRIBUTE.fullmatch(line)):
            raise KdslError(f"line {number}: expected `@attribute NAME TYPE`, not {shown(line)}")
        name, kind = _unquote(match[1]), match[2]
        word = re.split(r"\W", kind.lower())[0]
        if kind.startswith("{") and "}" in kind:
            levels = tuple(map(_unquote, _fields(kind[1 : kind.rindex("}")])))
            attributes.append(Attribute(name, "levels", levels))
        elif word in _TYPES:
            attributes.append(Attribute(name, _TYPES[word]))
        else:
            raise KdslError(f"line {number}: the type {shown(kind)} is not numeric, string, date or {{a, b}}")
    raise KdslError("the ARFF file has no @data line")


def _rows(lines: Iterator[tuple[int, str]], attributes: list[Attribute]) -> Iterator[Row]:
    defaults = [attribute.levels[0] if attribute.levels else "0" for attribute in attributes]
    sparse_cells = 0
    for number, line in lines:
        if line.startswith("{"):
            fields, sparse_cells = _sparse_row(number, line, defaults), sparse_cells + len(defaults)
            if sparse_cells > MAX_SPARSE_CELLS:
                raise KdslError(f"sparse ARFF is limited to {MAX_SPARSE_CELLS:,} cells; use LIBSVM format")
        else:
            fields = [*map(_unquote, _fields(line))]
        if len(fields) != len(attributes):
            raise KdslError(f"line {number} has {len(fields)} values for {len(attributes)} attributes")
        yield number, fields


def _sparse_row(number: int, line: str, defaults: list[str]) -> list[str]:
    if not line.endswith("}"):
        raise KdslError(f"line {number}: a sparse row must end in `}}`")
    fields, seen = defaults.copy(), set()
    for entry in filter(None, map(str.strip, _fields(line[1:-1]))):
        match = _ENTRY.fullmatch(entry)
        if not match or int(match[1]) >= len(fields) or int(match[1]) in seen:
            raise KdslError(f"line {number}: {shown(entry)} is not a new attribute number and its value")
        seen.add(int(match[1]))
        fields[int(match[1])] = _unquote(match[2])
    return fields


def _fields(line: str) -> list[str]:
    # The space lets an empty first field match.
    return _FIELD.findall(" " + line)


def _unquote(field: str) -> str:
    field = field.strip()
    if len(field) > 1 and field[0] == field[-1] and field[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", field[1:-1]) if "\\" in field else field[1:-1]
    return field
