"""The flow's base distribution, and the coding of one key under it.

The offset from the predicted location falls into one of BINS bins, whose width follows the predicted scale.
They start with the mass of a Student's t with two degrees of freedom. Each candidate adds a spike at its key.
"""

from typing import Any

import numpy as np

from bfnzip.codecs.flows.tensor import ranges
from bfnzip.codecs.flows.tensor.design import BINS, CANDIDATES, SLOTS
from bfnzip.codecs.flows.tensor.line import INTEGERS, Line, key_after, value_of
from bfnzip.codecs.flows.tensor.ranges import Stream
from bfnzip.codecs.kernels import f32, inline, subroutine
from bfnzip.codecs.simd import LANES, Vector, clamp, floor, if_less, load, sqrt, store, total

FAR = 1e12
# Where each bin starts, in widths from the start of the central one.
EDGES = np.array([-FAR, -96, -32, -18, -12, -9, *range(-7, 9), 10, 13, 19, 33, 97, *[FAR] * 6], np.float32)
BIN_OF = np.searchsorted(EDGES, np.arange(-128, 128), "right") - 1
WIDTHS_A_SCALE = 2.8
DOUBLINGS = 64
MOST_HALVINGS = 24

BASE = np.dtype(
    [
        ("mass", "f4", SLOTS),
        ("truth", "f4", SLOTS),  # the share of each slot's mass that the coded key has
        ("table", "f4", SLOTS),  # the bins' masses with their spikes
        ("onward", "f4", (DOUBLINGS, 2)),  # how often a key in a tail did not and did lie further out
        ("cumulative", "i8", SLOTS),
        ("candidates", "i8", CANDIDATES),  # keys, or -1
        ("values", "f8", CANDIDATES),
        ("bins", "i8", CANDIDATES),
        ("excluded", "i8", CANDIDATES),
        ("centre", "i8"),  # the key nearest to the location
        ("keys", "i8"),  # in a central bin, up to 2^30
        ("spacing", "f8"),  # of the keys there
        ("start", "f8"),  # of the central bin
        ("width", "f8"),
    ]
)
Base = Any


@inline
def _below(offset: Vector) -> Vector:
    return offset / sqrt(offset * offset + 1.5)


@inline
def place(base: Base, line: Line, location: float, scale: float, lowest: float, highest: float) -> float:
    """Lays the bins out and gives them their masses. Returns the scale, widened for the keys' spacing."""
    above = min(key_after(line, location), line.top)
    centre = value_of(line, above)
    base.spacing = spacing = max(centre - value_of(line, above - 1), line.finest)
    is_past = (above > 0) & (centre - location > spacing / 2)
    above, centre = above - is_past, centre - spacing * is_past
    scale += spacing / 10
    keys = max(np.floor(scale / (spacing * WIDTHS_A_SCALE) + 0.5), 1)
    base.centre, base.keys, base.width = above, min(keys, 2.0**30), keys * spacing
    base.start = centre - (np.floor(keys / 2) + 0.5) * spacing
    inverse = 1 / scale
    first, width = f32((base.start - location) * inverse), f32(base.width * inverse)
    least = clamp((lowest - location - spacing / 2) * inverse, -FAR, -1e-3)
    most = clamp((highest - location + spacing / 2) * inverse, 1e-3, FAR)
    for at in range(0, SLOTS, LANES):
        left = clamp(load(EDGES, (at,)) * width + first, least, most)
        right = clamp(load(EDGES, (at + 1,)) * width + first, least, most)
        store(base.mass, (at,), if_less(left, right, clamp(_below(right) - _below(left), 1e-6, 2), 0))
    for k in range(CANDIDATES):
        base.mass[BINS + k] = f32(0.01) * (base.candidates[k] >= 0)
    return scale


@inline
def _bin_of(offset: float) -> int:
    return BIN_OF[np.uint8(clamp(floor(offset) + f32(128), 0, 255))]


@inline
def _first_key(base: Base, line: Line, bin: int) -> int:
    if 0 < bin < BINS:
        return key_after(line, base.start + base.width * EDGES[np.uint8(bin)])
    return line.top + 1 if bin else 0


@subroutine
def _narrow_tail(stream: Stream, base: Base, line: Line, upper: bool, keys: tuple[int, int], key: int) -> Any:
    """The stretch of a tail that holds the key. Each is twice as far out as the one before."""
    (low, high), reach = keys, base.width * EDGES[BINS - 1 if upper else 1]
    for step in range(2 * DOUBLINGS):
        reach *= 2
        edge, counts = key_after(line, base.start + reach), base.onward[min(step, DOUBLINGS - 1)]
        if low < edge < high:
            chance = (counts[1] + 1.0) / (counts[0] + counts[1] + 2.0)
            onward = ranges.code_bit(stream, chance, (key >= edge) == upper)
            counts[int(onward)] += 1
            low, high = (edge, high) if onward == upper else (low, edge)
            if not onward:
                break
        elif (edge >= high) == upper:
            break
    return low, high


