"""Windows and OS/2 bitmaps that are not run-length coded."""

import struct
from collections.abc import Iterator

import numpy as np

from bfnzip.compressor.formats import raster
from bfnzip.compressor.formats.piece import Piece
from bfnzip.compressor.source import Source

FILE_HEADER = 14
UNCOMPRESSED = (0, 3, 6)  # BI_RGB, BI_BITFIELDS, BI_ALPHABITFIELDS
join = raster.join


def split(source: Source) -> Iterator[Piece]:
    head = source.peek(2048)
    start, info_size = struct.unpack_from("<II", head, 10)
    if info_size == 12:
        (width, height, _, bits), method, entry = struct.unpack_from("<4H", head, 18), 0, 3
    else:
        (width, height, _, bits, method), entry = struct.unpack_from("<iiHHI", head, 18), 4
    if method not in UNCOMPRESSED or bits not in (1, 2, 4, 8, 24, 32):
        return
    palette = None
    if bits <= 8:
        table = head[FILE_HEADER + info_size : start][: entry << bits]
        palette = np.frombuffer(table, np.uint8, len(table) // entry * entry).reshape(-1, entry)[:, 2::-1]
    packing = raster.Packing(width, max(bits // 8, 1), min(bits, 8), alignment=4, blue_first=bits > 8)
    yield from raster.split(source, start, 1, abs(height), packing, palette)
