"""Muon: momentum whose matrices are orthogonalised. torch's own takes no convolutions or stacks."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.92
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # a quintic that drives singular values quickly to about 1
ITERATIONS = 4
ADAM_SIZE = 0.2  # the root mean square of a typical AdamW step, matched so that one learning rate serves


class Muon(torch.optim.Optimizer):
    """For matrices, stacks of matrices, and convolution kernels."""

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__([{"params": list(matrices)}], {"lr": 0, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,), (a, b, c) = self.param_groups, NEWTON_SCHULZ
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            step = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM).to(self._dtype)
            step = step.flatten(1) if weight.dim() == 4 else step
            x = step.mT if (tall := step.shape[-2] > step.shape[-1]) else step
            x = x / (x.norm(dim=(-2, -1), keepdim=True) + 1e-7)
            for _ in range(ITERATIONS):
                gram = x @ x.mT
                x = a * x + (b * gram + c * gram @ gram) @ x
            size = group["lr"] * ADAM_SIZE * x.shape[-1] ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(
                (x.mT if tall else x).reshape_as(weight), alpha=size
            )
