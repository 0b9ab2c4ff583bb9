"""What the compiled loops over bytes share, for the file types that numpy cannot take apart."""

from typing import Any

import numpy as np

from bfnzip.codecs.kernels import Record, helper, i64, record

PADDING = 288  # a word may be read at the far end of the longest match


def layout(numbers: str, **arrays: tuple[type, int]) -> np.dtype:
    """A kind of record: some int64 fields, then arrays."""
    return record(**dict.fromkeys(numbers.split(), np.int64), **arrays)


def clone(state: Record) -> Record:
    return state.base.view(np.uint8).copy().view(state.dtype)[0]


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
