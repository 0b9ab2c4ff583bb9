"""Compiled loops that give the same bits on every CPU, and the functions that they may call.

numba without fastmath neither reorders nor fuses float operations. Its disk cache does not notice a
change in this file, so delete the __pycache__ folders after making one.
"""

from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., object])
f32 = np.float32


def kernel(function: Function) -> Function:
    """Compiles on first use. No bounds are checked, so validate what an archive supplies beforehand."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inline(function: Function) -> Function:
    """A small helper of kernels, compiled into each caller so that loops around it still vectorise."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))


@inline
def exp(x: np.float32) -> np.float32:
    """e^x to about 4e-6. x is held within 40 of zero, so that a product of two stays a normal number."""
    power = min(max(f32(x), f32(-40)), f32(40)) * f32(1.442695041)
    whole = np.floor(power + f32(0.5))
    r = power - whole
    tail = f32(0.0555041087) + r * (f32(0.0096712876) + r * f32(0.0013400432))
    fraction = f32(1) + r * (f32(0.6931471806) + r * (f32(0.2402223760) + r * tail))
    return fraction * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@inline
def log(x: np.float32) -> np.float32:
    """ln x to about 1e-6, for normal positive x."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(bits - 0x3F3504F3) >> 23  # leaves a mantissa between sqrt(1/2) and sqrt(2)
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    z = (mantissa - f32(1)) / (mantissa + f32(1))
    square = z * z
    series = f32(2) + square * (f32(2 / 3) + square * (f32(2 / 5) + square * f32(2 / 7)))
    return f32(exponent) * f32(0.6931471806) + z * series


@kernel
def softmax(logits: np.ndarray) -> np.ndarray:
    """Of each row of a float32 matrix."""
    out = np.empty_like(logits)
    for i in range(len(logits)):
        top, total = logits[i, 0], f32(0)
        for k in range(logits.shape[1]):
            top = max(top, logits[i, k])
        for k in range(logits.shape[1]):
            out[i, k] = exp(logits[i, k] - top)
        for k in range(logits.shape[1]):
            total += out[i, k]
        for k in range(logits.shape[1]):
            out[i, k] /= total
    return out
