"""The parts that formats make and codecs code, and their shapes, which a decoder knows first.

A typed part has a `shape` and `to_bytes()`. Its shape has a `size`, `to_bytes()` and `read(fields)` for an
archive's layout, and `filled(data)`, which undoes the part's `to_bytes()`.
"""

from bfnzip.codecs.arrays import Array, ArrayShape
from bfnzip.codecs.molecules import Molecules, MoleculeShape
from bfnzip.codecs.pixels import Pixels, PixelShape

Part = bytes | Pixels | Array | Molecules
Shape = int | PixelShape | ArrayShape | MoleculeShape  # the shape of bytes is their number


def shape_of(part: Part) -> Shape:
    return len(part) if isinstance(part, bytes) else part.shape


def size_of(shape: Shape) -> int:
    """The bytes that a part takes in memory."""
    return shape if isinstance(shape, int) else shape.size


def to_bytes(part: Part) -> bytes:
    return part if isinstance(part, bytes) else part.to_bytes()


def from_bytes(data: bytes, shape: Shape) -> Part:
    return data if isinstance(shape, int) else shape.filled(data)
