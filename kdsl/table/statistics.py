"""What each fitted map learns from one column. None of it looks at the labels."""

import math

import numpy as np

from kdsl.language.levels import level_value, number_level
from kdsl.language.scales import Scale
from kdsl.table.table import Field, Table

DIGITS = 12
KNOTS = 21
LOG_OFFSETS = (1, 0.3, 0.1, 0.03, 0.01)  # in deviations
UNUSED, ONLY_GAPS = Scale(levels=()), Scale(levels=("",))


def scale_of(name: str, values: np.ndarray, field: Field) -> Scale:
    """`field` says whether the column is taken as levels."""
    present = np.sort(values[~np.isnan(values)])
    has_gaps = len(present) < len(values)
    if field.kind in ("levels", "text"):
        if name == "filled":
            return Scale()
        is_unused = field.kind == "text" and name not in ("onehot", "codes")
        return UNUSED if is_unused else Scale((*levels_of(present, field), *[""] * has_gaps))
    if name in ("filled", "codes", "onehot"):
        return Scale(gap=median(present), marked=bool(has_gaps) and name == "onehot")
    if not len(present) or present[0] == present[-1]:
        return ONLY_GAPS if has_gaps and len(present) else UNUSED
    scale = {"standard": _standard, "logscale": _logarithmic, "rank": _ranks}[name](present)
    return scale._replace(gap=median(present), marked=has_gaps)


def numeric_columns(table: Table) -> list[int]:
    """Those of numbers or dates that vary."""
    varying = np.flatnonzero(np.fmin.reduce(table.values) < np.fmax.reduce(table.values)).tolist()
    return [at for at in varying if table.layout.field(at).kind in ("number", "date")]


def central_row(table: Table, share: float = 0.5) -> Table:
    """Of each column, a cell that about this share of the others lie below."""
    ordered, counts = np.sort(table.values, axis=0), (~np.isnan(table.values)).sum(axis=0)
    return Table(np.take_along_axis(ordered, (counts[None] * share).astype(int), axis=0), table.layout)


def median(ordered: np.ndarray) -> float:
    """Of no values, 0. Halving first keeps it in range."""
    return (
        float(ordered[(len(ordered) - 1) // 2] / 2 + ordered[len(ordered) // 2] / 2) if len(ordered) else 0.0
    )


def levels_of(values: np.ndarray, field: Field) -> list[str]:
    """The spellings of these cells, sorted."""
    spellings = {level_value(level): level for level in field.levels}
    return sorted(spellings.get(value) or number_level(value) for value in np.unique(values).tolist())


def _standard(ordered: np.ndarray) -> Scale:
    peak = float(np.abs(ordered).max())  # Keeps the squares in range.
    spread = float((ordered / peak).std()) * peak or peak
    return Scale(centre=_near(float((ordered / peak).mean()) * peak, spread), spread=_near(spread, spread))


def _logarithmic(ordered: np.ndarray) -> Scale:
    """With the strongest logarithm that still takes a fair amount off the skew, if any does."""
    low, high, chosen = float(ordered[0]), float(ordered[-1]), _standard(ordered)
    if not 1e-150 < high - low < 1e150:
        return chosen
    if ((ordered == low) | (ordered == high)).all():  # Standardising would blow up a rare value.
        return chosen._replace(spread=_near((high - low) / math.sqrt(3), high - low))
    to_beat = _skew(ordered - low) - 0.3
    for offset in chosen.spread * np.array(LOG_OFFSETS):
        shift, floor = _near(offset - low, offset, 3), _near(offset / 2, offset / 2, 3)
        logs = np.log(np.maximum(ordered + shift, floor))
        if logs[0] < logs[-1] and _skew(logs) < to_beat:
            to_beat, chosen = _skew(logs) - 0.1, _standard(logs)._replace(shift=shift, floor=floor)
    return chosen


def _ranks(ordered: np.ndarray) -> Scale:
    """The share of rows below a value, ties counting half."""
    knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, KNOTS).round().astype(int)])
    shares = (ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")) / (2 * len(ordered))
    with np.errstate(over="ignore"):
        gaps = np.minimum(np.diff(knots, prepend=-np.inf), np.diff(knots, append=np.inf)).clip(max=1e300)
    short = tuple(_near(knot, gap, 4) for knot, gap in zip(knots.tolist(), gaps.tolist(), strict=True))
    return Scale(knots=short, shares=tuple(shares.round(4).tolist()))


def _near(value: float, scale: float, digits: int = DIGITS) -> float:
    """`value` to as many places as these digits of `scale` take, so that an offset keeps its precision."""
    return round(float(value), digits - 1 - math.floor(math.log10(scale))) + 0.0


def _skew(values: np.ndarray) -> float:
    centred = values / np.ptp(values)
    centred -= centred.mean()
    return float(abs(np.mean(centred * centred * centred)) / centred.std() ** 3)
