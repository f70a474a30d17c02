"""Options that several commands share, and the objects that they ask for."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kdsl.cli.console import tell
from kdsl.language.errors import KdslError, KdslWarning

if TYPE_CHECKING:
    from kdsl.cluster.connection import Runner
    from kdsl.io.dataset import Data
    from kdsl.io.folder import Partition
    from kdsl.language.program import Program
    from kdsl.model.intake import Intake
    from kdsl.model.model import Model
    from kdsl.search.estimators import EvolvedKernelModel
    from kdsl.table.table import Table

UNLABELLED = NO_TIME = "none"


class DataOptions(NamedTuple):
    path: str
    target: str | None = None
    drop: list[str] | None = None
    keep: list[str] | None = None
    groups: str | None = None
    task: str | None = None
    missing: list[str] | None = None
    encoding: str | None = None
    time: str | None = None

    @property
    def reading(self) -> dict[str, Any]:
        """The options that hold for any file."""
        return {"missing": self.missing or (), "encoding": self.encoding}

    def load(self, need_labels: bool = True) -> "Data":
        """Reads the file, and says what was understood."""
        from kdsl.io.data import load_data

        target, drop, keep, task, groups = self._roles
        with warnings.catch_warnings(action="ignore", category=KdslWarning):
            data = load_data(
                self.path, False if target == UNLABELLED and not need_labels else target,
                drop=drop, keep=keep, task=task, groups=groups, **self.reading,
            )  # fmt: skip
        return self._told(data)

    def sample(self, partitions: list["Partition"], runner: "Runner") -> "Data":
        """Of a folder."""
        from kdsl.cluster.partitions import sample_of
        from kdsl.io.data import markers_of
        from kdsl.io.dataset import Request

        target, drop, keep, task, groups = self._roles
        request = Request(target, drop, keep, task, groups=groups, missing=markers_of(self.missing))
        total = sum(partition.rows for partition in partitions)
        return self._told(
            sample_of(partitions, runner, request, self.path), f"{total:,} rows in all; the search takes "
        )

    @property
    def _roles(self) -> tuple[Any, ...]:
        keep = (*(self.keep or ()), *[self.time] * (self.time not in (None, NO_TIME)))
        return self.target, tuple(self.drop or ()), keep, self.task, self.groups

    def _told(self, data: "Data", opening: str = "") -> "Data":
        first, *others = data.describe()
        tell("\n  ".join([f"{self.path}: {opening}{first}", *others]))
        return data

    def time_column(self, data: "Data") -> Any:
        """As a splitter takes it."""
        from kdsl.io.roles import find_column
        from kdsl.splits.splitter import FIND_TIME

        if self.time in (None, NO_TIME):
            return None if self.time else FIND_TIME
        if self.time in (*(self.drop or ()), self.groups):
            raise KdslError("the time has to be a feature, so --drop and --groups cannot name it too")
        names = [column.name for column in data.schema.columns] or data.schema.feature_names
        name = names[find_column(str(self.time), names)]
        return data.schema.feature_names.index(name) if name in data.schema.feature_names else name


class SearchOptions(NamedTuple):
    method: str
    seed: int = 0
    jobs: int = -1
    max_evaluations: int | None = None
    max_time: float | None = None
    metric: str | None = None
    class_weight: str | None = None
    start: list[str] | None = None
    settings: list[str] | None = None
    scheduler: str | None = None
    max_columns: int | None = None

    def estimator(self, data: "Data") -> "EvolvedKernelModel":
        from kdsl.search.estimators import estimator_for
        from kdsl.search.methods import configured

        settings = dict(_assignments(self.settings or [], "--set"))
        configured(self.method, settings)
        model = estimator_for(
            data.task, method=self.method, random_state=self.seed, n_jobs=self.jobs, metric=self.metric
        )
        model.set_params(
            max_evaluations=self.max_evaluations, max_time=self.max_time, scheduler=self.scheduler
        )
        model.set_params(
            start=[*map(kernel_argument, self.start or [])], settings=settings, max_columns=self.max_columns
        )
        weights = class_weights(self.class_weight, data)
        return model.set_params(class_weight=weights) if weights else model


class MachineOptions(NamedTuple):
    """For a kernel that is given."""

    kernel: str
    C: float
    epsilon: float
    scale: bool
    class_weight: str | None
    metric: str | None = None

    def formula(self, data: "Data") -> str:
        """As it is trained, for the kernel's own order of columns."""
        given = kernel_argument(self.kernel)
        program = on_file(given, ordered := in_order_of(given, data), self.scale)[0]
        return (program if ordered is data else replace(program, columns=given.columns)).formula

    def trained(self, data: "Data", splitter: Any = None) -> "Model":
        from kdsl.analysis.check import vet
        from kdsl.model.metrics import metric_named
        from kdsl.svm.examples import Examples
        from kdsl.svm.models import Recipe, train_model

        program, intake, table = on_file(kernel_argument(self.kernel), data, self.scale)
        if intake.kept is not None:
            raise KdslError("the file has too many columns for a given kernel; number them more closely")
        vet(program, table)
        metric = metric_named(self.metric, data.task == "regression").name
        examples = Examples.of(
            table, data.y, data.weights, splitter, metric, class_weights(self.class_weight, data)
        )
        return train_model([program], intake, examples, Recipe(self.C, self.epsilon), schema_=data.schema)


