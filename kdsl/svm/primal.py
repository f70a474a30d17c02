"""A learner's loss over many rows and its gradient, from one pass of the kernel."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from kdsl.compiler.engine import Engine, Rows
from kdsl.compiler.jit import jit
from kdsl.compiler.memory import aligned
from kdsl.compiler.threads import parallel_map
from kdsl.language.program import Program
from kdsl.svm.problem import Problem

BLOCK_VALUES, BLOCKS_IN_A_TASK = 2**18, 16
USUAL_WIDTHS = 4
NEAR_MARGIN = 1.25  # A row beyond it is not expected to come inside the margin.

# From labels to targets and costs. A row of cost 0 takes no part.
Teaching = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Loss(NamedTuple):
    """But for the logistic one: a square up to the slope `steepest`, and from there a line."""

    is_logistic: bool
    is_one_sided: bool
    steepest: float
    epsilon: float
    width: float  # of the square part of a line's corner, over which the slope rises by 1

    @property
    def usual(self) -> float:
        """A bound on its mean but for outliers, which a tube's corners follow and its lines do not."""
        is_tube = self.steepest < np.inf and not (self.is_one_sided or self.is_logistic)
        return USUAL_WIDTHS * self.width if is_tube else np.inf

    @classmethod
    def of(cls, problem: Problem, rounding: float) -> Self:
        width = {"square": 1.0, "squared_hinge": 0.5}.get(problem.loss)
        is_logistic, is_one_sided = problem.loss == "logistic", problem.loss.endswith("hinge")
        return cls(is_logistic, is_one_sided, np.inf if width else 1.0, problem.epsilon, width or rounding)


class Function(NamedTuple):
    landmarks: Rows
    coefficients: np.ndarray
    intercept: float


class Summed(Protocol):
    """Training rows, in this process or in others."""

    @property
    def cost(self) -> float:
        """Of all rows together."""

    def __len__(self) -> int: ...

    def sweep(self, function: Function, loss: Loss) -> np.ndarray:
        """The loss's descent by each coefficient and by the intercept, and then the loss."""

    def narrowed(self, function: Function) -> Self:
        """With sweeps over only the rows near the margin: of this function, and of any earlier one."""


class Whole(Protocol):
    """All training rows, where a fit is given only a sample of them."""

    def __len__(self) -> int: ...

    def summed(self, program: Program, teaching: Teaching) -> Summed: ...


@dataclass(frozen=True, eq=False)
class Share:
    """The rows at `places`, with a target and a cost each."""

    engine: Engine
    rows: Rows
    places: np.ndarray
    targets: np.ndarray
    costs: np.ndarray
    near: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Share":
        return Share(self.engine, self.rows, self.places[chosen], self.targets[chosen], self.costs[chosen])

    @property
    def cost(self) -> float:
        return float(self.costs.sum())

    def outputs(self, function: Function) -> np.ndarray:
        step = BLOCK_VALUES // 4
        blocks = (self.rows[self.places[start : start + step]] for start in range(0, len(self), step))
        parts = [self.engine.matvec(rows, function.landmarks, function.coefficients) for rows in blocks]
        return np.concatenate([np.empty(0), *parts]) + function.intercept

    def narrowed(self, function: Function) -> Self:
        near = self.targets * self.outputs(function) < NEAR_MARGIN
        return replace(self, near=near if self.near is None else near | self.near)

    def sweep(self, function: Function, loss: Loss) -> np.ndarray:
        some, (landmarks, coefficients, intercept) = self if self.near is None else self[self.near], function
        step = max(1, BLOCK_VALUES // len(landmarks) // 16) * 16

        def task(first: int) -> np.ndarray:
            gram, sums = aligned((1, step, len(landmarks)), coefficients.dtype), np.zeros(len(landmarks) + 2)
            for start in range(first, min(first + BLOCKS_IN_A_TASK * step, len(some)), step):
                block = some[start : start + step]
                rows = self.rows[block.places]
                if self.engine.fill(gram[:, : len(rows)], rows, landmarks):
                    self.engine.gram(rows, landmarks)  # names the cause
                _add(gram[0], coefficients, intercept, loss, block.targets, block.costs, sums)
            return sums

        return sum(
            parallel_map(task, range(0, len(some), BLOCKS_IN_A_TASK * step)), np.zeros(len(landmarks) + 2)
        )

    def pulls_and_curvatures(self, outputs: np.ndarray, loss: Loss) -> np.ndarray:
        return np.asarray(_each(outputs, loss, self.targets) * self.costs)


@jit(allocates=False, forceinline=True, inner=True)
def _at(loss: Loss, output: float, target: float) -> tuple[float, float, float]:
    """The loss, its descent and its curvature."""
    if loss.is_logistic:
        margin = target * output
        odds = math.exp(-abs(margin))
        doubt = (odds if margin > 0 else 1.0) / (1 + odds)
        return math.log1p(odds) + max(-margin, 0.0), target * doubt, odds / (1 + odds) ** 2
    error = target - output
    excess = error * target if loss.is_one_sided else abs(error) - loss.epsilon
    if excess < 0:
        return 0.0, 0.0, 0.0
    slope = min(excess / loss.width, loss.steepest)
    return (
        slope * (excess - slope * loss.width / 2),
        math.copysign(slope, error),
        (slope < loss.steepest) / loss.width,
    )


@jit
def _each(outputs: np.ndarray, loss: Loss, targets: np.ndarray) -> np.ndarray:
    found = np.empty((2, len(outputs)))
    for t in range(len(outputs)):
        _, found[0, t], found[1, t] = _at(loss, outputs[t], targets[t])
    return found


@jit(allocates=False, fastmath={"reassoc", "contract"})
def _add(
    gram: np.ndarray, coefficients: np.ndarray, intercept: float, loss: Loss,
    targets: np.ndarray, costs: np.ndarray, sums: np.ndarray,
) -> None:  # fmt: skip
    count = len(coefficients)
    for t in range(len(targets)):
        row, output = gram[t], intercept
        for j in range(count):
            output += row[j] * coefficients[j]
        value, pull, _ = _at(loss, output, targets[t])
        pull *= costs[t]
        for j in range(count if pull else 0):
            sums[j] += pull * row[j]
        sums[count] += pull
        sums[count + 1] += costs[t] * value
