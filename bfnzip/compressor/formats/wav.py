"""WAV files of integer or float samples."""

import struct
from collections.abc import Iterator

import numpy as np

from bfnzip.codecs.arrays import kind_of
from bfnzip.compressor.formats import records
from bfnzip.compressor.formats.piece import Piece
from bfnzip.compressor.limits import MOST_ENTRIES
from bfnzip.compressor.source import Source

PCM, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
# By the format's tag and the bytes of a sample.
DTYPES = {(PCM, 1): "u1", (PCM, 2): "i2", (PCM, 3): "i4", (PCM, 4): "i4", (FLOAT, 4): "f4", (FLOAT, 8): "f8"}
UNKNOWN_SIZES = (0, 2**31 - 1, 2**32 - 1)  # what programs put who write to a pipe
ENDLESS = 2**50
join = records.join


def split(source: Source) -> Iterator[Piece]:
    start, description = 12, b""
    for _ in range(MOST_ENTRIES):
        name, size = struct.unpack("<4sI", source.peek(8, start))
        start += 8
        if name == b"data":
            break
        if name == b"fmt ":
            description = source.peek(min(size, 26), start)
        start += size + size % 2
    else:
        return
    tag, channels, frame = struct.unpack_from("<HH8xH", description)
    if tag == EXTENSIBLE:
        (tag,) = struct.unpack_from("<H", description, 24)
    width = frame // channels
    field = records.Field(kind_of(np.dtype(DTYPES[tag, width])), width, (channels,))
    yield from records.split(
        source, start, [(ENDLESS if size in UNKNOWN_SIZES else size) // field.size], [field]
    )
