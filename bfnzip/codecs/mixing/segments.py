"""Codes one segment. Its lanes are equal runs of it, which advance in lockstep and share all they learn.

A decoder must call the entropy coder between any two steps, and lanes spread the cost of that call.
"""

import itertools

import numpy as np

from bfnzip.codecs.coder import RangeReader, RangeWriter
from bfnzip.codecs.job import Job
from bfnzip.codecs.mixing.network import advances
from bfnzip.codecs.mixing.state import MARGIN, NODES, Design
from bfnzip.errors import ArchiveError

BATCH = 8192  # nibbles between reports of progress
MOST_RATIO = 2048  # that a stream may claim, which bounds the time that a forged one can waste


def _shape(size: int, design: Design) -> tuple[int, int]:
    """The bytes of a lane, and the number of lanes. They follow the square, as small inputs lose most."""
    lanes = min(max(size // design.lane_bytes, 1) ** 2, design.lanes)
    return -(-size // lanes), lanes


def nibbles_of(data: bytes, span: int, lanes: int) -> np.ndarray:
    """In the order of coding, after one step of zeros. The last lanes are padded with zeros."""
    grid = np.frombuffer(data.ljust(span * lanes, b"\0"), np.uint8).reshape(lanes, span).T
    return np.concatenate([np.zeros(lanes, np.uint8), np.stack([grid >> 4, grid & 15], 1).ravel()])


def encode(data: bytes, stride: int, design: Design, job: Job) -> bytes:
    span, lanes = _shape(len(data), design)
    walk, writer = design.start(span, lanes, stride), RangeWriter()
    nibbles, total, batch = nibbles_of(data, span, lanes), 2 * span * lanes, BATCH // lanes * lanes
    chances = np.empty((batch, NODES), np.float32)
    for first in range(0, total, batch):
        window = nibbles[first : first + batch + lanes].astype(np.int32)
        previous = window[:-lanes]
        next(advances(walk, previous, chances))
        writer.code(chances[: len(previous)], window[lanes:])
        job.advance(len(previous) / total)
    return writer.finish(len(data) // MOST_RATIO)


def decode(data: bytes, size: int, stride: int, design: Design, job: Job) -> bytes:
    if size // MOST_RATIO > len(data):
        raise ArchiveError("damaged archive: a segment is too short for its content")
    span, lanes = _shape(size, design)
    walk, reader = design.start(span, lanes, stride), RangeReader(data)
    nibbles, chances = np.zeros(lanes, np.int32), np.empty((lanes, NODES), np.float32)
    walker, only = advances(walk, nibbles, chances), chances[0]
    for first in range(0, 2 * span, BATCH // lanes):
        steps = min(BATCH // lanes, 2 * span - first)
        for _ in itertools.islice(walker, steps):
            if lanes == 1:
                nibbles[0] = reader.read_one(only)
            else:
                nibbles[:] = reader.code(chances, nibbles)
        job.advance(steps / (2 * span))
    next(walker)
    return walk.seen[MARGIN : MARGIN + size].tobytes()
