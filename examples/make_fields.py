"""Generates `fields.csv`, a made-up table: does a crop thrive, given its rain and its soil's pH?

Each crop has its own best rainfall. The other columns are noise, and some cells are left empty.
"""

from pathlib import Path

import numpy as np
import pandas as pd


def fields(count=800):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "crop": rng.choice(["maize", "rice", "wheat"], count),
            "region": rng.choice(["coast", "delta", "hills", "plain"], count),
            "rain_mm": rng.uniform(200, 1400, count).round(),
            "ph": rng.normal(6.5, 0.8, count).round(1),
            "nitrogen": rng.lognormal(3, 0.6, count).round(1),
            "hectares": rng.lognormal(1, 1, count).round(1),
            "altitude": rng.gamma(2, 200, count).round(),
            "fenced": rng.random(count) < 0.4,
        }
    )
    best_rain = table.crop.map({"maize": 800, "rice": 1150, "wheat": 450})
    stress = np.hypot((table.rain_mm - best_rain) / 330, (table.ph - 6.5) / 1.3)
    table["thrives"] = np.where(stress + rng.normal(0, 0.05, count) < 1, "yes", "no")
    for name, share in {"region": 0.05, "ph": 0.02, "nitrogen": 0.15}.items():
        table[name] = table[name].mask(rng.random(count) < share)
    return table


if __name__ == "__main__":
    fields().to_csv(Path(__file__).with_name("fields.csv"), index=False)
