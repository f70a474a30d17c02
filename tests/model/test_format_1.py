"""Files that the first release wrote. Each CSV holds that release's predictions."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import kdsl
from kdsl.model.metrics import METRICS
from kdsl.scoring.plan import planned
from kdsl.search.ledger import Ledger
from kdsl.splits.splitter import Splitter

FILES = Path(__file__).parents[1] / "formats" / "1"

pytestmark = pytest.mark.filterwarnings("ignore::kdsl.KdslWarning")


@pytest.mark.parametrize("path", sorted(FILES.glob("*.kdsl")), ids=lambda path: path.name)
def test_a_model_predicts_as_before_also_when_saved_again(path, tmp_path):
    kdsl.load_model(path).save(tmp_path / "again")
    frame = pd.read_csv(path.with_suffix(".csv"))
    for model in map(kdsl.load_model, (path, tmp_path / "again")):
        for rows in (frame, kdsl.load_data(path.with_suffix(".csv"), schema=model.schema_).X):
            expected = frame.predicted.tolist()
            assert model.predict(rows).tolist() == (
                expected if model.classes_ is not None else pytest.approx(expected, 1e-9)
            )


def coded(frame):
    """As the first release encoded a table."""
    numbers = frame[["size"]].fillna(frame["size"].median())
    levels = frame[["day", "paid", "colour"]].astype(object).fillna("~").astype(str)
    return np.column_stack([numbers, *(np.unique(levels[name], return_inverse=True)[1] for name in levels)])


def test_a_kernel_with_codes_takes_the_table_and_the_coded_matrix_alike():
    frame, kernel = pd.read_csv(FILES / "dated.train.csv"), kdsl.compile(FILES / "dated.kernel")
    expected, model = kernel(coded(frame)), kdsl.load_model(FILES / "dated.kdsl")
    machine = kdsl.KernelSVR(kernel).fit(frame, frame.target)
    for same in (kernel, kernel.fitted(frame), machine.kernel_):
        np.testing.assert_allclose(same(frame), expected)
    complete = frame["size"].notna().to_numpy()  # The model's median is that of the rows that it searched.
    np.testing.assert_allclose(model.kernel_(frame[complete]), expected[complete][:, complete])


def resumed(name, tmp_path):
    data, path = (
        kdsl.load_data(FILES / f"{name}.train.csv"),
        shutil.copy(FILES / f"{name}.checkpoint", tmp_path),
    )
    model = kdsl.EvolvedKernelRegressor(max_evaluations=12, checkpoint=path)
    return fitted(model, data)


def fitted(model, data):
    """To the rows that format 1's command did not keep back."""
    train = planned(data, Splitter(), METRICS["rmse"], 1, 0).splits[0].train
    return model.fit(train.table, train.y, schema=train.schema)


def test_a_checkpoint_resumes_with_its_best_kernels_as_starts(tmp_path):
    model = resumed("auto", tmp_path)
    assert model.outcome_.starts[0].formula == "1 * rbf(0.0868) on standard(x[0, 1])"
    assert all(start.loss for start in model.outcome_.starts) and len(model.outcome_.starts) == 3
    again = fitted(clone(model), kdsl.load_data(FILES / "auto.train.csv"))
    assert (again.n_resumed_, again.kernel_) == (model.n_evaluations_, model.kernel_)


def test_another_methods_checkpoint_keeps_its_scores():
    ledger = Ledger({"seed": "0"}, FILES / "svr.checkpoint")
    ledger.restore()
    assert len(ledger.restored) == 14 and all(0 < score.loss < 2 for score in ledger.restored.values())


def test_a_checkpoint_that_took_dates_as_levels_starts_over(tmp_path):
    with pytest.warns(kdsl.KdslWarning, match="starts over"):
        assert resumed("dated", tmp_path).n_evaluations_ == 12
