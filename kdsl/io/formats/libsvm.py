"""LIBSVM and SVMlight text: `label index:value index:value ...` on each line."""

import re
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kdsl.compiler.threads import parallel_map
from kdsl.io import roles
from kdsl.io.copying import copied_fields
from kdsl.io.dataset import Data, Request
from kdsl.io.formats.scanner import powers_of_ten, scan
from kdsl.io.labels import Labels, later_labels, training_labels
from kdsl.io.missing import is_nines, marked_numbers, refuse_nines, without
from kdsl.io.schema import MAX_INDEX, Indices, Schema
from kdsl.language.errors import KdslError
from kdsl.table.cells import Cells, Spelt
from kdsl.table.columns import from_values
from kdsl.table.sparse import dense, stays_sparse
from kdsl.table.spelling import SEPARATOR, shown
from kdsl.table.table import Layout, Table

CHUNK_BYTES = 1 << 20

_LINE = re.compile(rb"[^\r\n]+")
_TOKEN = re.compile(rb"[^ \t\r\n#]+")
_LINE_END = re.compile(rb"\r\n?|\n")
_LOOKS_SPARSE = re.compile(rb"(?:[^\s;]+\s+)?[-\w]+:[^\s,;:]+(?:,\d+)?(?:\s|$)")
_LOOKS_TIMED = re.compile(rb"\S*\d[-/.]\w+[-/.]\d+[ T]\d\d?:|\d\d?:\d\d[,\t][^:]*$")


class Entries(NamedTuple):
    labels: np.ndarray
    lines: np.ndarray
    lengths: np.ndarray
    indices: np.ndarray
    values: np.ndarray

    def place(self, row: int) -> str:
        return f"line {self.lines[row]}"


class Scanned(NamedTuple):
    content: bytes
    entries: Entries

    @property
    def extent(self) -> tuple[int, int]:
        """The index that the columns count from, and the highest."""
        return int(self.entries.indices.min(initial=1)), int(self.entries.indices.max(initial=0))


def recognises(content: bytes, suffix: str, request: Request) -> bool:
    heads = (line[0][:200].partition(b"#")[0].strip() for line in _LINE.finditer(content))
    lines = list(islice(filter(None, heads), 100))
    telling = [line for line in lines if re.search(rb"[\s:,;|]", line)]
    sparse = sum(
        bool(_LOOKS_SPARSE.match(line)) and 2 * line.count(b":") >= len(line.split()) - 1
        for line in telling
        if not _LOOKS_TIMED.match(line)
    )
    if suffix in (".csv", ".tsv"):
        return sparse == len(lines) > 0 and not any(b"," in line or b"\t" in line for line in lines)
    if suffix in (".libsvm", ".svm", ".svmlight"):
        return not telling or any(b":" in line or b"," not in line for line in telling)
    return 2 * sparse >= len(telling) if telling else bool(request.schema and request.schema.indices)


def read(content: bytes, request: Request) -> Scanned:
    if request.target is not None and request.target is not False:
        raise KdslError("a LIBSVM file's label is the first field of each line, so --target does not apply")
    if request.schema and request.schema.indices is None:
        raise KdslError(
            "this is a LIBSVM file, but training read a table; give a table with the same columns"
        )
    entries = _scan(content)
    if not len(entries.lines):
        raise KdslError("the file has no data rows")
    return Scanned(content, entries)


def interpret(scanned: Scanned, request: Request) -> Data:
    content, entries = scanned
    labels, notes = _labels(entries, request), list[str]()
    schema = request.schema or Schema(
        labels.task, labels.classes, indices=_indices(scanned, request), has_truth_labels=labels.are_truths
    )
    assert schema.indices is not None
    groups = None if request.groups is None else _groups(content, entries, str(request.groups))
    copies = {}
    if request.copy:
        indices = range(schema.indices.base, max(schema.indices.highest, scanned.extent[1]) + 1)
        lines = entries.lines if labels.rows is None else entries.lines[labels.rows]
        copies = copied_fields(content, lines, request.copy, indices)
    X = _matrix(content, entries, schema.indices, notes)
    is_dense = isinstance(X, np.ndarray)
    if request.missing:
        values = X if is_dense else X.data
        values[np.isin(values, marked_numbers(request.missing))] = np.nan
    if is_dense and not request.schema:
        kept = {f"f{str(name).removeprefix('f')}" for name in request.keep}
        _refuse_nines(X, schema.indices, entries, kept)
        if schema.indices[0] not in kept and roles.resembles_ids(X[:, 0]):
            notes.append(
                f"column `{schema.indices[0]}` is a feature; if it is an id, leave it out with --drop"
            )
    table = Table(X, Layout(X.shape[1], tuple(schema.indices) if is_dense else schema.indices))
    if labels.rows is not None:
        table, groups = table[labels.rows], None if groups is None else groups[labels.rows]
    return Data(table, labels.y, schema, (*labels.notes, *notes), groups, copied=copies, some=labels.some)


