"""C-support vector classification with any kernel."""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from kdsl.compiler.engine import Engine, Rows
from kdsl.compiler.kernel import Kernel
from kdsl.language.errors import KdslError
from kdsl.model.pairs import class_decisions, class_scores, vote
from kdsl.splits.folds import make_folds
from kdsl.svm.calibration import calibrate
from kdsl.svm.machine import KernelMachine, as_kdsl_error, expansion_of
from kdsl.svm.nystrom import Landmarks
from kdsl.svm.primal import Whole
from kdsl.svm.problem import Problem
from kdsl.svm.smo import TOLERANCE
from kdsl.svm.training import Subset, Trained, train
from kdsl.table.memory import require_memory

CALIBRATION_FOLDS = 5


class KernelSVC(ClassifierMixin, KernelMachine):
    """scikit-learn's `SVC` for a kernel given as text or compiled, without the Gram matrix of a large set.

    `loss` may also be "squared_hinge" or "logistic", whose exact fit holds the matrix of each pair.
    `probability` calibrates on five more fits, and `predict` then gives the likeliest class. `max_iter`
    caps the steps for each pair of classes, by default at ten million or 100 a row. `landmarks` fits the
    Nyström approximation on that many rows for each pair, or with "auto" on as many as pay. `random_state`
    draws landmarks and folds.
    """

    def __init__(
        self,
        kernel: Any = "rbf()",
        C: float = 1.0,
        class_weight: Any = None,
        probability: bool = False,
        *,
        loss: str = "hinge",
        tol: float = TOLERANCE,
        max_iter: int | None = None,
        landmarks: Landmarks | None = None,
        random_state: Any = 0,
    ) -> None:
        self.kernel, self.C, self.class_weight, self.probability = kernel, C, class_weight, probability
        self.loss = loss
        self.tol, self.max_iter, self.landmarks, self.random_state = tol, max_iter, landmarks, random_state

    def predict(self, X: Any) -> np.ndarray:
        codes = self._decide(X, self._choose)
        return self.classes_[codes]

    def decision_function(self, X: Any) -> np.ndarray:
        """As `SVC`'s: for two classes, positive for the second; for more, each class's votes."""
        return self._decide(X, class_decisions)

    def pair_decisions(self, X: Any) -> np.ndarray:
        """A column for each pair of classes, (0, 1), (0, 2), ..., positive for the pair's second class."""
        return self._decide(X)

    @available_if(lambda self: self.probability)
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._decide(X, self._probabilities)

    def _choose(self, decisions: np.ndarray) -> np.ndarray:
        return self._probabilities(decisions).argmax(axis=1) if self.calibration_ else vote(decisions)

    def _probabilities(self, decisions: np.ndarray) -> np.ndarray:
        if not self.calibration_:
            raise KdslError("the model was fitted without `probability`; fit it again")
        return self.calibration_.probabilities(class_scores(decisions))

    def _learn(
        self,
        kernel: Kernel,
        engine: Engine,
        rows: Rows,
        y: np.ndarray,
        weights: np.ndarray,
        rng: Any,
        whole: Whole | None,
    ) -> Trained:
        classes, codes = _encoded(y)
        class_weight = self._class_weights(classes, y)
        costs = self.C * weights * class_weight[codes]
        if np.count_nonzero(np.bincount(codes, costs)) < 2:
            raise KdslError("a classifier needs rows of two classes with a weight above 0, but got one class")
        n_pairs = len(classes) * (len(classes) - 1) // 2
        require_memory(50 * len(y) * len(classes) + 1000 * n_pairs, f"a fit of {len(classes):,} classes")
        problem = Problem(self.loss, codes, costs)  # type: ignore[arg-type]
        usual = np.bincount(codes, costs) / np.bincount(codes)

        def train_on(used: np.ndarray) -> Trained:
            members = [np.flatnonzero(used & (codes == code)) for code in range(len(classes))]
            subsets = []
            for pair in map(list, combinations(range(len(classes)), 2)):
                first, second = (members[code] for code in pair)
                signs, teaching = (
                    np.repeat([-1.0, 1.0], [len(first), len(second)]),
                    partial(_signed, classes[pair], usual[pair]),
                )
                subsets.append(
                    Subset(
                        np.append(first, second),
                        signs,
                        partial(whole.summed, kernel.program, teaching) if whole else None,
                    )
                )
            return train(engine, rows, problem, subsets, self._settings(), rng)

        trained, calibration = train_on(costs > 0), None
        if self.probability:
            folds = make_folds(codes, CALIBRATION_FOLDS, rng, stratify=True)
            scores = np.empty((len(y), len(classes)))
            for held in (folds == fold for fold in range(folds.max() + 1)):
                expansion = expansion_of(kernel, engine, rows, train_on((costs > 0) & ~held))
                scores[held] = expansion.decide(rows[np.flatnonzero(held)], class_scores)
            calibration = calibrate(scores, codes, costs)
        self.classes_, self.class_weight_, self.calibration_ = classes, class_weight, calibration
        return trained

    def _class_weights(self, classes: np.ndarray, y: np.ndarray) -> np.ndarray:
        if self.class_weight is None:
            return np.ones(len(classes))
        with as_kdsl_error():
            weights = compute_class_weight(self.class_weight, classes=classes, y=y)
        if not ((weights >= 0) & (weights < np.inf)).all():
            raise KdslError("class_weight holds a weight that is negative or not finite")
        return weights


def _signed(pair: np.ndarray, costs: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sides = y == pair[:, None]
    return np.where(sides[1], 1.0, -1.0), costs @ sides


def _encoded(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # scikit-learn's check takes longer than a small fit, and whole numbers cannot fail it.
    if y.dtype.kind not in "biu" and not (
        y.dtype.kind == "f" and (np.abs(y) < 2**53).all() and not (y % 1).any()
    ):
        try:
            with as_kdsl_error():
                check_classification_targets(y)
        except TypeError:
            raise KdslError("y has a missing label, or labels of different types") from None
    return np.unique(y, return_inverse=True)
