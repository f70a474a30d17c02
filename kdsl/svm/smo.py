"""Sequential minimal optimisation of the dual that C-SVC and epsilon-SVR share:

    minimise  b'Kb / 2 - targets'b + epsilon * sum|b|   with  sum(b) = 0  and  lower <= b <= upper.

A classifier has targets of -1 and +1, no epsilon, and one bound of each row at 0. A row with both bounds
at 0 takes no part, yet its residual stays current, which gives its decision value for nothing. Pairs are
chosen by the second-order rule of Fan, Chen and Lin (JMLR 2005).
"""

from typing import Any, NamedTuple

import numpy as np

from kdsl.compiler.jit import jit

TOLERANCE = 1e-3
FLAT = 1e-12  # stands in for the curvature along a pair where that is zero or negative
ROUNDING = 1e-13  # a coefficient this near its bound is on it, or it would set the intercept
SHRINK_BELOW = 0.35  # share of the rows under which gathering them pays
LANES = 8
SLACK = 16  # values enough to reach the next cache line
CACHE_LINE = 64
INDEX_BITS = (1 << 24) - 1
MAGNITUDE_BITS = (1 << 63) - 1


class Dual(NamedTuple):
    """A problem and the point reached; `residuals` is always `targets - K @ coefficients`."""

    coefficients: np.ndarray
    residuals: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    epsilon: float


class Submatrix(NamedTuple):
    """`gram[members][:, members]`, whose rows are gathered when first needed, padded to whole vectors."""

    gram: np.ndarray
    members: np.ndarray
    rows: np.ndarray
    slots: np.ndarray  # where each member is in `rows`, or -1; last, how many are there
    vectors: np.ndarray  # the diagonal, then room for three more that the solver works in


@jit
def submatrix(gram: np.ndarray, members: np.ndarray) -> Submatrix:
    """`members` ascend. All of them make a view that copies nothing."""
    n, whole = len(members), len(members) == len(gram)
    width = (n + LANES - 1) // LANES * LANES
    slots, vectors = np.empty(n + 1, np.int64), _aligned(np.empty(4 * width + SLACK), np.int64(4), width)
    for t in range(width):
        vectors[0, t] = gram[members[t], members[t]] if t < n else 0.0
    for t in range(n):
        slots[t] = t if whole else -1
    slots[n] = 0
    rows = gram if whole else _aligned(np.empty(n * width + SLACK, gram.dtype), n, width)
    return Submatrix(gram, members, rows, slots, vectors)


