"""Large tables whose target depends on interactions among some of their 16 columns."""

import numpy as np
import pandas as pd

TASKS = ("2 classes", "30 classes", "regression")


def interactions(rows: int, task: str = TASKS[0], seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 16)).round(4)
    a, b, c, d, e, f, g, h = X.T[:8]
    signal = a * b + np.sin(2 * c) + np.abs(d) * e + np.tanh(f * g) + 0.5 * h + 0.35 * rng.normal(size=rows)
    if task == "30 classes":
        turn = np.arctan2(a + c * d / 2, b + np.sin(2 * e) / 2) / np.pi + 0.02 * rng.normal(size=rows)
        signal = 3 * np.floor(5 * (turn % 2)) + np.digitize(
            f + g * h / 2 + 0.1 * rng.normal(size=rows), [-0.5, 0.5]
        )
    target = signal.round(4) if task == "regression" else signal > 0 if task == TASKS[0] else signal
    return (
        pd.DataFrame(X).add_prefix("x").assign(target=target if task == "regression" else target.astype(int))
    )