def _refuse_nines(X: np.ndarray, names: Indices, entries: Entries, kept: set[str]) -> None:
    for at, extremes in enumerate(zip(np.fmin.reduce(X).tolist(), np.fmax.reduce(X).tolist(), strict=True)):
        if any(map(is_nines, extremes)) and names[at] not in kept:
            refuse_nines(from_values(names[at], X[:, at], entries.place))


def _groups(content: bytes, entries: Entries, name: str) -> np.ndarray:
    if name == "qid":
        found = re.findall(rb"(?:\A|(?<=[\r\n]))[^#\r\n]*?\bqid:([^\s#]+)", content)
        if len(found) != len(entries.lines):
            raise KdslError("the groups are to be `qid`, but not every line has one")
        return np.unique(found, return_inverse=True)[1]
    groups, chosen = np.zeros(len(entries.lines)), entries.indices == int(name.removeprefix("f"))
    groups[np.repeat(np.arange(len(groups)), entries.lengths)[chosen]] = entries.values[chosen]
    return groups


def _scan(content: bytes) -> Entries:
    bounds = [0]
    while bounds[-1] < len(content):
        line_end = _LINE_END.search(content, bounds[-1] + CHUNK_BYTES)
        bounds.append(line_end.end() if line_end else len(content))
    chunks = parallel_map(lambda nth: _scan_chunk(content, *bounds[nth : nth + 2]), range(len(bounds) - 1))
    first_line = 1
    for entries, lines, bad in chunks:
        if bad >= 0:
            raise _bad_token(content, bad)
        np.add(entries.lines, first_line, out=entries.lines)
        first_line += lines
    return Entries(*map(np.concatenate, zip(*(entries for entries, _, _ in chunks), strict=True)))


def _scan_chunk(content: bytes, start: int, end: int) -> tuple[Entries, int, int]:
    """The entries, the number of lines, and the offset of the first bad token or -1."""
    text = np.frombuffer(content, np.uint8, end - start, start)
    if content[end - 1] not in b"\r\n":
        text = np.frombuffer(content[start:end] + b"\n", np.uint8)
    # Each entry has a colon, and each row a line end.
    most_entries, most_rows = np.count_nonzero(text == ord(":")), np.count_nonzero(text <= ord("\r"))
    labels, values = np.empty(len(text), np.uint8), np.empty(most_entries)
    lines, lengths = np.empty(most_rows, np.int64), np.empty(most_rows, np.int64)
    indices, hard = np.empty(most_entries, np.int64), np.empty(most_entries, np.int64)
    bad, line_count, label_bytes, rows, count, hard_count = scan(
        text, *powers_of_ten(), labels, lines, lengths, indices, values, hard
    )
    values, hard = values[:count], hard[:hard_count]
    if hard_count:
        exact = np.array([float(_token(content, start + at).partition(b":")[2]) for at in hard.tolist()])
        values[np.isnan(values)] = exact
        if np.isinf(exact).any():
            bad = int(hard[np.isinf(exact).argmax()])
    entries = Entries(labels[:label_bytes].copy(), lines[:rows], lengths[:rows], indices[:count], values)
    return entries, line_count, start + bad if bad >= 0 else -1


def _token(content: bytes, at: int) -> bytes:
    match = _TOKEN.match(content, at)
    return match[0] if match else b""


