"""The exact likelihood of images under the image flow, learning as it would while coding."""

from collections.abc import Sequence

from bfnzip.codecs.flows.image import codec
from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.codecs.pixels import Pixels
from bfnzip.training.coders import Meter
from bfnzip.training.studies import Figure


def evaluate(model: Model, parts: Sequence[Pixels], job: Job, passes: int, seed: int) -> list[Figure]:
    _, meters = codec.write(parts, model, job, Meter)
    samples = sum(part.samples.size for part in parts)
    return [Figure("exact likelihood", sum(meter.nats for meter in meters) / samples, 0, "sub-pixel")]
