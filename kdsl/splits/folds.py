"""Dealing rows into folds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kdsl.language.errors import KdslError

MANY_GROUPS = 2000  # If all are small as well, they are dealt as single rows are.


@dataclass(frozen=True, eq=False)
class Folds:
    """Each row's fold, from 0. A forward fold is predicted from earlier ones; the first, from the rest."""

    numbers: np.ndarray
    is_forward: bool = False

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Masks of the rows to train on, and of those held out."""
        for fold in range(self.numbers.max() + 1):
            held = self.numbers == fold
            yield self.numbers < fold if self.is_forward and fold else ~held, held


def folds_in_time(times: np.ndarray, k: int) -> np.ndarray:
    """Rows of one time stay together, so there may be fewer than `k` folds; but two times give two."""
    values, counts = np.unique(times, return_counts=True)
    before, size = counts.cumsum()[:-1], len(times) / k
    if not len(before):
        return np.zeros(len(times), np.int64)
    usable = np.flatnonzero(np.minimum(before, len(times) - before) >= size / 4)
    usable = usable if len(usable) else np.arange(len(before))
    cuts = {usable[np.abs(before[usable] - size * fold).argmin()] for fold in range(1, k)}
    return np.searchsorted(values[sorted(cuts)], times)


def make_folds(
    y: np.ndarray, k: int, rng: np.random.Generator, *, stratify: bool, groups: np.ndarray | None = None
) -> np.ndarray:
    """Each row's fold, from 0. Fewer than `k` rows or groups give that many folds, none of them empty."""
    if k < 2:
        raise KdslError(f"cross-validation needs at least 2 folds, not {k}")
    n = len(y)
    classes = np.unique(y, return_inverse=True)[1] if stratify else np.zeros(n, np.int64)
    if groups is not None:
        return _deal_groups(classes, np.unique(groups, return_inverse=True)[1], k, rng)
    folds = np.empty(n, np.int64)
    order = np.empty(n, np.int64)
    order[rng.permutation(n)] = np.arange(n)
    folds[order[_by_class(classes[order])]] = np.arange(n) % k
    return folds


def _by_class(codes: np.ndarray) -> np.ndarray:
    """A stable order, which NumPy finds in linear time for short integers."""
    return np.argsort(codes.astype(np.min_scalar_type(codes.max(initial=0))), kind="stable")


def places_in_class(codes: np.ndarray) -> np.ndarray:
    """For each row, how many earlier ones have its class."""
    places, sizes = np.empty(len(codes), np.int64), np.bincount(codes)
    places[_by_class(codes)] = np.arange(len(codes))
    return places - (sizes.cumsum() - sizes)[codes]


def _deal_groups(classes: np.ndarray, groups: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Largest first, each group joins the fold that has least of its classes, then the smallest fold."""
    sizes, class_sizes = np.bincount(groups), np.bincount(classes)
    if len(sizes) > MANY_GROUPS and sizes.max() * MANY_GROUPS < len(groups):
        firsts = np.unique(groups, return_index=True)[1]
        return make_folds(classes[firsts], k, rng, stratify=True)[groups]
    counts = np.zeros((len(sizes), len(class_sizes)))
    np.add.at(counts, (groups, classes), 1)
    held, filled = np.zeros((k, len(class_sizes))), np.zeros(k)
    folds = np.empty(len(sizes), np.int64)
    for group in np.lexsort((rng.permutation(len(sizes)), -sizes)):
        folds[group] = fold = np.lexsort((filled, held @ (counts[group] / class_sizes)))[0]
        held[fold] += counts[group]
        filled[fold] += sizes[group]
    return folds[groups]


def sample_rows(total: int, codes: np.ndarray | None, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most `count` rows, shuffled, with any classes in their shares and each of them present."""
    order = rng.permutation(total)
    if codes is not None and count < total:
        shares = places_in_class(codes[order]) / np.bincount(codes)[codes[order]]
        early = np.flatnonzero(shares <= np.partition(shares, count)[count])
        order = order[np.sort(early[np.argsort(shares[early], kind="stable")[:count]])]
    return order[:count]
