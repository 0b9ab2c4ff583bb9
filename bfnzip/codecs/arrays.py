"""The typed part for arrays of numbers."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bfnzip.codecs.wire import Fields, varints

DTYPES = tuple(map(np.dtype, ["u1", "i1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8", "<f2", "<f4", "<f8"]))


class ArrayShape(NamedTuple):
    dtype: np.dtype
    sides: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.sides) * self.dtype.itemsize

    def to_bytes(self) -> bytes:
        return varints(DTYPES.index(self.dtype), len(self.sides), *self.sides)

    @classmethod
    def read(cls, fields: Fields) -> "ArrayShape":
        dtype, axes = DTYPES[fields.number("a dtype", 0, len(DTYPES) - 1)], fields.number("axes", 1, 64)
        return cls(dtype, tuple(fields.number("an array's side", 1, 2**28) for _ in range(axes)))

    def filled(self, data: bytes) -> "Array":
        return Array(np.frombuffer(data, self.dtype).reshape(self.sides))


@dataclass(frozen=True, eq=False)
class Array:
    values: np.ndarray

    @property
    def shape(self) -> ArrayShape:
        return ArrayShape(self.values.dtype, self.values.shape)

    def to_bytes(self) -> bytes:
        return self.values.tobytes()
