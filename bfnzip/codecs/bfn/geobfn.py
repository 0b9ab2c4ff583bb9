"""GeoBFN: continuous coordinates in the zero centre-of-mass space, and discretised nuclear charges.

A batch of molecules of one size is (batch, atom, 4): x, y and z in angstrom, then the charge, whose bins
are spaced so that one schedule serves all four. Losses are in nats, one for each molecule.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Generator, Tensor, nn

from bfnzip.codecs import exact
from bfnzip.codecs.bfn.bins import Bins
from bfnzip.codecs.bfn.continuous import Output, flow
from bfnzip.codecs.bfn.egnn import EGNN
from bfnzip.codecs.bfn.schedule import GaussianSchedule
from bfnzip.codecs.layers import Total

PRIOR_PRECISION = 0.4  # of a coordinate, per square angstrom
VARIANCE_FLOOR = 1e-3


def _per_item(values: Tensor) -> Tensor:
    return values[:, None, None]


def centred(numbers: Tensor) -> Tensor:
    """Projects the coordinates onto the zero centre-of-mass space."""
    positions, charges = numbers.split(3, -1)
    return torch.cat([positions - positions.mean(1, keepdim=True), charges], -1)


class GeoBFN(nn.Module):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        if not (2 <= config["charges"] <= 118 and 0.01 <= config["charge_spacing"] <= 1):
            raise ValueError("its charges are out of range")
        self.bins = Bins(config["charges"], config["charge_spacing"])  # bin k is charge k + 1
        self.schedule = GaussianSchedule(**config["schedule"])
        self.network, self.total = EGNN(self.bins.count + 2, 3, **config["network"]), Total()

    def data(self, atoms: Tensor) -> Tensor:
        """From centred coordinates and atomic numbers."""
        return torch.cat([atoms[..., :3], self.bins.centre(atoms[..., 3:] - 1)], -1)

    def output(self, state: Tensor, beta: Tensor, progress: Tensor) -> tuple[Output, Output]:
        """For the coordinates, with one variance for each molecule, and for the charges."""
        variance = _per_item(1 / (PRIOR_PRECISION + beta))
        positions, charges = (state * variance).split(3, -1)
        deviation, position = exact.sqrt(variance), self.bins.position(charges)
        nearness = (1 - (position - torch.arange(self.bins.count, device=state.device)).abs()).relu()
        nearest = self.bins.centre(self.bins.nearest(position))
        excess = ((charges - nearest) / deviation).clamp(-5, 5)
        shift, invariants = self.network(
            positions, torch.cat([2 * nearness, charges, excess], -1), deviation, progress
        )
        spread, charge_shift, charge_spread = invariants.float().split(1, -1)
        spread, charge_spread = (
            self.total(spread, 1)[:, None] * (0.25 / state.shape[1]) + 0.8,
            charge_spread + 0.7,
        )
        variances = [[[(factor * factor + VARIANCE_FLOOR) * variance]] for factor in (spread, charge_spread)]
        return (
            Output((positions + shift * deviation)[None], variances[0], None),
            Output((charges + charge_shift * deviation)[None], variances[1], self.bins),
        )

    def _guess(self, x: Tensor, progress: Tensor, generator: Generator) -> tuple[Output, Output]:
        beta = self.schedule.beta(progress)
        return self.output(centred(flow(x, _per_item(beta), generator)), beta, progress)

    def continuous_time_loss(self, x: Tensor, progress: Tensor, generator: Generator) -> Tensor:
        """The paper's equation 19, unbiased when `progress` is uniform."""
        guess = torch.cat([output.expected()[0] for output in self._guess(x, progress, generator)], -1)
        return self.schedule.rate(progress) / 2 * (x - guess).square().sum((1, 2))

    def n_step_loss(self, x: Tensor, progress: Tensor, generator: Generator, steps: int) -> Tensor:
        """An estimate of L^n from the step that holds `progress`, unbiased when that is uniform."""
        start, accuracy = self.schedule.step(progress, steps)
        positions, charges = self._guess(x, start, generator)
        variance, error, free = _moments(positions, x)
        gain = 1 + accuracy * variance  # of the receiver's variance over the sender's
        geometry = (free * (gain.log() + 1 / gain - 1) + accuracy * error / gain) / 2
        return steps * (
            geometry
            + charges.step_loss(x[None, ..., 3:], _per_item(accuracy), generator, self.training).sum(
                (0, 2, 3)
            )
        )

    def reconstruction_loss(self, x: Tensor, generator: Generator) -> Tensor:
        """With a density for the coordinates, so short of the price of the centre and of a file's digits."""
        positions, charges = self._guess(x, torch.ones(len(x), device=x.device), generator)
        variance, error, free = _moments(positions, x)
        geometry = (free * (2 * math.pi * variance).log() + error / variance) / 2
        return geometry + charges.reconstruction_loss(x[None, ..., 3:], self.bins).sum((0, 2, 3))

    def sample(self, shape: tuple[int, int], steps: int, generator: Generator) -> Iterator[Tensor]:
        """The guess at each step, with the nearest-centre rule for charges. The last is the sample."""
        state = torch.zeros((*shape, 4), device=generator.device)
        for done in range(steps + 1):
            progress = torch.full(shape[:1], done / steps, device=generator.device)
            beta = self.schedule.beta(progress)
            positions, charges = self.output(state, beta, progress)
            nearest = self.bins.centre(self.bins.nearest(self.bins.position(charges.expected())))
            yield torch.cat([positions.mean, nearest], -1)[0]
            if done < steps:
                accuracy = _per_item(self.schedule.beta(progress + 1 / steps) - beta)
                state = state + centred(
                    flow(torch.cat([positions.draw(generator), nearest], -1)[0], accuracy, generator)
                )


def _moments(positions: Output, x: Tensor) -> tuple[Tensor, Tensor, int]:
    """The variance, the square error, and the dimensions of the zero centre-of-mass space."""
    error = (positions.mean[0] - x[..., :3]).square().sum((1, 2))
    return positions.covariance[0][0].flatten(), error, 3 * (x.shape[1] - 1)
