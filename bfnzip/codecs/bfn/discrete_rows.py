"""Text and two-valued images as rows of items for the discrete BFN."""

import numpy as np

from bfnzip.codecs import alphabet
from bfnzip.codecs.bfn.row import Config, Row
from bfnzip.codecs.parts import Part, Shape
from bfnzip.codecs.pixels import Pixels, PixelShape


class Text(Row):
    """An item is a character. A round is one stretch of text, however long."""

    least_round, first_round, first_head, most_round = 16, 256, 2048, 4096

    def __init__(self, config: Config, shape: int) -> None:
        self._letters, self._text = config["alphabet"], bytes(shape)
        self.count, self.numbers, self.items = shape, config["classes"], np.zeros(shape, np.uint8)

    @staticmethod
    def fits(config: Config, shape: Shape) -> bool:
        return isinstance(shape, int)

    @classmethod
    def refusal(cls, config: Config, part: Part) -> str | None:
        return alphabet.refusal(part, config["alphabet"]) if isinstance(part, bytes) else "it is not text"

    def load(self, part: bytes) -> Part:
        start, end = alphabet.body(part)
        self._text, self.items = part, alphabet.to_classes(part, self._letters)
        self.margins = (start, len(part) - end)
        return b""

    def take(self, start: int, end: int) -> np.ndarray:
        return self.items[None, None, start:end]

    def lent(self, head: int, tail: int) -> Part:
        return self._text[:head] + self._text[self.count - tail :]

    def assemble(self, lent: bytes, head: int, tail: int) -> Part:
        return (
            lent[:head] + alphabet.to_text(self.items[head : self.count - tail], self._letters) + lent[head:]
        )


class TwoValuedImages(Row):
    """An item is an image. A table with an image in each row will do as well as a stack."""

    first_head, most_round = 8, 32

    def __init__(self, config: Config, shape: PixelShape) -> None:
        self._shape, self.items = shape, np.zeros(shape[:4], np.uint8).reshape(-1, *config["image"])
        self.count, self.numbers = len(self.items), config["classes"] * self.items[0].size

    @staticmethod
    def fits(config: Config, shape: Shape) -> bool:
        if not isinstance(shape, PixelShape) or (shape.channels, shape.depth) != (1, 1):
            return False
        height, width = config["image"]
        return (shape.images, shape.width) == (1, height * width) or (shape.height, shape.width) == (
            height,
            width,
        )

    @classmethod
    def refusal(cls, config: Config, part: Part) -> str | None:
        wanted = "the model codes only {}x{} images with two values, in an idx or .npy file".format(
            *config["image"]
        )
        if not isinstance(part, Pixels):
            return wanted
        values = "two values" if part.depth == 1 else "more than two values"
        found = f"{part.shape.height}x{part.shape.width} with {values}"
        return None if cls.fits(config, part.shape) else f"its images are {found}, and {wanted}"

    def load(self, part: Pixels) -> Part:
        self.items = part.samples.reshape(self.items.shape)
        return b""

    def lent(self, head: int, tail: int) -> Part:
        return Pixels(self.items[:head, ..., None], 1)

    def assemble(self, lent: Pixels, head: int, tail: int) -> Part:
        self.items[:head] = lent.samples[..., 0]
        return Pixels(self.items.reshape(self._shape[:4]), 1)
