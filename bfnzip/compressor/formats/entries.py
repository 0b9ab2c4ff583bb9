"""What containers have in common: bytes of their own, with bodies set in between.

A container is parsed by straight-line code that calls a Gatherer through `yield from`. The Gatherer yields
a piece whenever it holds enough or the bytes at hand run out, which may be in the middle of anything.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from bfnzip.codecs.parts import Part
from bfnzip.codecs.wire import Fields, sized, varints
from bfnzip.compressor.formats import FORMATS, SIGNATURE_BYTES
from bfnzip.compressor.formats.piece import Content, Piece
from bfnzip.compressor.limits import BLOCK_TARGET, MIB, MOST_ENTRIES
from bfnzip.compressor.source import Source

if TYPE_CHECKING:
    from bfnzip.compressor.formats.deflate import Unpacker

T = TypeVar("T")
Step = Generator[Piece, None, T]

STORED, DEFLATED, LZW = range(3)
LARGEST_WHOLE = 2 * BLOCK_TARGET  # a stored member up to this size is not cut
LIKELY_GROWTH = 8  # of a member that will be taken apart in its turn


class Entry(NamedTuple):
    """`head` is the container's own bytes. The body after it is `content`, packed by `method`."""

    head: bytes
    content: bytes = b""
    method: int = STORED
    recipe: bytes = b""


def write_table(entries: Sequence[Entry]) -> bytes:
    """All but the contents. A size of 0 stands for all the content that is left."""
    left, rows = sum(len(entry.content) for entry in entries), []
    for head, content, method, recipe in entries:
        left -= len(content)
        rows += [varints(4 * (len(content) + 1 if left else 0) + method), sized(head)]
        rows += [sized(recipe)] if method != STORED else []
    return b"".join(rows)


def read_table(table: bytes, contents: bytes) -> list[Entry]:
    fields, bodies, entries = Fields(table), Fields(contents), list[Entry]()
    while len(fields):
        if len(entries) == MOST_ENTRIES:
            raise ValueError("a piece has too many entries")
        size, method = divmod(fields.number("an entry's size", 0, 4 * len(bodies) + 7), 4)
        content = bodies.take(size - 1) if size else bodies.rest()
        entries.append(Entry(fields.sized(), content, method, fields.sized() if method != STORED else b""))
    return entries


def bodies_of(entries: Iterable[Entry], size: int, rebuild: Callable[[Entry, int], bytes]) -> Iterator[bytes]:
    """`rebuild` is given an entry that is not stored, and the most bytes that its body can have."""
    for entry in entries:
        body = entry.content if entry.method == STORED else rebuild(entry, size)
        if (size := size - len(body)) < 0:
            raise ValueError("a piece's bodies are too long")
        yield body


def weave(entries: Sequence[Entry], bodies: Iterable[bytes]) -> bytes:
    return b"".join(data for entry, body in zip(entries, bodies, strict=True) for data in (entry.head, body))


class Gatherer:
    """Its parts are the contents, to be split again, and the table. A subclass may make others."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.done = 0  # the bytes of earlier pieces
        self._begin()

    def _begin(self) -> None:
        self.size = self.held = self._content_size = 0
        self.entries: list[Entry] = []
        self._head, self._starts = bytearray(), list[int]()
        self.body_sizes: list[int] = []

    @property
    def position(self) -> int:
        return self.done + self.size

    def parts(self) -> Sequence[Part | Content]:
        contents = b"".join(entry.content for entry in self.entries)
        return [Content(contents, self._starts), self.table()]

    def table(self) -> bytes:
        return write_table(self.entries)

    def peek(self, size: int) -> bytes:
        return self.source.peek(size, self.size)

    def add(
        self, size: int, content: bytes, method: int = STORED, recipe: bytes = b"", new: bool = False
    ) -> None:
        """Takes the next `size` bytes as a body. With `new`, its content is the start of a file."""
        self.entries.append(Entry(bytes(self._head), content, method, recipe))
        self.body_sizes.append(size)
        self._head.clear()
        grows = new and any(kind.matches(content[:SIGNATURE_BYTES]) for kind in FORMATS.values())
        self._starts += [self._content_size] if new else []
        self._content_size += len(content)
        self.size += size
        self.held += max(size, len(content) * (LIKELY_GROWTH if grows else 1))

    def flush(self) -> Step[None]:
        if self.size:
            if self._head:
                self.add(0, b"")
            piece = Piece(self.size, self.parts())
            self.done += self.size
            self._begin()
            yield piece

    def pause(self, target: int = BLOCK_TARGET) -> Step[None]:
        """Ends the piece if it holds enough, or if no more bytes are at hand."""
        if self.held >= target or len(self.entries) >= MOST_ENTRIES - 1 or not self.peek(1):
            yield from self.flush()

    def read(self, size: int) -> Step[bytes]:
        """Takes bytes as the container's own, and returns them."""
        data = b""
        while len(data) < size:
            yield from self.pause(2 * LARGEST_WHOLE)
            data += self._keep(self.peek(size - len(data)))
        return data

    def skip(self, size: int) -> Step[None]:
        """The same for any number of bytes."""
        while size > 0:
            size -= len((yield from self.read(min(size, MIB))))
            if size:
                yield from self.pause()

    def skip_to(self, marker: bytes) -> Step[None]:
        while True:
            yield from self.pause()
            distance, found = self.find(marker)
            self._keep(self.peek(distance))
            if found:
                return

    def find(self, marker: bytes) -> tuple[int, bool]:
        """How far it is to the marker, or else how far the search went, and whether it was found."""
        reach = 256
        while (distance := (data := self.peek(reach)).find(marker)) < 0 and len(data) == reach < BLOCK_TARGET:
            reach *= 4
        return (distance, True) if distance >= 0 else (len(data), False)

    def store(self, size: int) -> Step[None]:
        """Takes a file of `size` bytes as it is."""
        new = True
        while size or new:
            wanted = size if size <= LARGEST_WHOLE else BLOCK_TARGET
            if wanted:
                yield from self.pause(max(LARGEST_WHOLE - wanted, 2**16))
            data = self.peek(wanted)
            self.add(len(data), data, new=new)
            size, new = size - len(data), False

    def inflate(self, unpacker: "Unpacker", new: bool) -> Step[bool]:
        """Takes a deflate stream, or as much of it as is worth unpacking. Returns whether that was all."""
        while not unpacker.ended:
            yield from self.pause(LARGEST_WHOLE if unpacker.fresh else 0)
            used = 0
            while not unpacker.ended and unpacker.held < BLOCK_TARGET:
                # Reads grow with the stream, so that a short one costs little.
                if not (data := self.source.peek(min(4096 + 4 * used, MIB), self.size + used)):
                    break
                used += unpacker.feed(data, BLOCK_TARGET)
            if (segment := unpacker.take()) is None:
                return False
            self.add(used, segment.content, DEFLATED, segment.recipe, new)
            new = False
        return not unpacker.broken

    def _keep(self, data: bytes) -> bytes:
        self._head += data
        self.size, self.held = self.size + len(data), self.held + len(data)
        return data
