"""What every estimator that searches has in common: its options, and running a method under them."""

import sys
import warnings
from collections.abc import Callable, Generator
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state

from kdsl.analysis.check import vet
from kdsl.compiler.blas import one_blas_thread
from kdsl.compiler.kernel import compile
from kdsl.compiler.threads import limited_to
from kdsl.io.files import ensure_writable
from kdsl.io.roles import has_id_name
from kdsl.language.errors import KdslError, KdslWarning
from kdsl.language.programs import parse
from kdsl.model.intake import Intake
from kdsl.search.auto.format_1 import best_kernels
from kdsl.search.cluster import evaluator_at
from kdsl.search.ledger import Ledger, OtherRows, Retyped
from kdsl.search.loop import Search, on_threads
from kdsl.search.methods import configured
from kdsl.search.outcome import Outcome
from kdsl.search.papers.genetic import Genetic
from kdsl.search.problem import Problem
from kdsl.splits.splitter import AS_BEFORE
from kdsl.svm.machine import as_kdsl_error
from kdsl.table.reading import as_table
from kdsl.table.spelling import shown
from kdsl.table.table import Table

Result = TypeVar("Result")


class Evolver(BaseEstimator):
    method: str
    random_state: Any
    n_jobs: int | None
    max_evaluations: int | None
    max_time: float | None
    settings: dict[str, Any] | None
    scheduler: str | None
    checkpoint: Any = None
    resume: bool = True
    callback: Any = None
    verbose: bool = False
    _starts_over = False

    def with_either_split(self, work: Callable[[bool], Result]) -> Result:
        """`work` takes whether to split the rows plainly, as the checkpoint may have had them."""
        with suppress(OtherRows):
            return work(False)
        try:
            return work(True)
        except Retyped as reason:
            warnings.warn(str(reason), KdslWarning, stacklevel=3)
        self._starts_over = True
        try:
            return work(False)
        finally:
            del self._starts_over

    def _training_table(self, X: Any, names: Any = None) -> Table:
        """Also settles how later rows are taken."""
        table = as_table(X)
        for name in filter(has_id_name, table.layout.names or ()) if not (names or X is table) else ():
            warnings.warn(f"column {shown(name)} is a feature; drop it if it is an id", KdslWarning, 3)
        if names is not None:
            if len(names) != table.layout.width:
                raise KdslError(f"there are {len(names)} names for {table.layout.width} columns")
            table = Table(table.values, table.layout._replace(names=names))
        self._intake = Intake.of(table)
        self.n_features_in_ = table.layout.width
        self.__dict__.pop("feature_names_in_", None)
        if self._intake.layout.names:
            self.feature_names_in_ = np.array(self._intake.layout.names, object)
        return table

    def _outcomes(self, problem: Problem) -> Generator[Outcome, None, None]:
        """Runs the search, and keeps its counts as attributes however it ends."""
        self._check_options(problem)
        method, seed = configured(self.method, self.settings), self.random_state
        with as_kdsl_error():
            self.seed_ = int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31))
        if not 0 <= self.seed_ < 2**63:
            raise KdslError(f"the seed is a whole number from 0 to 2^63 - 1, not {self.seed_}")
        identity = {"seed": str(self.seed_), "settings": repr(method), "metric": problem.metric}
        identity |= {"data": problem.fingerprint(), "gaps": problem.gaps_fingerprint()}
        identity["start kernels"] = "\n".join(map(str, problem.start))
        identity |= {"limit on columns": str(problem.max_columns)} if problem.max_columns else {}
        identity |= {"split": "plain"} if AS_BEFORE in problem.splitter.reasons else {}
        ledger = Ledger(identity, self.checkpoint and Path(self.checkpoint))
        if ledger.path:
            ensure_writable(ledger.path)
        if self.resume and not self._starts_over:
            kinds = {field.kind for field in problem.table.layout.fields.values()}
            retyped = bool(kinds - {"levels"}) or len(problem.table.gappy_columns()) > 0
            ledger.restore(
                retyped, partial(best_kernels, table=problem.table) if self.method == "auto" else None
            )
            problem = replace(problem, start=(*problem.start, *map(parse, ledger.inherited)))
        cluster = evaluator_at(self.scheduler) if self.scheduler else nullcontext(on_threads)
        with cluster as evaluator, limited_to(self.n_jobs), one_blas_thread():
            search = Search(self.seed_, ledger, self.max_evaluations, self.max_time, evaluator, self._watch)
            try:
                yield from method.run(search, problem)
            finally:
                self.n_evaluations_, self.n_discarded_ = search.evaluations, search.discarded
                self.n_resumed_, self.history_ = search.resumed, search.history
                self.was_cut_short_ = search.stopped
                ledger.save()

    def _watch(self, search: Search) -> None:
        if self.verbose:
            print(search, file=sys.stderr)
        if self.callback:
            self.callback(search)

    def _polished(self, outcome: Outcome | None) -> Outcome:
        if outcome is None:
            raise KdslError(
                "no candidate gave a usable kernel; allow more evaluations, or a larger population"
            )
        if not isinstance(configured(self.method, self.settings), Genetic):
            return outcome
        from kdsl.analysis.simplify import simplify

        members = tuple(member._replace(kernel=simplify(member.kernel)) for member in outcome.members)
        return replace(outcome, program=simplify(outcome.program), members=members)

    def _check_options(self, problem: Problem) -> None:
        counts = {"max_evaluations": self.max_evaluations, "n_jobs": self.n_jobs and abs(self.n_jobs)}
        for name, value in counts.items():
            if value is not None and not (isinstance(value, Integral) and value >= 1):
                raise KdslError(f"{name} must be a whole number from 1 (n_jobs may be -1), not {value!r}")
        if self.max_time is not None and not (isinstance(self.max_time, Real) and self.max_time > 0):
            raise KdslError(f"max_time is a number of seconds above 0, not {self.max_time!r}")
        if problem.start and self.method != "auto":
            raise KdslError(
                f"the method `{self.method}` breeds only its paper's trees; start kernels need `auto`"
            )
        for program in problem.start:
            vet(program, problem.table)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class KernelSearch(Evolver):
    """Evolves a kernel for any method: `fitness` takes the Gram matrix of the rows, and higher is better.

    It is called from several threads at once. A fitness that is not finite drops the candidate.
    """

    def __init__(
        self,
        fitness: Any,
        method: str = "gp",
        random_state: Any = 0,
        n_jobs: int | None = -1,
        max_evaluations: int | None = None,
        max_time: float | None = None,
        *,
        settings: dict[str, Any] | None = None,
        scheduler: str | None = None,
    ) -> None:
        self.fitness, self.method, self.random_state, self.n_jobs = fitness, method, random_state, n_jobs
        self.max_evaluations, self.max_time = max_evaluations, max_time
        self.settings, self.scheduler = settings, scheduler

    def fit(self, X: Any, y: None = None) -> Self:
        if self.method not in ("gp", "ktree") or not callable(self.fitness):
            raise KdslError(
                "`KernelSearch` takes a function of a Gram matrix, and the method `gp` or `ktree`"
            )
        table = self._training_table(X)
        ones = np.ones(len(table))
        problem = Problem(self._intake.table(table), ones, 0, ones, ones, measure=self.fitness)
        outcome = self._polished([None, *self._outcomes(problem)][-1])
        self.kernel_, self.front_, self.fitness_ = (
            compile(outcome.program),
            list(outcome.front),
            -outcome.front[-1].loss,
        )
        return self