@inline
def _is_even(line: Line, low: int, high: int) -> bool:
    """Whether the keys from `low` to before `high` are evenly spaced."""
    return line.shift == INTEGERS or not (low + line.origin ^ high - 1 + line.origin) >> 52 - line.shift


@subroutine
def _narrow_floats(stream: Stream, line: Line, low: int, high: int, key: int) -> tuple[int, int]:
    """Floats crowd towards zero, so a stretch is halved by value until its keys are evenly spaced."""
    for _ in range(MOST_HALVINGS):
        if high - low < 2 or _is_even(line, low, high):
            break
        middle = key_after(line, (value_of(line, low) + value_of(line, high - 1)) / 2)
        middle = min(max(middle, low + 1), high - 1)
        low, high = (middle, high) if ranges.code_bit(stream, 0.5, key >= middle) else (low, middle)
    return low, high


@inline
def _excluded_below(base: Base, count: int, key: int) -> int:
    below = 0
    for k in range(count):
        below += base.excluded[k] < key
    return below


@subroutine
def _code_within(stream: Stream, base: Base, line: Line, bin: int, keys: tuple[int, int], key: int) -> int:
    """A key of a wide bin: is it one of the candidates there, and if not, which of the others?"""
    (low, high), count = keys, 0
    share = float(base.mass[bin]) / (high - low)
    for k in range(CANDIDATES):
        candidate = base.candidates[k]
        if base.bins[k] != bin or not low <= candidate < high:
            continue
        own, rest = share, share * (high - low - count - 1)
        for other in range(k, CANDIDATES):
            if base.candidates[other] == candidate:
                own, base.bins[other] = own + base.mass[BINS + other], -1
            elif base.bins[other] == bin:
                rest += base.mass[BINS + other]
        if count == high - low - 1 or ranges.code_bit(stream, own / (own + rest), key == candidate):
            return candidate
        base.excluded[count], count = candidate, count + 1
    if bin == 0 or bin == BINS - 1:
        low, high = _narrow_tail(stream, base, line, bin > 0, keys, key)
    low, high = _narrow_floats(stream, line, low, high, key)
    first = low - _excluded_below(base, count, low)
    size = high - _excluded_below(base, count, high) - first
    rank = first + ranges.code_uniform(stream, size, key - _excluded_below(base, count, key) - first)
    key = rank
    for _ in range(count):
        key = rank + _excluded_below(base, count, key + 1)
    return key


@inline
def code(stream: Stream, base: Base, line: Line, key: int) -> int:
    """Codes a key under the masses as they now are, and fills in `truth`."""
    left, right, inverse = load(base.mass, (0,)), load(base.mass, (LANES,)), 1 / base.width
    store(base.table, (0,), left)
    store(base.table, (LANES,), right)
    for k in range(CANDIDATES):
        base.bins[k] = bin = _bin_of((base.values[k] - base.start) * inverse)
        base.table[np.uint8(bin)] += base.mass[BINS + k]
    factor, running = f32(2**30) / (total(left + right) + f32(1e-25)), 0
    for k in range(BINS):
        running += int(base.table[k] * factor) + 1
        base.cumulative[k + 1] = running
    writing = stream.state[ranges.WRITING]
    if writing:
        bin = _bin_of((value_of(line, key) - base.start) * inverse)
    else:
        bin = ranges.code_symbol(stream, base.cumulative, BINS, 0)
    while True:
        low, high = _first_key(base, line, bin), _first_key(base, line, bin + 1)
        if not writing or low <= key < high:
            break
        bin += 1 if key >= high else -1  # rounding put it in the bin next door
    if writing:
        ranges.code_symbol(stream, base.cumulative, BINS, bin)
    is_plain = (bin > 0) & (bin < BINS - 1) & _is_even(line, low, high)
    for k in range(CANDIDATES):
        is_plain &= base.bins[k] != bin
    if high - low < 2:
        key = low
    elif is_plain:
        key = low + ranges.code_uniform(stream, high - low, key - low)
    else:
        key = _code_within(stream, base, line, bin, (low, high), key)
    key = min(key, line.top)
    store(base.truth, (0,), 0)
    store(base.truth, (LANES,), 0)
    base.truth[np.uint8(bin)] = max(1 / max(high - low, 1), 1e-9)
    for k in range(CANDIDATES):
        base.truth[BINS + k] = base.candidates[k] == key
    return key
