"""How a part becomes a row of items for a BFN, and which of them a direct codec takes instead."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from bfnzip.codecs.parts import Part, Shape

Config = Mapping[str, Any]


class Row(ABC):
    """The items of a part of a given shape. It starts blank: an encoder loads it, and a decoder fills it.

    The lender codes the first `head` items and the last `tail`. What is not in the items goes `aside`.
    """

    least_round = 1  # fewer items than this give the network too little context
    first_round = 1  # what the first round should have, if the input is long enough to lend for it
    first_head = 1  # the shortest head worth trying
    most_round: int
    numbers: int  # the most that one item has in the state
    count: int
    items: np.ndarray
    aside_shape: Shape = 0
    margins = (0, 0)  # how many items at the start and at the end the BFN cannot code

    @abstractmethod
    def __init__(self, config: Config, shape: Any) -> None: ...

    @staticmethod
    @abstractmethod
    def fits(config: Config, shape: Shape) -> bool: ...

    @classmethod
    @abstractmethod
    def refusal(cls, config: Config, part: Part) -> str | None: ...

    @abstractmethod
    def load(self, part: Any) -> Part:
        """Gives what goes aside."""

    def load_aside(self, aside: Any) -> None:
        self._aside = aside

    def take(self, start: int, end: int) -> Any:
        """A round of items, as the receiver's x."""
        return self.items[start:end]

    def put(self, start: int, end: int, x: Any) -> None:
        self.items[start:end] = x

    def units(self, start: int, end: int) -> int:
        """How many of the family's `plan.UNITS` those items hold."""
        return end - start

    @abstractmethod
    def lent(self, head: int, tail: int) -> Part: ...

    @abstractmethod
    def assemble(self, lent: Any, head: int, tail: int) -> Part:
        """The part again, once the other items have been put."""
