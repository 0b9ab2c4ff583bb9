"""The exact likelihood of text under a discrete flow, and samples from it."""

from collections.abc import Sequence

import torch

from bfnzip.codecs import alphabet
from bfnzip.codecs.flows.sequence import codec
from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.errors import InputError
from bfnzip.training.bfn_recipes import TEXT_LENGTH
from bfnzip.training.coders import Meter, Sampler
from bfnzip.training.studies import Figure


def evaluate(model: Model, parts: Sequence[bytes], job: Job, passes: int, seed: int) -> list[Figure]:
    if not len(classes := codec.classes_of(parts, model)):
        raise InputError("the input holds no text")
    codec.code(meter := Meter(), classes, model, job)
    return [Figure("exact likelihood", meter.nats / len(classes), 0, "character")]


def sample(model: Model, count: int | None, job: Job, seed: int) -> bytes:
    """`count` lines of 256 characters."""
    blank = torch.zeros(count or 4, TEXT_LENGTH, dtype=torch.int64, device=job.device)
    lines = model.built(codec.exact_network, job.device).code(Sampler(seed), blank, advance=job.advance)
    return b"".join(alphabet.to_text(line, model.config["alphabet"]) + b"\n" for line in lines.cpu().numpy())
