"""Discretised Gaussians (section 5 of the paper), and their receivers.

A sum over every bin would cost more than the network. Where a Gaussian is narrow only the nearest bins
count, and where it is wide the bins blur into a density with an atom at each end, which has a closed form.
That form is a density in its own right, so a loss taken with it is still a bound.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

WIDE = 0.75  # in bins: the deviation from which a Gaussian blurs them
NEAR = 3  # the bins on each side that a narrower one reaches
ROUNDING = 1 / 12  # the variance that rounding adds, in square bins


def cdf(z: Tensor) -> Tensor:
    return (z * -math.sqrt(0.5)).clamp(-5, 5).erfc() / 2  # the clamp keeps clear of slow denormals


def bell(z: Tensor) -> Tensor:
    """The standard normal density, times sqrt(2 pi)."""
    return (z.square() * -0.5).clamp(min=-25).exp()


@dataclass(frozen=True)
class Bins:
    """`count` bins, centred on zero. Methods whose arguments are not called `x` work in bin numbers."""

    count: int
    width: float
    # Whether a narrow output is summed over its bins even under wide noise. That is slower, and pays with
    # few bins or for a model that was not trained on its receiver.
    sums_narrow: bool = False

    def centre(self, k: Tensor) -> Tensor:
        return (k - (self.count - 1) / 2) * self.width

    def position(self, x: Tensor) -> Tensor:
        """The inverse of `centre`."""
        return x * (1 / self.width) + (self.count - 1) / 2

    def nearest(self, position: Tensor) -> Tensor:
        return position.round().clamp(0, self.count - 1)

    def mass(self, k: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
        """Of bin k. The outer bins take the tails."""
        # Mirroring into the lower tail keeps the difference from cancelling.
        above, gap = k > mean, (k - mean).abs()
        inner_open = torch.where(above, k == 0, k == self.count - 1)
        outer_open = torch.where(above, k == self.count - 1, k == 0)
        inner, outer = cdf((0.5 - gap) / deviation), cdf((-0.5 - gap) / deviation)
        return (inner.masked_fill(inner_open, 1) - outer * ~outer_open) * ((k >= 0) & (k < self.count))

    def expected(self, mean: Tensor, deviation: Tensor) -> Tensor:
        """The mean bin: the paper's k-hat."""
        middle = self.nearest(mean.detach())
        edges = (middle + offset + 0.5 for offset in range(-NEAR - 1, NEAR + 1))
        narrow = (middle - NEAR - 1).clamp(min=0)
        for edge in edges:
            narrow = narrow + cdf((mean - edge) / deviation) * ((edge > 0) & (edge < self.count - 1))
        # The sum over edges is the midpoint rule for an integral, whose error is that of a narrower Gaussian.
        spread = (deviation.square() - ROUNDING).clamp(min=ROUNDING).sqrt()
        low, high = (
            z * cdf(z) + bell(z) / math.sqrt(2 * math.pi)
            for z in (mean / spread, (mean - self.count + 1) / spread)
        )
        return torch.where(deviation < WIDE, narrow, spread * (low - high))

    def receiver(self, y: Tensor, mean: Tensor, variance: Tensor, noise: Tensor) -> Tensor:
        """The density at y of a bin plus noise of that deviation, as a multiple of the noise's peak.

        The third axis from the end is the batch, and `noise` varies only along it.
        """
        density, narrow = self._blurred(y, mean, variance, noise), (noise.flatten() < WIDE).nonzero()[:, 0]
        if self.sums_narrow:
            density = torch.where(variance < WIDE**2, self._summed(mean, y, mean, variance, noise), density)
        if not len(narrow):
            return density
        y, mean, variance, noise = (values.index_select(-3, narrow) for values in (y, mean, variance, noise))
        return density.index_copy(-3, narrow, self._summed(y, y, mean, variance, noise))

    def _summed(self, around: Tensor, y: Tensor, mean: Tensor, variance: Tensor, noise: Tensor) -> Tensor:
        middle, deviation = self.nearest(around), variance.sqrt()
        near = (middle + offset for offset in range(-NEAR, NEAR + 1))
        terms = [self.mass(k, mean, deviation) * bell((y - k) / noise) for k in near]
        return torch.stack(terms).sum(0)

    def _blurred(self, y: Tensor, mean: Tensor, variance: Tensor, noise: Tensor) -> Tensor:
        top, variance = self.count - 1, variance + variance.clamp(max=ROUNDING)
        total, sharpness = variance + noise.square(), variance.rsqrt()
        ends = cdf(-mean * sharpness) * bell(y / noise) + cdf((mean - top) * sharpness) * bell(
            (y - top) / noise
        )
        # Given y, the value is again a Gaussian, and this is its share between the ends.
        error, keenness = y - mean, (1 / variance + 1 / noise.square()).sqrt()
        likeliest = mean + error * (variance / total)
        between = cdf((top / 2 - (likeliest - top / 2).abs()) * keenness) - cdf(
            ((likeliest - top / 2).abs() + top / 2) * -keenness
        )
        return ends + bell(error * total.rsqrt()) * between * (noise * total.rsqrt())
