"""Continuous and discretised data: sections 4 and 5 of the paper. Losses are in nats, one for each number.

Tensors are (channel, batch, ...), and accuracies broadcast against one channel. The input distribution
is carried as its `state`, the sum of alpha y, where the Bayesian update is a sum: its precision is
1 + beta, and its mean is state / (1 + beta).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from bfnzip.codecs.bfn.bins import ROUNDING, WIDE, Bins, bell

LEAST_MASS = 2.0**-24  # what the coder gives the least likely symbol
LEAST_DENSITY = LEAST_MASS * 2.5066  # the same for a lattice point, as a multiple of the sender's peak
LEAST_VARIANCE = 1e-12
# Four points whose first two moments are those of a standard normal in three dimensions.
SIGMA_POINTS = ((1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1))


def normal(like: Tensor, generator: Generator) -> Tensor:
    return torch.randn(like.shape, generator=generator, device=like.device, dtype=like.dtype)


def flow(x: Tensor, beta: Tensor, generator: Generator) -> Tensor:
    """A state from the Bayesian flow distribution. Accuracies add, so this is also what one message adds."""
    return beta * x + beta.sqrt() * normal(x, generator)


class Output(NamedTuple):
    """A Gaussian over the channels of each pixel, or over each single number, rounded to `bins` if any.

    Row c of `covariance` ends on the diagonal, and holds nothing else if channels are independent. With
    no variance this is the paper's continuous output, a point.
    """

    mean: Tensor
    covariance: Sequence[Sequence[Tensor]]
    bins: Bins | None

    def walk(self, noise: Tensor | float, observe: Callable[[int, Tensor, Tensor], Tensor]) -> list[Tensor]:
        """Calls `observe(channel, mean, variance)`, with the moments given what it returned before.

        It returns the channel's value plus noise of that variance. This is exact arithmetic.
        """
        mean, covariance, seen = list(self.mean), [list(row) for row in self.covariance], []
        for c in range(len(mean)):
            variance = covariance[c][-1].clamp(min=LEAST_VARIANCE)
            seen.append(observe(c, mean[c], variance))
            for later in range(c + 1, len(mean)) if len(covariance[-1]) > 1 else ():
                gain = covariance[later][c] / (variance + noise)
                mean[later] = mean[later] + gain * (seen[c] - mean[c])
                for other in range(c + 1, later + 1):
                    covariance[later][other] = covariance[later][other] - gain * covariance[other][c]
        return seen

    def expected(self) -> Tensor:
        if (bins := self.bins) is None:
            return self.mean
        variance = torch.stack([row[-1] for row in self.covariance]).clamp(min=LEAST_VARIANCE)
        return bins.centre(bins.expected(bins.position(self.mean), variance.sqrt() / bins.width))

    def draw(self, generator: Generator) -> Tensor:
        x = torch.stack(
            self.walk(0, lambda _, mean, variance: mean + variance.sqrt() * normal(mean, generator))
        )
        return self.bins.centre(self.bins.nearest(self.bins.position(x))) if self.bins else x

    def continuous_time_loss(self, x: Tensor, rate: Tensor) -> Tensor:
        """L^infinity's integrand (sections 4.12 and 5.5)."""
        return rate / 2 * (x - self.expected()).square()

    def step_loss(
        self, x: Tensor, accuracy: Tensor, generator: Generator, quadrature: bool = False
    ) -> Tensor:
        """An unbiased estimate of the KL divergence from sender to receiver (sections 4.11 and 5.4).

        `quadrature` gives up a little bias for less noise, which suits training.
        """
        deviation, bins = accuracy.rsqrt(), self.bins
        points = torch.tensor(SIGMA_POINTS, device=x.device, dtype=x.dtype).T[: len(x)]
        points = points.reshape(*points.shape, *[1] * (x.dim() - 1))
        smooth = (deviation >= (WIDE * bins.width if bins else 0)) & quadrature
        if not smooth.all():
            draw = normal(torch.stack([x, x], 1), generator)
            points = torch.where(smooth, points, torch.cat([draw, -draw], 1))
        y, losses = x[:, None] + points * deviation, []

        def observe(c: int, mean: Tensor, variance: Tensor) -> Tensor:
            if bins:
                moments = (bins.position(mean), variance / bins.width**2, deviation / bins.width)
                density = bins.receiver(bins.position(y[c]), *moments)
            else:
                sharpness = (variance + deviation.square()).rsqrt()
                density = bell((y[c] - mean) * sharpness) * (deviation * sharpness)
            losses.append((points[c].square() / -2 - (density + LEAST_DENSITY).log()).mean(0))
            return y[c]

        self.walk(deviation.square(), observe)
        return torch.stack(losses)

    def reconstruction_loss(self, x: Tensor, bins: Bins) -> Tensor:
        """L^r (section 5.3). As in the paper's experiments, it is discretised for either output."""
        losses = []

        def observe(c: int, mean: Tensor, variance: Tensor) -> Tensor:
            mass = bins.mass(bins.position(x[c]).round(), bins.position(mean), variance.sqrt() / bins.width)
            losses.append(-(mass + LEAST_MASS).log())
            return x[c]

        self.walk(ROUNDING * bins.width**2, observe)
        return torch.stack(losses)
