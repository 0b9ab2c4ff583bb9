"""The mix codec: sifts the bytes, then codes what is left in segments that run side by side."""

from collections.abc import Sequence

import numpy as np

from bfnzip.codecs import floor
from bfnzip.codecs.job import Job
from bfnzip.codecs.mixing import segments, sieve, state
from bfnzip.codecs.model import Model
from bfnzip.codecs.parts import Part
from bfnzip.codecs.wire import Fields, joined, varints

LONGEST_ALONE = 2 * 2**20
LONGEST_PAIR = 12 * 2**20
LONGEST_STRIDE = 4096
STORED = 1  # in place of a stride


def refusal(part: bytes, model: Model) -> str | None:
    return None


def _cuts(size: int) -> list[slice]:
    """Segments of even size. They come in pairs, since cores do."""
    count = min(size, 1) if size <= LONGEST_ALONE else 2 * -(-size // LONGEST_PAIR)
    return [slice(size * i // count, size * (i + 1) // count) for i in range(count)]


def stride_of(data: bytes) -> int:
    """The length of binary data's records: the distance at which changes repeat most. Zero for text."""
    middle = max(len(data) // 2 - 2**14, 0)
    sample = np.frombuffer(data, np.uint8)[middle : middle + 2**15]
    if np.count_nonzero(sample < 9) <= len(sample) // 256:
        return 0
    changes = sample[1:] != sample[:-1]
    scores = [
        np.count_nonzero((sample[1 + gap :] == sample[1:-gap]) & changes[gap:])
        for gap in range(2, min(len(sample) // 8, LONGEST_STRIDE))
    ]
    best = max(scores, default=0)
    return next((gap for gap, score in enumerate(scores, 2) if 8 * score >= 7 * best), 0)


def encode(parts: Sequence[bytes], model: Model, job: Job) -> bytes:
    data = floor.store(parts)
    runs = sieve.sift(data)
    modelled = sieve.bytes_of(sieve.MODELLED, runs, data)
    job.advance(1 - len(modelled) / len(data))

    def work(cut: slice) -> bytes:
        segment = modelled[cut]
        stride = stride_of(segment)
        coded = segments.encode(segment, stride, model.built(state.load), job.share(len(segment) / len(data)))
        return varints(stride) + coded if len(coded) < len(segment) else varints(STORED) + segment

    coded = list(job.map(work, _cuts(len(modelled))))
    noise = sieve.bytes_of(sieve.NOISE, runs, data)
    return b"".join([sieve.write(runs), noise, joined(coded)])


def decode(data: bytes, shapes: Sequence[int], model: Model, job: Job) -> Sequence[Part]:
    fields, total = Fields(data), sum(shapes)
    runs = sieve.read(fields, total)
    noise = fields.take(sum(run.size for run in runs if run.kind == sieve.NOISE))
    size = sum(run.size for run in runs if run.kind == sieve.MODELLED)
    cuts = _cuts(size)
    job.advance(1 - size / total)

    def work(item: tuple[slice, bytes]) -> bytes:
        length, segment = item[0].stop - item[0].start, Fields(item[1])
        stride, share = segment.number("a record's length", 0, LONGEST_STRIDE), job.share(length / total)
        if stride == STORED:
            share.advance(1)
            return segment.take(length)
        return segments.decode(segment.rest(), length, stride, model.built(state.load), share)

    modelled = b"".join(job.map(work, list(zip(cuts, fields.streams(len(cuts)), strict=True))))
    return floor.unstore(sieve.rebuild(runs, modelled, noise), shapes)
