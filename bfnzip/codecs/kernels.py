"""Compiled loops that give the same bits on every CPU, and the functions that they may call.

numba without fastmath neither reorders nor fuses float operations.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from bfnzip.codecs import simd
from bfnzip.codecs.kernel_cache import cached

Function = TypeVar("Function", bound=Callable[..., object])
CACHE_LINE = 64
ODD = 0x2545F4914F6CDD1D  # multiplies hashes
f32 = np.float32
i64: Any = np.int64  # in a kernel, the same as an int
Record = Any  # one element of a structured array, which a kernel changes in place


def kernel(function: Function) -> Function:
    """Compiles on first use. No bounds are checked, so validate what an archive supplies beforehand."""
    return cast(Function, cached(numba.njit(nogil=True, error_model="numpy")(function)))


def inline(function: Function) -> Function:
    """A small helper of kernels, compiled into each caller so that loops around it still vectorise."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to the arrays that it passes on."""
    compiler = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)
    return cast(Function, cached(compiler(function)))


def subroutine(function: Function) -> Function:
    """A part of lean kernels that Python never calls, which spares compiling a wrapper for it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


def helper(function: Function) -> Function:
    """A part of lean kernels, compiled once whatever constants they pass."""
    return cast(Function, register_jitable(error_model="numpy", _nrt=False)(function))


def inline_helper(function: Function) -> Function:
    """A helper in an innermost loop, where passing arrays to it would cost as much as its work."""
    return cast(Function, register_jitable(error_model="numpy", forceinline=True, _nrt=False)(function))


def record(**fields: Any) -> np.dtype:
    """A kind of record: a kernel's state, which costs less to pass than a tuple of arrays."""
    return np.dtype(list(fields.items()), align=True)


def new_record(kind: np.dtype) -> Record:
    return np.zeros(1, kind)[0]


def aligned(*shape: int, dtype: Any = np.float32, to: int = CACHE_LINE) -> np.ndarray:
    """Zeros that start on a cache line, where vectors load fastest, or on another multiple of bytes."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + to, np.uint8)
    return memory[-memory.ctypes.data % to :][:size].view(dtype).reshape(shape)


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


@inline_helper
def hashed(state: Any, value: Any) -> Any:
    """Of two numbers, or in Python of two arrays. Its low bits are as good as its high ones."""
    state = (state + value + 1) * ODD
    return state ^ state >> 29


@inline
def combine(key: int, value: int) -> int:
    """A hash whose high bits are the best."""
    key = (key ^ (key >> 29)) + value + 1
    return key * ODD


@inline
def within(key: int, count: int) -> int:
    """A place from 0 to `count`, by a hash's high bits."""
    return (key >> 32 & 0xFFFFFFFF) * count >> 32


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
