"""Netpbm's binary formats: PBM, PGM, PPM and PAM."""

import re
from collections.abc import Iterator

from bfnzip.compressor.formats import raster
from bfnzip.compressor.formats.piece import Piece
from bfnzip.compressor.source import Source

NUMBER = rb"(?:\s|#[^\r\n]*+)++(\d{1,9})"
END = rb"(?:#[^\r\n]*+)?\s"
join = raster.join


def split(source: Source) -> Iterator[Piece]:
    head = source.peek(2**16)
    if found := re.match(rb"P4" + 2 * NUMBER + END, head):
        width, height = map(int, found.groups())
        packing = raster.Packing(width, 1, 1)
    else:
        if found := re.match(rb"P[56]" + 3 * NUMBER + END, head):
            width, height, largest = map(int, found.groups())
            channels = 1 if head[1:2] == b"5" else 3
        elif found := re.match(rb"P7.*?\nENDHDR\r?\n", head, re.DOTALL):
            fields = dict(re.findall(rb"\n[ \t]*([A-Z]+)[ \t]+(\d{1,9})", found[0]))
            width, height, channels, largest = (
                int(fields[k]) for k in (b"WIDTH", b"HEIGHT", b"DEPTH", b"MAXVAL")
            )
        else:
            return
        packing = raster.Packing(width, channels, 8 if largest < 256 else 16, big_endian=True)
    header = found.end()
    if head[header - 1 : header + 1] == b"\r\n" and b"\r\n" in found[0]:  # written with Windows line ends
        header += 1
    yield from raster.split(source, header, 1, height, packing)
