"""The two codecs that need no model and take any part: stored and zstd."""

import itertools
from collections.abc import Sequence

import zstandard

from bfnzip.codecs.parts import Part, Shape, from_bytes, size_of, to_bytes
from bfnzip.errors import ArchiveError

ZSTD_LEVELS = {"fast": 3, "default": 15, "best": 19}


def store(parts: Sequence[Part]) -> bytes:
    return b"".join(map(to_bytes, parts))


def unstore(data: bytes, shapes: Sequence[Shape]) -> list[Part]:
    ends = [0, *itertools.accumulate(map(size_of, shapes))]
    if len(data) != ends[-1]:
        raise ArchiveError("damaged archive: a block's content has the wrong length")
    return [
        from_bytes(data[a:b], shape) for (a, b), shape in zip(itertools.pairwise(ends), shapes, strict=True)
    ]


def zstd(data: bytes, level: str) -> bytes:
    return zstandard.ZstdCompressor(ZSTD_LEVELS[level], write_content_size=False).compress(data)


def unzstd(data: bytes, size: int) -> bytes:
    try:
        # One byte too many is enough to show a frame that is longer than it should be.
        return zstandard.ZstdDecompressor().stream_reader(data).read(size + 1)
    except zstandard.ZstdError as error:
        raise ArchiveError(f"damaged archive: {error}") from error
