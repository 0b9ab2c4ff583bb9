"""The typed part for arrays of numbers."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bfnzip.codecs.wire import Fields, varints
from bfnzip.errors import ArchiveError

MOST_AXES = 8
LARGEST = 2**26  # bytes
TABLE_COLUMNS, CHANNELS = 64, 4  # the most that there are
ROWS_A_COLUMN = 32  # the least that a table has, counting at least CHANNELS columns


class Kind(NamedTuple):
    """A type of number. numpy has no bfloat16, so its `dtype` holds the bits."""

    dtype: np.dtype
    mantissa: int = 0  # the bits of a float's fraction


FLOAT16, FLOAT32, FLOAT64 = (Kind(np.dtype(code), np.finfo(code).nmant) for code in ("<f2", "<f4", "<f8"))
BFLOAT16 = Kind(np.dtype("<u2"), 7)
# Archives hold places in this.
KINDS = (
    *(Kind(np.dtype(f"<{sign}{size}")) for size in (1, 2, 4, 8) for sign in "ui"),
    *(FLOAT16, FLOAT32, FLOAT64, BFLOAT16),
)


def kind_of(dtype: np.dtype) -> Kind:
    """For numpy's integers and floats, in either byte order."""
    return next(kind for kind in KINDS if kind.dtype == dtype.newbyteorder("<"))


def column_axis(sides: tuple[int, ...]) -> int | None:
    """The axis, if any, that is so short that it must list unlike things: channels, or a table's columns."""
    for axis in (len(sides) - 1, 0):
        most = TABLE_COLUMNS if len(sides) == 2 else CHANNELS
        columns = sides[axis]
        if 1 < columns <= most and math.prod(sides) // columns >= ROWS_A_COLUMN * max(columns, CHANNELS):
            return axis
    return None


class ArrayShape(NamedTuple):
    kind: Kind
    sides: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.sides) * self.kind.dtype.itemsize

    def to_bytes(self) -> bytes:
        return varints(KINDS.index(self.kind), len(self.sides), *self.sides)

    @classmethod
    def read(cls, fields: Fields) -> "ArrayShape":
        kind = KINDS[fields.number("a type of number", 0, len(KINDS) - 1)]
        axes = fields.number("an array's axes", 1, MOST_AXES)
        shape = cls(kind, tuple(fields.number("an array's side", 1, LARGEST) for _ in range(axes)))
        if shape.size > LARGEST:
            raise ArchiveError(f"damaged archive: an array is over the limit of {LARGEST:,} bytes")
        return shape

    def filled(self, data: bytes) -> "Array":
        return Array(np.frombuffer(data, self.kind.dtype).reshape(self.sides), self.kind)


@dataclass(frozen=True, eq=False)
class Array:
    """`values` has the dtype of `kind`, 1 to MOST_AXES axes, and at least one element."""

    values: np.ndarray
    kind: Kind

    @property
    def shape(self) -> ArrayShape:
        return ArrayShape(self.kind, self.values.shape)

    def to_bytes(self) -> bytes:
        return self.values.tobytes()
