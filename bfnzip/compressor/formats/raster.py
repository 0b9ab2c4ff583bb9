"""Uncompressed rows of samples, which most image files hold in one packing or another."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from bfnzip.codecs.parts import Part
from bfnzip.codecs.pixels import Pixels
from bfnzip.codecs.wire import Fields, varints
from bfnzip.compressor.formats.piece import Piece, whole_records
from bfnzip.compressor.limits import BLOCK_TARGET, PIECE_LIMIT
from bfnzip.compressor.source import Source

# How a file orders the axes (image, row, column, channel).
INTERLEAVED, PLANAR, FORTRAN, FORTRAN_PLANAR = range(4)
AXES = ((0, 1, 2, 3), (0, 3, 1, 2), (3, 2, 1, 0), (2, 1, 3, 0))
PLAIN, TWO_VALUES, PALETTE = range(3)


@dataclass(frozen=True)
class Packing:
    """Samples of 32 or 64 bits are pixels only if they take at most two values."""

    width: int
    channels: int
    bits: int  # 1, 2, 4, 8, 16, 32 or 64
    big_endian: bool = False
    alignment: int = 1  # rows are padded to a multiple of this many bytes
    blue_first: bool = False
    order: int = INTERLEAVED

    def __post_init__(self) -> None:
        sizes = self.width > 0 and 1 <= self.channels <= 4 and 1 <= self.alignment <= 8
        if not (sizes and self.bits in (1, 2, 4, 8, 16, 32, 64) and self.order < len(AXES)):
            raise ValueError("not a packing of pixels")

    @property
    def row_bytes(self) -> int:
        return -(-self.width * self.channels * self.bits // (8 * self.alignment)) * self.alignment

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(f"{'>' if self.big_endian else '<'}u{max(self.bits // 8, 1)}")

    @property
    def channel_order(self) -> list[int] | slice:
        return [2, 1, 0, 3][: self.channels] if self.blue_first else slice(None)


def to_parts(data: bytes, images: int, packing: Packing, palette: np.ndarray | None = None) -> list[Part]:
    """Whole rows as three parts: a description, the pixels, and the rows' padding.

    `palette` is uint8 (entries, channels). Colours predict each other better than their numbers do.
    """
    rows = np.frombuffer(data, packing.dtype).reshape(len(data) // packing.row_bytes, -1)
    if packing.bits < 8:
        rows = (rows[..., None] >> _shifts(packing.bits) & 2**packing.bits - 1).reshape(len(rows), -1)
    used, axes = packing.width * packing.channels, AXES[packing.order]
    shape = (images, len(rows) // images, packing.width, packing.channels)
    samples = rows[:, :used].reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))
    mapping, table, pixels = _simplify(samples[..., packing.channel_order], packing.bits, palette)
    return [varints(*astuple(packing), mapping) + table, pixels, rows[:, used:].tobytes()]


def from_parts(parts: Sequence[Any]) -> bytes:
    """The mirror of `to_parts`."""
    description, pixels, padding = parts
    if not isinstance(pixels, Pixels):
        raise ValueError("the pixels are missing")
    fields = Fields(description)
    numbers: list[Any] = [fields.number("a packing field", 0, PIECE_LIMIT) for _ in range(7)]
    packing, mapping = Packing(*numbers), fields.number("a mapping", PLAIN, PALETTE)
    images, height, width, channels = pixels.samples.shape
    if width != packing.width or images * height * packing.row_bytes > PIECE_LIMIT:
        raise ValueError("the pixels do not fit their packing")
    samples = pixels.samples
    if mapping == TWO_VALUES:
        samples = np.frombuffer(fields.rest(), packing.dtype)[samples]
    elif mapping == PALETTE:
        table = np.frombuffer(fields.rest(), np.uint8)
        colour, alpha = np.split(table, [len(table) // channels * min(channels, 3)])
        samples = _entries(
            samples, np.hstack([v.reshape(len(table) // channels, -1) for v in (colour, alpha)])
        )
    rows = samples[..., packing.channel_order].transpose(AXES[packing.order]).reshape(images * height, -1)
    rows = np.hstack(
        [rows, np.frombuffer(padding, packing.dtype).reshape(len(rows), -1)], dtype=packing.dtype
    )
    if packing.bits < 8:
        rows = (rows.reshape(len(rows), -1, 8 // packing.bits) << _shifts(packing.bits)).sum(-1, np.uint8)
    return rows.tobytes()


def split(
    source: Source, header: int, images: int, height: int, packing: Packing, palette: np.ndarray | None = None
) -> Iterator[Piece]:
    """The pieces of a file of `header` bytes and then rows: whole images if they fit, else bands."""
    image_bytes = height * packing.row_bytes
    target = BLOCK_TARGET * min(packing.bits, 8) // 8
    if packing.order in (FORTRAN, FORTRAN_PLANAR):
        record = images * image_bytes
    elif packing.order == PLANAR or (images > 1 and image_bytes <= target):
        record = image_bytes
    else:
        record = packing.row_bytes
    if not 0 < record <= PIECE_LIMIT // 2:
        return

    def parts_of(data: bytes) -> list[Part]:
        return to_parts(data, len(data) // image_bytes if record >= image_bytes else 1, packing, palette)

    for number, piece in enumerate(
        whole_records(source, header, images * image_bytes, record, target, parts_of)
    ):
        if not number and len(piece.parts) == 1:
            return
        yield piece


def join(parts: Sequence[Any], size: int) -> bytes:
    return parts[0] + from_parts(parts[1:]) if len(parts) > 1 else parts[0]


def _shifts(bits: int) -> np.ndarray:
    return np.arange(8 - bits, -1, -bits, dtype=np.uint8)


def _simplify(samples: np.ndarray, bits: int, palette: np.ndarray | None) -> tuple[int, bytes, Pixels]:
    """The samples as the codecs like them best, with the mapping and table that undo it."""
    low, high = samples.min(), samples.max()
    is_high = samples == high
    if (is_high | (samples == low)).all():
        # The commoner value is the background, 0, whichever way round the file has them.
        flip = 2 * np.count_nonzero(is_high) > samples.size
        table = np.array([high, low] if flip else [low, high], samples.dtype)
        return TWO_VALUES, table.tobytes(), Pixels(np.ascontiguousarray(is_high ^ flip).view(np.uint8), 1)
    if bits > 16:
        raise ValueError("wide samples are not pixels")
    if palette is not None and high < len(palette):
        if palette.shape[1] == 3 and (palette == palette[:, :1]).all():
            palette = palette[:, :1]
        colours = palette[samples[..., 0]]
        if np.array_equal(_entries(colours, palette), samples):  # not so if a colour has two numbers in use
            # Alpha comes last, as in a PNG file, so that the table is a repeat of the file's own bytes.
            return PALETTE, palette[:, :3].tobytes() + palette[:, 3:].tobytes(), Pixels(colours, 8)
    return PLAIN, b"", Pixels(np.ascontiguousarray(samples, "u1" if bits <= 8 else "<u2"), bits)


def _entries(colours: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """The number of each colour's first entry in the palette."""
    weights = 256 ** np.arange(palette.shape[1], dtype=np.uint32)
    keys, first = np.unique(palette @ weights, return_index=True)
    return first.astype(np.uint8)[np.searchsorted(keys, colours @ weights)][..., None]
