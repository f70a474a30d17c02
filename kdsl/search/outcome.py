"""What a method has found so far."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from kdsl.language.program import Program
from kdsl.model.findings import FrontEntry as FrontEntry
from kdsl.model.findings import Member as Member
from kdsl.model.findings import Start
from kdsl.search.loop import Search
from kdsl.search.problem import Problem

EPSILON = 0.05  # SVR's tube, in deviations of the target


@dataclass(frozen=True)
class Outcome:
    """Programs apply to the problem's table. `C` and `epsilon` suit its standardised targets."""

    program: Program
    C: float = 1.0
    epsilon: float | None = EPSILON  # for regression; None asks for kernel ridge
    front: tuple[FrontEntry, ...] = ()
    members: tuple[Member, ...] = ()
    sentences: tuple[str, ...] = ()  # the kernel in words, a term each
    shares: Mapping[int, float] = field(default_factory=dict)  # of the columns that matter, if it knows them
    loss_name: str = "cross-validated error"  # what the losses of the front and the history measure
    starts: tuple[Start, ...] = ()
    learner: str = ""  # with a C of its own; by default the hinge, or the regression that `epsilon` asks for
    learner_C: float | None = None
    power: float = 1.0  # of the target
    moves_threshold: bool = False  # whether calibration may change which class is predicted


class Method(Protocol):
    """A frozen dataclass, whose fields are the settings that users can change."""

    def run(self, search: Search, problem: Problem) -> Iterator[Outcome]:
        """The best so far, again and again. The last stands, also when the user interrupts."""


def pareto_front(entries: Iterable[FrontEntry]) -> tuple[FrontEntry, ...]:
    """Those that beat every smaller one, smallest first."""
    front: list[FrontEntry] = []
    for entry in sorted(entries, key=lambda entry: entry[:2]):
        if not front or entry.loss < front[-1].loss:
            front.append(entry)
    return tuple(front)
