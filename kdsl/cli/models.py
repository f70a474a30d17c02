"""`kdsl predict`, `fit` and `score`."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from kdsl.cli.console import print_json, shortened, table, tell
from kdsl.cli.options import DataOptions, MachineOptions, claim_output
from kdsl.io.data import load_data, load_for_model
from kdsl.language.errors import KdslWarning
from kdsl.model.metrics import METRICS, metric_named
from kdsl.model.model import Model, load_model
from kdsl.table.table import Table


def predict(path: Path, source: DataOptions, as_json: bool) -> None:
    model = load_model(path)
    if model.schema_:
        data = load_data(source.path, schema=model.schema_, **source.reading)
    else:
        classes = None if model.classes is None else model.classes.tolist()
        data = load_for_model(source.path, model.intake.layout, classes, **source.reading)
    with warnings.catch_warnings(action="ignore", category=KdslWarning):  # The reader has told of new levels.
        predictions = model.predict(data.table)
        known = 0 if data.y is None else _known_rows(model, data.table)
        judged = None if data.y is None else model.judged(data.table, data.y, predictions)
    labels, metric = data.schema.spell(predictions.tolist()), METRICS[model.training.metric]
    score = judged and metric.score(metric.loss(judged))
    if as_json:
        print_json(
            {
                "predictions": predictions.tolist() if metric.is_regression else labels,
                "metric": metric.name,
                "score": score,
            }
        )
    else:
        print("\n".join(labels))
    if score is not None:
        caveat = f"; the model was trained on at least {known:,} of them, which flatters it"
        tell(
            f"{metric.name} {metric.text(score)} on {len(labels):,} rows"
            + caveat * (10 * known > len(labels))
        )


def _known_rows(model: Model, rows: Table) -> int:
    """How many of the rows are support vectors."""
    vectors, table = model.expansions[model.best].vectors, model.intake.table(rows)
    if table.is_sparse or not isinstance(vectors, np.ndarray):
        return 0
    known = {row.tobytes() for row in vectors}
    return sum(row.tobytes() in known for row in table.values)


def fit(source: DataOptions, options: MachineOptions, output: Path, force: bool, as_json: bool) -> None:
    claim_output(output, force)
    model = options.trained(source.load())
    model.save(output)
    vectors, remarks = model.expansions[0].vectors.shape[0], model.remarks()
    if as_json:
        texts = {"model": str(output), "kernel": str(model.program), "formula": model.program.formula}
        print_json(texts | {"C": model.C_, "support_vectors": vectors, "remarks": remarks})
    else:
        size = f"{vectors:,} support vectors of {model.training.rows:,} rows"
        print(f"Wrote {output}: {size}, C = {model.C_:g}.", *remarks, sep="\n")


def score(source: DataOptions, runs: list[MachineOptions], folds: int, seed: int, as_json: bool) -> None:
    from kdsl.search.assessment import splits_of, standard_error

    data = source.load()
    metric, splits = metric_named(runs[0].metric, data.task == "regression"), splits_of(data, folds, seed)
    results: list[dict[str, Any]] = []
    for run in runs:
        losses = [metric.loss(run.trained(train).judged(test.table, test.y)) for train, test in splits]
        result = {"kernel": run.kernel.strip(), "C": run.C, "metric": metric.name}
        results.append(
            result | {"score": metric.score(float(np.mean(losses))), "standard_error": standard_error(losses)}
        )
    if as_json:
        print_json(results)
        return
    rows = [
        [
            metric.text(r["score"]),
            f"± {metric.text(r['standard_error'])}",
            f"{r['C']:g}",
            shortened(" ".join(r["kernel"].split())),
        ]
        for r in results
    ]
    print(table([[metric.name, f"{len(splits)} folds", "C", "kernel"], *rows]))
