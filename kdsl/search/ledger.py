"""Every score of a search, and the checkpoint file that holds them.

A search is a function of its seed and its scores. So a checkpoint keeps no population: a resumed search
starts over, takes the scores from here without computing them, and thereby retraces its steps.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kdsl.io.files import naming
from kdsl.io.records import get, get_array, get_list, read_record, require, write_record
from kdsl.language.errors import KdslError

KEY_BYTES = 16
RETYPED = (
    "the checkpoint's scores do not fit the columns as they are now read, with their dates, truth values "
    "and gaps; its search starts over"
)


class OtherRows(KdslError):
    """The checkpoint is from other data, or from another split of it."""


class Retyped(OtherRows):
    """Or from the same data, as format 1 read it."""


class Score(NamedTuple):
    """Lower is better. `detail` is any text that the method wants back, such as tuned constants."""

    loss: float
    tiebreak: float = 0.0
    detail: str = ""


DISCARDED = Score(math.inf, math.inf)  # before it reached the solver, so it counts as no evaluation
FAILED = Score(math.inf)  # in the solver


class Ledger:
    """`identity` names the data and each choice that the scores depend on."""

    def __init__(self, identity: dict[str, str], path: Path | None = None) -> None:
        self.identity, self.path = identity, path
        self.claimed: dict[bytes, Score] = {}
        self.fresh: dict[bytes, Score] = {}
        self.restored: dict[bytes, Score] = {}
        self.inherited: list[str] = []  # kernels, from a checkpoint whose scores are of no use any more
        self._distinct: dict[Score, Score] = {}

    def __contains__(self, key: bytes) -> bool:
        return key in self.claimed or key in self.fresh or key in self.restored

    def claim(self, key: bytes) -> Score:
        """Moves a computed or restored score among those that the search has used."""
        score = self.restored.get(key) or self.fresh[key]
        self.claimed[key] = score = self._distinct.setdefault(score, score)
        (self.restored if key in self.restored else self.fresh).pop(key)
        return score

    def save(self) -> None:
        if self.path is None or not (scores := self.restored | self.claimed | self.fresh):
            return
        table = {score: at for at, score in enumerate(dict.fromkeys(scores.values()))}
        record = {
            "identity": self.identity,
            "keys": np.frombuffer(b"".join(scores), np.uint8).reshape(-1, KEY_BYTES),
            "entries": np.fromiter(map(table.__getitem__, scores.values()), np.int64, len(scores)),
            "losses": np.array([score[:2] for score in table], np.float64).reshape(-1, 2),
            "inherited": self.inherited,
            "details": [score.detail for score in table],
        }
        write_record(self.path, "checkpoint", record)

    def restore(self, retyped: bool = False, inherit: Callable[[list[str]], list[str]] | None = None) -> None:
        """`retyped` says that format 1 read some of the columns as other types, or left them out.

        `inherit` is for a method whose genomes have changed since. It takes their details, best first.
        """
        if self.path is None or not self.path.exists():
            return
        record = read_record(self.path, "checkpoint")
        with naming(self.path):
            stored = get(record, "identity", dict)
        # Format 1 did not record the gaps, and wrote the start kernels in another way.
        unknown: tuple[str, ...] = ("gaps", "start kernels", "split") if record.format == 1 else ()
        is_outdated = record.format == 1 and inherit and str(stored.get("settings")).startswith("Auto(")
        unknown += ("settings",) * bool(is_outdated)
        for name, value in self.identity.items():
            if name == "data" and record.format == 1 and retyped and stored.get(name) != value:
                raise Retyped(RETYPED)
            if stored.get(name) != value and name not in unknown:
                was = (
                    ", or another split of it" * (name == "data")
                    if name in ("data", "gaps")
                    else f" ({stored.get(name)!s:.200})"
                )
                raise (
                    OtherRows if name == "data" and (record.format == 1 or "split" in stored) else KdslError
                )(f"{self.path} is from a search with other {name}{was}; it cannot be resumed")
        with naming(self.path):
            details = get_list(record, "details", str)
            losses = get_array(record, "losses", np.float64, (len(details), 2), finite=False)
            require(not np.isnan(losses).any(), "a score is not a number")
            keys = get_array(record, "keys", np.uint8, (None, KEY_BYTES))
            entries = get_array(record, "entries", np.int64, (len(keys),), low=0, high=len(details) - 1)
            if record.format > 1:
                self.inherited = get_list(record, "inherited", str)
        if inherit and is_outdated:
            self.inherited = inherit([details[at] for at in np.argsort(losses[:, 0], kind="stable")])
            return
        table = [
            Score(loss, tiebreak, detail)
            for (loss, tiebreak), detail in zip(losses.tolist(), details, strict=True)
        ]
        self.restored = {key.tobytes(): table[entry] for key, entry in zip(keys, entries, strict=True)}
