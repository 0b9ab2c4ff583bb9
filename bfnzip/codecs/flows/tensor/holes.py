"""Values that would spoil the prediction of the others: NaN, marks for missing data, and misfits.

They are coded apart, with a mask of where they are.
"""

from collections.abc import Iterator

import numpy as np

from bfnzip.codecs.arrays import Kind
from bfnzip.codecs.flows.tensor import floats
from bfnzip.codecs.flows.tensor.keys import SHORT, commonest, sample

LEAST_STEP = 8


def filled(values: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """With the value before in each hole, or the first that there is."""
    if not holes.any():
        return values
    return values[np.maximum.accumulate(np.where(holes, holes.argmin(), np.arange(len(values))))]


def missing(values: np.ndarray, kind: Kind) -> np.ndarray:
    """Where a value is not finite, or is a background far commoner than any other value, or is an extreme
    far from all the others, as -9999 or 1e20 would be."""
    holes = ~floats.is_finite(values, kind) if kind.mantissa else np.zeros(len(values), bool)
    values = filled(values, holes)
    bits = values.view(f"<u{values.itemsize}")
    if len(values) < SHORT:
        return holes
    for marks in _backgrounds(bits):
        values = filled(values, holes := holes | marks)
    low, high = _extremes(some := floats.numbers(sample(values), kind))
    inner = some[(some > low) & (some < high)]
    if not len(inner):
        return holes
    least, most = _extremes(inner)
    order = floats.Bits().whole(values, kind) if kind.mantissa else values
    for place in (order.argmin(), order.argmax()):
        extreme = float(floats.numbers(values[place : place + 1], kind)[0])
        if (gap := max(least - extreme, extreme - most)) > 2 * (most - least) > 0:
            marks = bits == bits[place]
            count = int(np.count_nonzero(marks))
            if gap * count > 1000 * (most - least):
                holes |= marks
    return holes


def off_step(whole: np.ndarray) -> np.ndarray | None:
    """Where whole numbers are off a step that nearly all the others share."""
    if len(whole) < SHORT or len(some := np.unique(sample(whole))) < 64:
        return None
    gaps = np.diff(some)
    step, count = commonest(np.gcd(np.gcd(gaps[2:], gaps[1:-1]), gaps[:-2]))
    if step < LEAST_STEP or 2 * count < len(gaps):
        return None
    off = whole % step != commonest(some % step)[0]
    return off if 16 * np.count_nonzero(off) < len(whole) else None


def _backgrounds(bits: np.ndarray) -> Iterator[np.ndarray]:
    """The places of each. There may be two, such as 0 and -0."""
    distinct, counts = np.unique(sample(bits), return_counts=True)
    least = max(counts.sum() // 6, 12 * np.sort(counts)[-3]) if len(counts) > 8 else len(bits)
    for background in distinct[counts > least]:
        marks = bits == background
        if counts[np.isin(distinct, background + np.array([-1, 1]).astype(bits.dtype))].sum() > 2:
            # The other values lead up to it, so only the inside of a run is a background.
            marks[1:-1] &= marks[:-2] & marks[2:]
        yield marks


def _extremes(numbers: np.ndarray) -> tuple[float, float]:
    return float(numbers.min()), float(numbers.max())
