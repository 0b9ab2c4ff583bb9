"""Cuts a deflate stream into segments, each of which is rebuilt from its own content and recipe alone.

A segment may start and end at any byte. The bytes of a token that is cut short stay with the segment as
its tail; the next segment rebuilds that token whole and skips them. It holds none of the earlier content:
a match that reaches back there is simply a surprise.
"""

import struct
import zlib
from typing import NamedTuple

from bfnzip.compressor.formats.compiled import padded
from bfnzip.compressor.formats.deflate import tape
from bfnzip.compressor.formats.deflate.analyst import Analyst
from bfnzip.compressor.formats.deflate.reader import BROKEN, CLOSED, STARVED, Reader
from bfnzip.compressor.formats.deflate.recipe import Walk
from bfnzip.compressor.formats.deflate.symbols import Block
from bfnzip.compressor.formats.deflate.writer import Writer
from bfnzip.compressor.formats.piece import masked
from bfnzip.compressor.limits import EXPANSION_LIMIT, MIB, NODE_COST, STREAM_RATIO

RAW, ZLIB, GZIP = range(3)  # what is around the stream; gzip's header is not part of it
ZLIB_HINTS = (1, 5, 6, 9)
LONGEST_TAIL = 2**16 + 16  # a stored block that is cut short
WORTHWHILE = 0.3  # a recipe that is a larger share of its stream eats up what a model would gain


class Segment(NamedTuple):
    content: bytes
    recipe: bytes


class Unpacker:
    """Takes a stream through `feed` until it has `ended`, and gives segments of it on request."""

    def __init__(self, analyst: Analyst, wrapper: int, hint: int = 6) -> None:
        self._analyst, self._wrapper, self._hint = analyst, wrapper, hint
        self._reader = Reader()
        self._header_left = 2 if wrapper == ZLIB else 0
        self._trailer_left: int | None = None  # known once the last block has closed
        self.broken = False
        self._stream_bytes = self._content_bytes = self._recipe_bytes = 0
        self._begin()

    def _begin(self) -> None:
        self._header = b""
        self._lead, self._skip = self._reader.bit & 7, len(self._tail())
        self._blocks: list[Block] = []
        self._contents: list[bytes] = []
        self._size = self.held = 0

    @property
    def fresh(self) -> bool:
        return not self._stream_bytes

    @property
    def ended(self) -> bool:
        return self.broken or self._trailer_left == 0

    def feed(self, data: bytes, limit: int) -> int:
        """Returns the bytes used: all of them, unless the stream ends or `held` reaches `limit`."""
        reader, header = self._reader, data[: self._header_left]
        self._header, self._header_left = self._header + header, self._header_left - len(header)
        if header and not self._header_left:
            self._hint = ZLIB_HINTS[header[-1] >> 6]
        reader.feed(data[len(header) :])
        fresh, status = len(reader.data) - len(data) + len(header), CLOSED
        while self._trailer_left is None and not self.broken and status != STARVED and self.held < limit:
            status = reader.read()
            if status != STARVED:
                self._collect(status == CLOSED)
            self.broken = status == BROKEN or len(self._blocks) >= _most_blocks(self._size)
        end = len(reader.data) if status == STARVED else max(reader.bit + 7 >> 3, fresh)
        if self._trailer_left:
            trailer = min(self._trailer_left, len(reader.data) - end)
            end, self._trailer_left = end + trailer, self._trailer_left - trailer
        reader.data = reader.data[:end]
        self._stream_bytes += (used := len(header) + end - fresh)
        return used

    def take(self) -> Segment | None:
        """The bytes used since the last call. None if they are better left as they are, which ends it."""
        self._collect(False)
        content, resumed = b"".join(self._contents), self._content_bytes > 0
        self._content_bytes += len(content)
        recipe = None
        if self._content_bytes <= MIB + STREAM_RATIO * self._stream_bytes:
            tail = self._tail()
            room = int(WORTHWHILE * self._stream_bytes) - self._recipe_bytes + 2 * len(tail) + 256
            walk = Walk(padded(content), None, max(min(room, 2 * self.held + 2 * len(tail) + 256), 0))
            _code_bytes(walk, self._header)
            for edge in (self._lead, self._skip, int(not self._blocks)):
                walk.field(tape.EDGE, edge)
            walk = self._analyst.write(walk, self._blocks, self._hint, resumed)
            used = self._reader.bit & 7
            guess = _guess_tail(self._wrapper, bytes(n & (1 << used) - 1 for n in tail[: used > 0]), content)
            walk.field(tape.EDGE, int(len(tail) != len(guess)))
            rest = masked(tail, guess)
            _code_bytes(walk, rest.rstrip(b"\0") if len(tail) == len(guess) else rest)
            recipe = walk.finish()
            self._recipe_bytes += max(len(recipe or b"") - len(tail), 0)
        self.broken |= recipe is None
        self._begin()
        return None if recipe is None else Segment(content, recipe)

    def _tail(self) -> bytes:
        return self._reader.data[self._reader.bit >> 3 :]

    def _collect(self, closes: bool) -> None:
        if taken := self._reader.take(closes):
            block, content = taken
            self._blocks.append(block)
            self._contents.append(content)
            self._size += block.size
            self.held += block.size + NODE_COST
            if closes and block.final:
                self._trailer_left = len(_guess_tail(self._wrapper, b"", b""))


def rebuild(segment: Segment, wrapper: int, limit: int) -> bytes:
    """The segment's bytes. Raises one of MALFORMED rather than make many more than `limit`."""
    if len(segment.content) > EXPANSION_LIMIT:
        raise ValueError("a deflate segment is too long")
    walk = Walk(padded(segment.content), segment.recipe)
    header = _code_bytes(walk, limit=2)
    lead, skip, last = (walk.field(tape.EDGE, 0) for _ in range(3))
    writer, blocks = Writer(lead & 7), 0
    while not last:
        start, blocks = walk.position, blocks + 1
        block, last = walk.block()
        writer.write(block, walk.content[start:])
        if len(writer.data) > limit + LONGEST_TAIL or blocks > _most_blocks(walk.position) + 1:
            raise ValueError("a deflate segment is too long")
    guess = _guess_tail(wrapper, bytes(writer.data[writer.bits >> 3 :]), segment.content)
    own_length = walk.field(tape.EDGE, 0)
    rest = _code_bytes(walk, limit=min(limit + skip, LONGEST_TAIL))
    tail = masked(rest if own_length else rest.ljust(len(guess), b"\0"), guess)
    return header + (writer.data[: writer.bits >> 3] + tail)[skip:]


def _most_blocks(size: int) -> int:
    return 64 + size // 16


def _guess_tail(wrapper: int, last_bits: bytes, content: bytes) -> bytes:
    """What follows the last whole byte if the segment is a whole stream."""
    if wrapper == ZLIB:
        return last_bits + struct.pack(">I", zlib.adler32(content))
    return last_bits + (struct.pack("<II", zlib.crc32(content), len(content)) if wrapper == GZIP else b"")


def _code_bytes(walk: Walk, data: bytes = b"", limit: int = LONGEST_TAIL) -> bytes:
    if (size := walk.field(tape.EDGE, len(data))) > limit:
        raise ValueError("a deflate segment has too long an edge")
    return bytes(walk.field(tape.BYTE, byte, 8) for byte in data.ljust(size, b"\0"))
