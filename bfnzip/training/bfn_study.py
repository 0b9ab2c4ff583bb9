"""The losses of a discrete BFN on given data, and samples from it."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Generator, Tensor

from bfnzip.codecs import alphabet
from bfnzip.codecs.bfn import codec
from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.codecs.parts import Part, Pixels
from bfnzip.training.bfn_recipes import TEXT_LENGTH
from bfnzip.training.studies import Figure

BATCH_VARIABLES = 2**14
Estimate = Callable[[Tensor, Tensor, Generator], Tensor]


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
    return bounds(model, [batch for batch in batches if batch.size], job, passes, seed)


def bounds(model: Model, batches: Sequence[np.ndarray], job: Job, passes: int, seed: int) -> list[Figure]:
    """The reconstruction loss, and the n-step and continuous-time bounds, which include it."""
    bfn, steps = model.built(codec.network, job.device), job.steps or model.config["steps"]
    generator = Generator(job.device).manual_seed(seed)
    unit = "character" if "alphabet" in model.config else "image"
    count = sum(batch.size if unit == "character" else len(batch) for batch in batches)

    def mean(estimate: Estimate, passes: int, share: float) -> tuple[float, float]:
        """Time is cut into passes / 2 strata. Two draws in each give both the mean and its error."""
        strata, total, variance = max(passes // 2, 1), 0.0, 0.0
        for batch in batches:
            x = torch.from_numpy(batch.astype(np.int64)).to(job.device)
            for stratum in range(strata):
                times = (stratum + torch.rand((2, len(x)), generator=generator, device=job.device)) / strata
                first, second = (estimate(x, t, generator).flatten(1).sum(1).double() for t in times)
                total += float((first + second).sum()) / 2
                variance += float((first - second).square().sum()) / 4
                job.advance(share / strata / len(batches))
        return total / strata / count, math.sqrt(variance) / strata / count

    with torch.inference_mode():
        last = mean(lambda x, _, generator: bfn.reconstruction_loss(x, generator), 2, 0.1)
        stepped = mean(functools.partial(bfn.n_step_loss, steps=steps), passes, 0.45)
        continuous = mean(bfn.continuous_time_loss, passes, 0.45)
    return [
        Figure("reconstruction loss", *last, unit),
        Figure(f"{steps}-step bound", stepped[0] + last[0], math.hypot(stepped[1], last[1]), unit),
        Figure("continuous-time bound", continuous[0] + last[0], math.hypot(continuous[1], last[1]), unit),
    ]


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
