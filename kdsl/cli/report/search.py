"""Pictures of how the search went."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kdsl.cli.report.axes import Axis
from kdsl.cli.report.plots import COLOURS, Mark, Plot
from kdsl.model.findings import FrontEntry

MOST_NAMED = 6


def progress(history: Sequence[Any], loss_name: str) -> Plot:
    """The best so far of each stage, since stages score on different rows."""
    stages: dict[str, list[tuple[int, float]]] = {}
    for generation in history:
        if np.isfinite(generation.best_loss):
            stage = generation.stage.removeprefix("auto ")
            stages.setdefault(stage, []).append((generation.evaluations, generation.best_loss))
    marks = []
    for number, (stage, points) in enumerate(stages.items()):
        counts, losses = np.array(points).T
        label = stage * (1 < len(stages) <= MOST_NAMED)
        marks += _steps(counts, np.minimum.accumulate(losses), number % COLOURS, label)
    caption = f"The lowest loss so far ({loss_name})."
    if len(stages) > 1:
        caption += " Each stage has its own rows, so losses compare only along one line."
    return _plot("Progress", caption, "kernels tried", marks)


def front(entries: Sequence[FrontEntry]) -> Plot:
    marks = _steps(
        np.array([each.size for each in entries]), np.array([each.loss for each in entries]), 0, ""
    )
    return _plot("Size against loss", "The best kernel that was found at each size.", "size", marks)


def _steps(x: np.ndarray, y: np.ndarray, colour: int, label: str) -> list[Mark]:
    falls = np.diff(y, prepend=np.inf) < 0
    line = Mark("line", np.repeat(x, 2)[1:], np.repeat(y, 2)[:-1], colour, label)
    return [line, Mark("points", x[falls], y[falls], colour)]


def _plot(title: str, caption: str, across: str, marks: list[Mark]) -> Plot:
    x, y = [mark.x for mark in marks], [mark.y for mark in marks]
    return Plot(title, caption, Axis.over(x, "whole", across), Axis.over(y, title="loss"), marks)
