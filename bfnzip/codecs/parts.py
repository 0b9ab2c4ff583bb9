"""The typed parts that formats make and codecs code, and their shapes, which a decoder knows first."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class PixelShape(NamedTuple):
    images: int
    height: int
    width: int
    channels: int  # gray, gray and alpha, RGB or RGBA
    depth: int  # bits a sample, 1 to 16

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("u1" if self.depth <= 8 else "<u2")


@dataclass(frozen=True, eq=False)
class Pixels:
    """Images of one size: `samples` is (images, height, width, channels), not empty, and under 2^depth."""

    samples: np.ndarray
    depth: int

    @property
    def shape(self) -> PixelShape:
        return PixelShape._make((*self.samples.shape, self.depth))


Part = bytes | Pixels
Shape = int | PixelShape  # the shape of bytes is their number


def shape_of(part: Part) -> Shape:
    return len(part) if isinstance(part, bytes) else part.shape


def size_of(shape: Shape) -> int:
    """The bytes that a part takes in memory."""
    return shape if isinstance(shape, int) else math.prod(shape[:4]) * shape.dtype.itemsize


def to_bytes(part: Part) -> bytes:
    return part if isinstance(part, bytes) else part.samples.astype(part.shape.dtype).tobytes()


def from_bytes(data: bytes, shape: Shape) -> Part:
    if isinstance(shape, int):
        return data
    return Pixels(np.frombuffer(data, shape.dtype).reshape(shape[:4]) & (2**shape.depth - 1), shape.depth)
