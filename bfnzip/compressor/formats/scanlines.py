"""What a PNG image's deflate stream holds: filtered rows, in one pass or in the seven of Adam7."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bfnzip.codecs.parts import Part
from bfnzip.codecs.wire import Fields, sized, varints
from bfnzip.compressor.formats import filters, raster
from bfnzip.compressor.limits import PIECE_LIMIT

WHOLE = [np.s_[:, :]]
ADAM7 = [
    np.s_[::8, ::8], np.s_[::8, 4::8], np.s_[4::8, ::4], np.s_[::4, 2::4], np.s_[2::4, ::2], np.s_[::2, 1::2],
    np.s_[1::2, :],
]  # fmt: skip


class Header(NamedTuple):
    width: int
    height: int
    channels: int
    depth: int
    interlaced: bool

    @property
    def pixel_bits(self) -> int:
        return self.channels * self.depth


class Pass(NamedTuple):
    place: tuple[slice, slice]
    height: int
    width: int
    row_bytes: int


def passes_of(height: int, width: int, pixel_bits: int, interlaced: bool) -> list[Pass]:
    sizes = [
        (at, len(range(height)[at[0]]), len(range(width)[at[1]])) for at in (ADAM7 if interlaced else WHOLE)
    ]
    return [
        Pass(at, down, across, -(-across * pixel_bits // 8)) for at, down, across in sizes if down and across
    ]


class Scanlines:
    """Takes an image's content in portions, and makes parts from which `join` gives each portion back.

    A portion's first rows lean on bytes of the portion before. Its pixels include those, and `join` drops
    them again.
    """

    def __init__(self, header: Header, palette: np.ndarray | None) -> None:
        self._header, self._palette = header, palette
        self._passes = passes_of(header.height, header.width, header.pixel_bits, header.interlaced)
        self.size = sum(one.height * (1 + one.row_bytes) for one in self._passes)
        self._ahead = list(self._passes)  # the first with its height reduced to the rows that are to come
        self._carried = b""  # the last whole row, with no filter, and the start of the next
        self._has_row_above = False

    def split(self, content: bytes) -> list[Part]:
        """A description, and then the parts of each band of pixels."""
        header, skip, whole = self._header, len(self._carried), self._ahead == self._passes
        bands, rest = self._unfilter(self._carried + content)
        description = varints(skip if bands else 0, header.pixel_bits)
        description += sized(rest if bands else content)
        choices = [sized(filters.describe(rows, kinds, header.pixel_bits)) for _, rows, kinds in bands]
        images = [(width, rows) for width, rows, _ in bands]
        merged = header.interlaced and whole and not self._ahead and self._deinterlace([r for _, r in images])
        parts: list[Part] = [b"".join([description, varints(bool(merged)), *choices])]
        for width, rows in merged or images:
            packing = raster.Packing(width, header.channels, header.depth, big_endian=True)
            parts += raster.to_parts(rows.tobytes(), 1, packing, self._palette)
        return parts

    def _unfilter(self, data: bytes) -> tuple[list[tuple[int, np.ndarray, np.ndarray]], bytes]:
        """The width, rows and filters of each pass that has new whole rows in `data`, and the rest."""
        bands, above = [], b""
        while self._ahead:
            one, old = self._ahead[0], self._has_row_above
            line = 1 + one.row_bytes
            count = min(len(data) // line, one.height + old)
            lines = np.frombuffer(data, np.uint8, count * line).reshape(count, line)
            if count == old:
                break
            if lines[:, 0].max() >= filters.KINDS:
                self._ahead, self._passes = [], []
                break
            rows, data = filters.undo(lines, self._header.pixel_bits), data[count * line :]
            bands.append((one.width, rows, lines[:, 0]))
            self._has_row_above = count - old < one.height
            if self._has_row_above:
                self._ahead[0], above = (
                    one._replace(height=one.height - count + old),
                    b"\0" + rows[-1].tobytes(),
                )
                break
            del self._ahead[0]
        self._carried = above + data if self._ahead else b""
        return bands, data

    def _deinterlace(self, bands: Sequence[np.ndarray]) -> list[tuple[int, np.ndarray]]:
        """The passes as one image, unless that would lose bits in the padding of their rows."""
        header = self._header
        if not self._passes:
            return []
        cells = [
            _cells(rows, one.width, header.pixel_bits) for one, rows in zip(self._passes, bands, strict=True)
        ]
        image = np.empty((header.height, header.width, cells[0].shape[2]), np.uint8)
        for one, rows, part in zip(self._passes, bands, cells, strict=True):
            image[one.place] = part
            if not np.array_equal(_rows(part, header.pixel_bits), rows):
                return []
        return [(header.width, _rows(image, header.pixel_bits))]


def join(parts: Sequence[Any]) -> bytes:
    fields = Fields(parts[0])
    skip, pixel_bits = fields.number("a row's length", 0, PIECE_LIMIT), fields.number("a pixel's bits", 1, 64)
    rest, merged = fields.sized(), fields.number("a flag", 0, 1)
    if len(parts) > 1 + 3 * (1 if merged else len(ADAM7)):
        raise ValueError("an image has too many passes")
    lines = []
    for first in range(1, len(parts), 3):
        data = raster.from_parts(parts[first : first + 3])
        _, height, width, *_ = parts[first + 1].shape
        bands = [np.frombuffer(data, np.uint8).reshape(height, -1)]
        if merged:
            image = _cells(bands[0], width, pixel_bits)
            bands = [
                _rows(image[one.place], pixel_bits) for one in passes_of(height, width, pixel_bits, True)
            ]
        lines += [filters.apply(rows, fields.sized(), pixel_bits) for rows in bands]
    return b"".join([*lines, rest])[skip:]


def _cells(rows: np.ndarray, width: int, pixel_bits: int) -> np.ndarray:
    """(row, column, the pixel's bytes), or its bits if it has fewer than eight."""
    if rows.shape[1] != -(-width * pixel_bits // 8):
        raise ValueError("the rows do not fit their width")
    if pixel_bits < 8:
        rows = np.unpackbits(rows, axis=1, count=width * pixel_bits)
    return rows.reshape(len(rows), width, -1)


def _rows(cells: np.ndarray, pixel_bits: int) -> np.ndarray:
    rows = cells.reshape(len(cells), -1)
    return np.packbits(rows, axis=1) if pixel_bits < 8 else rows
