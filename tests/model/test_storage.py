import dataclasses

import numpy as np
import pandas as pd
import pytest
from problems import rings, wave

import kdsl
from kdsl.search.methods import METHODS

SETTINGS = {"ktree": {"population": 20}, "infoboost": {"population": 10, "generations": 2, "rounds": 3}}
TASKS = [(method, False) for method in METHODS] + [(name, True) for name in METHODS if name != "infoboost"]


def plain(value):
    """Every field, however deep, so that one which a file leaves out is missed here too."""
    if isinstance(value, kdsl.Program):
        return str(value)
    if hasattr(value, "toarray"):
        return value.toarray()
    if isinstance(value, tuple | list):
        return [*map(plain, value)]
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return plain(value.__reduce__()[1:]) if type(value).__module__.startswith("kdsl") else value


@pytest.mark.parametrize(("method", "is_regression"), TASKS)
def test_every_field_comes_back(method, is_regression, tmp_path):
    X, y = wave(60) if is_regression else rings(60, 3)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "town": [*"uv"] * 30})
    starts = ["rbf(1) on standard(x)", "1e60 * linear() on x.a"] if method == "auto" else None
    kind = kdsl.EvolvedKernelRegressor if is_regression else kdsl.EvolvedKernelClassifier
    estimator = kind(method, max_evaluations=30, start=starts, settings=SETTINGS.get(method)).fit(table, y)
    estimator.save(tmp_path / "m")
    loaded = kdsl.load_model(tmp_path / "m")
    np.testing.assert_equal(plain(loaded), plain(estimator.model_))
    np.testing.assert_array_equal(loaded.predict(table), estimator.predict(table))
    assert loaded.outcome_.loss_name and len(loaded.outcome_.starts) == len(starts or ())
