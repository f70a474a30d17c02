"""Output files that are whole or absent, and errors that name their file."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO
from uuid import uuid4

from kdsl.language.errors import KdslError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` when the block ends. On any failure the earlier file stays."""
    with os_errors("write", path):
        if is_stream(Path(path)):
            with Path(path).open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".kdsl-{uuid4().hex}.tmp")
        try:
            with draft.open("xb") as file:
                with suppress(OSError):
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def ensure_writable(path: PathLike) -> None:
    """Fail now if `atomic_write(path)` is bound to fail later. Leaves nothing behind."""
    with os_errors("write", path):
        if is_stream(Path(path)):
            return
        target = Path(os.path.realpath(path))
        if target.is_dir():
            raise KdslError(f"cannot write {path}: it is a folder; give a file name")
        if target.exists() and not os.access(target, os.W_OK):
            raise KdslError(f"cannot write {path}: the file is read-only")
        folder = next(parent for parent in target.parents if parent.exists())
        if not folder.is_dir():
            raise KdslError(f"cannot write {path}: {folder} is a file, not a folder")
        TemporaryFile(dir=folder).close()


@contextmanager
def os_errors(action: str, path: PathLike) -> Iterator[None]:
    """Report the system's refusals as "cannot `action` `path`: why"."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise KdslError(f"cannot {action} {path}: {error.strerror or error}") from error


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name before the message of any `KdslError` from the block."""
    try:
        yield
    except KdslError as error:
        raise KdslError(f"{path}: {error}") from error.__cause__


def is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()
