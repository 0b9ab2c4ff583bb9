"""Reads the directories of TIFF and BigTIFF: each page's layout, and where its strips or tiles lie."""

import functools
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bfnzip.compressor.formats.entries import DEFLATED, LZW, STORED
from bfnzip.compressor.formats.piece import MALFORMED
from bfnzip.compressor.limits import MIB

TAGS = {
    256: "width", 257: "height", 258: "bits", 259: "compression", 262: "photometric", 273: "offsets",
    277: "channels", 278: "rows", 279: "sizes", 284: "planar", 317: "predictor", 320: "palette",
    322: "tile_width", 323: "rows", 324: "offsets", 325: "sizes", 330: "children", 339: "kind",
}  # fmt: skip
WHOLE_NUMBERS = {1: "u1", 3: "u2", 4: "u4", 13: "u4", 16: "u8", 18: "u8"}
METHODS = {1: STORED, 5: LZW, 8: DEFLATED, 32946: DEFLATED}
MOST_TAGS, MOST_PAGES = 4096, 2**14  # in a directory; and read at one go
SMALLEST_STACKED = 4096  # bytes of a page


class OutOfReach(LookupError):
    """The bytes have been consumed already, or are not at hand yet."""


class Chunk(NamedTuple):
    offset: int
    size: int
    number: int
    page: "Page"


@dataclass(frozen=True, eq=False)
class Page:
    """A chunk is a strip or a tile: up to `rows` rows of `width` pixels, of `channels` samples each."""

    method: int
    width: int
    rows: int
    across: int  # chunks side by side
    channels: int
    planes: int  # channels that have chunks of their own
    bits: int
    big_endian: bool
    differenced: bool
    signed: bool
    is_pixels: bool
    palette: np.ndarray | None
    offsets: np.ndarray
    sizes: np.ndarray

    @property
    def row_bytes(self) -> int:
        return -(-self.width * self.channels * self.bits // 8)

    def chunks(self) -> Iterator[Chunk]:
        """In the file's order. A long uncompressed strip is given as several."""
        for number in map(int, np.argsort(self.offsets, kind="stable")):
            offset, size = int(self.offsets[number]), int(self.sizes[number])
            step = size + 1
            if self.method == STORED:
                size = min(size // self.row_bytes, self.rows) * self.row_bytes
                step = (MIB // self.row_bytes + 1) * self.row_bytes if self.across == 1 else step
            yield from (Chunk(offset + at, min(step, size - at), number, self) for at in range(0, size, step))

    def stack(self, end: int) -> Iterator[Chunk]:
        """A guess at the chunks up to `end`. ImageJ and tifffile put all pages before later directories."""
        size = int(self.sizes.sum())
        if self.method == STORED and size >= SMALLEST_STACKED:
            for shift in range(size, end - int(self.offsets.min()) - size + 1, size):
                yield from replace(self, offsets=self.offsets + shift).chunks()


class Directories:
    """`peek(size, offset)` gives the file's bytes, or fewer. `waiting` are the directories not yet read."""

    def __init__(self, peek: Callable[[int, int], bytes]) -> None:
        self._peek = peek
        # Pages share values that come early in the file, and may be consumed by the time they are wanted.
        self._remembered = functools.lru_cache(64)(self._read)
        head = peek(16, 0)
        self._order = "<" if head[:2] == b"II" else ">"
        big = b"+" in head[2:4]
        self._count, self._offset = (struct.Struct(self._order + code) for code in ("QQ" if big else "HI"))
        self.waiting: list[int] = list(self._offset.unpack_from(head, self._offset.size))
        self.furthest = self._work = 0

    def read(self) -> list[Page]:
        """The usable pages of the directories that are in reach."""
        pages, later, seen = list[Page](), [], {0}
        # Directories that overlap or share long tables must not take more time than the file's size allows.
        while self.waiting and len(pages) < MOST_PAGES and self._work <= 4 * self.furthest + MIB:
            if (offset := self.waiting.pop()) in seen:
                continue
            seen.add(offset)
            try:
                tags, following = self._directory(offset)
                self.waiting += [following, *map(int, tags.get("children", ())[:MOST_PAGES])]
                pages += self._page(tags)
            except OutOfReach:
                later.append(offset)
            except MALFORMED:
                continue
        self.waiting = later + [offset for offset in self.waiting if offset and len(pages) >= MOST_PAGES]
        return pages

    def _read(self, size: int, offset: int) -> bytes:
        self._work += size if size <= 4 * MIB else 0
        if size > 4 * MIB or len(data := self._peek(size, offset)) < size:
            raise OutOfReach
        self.furthest = max(self.furthest, offset + size)
        return data

    def _directory(self, offset: int) -> tuple[dict[str, np.ndarray], int]:
        (count,) = self._count.unpack(self._read(self._count.size, offset))
        if count > MOST_TAGS:
            raise ValueError("not a directory")
        entry = struct.Struct(f"{self._order}HH{self._offset.format[1]}{self._offset.size}s")
        data = self._read(count * entry.size + self._offset.size, offset + self._count.size)
        tags = {}
        for tag, kind, length, value in entry.iter_unpack(data[: -self._offset.size]):
            if tag in TAGS and kind in WHOLE_NUMBERS and length and TAGS[tag] not in tags:
                dtype = np.dtype(self._order + WHOLE_NUMBERS[kind])
                if (size := length * dtype.itemsize) > len(value):
                    value = (self._remembered if size <= 2048 else self._read)(
                        size, *self._offset.unpack(value)
                    )
                tags[TAGS[tag]] = np.frombuffer(value, dtype, length).astype(np.int64) & 2**48 - 1
        return tags, self._offset.unpack(data[-self._offset.size :])[0]

    def _page(self, tags: dict[str, np.ndarray]) -> list[Page]:
        def first(name: str, default: int = 1) -> int:
            return int(tags[name][0]) if name in tags else default

        tiled, bits, height = "tile_width" in tags, first("bits"), first("height")
        width = first("tile_width" if tiled else "width")
        channels, planes = (1, first("channels")) if first("planar") == 2 else (first("channels"), 1)
        is_pixels = (
            channels <= 4
            and first("kind") in (1, 2)
            and (
                first("predictor") <= 2 if bits in (8, 16) else bits in (1, 2, 4) and channels == planes == 1
            )
            and width * bits % 8 * tiled == 0
        )
        method, count = METHODS[first("compression")], min(len(tags["offsets"]), len(tags["sizes"]))
        if not (width and channels and planes and bits and height) or (method == STORED and not is_pixels):
            return []
        palette = None
        if "palette" in tags and bits <= 8 and channels == 1:
            palette = (tags["palette"] >> 8).astype(np.uint8).reshape(3, -1).T[:256]
        page = Page(
            method=method,
            width=width,
            rows=first("rows", height),
            across=max(-(-first("width") // width), 1),
            channels=channels,
            planes=planes,
            bits=bits,
            big_endian=self._order == ">",
            differenced=first("predictor") == 2 and method != STORED and bits >= 8,
            signed=first("kind") == 2 and bits >= 8,
            is_pixels=is_pixels,
            palette=palette,
            offsets=tags["offsets"][:count],
            sizes=tags["sizes"][:count],
        )
        return [page]
