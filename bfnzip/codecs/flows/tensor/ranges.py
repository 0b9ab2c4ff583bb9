"""A range coder that kernels can call.

Each number of an array is predicted from the one before it, so symbols cannot be handed to constriction in
batches, and a call for each would cost more than the whole model. As with `codecs.coder`, a walk is written
once: each function takes the true symbol when writing, ignores it when reading, and returns it.
"""

from typing import NamedTuple

import numpy as np

from bfnzip.codecs.kernels import inline, subroutine
from bfnzip.codecs.simd import clamp

BYTES = 6  # of LOW and RANGE
TOP, BOTTOM = 1 << 8 * BYTES, 1 << 8 * BYTES - 8
PRECISION = 24  # bits of a probability, and of a uniform digit
LOW, RANGE, POSITION, WRITING = range(4)


class Stream(NamedTuple):
    state: np.ndarray  # a reader's LOW is how far the coded point lies into the range
    data: np.ndarray  # its last byte stands for all later ones


def writer(limit: int) -> Stream:
    return Stream(np.array([0, TOP, 0, True]), np.zeros(limit + 1, np.uint8))


def reader(data: bytes) -> Stream:
    padded = bytearray(data) + bytes(BYTES)
    return Stream(np.array([int.from_bytes(padded[:BYTES]), TOP, BYTES, False]), np.frombuffer(padded, "u1"))


def finish(stream: Stream) -> bytes | None:
    """What was written, or None if it reached the writer's limit."""
    low, _, position, _ = stream.state.tolist()
    if position >= len(stream.data) - 1:
        return None
    # The range is at least BOTTOM wide, so one more byte names a point in it.
    point = (int.from_bytes(stream.data[:position].tobytes()) << 8) + -(-low // BOTTOM)
    return point.to_bytes(position + 1).rstrip(b"\0")


@inline
def is_full(stream: Stream) -> bool:
    return stream.state[WRITING] and stream.state[POSITION] >= len(stream.data) - 1


@inline
def narrow(stream: Stream, start: int, size: int) -> None:
    state, data = stream
    low, position, last = state[LOW], state[POSITION], len(data) - 1
    if state[WRITING]:
        low += start
        carried = min(position, last) if low >= TOP else 0
        while carried:
            data[carried - 1] += 1
            carried = 0 if data[carried - 1] else carried - 1
        low &= TOP - 1
        while size < BOTTOM:
            data[min(position, last)] = low // BOTTOM
            low, size, position = low << 8 & TOP - 1, size << 8, position + 1
    else:
        low -= start
        while size < BOTTOM:
            low, size, position = (low << 8 | data[min(position, last)]) & TOP - 1, size << 8, position + 1
    state[LOW], state[RANGE], state[POSITION] = low, size, position


@subroutine
def code_bit(stream: Stream, chance: float, bit: bool) -> bool:
    """`chance` is that of a 1."""
    whole = stream.state[RANGE]
    ones = (whole >> PRECISION) * int(clamp(chance * 2**PRECISION, 1, 2**PRECISION - 1))
    if not stream.state[WRITING]:
        bit = stream.state[LOW] < ones
    narrow(stream, 0 if bit else ones, ones if bit else whole - ones)
    return bit


@subroutine
def code_uniform(stream: Stream, size: int, number: int) -> int:
    """One of range(size), a digit at a time. The first digit is wide, so rounding it up costs nothing."""
    found = 0
    while size > 1:
        shift = 0
        while size >> shift > 2**PRECISION:
            shift += 8
        digits = (size - 1 >> shift) + 1
        unit = stream.state[RANGE] // digits
        digit = number - found >> shift
        if not stream.state[WRITING]:
            digit = min(stream.state[LOW] // unit, digits - 1)
        narrow(stream, unit * digit, unit)
        found, size = found + (digit << shift), min(size - (digit << shift), 1 << shift)
    return found


@inline
def code_symbol(stream: Stream, cumulative: np.ndarray, count: int, symbol: int) -> int:
    """`cumulative` rises strictly from 0 to under 2^32 in `count` steps."""
    unit = stream.state[RANGE] // cumulative[count]
    if not stream.state[WRITING]:
        point, symbol = stream.state[LOW] // unit, 0
        for k in range(1, count):
            symbol += cumulative[k] <= point
    narrow(stream, unit * cumulative[symbol], unit * (cumulative[symbol + 1] - cumulative[symbol]))
    return symbol
