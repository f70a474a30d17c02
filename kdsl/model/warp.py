"""A regression's target as the model sees it: as it is, as its square root, or as its logarithm."""

from typing import NamedTuple

import numpy as np

from kdsl.language.errors import KdslError

MOST_STRAYS = 0.25  # of the rows; a score keeps back fewer
POWERS = {1.0: "", 0.5: "square root", 0.0: "logarithm"}


def has_no_power(y: np.ndarray, power: float) -> np.ndarray:
    return y < 0 if power else y <= 0


def warped(y: np.ndarray, power: float) -> np.ndarray:
    """A stray target that has no such power counts as the least of those that have."""
    if power == 1:
        return y
    if (strays := has_no_power(y, power)).mean() > MOST_STRAYS and strays.sum() > 3:
        raise KdslError(f"the model takes the {POWERS[power]} of the target, and {y.min():g} has none")
    y = np.maximum(y, y[~strays].min(initial=np.finfo(float).max))
    return np.sqrt(y) if power else np.log(y)


class Warp(NamedTuple):
    """`factor` makes up for the mean of a skewed target lying above its median."""

    power: float = 1.0
    factor: float = 1.0
    ceiling: float | None = (
        None  # the logarithm beyond which the way back goes straight on, lest errors blow up
    )
    floor: float | None = None  # on the predictions

    @classmethod
    def fit(
        cls,
        y: np.ndarray,
        power: float,
        held_out: np.ndarray,
        weights: np.ndarray,
        metric: str,
        may_grow: bool = False,
    ) -> "Warp":
        """`may_grow` allows for a trend that goes on beyond these rows."""
        own, floor = warped(y, power), 0.0 if y.min() >= 0 else None
        if power == 1:
            return cls(floor=floor)
        plain = cls(power, 1.0, float(own.max() + np.ptp(own) * (3 if may_grow else 0.05)), floor)
        total = float(weights @ plain.back(held_out))
        return plain._replace(factor=float(weights @ y) / total) if total and metric != "mae" else plain

    def back(self, outputs: np.ndarray, is_mean: bool = True) -> np.ndarray:
        """The mean of the target, or else the quantile that corresponds to the outputs."""
        if self.power != 1:
            if is_mean and self.ceiling is not None and not self.power:
                outputs = np.minimum(outputs, self.ceiling) + np.log1p(np.maximum(outputs - self.ceiling, 0))
            outputs = np.maximum(outputs, 0) ** 2 if self.power else np.exp(np.minimum(outputs, 700))
            outputs = outputs * self.factor if is_mean else outputs
        return outputs if self.floor is None else np.maximum(outputs, self.floor)
