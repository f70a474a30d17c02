"""Weka's ARFF, with dense or sparse rows, and KEEL's variant of it."""

import re
from collections.abc import Iterator
from datetime import datetime
from io import BytesIO, TextIOWrapper
from typing import NamedTuple

import numpy as np

from kdsl.io.dataset import Request
from kdsl.io.formats.quoting import MARK
from kdsl.io.sheet import Row, Sheet
from kdsl.language.errors import KdslError
from kdsl.language.levels import TRUTHS, days_of
from kdsl.table.cells import ONLY_EMPTY, Cells, Spelt, Typed
from kdsl.table.spelling import SEPARATOR, shown, to_number
from kdsl.table.table import Kind

MAX_SPARSE_CELLS = 50_000_000
GAPS = ("?", "<null>")

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_START = re.compile(rb"(?:\s|%[^\r\n]*+)*+@(?:relation|attribute)\b", re.IGNORECASE)
_UNCOMMENTED = re.compile(rf"(?:(?<![^\s,{{])(?:{_QUOTED})|[^%])*+")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_ROLE = re.compile(r"@(input|output)s?\s+(.*)", re.IGNORECASE)
_FIELD = re.compile(rf"(?:^|,)((?:\s*+(?:\d++\s++)?(?:{_QUOTED}))?[^,]*+)")
_TOKEN = re.compile(rf"{_QUOTED}|[^\s,]+")
_WEIGHT = re.compile(r"(?<=[\s,}])\{([^{}'\"]*+)\}$")
_ENTRY = re.compile(r"([0-9]{1,9})\s+(.+)")
_ESCAPE = re.compile(r"\\(u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|[0-3]?[0-7]{1,2}|.)")
_MARKED = re.compile(f"{MARK}[^{SEPARATOR}]*")
_ESCAPED = {"t": "\t", "n": "\n", "r": "\r", "b": "\b", "f": "\f"}
_TYPES: dict[str, Kind | None] = {
    "numeric": "number",
    "real": "number",
    "integer": "number",
    "string": None,
    "date": "date",
}
# The letters of Java's date formats, by how often they are repeated; the last entry serves for more.
_DATE_CODES = {"y": "YyY", "M": "mmbB", "E": "aaaA"} | dict(zip("dDHhmsSaZXz", "djHIMSfpzzZ", strict=True))

Lines = Iterator[tuple[int, str]]


class Attribute(NamedTuple):
    name: str
    declared: Kind | None
    levels: tuple[str, ...] = ()
    date_format: str = ""


def recognises(content: bytes, suffix: str, request: Request) -> bool:
    return suffix == ".arff" or bool(_START.match(content))


def read(content: bytes, request: Request) -> Sheet:
    stripped = enumerate(map(_uncommented, TextIOWrapper(BytesIO(content), "utf-8")), 1)
    lines = ((number, line) for number, line in stripped if line)
    (attributes, roles), weights = _header(lines), list[float]()
    sheet = Sheet.of(_rows(lines, attributes, weights), [attribute.name for attribute in attributes])
    sheet.columns = [*map(_declared, sheet.columns, attributes)]
    sheet.inputs, sheet.outputs = roles.get("input", ()), roles.get("output", ())
    sheet.weights = None if set(weights) == {1} else np.array(weights)
    return sheet


def _uncommented(line: str) -> str:
    return (match[0] if "%" in line and (match := _UNCOMMENTED.match(line)) else line).strip()


def _header(lines: Lines) -> tuple[list[Attribute], dict[str, list[str]]]:
    attributes: list[Attribute] = []
    roles: dict[str, list[str]] = {}
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            return attributes, roles
        if match := _ROLE.fullmatch(line):
            roles[match[1].lower()] = _listed(match[2])
        elif match := _ATTRIBUTE.fullmatch(line):
            attributes.append(_attribute(number, _unquote(match[1]), match[2]))
        elif not line.lower().startswith("@relation"):
            raise KdslError(f"line {number}: expected `@attribute NAME TYPE`, not {shown(line)}")
    raise KdslError("the ARFF file has no @data line")


def _attribute(number: int, name: str, kind: str) -> Attribute:
    if kind.startswith("{") and "}" in kind:
        levels = tuple(_listed(kind[1 : kind.rindex("}")]))
        return Attribute(name, "truth" if sorted(map(str.lower, levels)) == [*TRUTHS] else "levels", levels)
    if (word := re.split(r"\W", kind.lower())[0]) not in _TYPES:
        raise KdslError(f"line {number}: the type {shown(kind)} is not numeric, string, date or {{a, b}}")
    return Attribute(name, _TYPES[word], date_format=_unquote(kind[4:]) if word == "date" else "")


