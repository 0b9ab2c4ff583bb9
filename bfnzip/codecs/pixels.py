"""The typed part for images."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bfnzip.codecs.wire import Fields, varints

MAX_SIDE = 2**26


class PixelShape(NamedTuple):
    images: int
    height: int
    width: int
    channels: int  # gray, gray and alpha, RGB or RGBA
    depth: int  # bits a sample, 1 to 16

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("u1" if self.depth <= 8 else "<u2")

    @property
    def size(self) -> int:
        return math.prod(self[:4]) * self.dtype.itemsize

    def to_bytes(self) -> bytes:
        return varints(*self)

    @classmethod
    def read(cls, fields: Fields) -> "PixelShape":
        sides = [fields.number("an image's size", 1, MAX_SIDE) for _ in range(3)]
        return cls._make([*sides, fields.number("channels", 1, 4), fields.number("a depth", 1, 16)])

    def filled(self, data: bytes) -> "Pixels":
        return Pixels(np.frombuffer(data, self.dtype).reshape(self[:4]) & (2**self.depth - 1), self.depth)


@dataclass(frozen=True, eq=False)
class Pixels:
    """Images of one size: `samples` is (images, height, width, channels), not empty, and under 2^depth."""

    samples: np.ndarray
    depth: int

    @property
    def shape(self) -> PixelShape:
        return PixelShape._make((*self.samples.shape, self.depth))

    def to_bytes(self) -> bytes:
        return self.samples.astype(self.shape.dtype).tobytes()
