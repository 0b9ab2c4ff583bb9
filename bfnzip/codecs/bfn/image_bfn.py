"""The BFN for images, whose values are the centres of bins that fill [-1, 1].

The paper sends every pixel at every step. With two `phases`, the steps instead take turns between the
black and white squares of a chessboard, each at twice the accuracy. Neighbours, whose errors are the most
alike, then never share a message, so an output that is independent across pixels wastes far less.
Data is (phase, channel, batch, height, width / phases). The second phase is held in mirror image, where
its squares lie as the first's do, and one network serves both.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor, nn

from bfnzip.codecs import exact
from bfnzip.codecs.bfn.bins import Bins
from bfnzip.codecs.bfn.continuous import Output, flow
from bfnzip.codecs.bfn.image_network import ImageNetwork
from bfnzip.codecs.bfn.schedule import GaussianSchedule

SPREADS = ("none", "channel", "pixel")  # a point; a variance for each channel; a covariance of all three
VARIANCE_FLOOR = 1e-3  # as a share of the input distribution's


def _per_item(values: Tensor) -> Tensor:
    return values[..., None, None]


def _swap_odd_rows(pairs: Tensor) -> Tensor:
    odd = torch.arange(pairs.shape[-3], device=pairs.device) % 2 == 1
    return torch.where(_per_item(odd), pairs.flip(-1), pairs)


def split(images: Tensor, phases: int) -> Tensor:
    if phases == 1:
        return images[None]
    first, second = _swap_odd_rows(images.unflatten(-1, (-1, 2))).unbind(-1)
    return torch.stack([first, second.flip(-1)])


def merge(x: Tensor) -> Tensor:
    return x[0] if len(x) == 1 else _swap_odd_rows(torch.stack([x[0], x[1].flip(-1)], -1)).flatten(-2)


class Glimpse(NamedTuple):
    """The receiver's view after a step: the means of its input and output, as images of bin numbers."""

    input: Tensor
    output: Tensor


