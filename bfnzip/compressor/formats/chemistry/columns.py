"""Columns of numbers other than positions, such as forces and B factors, arranged for a byte codec."""

from array import array
from collections.abc import Sequence

import numpy as np

from bfnzip.codecs.wire import Fields, folded, unfolded, varints

MODELLED_BITS = 6  # below these, measured values are noise
MOST_BITS = 63
SPARSE = 4  # where fewer than one value in so many is not zero, those are listed with the gaps between them


def pack(values: Sequence[int], period: int) -> bytes:
    """Each value less the one `lag` before it, where that helps. `period` is the number of atoms a frame."""
    column = np.array(values, np.int64)
    candidates = []
    for lag in {0, 1, min(period, len(column))}:
        residuals = column - np.r_[np.zeros(lag, np.int64), column[:-lag]] if lag else column
        centre = int(np.sort(residuals)[len(column) // 2])
        sizes = folded(residuals - centre)
        distinct = len(np.unique(sizes))
        # Values that keep coming back are left whole, for the codec to recognise.
        repeats = 8 * distinct < len(column)
        bits = np.frexp(sizes)[1].clip(0, distinct.bit_length() if repeats else None).sum()
        candidates.append((int(bits) + bool(lag) * len(column) // 4, lag, centre, repeats, sizes))
    _, lag, centre, repeats, sizes = min(candidates, key=lambda candidate: candidate[:2])
    typical = int(np.sort(sizes)[len(column) * 9 // 10]).bit_length()
    noise = 0 if repeats else max(typical - MODELLED_BITS, 0)
    high = sizes >> noise
    places = np.flatnonzero(high)
    if SPARSE * len(places) < len(high):
        high = np.c_[np.diff(places, prepend=0), high[places]].ravel()
    low = b"".join(np.packbits(sizes >> bit & 1).tobytes() for bit in range(noise))
    return varints(len(column), lag, folded(centre), noise, len(high), *high.tolist()) + low


def unpack(fields: Fields, most: int) -> Sequence[int]:
    count = fields.number("a column's length", 1, most)
    lag, centre = fields.number("a lag", 0, count), fields.number("a column's centre", 0, 2**MOST_BITS - 1)
    noise = fields.number("a number of bits", 0, MOST_BITS)
    high = [fields.number("a value", 0, 2**MOST_BITS - 1) for _ in range(fields.number("a count", 0, count))]
    sizes = np.zeros(count, np.int64)
    if len(high) == count:
        sizes[:] = high
    else:
        sizes[np.cumsum(high[::2], dtype=np.int64)] = high[1::2]
    sizes <<= noise
    for bit in range(noise):
        plane = np.unpackbits(np.frombuffer(fields.take(-(-count // 8)), np.uint8), count=count)
        sizes |= plane.astype(np.int64) << bit
    column = unfolded(sizes) + unfolded(centre)
    if lag:
        column = np.r_[column, np.zeros(-count % lag, np.int64)].reshape(-1, lag).cumsum(0).ravel()
    return array("q", column[:count].tobytes())
