"""The idx files that MNIST comes in: stacks of 8-bit images."""

import struct
from collections.abc import Iterator

from bfnzip.compressor.formats import raster
from bfnzip.compressor.formats.piece import Piece
from bfnzip.compressor.source import Source

join = raster.join


def split(source: Source) -> Iterator[Piece]:
    axes = source.peek(4)[3]
    images, height, width, channels = (*struct.unpack(f">{axes}I", source.peek(4 * axes, 4)), 1)[:4]
    yield from raster.split(source, 4 + 4 * axes, images, height, raster.Packing(width, channels, 8))
