"""Arrays to bits: each is cut into chunks, which run on separate cores, and each chunk into columns."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from bfnzip.codecs.arrays import Array, ArrayShape, column_axis
from bfnzip.codecs.flows.tensor import lattice
from bfnzip.codecs.flows.tensor.design import design_of
from bfnzip.codecs.flows.tensor.lattice import Earlier
from bfnzip.codecs.flows.tensor.methods import Methods
from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.codecs.wire import Fields, joined

LONGEST_ALONE = 2**18  # numbers
LONGEST_PAIR = 2**21
LEAST_SQUARE = 16
EARLIER = 6  # columns that one is predicted from
T = TypeVar("T")


def refusal(part: Array, model: Model) -> str | None:
    return None


def encode(parts: Sequence[Array], model: Model, job: Job) -> bytes:
    mirrored = [_is_symmetric(part.values) for part in parts]
    flags = bytes(flag for flag, part in zip(mirrored, parts, strict=True) if _is_square(part.values.shape))
    parts = [
        replace(p, values=np.triu(p.values)) if flag else p for flag, p in zip(mirrored, parts, strict=True)
    ]
    methods, pieces = Methods(model.built(design_of), job.level), chunks(parts)
    return flags + joined(_each(pieces, lambda number: write_chunk(pieces[number], methods), job))


def decode(data: bytes, shapes: Sequence[ArrayShape], model: Model, job: Job) -> list[Array]:
    parts = [Array(np.empty(shape.sides, shape.kind.dtype), shape.kind) for shape in shapes]
    methods, pieces, fields = Methods(model.built(design_of)), chunks(parts), Fields(data)
    mirrored = [part for part in parts if _is_square(part.values.shape) and fields.number("a symmetry", 0, 1)]
    coded = fields.streams(len(pieces))
    _each(pieces, lambda number: _read_chunk(Fields(coded[number]), pieces[number], methods), job)
    for part in mirrored:
        np.copyto(part.values, part.values.T, where=np.tri(len(part.values), k=-1, dtype=bool))
    return parts


def chunks(parts: Sequence[Array]) -> list[Array]:
    """Views of even size, cut across the longest axis. They come in pairs, since cores do."""
    found = []
    for part in parts:
        size, axis = part.values.size, int(np.argmax(part.values.shape))
        count = 1 if size <= LONGEST_ALONE else min(2 * -(-size // LONGEST_PAIR), part.values.shape[axis])
        found += [Array(values, part.kind) for values in np.array_split(part.values, count, axis)]
    return found


def write_chunk(chunk: Array, methods: Methods) -> bytes:
    coded = []

    def write(values: np.ndarray, earlier: Sequence[Earlier]) -> np.ndarray:
        data, mask = lattice.write(values, chunk.kind, earlier, methods)
        coded.append(data)
        return mask

    _walk(chunk, write, methods.level != "fast")
    return b"".join(coded)


def _read_chunk(fields: Fields, chunk: Array, methods: Methods) -> None:
    def read(values: np.ndarray, earlier: Sequence[Earlier]) -> np.ndarray:
        values[...], mask = lattice.read(fields, values.shape, chunk.kind, earlier, methods)
        return mask

    _walk(chunk, read, True)


def _walk(chunk: Array, code: Callable[[np.ndarray, Sequence[Earlier]], np.ndarray], linked: bool) -> None:
    """`code` takes a view of each column, and if `linked` the columns before it. It gives the holes."""
    values = np.atleast_1d(chunk.values.squeeze())
    axis = column_axis(values.shape)
    columns = [values] if axis is None else list(np.moveaxis(values, axis, 0))
    earlier: deque[Earlier] = deque(maxlen=EARLIER)
    for number, column in enumerate(columns, 1):
        mask = code(column, list(earlier))
        if linked and number < len(columns):
            earlier.appendleft(Earlier.of(column, chunk.kind, mask))


def _is_square(sides: tuple[int, ...]) -> bool:
    return len(sides) == 2 and sides[0] == sides[1] >= LEAST_SQUARE


def _is_symmetric(values: np.ndarray) -> bool:
    """Then only the upper triangle is coded, over a background of zeros."""
    bits = values.view(f"u{values.itemsize}")
    return _is_square(bits.shape) and np.array_equal(bits[0], bits[:, 0]) and np.array_equal(bits, bits.T)


def _each(pieces: Sequence[Array], work: Callable[[int], T], job: Job) -> list[T]:
    total = sum(piece.values.size for piece in pieces)

    def reporting(number: int) -> T:
        # A program may have told numpy to raise on what is harmless here, such as an underflow.
        with np.errstate(all="ignore"):
            done = work(number)
        job.advance(pieces[number].values.size / total)
        return done

    return list(job.map(reporting, range(len(pieces))))
