"""The cost of molecules under the molecule flow, learning as it would while coding."""

import math
from collections.abc import Sequence

from bfnzip.codecs.flows.molecule import codec
from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.codecs.molecules import Molecules
from bfnzip.training.coders import Meter
from bfnzip.training.studies import Figure


def evaluate(model: Model, parts: Sequence[Molecules], job: Job, passes: int, seed: int) -> list[Figure]:
    """Of the elements, bonds and positions together."""
    streams = codec.write(parts, model, job, Meter)
    nats = sum(meter.nats + len(raw) * math.log(256) for _, meter, raw in streams)
    return [Figure("exact likelihood", nats / sum(len(part.atoms) for part in parts), 0, "atom")]
