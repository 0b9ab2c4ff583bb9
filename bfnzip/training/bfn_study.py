"""The losses of a BFN on given data, and samples from it."""

import collections
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from bfnzip.codecs import alphabet
from bfnzip.codecs.bfn import codec, families, geo_receiver
from bfnzip.codecs.bfn.geobfn import GeoBFN
from bfnzip.codecs.bfn.image_bfn import ImageBFN
from bfnzip.codecs.bfn.molecule_row import Batch
from bfnzip.codecs.bfn.plan import UNITS
from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.codecs.molecules import SYMBOLS
from bfnzip.codecs.parts import Part
from bfnzip.codecs.pixels import Pixels
from bfnzip.errors import InputError
from bfnzip.training.bfn_recipes import TEXT_LENGTH
from bfnzip.training.coders import Meter
from bfnzip.training.studies import Figure

BATCH_VARIABLES = 2**14


def rounds_of(model: Model, parts: Sequence[Part]) -> tuple[list[Any], int]:
    """The parts in batches, and their units. As in the paper, a text is cut into 256 characters at a time."""
    rounds, units = [], 0
    for row, _ in (codec.row_of(part, model) for part in parts):
        start, end = row.margins[0], row.count - row.margins[1]
        units += row.units(start, end)
        if model.config["family"] == "text":
            whole = end - (end - start) % TEXT_LENGTH
            lines = row.take(start, whole).reshape(-1, 1, TEXT_LENGTH)
            batches = [*np.array_split(lines, whole // BATCH_VARIABLES + 1), row.take(whole, end)]
            rounds += [batch for batch in batches if batch.size]
        else:
            rounds += [row.take(i, min(i + row.most_round, end)) for i in range(start, end, row.most_round)]
    if not units:
        raise InputError("the input holds no text")
    return rounds, units


def evaluate(model: Model, parts: Sequence[Part], job: Job, passes: int, seed: int) -> list[Figure]:
    stepped, (rounds, units) = replace(job, steps=job.steps or model.config["steps"]), rounds_of(model, parts)
    return [
        bound(model, rounds, units, j.share(0.5), passes, seed) for j in (stepped, replace(job, steps=None))
    ]


def plot(model: Model, parts: Sequence[Part], figures: Sequence[Figure], job: Job, seed: int) -> bytes:
    from bfnzip.training import bfn_plots

    bfn, rounds = model.built(families.network, job.device), rounds_of(model, parts)[0]
    x, _ = next(_batches(bfn, rounds[:1], job.device))
    with torch.inference_mode():
        steps = job.steps or model.config["steps"]
        return bfn_plots.draw(model, bfn, x, figures, steps, Generator(job.device).manual_seed(seed))


@torch.inference_mode()
def bound(model: Model, rounds: Sequence[Any], units: int, job: Job, passes: int, seed: int) -> Figure:
    """The loss at the job's steps, or in continuous time if it has none, plus the reconstruction loss.

    `rounds` are as the model's rows give them, and hold `units` in all.
    """
    bfn, generator = model.built(families.network, job.device), Generator(job.device).manual_seed(seed)
    loss = functools.partial(bfn.n_step_loss, steps=job.steps) if job.steps else bfn.continuous_time_loss
    # Time is cut into strata, and two draws in each give both the mean and its error.
    strata, batches = max(passes // 2, 1), list(_batches(bfn, rounds, job.device))
    costs, variance = np.zeros(strata + 1), 0.0
    for x, reconstruction in batches:
        count = x.shape[2] if isinstance(bfn, ImageBFN) else len(x)
        for stratum in range(strata + 1):
            times = (stratum + torch.rand((2, count), generator=generator, device=job.device)) / strata
            draws = (
                loss(x, t, generator) / strata if stratum < strata else reconstruction(generator)
                for t in times
            )
            first, second = (draw.reshape(len(draw), -1).sum(1).double() for draw in draws)
            costs[stratum] += float((first + second).sum()) / 2
            variance += float((first - second).square().sum()) / 4
            job.advance(1 / (strata + 1) / len(batches))
    name = f"{job.steps}-step bound" if job.steps else "continuous-time bound"
    unit, curve = UNITS[model.config["family"]], (costs[:-1] * strata / units).tolist()
    return Figure(name, costs.sum() / units, math.sqrt(variance) / units, unit, curve)


def _batches(
    bfn: Any, rounds: Iterable[Any], device: str
) -> Iterator[tuple[Tensor, Callable[[Generator], Tensor]]]:
    """Each batch as the BFN's data, with its reconstruction loss."""
    for items in rounds:
        if isinstance(bfn, GeoBFN):
            for batch in items:
                atoms = torch.tensor(
                    np.dstack([batch.angstroms(), batch.elements]), dtype=torch.float32, device=device
                )
                yield bfn.data(atoms), functools.partial(_last_digit_loss, bfn, batch)
        else:
            x = torch.tensor(items, dtype=torch.int64, device=device)
            x = bfn.data(x) if isinstance(bfn, ImageBFN) else x
            yield x, functools.partial(bfn.reconstruction_loss, x)


def _last_digit_loss(bfn: GeoBFN, batch: Batch, generator: Generator) -> Tensor:
    """GeoBFN's reconstruction loss for a whole batch, with the centres and every digit of the file."""
    receiver = geo_receiver.GeoReceiver(bfn, 1, generator.device.type)
    signal, beta, meter = receiver.signal([batch]), receiver.betas[-1], Meter()
    noise = torch.randn(signal.shape, generator=generator, device=generator.device).cpu().numpy()
    receiver.reconstruct(meter, beta * signal + math.sqrt(beta) * noise, [batch])
    return torch.tensor([meter.nats], dtype=torch.float64)


@torch.inference_mode()
def sample(model: Model, count: int | None, job: Job, seed: int) -> Part:
    """`count` images, lines of 256 characters, or molecules in XYZ form."""
    config, generator = model.config, Generator(job.device).manual_seed(seed)
    if config["family"] == "molecule":
        return b"".join(_xyz(*molecule) for molecule in molecules(model, count or 16, job, seed))
    if config["family"] == "text":
        lines = _last(model, (count or 4, 1, TEXT_LENGTH), job, generator).astype(np.uint8)
        return b"".join(alphabet.to_text(line, config["alphabet"]) + b"\n" for line in lines)
    if config["family"] == "two-valued":
        return Pixels(
            _last(model, (count or 64, *config["image"]), job, generator).astype(np.uint8)[..., None], 1
        )
    tiles = _last(model, (count or 64, *config.get("image", (32, 32)), 3), job, generator)
    return Pixels(tiles.astype(np.uint8), (config["bins"] - 1).bit_length())


@torch.inference_mode()
def molecules(model: Model, count: int, job: Job, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The atomic numbers and positions of samples from GeoBFN, whose sizes follow its training data's."""
    generator, bins = Generator(job.device).manual_seed(seed), model.built(families.network, job.device).bins
    shares = torch.tensor(model.weights["sizes"], device=job.device)
    sizes = torch.multinomial(shares, count, replacement=True, generator=generator).tolist()
    drawn = {
        size: list(_last(model, (alike, size), job.share(alike / count), generator))
        for size, alike in collections.Counter(sizes).items()
    }
    return [
        (bins.position(atoms[:, 3]).round().astype(int) + 1, atoms[:, :3])
        for atoms in (drawn[size].pop() for size in sizes)
    ]


def _last(model: Model, shape: tuple[int, ...], job: Job, generator: Generator) -> np.ndarray:
    steps = job.steps or model.config["steps"]
    for draw in model.built(families.network, job.device).sample(shape, steps, generator):
        last = draw
        job.advance(1 / (steps + 1))
    return last.cpu().numpy()


def _xyz(elements: np.ndarray, positions: np.ndarray) -> bytes:
    lines = (
        f"{SYMBOLS[z]:2}" + "{:11.5f}{:11.5f}{:11.5f}\n".format(*p)
        for z, p in zip(elements, positions, strict=True)
    )
    return f"{len(elements)}\nsampled by bfnzip\n{''.join(lines)}".encode()
