"""tar files: V7, ustar, GNU and pax."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from bfnzip.compressor.formats.entries import Entry, Gatherer, read_table, weave, write_table
from bfnzip.compressor.formats.piece import Piece
from bfnzip.compressor.source import Source

RECORD = 512
# A header is cut before each field that is padded with zeros or that can be worked out, and after it.
EDGES = (0, 100, 124, 135, 148, 154, 257, 297, 329, 345, RECORD)
SIZE, CHECKSUM = EDGES.index(124), EDGES.index(148)
WITHOUT_DATA = b"123456"  # links, devices, folders and pipes
VERBATIM = b"\0"  # before a head that is not shortened


class _Tar(Gatherer):
    def table(self) -> bytes:
        return write_table([e._replace(head=_shorten(e, padding)) for e, padding in _padded(self.entries)])


def split(source: Source) -> Iterator[Piece]:
    if not _is_header(source.peek(RECORD)):
        return
    file, long_size = _Tar(source), None
    while _is_header(header := (yield from file.read(RECORD))) or header == bytes(RECORD):
        if header == bytes(RECORD):
            yield from file.pause()
            continue
        size = 0 if header[156] in WITHOUT_DATA else long_size or _number(header[124:136])
        more = header[156:157] == b"S" and header[482]
        while more:  # a sparse file's map goes on
            more = (yield from file.read(RECORD))[504]
        # A pax header holds the next member's size if that is too large for its own header.
        found = header[156:157] == b"x" and re.search(
            rb"(?m)^\d+ size=(\d{1,20})$", file.peek(min(size, 2**16))
        )
        long_size = int(found[1]) if found else None
        yield from file.store(size)
        yield from file.pause()
        yield from file.read(-size % RECORD)
    yield from file.flush()


def join(parts: Sequence[Any], size: int) -> bytes:
    contents, table = parts
    entries = [e._replace(head=_lengthen(e, padding)) for e, padding in _padded(read_table(table, contents))]
    return weave(entries, (entry.content for entry in entries))


def _number(field: bytes) -> int:
    """Octal or GNU's base 256. Zero if it is neither."""
    if field[:1] == b"\x80":
        return int.from_bytes(field[1:])
    found = re.match(rb" *([0-7]+)", field)
    return int(found[1], 8) if found else 0


def _checksum(header: bytes) -> int:
    return sum(header[:148]) + 8 * ord(" ") + sum(header[156:])


def _is_header(header: bytes) -> bool:
    """Some old programs summed signed bytes, which is the same but for a multiple of 256."""
    stated = _number(header[148:156])
    return len(header) == RECORD and stated > 0 and (stated - _checksum(header)) % 256 == 0


def _padded(entries: Sequence[Entry]) -> Iterator[tuple[Entry, int]]:
    """Each entry, and the zeros that its head should start with to fill the record before."""
    return zip(entries, [0, *(-len(entry.content) % RECORD for entry in entries)], strict=False)


def _shorten(entry: Entry, padding: int) -> bytes:
    """The head as a line for each field, without its zeros, and empty if it can be worked out."""
    header = entry.head[padding:]
    fields = [header[start:end].rstrip(b"\0") for start, end in itertools.pairwise(EDGES)]
    for place, usual in ((SIZE, b"%011o" % len(entry.content)), (CHECKSUM, b"%06o" % _checksum(header))):
        fields[place] = b"" if fields[place] == usual else fields[place]
    short = b"\n".join(fields)
    fits = (
        short.count(b"\n") == len(fields) - 1 and _lengthen(entry._replace(head=short), padding) == entry.head
    )
    return short if fits else VERBATIM + entry.head


def _lengthen(entry: Entry, padding: int) -> bytes:
    if entry.head.startswith(VERBATIM):
        return entry.head[1:]
    fields = entry.head.split(b"\n", len(EDGES))
    fields[SIZE] = fields[SIZE] or b"%011o" % len(entry.content)
    header = b"".join(
        field.ljust(end - start, b"\0")
        for field, (start, end) in zip(fields, itertools.pairwise(EDGES), strict=True)
    )
    if not fields[CHECKSUM]:
        header = header[:148] + b"%06o" % _checksum(header) + header[154:]
    return bytes(padding) + header
