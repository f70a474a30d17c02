"""A cluster's workers, which must run this very kdsl: other code would give other scores."""

from collections.abc import Callable
from typing import Any

from kdsl.language.errors import KdslError


class Workers:
    def __init__(self, client: Any) -> None:
        self.client, self.version, self.checked = client, _version_reader()(), set[str]()

    def threads(self) -> int:
        """Of all that are there now. Each is checked when it is first seen."""
        present = self.client.nthreads()
        if new := present.keys() - self.checked:
            versions = self.client.run(_version_reader(), workers=[*new], on_error="ignore")
            for worker, version in versions.items():
                if version != self.version:
                    raise KdslError(
                        f"the worker at {worker} has {version}, and this machine has {self.version}; "
                        "install the same kdsl on both, and restart the worker"
                    )
                self.checked.add(worker)
        return sum(present.values())


def _version_reader() -> Callable[[], str]:
    """A nested function travels by value, and so runs on a worker with any kdsl or none."""

    def version() -> str:
        from hashlib import blake2b
        from importlib import metadata, resources, util

        if not util.find_spec("kdsl"):
            return "no kdsl"
        digest, waiting = blake2b(digest_size=4), [resources.files("kdsl")]
        while waiting:
            if (item := waiting.pop()).is_dir():
                waiting += sorted(item.iterdir(), key=lambda each: each.name)
            elif item.name.endswith((".py", ".kernel")):
                digest.update(item.read_bytes().replace(b"\r", b""))
        number = next((found.version for found in metadata.distributions(name="kdsl")), "unnumbered")
        return f"kdsl {number} (source {digest.hexdigest()})"

    return version
