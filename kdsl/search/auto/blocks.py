"""Many rows at a cost linear in their number: in blocks, whose evidences add up as if they were independent.

Rows that a kernel finds alike share a block, since they say most about each other.
"""

import numpy as np

from kdsl.compiler.engine import Engine, Rows
from kdsl.splits.folds import Folds
from kdsl.svm.learners import Evidence

PIVOTS = 32


def alike_in_blocks(engine: Engine, rows: Rows, size: int) -> list[np.ndarray]:
    """Cut again and again across the kernel's leading component. The rows are in random order."""

    def cut(members: np.ndarray, count: int) -> list[np.ndarray]:
        if count == 1:
            return [members]
        features = engine.gram(rows[members], rows[members[:PIVOTS]])
        features -= features.mean(axis=1, keepdims=True)
        features -= features.mean(axis=0)
        order = np.argsort(features @ np.linalg.eigh(features.T @ features)[1][:, -1], kind="stable")
        first, second = np.split(members[order], [len(members) * (count // 2) // count])
        return cut(np.sort(first), count // 2) + cut(np.sort(second), count - count // 2)

    return cut(np.arange(len(rows)), max(1, round(len(rows) / size)))


def mixed_in_blocks(classes: np.ndarray, size: int) -> list[np.ndarray]:
    """Each block has its share of each class."""
    order, count = np.argsort(classes, kind="stable"), max(1, round(len(classes) / size))
    return [np.sort(order[first::count]) for first in range(count)]


class Joint:
    """The evidence of consecutive blocks, which have one scale between them."""

    def __init__(self, parts: list[Evidence]) -> None:
        sizes, scales = np.array([(len(part.working) - 1, part.scale) for part in parts]).T
        self.parts, self.strength = parts, parts[0].strength
        self.scale = float(np.average(scales, weights=sizes)) if parts[1:] else parts[0].scale
        pooling = self.strength * sizes @ np.log(self.scale / scales) / 2
        self.value, self.cuts = (
            float(sum(part.value for part in parts) + pooling),
            (sizes + 1).cumsum()[:-1].astype(int),
        )
        for part in parts:
            part.scale = self.scale

    @property
    def coefficients(self) -> np.ndarray:
        return np.concatenate([part.coefficients for part in self.parts])

    @property
    def working(self) -> np.ndarray:
        return np.concatenate([part.working for part in self.parts])

    def held_out(self, folds: Folds | None) -> np.ndarray:
        if folds is None:
            return np.concatenate([part.held_out(None) for part in self.parts])
        own = (np.unique(numbers, return_inverse=True)[1] for numbers in np.split(folds.numbers, self.cuts))
        return np.concatenate(
            [
                part.held_out(Folds(numbers, folds.is_forward))
                for part, numbers in zip(self.parts, own, strict=True)
            ]
        )
