"""Thousands of possible new terms, each judged without a fit.

A term that is a few basis functions has a closed form for the evidence that it would add to a fitted model.
A product of two terms has the products of their basis functions.
"""

import math
from collections.abc import Mapping
from itertools import product
from random import Random
from typing import NamedTuple

import numpy as np

from kdsl.language.syntax import Expression, operation
from kdsl.search.auto.blocks import Joint

OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
AMPLITUDES = 4.0 ** np.arange(-2, 5)[:, None, None]
CYCLES = np.arange(1.5, 12, 0.25)  # over a column's range
BEAM = 4  # of the best factors, which get every partner, and the best pairs, which get a third column
WORK = 1e9  # basis functions times rows squared, for one batch

Cells = Mapping[Expression, np.ndarray]


class Factor(NamedTuple):
    shape: str  # "smooth", "line", "wave", "above" or "below"
    feature: Expression
    constant: float = 0.0  # a wave's period, or a threshold


Proposal = tuple[Factor, ...]


class Judge:
    def __init__(self, columns: Cells, fit: Joint, rng: Random) -> None:
        self.columns, self.cells, self.fit, self.rng = list(columns), dict(columns), fit, rng
        limit = 3 * fit.coefficients.std()  # So that no term is proposed for a few outliers.
        self.precisions = [part.precision.astype(np.float32) for part in fit.parts]
        self.coefficients = np.clip(fit.coefficients, -limit, limit).astype(np.float32)
        self.gains: dict[Proposal, float] = {}
        self._bases: dict[tuple[Factor, bool], np.ndarray] = {}

    def formulas(self) -> None:
        """Smooth effects of one column, and of the sums, differences, products and ratios of two or three."""
        self._judge([(Factor("smooth", column),) for column in self.columns])
        pairs = self._judge([(Factor("smooth", pair),) for pair in self._joined(self.columns)])
        self._judge(
            [(Factor("smooth", triple),) for triple in self._joined([f.feature for (f,) in pairs[:BEAM]])]
        )

    def products(self) -> None:
        """Waves and smooth effects, alone and times a line, a step or another smooth effect."""
        rng, columns = self.rng, self.columns
        smooth = [Factor("smooth", feature) for feature in (*columns, *self._joined(columns))]
        waves = [
            Factor("wave", c, float(np.ptp(self.cells[c]) / cycles))
            for c in columns
            for cycles in CYCLES[len(np.unique(self.cells[c])) > 4 * CYCLES]
        ]
        edges = {column: float(np.quantile(self.cells[column], rng.uniform(0.3, 0.7))) for column in columns}
        kinds = [
            [Factor("line", column) for column in columns],
            [Factor(side, column, edge) for column, edge in edges.items() for side in ("above", "below")],
            smooth[: len(columns)],
        ]
        firsts, seconds = rng.choice([smooth, waves]), rng.choice(kinds)
        self._judge([(first,) for first in firsts])
        best = self._judge([pair for pair in product(firsts, seconds) if pair[0] != pair[1]])
        for first in dict.fromkeys(pair[0] for pair in best[:BEAM]):
            for others in (*kinds[:2], smooth):
                self._judge([(first, other) for other in others if other != first])

    def ranking(self) -> list[Proposal]:
        return sorted(self.gains, key=lambda proposal: -self.gains[proposal])

    def _joined(self, features: list[Expression]) -> list[Expression]:
        found: dict[Expression, np.ndarray] = {}
        for one, other in product(features, self.columns):
            if other not in one.walk():
                left, right = self.cells[one], self.cells[other]
                is_new = one not in self.columns or self.columns.index(one) < self.columns.index(other)
                symbols = "+-*" * is_new + "/" * bool(right.min() * right.max() > 0)
                found |= {
                    operation(symbol, one, other): OPERATIONS[symbol](left, right) for symbol in symbols
                }
        self.cells |= found
        return list(found)

    def _judge(self, proposals: list[Proposal]) -> list[Proposal]:
        """Those that the work allows, best first. They have equally many basis functions."""
        if not proposals:
            return []
        most = max(
            50, int(WORK / (len(self._basis(proposals[0])) * self.precisions[0].size * len(self.precisions)))
        )
        proposals = self.rng.sample(proposals, most) if len(proposals) > most else proposals
        bases = np.array([self._basis(proposal) for proposal in proposals])
        blocks = np.split(bases.reshape(-1, bases.shape[-1]), self.fit.cuts, axis=1)
        pulled = np.hstack(list(map(np.matmul, blocks, self.precisions))).reshape(bases.shape)
        sizes, axes = np.linalg.eigh(np.nan_to_num(pulled @ bases.swapaxes(1, 2)).astype(np.float64))
        pulls = ((axes.swapaxes(1, 2) @ (bases @ self.coefficients)) ** 2).mean(axis=2) / self.fit.scale
        sizes = np.maximum(sizes, 1e-5 * sizes.max(axis=1, keepdims=True))
        gains = (pulls / (sizes + 1 / AMPLITUDES) - np.log1p(AMPLITUDES * sizes)).sum(axis=2).max(axis=0)
        for proposal, gain in zip(proposals, np.nan_to_num(gains).tolist(), strict=True):
            choices = sum((factor.feature.size + 1) / 3 + (factor.shape == "wave") for factor in proposal)
            self.gains[proposal] = self.fit.strength * gain / 2 - choices * math.log(2 * len(self.columns))
        return sorted(proposals, key=lambda proposal: -self.gains[proposal])

    def _basis(self, proposal: Proposal) -> np.ndarray:
        first = self._own(proposal[0], coarse=proposal[-1].shape == "smooth" and len(proposal) > 1)
        if len(proposal) == 1:
            return first
        return (first[:, None] * self._own(proposal[1], coarse=True)).reshape(-1, first.shape[-1])

    def _own(self, factor: Factor, coarse: bool) -> np.ndarray:
        if (factor, coarse) not in self._bases:
            self._bases[factor, coarse] = _functions(factor, self.cells[factor.feature], coarse).astype(
                np.float32
            )
        return self._bases[factor, coarse]


def _functions(factor: Factor, cells: np.ndarray, coarse: bool) -> np.ndarray:
    if factor.shape == "wave":
        angles = 2 * np.pi * (cells - cells[0]) / factor.constant
        return np.array(
            [
                np.cos(angles),
                np.sin(angles),
                *([] if coarse else [np.cos(2 * angles) / 2, np.sin(2 * angles) / 2]),
            ]
        )
    if factor.shape in ("above", "below"):
        return ((cells > factor.constant) == (factor.shape == "above"))[None]
    standard = np.nan_to_num((cells - cells.mean()) / cells.std(), posinf=0, neginf=0)
    if factor.shape == "line":
        return standard[None]
    centres, sharpness = (np.linspace(-1.6, 1.6, 4), 0.7) if coarse else (np.linspace(-2.1, 2.1, 7), 1.5)
    return np.exp(-np.minimum(sharpness * (standard - centres[:, None]) ** 2, 30))
