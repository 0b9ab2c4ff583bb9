"""The molecule codec's network and likelihood, in the form that can be trained."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from bfnzip.codecs.flows.molecule.chooser import TABLE_BITS
from bfnzip.codecs.flows.molecule.mixture import LEAST_SCALE, LOG_SCALES, LOGITS
from bfnzip.codecs.flows.molecule.network import FIRST, HIDDEN, HINTS, INPUTS, OUTPUTS, SECOND

LEAST_LOG = -60  # far below the floor of the tables that code, and clear of denormals


class Stacked(nn.Module):
    """Linear layers side by side, over (layer, batch, input)."""

    def __init__(self, count: int, inputs: int, outputs: int, gain: float = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(count, inputs, outputs) * (gain / math.sqrt(inputs)))
        self.bias = nn.Parameter(torch.zeros(count, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)


class MoleculeNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = Stacked(1, INPUTS, FIRST), Stacked(1, FIRST, SECOND)
        self.heads, self.ends = Stacked(3, SECOND + HINTS, HIDDEN), Stacked(3, HIDDEN, OUTPUTS, 0.1)
        self.register_buffer("choices", torch.zeros(2**TABLE_BITS))  # learnt apart, without gradients

    def forward(self, inputs: Tensor, hints: Tensor) -> Tensor:
        """From (batch, input) and (batch, coordinate, hint) to (batch, coordinate, output)."""
        trunk = self.second(self.first(inputs[None]).relu_()).relu_().expand(3, -1, -1)
        return self.ends(self.heads(torch.cat([trunk, hints.transpose(0, 1)], -1)).relu_()).transpose(0, 1)


def nats(outputs: Tensor, errors: Tensor, log_units: Tensor, present: Tensor, steps: Tensor) -> Tensor:
    """The cost of each cell, as (batch, coordinate). A step of zero marks one that is not coded."""
    logits, offsets, log_scales = outputs.float().chunk(3, -1)
    scales = (log_scales + log_units).clamp(*LOG_SCALES).exp()
    gaps = errors - offsets * torch.where(present > 0, scales, log_units.exp())
    turns = (gaps.detach() / (2 * math.pi)).round() * gaps.new_tensor([0, 0, 2 * math.pi])[:, None]
    cells = steps.clamp(min=1e-9)[..., None]
    sharpness = 1 / (scales + LEAST_SCALE * cells)
    z, half = (gaps - turns).abs() * sharpness, cells / 2 * sharpness
    # sigmoid(z + half) - sigmoid(z - half), as a product that stays accurate in the tails
    masses = (
        (-torch.expm1(-2 * half)).log()
        - functional.softplus(z - half)
        - functional.softplus((-z - half).clamp(min=-20))
    )
    joint = (masses + logits.clamp(-LOGITS, LOGITS).log_softmax(-1)).clamp(min=LEAST_LOG)
    return -joint.logsumexp(-1) * (steps > 0)
