"""The contract between a file type and the compressor."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from bfnzip.codecs.parts import Part
from bfnzip.compressor.source import Source
from bfnzip.errors import ArchiveError

# What `split` and `join` may raise on bytes that are not what they should be.
MALFORMED = (ArchiveError, ArithmeticError, LookupError, TypeError, ValueError, struct.error)


@dataclass(frozen=True)
class Content:
    """Bytes that may be files of some type themselves, and are split again. `join` gets plain bytes.

    A new file begins at each of `starts`. What comes before the first carries on the file that the last
    Content ended in, which may have been in an earlier piece.
    """

    data: bytes
    starts: Sequence[int] = (0,)


@dataclass(frozen=True)
class Piece:
    """The next `size` bytes of a file, taken apart. Parts that are plain `bytes` are not split again."""

    size: int
    parts: Sequence[Part | Content]


class Format(Protocol):
    """A module. It may also have `split_otherwise`, which is tried if the first piece is of no use."""

    def split(self, source: Source) -> Iterator[Piece]:
        """Cuts the file at the front of `source` into pieces of about BLOCK_TARGET, ending on records.

        Only peek: the compressor consumes each piece, and resumes this only when more bytes are at hand.
        To decline, or to stop, return or raise one of MALFORMED; what is left is looked at afresh.
        A peek also comes up short where an enclosing piece ends. The file then carries on in the next
        one, so yield the bytes at hand, with any part of a record as plain bytes.
        """

    def join(self, parts: Sequence[Any], size: int) -> bytes:
        """The `size` bytes of one piece, from its parts alone. The parts are untrusted."""


def whole_records(
    source: Source, header: int, size: int, record: int, target: int, to_parts: Callable[[bytes], list[Part]]
) -> Iterator[Piece]:
    """Pieces of about `target` bytes, for `header` bytes and then `size` bytes of records.

    The first part of each is the bytes before its first whole record. If it has none, that is its only part.
    """
    done = -header
    while done < size:
        lead = -done if done < 0 else -done % record
        left = (size - done - lead) // record
        # Equal pieces, so that the last is not a sliver.
        wanted = math.ceil(left / math.ceil(left * record / target)) if left else 0
        data = source.peek(lead + wanted * record)
        whole = max(len(data) - lead, 0) // record * record
        if whole:
            piece = Piece(lead + whole, [data[:lead], *to_parts(data[lead : lead + whole])])
        else:
            piece = Piece(len(data), [data])
        yield piece
        done += piece.size


def masked(data: bytes, guess: bytes) -> bytes:
    """`data` with zeros wherever the guess at its start is right. Its own inverse."""
    size = min(len(data), len(guess))
    return (int.from_bytes(data[:size]) ^ int.from_bytes(guess[:size])).to_bytes(size) + data[size:]
