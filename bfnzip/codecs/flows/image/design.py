"""What an image model's description decides: which neighbours, predictors and memories it uses."""

import itertools
from dataclasses import dataclass

import numpy as np

REACH = 3  # no neighbour is further than this in either direction
# (right, down) of the pixel itself, then of every neighbour on an earlier wavefront, nearest first.
NEIGHBOURS = sorted(
    [(0, 0), *((dx, dy) for dy in range(-REACH, 1) for dx in range(-REACH, REACH + 1) if dx + 2 * dy < 0)],
    key=lambda at: (at[0] ** 2 + at[1] ** 2, -at[1], at[0]),
)

# The roles of planes. Each has its own network, and colours look at the other two.
GREEN, RED, BLUE, GRAY = ROLES = range(4)
OTHERS = {GREEN: (RED, BLUE), RED: (GREEN, BLUE), BLUE: (GREEN, RED), GRAY: (4, 4)}  # plane 4 stays empty

COMPONENTS = 3  # logistics in the base distribution
CANDIDATES = 6  # values that get a probability of their own: west, north, and up to four matches
OUTPUTS = 16  # weights of components and candidates, then the components' means and log scales
MEANS = COMPONENTS + CANDIDATES
SCALES = MEANS + COMPONENTS
LOG_SCALE_RANGE = (-6, 5)
SUMMARIES = 16  # features that are not one for each tap, fit or candidate

# The contexts of colour memories. A kind from 0 to 6, for red and blue, is the pixel's earlier planes but
# for that many low bits of green, with differences from green held so that similar colours share a context.
ALONE = 8  # no context
WEST, NORTH, NORTH_EAST = HUES = range(9, 12)  # that neighbour's hue, and the plane before this one
MOST_MEMORIES = 8


@dataclass(frozen=True)
class Design:
    values: list[int]  # how many neighbours' values are features: in the plane itself, and in each other
    errors: list[int]  # the same for the errors of their least-squares predictions
    fits: list[list[float]]  # order and decay of each least-squares fit; the first gives the prediction
    matches: list[int]  # how many neighbours each match model hashes, ascending
    hidden: list[int]
    memories: list[list[int]]  # the kinds of colour memory for green, red and blue
    learning_rate: float  # while coding
    learning_period: int = 1  # while colour memory takes the time, learn from one wavefront in this many
    least_gain: float = -1  # the share of the bits that colour memories must save, or else rest
    roles: int = len(ROLES)  # with three, gray planes use green's network

    def __post_init__(self) -> None:
        most = len(NEIGHBOURS) - 1
        counts = [
            *self.values,
            *self.errors,
            *self.matches,
            *itertools.chain(*self.memories),
            *self.hidden,
            self.roles,
        ]
        counts.append(self.learning_period)
        if not (
            all(type(count) is int for count in counts + [order for order, _ in self.fits])
            and len(self.values) == len(self.errors) == 2
            and all(0 <= count <= most for count in (*self.values, *self.errors, *self.matches))
            and 1 <= len(self.fits) <= 3
            and all(3 <= order <= most and 0 < decay < 1 for order, decay in self.fits)
            and len(self.matches) <= CANDIDATES - 2
            and 1 <= len(self.hidden) <= 6
            and all(0 < width <= 512 and width % 16 == 0 for width in self.hidden)
            and len(self.memories) == GRAY
            and all(isinstance(kinds, list) and len(kinds) <= MOST_MEMORIES for kinds in self.memories)
            and {*self.memories[GREEN]} <= {ALONE, *HUES}
            and {*self.memories[RED], *self.memories[BLUE]} <= {*range(7), ALONE, *HUES}
            and 0 <= self.learning_rate < 1
            and 1 <= self.learning_period <= 99
            and -1 <= self.least_gain <= 1
            and self.roles in (3, 4)
        ):
            raise ValueError("a size is out of range")

    @property
    def widths(self) -> list[int]:
        """Of the network's input, hidden layers and output."""
        features = SUMMARIES + 4 * len(self.fits) + 3 * (2 + len(self.matches))
        features += self.values[0] + 2 * self.values[1] + self.errors[0] + 2 * (self.errors[1] + 1)
        return [features + -features % 4, *self.hidden, OUTPUTS]

    @property
    def memories_by_role(self) -> list[list[int]]:
        return [*self.memories, [kind for kind in self.memories[GREEN] if kind == ALONE]]

    def value_taps(self) -> np.ndarray:
        return _taps([_nearest(self.values, first=1)] * len(ROLES))

    def error_taps(self) -> np.ndarray:
        return _taps([_nearest(self.errors, first=0)] * len(ROLES))

    def regressor_taps(self) -> np.ndarray:
        """Most telling first, since a fit also yields the predictions of its leading regressors."""
        # A neighbour's rank is scaled by its plane's handicap, which is smaller if it is coded earlier.
        handicaps = {GREEN: (1, 4.5, 4.5), RED: (1, 1.1, 5), BLUE: (1, 1.3, 1.4), GRAY: (1, 99, 99)}
        ranked = []
        for role in ROLES:
            known = [(source, 0) for source in (1, 2) if role != GRAY and OTHERS[role][source - 1] < role]
            rest = itertools.product(range(3), range(1, len(NEIGHBOURS)))
            taps = known + sorted(rest, key=lambda tap: tap[1] * handicaps[role][tap[0]])
            ranked.append(taps[: int(max(order for order, _ in self.fits))])
        return _taps(ranked)


def _nearest(counts: list[int], first: int) -> list[tuple[int, int]]:
    own, other = counts
    return [(0, n) for n in range(1, own + 1)] + [(s, n) for s in (1, 2) for n in range(first, other + 1)]


def _taps(by_role: list[list[tuple[int, int]]]) -> np.ndarray:
    """(source, neighbour) pairs as rows of source, plane, wavefronts back and rows up, for each role."""
    taps = [
        [(source, (role, *OTHERS[role])[source], *place(n)) for source, n in pairs]
        for role, pairs in enumerate(by_role)
    ]
    return np.array(taps, np.int64).reshape(len(ROLES), -1, 4)


def place(neighbour: int) -> tuple[int, int]:
    """How many wavefronts back and rows up a neighbour lies."""
    dx, dy = NEIGHBOURS[neighbour]
    return -dx - 2 * dy, -dy
