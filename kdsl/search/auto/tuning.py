"""One tuner for any program: quasi-Newton steps on a likelihood's evidence, over all its `param`s at once.

A `param`'s range is also its prior, a normal distribution whose deviation is a tenth of the range, on a log
scale if the range is positive. The curvature comes from the same reverse pass as the gradient. It scales the
steps, and counts how many constants the labels really determined, for which a program is charged.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdsl.compiler.adjoint import Differentiable
from kdsl.compiler.diagnosis import NotFinite
from kdsl.compiler.params import discrete_params
from kdsl.compiler.workspace import Workspace
from kdsl.language.program import Program
from kdsl.language.terms import Term, with_values
from kdsl.search.auto.blocks import Joint
from kdsl.svm.learners import Likelihood, Targets

DEVIATIONS_IN_RANGE = 10
FREE_DEVIATION = 2.5  # of a `param` without a range, around its present value
STEPS = 18
ENOUGH = 0.25  # the gain in log evidence, for each block of rows, below which a step is not worth taking
LONGEST_STEP = 2.0
PROBED_BLOCKS = 4


class Tuned(NamedTuple):
    program: Program
    evidence: Joint
    cost: float  # minus the log evidence, with the constants integrated out
    determined: float  # the effective number of constants


class Coordinates:
    """Each tunable value as a position: its logarithm, or itself where it may be 0 or negative."""

    def __init__(self, program: Program, fixed: frozenset[str]) -> None:
        ranges = program.ranges
        free = {
            n: v for n, v in program.values.items() if n not in fixed and len({*ranges.get(n, (0, 1))}) > 1
        }
        self.names, values = list(free), np.array(list(free.values()))
        low, high = np.array([ranges.get(name, (np.nan, np.nan)) for name in free]).reshape(-1, 2).T
        self.is_log = (values > 0) & ~(low <= 0)
        self.start, low, high = (np.log(v, out=v.copy(), where=self.is_log) for v in (values, low, high))
        unranged, reach = np.isnan(low), np.where(self.is_log, FREE_DEVIATION, np.maximum(abs(values), 1))
        self.centre = np.where(unranged, self.start, low / 2 + high / 2)
        self.deviation = np.where(unranged, reach, (high - low) / DEVIATIONS_IN_RANGE)
        self.low, self.high = (
            self.centre + side * self.deviation * DEVIATIONS_IN_RANGE / 2 for side in (-1, 1)
        )

    def values(self, position: np.ndarray) -> dict[str, float]:
        return dict(
            zip(self.names, np.exp(position, out=position.copy(), where=self.is_log).tolist(), strict=True)
        )


class Point(NamedTuple):
    position: np.ndarray
    evidence: Joint
    cost: float  # with the prior's


def tune(
    program: Program,
    term: Term,
    workspaces: Sequence[Workspace],
    learner: Likelihood,
    targets: Sequence[Targets],
    steps: int = STEPS,
) -> Tuned:
    """`term` is the program's, with its maps fitted. Each block of rows has a workspace and targets."""
    fixed = discrete_params(term)
    space = Coordinates(program, fixed)
    others = {name: value for name, value in program.values.items() if name not in space.names}
    term, precision = with_values(term, others) if others else term, space.deviation**-2
    kernels = [Differentiable(term, workspace) for workspace in workspaces]

    def point(position: np.ndarray, near: Joint | None) -> Point:
        values = space.values(position)
        blocks = zip(kernels, targets, near.parts if near else [None] * len(kernels), strict=True)
        evidence = Joint([learner.evidence(kernel.gram(values), own, last) for kernel, own, last in blocks])
        return Point(position, evidence, evidence.value + precision @ (position - space.centre) ** 2 / 2)

    def derivatives(at: Point, with_curvature: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, and the curvature as the first few blocks show it."""
        gradient, squares, units = np.zeros(len(precision)), [], np.exp(at.position * space.is_log)
        for number, (kernel, part) in enumerate(zip(kernels, at.evidence.parts, strict=True)):
            is_probed = with_curvature and number % -(-len(kernels) // PROBED_BLOCKS) == 0
            found = np.nan_to_num(
                kernel.gradients([part.slope(), *(part.random_slopes() if is_probed else ())])
            )
            gradient += found[0] * units
            squares += list((found[1:] * units) ** 2)
        curvature = np.sum(squares, axis=0) * len(kernels) / max(1, len(squares))
        return gradient + precision * (at.position - space.centre), curvature

    best = point(space.start, None)
    gradient, information = derivatives(best, with_curvature=True)
    inverse, radius, is_current = np.diag(1 / (precision + information)), 1.0, True
    for _ in range(steps):
        step = -inverse @ gradient
        step *= min(1, radius / (abs(step) / np.minimum(space.deviation, 1)).max(initial=1e-9))
        step = np.clip(best.position + step, space.low, space.high) - best.position
        if not -gradient @ step / 2 > ENOUGH * len(kernels):
            break
        try:
            trial = point(best.position + step, best.evidence)
        except (np.linalg.LinAlgError, NotFinite):
            radius, is_current = radius / 4, False
            continue
        new_gradient = derivatives(trial)[0]
        inverse = _updated(inverse, step, new_gradient - gradient)
        if is_current := trial.cost < best.cost:
            best, gradient, radius = trial, new_gradient, min(LONGEST_STEP, 2 * radius)
        else:
            radius = (abs(step) / np.minimum(space.deviation, 1)).max() / 2
    if best.position is not space.start:
        if not is_current:
            for kernel in kernels:
                kernel.gram(space.values(best.position))
        information = derivatives(best, with_curvature=True)[1]
    ratios = information / precision
    values = {
        name: inside(value, program.ranges.get(name)) for name, value in space.values(best.position).items()
    }
    cost, determined = best.cost + np.log1p(ratios).sum() / 2, (ratios / (1 + ratios)).sum()
    return Tuned(program.with_values(values), best.evidence, float(cost), float(determined))


def _updated(inverse: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """BFGS's estimate of the inverse curvature."""
    bend, moved = step @ change, inverse @ change
    if not bend > 1e-10:
        return 2 * inverse  # The ground is flatter than it seemed.
    mixed = np.outer(moved, step)
    return inverse + ((bend + change @ moved) / bend * np.outer(step, step) - mixed - mixed.T) / bend


def inside(value: float, bounds: tuple[float, float] | None) -> float:
    return min(max(value, bounds[0]), bounds[1]) if bounds else value
