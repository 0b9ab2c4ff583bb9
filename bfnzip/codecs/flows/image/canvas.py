"""Lays images of any size out on canvases that suit wavefronts: not too large, and not too thin."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bfnzip.codecs.flows.image.design import REACH, ROLES
from bfnzip.codecs.pixels import PixelShape

STREAM_PIXELS = 700_000  # a stream, which learns from scratch and has a core to itself, has at least these
THIN = 64  # an image with a shorter side is cut into tiles of up to LONG, which are laid side by side
LONG = 1024

Tile = tuple[slice, slice, slice]  # images, rows and columns of a part


class Canvas(NamedTuple):
    """Regions of a part, each a stack of tiles, set out in a grid with gutters that no neighbour crosses."""

    regions: list[Tile]

    @property
    def pixels(self) -> int:
        return sum(math.prod(_lengths(region)) for region in self.regions)

    def paint(self, samples: np.ndarray, roles: list[int]) -> np.ndarray:
        """The canvas as int32 (height, width, role), with -1 in the gutters."""
        tiles = np.full((*self._grid(), len(ROLES)), -1, np.int32)
        for region, place in self._places(tiles):
            place[..., 0] = 0
            place[..., roles] = samples[region]
        rows, columns, height, width, _ = tiles.shape
        return np.ascontiguousarray(
            tiles.swapaxes(1, 2).reshape(rows * height, columns * width, -1)[:-REACH, :-REACH]
        )

    def read(self, canvas: np.ndarray, samples: np.ndarray, roles: list[int]) -> None:
        """The mirror of `paint`: copies a canvas into `samples`."""
        rows, columns, height, width = self._grid()
        tiles = np.pad(canvas, [(0, REACH), (0, REACH), (0, 0)]).reshape(rows, height, columns, width, -1)
        for region, place in self._places(np.ascontiguousarray(tiles.swapaxes(1, 2))):
            samples[region] = place[..., roles]

    def _grid(self) -> tuple[int, int, int, int]:
        counts, heights, widths = zip(*map(_lengths, self.regions), strict=True)
        count, height, width = sum(counts), max(heights) + REACH, max(widths) + REACH
        columns = min(max(math.isqrt(count * height // width), 1), count)
        return -(-count // columns), columns, height, width

    def _places(self, tiles: np.ndarray) -> Iterator[tuple[Tile, np.ndarray]]:
        stack, start = tiles.reshape(-1, *tiles.shape[2:]), 0
        for region in self.regions:
            count, height, width = _lengths(region)
            yield region, stack[start : start + count, :height, :width]
            start += count


def canvases(shape: PixelShape) -> list[Canvas]:
    """The part is halved, always a power of two times, until a half would be under STREAM_PIXELS."""
    sides, cuts = shape[:3], [1, 1, 1]
    while math.prod(sides) >= 2 * STREAM_PIXELS * math.prod(cuts):
        whole_images = sides[0] >= 2 * cuts[0]
        cuts[0 if whole_images else 1 if sides[1] * cuts[2] >= sides[2] * cuts[1] else 2] *= 2
    regions = itertools.product(
        *(_cut(slice(0, side), count) for side, count in zip(sides, cuts, strict=True))
    )
    return [_fold(images, rows, columns) for images, rows, columns in regions]


def _fold(images: slice, rows: slice, columns: slice) -> Canvas:
    _, height, width = _lengths((images, rows, columns))
    down, across = (-(-side // LONG) if min(height, width) < THIN else 1 for side in (height, width))
    return Canvas([(images, *tile) for tile in itertools.product(_cut(rows, down), _cut(columns, across))])


def _cut(whole: slice, count: int) -> list[slice]:
    ends = [whole.start + (whole.stop - whole.start) * i // count for i in range(count + 1)]
    return list(itertools.starmap(slice, itertools.pairwise(ends)))


def _lengths(region: Tile) -> list[int]:
    return [side.stop - side.start for side in region]
