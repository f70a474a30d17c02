"""A data file, or standard input, as UTF-8 bytes."""

import bz2
import gzip
import lzma
import os
import sys
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO

from kdsl.io.files import PathLike, naming, os_errors
from kdsl.language.errors import KdslError
from kdsl.table.spelling import shown

MAX_BYTES = 4 << 30
LARGE = 4 << 20  # a smaller table is read sooner than pyarrow is loaded
MAX_EXPANSION = 200
ALWAYS_UNPACKED = 64 << 20
UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}


def source_name(path: PathLike) -> str:
    return "standard input" if path == "-" else os.fspath(path)


class FileBytes:
    """A large file, from which slices are read as they are needed."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.file, self.size, self.lock = file, size, Lock()

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, part: slice) -> bytes:
        start, end, _ = part.indices(self.size)
        with self.lock:
            self.file.seek(start)
            return self.file.read(end - start)


Bytes = bytes | FileBytes


@contextmanager
def opened(path: PathLike) -> Iterator[Bytes]:
    """Errors from the block name the file."""
    with os_errors("read", source_name(path)), naming(source_name(path)):
        if path == "-":
            yield _read_at_most(sys.stdin.buffer, MAX_BYTES)
            return
        with Path(path).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            yield FileBytes(file, size) if LARGE < size <= MAX_BYTES else _read_at_most(file, MAX_BYTES, size)


def unpacked(content: bytes) -> bytes:
    for magic, unpacker in UNPACKERS.items():
        if content.startswith(magic):
            try:
                return _read_at_most(unpacker(BytesIO(content)), _unpacked_limit(len(content)))
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise KdslError("the compressed file is cut short or damaged") from error
    return content


def require_unpacked_size(size: int, packed: int) -> None:
    if size > _unpacked_limit(packed):
        raise _over(_unpacked_limit(packed))


def is_utf8(content: bytes) -> bool:
    """And so text, with no NUL."""
    try:
        return b"\0" not in content and (content.isascii() or bool(content.decode()))
    except UnicodeError:
        return False


def as_utf8(content: bytes, encoding: str | None = None, earlier: str | None = None) -> bytes:
    """With no byte-order mark. `earlier` is training's encoding, for a file that is not UTF-8."""
    if encoding:
        content = _recoded(content, encoding)
    elif not is_utf8(content):
        from bs4 import UnicodeDammit

        # UTF-16 without a mark is valid UTF-8, but for its NULs; and nearly any bytes are valid UTF-16.
        is_wide = bool(earlier) and b"\0" in _recoded(b"a", "ascii", earlier or "")
        guesses = [earlier] * (bool(earlier) and is_wide == (b"\0" in content))
        decoded = UnicodeDammit(
            content, user_encodings=[*filter(None, guesses), "utf-8", "windows-1252", "latin-1"]
        )
        content = (decoded.unicode_markup or "").encode(errors="replace")
    if b"\0" in content:
        raise KdslError(
            "the file holds NUL bytes, so it is binary or UTF-16 without a byte-order mark; save it as CSV "
            "in UTF-8 or as xlsx, or give --encoding"
        )
    return content.removeprefix(BOM_UTF8)


def _recoded(content: bytes, encoding: str, target: str = "utf-8") -> bytes:
    try:
        return content.decode(encoding).encode(target)
    except UnicodeDecodeError as error:
        line = 1 + content.count(b"\n", 0, error.start)
        raise KdslError(f"line {line} is not valid {shown(encoding)}; give another --encoding") from None
    except (LookupError, ValueError):
        raise KdslError(
            f"{shown(encoding)} is not a text encoding, such as `cp1251` or `shift_jis`"
        ) from None


def _unpacked_limit(packed: int) -> int:
    return min(MAX_BYTES, max(ALWAYS_UNPACKED, MAX_EXPANSION * packed))


def _over(limit: int) -> KdslError:
    return KdslError(f"the data is over the limit of {limit >> 20:,} MiB for this file")


def _read_at_most(file: Any, limit: int, expected: int = 0) -> bytes:
    parts, size = [], 0
    while max(size, expected) <= limit:
        parts.append(file.read(max(expected - size, 1 << 20)))
        if not parts[-1]:
            return b"".join(parts[:-1])
        size += len(parts[-1])
    raise _over(limit)
