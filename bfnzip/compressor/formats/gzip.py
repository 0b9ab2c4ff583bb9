"""gzip files (RFC 1952). The contents of their members make one file, as they do for gunzip."""

from collections.abc import Iterator, Sequence
from typing import Any

from bfnzip.compressor.formats import deflate
from bfnzip.compressor.formats.entries import Entry, Gatherer, Step, bodies_of, read_table, weave
from bfnzip.compressor.formats.piece import Piece
from bfnzip.compressor.source import Source

MAGIC = b"\x1f\x8b\x08"
HEADER_CRC, EXTRA, NAME, COMMENT = 2, 4, 8, 16
CLAIMED_LEVELS = {2: 9, 4: 1}


def split(source: Source) -> Iterator[Piece]:
    file, analyst = Gatherer(source), deflate.Analyst()
    while (yield from file.read(len(MAGIC))) == MAGIC:
        level = yield from _read_header(file)
        if not (yield from file.inflate(deflate.Unpacker(analyst, deflate.GZIP, level), new=False)):
            break
        yield from file.pause()
    if file.entries or file.done:
        yield from file.flush()


def join(parts: Sequence[Any], size: int) -> bytes:
    contents, table = parts
    entries = read_table(table, contents)
    return weave(entries, bodies_of(entries, size, _rebuild))


def _read_header(file: Gatherer) -> Step[int]:
    """Returns the level that the header claims."""
    flags, *_, effort, _ = yield from file.read(7)
    if flags & EXTRA:
        yield from file.read(int.from_bytes((yield from file.read(2)), "little"))
    for text in (NAME, COMMENT):
        if flags & text:
            yield from file.skip_to(b"\0")
            yield from file.read(1)
    yield from file.read(2 if flags & HEADER_CRC else 0)
    return CLAIMED_LEVELS.get(effort, 6)


def _rebuild(entry: Entry, limit: int) -> bytes:
    return deflate.rebuild(deflate.Segment(entry.content, entry.recipe), deflate.GZIP, limit)
