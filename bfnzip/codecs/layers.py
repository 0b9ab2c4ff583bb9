"""The layers that networks are written in, each with a float form and an exact form.

Between layers a network may use only element-wise `+ - *`, `relu`, indexing and reshaping. Then
`exact_form(network)` gives the same bits on every CPU and GPU, at any thread count and batch size.
"""

import copy
import functools
from collections.abc import Mapping
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bfnzip.codecs import exact
from bfnzip.codecs.model import bounded

Network = TypeVar("Network", bound=nn.Module)
NORM_EPSILON = 1e-5
MOST_REACH = 256  # of a layer, and the most layers


def check_sizes(*sizes: int) -> None:
    for size in sizes:
        bounded("a size", size, 1, 2**24)


def random_weights(deviation: float, *shape: int) -> nn.Parameter:
    """Uniform, because on the meta device torch's normal draws import its compiler, which takes a second."""
    return nn.Parameter(torch.empty(shape).uniform_(-deviation * 3**0.5, deviation * 3**0.5))


class Conv(nn.Conv2d):
    """A size-keeping convolution over (batch, height, width, channels)."""

    def __init__(self, inputs: int, outputs: int, kernel: tuple[int, int], dilation: int = 1) -> None:
        reach = (dilation * (kernel[0] // 2), dilation * (kernel[1] // 2))
        super().__init__(inputs, outputs, kernel, padding=reach, dilation=dilation)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class Norm(nn.Module):
    """Scales the last axis to a root mean square of one."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, x.shape[-1:], eps=NORM_EPSILON)


class Total(nn.Module):
    """The sum along a short axis."""

    def forward(self, x: Tensor, axis: int) -> Tensor:
        return x.sum(axis)


class _ExactLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.matrix = exact.Matrix(weight.detach())
        self.bias = bias.detach()

    def forward(self, x: Tensor) -> Tensor:
        return self.matrix.product(*self.matrix.round(x)).add_(self.bias)


class _ExactConv(_ExactLinear):
    def __init__(self, conv: Conv) -> None:
        assert conv.bias is not None
        super().__init__(conv.weight.permute(0, 2, 3, 1).flatten(1), conv.bias)
        self.kernel, self.dilation = conv.kernel_size, conv.dilation[0]

    def forward(self, x: Tensor) -> Tensor:
        # A window sums over positions, so all positions of a sample share one scale.
        rounded, scale = self.matrix.round(x, axes=(1, 2, 3))
        _, height, width, _ = x.shape
        rows, columns = (range(0, size * self.dilation, self.dilation) for size in self.kernel)
        padded = functional.pad(rounded, (0, 0, *[columns[-1] // 2] * 2, *[rows[-1] // 2] * 2))
        windows = torch.cat([padded[:, i : i + height, j : j + width] for i in rows for j in columns], -1)
        return self.matrix.product(windows, scale).add_(self.bias)


class _ExactNorm(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x / exact.sqrt(exact.total(x * x) * (1 / x.shape[-1]) + NORM_EPSILON)


class _ExactTotal(nn.Module):
    def forward(self, x: Tensor, axis: int) -> Tensor:
        first, *rest = x.unbind(axis)
        return functools.reduce(Tensor.add_, rest, first.clone())


def exact_form(network: Network) -> Network:
    """A frozen copy of `network`, on the same device, whose layers compute exactly."""
    network = copy.deepcopy(network).eval().requires_grad_(False)
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, Conv):
                setattr(parent, name, _ExactConv(layer))
            elif isinstance(layer, nn.Linear):
                setattr(parent, name, _ExactLinear(layer.weight, layer.bias))
            elif isinstance(layer, Norm):
                setattr(parent, name, _ExactNorm())
            elif isinstance(layer, Total):
                setattr(parent, name, _ExactTotal())
    return network


def stored_weights(network: nn.Module) -> dict[str, np.ndarray]:
    """The weights as a model file holds them."""
    return {name: value.cpu().half().contiguous().numpy() for name, value in network.state_dict().items()}


def load_weights(network: Network, weights: Mapping[str, np.ndarray], device: str) -> Network:
    """Fills a network, which may have been made on the meta device, with a model file's weights."""
    if not all(np.isfinite(value).all() for value in weights.values()):
        raise ValueError("a weight is not finite")
    state = {name: torch.from_numpy(value.astype(np.float32)).to(device) for name, value in weights.items()}
    network.load_state_dict(state, assign=True)
    return network
