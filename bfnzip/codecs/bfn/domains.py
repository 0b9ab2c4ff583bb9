"""How a part becomes a row of items for a BFN, and which of them a direct codec takes instead."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from bfnzip.codecs import alphabet
from bfnzip.codecs.parts import Part, Shape
from bfnzip.codecs.pixels import Pixels, PixelShape


class Domain(Protocol):
    item_shape: tuple[int, ...]
    least_round: int  # fewer items than this give the network too little context
    first_round: int  # what the first round should have, if the input is long enough to lend for it
    most_round: int

    def refusal(self, part: Part) -> str | None: ...

    def count(self, shape: Shape) -> int | None:
        """The items in a part of this shape, or None if it is not of this domain."""

    def margins(self, part: Any) -> tuple[int, int]:
        """How many items at the start and at the end the BFN cannot code."""

    def items(self, part: Any) -> np.ndarray: ...

    def batch(self, items: np.ndarray) -> np.ndarray:
        """A round of items as the network's (batch, height, width)."""

    def lent(self, part: Any, head: int, tail: int) -> Part:
        """The first and last items, as a part for a direct codec."""

    def lent_shape(self, shape: Any, count: int) -> Shape: ...

    def assemble(self, lent: Any, head: int, items: np.ndarray) -> Part:
        """The part again, with `items` after the first `head` of `lent`."""


class Text:
    """An item is a character. A round is one stretch of text, however long."""

    item_shape: tuple[int, ...] = ()
    least_round, first_round, most_round = 16, 256, 4096

    def __init__(self, letters: str) -> None:
        self.letters = alphabet.checked(letters)

    def refusal(self, part: Part) -> str | None:
        return alphabet.refusal(part, self.letters) if isinstance(part, bytes) else "it is not text"

    def count(self, shape: Shape) -> int | None:
        return shape if isinstance(shape, int) else None

    def margins(self, part: bytes) -> tuple[int, int]:
        start, end = alphabet.body(part)
        return start, len(part) - end

    def items(self, part: bytes) -> np.ndarray:
        return alphabet.to_classes(part, self.letters)

    def batch(self, items: np.ndarray) -> np.ndarray:
        return items[None, None]

    def lent(self, part: bytes, head: int, tail: int) -> Part:
        return part[:head] + part[len(part) - tail :]

    def lent_shape(self, shape: int, count: int) -> Shape:
        return count

    def assemble(self, lent: bytes, head: int, items: np.ndarray) -> Part:
        return lent[:head] + alphabet.to_text(items, self.letters) + lent[head:]


class TwoValuedImages:
    """An item is an image. A table with an image in each row will do as well as a stack."""

    least_round, first_round, most_round = 1, 1, 32

    def __init__(self, height: int, width: int) -> None:
        self.item_shape: tuple[int, ...] = (height, width)
        self._area = height * width

    def refusal(self, part: Part) -> str | None:
        if isinstance(part, Pixels) and self.count(part.shape):
            return None
        wanted = "the model codes only {}x{} images with two values, in an idx or .npy file".format(
            *self.item_shape
        )
        if isinstance(part, bytes):
            return wanted
        found = "two values" if part.depth == 1 else "more than two values"
        return f"its images are {part.shape.height}x{part.shape.width} with {found}, and {wanted}"

    def count(self, shape: Shape) -> int | None:
        if not isinstance(shape, PixelShape) or (shape.channels, shape.depth) != (1, 1):
            return None
        if (shape.images, shape.width) == (1, self._area):
            return shape.height
        return shape.images if (shape.height, shape.width) == self.item_shape else None

    def margins(self, part: Pixels) -> tuple[int, int]:
        return 0, 0

    def items(self, part: Pixels) -> np.ndarray:
        return part.samples.reshape(-1, *self.item_shape)

    def batch(self, items: np.ndarray) -> np.ndarray:
        return items

    def lent(self, part: Pixels, head: int, tail: int) -> Part:
        return Pixels(self.items(part)[:head, ..., None], 1)

    def lent_shape(self, shape: PixelShape, count: int) -> Shape:
        return PixelShape._make((count, *self.item_shape, 1, 1))

    def assemble(self, lent: Pixels, head: int, items: np.ndarray) -> Part:
        return Pixels(np.concatenate([lent.samples, items[..., None]]), 1)


def domain_of(config: Mapping[str, Any]) -> Domain:
    return Text(config["alphabet"]) if "alphabet" in config else TwoValuedImages(*config["image"])
