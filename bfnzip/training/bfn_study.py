"""The losses of a discrete BFN on given data, and samples from it."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Generator

from bfnzip.codecs import alphabet
from bfnzip.codecs.bfn import codec
from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.codecs.parts import Part
from bfnzip.codecs.pixels import Pixels
from bfnzip.errors import InputError
from bfnzip.training.bfn_recipes import TEXT_LENGTH
from bfnzip.training.studies import Figure

BATCH_VARIABLES = 2**14


def evaluate(model: Model, parts: Sequence[Part], job: Job, passes: int, seed: int) -> list[Figure]:
    """As in the paper, a text is cut into sequences of 256 characters."""
    kind, batches = model.built(codec.domain), []
    for part in parts:
        start, tail = kind.margins(part)
        items = kind.items(part)
        items = items[start : len(items) - tail]
        if kind.item_shape:
            batches += np.array_split(items, math.ceil(items.size / BATCH_VARIABLES))
        else:
            whole = len(items) // TEXT_LENGTH * TEXT_LENGTH
            rows = items[:whole].reshape(-1, 1, TEXT_LENGTH)
            batches += [*np.array_split(rows, whole // BATCH_VARIABLES + 1), kind.batch(items[whole:])]
    batches = [batch for batch in batches if batch.size]
    if not batches:
        raise InputError("the input holds no text")
    stepped = replace(job, steps=job.steps or model.config["steps"])
    return [bound(model, batches, j.share(0.5), passes, seed) for j in (stepped, replace(job, steps=None))]


def bound(model: Model, batches: Sequence[np.ndarray], job: Job, passes: int, seed: int) -> Figure:
    """The loss at the job's steps, or in continuous time if it has none, plus the reconstruction loss."""
    bfn, generator = model.built(codec.network, job.device), Generator(job.device).manual_seed(seed)
    unit = "character" if "alphabet" in model.config else "image"
    count = sum(batch.size if unit == "character" else len(batch) for batch in batches)
    name = f"{job.steps}-step bound" if job.steps else "continuous-time bound"
    loss = functools.partial(bfn.n_step_loss, steps=job.steps) if job.steps else bfn.continuous_time_loss
    # Time is cut into strata, and two draws in each give both the mean and its error.
    strata = max(passes // 2, 1)
    total = variance = 0.0
    with torch.inference_mode():
        for batch in batches:
            x = torch.from_numpy(batch.astype(np.int64)).to(job.device)
            for stratum in range(strata + 1):
                times = (stratum + torch.rand((2, len(x)), generator=generator, device=job.device)) / strata
                draws = (
                    loss(x, t, generator) / strata
                    if stratum < strata
                    else bfn.reconstruction_loss(x, generator)
                    for t in times
                )
                first, second = (draw.flatten(1).sum(1).double() for draw in draws)
                total += float((first + second).sum()) / 2
                variance += float((first - second).square().sum()) / 4
                job.advance(1 / (strata + 1) / len(batches))
    return Figure(name, total / count, math.sqrt(variance) / count, unit)


def sample(model: Model, count: int | None, job: Job, seed: int) -> Part:
    """`count` images, or lines of 256 characters."""
    bfn, steps = model.built(codec.network, job.device), job.steps or model.config["steps"]
    letters = model.config.get("alphabet")
    shape = (count or 4, 1, TEXT_LENGTH) if letters else (count or 64, *model.config["image"])
    with torch.inference_mode():
        for draw in bfn.sample(shape, steps, Generator(job.device).manual_seed(seed)):
            x = draw
            job.advance(1 / (steps + 1))
    classes = x.cpu().numpy().astype(np.uint8)
    if letters:
        return b"".join(alphabet.to_text(line, letters) + b"\n" for line in classes)
    return Pixels(classes[..., None], 1)
