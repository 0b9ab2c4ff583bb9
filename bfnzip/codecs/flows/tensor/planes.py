"""The quick way to code keys: differences along the axes, split into planes of bytes, through zstd."""

import math

import numpy as np
import zstandard

from bfnzip.codecs import floor
from bfnzip.codecs.flows.tensor.keys import Column, strides
from bfnzip.codecs.wire import Fields, sized, unfolded
from bfnzip.errors import ArchiveError

MOST_DIFFERENCES = 7
LEAST_TRIED, TRIED = 24, 4096  # keys


def encode(keys: np.ndarray, column: Column, level: str) -> bytes:
    axes = _axes(keys.reshape(column.sides))
    if axes and column.mantissa is not None and column.origin < 0 and len(keys) >= TRIED:
        # The keys of signed floats lie in two heaps, which flatters their differences.
        some = keys[-max(TRIED, 4 * max(strides(column.sides)[axis] for axis in axes)) :]
        axes = min([], axes, key=lambda tried: len(_packed(_planes(some, column, tried), "fast")))
    planes = _planes(keys, column, axes)
    return sized(bytes(axes)) + min(planes, _packed(planes, level), key=len)


def _packed(planes: bytes, level: str) -> bytes:
    """zstd's level 1 takes only long matches. In noisy planes, short ones cost more than they save."""
    if level == "fast":
        return zstandard.ZstdCompressor(1, write_content_size=False).compress(planes)
    return floor.zstd(planes, level)


def _planes(keys: np.ndarray, column: Column, axes: list[int]) -> bytes:
    words = keys.astype(_word(column.top))
    for axis in axes:
        step = strides(column.sides)[axis]
        words[step:] = words[step:] - words[:-step]
    if axes:
        words = words << 1 ^ -(words >> 8 * words.itemsize - 1)  # the sign goes to the lowest bit
    return words.view(np.uint8).reshape(len(words), -1).T.tobytes()


def decode(data: bytes, column: Column) -> np.ndarray:
    fields, word, count = Fields(data), _word(column.top), math.prod(column.sides)
    axes, size = fields.take(fields.number("differences", 0, MOST_DIFFERENCES)), count * word.itemsize
    planes = fields.rest() if len(fields) == size else floor.unzstd(fields.rest(), size)
    if len(planes) != size or max(axes, default=0) >= len(column.sides):
        raise ArchiveError("damaged archive: an array's bytes do not fit its shape")
    words = np.stack(list(np.frombuffer(planes, np.uint8).reshape(-1, count)), 1).view(word).ravel()
    if axes:
        words = unfolded(words)
    for axis in axes:
        words = words.reshape(-1, strides(column.sides)[axis]).cumsum(0, word).ravel()
    return np.minimum(words, column.top).astype(np.int64)


def _word(top: int) -> np.dtype:
    return np.min_scalar_type(top).newbyteorder("<")


def _axes(keys: np.ndarray) -> list[int]:
    """The axes to take differences along, in turn, as judged on three boxes along the diagonal."""
    if keys.size < LEAST_TRIED:
        return []
    sizes, room = list(keys.shape), TRIED
    for done, axis in enumerate(sorted(range(keys.ndim), key=keys.shape.__getitem__)):
        sizes[axis] = min(sizes[axis], max(1 << (room.bit_length() - 1) // (keys.ndim - done), 2))
        room = max(room // sizes[axis], 1)
    spare = [side - size for side, size in zip(keys.shape, sizes, strict=True)]
    corners = {tuple(free * quarter // 4 for free in spare): None for quarter in (1, 2, 3)}
    boxes = np.stack([keys[tuple(map(slice, corner, np.add(corner, sizes)))] for corner in corners])
    axes: list[int] = []
    cost = _bits(boxes - np.sort(boxes, None)[boxes.size // 2])
    while len(axes) < MOST_DIFFERENCES:
        tried = {
            axis: np.diff(boxes, axis=axis + 1) for axis in range(keys.ndim) if boxes.shape[axis + 1] > 1
        }
        least, axis = min(((_bits(found), axis) for axis, found in tried.items()), default=(cost, 0))
        if least >= 0.98 * cost:
            break
        axes, boxes, cost = [*axes, axis], tried[axis], least
    return axes


def _bits(differences: np.ndarray) -> float:
    return int(np.frexp(differences)[1].sum()) / differences.size
