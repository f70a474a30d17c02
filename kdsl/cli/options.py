"""Options that several commands share, and the objects that they ask for."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kdsl.cli.console import tell
from kdsl.language.errors import KdslError, KdslWarning

if TYPE_CHECKING:
    from kdsl.io.dataset import Data
    from kdsl.language.syntax import Program
    from kdsl.search.estimators import EvolvedKernelModel

UNLABELLED = "none"


class DataOptions(NamedTuple):
    path: str
    target: str | None = None
    drop: list[str] | None = None
    keep: list[str] | None = None
    groups: str | None = None
    task: str | None = None

    def load(self, need_labels: bool = True) -> "Data":
        """Reads the file, and says what was understood."""
        from kdsl.io.data import load_data

        choices: dict[str, Any] = {"drop": self.drop or (), "keep": self.keep or (), "groups": self.groups}
        is_unlabelled = self.target == UNLABELLED and not need_labels
        with warnings.catch_warnings(action="ignore", category=KdslWarning):
            data = load_data(self.path, False if is_unlabelled else self.target, task=self.task, **choices)
        tell("\n  ".join([f"{self.path}: {data.describe()[0]}", *data.describe()[1:]]))
        return data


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

    @classmethod
    def fixed(
        cls,
        kernel: str,
        C: float,
        epsilon: float,
        scale: bool,
        class_weight: str | None,
        metric: str | None = None,
    ) -> "SearchOptions":
        settings = [f"C={C}", f"epsilon={epsilon}", f"scale={scale}"]
        return cls("fixed", metric=metric, class_weight=class_weight, start=[kernel], settings=settings)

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
        model.set_params(start=[*map(kernel_argument, self.start or [])], settings=settings)
        if self.class_weight and model.is_regression:
            raise KdslError("--class-weight is for classification, and the task is regression")
        return model.set_params(class_weight=self._class_weights(data)) if self.class_weight else model

    def _class_weights(self, data: "Data") -> Any:
        from kdsl.table.cells import to_number

        if self.class_weight == "balanced":
            return "balanced"
        labels, weights = {*data.y.tolist()} if data.y is not None else set(), {}
        for name, text in _assignments(str(self.class_weight).split(","), "--class-weight"):
            label, weight = name if name in labels else to_number(name), to_number(text)
            if label not in labels or weight is None or not 0 < weight < float("inf"):
                classes = ", ".join(data.schema.classes[:20])
                raise KdslError(
                    f"`{name}={text}` is not a class with a weight above 0; the classes are {classes}"
                )
            weights[next(own for own in labels if own == label)] = weight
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


def claim_output(path: Path, force: bool) -> None:
    """Fails before any work if the result could not be written, or would replace an earlier one unasked."""
    from kdsl.io.files import ensure_writable

    ensure_writable(path)
    if path.is_file() and not force:
        raise KdslError(f"{path} exists; choose another -o, or pass --force to replace it")
