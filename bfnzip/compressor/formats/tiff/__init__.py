"""TIFF files. Directories and all else that is not a strip or a tile stay as they are."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bfnzip.codecs.parts import Part
from bfnzip.compressor.formats import deflate, lzw
from bfnzip.compressor.formats.entries import (
    DEFLATED,
    LARGEST_WHOLE,
    LZW,
    STORED,
    Entry,
    Gatherer,
    Step,
    bodies_of,
    read_table,
    weave,
)
from bfnzip.compressor.formats.piece import Content, Piece
from bfnzip.compressor.formats.tiff import bands
from bfnzip.compressor.formats.tiff.directory import Chunk, Directories, Page
from bfnzip.compressor.limits import BLOCK_TARGET, MIB, STREAM_RATIO
from bfnzip.compressor.source import Source


class _Tiff(Gatherer):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._analyst = deflate.Analyst()
        self._chunks: list[bands.Unpacked] = []
        self._page: Page | None = None  # of the last chunk

    def parts(self) -> list[Part | Content]:
        chunks, self._chunks = self._chunks, []
        return [self.table(), *bands.split(chunks)]

    def peek_at(self, size: int, offset: int) -> bytes:
        return (
            self.source.peek(size, offset - self.done) if 0 <= offset - self.done < 4 * BLOCK_TARGET else b""
        )

    def take(self, chunks: Iterable[Chunk]) -> Step[None]:
        """Leaves a chunk as it is if it overlaps another, is not all at hand, or does not unpack."""
        for chunk in chunks:
            if chunk.offset < self.position:
                continue
            page = chunk.page
            yield from self.skip(chunk.offset - self.position)
            # A page is cut only if it is large. Samples of under 8 bits grow when they are unpacked.
            target = (LARGEST_WHOLE if page is self._page else BLOCK_TARGET) // _growth(page)
            yield from self.pause(min(target, LARGEST_WHOLE - self._largest(chunk)))
            self._page = page
            data = self.peek(chunk.size) if chunk.size <= LARGEST_WHOLE else b""
            if len(data) == chunk.size and (found := self._unpack(data, chunk)):
                used, content, recipe = found
                self.add(used, content, page.method, recipe)
                self._chunks.append((chunk, content))
            else:
                yield from self.skip(chunk.size)

    def _largest(self, chunk: Chunk) -> int:
        """The most content that a chunk may have."""
        page = chunk.page
        most = chunk.size if page.method == STORED else MIB + STREAM_RATIO * chunk.size
        return min(page.rows * page.row_bytes, most, LARGEST_WHOLE // _growth(page))

    def _unpack(self, data: bytes, chunk: Chunk) -> tuple[int, bytes, bytes] | None:
        """The bytes used, their content and its recipe."""
        page, used, limit = chunk.page, len(data), self._largest(chunk)
        found: tuple[bytes, bytes] | None = (data, b"")
        if page.method == LZW:
            found = lzw.unpack(data, limit)
        elif page.method == DEFLATED:
            stream = deflate.Unpacker(self._analyst, deflate.ZLIB)
            used = stream.feed(data, 2 * limit + MIB)
            found = stream.take() if stream.ended else None
        record = page.row_bytes * (page.rows if page.across > 1 else 1) if page.is_pixels else 1
        if not found or not 0 < len(found[0]) <= limit or len(found[0]) % record:
            return None
        return used, *found


def split(source: Source) -> Iterator[Piece]:
    file = _Tiff(source)
    directories = Directories(file.peek_at)
    while directories.waiting:
        pages = directories.read()
        yield from file.take(heapq.merge(*(page.chunks() for page in pages), key=lambda chunk: chunk.offset))
        directories.waiting = [offset for offset in directories.waiting if offset >= file.position]
        if len(pages) == 1 and directories.waiting and directories.furthest <= pages[0].offsets.min():
            yield from file.take(pages[0].stack(min(directories.waiting)))
        if not pages and directories.waiting:  # go on until the directory is in reach
            if not (distance := min(directories.waiting) - file.position):
                break
            yield from file.skip(min(distance, BLOCK_TARGET))
        if directories.waiting:
            yield from file.flush()
    yield from file.skip(directories.furthest - file.position)
    if file.entries or file.done:
        yield from file.flush()


def join(parts: Sequence[Any], size: int) -> bytes:
    entries = read_table(parts[0], bands.join(parts[1:]))
    return weave(entries, bodies_of(entries, size, _rebuild))


def _growth(page: Page) -> int:
    return max(8 // page.bits, 1) * (1 if page.palette is None else 3)


def _rebuild(entry: Entry, limit: int) -> bytes:
    if entry.method == LZW:
        return lzw.rebuild(entry.content, entry.recipe, limit)
    return deflate.rebuild(deflate.Segment(entry.content, entry.recipe), deflate.ZLIB, limit)