def class_weights(option: str | None, data: "Data") -> Any:
    from kdsl.table.spelling import to_number

    if option and data.task == "regression":
        raise KdslError("--class-weight is for classification, and the task is regression")
    if not option or option == "balanced":
        return option
    labels = sorted({*data.y.tolist()}) if data.y is not None else []
    named, weights = dict(zip(data.schema.spell(labels), labels, strict=True)), {}
    for name, text in _assignments(option.split(","), "--class-weight"):
        label, weight = named.get(name, to_number(name)), to_number(text)
        if label not in labels or weight is None or not 0 < weight < float("inf"):
            classes = ", ".join(data.schema.classes[:20])
            raise KdslError(
                f"`{name}={text}` is not a class with a weight above 0; the classes are {classes}"
            )
        weights[labels[labels.index(label)]] = weight
    return weights


def _assignments(words: list[str], option: str) -> list[tuple[str, str]]:
    for word in words:
        if "=" not in word:
            raise KdslError(f"{option} takes NAME=VALUE, not `{word}`")
    return [(name.strip(), value.strip()) for name, _, value in (word.rpartition("=") for word in words)]


def kernel_argument(word: str) -> "Program":
    from kdsl.language.programs import as_program

    is_file = (word.endswith(".kernel") and "\n" not in word) or os.path.isfile(word)  # noqa: PTH113 (Path's raises on a long text)
    return as_program(Path(word) if is_file else word)


def in_order_of(program: "Program", data: "Data") -> "Data":
    """With just the columns that the kernel names, so that its formula need not list them."""
    from kdsl.table.reading import as_table
    from kdsl.table.table import Layout

    own, names = program.inputs, data.table.layout.names
    if own and own.names and isinstance(names, tuple) and set(own.names) <= set(names):
        return replace(data, table=as_table(data.table, Layout(*own)))
    return data


def on_file(program: "Program", data: "Data", scale: bool = False) -> tuple["Program", "Intake", "Table"]:
    """The program fitted to a training file, how later rows are taken, and the file's own."""
    from kdsl.model.intake import Intake
    from kdsl.table.fitting import fitted, warn_of_absent_levels
    from kdsl.table.upgrade import for_table

    if scale and data.table.is_sparse:
        warnings.warn("--scale is left out: it would make this wide, sparse file dense", KdslWarning, 2)
    intake = Intake.of(data.table)
    table = intake._replace(kept=None).table(data.table)
    program = fitted(for_table(program, data.table, not data.schema.has_header, scale), table)
    warn_of_absent_levels(program, table)
    return program, intake.for_kernels([program], table), table


@contextmanager
def claim_output(path: Path, force: bool) -> Iterator[None]:
    """Fails before any work if the result could not be written, or would replace an earlier one unasked."""
    from kdsl.io.claims import claimed

    with claimed(path):
        if path.is_file() and not force:
            raise KdslError(f"{path} exists; choose another -o, or pass --force to replace it")
        yield
