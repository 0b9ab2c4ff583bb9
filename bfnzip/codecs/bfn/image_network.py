"""The network that takes a noisy image's input distribution to its output distribution.

It is written in exact arithmetic throughout. Images are (channel, batch, height, width), with even sides.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from bfnzip.codecs import exact
from bfnzip.codecs.bfn.network import GridNetwork

# Orthonormal: luma and two colour differences. A gray image is luma alone.
OPPONENTS = ((0.57735, 0.57735, 0.57735), (0.70711, 0, -0.70711), (-0.40825, 0.8165, -0.40825))
# Discrete orthogonal polynomials. The later ones cancel smooth signal, and leave mostly the noise.
FILTERS = (
    (1, 1, 1, 1, 1, 1),
    (-5, -3, -1, 1, 3, 5),
    (5, -1, -4, -4, -1, 5),
    (-5, 7, 4, -4, -7, 5),
    (1, -3, 2, 2, -3, 1),
    (-1, 5, -10, 10, -5, 1),
)
WINDOW, PATCH, COLOURS = 6, 2, 3
BANDS = COLOURS * WINDOW**2
FACTORS = 6  # the entries of a pixel's Cholesky factor
MEAN_LIMIT, MEAN_UNITS = 3.9, 4096  # with the filters' gain of 1024, products stay exact
KNEE = 3  # in deviations of the noise: a band much louder than this is signal


def _mixed(weights: Sequence[float], planes: Sequence[Tensor]) -> Tensor:
    first, *rest = (plane * weight for weight, plane in zip(weights, planes, strict=False) if weight)
    return sum(rest, first)


class ImageNetwork(nn.Module):
    """Measures each 2x2 patch's surroundings in fixed bands, and learns how much of each band is noise."""

    def __init__(self, phases: int, **grid: Any) -> None:
        super().__init__()
        self.pixels = PATCH**2 // phases  # those of a patch that it has outputs for
        self.grid = GridNetwork(
            2 * BANDS + COLOURS + 2,
            BANDS + self.pixels * (COLOURS + FACTORS),
            kernel=(3, 3),
            embed=(1, 1),
            **grid,
        )
        self.synthesis = nn.Linear(BANDS, self.pixels * COLOURS)

    def forward(
        self, mean: Tensor, deviation: Tensor, lead: Tensor, progress: Tensor
    ) -> tuple[Tensor, list[list[Tensor]]]:
        """The first phase's distance from `mean`, and a factor of its pixels' covariance, in `deviation`s.

        `lead` is the other phase's deviation over the first's.
        """
        channels, batch, height, _ = mean.shape
        gray = channels == 1
        planes = (
            [mean[0], *[torch.zeros_like(mean[0])] * 2]
            if gray
            else [_mixed(row, list(mean)) for row in OPPONENTS]
        )
        bands = _bands(torch.stack(planes, 1))
        level = bands[..., :: WINDOW**2] * (1 / WINDOW)
        loud = bands / (deviation[..., None] * KNEE)
        quiet = 1 / (1 + loud * loud)
        noise = loud * quiet * 3
        flags = [torch.full_like(level[..., :1], gray), (4 - 4 * lead[..., None]).expand_as(level[..., :1])]
        out = self.grid(torch.cat([noise, quiet * 3 - 2, level, *flags], -1), progress).float()
        gates, direct, factors = out.split([BANDS, self.pixels * COLOURS, self.pixels * FACTORS], -1)
        patches = torch.cat([direct + self.synthesis(gates * noise), factors], -1) * 0.25
        planar = patches.unflatten(-1, (COLOURS + FACTORS, PATCH, -1)).permute(3, 0, 1, 4, 2, 5)
        planar = planar.reshape(COLOURS + FACTORS, batch, height, -1)
        shift, (a, b, c, d, e, f) = planar[:COLOURS], planar[COLOURS:]
        if gray:
            return shift[:1], [[a + 0.7]]
        lower = [[a + 0.7, b, d], [c + 0.4, e], [f + 0.4]]  # by column, from the diagonal down
        axes = list(zip(*OPPONENTS, strict=True))
        factor = [[_mixed(axis[j:], column) for j, column in enumerate(lower)] for axis in axes]
        return torch.stack([_mixed(axis, list(shift)) for axis in axes]), factor


def _bands(planes: Tensor) -> Tensor:
    """(batch, colour, height, width) to (batch, row, column, band), in each window's orthonormal basis."""
    filters = torch.tensor(FILTERS, dtype=torch.float32, device=planes.device)
    basis = torch.kron(filters, filters)
    integers = (planes.clamp(-MEAN_LIMIT, MEAN_LIMIT) * MEAN_UNITS).round()
    padded = functional.pad(integers, [(WINDOW - PATCH) // 2] * 4, "replicate")
    windows = padded.unfold(2, WINDOW, PATCH).unfold(3, WINDOW, PATCH).permute(0, 2, 3, 1, 4, 5).flatten(4)
    scale = 1 / (exact.sqrt((basis * basis).sum(1)) * MEAN_UNITS)
    return (exact.matmul(windows, basis.T) * scale).flatten(3)
