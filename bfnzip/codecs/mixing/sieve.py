"""Takes out what modelling would be wasted on: noise, and long repeats of earlier bytes.

Repeats are found across the whole input, which segments and lanes cannot see.
"""

from typing import NamedTuple

import numpy as np
import zstandard

from bfnzip.codecs.kernels import ODD, kernel
from bfnzip.codecs.wire import Fields, varints

CHUNK = 2**15  # noise is judged this much at a time
SMALLEST_NOISE = 2048  # zstd gains nothing on a few bytes of anything
SHORTEST_REPEAT = 1024
WINDOW = 64  # the bytes that the rolling hash covers
MODELLED, NOISE, REPEAT = range(3)


class Run(NamedTuple):
    kind: int
    size: int
    distance: int = 0  # of a repeat from its source, which it may overlap


@kernel
def _repeats(data: np.ndarray, places: np.ndarray, found: np.ndarray) -> int:
    """Fills `found` with (start, end, distance) and counts them. `places` has 2^18 entries."""
    count = done = key = position = 0
    while position < len(data):
        key = (key << 1) + (data[position] + 1) * ODD
        position += 1
        # Content chooses the places to look at, so both copies choose alike. The grid catches short cycles.
        if key >> 57 and position % 512:
            continue
        slot = key * ODD >> 46 & 0x3FFFF
        distance, places[slot] = position - places[slot], position
        start = end = position
        while start > max(done, distance) and data[start - 1] == data[start - 1 - distance]:
            start -= 1
        if position - start >= WINDOW:
            while end < len(data) and data[end] == data[end - distance]:
                end += 1
            if end - start >= SHORTEST_REPEAT:
                found[count, 0], found[count, 1], found[count, 2] = start, end, distance
                count, done, position = count + 1, end, end
    return count


def _is_noise(chunk: np.ndarray, packer: zstandard.ZstdCompressor) -> bool:
    """Neither the bytes nor, as in a sampled signal, their differences give zstd anything."""
    return len(chunk) >= SMALLEST_NOISE and all(
        len(packer.compress(view.data)) > 0.99 * len(view)
        for view in (chunk, np.diff(chunk[:SMALLEST_NOISE]))
    )


def sift(data: bytes) -> list[Run]:
    array, packer = np.frombuffer(data, np.uint8), zstandard.ZstdCompressor(1)
    found = np.empty((len(data) // SHORTEST_REPEAT, 3), np.int64)
    count = _repeats(array, np.zeros(2**18, np.int32), found)
    runs: list[Run] = []
    position = 0
    for start, end, distance in [*found[:count].tolist(), (len(data), len(data), 0)]:
        for chunk in np.array_split(array[position:start], max((start - position) // CHUNK, 1)):
            kind, size = NOISE if _is_noise(chunk, packer) else MODELLED, len(chunk)
            if runs and runs[-1].kind == kind:
                size += runs.pop().size
            runs.append(Run(kind, size))
        runs.append(Run(REPEAT, end - start, distance))
        position = end
    return [run for run in runs if run.size]


def bytes_of(kind: int, runs: list[Run], data: bytes) -> bytes:
    ends = np.cumsum([run.size for run in runs]).tolist()
    return b"".join(
        data[end - run.size : end] for run, end in zip(runs, ends, strict=True) if run.kind == kind
    )


def write(runs: list[Run]) -> bytes:
    """The last run's size is written as zero, since the total is known."""
    sizes = [run.size for run in runs[:-1]] + [0]
    return b"".join(
        varints(3 * size + run.kind, *[run.distance] * (run.kind == REPEAT))
        for run, size in zip(runs, sizes, strict=True)
    )


def read(fields: Fields, total: int) -> list[Run]:
    runs: list[Run] = []
    position = 0
    while position < total:
        # No encoder makes more runs than this, and each costs a decoder memory.
        room = total - position if len(runs) <= 3 * (total // SHORTEST_REPEAT) else 1
        size, kind = divmod(fields.number("a run", 0, 3 * room - 1), 3)
        distance = fields.number("a repeat's distance", 1, position) if kind == REPEAT else 0
        runs.append(Run(kind, size or total - position, distance))
        position += runs[-1].size
    return runs


def rebuild(runs: list[Run], modelled: bytes, noise: bytes) -> bytes:
    sources, out = {MODELLED: Fields(modelled), NOISE: Fields(noise)}, bytearray()
    for kind, size, distance in runs:
        if kind == REPEAT:
            start = len(out) - distance
            cycle = out[start : start + size]
            out += cycle * (size // len(cycle)) + cycle[: size % len(cycle)]
        else:
            out += sources[kind].take(size)
    return bytes(out)
