"""NumPy files: images and stacks of images as pixels, and any other array as numbers."""

import ast
import dataclasses
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.format import MAGIC_PREFIX, descr_to_dtype, dtype_to_descr

from bfnzip.codecs.arrays import column_axis
from bfnzip.codecs.pixels import Pixels
from bfnzip.compressor.formats import raster, records
from bfnzip.compressor.formats.piece import Piece
from bfnzip.compressor.source import Source

SMALLEST_SIDE = 5  # shorter axes are channels, or the columns of a table
SMALLEST_IMAGE = 512  # samples
LONGEST_HEADER = 2**18
ALIGNMENT = 64
# numpy's header for a plain dtype is kept as the four groups, after its length in units of LENGTH_UNIT.
TEMPLATE = b"{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }%s"
USUAL = re.compile(
    rb"\{'descr': '([^';]+)', 'fortran_order': (False|True), 'shape': \(([\d, ]*)\), \}( # [\w.]+|) *\n"
)
LENGTH_UNIT = 16
VERBATIM = b"\0"


class Header(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]
    fortran: bool
    note: str = ""  # a comment, which numpy ignores

    def to_bytes(self) -> bytes:
        fields = {"descr": dtype_to_descr(self.dtype), "fortran_order": self.fortran, "shape": self.shape}
        text = ascii(fields).encode()[:-1] + b", }" + (b" # " + self.note.encode() if self.note else b"")
        return _framed(text, -(-(len(text) + 13) // ALIGNMENT) * ALIGNMENT)

    @classmethod
    def read(cls, peek: Callable[[int], bytes]) -> "tuple[Header, int]":
        """With its length. `peek` gives the first so many bytes. Raises ValueError if it is no header."""
        lead = peek(12)
        start = 10 if lead[6:7] == b"\1" else 12
        size = start + int.from_bytes(lead[8:start], "little")
        if not lead.startswith(MAGIC_PREFIX) or size > LONGEST_HEADER or len(head := peek(size)) < size:
            raise ValueError("there is no .npy header")
        text = head[start:].decode("utf-8" if lead[6] > 2 else "latin-1")
        try:
            if usual := USUAL.fullmatch(head, start):
                dtype, fortran = np.dtype(usual[1].decode()), usual[2] == b"True"
                shape = tuple(map(int, usual[3].replace(b",", b" ").split()))
            else:
                fields = ast.literal_eval(re.sub(r"(?<=\d)L(?=[,)])", "", text))  # Python 2 wrote 5L
                dtype, fortran, shape = (
                    descr_to_dtype(fields["descr"]),
                    fields["fortran_order"],
                    fields["shape"],
                )
            is_shape = all(type(side) is int and side >= 0 for side in shape)
        except (SyntaxError, LookupError, TypeError, MemoryError, RecursionError) as error:
            raise ValueError("the .npy header is malformed") from error
        if dtype.hasobject or not is_shape:
            raise ValueError("the .npy file holds no array of a fixed-size type")
        return cls(dtype, tuple(shape), bool(fortran), text.partition(", } # ")[2].strip()), size


def split(source: Source) -> Iterator[Piece]:
    return _split(source, otherwise=False)


def split_otherwise(source: Source) -> Iterator[Piece]:
    """An image as numbers, or numbers as an image."""
    return _split(source, otherwise=True)


def join(parts: Sequence[Any], size: int) -> bytes:
    holder = raster if any(isinstance(part, Pixels) for part in parts) else records
    return holder.join([_lengthened(parts[0]), *parts[1:]], size)


def _split(source: Source, otherwise: bool) -> Iterator[Piece]:
    header, size = Header.read(source.peek)
    stack = _as_stack(header)
    if (stack is not None and _is_image(header, stack[2])) == otherwise:
        sides = header.shape[::-1] if header.fortran else header.shape
        pieces = records.split(source, size, sides, records.fields_of(header.dtype))
    elif stack is not None:
        pieces = raster.split(source, size, *stack)
    else:
        return
    for piece in pieces:
        lead, *others = piece.parts
        assert isinstance(lead, bytes)
        yield dataclasses.replace(piece, parts=[_shortened(lead), *others])


def _as_stack(header: Header) -> tuple[int, int, raster.Packing] | None:
    """The number of images, their height and their packing, if the array can be seen as images at all."""
    planar = False
    match header.shape:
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
        case (images, channels, height, width) if channels < SMALLEST_SIDE:
            planar = True
        case _:
            return None
    dtype = header.dtype
    if (
        dtype.kind not in "buif"
        or dtype.itemsize > 8
        or min(height, width) < SMALLEST_SIDE
        or 0 in header.shape
    ):
        return None
    order = [[raster.INTERLEAVED, raster.PLANAR], [raster.FORTRAN, raster.FORTRAN_PLANAR]][header.fortran][
        planar
    ]
    return (
        images,
        height,
        raster.Packing(width, channels, 8 * dtype.itemsize, dtype.str[0] == ">", order=order),
    )


def _is_image(header: Header, packing: raster.Packing) -> bool:
    """Bytes, or 16-bit colour. On one plane of 16 bits the tensor codec does as well in half the time."""
    is_table = len(header.shape) == 2 and column_axis(header.shape) is not None
    has_samples = header.dtype.kind == "u" and packing.bits <= (16 if packing.channels > 2 else 8)
    return has_samples and not is_table and math.prod(header.shape) >= SMALLEST_IMAGE


def _framed(text: bytes, size: int) -> bytes:
    """A header of `size` bytes."""
    version = 1 if size < 2**16 else 2
    start = MAGIC_PREFIX + bytes([version, 0]) + (size - 8 - 2 * version).to_bytes(2 * version, "little")
    return (start + text).ljust(size - 1) + b"\n"


def _shortened(lead: bytes) -> bytes:
    if len(lead) < 256 * LENGTH_UNIT and (usual := USUAL.fullmatch(lead, 10)):
        descr, order, shape, note = usual.groups()
        short = bytes([len(lead) // LENGTH_UNIT]) + b";".join([descr, order[:1].strip(b"F"), shape, note])
        if _lengthened(short) == lead:
            return short
    return lead and VERBATIM + lead


def _lengthened(short: bytes) -> bytes:
    if short[:1] in (b"", VERBATIM):
        return short[1:]
    descr, order, shape, note = short[1:].split(b";")
    return _framed(TEMPLATE % (descr, b"True" if order else b"False", shape, note), short[0] * LENGTH_UNIT)
