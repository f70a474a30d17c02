"""scikit-learn estimators that find their own kernel."""

import gc
from collections.abc import Callable
from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from kdsl.compiler.threads import limited_to
from kdsl.io.dataset import Data
from kdsl.io.files import PathLike
from kdsl.io.schema import Schema
from kdsl.language.errors import KdslError
from kdsl.language.program import Program
from kdsl.language.programs import as_program
from kdsl.model.findings import Findings, Training
from kdsl.model.intake import MAX_UNCUT, Intake
from kdsl.model.metrics import metric_named, rarer_class
from kdsl.model.model import Model
from kdsl.search.evolver import Evolver
from kdsl.search.outcome import Outcome
from kdsl.search.problem import Problem
from kdsl.splits.splitter import FIND_TIME, Splitter
from kdsl.svm.examples import Examples
from kdsl.svm.models import QUICK_ROWS, Recipe, train_model
from kdsl.svm.primal import Whole
from kdsl.table.fitting import fitted
from kdsl.table.reading import as_table
from kdsl.table.table import Table
from kdsl.table.upgrade import completed, for_table


@dataclass(repr=False, eq=False)
class EvolvedKernelModel(Evolver):
    """After `fit`: `model_`, with its `kernel_` for the table as given, and `C_`; `front_`.

    `settings` changes the method's own, and `start` adds kernels to begin from. `time` is the name or
    position of the column that orders the rows, or None. A `checkpoint` file is written each second, and
    taken up again if `resume` is on. `callback` is given the search as it goes.
    """

    method: str = "auto"
    random_state: Any = 0
    n_jobs: int | None = -1
    max_evaluations: int | None = None
    max_time: float | None = None
    _: KW_ONLY
    metric: str | None = None
    start: Any = None
    max_columns: int | None = None
    time: Any = FIND_TIME
    settings: dict[str, Any] | None = None
    scheduler: str | None = None
    checkpoint: PathLike | None = None
    resume: bool = True
    callback: Any = None
    verbose: bool = False

    is_regression: ClassVar[bool]

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, schema: Schema | None = None
    ) -> Self:
        """Rows with the same `groups` value stay in one fold. `schema`, from `load_data`, names the columns,
        and is saved so that `kdsl predict` reads later files as the training file was read.

        After Ctrl-C the interrupt goes on, and leaves the best kernel so far fitted on at most 2,000 rows.
        """
        self.__dict__.pop("model_", None)
        self.schema_, table = schema, self._training_table(X, schema and schema.feature_names)

        def search(is_plain: bool) -> None:
            together = (
                Splitter.of_groups(None if groups is None else np.asarray(groups, str))
                if is_plain
                else groups
            )
            self._search(self._examples(table, y, sample_weight, together), table)

        search(False) if isinstance(groups, Splitter) else self.with_either_split(search)
        return self

    def _search(self, examples: Examples, table: Table) -> None:
        problem, outcome = self._problem(examples, table), None
        try:
            with closing(self._outcomes(problem)) as outcomes:
                for found in outcomes:
                    outcome = found
            if len(examples.y) > QUICK_ROWS:
                gc.collect()  # Cycles hold the search's matrices, and a large fit needs the room.
            self._adopt(self._polished(outcome), examples, table)
        except KeyboardInterrupt:
            if outcome:
                self._adopt(outcome, examples.sample(QUICK_ROWS), table)
            raise

    def refit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, like: Any = None
    ) -> Self:
        """Trains on other rows, such as all of them, with the kernel that `fit` found and any new levels.

        Unless they are many more, an exact model stays exact, or becomes of the kind of the estimator `like`.
        """
        table = as_table(X, self._model.intake.layout)
        self._intake = self._intake._replace(layout=self._intake.layout._replace(fields=table.layout.fields))
        self._adopt(
            self._outcome,
            self._examples(table, y, sample_weight, groups),
            table,
            (like or self)._model.training,
        )
        return self

    def refit_whole(self, sample: Data, splitter: Splitter, whole: Callable[[Intake], Whole]) -> Self:
        """Trains on all the rows that the sample was drawn from."""
        rows, class_weight = self._intake.table(sample.table), getattr(self, "class_weight", None)
        examples = Examples.of(rows, sample.y, None, splitter, self.metric_, class_weight)
        self._adopt(self._outcome, examples, sample.table, whole=whole(self._intake))
        return self

    def predict(self, X: Any) -> np.ndarray:
        with limited_to(self.n_jobs):
            return self._model.predict(X)

    def save(self, path: PathLike) -> None:
        """Writes a file without pickle, which `kdsl.load_model` and `kdsl predict` read."""
        self._model.save(path)

    def remarks(self) -> list[str]:
        """What the model does beyond one exact SVM with `kernel_` and `C_`."""
        return self._model.remarks()

    @property
    def _model(self) -> Model:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.model_

    def _examples(self, table: Table, y: Any, weights: Any, groups: Any) -> Examples:
        self.metric_ = metric_named(self.metric, self.is_regression).name
        class_weight = getattr(self, "class_weight", None)
        rows = self._intake.table(table)
        return Examples.of(rows, y, weights, groups, self.metric_, class_weight, self.time).without_copies()

    def _problem(self, examples: Examples, given: Table) -> Problem:
        table, y, weights, costs, splitter, metric, *_ = examples
        if self.is_regression:
            if len(y) < 2:
                raise KdslError("a search needs at least two rows, but got 1 sample")
            self._deviation = spread(y) or 1.0
            codes, n_classes, rarer = (y - y.mean()) / self._deviation, 0, 1
        else:
            classes, codes = np.unique(y, return_inverse=True)
            self._deviation, n_classes, rarer = 1.0, len(classes), rarer_class(codes)
            if n_classes < 2:
                raise KdslError("a classifier needs rows of two classes, but got one class")
        table, start = self._starts(table, given.layout.names)
        if self.max_columns is not None and not (
            isinstance(self.max_columns, Integral) and self.max_columns >= 1
        ):
            raise KdslError(f"max_columns must be a whole number from 1, not {self.max_columns!r}")
        if self.max_columns and self.method != "auto":
            raise KdslError(f"the method `{self.method}` takes all columns; a limit on them needs `auto`")
        more = {"raw": y, "deviation": self._deviation} if self.is_regression else {"positive": rarer}
        limit = int(self.max_columns or 0)
        return Problem(
            table, codes, n_classes, weights, costs, splitter, metric, start, max_columns=limit, **more
        )

    def _starts(self, table: Table, names: Any) -> tuple[Table, tuple[Program, ...]]:
        """A table without names takes those that a start kernel declares."""
        sources = self.start if isinstance(self.start, list | tuple) else [self.start] if self.start else []
        programs = tuple(map(as_program, sources))
        if programs and self._intake.kept is not None:
            raise KdslError(f"a given kernel takes at most {MAX_UNCUT:,} columns; number them more closely")
        declared = [p.inputs.names for p in programs if p.inputs and p.inputs.width == table.layout.width]
        if not names and (names := next(filter(None, declared), None)):
            table = Table(table.values, table.layout._replace(names=names))
        named = Table(table.values, table.layout._replace(names=names)) if table.is_sparse else table
        by_position = not self.schema_.has_header if self.schema_ else not self._intake.layout.names
        return table, tuple(for_table(program, named, by_position) for program in programs)

    def _adopt(
        self,
        outcome: Outcome,
        examples: Examples,
        given: Table,
        like: Training | None = None,
        whole: Whole | None = None,
    ) -> None:
        def final(program: Program) -> Program:
            """The search may have seen only a sample, and so not every level or gap."""
            return fitted(
                completed(program, given) if self._intake.kept is None else program, examples.table, "numbers"
            )

        programs = [member.kernel for member in outcome.members] or [outcome.program]
        C, epsilon = outcome.C, outcome.epsilon
        if self.is_regression and epsilon is not None:
            C, epsilon = (float(f"{value * self._deviation:.6g}") for value in (C, epsilon))
        shares = np.zeros(self._intake.width if outcome.shares else 0)
        shares[list(outcome.shares)] = list(outcome.shares.values())
        findings = Findings(
            self.method, self.seed_, self.n_evaluations_, self.n_discarded_,
            outcome.front, outcome.sentences, tuple(shares.tolist()), outcome.loss_name, outcome.starts,
        )  # fmt: skip
        recipe = Recipe(
            C,
            epsilon,
            outcome.learner,
            outcome.learner_C,
            outcome.power,
            outcome.moves_threshold,
            len(outcome.program.values),
            like,
            whole,
        )
        more: dict[str, Any] = {"best": programs.index(outcome.program), "schema_": self.schema_}
        if outcome.members:
            more["confidences"] = np.array([member.confidences for member in outcome.members])
        with limited_to(self.n_jobs):
            model = train_model(
                [*map(final, programs)], self._intake, examples, recipe, outcome_=findings, **more
            )
        self._outcome, self.outcome_, self.n_rows_ = outcome, findings, model.training.rows + examples.copies
        self.split_ = examples.splitter.reasons
        for name in ("kernel_", "C_", "front_", "members_", "epsilon_" if self.is_regression else "classes_"):
            setattr(self, name, getattr(model, name))
        self.model_ = model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")


