"""Model and checkpoint files: JSON values and NumPy arrays in one zip, with no pickle.

The zip holds `kdsl.json` (kind and format version), `record.json`, and the little-endian bytes of each
array in `arrays/N`. In the record an array stands as `{"$array": N, "dtype": ..., "shape": [...]}`.

A file may have been edited, so every `from_record` takes its fields through the `get_` functions here:

    record = read_record(path, "model")
    with naming(path):
        support = get_array(record, "support", np.int64, (None,), low=0, high=rows - 1)
"""

import json
import math
import os
import sys
import zlib
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.typing import DTypeLike

from kdsl.io.files import PathLike, atomic_write, naming, os_errors
from kdsl.language.errors import KdslError

Record = dict[str, Any]
Value = TypeVar("Value")

FORMAT = 2
MAX_EXPANSION = 100
DTYPES = {"|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f4", "<f8"}
_DAMAGE = (BadZipFile, EOFError, LookupError, OSError, OverflowError, RuntimeError, TypeError, ValueError)


class Stored(Record):
    """A record as it was read, with the format of its file."""

    format: int


def write_record(path: PathLike, kind: str, record: Record) -> None:
    content = record_bytes(kind, record)
    with atomic_write(path) as file:
        file.write(content)


def record_bytes(kind: str, record: Record) -> bytes:
    """Equal records give equal bytes. Tuples come back as lists."""
    arrays: list[np.ndarray] = []

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.newbyteorder("<").str not in DTYPES:
            raise TypeError(f"a record holds JSON values and numeric arrays, not {value!r:.80}")
        arrays.append(np.ascontiguousarray(value, value.dtype.newbyteorder("<")))
        return {"$array": len(arrays) - 1, "dtype": arrays[-1].dtype.str, "shape": value.shape}

    text, file = json.dumps(record, default=plain), BytesIO()
    with ZipFile(file, "w") as archive:
        archive.writestr(ZipInfo("kdsl.json"), json.dumps({"kind": kind, "format": FORMAT}))
        archive.writestr(ZipInfo("record.json"), text)
        for number, array in enumerate(arrays):
            archive.writestr(ZipInfo(f"arrays/{number}"), array.ravel().view(np.uint8).data)
    return file.getvalue()


def read_record(path: PathLike, kind: str) -> Stored:
    with os_errors("read", path), Path(path).open("rb") as file, naming(path):
        return parse_record(file, kind)


def parse_record(file: BinaryIO, kind: str) -> Stored:
    if file.read(2) != b"PK":
        raise KdslError(f"this is not a kdsl {kind} file")
    try:
        size = file.seek(0, os.SEEK_END)
        with ZipFile(file) as archive:
            return _unpack(archive, size, kind)
    except KdslError:
        raise
    except (*_DAMAGE, zlib.error) as error:
        raise KdslError(f"the {kind} file is cut short or damaged") from error


def _unpack(archive: ZipFile, size: int, kind: str) -> Stored:
    unread = {member.filename: member for member in archive.infolist()}
    if "kdsl.json" not in unread:
        raise KdslError(f"this is not a kdsl {kind} file")
    if sum(member.file_size for member in unread.values()) > MAX_EXPANSION * size:
        raise KdslError(f"the {kind} file would unpack to over {MAX_EXPANSION} times its size")

    def take(name: str) -> bytes:
        member = unread.pop(name)  # once only, so that one member cannot fill memory many times over
        require(member.compress_type in (ZIP_STORED, ZIP_DEFLATED), "it uses an unknown compression")
        with archive.open(member) as content:
            return content.read(member.file_size)

    def with_arrays(fields: Record) -> Any:
        if fields.keys() != {"$array", "dtype", "shape"}:
            return fields
        require(fields["dtype"] in DTYPES, "an array is not numeric")
        stored = np.frombuffer(take(f"arrays/{get(fields, '$array', int)}"), fields["dtype"])
        return stored.astype(stored.dtype.newbyteorder("=")).reshape(get_list(fields, "shape", int))

    header = json.loads(take("kdsl.json"))
    if get(header, "kind", str) != kind:
        raise KdslError(f"this is a kdsl {header['kind']!r:.40} file, not a {kind} file")
    if get_int(header, "format", low=1) > FORMAT:
        raise KdslError(
            f"the {kind} file has the newer format {header['format']}, and this kdsl reads up to "
            f"format {FORMAT}; upgrade kdsl"
        )
    record = Stored(get({"record": json.loads(take("record.json"), object_hook=with_arrays)}, "record", dict))
    record.format = header["format"]
    return record


def require(holds: Any, fault: str) -> None:
    """Refuse the file unless `holds`; `fault` says what is wrong with it."""
    if not holds:
        raise KdslError(f"the file is damaged or inconsistent: {fault}")


def get(record: Record, name: str, kind: type[Value]) -> Value:
    """A field of exactly this type: `str`, `bool`, `int`, `list`, or `dict` for a nested record."""
    require(isinstance(record, dict) and name in record, f"`{name}` is missing")
    require(type(record[name]) is kind, f"`{name}` is not of type {kind.__name__}")
    return record[name]


def get_optional(record: Record, name: str, kind: type[Value]) -> Value | None:
    return None if isinstance(record, dict) and record.get(name) is None else get(record, name, kind)


def get_choice(record: Record, name: str, choices: tuple[Value, ...]) -> Value:
    value: Any = get(record, name, str)
    require(value in choices, f"`{name}` is none of {', '.join(map(str, choices))}")
    return value


def get_int(record: Record, name: str, low: int = -sys.maxsize, high: int = sys.maxsize) -> int:
    """A whole number from `low` to `high`, both included."""
    value = get(record, name, int)
    require(low <= value <= high, f"`{name}` is out of range")
    return value


def get_float(
    record: Record, name: str, low: float = -sys.float_info.max, high: float = sys.float_info.max
) -> float:
    """A number from `low` to `high`, both included: never NaN, and finite unless a bound is not."""
    is_whole = isinstance(record, dict) and type(record.get(name)) is int
    value = float(get_int(record, name)) if is_whole else get(record, name, float)
    require(low <= value <= high, f"`{name}` is out of range")
    return value


def get_list(record: Record, name: str, kind: type[Value], length: int | None = None) -> list[Value]:
    values = get(record, name, list)
    require(all(type(value) is kind for value in values), f"`{name}` is not a list of {kind.__name__}")
    require(length in (None, len(values)), f"`{name}` has {len(values)} entries, not {length}")
    return values


def get_array(
    record: Record,
    name: str,
    dtype: DTypeLike,
    shape: tuple[int | None, ...],
    *,
    low: float = -math.inf,
    high: float = math.inf,
    finite: bool = True,
) -> np.ndarray:
    """An array of this dtype and shape (None: any length), with values from `low` to `high`."""
    array = get(record, name, np.ndarray)
    require(array.dtype == dtype, f"`{name}` holds {array.dtype}, not {np.dtype(dtype)}")
    fits = array.ndim == len(shape) and all(
        wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    )
    require(fits, f"`{name}` has shape {array.shape}, not {shape}")
    require(not finite or np.isfinite(array).all(), f"`{name}` holds a value that is not finite")
    require(not ((array < low) | (array > high)).any(), f"`{name}` holds a value out of range")
    return array
