"""The paper's network Psi(theta, t), for data on a grid. A text is a grid one row high."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bfnzip.codecs.layers import MOST_REACH, Conv, Norm, check_sizes
from bfnzip.codecs.model import bounded

TIME_KNOTS = 12


def time_ramps(t: Tensor) -> Tensor:
    """Features of time that rise from 0 to 1 one after another."""
    return (t[:, None] * TIME_KNOTS - torch.arange(TIME_KNOTS, device=t.device)).clamp(0, 1)


class Block(nn.Module):
    def __init__(self, width: int, hidden: int, kernel: tuple[int, int], dilation: int) -> None:
        super().__init__()
        self.norm = Norm()
        self.look = Conv(width, 2 * hidden, kernel if dilation else (1, 1), dilation or 1)
        self.write = nn.Linear(hidden, width)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        gate, value = self.look(self.norm(x) + time).chunk(2, -1)
        return x + self.write(gate.relu() * value)


class GridNetwork(nn.Module):
    """Gated dilated convolutions over square patches: (batch, height, width, inputs) to (..., outputs).

    `grid` is a fixed size in patches, each of which then learns its own bias; None takes any size.
    `embed` is the first layer's kernel, if it differs. A block of dilation 0 sees only its own patch.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        width: int,
        hidden: int,
        kernel: Sequence[int],
        dilations: Sequence[int],
        embed: tuple[int, int] | None = None,
        patch: int = 1,
        grid: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        window = (kernel[0], kernel[1])
        check_sizes(inputs, outputs, width, hidden, patch, *window, *(embed or ()), *(grid or ()))
        for dilation in dilations:
            bounded("a dilation", dilation, 0, MOST_REACH // max(window))
        if not 0 < len(dilations) <= MOST_REACH or not all(side % 2 for side in (*window, *(embed or ()))):
            raise ValueError("the network is too deep, or a kernel has an even side")
        self.patch = patch
        self.embed = Conv(inputs * patch**2, width, embed or window)
        self.place = nn.Parameter(torch.zeros(*(grid or (1, 1)), width))
        self.time = nn.Linear(TIME_KNOTS, width * len(dilations))
        self.blocks = nn.ModuleList(Block(width, hidden, window, dilation) for dilation in dilations)
        self.norm = Norm()
        self.read = nn.Linear(width, outputs * patch**2)
        nn.init.zeros_(self.read.weight)

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        batch, height, width, _ = x.shape
        rows, columns, patch = height // self.patch, width // self.patch, self.patch
        x = self.embed(x.reshape(batch, rows, patch, columns, patch, -1).transpose(2, 3).flatten(3))
        x = x + self.place.to(x.dtype)
        times = self.time(time_ramps(t))[:, None, None].chunk(len(self.blocks), -1)
        for block, time in zip(self.blocks, times, strict=True):
            x = block(x, time)
        x = self.read(self.norm(x))
        return (
            x.reshape(batch, rows, columns, patch, patch, -1)
            .transpose(2, 3)
            .reshape(batch, height, width, -1)
        )
