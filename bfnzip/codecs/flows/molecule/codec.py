"""Molecules to bits: the frames of all parts are dealt out to independent streams, on separate cores."""

import itertools
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from bfnzip.codecs.coder import Coder, RangeReader, RangeWriter
from bfnzip.codecs.flows.molecule.channel import Channel
from bfnzip.codecs.flows.molecule.walk import Knowledge, Walk
from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.codecs.molecules import Molecules, MoleculeShape
from bfnzip.codecs.wire import Fields, joined, sized, varints
from bfnzip.errors import ArchiveError, InputError

Writer = TypeVar("Writer", bound=Coder)
STREAM_ATOMS, STREAM_FRAMES = 2**16, 64  # the fewest worth a stream, which has to learn everything anew
MOST_ATOMS = 2**20  # in a frame, and half of those in a stream
MOST_RATIO = 64  # atoms and bonds for a byte, which bounds the time that a forged stream can waste


def refusal(part: Molecules, model: Model) -> str | None:
    return f"a frame has over {MOST_ATOMS:,} atoms" if part.frames["atoms"].max() > MOST_ATOMS else None


def encode(parts: Sequence[Molecules], model: Model, job: Job) -> bytes:
    streams = write(parts, model, job, RangeWriter)
    head = varints(len(streams) - 1) + b"".join(shape.to_bytes() for shape, _, _ in streams[:-1])
    bodies = [
        (sized(writer.finish()) + raw).ljust(_least_bytes(shape), b"\0") for shape, writer, raw in streams
    ]
    return head + joined(bodies)


def write(
    parts: Sequence[Molecules], model: Model, job: Job, new_coder: Callable[[], Writer]
) -> list[tuple[MoleculeShape, Writer, bytes]]:
    """For each stream its shape, the coder that it was written to, and its raw bits."""
    whole = Molecules.joined(parts)
    if reason := refusal(whole, model):
        raise InputError(reason)

    def work(stream: Molecules) -> tuple[MoleculeShape, Writer, bytes]:
        channel = Channel(coder := new_coder(), pulse=lambda: job.advance(0))
        _walk(channel, model, stream)
        channel.flush()
        job.advance(stream.shape.atoms / whole.shape.atoms)
        return stream.shape, coder, bytes(channel.raw)

    streams = whole.cut(_stream_frames(whole))
    return list(job.map(work, streams))


def decode(data: bytes, shapes: Sequence[MoleculeShape], model: Model, job: Job) -> list[Molecules]:
    fields, total = Fields(data), MoleculeShape(*map(sum, zip(*shapes, strict=True)))
    streams = [MoleculeShape.read(fields) for _ in range(fields.number("a number of streams", 0, 255))]
    streams.append(MoleculeShape(*(count - sum(rest) for count, *rest in zip(total, *streams, strict=True))))

    def work(item: tuple[MoleculeShape, bytes]) -> Molecules:
        shape, body = item[0], Fields(item[1])
        is_sound = 0 < shape.frames <= shape.atoms <= 2 * MOST_ATOMS and shape.bonds >= 0
        if not is_sound or len(body) < _least_bytes(shape):
            raise ArchiveError("damaged archive: a stream of molecules has an impossible size")
        channel = Channel(RangeReader(body.sized()), body.rest(), lambda: job.advance(0))
        stream = _walk(channel, model, shape).molecules(shape)
        job.advance(shape.atoms / total.atoms)
        return stream

    found = job.map(work, list(zip(streams, fields.streams(len(streams)), strict=True)))
    parts = Molecules.joined(list(found)).cut([shape.frames for shape in shapes])
    if [part.shape for part in parts] != list(shapes):
        raise ArchiveError("damaged archive: its molecules do not add up")
    return parts


def _walk(channel: Channel, model: Model, what: Molecules | MoleculeShape) -> Walk:
    walk = Walk(channel, model.built(Knowledge.of), what)
    walk.code_graphs()
    walk.code_positions()
    return walk


def _least_bytes(shape: MoleculeShape) -> int:
    return (shape.atoms + shape.bonds) // MOST_RATIO


def _stream_frames(whole: Molecules) -> list[int]:
    """The frames of each stream. Streams have about equal numbers of atoms."""
    ends = whole.frames["atoms"].cumsum(dtype=np.int64)
    worth = min(int(ends[-1]) // STREAM_ATOMS, len(ends) // STREAM_FRAMES)
    count = max(1 << max(worth.bit_length() - 1, 0), -(-int(ends[-1]) // MOST_ATOMS))
    return [len(list(run)) for _, run in itertools.groupby(((ends - 1) * count // ends[-1]).tolist())]