@dataclass(repr=False, eq=False, kw_only=True)
class EvolvedKernelClassifier(ClassifierMixin, EvolvedKernelModel):
    """An SVM with a kernel found by `method`: "auto", "ktree", "gp" or "infoboost"."""

    is_regression = False

    class_weight: Any = None

    def decision_function(self, X: Any) -> np.ndarray:
        with limited_to(self.n_jobs):
            return self._model.decision_function(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated on held-out rows. `predict` gives the likeliest, unless a metric moved the line."""
        with limited_to(self.n_jobs):
            return self._model.predict_proba(X)


class EvolvedKernelRegressor(RegressorMixin, EvolvedKernelModel):
    """SVR, or kernel ridge where `epsilon_` is None, with a kernel found by "auto", "ktree" or "gp"."""

    is_regression = True

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """With `return_std`, also the standard deviation of each row's target."""
        with limited_to(self.n_jobs):
            return self._model.predict(X, return_std)

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """For each row, the low and high end between which its target lies with this probability."""
        with limited_to(self.n_jobs):
            return self._model.predict_interval(X, level)


def spread(y: np.ndarray) -> float:
    reach = float(np.abs(y).max()) or 1.0  # Keeps the squares in range.
    return float((y / reach).std()) * reach


def estimator_for(task: str | None, **options: Any) -> EvolvedKernelModel:
    return (EvolvedKernelRegressor if task == "regression" else EvolvedKernelClassifier)(**options)