def _bad_token(content: bytes, at: int) -> KdslError:
    token = _token(content, at).decode(errors="replace")
    index, colon, value = token.partition(":")
    if not colon:
        fault = "is not `index:value`"
    elif not re.fullmatch(r"0*+[0-9]{0,16}", index) or not index or int(index[-16:]) > MAX_INDEX:
        fault = f"does not have a whole number from 0 to {MAX_INDEX:,} as its index"
    else:
        fault = "does not have a finite number as its value" + "; use a decimal point" * ("," in value)
    line = 1 + content.count(b"\n", 0, at) + content.count(b"\r", 0, at) - content.count(b"\r\n", 0, at)
    return KdslError(f"line {line}: {shown(token)} {fault}")


def _labels(entries: Entries, request: Request) -> Labels:
    text = entries.labels[:-1].tobytes().decode()
    if request.target is False or not text.strip(SEPARATOR):
        if request.need_labels and request.target is None and not request.schema:
            raise KdslError("the lines have no labels; each must start with one, as in `+1 1:0.5 2:3`")
        return Labels()
    cells = Cells("label", Spelt(text), entries.place)
    if "," in text:
        several = next(label for label in cells.counts if "," in label)
        raise cells.error(
            several, "is several labels; multi-label data is not supported, so give each row one"
        )
    cells = without(cells, request.missing)
    if request.schema:
        return later_labels(cells, request.schema)
    if "label" not in request.keep:
        refuse_nines(cells)
    return training_labels(cells, request.task)


def _indices(scanned: Scanned, request: Request) -> Indices:
    if not len(scanned.entries.indices):
        raise KdslError("the file has no features; a line should look like `+1 1:0.5 2:3`")
    base, highest = scanned.extent
    dropped = set()
    for name in request.drop if request.groups == "qid" else request.left_out:
        match = re.fullmatch(r"f?([0-9]{1,16})", str(name))
        if not match or not base <= int(match[1]) <= highest:
            raise KdslError(f"there is no column {shown(str(name))}; the columns are f{base} to f{highest}")
        dropped.add(int(match[1]))
    if not (indices := Indices(base, highest, tuple(sorted(dropped)))):
        raise KdslError("no column is left to be a feature")
    return indices


def _matrix(content: bytes, entries: Entries, columns: Indices, notes: list[str]) -> Any:
    starts = np.concatenate([[0], np.cumsum(entries.lengths)])
    rows, highest = len(entries.lengths), int(entries.indices.max(initial=0))
    indices, values = entries.indices, entries.values

    def error(entry: int, nth: int, fault: str) -> KdslError:
        line = entries.lines[np.searchsorted(starts, entry, "right") - 1]
        text = _LINE_END.split(content, line)[line - 1].partition(b"#")[0]
        tokens = re.findall(rb"(?<![^ \t])0*%d:[^ \t]+" % indices[entry], text)
        return KdslError(f"line {line}: {shown(tokens[nth].decode())} {fault}")

    if columns.base and indices.min(initial=1) == 0:
        raise error(int(indices.argmin()), 0, "has index 0, but the training file counts its columns from 1")
    X = csr_array((rows, max(highest, columns.highest) + 1))
    X.indptr, X.indices, X.data = starts, indices, values  # the constructor would copy them
    if not _ascending(indices, starts).all():
        X.has_sorted_indices = False
        X.sort_indices()
        if not (ascending := _ascending(indices, starts)).all():
            raise error(int(ascending.argmin()), 1, "repeats an index of its line")
    if highest > columns.highest or columns.dropped:
        if count := int(np.count_nonzero(values[indices > columns.highest])):
            notes.append(
                f"ignored {count:,} value{'s' * (count > 1)} with an index above {columns.highest}, "
                "the highest in training"
            )
        kept = (indices <= columns.highest) & ~np.isin(indices, columns.dropped)
        starts, indices, values = np.concatenate([[0], np.cumsum(kept)])[starts], indices[kept], values[kept]
        indices -= np.searchsorted(columns.dropped, indices)
    indices -= columns.base
    X = csr_array((values, indices, starts), (rows, len(columns)))
    return X if stays_sparse(X.shape, len(values)) else dense(X)


def _ascending(indices: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """For each entry, whether it starts a row or has a higher index than the one before."""
    ascending = np.ones(len(indices) + 1, bool)
    np.greater(indices[1:], indices[:-1], out=ascending[1:-1])
    ascending[starts] = True
    return ascending
