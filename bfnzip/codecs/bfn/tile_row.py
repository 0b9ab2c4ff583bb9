"""Images as a row of tiles for the image BFN."""

import numpy as np

from bfnzip.codecs.bfn.row import Config, Row
from bfnzip.codecs.parts import Part, Shape
from bfnzip.codecs.pixels import Pixels, PixelShape

SIDES = range(24, 50, 2)
EDGE_COST = 0.35  # about what a tile's edge costs in lost context, in rows of pixels
ROUND_PIXELS = 2**14  # keeps the network's tensors in cache


def tile_side(length: int) -> int:
    """The even side that wastes least on padding and on edges."""
    if length < SIDES.stop:
        return length + length % 2
    return min(SIDES, key=lambda side: -(-length // side) * (side + EDGE_COST))


class Tiles(Row):
    """An item is a tile of gray or RGB. Alpha goes aside."""

    def __init__(self, config: Config, shape: PixelShape) -> None:
        self._shape, self._colours = shape, 1 if shape.channels < 3 else 3
        height, width = tile_side(shape.height), tile_side(shape.width)
        self._grid = (shape.images, -(-shape.height // height), -(-shape.width // width))
        self.items = np.zeros((*self._grid, height, width, self._colours), np.uint8).reshape(
            -1, height, width, self._colours
        )
        self.count, self.numbers = len(self.items), self.items[0].size
        self.most_round = ROUND_PIXELS // (height * width)
        self.aside_shape = shape._replace(channels=1) if shape.channels > self._colours else 0

    @staticmethod
    def fits(config: Config, shape: Shape) -> bool:
        return (
            isinstance(shape, PixelShape)
            and shape.depth <= 8
            and ("image" not in config or [*shape[1:4]] == [*config["image"], 3])
        )

    @classmethod
    def refusal(cls, config: Config, part: Part) -> str | None:
        kind = "{}x{} RGB images".format(*config["image"]) if "image" in config else "images"
        wanted = f"the model codes only {kind} with values under {config['bins']}"
        if not isinstance(part, Pixels):
            return wanted
        if cls.fits(config, part.shape):
            return None if part.samples.max() < config["bins"] else f"it has larger values, and {wanted}"
        found = "{}x{} with {} channels of {} bits".format(*part.shape[1:])
        return f"its images are {found}, and {wanted}"

    def load(self, part: Pixels) -> Part:
        (images, rows, columns), (height, width) = self._grid, self.items.shape[1:3]
        padding = [
            (0, 0),
            (0, rows * height - part.shape.height),
            (0, columns * width - part.shape.width),
            (0, 0),
        ]
        padded = np.pad(part.samples[..., : self._colours], padding, "edge")
        self.items[...] = (
            padded.reshape(images, rows, height, columns, width, -1).swapaxes(2, 3).reshape(self.items.shape)
        )
        return Pixels(part.samples[..., -1:], part.depth) if self.aside_shape else b""

    def units(self, start: int, end: int) -> int:
        return (end - start) * self.numbers

    def lent(self, head: int, tail: int) -> Part:
        return Pixels(self.items[:head], self._shape.depth)

    def assemble(self, lent: Pixels, head: int, tail: int) -> Part:
        self.items[:head] = lent.samples
        (images, rows, _), (_, height, width, colours) = self._grid, self.items.shape
        whole = (
            self.items.reshape(*self._grid, height, width, colours)
            .swapaxes(2, 3)
            .reshape(images, rows * height, -1, colours)
        )
        samples = whole[:, : self._shape.height, : self._shape.width] & (2**self._shape.depth - 1)
        planes = [samples, self._aside.samples] if self.aside_shape else [samples]
        return Pixels(np.concatenate(planes, -1), self._shape.depth)
