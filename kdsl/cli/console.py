"""All text for the user: results on stdout, and the rest on stderr. None of it can steer a terminal."""

import io
import json
import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

# Control characters but tabs and newlines, other line breaks, and the marks that reorder a line.
_STEERING = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069"


def escaped(text: str) -> str:
    return ascii(text)[1:-1]


def inert(text: str, is_cell: bool = False) -> str:
    """A cell also stays on its line."""
    return re.sub(f"[{_STEERING}\n]" if is_cell else f"[{_STEERING}]", lambda found: escaped(found[0]), text)


def escape_what_streams_cannot_encode() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def say(*lines: str) -> None:
    print(inert("\n".join(lines)))


def tell(text: str) -> None:
    print(inert(text), file=sys.stderr, flush=True)


def print_json(record: Any) -> None:
    say(json.dumps(record, indent=1))


def table(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    rows = [[inert(cell, is_cell=True) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def shortened(text: str, width: int = 100) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


@contextmanager
def tell_warnings() -> Iterator[None]:
    told: set[str] = set()

    def show(message: Any, *details: Any, **more: Any) -> None:
        # What one library thinks of another's calls is not the user's business.
        if str(message) not in told and not isinstance(message, DeprecationWarning):
            told.add(str(message))
            tell(f"note: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield


def announce_compiling() -> AbstractContextManager[None]:
    announce = cache(lambda: tell("compiling machine code; it is cached, so later runs skip this"))
    return _listening("kdsl.compiler", lambda message: announce())


@contextmanager
def _listening(name: str, listen: Callable[[str], None]) -> Iterator[None]:
    def pass_on(record: logging.LogRecord) -> bool:
        listen(record.getMessage())
        return False

    log = logging.getLogger(name)
    log.setLevel(logging.INFO)
    log.addFilter(pass_on)
    try:
        yield
    finally:
        log.removeFilter(pass_on)


@contextmanager
def progress(title: str) -> Iterator[Callable[[Any], None]]:
    """One animated line on a terminal, and nothing in a pipe. A search calls back, and a long fit logs."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as display:
        task = display.add_task(title, total=None)

        def show(state: Any) -> None:
            display.update(task, description=f"{title}: {state}")

        with _listening("kdsl.progress", show):
            yield show
