"""What a model remembers of how it was made."""

from typing import Any, NamedTuple

from kdsl.language.program import Program

MACHINES = ("SVC", "SVR", "kernel ridge")


class FrontEntry(NamedTuple):
    size: int
    loss: float
    kernel: Program


class Member(NamedTuple):
    """One voter of a boosted model, with its confidence in each class that it may predict."""

    kernel: Any  # a program; compiled in `members_`
    confidences: tuple[float, ...]


class Start(NamedTuple):
    """A kernel that the search was given, its loss once tuned, and what became of it."""

    formula: str
    loss: float | None
    fate: str


class Training(NamedTuple):
    machine: str  # one of `MACHINES`
    C: float
    epsilon: float | None  # SVR's tube, in the target's units
    metric: str
    rows: int = 0
    landmarks: int | None = None
    class_weight: str = ""  # as the user gave it
    weighs_rows: bool = False
    positive: int = 1  # of two classes, the one whose F1 counts
    loss: str = ""  # of a classifier that is not a plain SVM: "squared_hinge" or "logistic"
    loss_C: float | None = None  # its own C; `C` is then the one for a plain SVM
    copies: int = 0  # of rows, which were left out


class Findings(NamedTuple):
    """Of the search that found the kernel; all empty for a kernel that was given."""

    method: str = ""
    seed: int = 0
    evaluations: int = 0
    discarded: int = 0
    front: tuple[FrontEntry, ...] = ()
    sentences: tuple[str, ...] = ()
    importances: tuple[float, ...] = ()
    loss_name: str = ""
    starts: tuple[Start, ...] = ()
