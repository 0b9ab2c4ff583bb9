"""The record of one part's bits-back coding: what was borrowed, and in what rounds the rest was coded."""

import itertools
from dataclasses import dataclass

from bfnzip.codecs.wire import Fields, sized, varints

MAX_STEPS = 1000
MAX_COUNT = 2**28
# What each family of models quotes its costs for.
UNITS = {"text": "character", "two-valued": "image", "image": "dimension", "molecule": "coordinate"}


@dataclass(frozen=True)
class Plan:
    """Counts are of a row's items. The lender codes the first `head` and the last `tail`."""

    steps: int
    head: int
    tail: int
    units: int  # in the items between them
    borrowed: int  # the bytes of the lender's output
    runs: list[tuple[int, int]]  # items in a round, and how many such rounds follow each other
    aside: bytes  # a direct codec's output for what is in no item
    stack: bytes

    @staticmethod
    def runs_of(rounds: list[int]) -> list[tuple[int, int]]:
        return [(size, len(list(run))) for size, run in itertools.groupby(rounds)]

    @property
    def coded(self) -> int:
        """The items that the BFN coded."""
        return sum(size * count for size, count in self.runs)

    @property
    def net_bytes(self) -> int:
        """How much the BFN-coded items made the stack grow."""
        return len(self.stack) - (self.borrowed + -self.borrowed % 4 + 4)

    def to_bytes(self) -> bytes:
        numbers = (
            self.steps,
            self.head,
            self.tail,
            self.units,
            self.borrowed,
            len(self.runs),
            *itertools.chain(*self.runs),
        )
        return varints(*numbers) + sized(self.aside) + sized(self.stack)

    @classmethod
    def read(cls, fields: Fields) -> "Plan":
        steps = fields.number("the number of steps", 1, MAX_STEPS)
        head, tail, units, borrowed = (fields.number("a count", 0, MAX_COUNT) for _ in range(4))
        runs = [
            (fields.number("a round's size", 1, MAX_COUNT), fields.number("a number of rounds", 1, MAX_COUNT))
            for _ in range(fields.number("a number of runs", 0, len(fields)))
        ]
        return cls(steps, head, tail, units, borrowed, runs, fields.sized(), fields.sized())


def as_stack(data: bytes) -> bytes:
    """Any bytes as the words of an ANS stack, whose top word cannot be zero."""
    return data + b"\1" * (-len(data) % 4 + 4)


def plans(data: bytes) -> list[Plan]:
    fields, found = Fields(data), []
    while len(fields):
        found.append(Plan.read(fields))
    return found
