"""Tensor arithmetic that gives the same bits on every CPU and GPU. docs/architecture.md has the rules."""

import torch
from torch import Tensor

from bfnzip.errors import InputError

EXACT_INTEGERS = 2**24  # float32 holds every integer up to here
TINY = 2.0**-40  # keeps scales and their products clear of denormals


def check_device(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("device cuda was asked for, but torch finds no CUDA device")


def sqrt(x: Tensor) -> Tensor:
    """The correctly rounded root of float32 values, which `torch.sqrt` is not.

    Such a root lies at least 4 float64 ulps from a float32 rounding boundary, so a float64 root that
    is an ulp or two off still rounds the right way.
    """
    return x.double().sqrt().float()


def total(x: Tensor) -> Tensor:
    """The sum along the last axis, kept. Terms become integers first, so their order cannot matter."""
    unit = x.abs().amax(-1, keepdim=True).clamp_(min=TINY).mul_(1 / (EXACT_INTEGERS // x.shape[-1] - 1))
    return (x / unit).round_().sum(-1, keepdim=True).mul_(unit)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The product of float32 matrices of integers whose partial sums all stay under 2^24."""
    # A host program can lower the precision of float32 products, but not of float64 ones.
    if a.is_cuda or torch.backends.mkldnn.matmul.fp32_precision not in ("none", "ieee"):  # type: ignore[attr-defined]
        return (a.double() @ b.double()).float()
    with torch.autocast("cpu", enabled=False):
        return a @ b


class Matrix:
    """Weights (outputs, inputs) rounded to 8 bits a row, for exact products."""

    def __init__(self, weight: Tensor) -> None:
        self.scale = weight.abs().amax(1).clamp(min=TINY) * (1 / 127)
        self.integers = (weight / self.scale[:, None]).round().T.contiguous()
        heaviest = int(self.integers.abs().long().sum(0).max())
        self.input_limit = EXACT_INTEGERS // max(heaviest, 256) - 1

    def round(self, x: Tensor, axes: tuple[int, ...] = (-1,)) -> tuple[Tensor, Tensor]:
        """`x` as integers small enough for `product`, and their scale, which is constant along `axes`."""
        scale = x.abs().amax(axes, keepdim=True).clamp_(min=TINY).mul_(1 / self.input_limit)
        return (x / scale).round_(), scale

    def product(self, integers: Tensor, scale: Tensor) -> Tensor:
        return matmul(integers, self.integers).mul_(scale).mul_(self.scale)
