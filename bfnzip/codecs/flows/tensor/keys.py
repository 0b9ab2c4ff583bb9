"""What every way of coding a column works on: whole numbers from 0 up, in the order of their values."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

SAMPLE = 512
SHORT = 256  # a column of fewer numbers is not worth a long search
WIDEST = 2**62  # keys from here on would overflow in the models
MOST_BINADES = 500


class Column(NamedTuple):
    """What a decoder knows before the keys, which it gets as flat int64."""

    sides: tuple[int, ...]
    top: int  # the largest key, up to 2^64 - 1
    holes: np.ndarray | None = None  # where the keys stand for nothing and need not be coded
    earlier: Sequence[np.ndarray] = ()  # the numbers in the columns before, nearest first
    mantissa: int | None = None  # if key + origin is a float's sign and magnitude, its bits of fraction
    origin: int = 0

    @property
    def binades(self) -> int:
        """The exponent of the largest float."""
        return max(~self.origin, self.origin + self.top) >> (self.mantissa or 0)

    def as_integers(self) -> "Column":
        """The keys of floats are about their logarithms."""
        return self._replace(mantissa=None, origin=0)

    def stretch(self, within: slice) -> "Column":
        """For trying a model out on only those keys."""
        holes = None if self.holes is None else self.holes[within]
        return self._replace(holes=holes, earlier=[other[within] for other in self.earlier])


def strides(sides: Sequence[int]) -> list[int]:
    return [math.prod(sides[axis + 1 :]) for axis in range(len(sides))]


def sample(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // SAMPLE | 1]


def commonest(values: np.ndarray) -> tuple[int, int]:
    """A value, and how often it occurs."""
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()]), int(counts.max())


def log2(values: np.ndarray) -> np.ndarray:
    """In 256ths, within 0.01. An encoder must choose alike on every machine, and numpy's log differs."""
    fraction, exponent = np.frexp(np.maximum(values, 1, dtype=np.float64))
    rise = 2 * fraction - 1
    return (256 * (exponent - 1 + rise + 0.345 * rise * (1 - rise))).astype(np.int64)


def counted_bytes(counts: np.ndarray) -> int:
    """What keys that occur this often take without any context, with a byte for learning each."""
    return int(counts @ (log2(counts.sum()) - log2(counts))) // (8 * 256) + len(counts)
