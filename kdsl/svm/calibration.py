"""Class probabilities from scores: Platt's scaling, widened to a softmax for more than two classes."""

import numpy as np

from kdsl.model.pairs import Calibration

LEAST_SLOPE = 1e-3  # a higher score never means a less likely class
NEWTON_STEPS = 40
SOFTNESS = 0.25  # in rows: how many of all are taken to bear a wrong label


def calibrate(scores: np.ndarray, y: np.ndarray, weights: np.ndarray, shifts: bool = True) -> Calibration:
    """The likeliest calibration, given the class scores of rows that their model was not trained on.

    Without `shifts`, the likeliest class stays the one with the highest score.
    """
    n, n_classes = scores.shape
    # Soft labels keep the slope finite when the scores separate the classes.
    doubt = np.full(n, SOFTNESS / (n + 2))
    labels = np.repeat(doubt[None] / (n_classes - 1), n_classes, axis=0)
    labels[y, np.arange(n)] = 1 - doubt
    shares, unit = weights / weights.sum(), max(float(scores.std(axis=0).mean()), 1e-6)
    centres = scores.mean(axis=0) * shifts
    standard, free = np.ascontiguousarray((scores - centres).T / unit), slice(None if shifts else 1)

    def loss_at(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = point[0] * standard + point[1:, None]
        logs -= logs.max(axis=0)
        totals = (odds := np.exp(logs)).sum(axis=0)
        return float(shares @ (np.log(totals) - (labels * logs).sum(axis=0))), odds / totals

    point = np.append(1.0, np.zeros(n_classes))
    loss, chances = loss_at(point)
    for _ in range(NEWTON_STEPS):
        errors, weighted = (chances - labels) * shares, chances * shares
        apart = standard - (chances * standard).sum(axis=0)
        gradient = np.append((errors * standard).sum(), errors.sum(axis=1))
        hessian = np.diag(np.append((weighted * apart**2).sum(), weighted.sum(axis=1)) + 1e-3 / n)
        hessian[1:, 1:] -= weighted @ chances.T
        hessian[0, 1:] = hessian[1:, 0] = (weighted * apart).sum(axis=1)
        step = np.zeros_like(point)
        step[free] = -np.linalg.solve(hessian[free, free], gradient[free])
        if -gradient @ step < 1e-7:
            break
        for share in 0.5 ** np.arange(20):
            trial = np.append(max(LEAST_SLOPE, point[0] + share * step[0]), point[1:] + share * step[1:])
            if (found := loss_at(trial))[0] < loss:
                break
        if not found[0] < loss - 1e-9:
            break
        point, (loss, chances) = trial, found
    slope = float(point[0] / unit)
    return Calibration(slope, point[1:] - slope * centres)
