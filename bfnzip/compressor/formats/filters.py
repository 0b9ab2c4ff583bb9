"""PNG's row filters. Most encoders pick the one that leaves the smallest bytes, so that choice is free."""

import numpy as np

from bfnzip.codecs.kernels import helper, lean_kernel
from bfnzip.compressor.formats.compiled import at

NONE, SUB, UP, AVERAGE, PAETH, KINDS = range(6)


def undo(lines: np.ndarray, pixel_bits: int) -> np.ndarray:
    """The rows of lines that each start with their filter's number."""
    frame, step = _framed(lines[:, 1:], pixel_bits)
    _undo(frame, lines[:, 0].copy(), step)
    return frame[1:, step:]


def describe(rows: np.ndarray, kinds: np.ndarray, pixel_bits: int) -> bytes:
    """A bit for each filter in use, then each row's filter by its rank among those, without final zeros."""
    used = sum(1 << int(kind) for kind in np.unique(kinds))
    ranks = np.argmax(_ranking(*_framed(rows, pixel_bits), used) == kinds[:, None], axis=1)
    return bytes([used]) + ranks.astype(np.uint8).tobytes().rstrip(b"\0")


def apply(rows: np.ndarray, description: bytes, pixel_bits: int) -> bytes:
    """The lines that `undo` and `describe` were given."""
    frame, step = _framed(rows, pixel_bits)
    ranks = np.frombuffer(description[1:].ljust(len(rows), b"\0"), np.uint8)
    lines = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
    lines[:, 0] = _ranking(frame, step, description[0])[np.arange(len(rows)), ranks]
    _apply(frame, step, lines)
    return lines.tobytes()


def _framed(rows: np.ndarray, pixel_bits: int) -> tuple[np.ndarray, int]:
    """The rows with zeros above and to the left, and the bytes from one pixel to the next."""
    step = max(pixel_bits // 8, 1)
    return np.pad(rows, ((1, 0), (step, 0))), step


def _ranking(frame: np.ndarray, step: int, used: int) -> np.ndarray:
    """For each row, the filters in use from the likeliest on."""
    kinds = np.flatnonzero(used >> np.arange(KINDS) & 1).astype(np.uint8)
    if len(kinds) == 1:
        return np.broadcast_to(kinds, (len(frame) - 1, 1))
    costs = np.empty((len(frame) - 1, len(kinds)), np.int64)
    _weigh(frame, step, kinds, costs)
    return kinds[np.argsort(costs, axis=1, kind="stable")]


@helper
def _predict(kind: int, above: np.ndarray, row: np.ndarray, i: int, step: int) -> int:
    """For the byte at `i + step`."""
    left, up, corner = at(row, i), at(above, i + step), at(above, i)
    if kind == PAETH:
        from_left, from_up, from_corner = abs(up - corner), abs(left - corner), abs(left + up - 2 * corner)
        return left if from_left <= min(from_up, from_corner) else up if from_up <= from_corner else corner
    return left if kind == SUB else up if kind == UP else left + up >> 1 if kind == AVERAGE else 0


@lean_kernel
def _undo(frame: np.ndarray, kinds: np.ndarray, step: int) -> None:
    for y in range(len(kinds)):
        above, row, kind = frame[y], frame[y + 1], at(kinds, y)
        for i in range(len(row) - step):
            row[np.uint64(i + step)] = at(row, i + step) + _predict(kind, above, row, i, step)


@lean_kernel
def _apply(frame: np.ndarray, step: int, lines: np.ndarray) -> None:
    for y in range(len(lines)):
        above, row, line = frame[y], frame[y + 1], lines[y]
        kind = at(line, 0)
        for i in range(len(row) - step):
            line[np.uint64(i + 1)] = at(row, i + step) - _predict(kind, above, row, i, step)


@lean_kernel
def _weigh(frame: np.ndarray, step: int, kinds: np.ndarray, costs: np.ndarray) -> None:
    for y in range(len(costs)):
        above, row = frame[y], frame[y + 1]
        for k in range(len(kinds)):
            cost, kind = 0, at(kinds, k)
            for i in range(len(row) - step):
                cost += abs((at(row, i + step) - _predict(kind, above, row, i, step) + 128 & 255) - 128)
            costs[y, k] = cost
