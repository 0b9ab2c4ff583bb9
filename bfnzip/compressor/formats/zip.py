"""zip files, and so .npz, .docx, .jar and the like. Members are found by their local headers, in one pass."""

import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from bfnzip.compressor.formats import deflate
from bfnzip.compressor.formats.entries import Entry, Gatherer, Step, bodies_of, read_table, weave, write_table
from bfnzip.compressor.formats.piece import Piece
from bfnzip.compressor.source import Source

LOCAL, CENTRAL, DESCRIPTOR = b"PK\3\4", b"PK\1\2", b"PK\7\x08"
LOCAL_BYTES, CENTRAL_BYTES = 30, 46
ENCRYPTED, SIZES_FOLLOW = 1, 8
DEFLATE = 8
CLAIMED_LEVELS = (6, 9, 1, 1)
AS_EXPECTED = b"\xaa"


class _Zip(Gatherer):
    def table(self) -> bytes:
        return write_table(_swap_repeats(self.entries, self.body_sizes))


def split(source: Source) -> Iterator[Piece]:
    file, analyst = _Zip(source), deflate.Analyst()
    while True:
        yield from file.skip_to(LOCAL)
        yield from _read_member(file, analyst)


def join(parts: Sequence[Any], size: int) -> bytes:
    contents, table = parts
    entries = read_table(table, contents)
    bodies = list(bodies_of(entries, size, _rebuild))
    return weave(_swap_repeats(entries, list(map(len, bodies))), bodies)


def _read_member(file: Gatherer, analyst: deflate.Analyst) -> Step[None]:
    header = yield from file.read(LOCAL_BYTES)
    flags, method, size, name_bytes, extra_bytes = struct.unpack("<6xHH8xI4xHH", header)
    extra = (yield from file.read(name_bytes + extra_bytes))[name_bytes:]
    if size == 2**32 - 1:
        zip64 = re.search(rb"\x01\0[\x10-\x1c]\0.{8}(.{8})", extra, re.DOTALL)
        size = int.from_bytes(zip64[1], "little") if zip64 else 0
    if method == DEFLATE and not flags & ENCRYPTED:
        start = file.position
        unpacker = deflate.Unpacker(analyst, deflate.RAW, CLAIMED_LEVELS[flags >> 1 & 3])
        if (yield from file.inflate(unpacker, new=True)):
            return
        size = max(size - (file.position - start), 0)
    yield from file.store(file.find(DESCRIPTOR)[0] if flags & SIZES_FOLLOW and not size else size)


def _rebuild(entry: Entry, limit: int) -> bytes:
    return deflate.rebuild(deflate.Segment(entry.content, entry.recipe), deflate.RAW, limit)


def _swap_repeats(entries: Sequence[Entry], body_sizes: Sequence[int]) -> list[Entry]:
    """Hides or restores the fields that follow from the bodies, or that the directory says over again."""
    heads = [bytearray(entry.head) for entry in entries]
    listed = heads[-1].find(CENTRAL)
    offset = 0
    for entry, head, after, size in zip(entries, heads, heads[1:], body_sizes, strict=False):
        offset += len(head)
        if (start := head.find(LOCAL)) >= 0:
            sums = [struct.pack("<I", n) for n in (zlib.crc32(entry.content), size, len(entry.content))]
            _swap(head, start + 14, *sums)
            if after.startswith(DESCRIPTOR):
                _swap(after, len(DESCRIPTOR), *sums)
            if listed >= 0:
                name = head[start + LOCAL_BYTES :][: int.from_bytes(head[start + 26 : start + 28], "little")]
                _swap(heads[-1], listed + 12, head[start + 10 : start + 14], *sums)
                _swap(heads[-1], listed + 42, struct.pack("<I", offset - len(head) + start), name)
                lengths = heads[-1][listed + 28 : listed + 34].ljust(6)
                listed += CENTRAL_BYTES + sum(struct.unpack("<3H", lengths))
        offset += size
    return [entry._replace(head=bytes(head)) for entry, head in zip(entries, heads, strict=True)]


def _swap(data: bytearray, start: int, *fields: bytes | bytearray) -> None:
    """Exchanges each of a row of expected fields with a marker, and leaves other values. Its own inverse."""
    for expected in fields:
        place, marker = slice(start, start + len(expected)), AS_EXPECTED * len(expected)
        if data[place] in (expected, marker):
            data[place] = marker if data[place] == expected else expected
        start = place.stop
