"""Machine code on disk, which processes and machines can share.

numba's own cache keeps an index that two processes can tear, trusts damaged entries, misses changes in
the modules that a function imports, and fails where nothing is writable. Here each entry is one
checksummed file, written atomically, and any trouble with it only costs a compilation.
"""

import logging
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import uuid4

import llvmlite
import numba
import numpy as np
from platformdirs import user_cache_path

log = logging.getLogger("kdsl.compiler")

MOST_BYTES = 2**28
VERSIONS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
IMPORT = re.compile(r"^from (kdsl[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
OWN_FILE = re.compile(r".+-[0-9a-f]{32}\.(bin|[0-9a-f]{32})")  # an entry, or a draft of one


def cache_folder() -> Path:
    return Path(os.environ.get("KDSL_CACHE_DIR") or user_cache_path("kdsl"))


class CodeCache:
    """The entries of one function. What shapes its code and is not in its source must be in its name."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name, self.full_name = function.__name__, f"{function.__module__}.{function.__qualname__}"
        # Read now, since an upgrade may replace the files before the first call.
        self.sources = _source_digest(function.__module__)

    def read(self, variant: str) -> bytes | None:
        path = self._path(variant)
        with suppress(OSError):
            stored = path.read_bytes()
            if stored[:32] == sha256(stored[32:]).digest():
                with suppress(OSError):
                    os.utime(path)
                return stored[32:]
        log.info("compiling %s", self.name)
        return None

    def write(self, variant: str, code: bytes) -> None:
        if not self.sources:
            return
        path = self._path(variant)
        draft = path.with_suffix(f".{uuid4().hex}")
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                draft.write_bytes(sha256(code).digest() + code)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            _trim(path.parent)

    def _path(self, variant: str) -> Path:
        key = repr((self.full_name, self.sources, VERSIONS, variant))
        return cache_folder() / f"{self.name}-{sha256(key.encode()).hexdigest()[:32]}.bin"


def _trim(folder: Path) -> None:
    """Deletes what has gone unused longest, down to the limit. Other processes may be doing the same."""
    files = []
    for path in folder.iterdir():
        if OWN_FILE.fullmatch(path.name):
            with suppress(OSError):
                files.append(((facts := path.stat()).st_mtime, facts.st_size, path))
    room = MOST_BYTES
    for _, size, path in sorted(files, reverse=True):
        room -= size
        if room < 0:
            with suppress(OSError):
                path.unlink()


@cache
def _source_digest(module: str) -> str | None:
    """Covers a module and all of kdsl that it imports, since their code and constants are compiled in."""
    sources, waiting = {}, [module]
    while waiting:
        name = waiting.pop()
        if name not in sources and name in sys.modules:
            if (source := _source(name)) is None:
                return None
            sources[name] = source
            for home, names in IMPORT.findall(source):
                waiting += [home, *(f"{home}.{part}" for part in re.findall(r"\w+", names))]
    return sha256("".join(sources[name] for name in sorted(sources)).encode()).hexdigest()


@cache
def _source(module: str) -> str | None:
    """From the module's loader, which can also read a zip. A frozen application has none."""
    loader: Any = sys.modules[module].__loader__
    try:
        return loader.get_source(module)
    except (AttributeError, ImportError):
        return None
