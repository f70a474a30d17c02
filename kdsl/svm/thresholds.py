"""Where to draw the line between classes, for a metric that the likeliest class does not serve best."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from kdsl.model.metrics import Judged, Metric, rarer_class

STEPS = 61
MARGIN = 1.5  # in log odds, beyond the even line and the one that balances the classes
SMOOTHING = 0.3  # in log odds: a lucky row or two must not set the line


def leanings(metric: Metric, logits: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What to add to each class's log probability before the highest is predicted, from held-out rows."""
    totals = np.bincount(y, weights, logits.shape[1])
    balancing = -np.log(np.where(totals > 0, totals, totals.max()) / totals.max())
    if not metric.has_threshold:
        return balancing
    if len(totals) == 2:
        direction = np.eye(2)[balancing.argmax()]
    elif balancing.max() > SMOOTHING:
        direction = balancing / balancing.max()
    else:
        return balancing
    sizes, positive = np.linspace(-MARGIN, balancing.max() + MARGIN, STEPS), rarer_class(y)
    choices = ((logits + size * direction).argmax(axis=1) for size in sizes)
    losses = np.array([metric.loss(Judged(y, said, logits, weights, positive=positive)) for said in choices])
    losses = gaussian_filter1d(losses, SMOOTHING / (sizes[1] - sizes[0]), mode="nearest")
    return np.asarray(np.median(sizes[losses <= losses.min() + 1e-9]) * direction)
