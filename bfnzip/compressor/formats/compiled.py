"""Compiled loops over bytes, for the file types that numpy cannot take apart.

They allocate nothing, so they go without reference counts, which makes them quicker to compile and to
call. Their state is in numpy records. numba's disk cache does not notice a change in a callee's file, so
delete the __pycache__ folders after making one.
"""

from typing import Any, cast

import numba
import numpy as np
from numba.extending import register_jitable

from bfnzip.codecs.kernels import Function, Record, helper, i64

PADDING = 288  # a word may be read at the far end of the longest match


def kernel(function: Function) -> Function:
    """Called from Python. No bounds are checked, so it must keep within its arrays on any input."""
    compiler = numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)
    return cast(Function, compiler(function))


def inlined(function: Function) -> Function:
    """A helper in an innermost loop, where passing arrays to it would cost as much as its work."""
    return cast(Function, register_jitable(error_model="numpy", forceinline=True, _nrt=False)(function))


def layout(numbers: str, **arrays: tuple[type, int]) -> np.dtype:
    """A kind of record: some int64 fields, then arrays."""
    return np.dtype(
        [(name, np.int64) for name in numbers.split()] + [(k, *v) for k, v in arrays.items()], True
    )


def new(kind: np.dtype) -> Record:
    return np.zeros(1, kind)[0]


def clone(record: Record) -> Record:
    return record.base.view(np.uint8).copy().view(record.dtype)[0]


def padded(data: bytes) -> np.ndarray:
    return np.frombuffer(data + bytes(PADDING), np.uint8)


@helper
def at(array: np.ndarray, index: int) -> Any:
    """`array[index]` without the test for a negative index."""
    return i64(array[np.uint64(index)])


@helper
def word(data: np.ndarray, i: int) -> int:
    """Eight bytes, the first lowest. This compiles to one load."""
    low = at(data, i) | at(data, i + 1) << 8 | at(data, i + 2) << 16 | at(data, i + 3) << 24
    return low | at(data, i + 4) << 32 | at(data, i + 5) << 40 | at(data, i + 6) << 48 | at(data, i + 7) << 56
