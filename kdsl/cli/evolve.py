"""`kdsl evolve`: search, score on unseen rows, refit on all rows, write."""

import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

from kdsl.cli.console import print_json, progress, say, tell
from kdsl.cli.folder import CHECKPOINT, KERNEL, MODEL, REPORT
from kdsl.cli.options import DataOptions, SearchOptions
from kdsl.cli.summary import Summary
from kdsl.cluster.connection import runner_at
from kdsl.cluster.partitions import SAMPLE_ROWS, Folder
from kdsl.io.data import load_data
from kdsl.io.dataset import Data
from kdsl.io.files import atomic_write
from kdsl.io.folder import partitions_of
from kdsl.io.records import record_bytes
from kdsl.language.errors import KdslError
from kdsl.model.metrics import METRICS, metric_named
from kdsl.model.model import Model, load_model
from kdsl.scoring.columns import importances, position
from kdsl.scoring.plan import Plan, Split, on_other_rows, planned, splitter_for
from kdsl.scoring.procedure import assessed
from kdsl.search.estimators import EvolvedKernelModel
from kdsl.splits.splitter import Splitter

SAMPLED = "All scores are of models trained on the sample. The saved model is trained on all rows."


def run(
    source: DataOptions, options: SearchOptions, folder: Path, test: str | None, cv: int | None,
    resume: bool, force: bool, as_json: bool,
) -> bool:  # fmt: skip
    """False if the user interrupted it; the best so far is then saved and printed."""
    started = monotonic()
    with _rows(source, options.scheduler) as (data, whole):
        plan = _plan(data, source, options, test, cv)
        plan = plan._replace(reasons=plan.reasons + (SAMPLED,) * bool(whole))
        summary = Summary(options.estimator(data), data, folder)
        return _evolve(summary, plan, whole, started, cv, resume, force, as_json)


@contextmanager
def _rows(source: DataOptions, scheduler: str | None) -> Iterator[tuple[Data, Any]]:
    """Of a large folder, a sample, and what gives all its rows."""
    if not Path(source.path).is_dir():
        yield source.load(), None
        return
    partitions = partitions_of(source.path)
    with runner_at(scheduler) as runner:
        data = source.sample(partitions, runner)
        is_all = sum(partition.rows for partition in partitions) <= SAMPLE_ROWS
        yield data, None if is_all else partial(Folder, partitions, runner, data.schema)


def _evolve(
    summary: Summary,
    plan: Plan,
    whole: Any,
    started: float,
    cv: int | None,
    resume: bool,
    force: bool,
    as_json: bool,
) -> bool:
    data, folder = summary.data, summary.folder
    finished = None if force or not (folder / REPORT).exists() else load_model(folder / MODEL)
    model = summary.model.set_params(checkpoint=folder / CHECKPOINT, resume=resume)
    tell(f"searching with method {model.method} and seed {model.random_state}")
    try:
        summary.assessment = model.with_either_split(
            lambda is_plain: assessed(model, _plainly(plan, model, cv) if is_plain else plan, progress, whole)
        )
        summary.importances = importances(model.model_, data)
        from kdsl.cli.report.page import report_html

        report = report_html(summary)
    except KeyboardInterrupt:
        if finished or not hasattr(model, "model_"):
            state = f"the finished result in {folder} stays" if finished else "no kernel was found yet"
            tell(f"interrupted: {state}; --resume goes on from here")
            return False
        summary.interrupted, report = True, None
    if finished and finished.n_evaluations_ > model.n_evaluations_:
        raise KdslError(f"{folder} holds the result of a longer search; pass --force to replace it")
    summary.seconds = monotonic() - started
    with _uninterrupted():
        _write(summary, report)
        print_json(summary.record()) if as_json else say(summary.text(brief=sys.stdout.isatty()))
    return not summary.interrupted


def _plan(data: Data, source: DataOptions, options: SearchOptions, test: str | None, cv: int | None) -> Plan:
    if test and cv:
        raise KdslError("--test and --cv are two ways to get a score; choose one")
    splitter = splitter_for(data, source.time_column(data))
    if not test:
        return planned(
            data, splitter, metric_named(options.metric, data.task == "regression"), cv, options.seed
        )
    rows = load_data(test, schema=data.schema).labelled
    if rows.y is None:
        raise KdslError(f"{test} has no labels to score by; for predictions, use `kdsl predict`")
    return on_other_rows(data, splitter, rows, Path(test).name)


def _plainly(plan: Plan, model: EvolvedKernelModel, cv: int | None) -> Plan:
    """With no regard for copies, time or order."""
    data, plain, first = plan.data, Splitter.of_groups(plan.data.groups), plan.splits[0]
    if first.places is None:
        return plan._replace(splitter=plain, splits=[Split(data, plain, first.test)], reasons=plain.reasons)
    return planned(data, plain, METRICS[model.metric_], cv or 1, model.random_state)


def _write(summary: Summary, report: str | None) -> None:
    """All files are on the disk before any replaces an earlier one."""
    contents = {
        KERNEL: summary.kernel_file().encode(),
        MODEL: record_bytes("model", _with_importances(summary).to_record()),
    }
    if report:
        contents[REPORT] = report.encode()
    with ExitStack() as stack:
        for name, content in contents.items():
            file = stack.enter_context(atomic_write(summary.folder / name))
            file.write(content)
            file.flush()
    if not report:
        (summary.folder / REPORT).unlink(missing_ok=True)  # It would describe another model.
    summary.files = [summary.folder / name for name in contents]


def _with_importances(summary: Summary) -> Model:
    """The file keeps those that the command reports."""
    model, kept = summary.model.model_, summary.model.model_.intake.kept
    if not summary.importances:
        return model
    shares = {position(name, summary.data): share for name, share in summary.importances.items()}
    found = tuple(
        shares.get(at, 0.0) for at in (range(model.intake.width) if kept is None else kept.tolist())
    )
    return replace(model, outcome_=model.outcome_._replace(importances=found))


@contextmanager
def _uninterrupted() -> Iterator[None]:
    earlier = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)
