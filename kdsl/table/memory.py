"""Large arrays are refused when they cannot fit."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from kdsl.language.errors import KdslError

ALWAYS_FITS = 2**26
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller's name, which is empty in version 2: the limit, the use, and the prefix of the totals.
ACCOUNTS = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def require_memory(n_bytes: float, what: str) -> None:
    if n_bytes > ALWAYS_FITS and n_bytes > (free := free_memory()):
        raise KdslError(
            f"{what} needs {n_bytes / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB is free"
        )


def free_memory() -> int:
    """On the host, and within the limits of a container or a batch job."""
    return min([psutil.virtual_memory().available, *_room_in_control_groups()])


def _room_in_control_groups() -> Iterator[int]:
    """Each group above the process counts. A container may see its own as the root."""
    with suppress(OSError, ValueError):
        for line in OWN_GROUPS.read_text(encoding="utf-8").splitlines():
            _, controller, name = line.split(":", 2)
            if controller in ACCOUNTS:
                own = Path(name.lstrip("/"))
                for group in (own, *own.parents):
                    with suppress(OSError, ValueError):  # An absent limit reads `max`.
                        yield _room(GROUPS / controller / group, *ACCOUNTS[controller])


def _room(group: Path, limit: str, use: str, prefix: str) -> int:
    """Cached files count as use, but give way."""
    room = int((group / limit).read_bytes()) - int((group / use).read_bytes())
    with suppress(OSError):
        counts = dict(map(str.split, (group / "memory.stat").read_text(encoding="utf-8").splitlines()))
        room += sum(int(counts.get(f"{prefix}{state}_file", 0)) for state in ("active", "inactive"))
    return max(0, room)