@jit(inner=True)
def _aligned(room: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Loads that straddle cache lines would halve the speed of a step."""
    start = -np.int64(room.ctypes.data) % CACHE_LINE // room.itemsize
    return room[start : start + rows * columns].reshape((rows, columns))


@jit(allocates=False, forceinline=True, inner=True)
def _slot(matrix: Submatrix, i: int) -> int:
    if matrix.slots[i] < 0:
        matrix.slots[i] = matrix.slots[-1]
        matrix.slots[-1] += 1
        row, source = matrix.rows[matrix.slots[i]], matrix.gram[matrix.members[i]]
        for t in range(len(row) - LANES, len(row)):
            row[t] = 0
        for t in range(len(matrix.members)):
            row[t] = source[np.uint64(matrix.members[t])]
    return matrix.slots[i]


@jit(allocates=False, forceinline=True, inner=True)
def slopes(dual: Dual, t: int) -> tuple[float, float]:
    """What turns a residual into the gain of raising its coefficient, and into the cost of lowering it."""
    value = dual.coefficients[t]
    rise = -dual.epsilon if value >= 0 else dual.epsilon
    fall = -dual.epsilon if value > 0 else dual.epsilon
    return rise if value < dual.upper[t] else -np.inf, fall if value > dual.lower[t] else np.inf


@jit(forceinline=True, inner=True)
def _bits(value: float) -> Any:
    """Ordered as positive floats are. An integer maximum vectorises, with the index in its low bits."""
    return np.float64(value).view(np.int64)


@jit(allocates=False, forceinline=True, inner=True)
def _move(residuals: np.ndarray, rise: np.ndarray, step: float, first: np.ndarray, second: np.ndarray) -> int:
    """Update the residuals for a step along a pair, and return the row that now gains most by rising."""
    best = -MAGNITUDE_BITS
    for t in range(len(residuals)):
        residual = residuals[t] - step * (np.float64(first[t]) - second[t])
        residuals[t] = residual
        bits = _bits(residual + rise[t])
        best = max(best, (bits ^ ((bits >> 63) & MAGNITUDE_BITS)) & ~INDEX_BITS | t)
    return best & INDEX_BITS


@jit(allocates=False, forceinline=True, inner=True)
def _partner(
    residuals: np.ndarray, fall: np.ndarray, gain: float, row: np.ndarray, diagonal: np.ndarray, own: float
) -> tuple[int, int]:
    """The row whose fall lowers the objective most, and the bits of the widest violation."""
    best, widest = -MAGNITUDE_BITS, 0
    for t in range(len(residuals)):
        violation = max(_bits(gain - (residuals[t] + fall[t])), 0)
        curvature = max(_bits(own + diagonal[t] - 2.0 * row[t]), _bits(FLAT))
        # Bits are nearly logarithms, so this ranks violation^2 / curvature without dividing.
        best = max(best, (violation - (curvature >> 1)) & ~INDEX_BITS | t)
        widest = max(widest, violation)
    return best & INDEX_BITS, widest


@jit(allocates=False, inner=True)
def _descend(matrix: Submatrix, dual: Dual, tolerance: float, max_iter: int) -> tuple[int, bool]:
    values, lower, upper, vectors = dual.coefficients, dual.lower, dual.upper, matrix.vectors
    n, width = len(values), matrix.rows.shape[1]
    diagonal, residuals, rise, fall = vectors[0], vectors[1, :width], vectors[2], vectors[3]
    if n == 0:
        return 0, True
    i: Any = np.int64(0)  # a literal would compile the helpers twice
    for t in range(width):
        residuals[t] = dual.residuals[t] if t < n else 0.0
        rise[t], fall[t] = slopes(dual, t) if t < n else (-np.inf, np.inf)
        if residuals[t] + rise[t] > residuals[i] + rise[i]:
            i = t
    steps, converged = 0, False
    while True:
        if i >= n:  # padding leads only when no row can rise
            converged = True
            break
        gain, first = residuals[i] + rise[i], matrix.rows[_slot(matrix, i)]
        j, widest = _partner(residuals, fall, gain, first, diagonal, diagonal[i])
        if widest < _bits(tolerance) or j >= n:
            converged = widest < _bits(tolerance) and not np.isnan(gain)
            break
        violation, curvature = gain - (residuals[j] + fall[j]), diagonal[i] + diagonal[j] - 2.0 * first[j]
        # A step stops at zero, where the slope of |b| changes.
        ceiling, floor = upper[i] if values[i] >= 0 else 0.0, lower[j] if values[j] <= 0 else 0.0
        headroom, legroom = ceiling - values[i], values[j] - floor
        step = min(violation / (curvature if curvature > FLAT else FLAT), headroom, legroom)
        raised = ceiling if headroom - step <= ROUNDING * (abs(values[i]) + step) else values[i] + step
        lowered = floor if legroom - step <= ROUNDING * (abs(values[j]) + step) else values[j] - step
        stalled = raised == values[i] and lowered == values[j]
        if steps == max_iter or stalled or not 0 < violation < np.inf or not step > 0:
            break
        values[i], values[j], steps = raised, lowered, steps + 1
        rise[i], fall[i] = slopes(dual, i)
        rise[j], fall[j] = slopes(dual, j)
        i = _move(residuals, rise, step, first, matrix.rows[_slot(matrix, j)])
    for t in range(n):
        dual.residuals[t] = residuals[t]
    return steps, converged


@jit(allocates=False)
def extremes(dual: Dual) -> tuple[float, float]:
    """The highest gain and the lowest cost. At the optimum no gain exceeds a cost."""
    highest, lowest = -np.inf, np.inf
    for t in range(len(dual.residuals)):
        rise, fall = slopes(dual, t)
        highest, lowest = max(highest, dual.residuals[t] + rise), min(lowest, dual.residuals[t] + fall)
    return highest, lowest


@jit
def violators(dual: Dual) -> np.ndarray:
    """The rows that are in some violating pair."""
    (highest, lowest), found, m = extremes(dual), np.empty(len(dual.residuals), np.int64), 0
    for t in range(len(found)):
        rise, fall = slopes(dual, t)
        found[m] = t
        m += (dual.residuals[t] + rise >= lowest) | (dual.residuals[t] + fall <= highest)
    return found[:m]


@jit
def restrict(dual: Dual, rows: np.ndarray) -> Dual:
    """A copy of the problem in which only `rows` can move."""
    m = len(rows)
    part = Dual(np.empty(m), np.empty(m), np.empty(m), np.empty(m), dual.epsilon)
    for t in range(m):
        part.coefficients[t], part.residuals[t] = dual.coefficients[rows[t]], dual.residuals[rows[t]]
        part.lower[t], part.upper[t] = dual.lower[rows[t]], dual.upper[rows[t]]
    return part


@jit
def optimise(matrix: Submatrix, dual: Dual, tolerance: float, max_iter: int) -> tuple[int, bool]:
    """Improve `dual` in place from where it stands. Returns the steps taken and whether it converged.

    Steps come in rounds. A round works on the violators alone when those are few, which is shrinking.
    """
    n, steps = len(dual.residuals), 0
    while True:
        active = violators(dual)
        shrunk = len(active) < SHRINK_BELOW * n
        allowed = min(max_iter - steps, 100 + steps // 4 + (3 * n // 2 if shrunk else n // 4))
        if shrunk:
            part, members = restrict(dual, active), np.empty(len(active), np.int64)
            for t in range(len(active)):
                members[t] = matrix.members[active[t]]
            taken, converged = _descend(submatrix(matrix.gram, members), part, tolerance, allowed)
            _merge(matrix, dual, active, part.coefficients)
        else:
            taken, converged = _descend(matrix, dual, tolerance, allowed)
        steps += taken
        if converged and not (shrunk and taken):
            return steps, True
        if not converged and (taken < allowed or not allowed):
            return steps, False


@jit(allocates=False, inner=True)
def _merge(matrix: Submatrix, dual: Dual, rows: np.ndarray, coefficients: np.ndarray) -> None:
    for s in range(len(rows)):
        change = coefficients[s] - dual.coefficients[rows[s]]
        if change != 0:
            dual.coefficients[rows[s]], row = coefficients[s], matrix.rows[_slot(matrix, rows[s])]
            for t in range(len(dual.residuals)):
                dual.residuals[t] -= change * row[t]


@jit(allocates=False)
def intercept(dual: Dual) -> float:
    """The mean that the free rows ask for or, without any, the middle of the range the others allow."""
    total, free, (least, most) = 0.0, 0, extremes(dual)
    for t in range(len(dual.residuals)):
        rise, fall = slopes(dual, t)
        if rise == fall:
            total, free = total + dual.residuals[t] + rise, free + 1
    if free:
        return total / free
    if most == np.inf:
        return least if least > -np.inf else 0.0
    return (least + most) / 2 if least > -np.inf else most