class ImageBFN(nn.Module):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.phases, self.spread = config["phases"], config["spread"]
        if not (2 <= config["bins"] <= 256 and self.spread in SPREADS and self.phases in (1, 2)):
            raise ValueError("its bins, phases or spread are out of range")
        self.bins = Bins(config["bins"], 2 / config["bins"], bool(config.get("sums_narrow")))
        self.discretised = bool(config["discretised"])
        self.final_variance = float(config.get("final_variance", 0))  # what a point reconstructs with
        self.schedule = GaussianSchedule(**config["schedule"])
        self.network = ImageNetwork(self.phases, **config["network"])

    def data(self, tiles: Tensor) -> Tensor:
        """From bin numbers, (batch, height, width, channel)."""
        return split(self.bins.centre(tiles.permute(3, 0, 1, 2).contiguous().float()), self.phases)

    def tiles(self, x: Tensor) -> Tensor:
        return self.bins.nearest(self.bins.position(merge(x))).permute(1, 2, 3, 0)

    def output(self, state: Tensor, betas: Tensor, progress: Tensor) -> Output:
        """For the first phase of `state`. `betas` is (phase, batch), and `progress` is that phase's."""
        variances = _per_item(1 / (1 + betas))
        means, deviations = state * variances[:, None], exact.sqrt(variances)
        shift, factor = self.network(merge(means), deviations[0], deviations[-1] / deviations[0], progress)

        def covariance(c: int, d: int) -> Tensor:
            if self.spread == "none":
                return (_per_item(progress == 1) * self.final_variance).expand_as(shift[c])
            products = (a * b for a, b in zip(factor[c], factor[d], strict=True))
            return sum(products, VARIANCE_FLOOR * (c == d)) * variances[0]

        columns = [range(0 if self.spread == "pixel" else c, c + 1) for c in range(len(shift))]
        estimate = means[0] + shift * deviations[0]
        return Output(
            estimate.clamp(-1, 1) if self.spread == "none" else estimate,
            [[covariance(c, d) for d in row] for c, row in enumerate(columns)],
            self.bins if self.discretised else None,
        )

    def _guess(self, x: Tensor, reached: Tensor, generator: Generator) -> Output:
        betas = self.schedule.beta(reached)
        return self.output(flow(x, _per_item(betas)[:, None], generator), betas, reached[0])

    def _turned(self, x: Tensor, turn: Tensor) -> Tensor:
        """With each item's phase number `turn` first."""
        return torch.where(_per_item(turn % self.phases == 1), x.flip(0), x)

    def _at(self, x: Tensor, progress: Tensor, generator: Generator) -> tuple[Tensor, Output]:
        """A phase of each item, chosen by chance, and its output when all phases have come equally far."""
        x = self._turned(x, torch.randint(2, progress.shape, generator=generator, device=x.device))
        return x[0], self._guess(x, progress.expand(self.phases, -1), generator)

    def reconstruction_loss(self, x: Tensor, generator: Generator) -> Tensor:
        """Like the other losses, in nats for each image."""
        truth, output = self._at(x, torch.ones(x.shape[2], device=x.device), generator)
        return self.phases * output.reconstruction_loss(truth, self.bins).sum((0, 2, 3))

    def continuous_time_loss(self, x: Tensor, progress: Tensor, generator: Generator) -> Tensor:
        """An estimate of L^infinity, unbiased when `progress` is uniform."""
        truth, output = self._at(x, progress, generator)
        loss = output.continuous_time_loss(truth, _per_item(self.schedule.rate(progress)))
        return self.phases * loss.sum((0, 2, 3))

    def n_step_loss(self, x: Tensor, progress: Tensor, generator: Generator, steps: int) -> Tensor:
        """An estimate of L^n from the step that holds `progress`, unbiased when that is uniform."""
        steps = max(steps, self.phases)
        done = (progress * steps).floor().clamp(max=steps - 1)
        reached = torch.stack([self.reached(done + 1 - back, steps) for back in range(self.phases, -1, -1)])
        accuracy = self.schedule.beta(reached[-1]) - self.schedule.beta(reached[0])
        x = self._turned(x, done)
        loss = self._guess(x, reached[:-1], generator).step_loss(
            x[0], _per_item(accuracy), generator, self.training
        )
        return steps * loss.sum((0, 2, 3))

    def reached(self, step: Tensor, steps: int) -> Tensor:
        """The progress to which a step, counted from 1, brings its phase. A phase's last step ends at 1."""
        return torch.where(step > steps - self.phases, 1, step.clamp(min=0) / steps)

    def transmit(
        self, shape: tuple[int, ...], steps: int, generator: Generator, x: Tensor | None = None
    ) -> Iterator[Glimpse]:
        """The receiver's view before each step, and at the end.

        Without data to send this is sampling (algorithms 3 and 6), and the last output is the sample.
        """
        steps, device = max(steps, self.phases), generator.device
        state = torch.zeros_like(self.data(torch.zeros(shape, device=device)))
        reached, means = torch.zeros((self.phases, shape[0]), device=device), torch.zeros_like(state)
        for done in range(steps + self.phases):
            turn, betas = done % self.phases, self.schedule.beta(reached)
            output = self.output(state.roll(turn, 0), betas.roll(turn, 0), reached[turn])
            means[turn] = output.expected()
            if not steps <= done < steps + self.phases - 1:
                yield Glimpse(self.tiles(state / (1 + _per_item(betas)[:, None])), self.tiles(means))
            if done < steps:
                reached[turn] = self.reached(torch.tensor(done + 1), steps)
                accuracy = _per_item(self.schedule.beta(reached[turn]) - betas[turn])
                state[turn] += flow(output.draw(generator) if x is None else x[turn], accuracy, generator)

    def sample(self, shape: tuple[int, ...], steps: int, generator: Generator) -> Iterator[Tensor]:
        return (glimpse.output for glimpse in self.transmit(shape, steps, generator))
