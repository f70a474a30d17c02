"""The model that users load and save."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kdsl.io.files import PathLike, naming
from kdsl.io.records import Record, read_record, write_record
from kdsl.io.schema import Schema
from kdsl.model.findings import Findings, FrontEntry, Member
from kdsl.model.format_1 import upgraded
from kdsl.model.predictor import Predictor
from kdsl.model.storage import fields_from, record_of


@dataclass(frozen=True, eq=False, repr=False)
class Model(Predictor):
    """Frozen. Its attributes are named as those of the estimators; `kernel_` alone needs scikit-learn."""

    schema_: Schema | None = None  # of the training file
    outcome_: Findings = field(default=Findings())

    def save(self, path: PathLike) -> None:
        """Writes a file without pickle, which `kdsl.load_model` and `kdsl predict` read."""
        write_record(path, "model", self.to_record())

    def to_record(self) -> Record:
        return record_of(self, self.schema_, self.outcome_)

    def __repr__(self) -> str:
        return f"<kdsl.Model: {self.training.machine} with {self.program.formula!r:.400}>"

    @property
    def kernel_(self) -> Any:
        from kdsl.compiler.kernel import Kernel

        return Kernel(self.program)

    @property
    def members_(self) -> list[Member]:
        from kdsl.compiler.kernel import Kernel

        confidences = [] if self.confidences is None else self.confidences.tolist()
        return [
            Member(Kernel(e.program), tuple(c)) for e, c in zip(self.expansions, confidences, strict=False)
        ]

    @property
    def C_(self) -> float:
        return self.training.C

    @property
    def epsilon_(self) -> float | None:
        return self.training.epsilon

    @property
    def classes_(self) -> np.ndarray | None:
        return self.classes

    @property
    def front_(self) -> list[FrontEntry]:
        return list(self.outcome_.front)

    @property
    def n_evaluations_(self) -> int:
        return self.outcome_.evaluations

    @property
    def n_discarded_(self) -> int:
        return self.outcome_.discarded

    @property
    def n_features_in_(self) -> int:
        return self.intake.layout.width


def load_model(path: PathLike) -> Model:
    """The model that `save` or a command wrote. The file runs no code."""
    record = read_record(path, "model")
    with naming(path):
        return model_from(upgraded(record) if record.format == 1 else record)


def model_from(record: Record) -> Model:
    return Model(*fields_from(record))
