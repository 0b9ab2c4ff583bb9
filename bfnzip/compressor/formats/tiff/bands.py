"""Turns the contents of a piece's strips and tiles into as few images as it can, and back."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bfnzip.codecs.parts import Part
from bfnzip.codecs.wire import Fields, varints
from bfnzip.compressor.formats import raster
from bfnzip.compressor.formats.piece import Content
from bfnzip.compressor.formats.tiff.directory import Chunk, Page
from bfnzip.compressor.limits import PIECE_LIMIT

Unpacked = tuple[Chunk, bytes]


class Band(NamedTuple):
    """Rows of `across` chunks, each of `rows` rows. With no chunks across, it is bytes and not pixels."""

    across: int = 0
    rows: int = 0
    row_bytes: int = 0
    channels: int = 0
    wide: int = 0  # whether samples have 16 bits
    big_endian: int = 0
    differenced: int = 0
    signed: int = 0

    def assemble(self, data: bytes) -> bytes:
        samples = self._samples(data, self.across, self.rows)
        if self.differenced:
            samples = np.cumsum(samples, axis=3, dtype=samples.dtype.type)
        return self._bytes(self._flip_sign(samples))

    def scatter(self, data: bytes) -> bytes:
        samples = self._flip_sign(self._samples(data, self.rows, self.across))
        if self.differenced:
            samples = np.diff(samples, axis=3, prepend=samples.dtype.type(0))
        return self._bytes(samples)

    @property
    def _dtype(self) -> np.dtype:
        return np.dtype(f"{'>' if self.big_endian else '<'}u{2 if self.wide else 1}")

    def _samples(self, data: bytes, outer: int, inner: int) -> np.ndarray:
        width = self.row_bytes // self._dtype.itemsize // self.channels
        return np.frombuffer(data, self._dtype).reshape(-1, outer, inner, width, self.channels)

    def _flip_sign(self, samples: np.ndarray) -> np.ndarray:
        """Puts -1 next to 0."""
        return samples ^ (0x8000 if self.wide else 0x80) if self.signed else samples

    def _bytes(self, samples: np.ndarray) -> bytes:
        return samples.swapaxes(1, 2).astype(self._dtype).tobytes()


def split(chunks: Sequence[Unpacked]) -> list[Part | Content]:
    """The bands' descriptions, and then the parts of each."""
    bands, parts = [], list[Part | Content]()
    for page, run in itertools.groupby(chunks, lambda unpacked: unpacked[0].page):
        if not page.is_pixels:
            bands.append(Band())
            parts.append(Content(b"".join(content for _, content in run)))
            continue
        for across, planes, data in _runs(page, list(run)):
            flags = (page.bits == 16, page.big_endian, page.differenced, page.signed)
            bands.append(Band(across, page.rows if across > 1 else 1, page.row_bytes, page.channels, *flags))
            order = raster.PLANAR if planes > 1 else raster.INTERLEAVED
            packing = raster.Packing(
                across * page.width, page.channels * planes, page.bits, page.big_endian, order=order
            )
            parts += raster.to_parts(
                bands[-1].assemble(data), 1, packing, page.palette if planes == 1 else None
            )
    return [b"".join(varints(*band) for band in bands), *parts]


def join(parts: Sequence[Any]) -> bytes:
    """The chunks' contents, end to end."""
    fields, contents, used, size = Fields(parts[0]), [], 1, 0
    while len(fields):
        band = Band(*(fields.number("a band's field", 0, PIECE_LIMIT) for _ in Band._fields))
        contents.append(
            band.scatter(raster.from_parts(parts[used : used + 3])) if band.across else parts[used]
        )
        used += 3 if band.across else 1
        if (size := size + len(contents[-1])) > 2 * PIECE_LIMIT:
            raise ValueError("a piece's strips are too long")
    return b"".join(contents)


def _runs(page: Page, chunks: Sequence[Unpacked]) -> Iterator[tuple[int, int, bytes]]:
    """For each image: its chunks across, its planes, and its chunks' contents."""
    in_a_plane = max(len(page.offsets) // page.planes, 1)
    rows = []  # of chunks: the plane, the number of chunks, and their contents
    for (plane, _), row in itertools.groupby(
        chunks, lambda c: (c[0].number // in_a_plane, c[0].number // page.across)
    ):
        contents = [content for _, content in row]
        rows.append((plane, len(contents) if page.across > 1 else 1, b"".join(contents)))
    runs = [
        (across, b"".join(row[2] for row in alike))
        for (_, across), alike in itertools.groupby(rows, lambda row: row[:2])
    ]
    if len(runs) == page.planes <= 4 and len({(across, len(data)) for across, data in runs}) == 1:
        yield runs[0][0], page.planes, b"".join(data for _, data in runs)
    else:
        yield from ((across, 1, data) for across, data in runs)
