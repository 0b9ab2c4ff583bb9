"""Floats as whole numbers in the same order: by their bits, as decimals, or as points of an even grid.

Arithmetic here is element-wise and avoids denormals, so a decoder anywhere rebuilds the same bits.
"""

import struct
from typing import NamedTuple

import numpy as np

from bfnzip.codecs.arrays import BFLOAT16, Kind
from bfnzip.codecs.flows.tensor.keys import SHORT, log2, sample
from bfnzip.codecs.wire import Fields, varints

DIVISORS = np.array([float(10**power) for power in range(23)] + [float(2**power) for power in range(1, 65)])
MISFIT_BITS = 16  # about what a value costs for being a hole


def magnitudes(values: np.ndarray) -> np.ndarray:
    """The bits but for the sign."""
    return values.view(f"<i{values.itemsize}") & 2 ** (8 * values.itemsize - 1) - 1


def _signs(values: np.ndarray) -> np.ndarray:
    """-1 or 0. Taken as a mask, it turns a magnitude m into -m - 1, so that -0 has a place of its own."""
    return values.view(f"<i{values.itemsize}") >> 8 * values.itemsize - 1


def is_finite(values: np.ndarray, kind: Kind) -> np.ndarray:
    return magnitudes(values) < 2 ** (8 * values.itemsize - 1) - 2**kind.mantissa


def numbers(values: np.ndarray, kind: Kind) -> np.ndarray:
    """As float64. Denormals count as zero, as they do in some programs, and so do infinities and NaN."""
    if not kind.mantissa:
        return values.astype(np.float64)
    bits = values.view(f"<u{values.itemsize}") * (
        is_finite(values, kind) & (magnitudes(values) >> kind.mantissa > 0)
    )
    return (
        (bits.astype("<u4") << 16).view("<f4").astype("f8")
        if kind == BFLOAT16
        else bits.view(kind.dtype).astype("f8")
    )


def _rounded(numbers: np.ndarray, kind: Kind) -> np.ndarray:
    largest, least = float(np.finfo(kind.dtype).max), float(np.finfo(kind.dtype).smallest_normal)
    return np.where(abs(numbers) >= least, numbers.clip(-largest, largest), 0).astype(kind.dtype)


class Bits(NamedTuple):
    """Sign and magnitude, without the low bits and the small exponents that no value uses."""

    dropped: int = 0
    least_exponent: int = 0

    @classmethod
    def of(cls, values: np.ndarray, kind: Kind) -> "Bits":
        sizes = magnitudes(values)
        used = int(np.bitwise_or.reduce(sizes)) | 1 << kind.mantissa
        smallest = int((sizes - 1).view(f"<u{values.itemsize}").min()) + 1 if sizes.any() else 0
        return cls((used & -used).bit_length() - 1, max((smallest >> kind.mantissa) - 1, 0))

    @classmethod
    def read(cls, fields: Fields, kind: Kind) -> "Bits":
        most = 2 ** (8 * kind.dtype.itemsize - 1 - kind.mantissa) - 1
        return cls(fields.number("unused bits", 0, kind.mantissa), fields.number("an exponent", 0, most))

    def to_bytes(self) -> bytes:
        return varints(*self)

    def whole(self, values: np.ndarray, kind: Kind) -> np.ndarray:
        sizes = np.maximum(magnitudes(values) - (self.least_exponent << kind.mantissa), 0)
        return (sizes >> self.dropped ^ _signs(values)).astype(np.int64)

    def floats(self, whole: np.ndarray, kind: Kind) -> np.ndarray:
        size = kind.dtype.itemsize
        signs = _signs(whole := whole.astype(f"<i{size}"))
        sizes = (whole ^ signs) << self.dropped
        sizes += (sizes != 0).astype(sizes.dtype) * (self.least_exponent << kind.mantissa)
        return (sizes | signs << 8 * size - 1).view(kind.dtype)