def _rows(lines: Lines, attributes: list[Attribute], weights: list[float]) -> Iterator[Row]:
    defaults = [attribute.levels[0] if attribute.levels else "0" for attribute in attributes]
    sparse_cells = 0
    for number, line in lines:
        weight: float | None = 1.0
        if line.endswith("}") and (match := _WEIGHT.search(line)):
            line, weight = line[: match.start()].rstrip().removesuffix(",").rstrip(), to_number(match[1])
        if weight is None or not 0 <= weight < np.inf:
            raise KdslError(f"line {number}: the row's weight is not a number of 0 or more")
        if line.startswith("{"):
            fields, sparse_cells = _sparse_row(number, line, defaults), sparse_cells + len(defaults)
            if sparse_cells > MAX_SPARSE_CELLS:
                raise KdslError(f"sparse ARFF is limited to {MAX_SPARSE_CELLS:,} cells; use LIBSVM format")
        else:
            fields = _fields(line)
            # White space separates too, but files often leave a value with spaces unquoted.
            if len(fields) != len(attributes) and len(tokens := _TOKEN.findall(line)) == len(attributes):
                fields = tokens
            fields = [*map(_value, fields)]
        if len(fields) != len(attributes):
            raise KdslError(f"line {number} has {len(fields)} values for {len(attributes)} attributes")
        weights.append(weight)
        yield number, fields


def _sparse_row(number: int, line: str, defaults: list[str]) -> list[str]:
    if not line.endswith("}"):
        raise KdslError(f"line {number}: a sparse row must end in `}}`")
    entries, tokens = [*filter(None, map(str.strip, _fields(line[1:-1])))], _TOKEN.findall(line[1:-1])
    if len(tokens) % 2 == 0 and all(map(str.isdecimal, tokens[::2])):
        entries = [f"{index} {value}" for index, value in zip(tokens[::2], tokens[1::2], strict=True)]
    fields, seen = defaults.copy(), set()
    for entry in entries:
        match = _ENTRY.fullmatch(entry)
        if not match or int(match[1]) >= len(fields) or int(match[1]) in seen:
            raise KdslError(f"line {number}: {shown(entry)} is not a new attribute number and its value")
        seen.add(int(match[1]))
        fields[int(match[1])] = _value(match[2])
    return fields


def _declared(cells: Cells, attribute: Attribute) -> Cells:
    cells.spelt = Spelt(_MARKED.sub("", cells.spelt.text))
    cells.declared, cells.gaps = attribute.declared, ONLY_EMPTY | ({"?"} - {*attribute.levels})
    if attribute.levels and (undeclared := set(cells.spelt.split()) - {*cells.gaps, *attribute.levels}):
        row = next(row for row, cell in enumerate(cells.spelt.split()) if cell in undeclared)
        raise cells.error_at(row, "is not among the values that its @attribute line declares")
    if not attribute.date_format:
        return cells
    form = re.sub(r"'([^']*)'|([A-Za-z])\2*|%", _date_code, attribute.date_format)
    try:
        days = cells.spelt.mapped(
            lambda cell: days_of(datetime.strptime(cell, form).isoformat()) if cell else np.nan
        )
    except (ValueError, OverflowError, re.error):
        return cells  # Java is laxer with its formats, so the usual spellings are tried
    return Typed(cells.name, "date", days, lambda: cells.spelt, cells.place)


def _date_code(match: re.Match[str]) -> str:
    if codes := _DATE_CODES.get(match[2]):
        return "%" + codes[min(len(match[0]), len(codes)) - 1]
    return (match[0] if match[1] is None else match[1] or "'").replace("%", "%%")


def _fields(line: str) -> list[str]:
    # The space lets an empty first field match.
    return _FIELD.findall(" " + line)


def _listed(text: str) -> list[str]:
    fields = _fields(text)
    return [*map(_unquote, fields if len(fields) > 1 else _TOKEN.findall(text))]


def _value(field: str) -> str:
    """A gap is marked, to tell it from the same in quotes."""
    return MARK + field.strip() if field.strip() in GAPS else _unquote(field)


def _unquote(field: str) -> str:
    field = field.strip()
    if len(field) > 1 and field[0] == field[-1] and field[0] in "'\"":
        return _ESCAPE.sub(_unescape, field[1:-1]).replace(SEPARATOR, "") if "\\" in field else field[1:-1]
    return field


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if code[0] in "01234567":
        return chr(int(code, 8))
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, code)
