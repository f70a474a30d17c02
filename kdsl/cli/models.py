"""`kdsl fit` and `score`."""

from pathlib import Path
from typing import Any

from kdsl.cli.console import print_json, progress, say, shortened, table, tell
from kdsl.cli.options import DataOptions, MachineOptions, claim_output
from kdsl.model.metrics import metric_named


def fit(source: DataOptions, options: MachineOptions, output: Path, force: bool, as_json: bool) -> None:
    with claim_output(output, force):
        data = source.load()
        with progress("training"):
            model = options.trained(data)
        model.save(output)
    vectors, remarks = model.expansions[0].vectors.shape[0], model.remarks()
    if as_json:
        texts = {"model": str(output), "kernel": str(model.program), "formula": options.formula(data)}
        print_json(texts | {"C": model.C_, "support_vectors": vectors, "remarks": remarks})
    else:
        size = f"{vectors:,} support vectors of {model.training.rows:,} rows"
        say(f"Wrote {output}: {size}, C = {model.C_:g}.", *remarks)


def score(source: DataOptions, runs: list[MachineOptions], folds: int, seed: int, as_json: bool) -> None:
    from kdsl.scoring.assessment import figure
    from kdsl.scoring.estimates import Estimator
    from kdsl.scoring.plan import planned, splitter_for

    data = source.load()
    metric = metric_named(runs[0].metric, data.task == "regression")
    plan = planned(data, splitter_for(data, source.time_column(data)), metric, folds, seed)
    tell(" ".join(plan.reasons))
    estimator, splits, results = Estimator(plan), plan.splits, list[dict[str, Any]]()
    for run in runs:
        judged = estimator.judged([run.trained(split.train, split.splitter) for split in splits])
        value, error = estimator.score(metric, judged)
        result = {"kernel": run.kernel.strip(), "C": run.C, "metric": metric.name}
        results.append(result | {"score": value, "standard_error": error})
    if as_json:
        print_json(results)
        return
    rows = [
        [
            figure(metric, r["score"]),
            f"± {figure(metric, r['standard_error'])}",
            f"{r['C']:g}",
            shortened(" ".join(r["kernel"].split())),
        ]
        for r in results
    ]
    say(table([[metric.name, f"{len(splits)} folds", "C", "kernel"], *rows]))
