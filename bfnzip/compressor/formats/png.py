"""PNG and animated PNG. A piece holds chunks, and among them all or part of one deflate stream."""

import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bfnzip.codecs.parts import Part
from bfnzip.codecs.wire import Fields, sized, varints
from bfnzip.compressor.formats import deflate, scanlines
from bfnzip.compressor.formats.entries import Entry, Gatherer, Step, read_table, weave, write_table
from bfnzip.compressor.formats.piece import Piece, masked
from bfnzip.compressor.formats.scanlines import Header, Scanlines
from bfnzip.compressor.limits import BLOCK_TARGET, MIB, PIECE_LIMIT
from bfnzip.compressor.source import Source

SIGNATURE_BYTES = 8
INDEXED = 3
# The channels and the depths of each colour type.
COLOURS = {
    0: (1, (1, 2, 4, 8, 16)),
    2: (3, (8, 16)),
    INDEXED: (1, (1, 2, 4, 8)),
    4: (2, (8, 16)),
    6: (4, (8, 16)),
}
LONGEST_ROW = BLOCK_TARGET // 4
SHORTEST_UNPACKED = 512  # of a chunk of deflated text or colour profile
NO_IMAGE = Header(0, 0, 1, 8, False)


class _Png(Gatherer):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._analyst = deflate.Analyst()
        self._stream: deflate.Unpacker | None = None
        self.chunk_starts: list[int] = []  # in the file, since the piece began

    def open_stream(self, header: Header, palette: np.ndarray | None = None) -> Step[None]:
        if self.entries:
            yield from self.flush()
        self._stream, self._image = deflate.Unpacker(self._analyst, deflate.ZLIB), Scanlines(header, palette)
        growth = max(8 // header.depth, 1) * (1 if palette is None else palette.shape[1])
        # Pieces are about equal. An interlaced image codes worse once cut, so it may be larger.
        target = BLOCK_TARGET * (3 if header.interlaced else 2) // 2 // growth
        self._limit = self._image.size // max(self._image.size // target, 1) + target // 8

    def read_stream(self, size: int) -> Step[None]:
        """Takes a chunk's data, of which anything past the stream's end is kept as it is."""
        while size and self._stream and not self._stream.ended:
            yield from self.pause(0 if self._stream.held >= self._limit else PIECE_LIMIT)
            if not self._stream.ended:
                data = self.peek(min(size, MIB))
                used = self._stream.feed(data, self._limit)
                self.add(used, data[:used])
                size -= used
        yield from self.skip(size)

    def parts(self) -> list[Part]:
        data, starts, self.chunk_starts = self.source.peek(self.size), self.chunk_starts, []
        first = next((start - self.done for start in starts if start >= self.done), self.size)
        hidden = Fields(_mask_checksums(data, first))
        segment = self._stream.take() if self._stream and any(self.body_sizes) else None
        if segment is None:
            return [varints(first) + hidden.rest()]
        entries = [Entry(hidden.take(len(e.head)), hidden.take(len(e.content))) for e in self.entries]
        return [
            varints(first) + sized(segment.recipe) + write_table(entries),
            *self._image.split(segment.content),
        ]


def split(source: Source) -> Iterator[Piece]:
    file, header, palette = _Png(source), NO_IMAGE, None
    yield from file.read(SIGNATURE_BYTES)
    kind, indexed, new_frame = b"", False, True
    while kind != b"IEND":
        yield from file.pause(PIECE_LIMIT // 2)
        file.chunk_starts.append(file.position)
        size, kind = struct.unpack(">I4s", (yield from file.read(8)))
        if not kind.isalpha():
            break
        if kind in (b"IDAT", b"fdAT"):
            if new_frame:
                usable = header.width * header.pixel_bits <= 8 * LONGEST_ROW
                yield from file.open_stream(header if usable else NO_IMAGE, palette)
                new_frame = False
            number = yield from file.read(min(size, 4) if kind == b"fdAT" else 0)
            yield from file.read_stream(size - len(number))
        elif kind in (b"iCCP", b"zTXt") and size >= SHORTEST_UNPACKED:
            yield from file.open_stream(NO_IMAGE)
            name = yield from file.read(file.peek(80).find(b"\0") + 2)
            yield from file.read_stream(size - len(name))
        elif kind in (b"IHDR", b"fcTL", b"PLTE", b"tRNS") and size <= 768:
            data = yield from file.read(size)
            if kind == b"IHDR" and size == 13:
                header, indexed = _parse_header(data), data[9] == INDEXED
            elif kind == b"fcTL" and size == 26 and header != NO_IMAGE:
                width, height = struct.unpack_from(">II", data, 4)
                header, new_frame = header._replace(width=width, height=height), True
            elif kind == b"PLTE" and indexed:
                palette = np.frombuffer(data, np.uint8, size // 3 * 3).reshape(-1, 3)
            elif kind == b"tRNS" and palette is not None:
                alpha = np.frombuffer(data.ljust(256, b"\xff"), np.uint8, len(palette))
                palette = np.column_stack([palette[:, :3], alpha])
        else:
            yield from file.skip(size)
        yield from file.read(4)
    yield from file.flush()


def join(parts: Sequence[Any], size: int) -> bytes:
    fields = Fields(parts[0])
    first = fields.number("the first chunk's place", 0, size)
    if len(parts) == 1:
        return _mask_checksums(fields.rest(), first)
    stream = deflate.rebuild(deflate.Segment(scanlines.join(parts[1:]), fields.sized()), deflate.ZLIB, size)
    entries = read_table(fields.rest(), stream)
    return _mask_checksums(weave(entries, (entry.content for entry in entries)), first)


def _parse_header(data: bytes) -> Header:
    width, height, depth, colour, interlace = struct.unpack(">IIBBxxB", data)
    channels, depths = COLOURS.get(colour, (0, ()))
    return Header(width, height, channels, depth, interlace == 1) if depth in depths else NO_IMAGE


def _mask_checksums(data: bytes, start: int) -> bytes:
    """Turns the right CRCs of whole chunks, from the one at `start` on, into zeros. Its own inverse."""
    out = bytearray(data)
    while (end := start + 8 + int.from_bytes(data[start : start + 4])) + 4 <= len(data):
        out[end : end + 4] = masked(data[end : end + 4], zlib.crc32(data[start + 4 : end]).to_bytes(4))
        start = end + 4
    return bytes(out)
