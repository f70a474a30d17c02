"""The compiled loops of the LIBSVM reader. Their text always ends in a line end, which bounds every loop."""

from functools import cache

import numpy as np

from kdsl.compiler.jit import jit
from kdsl.io.schema import MAX_INDEX

TAB, LF, CR, SPACE, HASH, PLUS, MINUS, POINT, ZERO, NINE, COLON, SMALL_E = b"\t\n\r #+-.09:e"
Q, I, D = b"qid"  # noqa: E741
LOWEST_POWER, HIGHEST_POWER = -300, 280
EXACT_POWERS = np.array([float(10**power) for power in range(23)])

# These loops allocate nothing, and counting references to their arrays would take most of their time.
leaf = jit(allocates=False, inner=True)


@cache
def powers_of_ten() -> tuple[np.ndarray, np.ndarray]:
    """The leading 64 bits of each power, and the power of two that scales a product with them."""
    bits, scales = [], []
    for power in range(LOWEST_POWER, HIGHEST_POWER + 1):
        scaled = (10 ** max(power, 0) << 1100) // 10 ** max(-power, 0)
        bits.append(scaled >> scaled.bit_length() - 64)
        scales.append(2.0 ** (scaled.bit_length() - 1100))
    return np.array(bits, np.uint64), np.array(scales)


@leaf
def _nearest_float(digits: int, leading_bits: int) -> float:
    """digits * leading_bits / 2^64 rounded to 53 bits; NaN if the bits cut off could change the rounding."""
    wide = np.uint64(digits)
    shift = np.uint64(0)
    for step in (32, 16, 8, 4, 2, 1):
        if wide >> np.uint64(64 - step) == 0:
            wide <<= np.uint64(step)
            shift += np.uint64(step)
    half, low = np.uint64(32), np.uint64(0xFFFFFFFF)
    a, b, c, d = wide >> half, wide & low, leading_bits >> half, leading_bits & low
    product = a * c + (a * d >> half) + (b * c >> half)
    # The true product lies less than 4 above, or 4 + 2^shift if digits were cut off.
    slack = np.uint64(4) + (np.uint64(1) << shift if digits >= 10**18 else np.uint64(0))
    if product + slack < product or np.float64(product) != np.float64(product + slack):
        return np.nan
    return np.float64(product) / np.float64(np.uint64(1) << shift)


@leaf
def _byte(text: np.ndarray, at: int) -> int:
    return np.int64(text[np.uint64(at)])  # type: ignore[return-value]


@leaf
def _ends_token(byte: int) -> bool:
    return (byte == SPACE) | (byte == LF) | (byte == CR) | (byte == TAB) | (byte == HASH)


@leaf
def _number(text: np.ndarray, at: int, bits: np.ndarray, scales: np.ndarray) -> tuple[float, int]:
    """The correctly rounded value, or NaN if Python must work it out; and where it ends, or -1."""
    byte = _byte(text, at)
    sign = -1.0 if byte == MINUS else 1.0
    at += (byte == MINUS) | (byte == PLUS)
    start, point, cut = at, -1, 0
    digits = np.uint64(0)
    while True:
        byte = _byte(text, at)
        if ZERO <= byte <= NINE:
            if digits < np.uint64(10**18):
                digits = digits * np.uint64(10) + np.uint64(byte - ZERO)
            else:
                cut += 1
        elif byte == POINT and point < 0:
            point = at
        else:
            break
        at += 1
    if at - start == (point >= 0):
        return 0.0, -1
    power = cut - (at - point - 1 if point >= 0 else 0)
    if byte | 32 == SMALL_E:
        byte = _byte(text, at + 1)
        at += 1 + ((byte == MINUS) | (byte == PLUS))
        start, exponent = at, 0
        while ZERO <= _byte(text, at) <= NINE:
            exponent = min(exponent * 10 + _byte(text, at) - ZERO, 10**12)
            at += 1
        if at == start:
            return 0.0, -1
        power += -exponent if byte == MINUS else exponent
    if digits == 0:
        return sign * 0.0, at
    if digits <= np.uint64(2**53) and -22 <= power <= 22:
        exact = sign * np.int64(digits)
        return (exact * EXACT_POWERS[power] if power >= 0 else exact / EXACT_POWERS[-power]), at
    if not LOWEST_POWER <= power <= HIGHEST_POWER:
        return np.nan, at
    return sign * _nearest_float(digits, bits[power - LOWEST_POWER]) * scales[power - LOWEST_POWER], at


@jit(allocates=False)
def scan(
    text: np.ndarray,
    bits: np.ndarray,
    scales: np.ndarray,
    labels: np.ndarray,
    lines: np.ndarray,
    lengths: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    hard: np.ndarray,
) -> tuple[int, int, int, int, int, int]:
    """Fill the arrays: labels with a NUL after each; a line number and a length for each row; an index and a
    value for each entry; and the start of each token whose value is left as NaN.

    Returns the start of the first bad token or -1, then how many lines, label bytes, rows, entries and
    hard tokens were found.
    """
    at = line = label_bytes = rows = entries = hard_tokens = 0
    row_start = -1
    while at < len(text):
        byte = _byte(text, at)
        if byte == SPACE or byte == TAB:  # noqa: SIM109
            at += 1
        elif byte == HASH:
            while _byte(text, at) != LF and _byte(text, at) != CR:
                at += 1
        elif byte == LF or byte == CR:  # noqa: SIM109
            if row_start >= 0:
                lines[rows], lengths[rows] = line, entries - row_start
                rows, row_start = rows + 1, -1
            at += 1
            line += byte == LF or at == len(text) or _byte(text, at) != LF
        elif row_start < 0:
            row_start, end = entries, at
            while not _ends_token(_byte(text, end)) and _byte(text, end) != COLON:
                end += 1
            while _byte(text, end) != COLON and at < end:
                labels[label_bytes] = _byte(text, at)
                at, label_bytes = at + 1, label_bytes + 1
            labels[label_bytes] = 0
            label_bytes += 1
        elif (
            byte == Q
            and _byte(text, at + 1) == I
            and _byte(text, at + 2) == D
            and _byte(text, at + 3) == COLON
        ):
            while not _ends_token(_byte(text, at)):
                at += 1
        else:
            start, index = at, 0
            while ZERO <= byte <= NINE and index <= MAX_INDEX:
                index, at = index * 10 + byte - ZERO, at + 1
                byte = _byte(text, at)
            if at == start or byte != COLON or index > MAX_INDEX:
                return start, line, label_bytes, rows, entries, hard_tokens
            value, at = _number(text, at + 1, bits, scales)
            if at < 0 or not _ends_token(_byte(text, at)):
                return start, line, label_bytes, rows, entries, hard_tokens
            if value != value:
                hard[hard_tokens] = start
                hard_tokens += 1
            indices[entries], values[entries] = index, value
            entries += 1
    return -1, line, label_bytes, rows, entries, hard_tokens
