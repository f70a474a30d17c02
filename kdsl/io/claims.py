"""One writer for an output at a time. The system frees a claim when its process ends, however it ends."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from locket import LockError, lock_file

from kdsl.io.files import ensure_writable, is_stream, os_errors
from kdsl.language.errors import KdslError


class Claimed(KdslError):
    """Another process is at work on the same output."""


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Makes the folders that the file needs, and removes them again if they stay empty."""
    ensure_writable(path)
    with ExitStack() as stack:
        if not is_stream(path):
            _lock(path, stack)
        yield


def _lock(path: Path, stack: ExitStack) -> None:
    target = Path(os.path.realpath(path))
    for folder in reversed(target.parents):
        if not folder.exists():
            with os_errors("write", path):
                folder.mkdir(exist_ok=True)
            stack.callback(_remove, folder)
    lock = target.with_name(f".{target.name}.lock")
    try:
        with suppress(OSError):  # Some file systems have no locks.
            stack.enter_context(lock_file(str(lock), timeout=0))
    except LockError:
        raise Claimed(f"another kdsl is writing {path}; wait for it, or choose another -o") from None
    stack.callback(_remove, lock)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.rmdir() if path.is_dir() else path.unlink()
