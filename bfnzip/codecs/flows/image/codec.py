"""Images to bits: canvases are dealt out to independent streams, which run on separate cores."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from bfnzip.codecs.coder import Coder, RangeReader, RangeWriter
from bfnzip.codecs.flows.image.canvas import STREAM_PIXELS, Canvas, canvases
from bfnzip.codecs.flows.image.design import Design
from bfnzip.codecs.flows.image.network import initial_weights
from bfnzip.codecs.flows.image.planes import Planes
from bfnzip.codecs.flows.image.walk import Learner
from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.codecs.pixels import Pixels, PixelShape
from bfnzip.codecs.wire import Fields, joined

Writer = TypeVar("Writer", bound=Coder)


class Unit(NamedTuple):
    canvas: Canvas
    planes: Planes
    samples: np.ndarray  # the planes of the whole part


def refusal(part: Pixels, model: Model) -> str | None:
    return None


def encode(parts: Sequence[Pixels], model: Model, job: Job) -> bytes:
    head, writers = write(parts, model, job, RangeWriter)
    return head + joined([writer.finish() for writer in writers])


def write(
    parts: Sequence[Pixels], model: Model, job: Job, new_coder: Callable[[], Writer]
) -> tuple[bytes, list[Writer]]:
    """The header, and the coders that the streams were written to."""
    planes = [Planes.of(part) for part in parts]
    streams = _streams(planes, [found.extract(part) for found, part in zip(planes, parts, strict=True)])
    coders = [new_coder() for _ in streams]
    _code(streams, coders, model, job)
    return b"".join(found.to_bytes() for found in planes), coders


def decode(data: bytes, shapes: Sequence[PixelShape], model: Model, job: Job) -> list[Pixels]:
    fields = Fields(data)
    planes = [Planes.read(fields, shape) for shape in shapes]
    samples = [found.blank() for found in planes]
    streams = _streams(planes, samples)
    _code(streams, list(map(RangeReader, fields.streams(len(streams)))), model, job)
    return list(map(Planes.restore, planes, samples))


def _streams(planes: Sequence[Planes], samples: Sequence[np.ndarray]) -> list[list[Unit]]:
    """Runs of canvases with about equal numbers of pixels."""
    units = [
        Unit(canvas, *part)
        for part in zip(planes, samples, strict=True)
        for canvas in canvases(part[0].shape)
    ]
    ends = list(itertools.accumulate(unit.canvas.pixels for unit in units))
    count = 1 << max((ends[-1] // STREAM_PIXELS).bit_length() - 1, 0)
    streams: dict[int, list[Unit]] = {}
    for unit, end in zip(units, ends, strict=True):
        streams.setdefault((2 * end - unit.canvas.pixels) * count // (2 * ends[-1]), []).append(unit)
    return list(streams.values())


def _prepare(model: Model) -> tuple[Design, np.ndarray]:
    design = Design(**model.config["network"])
    return design, initial_weights(design, model.weights)


def _code(streams: Sequence[Sequence[Unit]], coders: Sequence[Coder], model: Model, job: Job) -> None:
    design, weights = model.built(_prepare)
    total = sum(unit.canvas.pixels for stream in streams for unit in stream)

    def work(number: int) -> None:
        learner = Learner(design, weights, sum(unit.canvas.pixels for unit in streams[number]))
        coder = coders[number]
        for canvas, planes, samples in streams[number]:
            roles = list(planes.layout)
            painted = canvas.paint(samples, roles)
            learner.code(coder, painted, roles, planes.top, job.share(canvas.pixels / total).advance)
            if not coder.writing:
                canvas.read(painted, samples, roles)

    list(job.map(work, range(len(streams))))
