"""Compiled loops that give the same bits on every CPU, and the functions that they may call.

numba without fastmath neither reorders nor fuses float operations. Its disk cache does not notice a
change in this file, so delete the __pycache__ folders after making one.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from bfnzip.codecs import simd

Function = TypeVar("Function", bound=Callable[..., object])
f32 = np.float32
i64: Any = np.int64  # in a kernel, the same as an int
Record = Any  # one element of a structured array, which a kernel changes in place


def kernel(function: Function) -> Function:
    """Compiles on first use. No bounds are checked, so validate what an archive supplies beforehand."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inline(function: Function) -> Function:
    """A small helper of kernels, compiled into each caller so that loops around it still vectorise."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to the arrays that it passes on."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)(function))


def subroutine(function: Function) -> Function:
    """A part of lean kernels that Python never calls, which spares compiling a wrapper for it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


def helper(function: Function) -> Function:
    """A part of lean kernels, compiled once whatever constants they pass."""
    return cast(Function, register_jitable(error_model="numpy", _nrt=False)(function))


def aligned(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line, where vectors load fastest."""
    memory = np.zeros(math.prod(shape) + simd.LANES, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + math.prod(shape)].reshape(shape)


@inline
def exp(x: Any) -> Any:
    """e^x of a number or vector, to about 4e-6. x is held within 40 of zero, which rules out denormals."""
    power = simd.clamp(x, -40, 40) * f32(1.442695041)
    whole = simd.floor(power + f32(0.5))
    r = power - whole
    tail = f32(0.0555041087) + r * (f32(0.0096712876) + r * f32(0.0013400432))
    fraction = f32(1) + r * (f32(0.6931471806) + r * (f32(0.2402223760) + r * tail))
    return fraction * simd.two_to(whole)


@inline
def log(x: Any) -> Any:
    """ln x of a number or vector, to about 1e-6, for x from 1e-37 to 1e37."""
    exponent = simd.nearest_exponent(x)
    mantissa = simd.single(x) * simd.two_to(f32(0) - exponent)
    z = (mantissa - f32(1)) / (mantissa + f32(1))
    square = z * z
    series = f32(2) + square * (f32(2 / 3) + square * (f32(2 / 5) + square * f32(2 / 7)))
    return exponent * f32(0.6931471806) + z * series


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