class Fractions(NamedTuple):
    """Whole numbers over a power of ten or of two."""

    divisor: int  # a place in DIVISORS
    signed_zero: bool

    @classmethod
    def of(cls, values: np.ndarray, kind: Kind, bits: Bits) -> "Fractions | None":
        """The one that saves most, if any saves half a bit a value."""
        some = sample(values)
        some = some[numbers(some, kind) != 0]
        fits = _over(some, DIVISORS[:, None], kind)[1]
        # How many floats lie between one fraction and the next, as a logarithm.
        exponents = np.frexp(numbers(some, kind))[1] - 1 - kind.mantissa + bits.dropped
        saved = np.where(fits, -log2(DIVISORS)[:, None] - 256 * exponents, -256 * MISFIT_BITS).sum(1)
        saved[4 * fits.sum(1) < 3 * len(some)] = 0
        if saved.max() <= 128 * len(some):
            return None
        return cls(int(saved.argmax()), bool((_signs(values)[magnitudes(values) == 0]).any()))

    @classmethod
    def read(cls, fields: Fields, kind: Kind) -> "Fractions":
        divisor, signed_zero = divmod(fields.number("a divisor", 0, 2 * len(DIVISORS) - 1), 2)
        return cls(divisor, bool(signed_zero))

    def to_bytes(self) -> bytes:
        return varints(2 * self.divisor + self.signed_zero)

    def fitted(self, values: np.ndarray, kind: Kind) -> tuple[np.ndarray, np.ndarray]:
        """The whole numbers, and whether each gives its value back."""
        sizes, fits = _over(values, DIVISORS[self.divisor], kind)
        signs = _signs(values)
        return (sizes.astype(np.int64) ^ signs) - signs * (not self.signed_zero), fits

    def floats(self, whole: np.ndarray, kind: Kind) -> np.ndarray:
        sizes = _rounded(abs(whole + (whole < 0) * self.signed_zero) / DIVISORS[self.divisor], kind)
        return np.where(whole < 0, -sizes, sizes)


def _over(values: np.ndarray, divisor: np.ndarray, kind: Kind) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.rint(np.minimum(np.minimum(abs(numbers(values, kind)), 2.0**53) * divisor, 2.0**53))
    return sizes, magnitudes((sizes / divisor).astype(kind.dtype)) == magnitudes(values)


class Grid(NamedTuple):
    """Evenly spaced values, such as scaled integers. Each point in use has a correction for its rounding."""

    first: float
    step: float

    @classmethod
    def of(cls, values: np.ndarray, kind: Kind, bits: Bits) -> "tuple[Grid, np.ndarray, np.ndarray] | None":
        """With the values' places on it, and the corrections."""
        if len(values) < SHORT:
            return None
        whole = Bits().whole(values, kind)
        levels = np.unique(whole, return_counts=True)[0]  # with counts it sorts, which is quicker here
        points = numbers(Bits().floats(levels, kind), kind)
        largest = max(-points[0], points[-1])
        if len(points) < 32 or not 1e-30 < largest < 1e30:
            return None
        gaps = np.diff(points)
        if gaps.min() < 4 * largest / 2 ** (kind.mantissa - bits.dropped):
            return None
        short = gaps[gaps < 1.5 * gaps.min()]
        places = np.rint(gaps / (short.cumsum()[-1] / len(short))).cumsum()
        grid = cls(float(points[0]), float((points[-1] - points[0]) / places[-1]))
        places = np.append(0, places).astype(np.int64)
        if abs(grid.first + places * grid.step - points).max() > grid.step / 8 or 2 * len(short) < len(gaps):
            return None
        return grid, places[np.searchsorted(levels, whole)], levels - grid._estimates(places, kind)

    @classmethod
    def read(cls, fields: Fields, kind: Kind) -> "Grid":
        return cls(*np.nan_to_num(struct.unpack("<2d", fields.take(16))).clip(-1e31, 1e31).tolist())

    def to_bytes(self) -> bytes:
        return struct.pack("<2d", *self)

    def floats(self, places: np.ndarray, corrections: np.ndarray, kind: Kind) -> np.ndarray:
        """Of the places in use."""
        return Bits().floats(self._estimates(places, kind) + corrections, kind)

    def _estimates(self, places: np.ndarray, kind: Kind) -> np.ndarray:
        return Bits().whole(_rounded(self.first + places * self.step, kind), kind)
