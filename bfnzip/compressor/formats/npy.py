"""NumPy files that hold an image or a stack of images."""

import io
import tokenize
import warnings
from collections.abc import Iterator

from numpy.lib import format as npy

from bfnzip.compressor.formats import raster
from bfnzip.compressor.formats.piece import Piece
from bfnzip.compressor.source import Source

SMALLEST_SIDE = 5  # shorter axes are channels, or the columns of a table
join = raster.join


def split(source: Source) -> Iterator[Piece]:
    head = io.BytesIO(source.peek(4096))
    read_header = npy.read_array_header_1_0 if npy.read_magic(head) == (1, 0) else npy.read_array_header_2_0
    try:
        with warnings.catch_warnings(action="ignore"):  # numpy has advice about old and odd headers
            shape, fortran, dtype = read_header(head)
    except (SyntaxError, tokenize.TokenError):
        return
    planar = False
    match shape:
        case (height, width):
            images, channels = 1, 1
        case (height, width, channels) if channels < SMALLEST_SIDE:
            images = 1
        case (3 | 4 as channels, height, width):
            images, planar = 1, True
        case (images, height, width):
            channels = 1
        case (images, height, width, channels) if channels < SMALLEST_SIDE:
            pass
        case (images, channels, height, width):
            planar = True
        case _:
            return
    if dtype.kind not in "buif" or min(height, width) < SMALLEST_SIDE:
        return
    order = [[raster.INTERLEAVED, raster.PLANAR], [raster.FORTRAN, raster.FORTRAN_PLANAR]][fortran][planar]
    packing = raster.Packing(width, channels, 8 * dtype.itemsize, dtype.byteorder == ">", order=order)
    yield from raster.split(source, head.tell(), images, height, packing)
