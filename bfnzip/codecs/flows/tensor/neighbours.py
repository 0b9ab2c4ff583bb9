"""Which earlier numbers each number is predicted from, as distances back in the flattened array.

At the end of a row they wrap round to the far side. Edges have their own fits, which learn to ignore those.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from bfnzip.codecs.flows.tensor.keys import strides

NEAREST = 32
# Places in `near`, which lists the eight closest. With one axis they are simply the last eight.
WEST, NORTH, NORTH_WEST, NORTH_EAST, WEST_WEST, NORTH_NORTH, BEFORE = range(7)
NEAR = 8
TARGET, CONSTANT = 0, 1  # the terms of a fit that are no taps


@functools.lru_cache(256)
def nearest(sides: tuple[int, ...]) -> tuple[int, ...]:
    """NEAREST distances, with one step along every axis among the first."""
    reach = 3 if len(sides) > 1 else NEAREST
    ranges = [range(-min(reach, side - 1), min(reach, side - 1) + 1) for side in sides[-3:]]
    steps = strides(sides)
    ranked = [
        (sum(move * move for move in moves), sum(m * s for m, s in zip(moves, steps[-3:], strict=True)))
        for moves in itertools.product(*ranges)
    ]
    ranked += [(1 + bool(more), step + more) for step in steps[:-3] for more in (0, *steps[-2:])]
    distances = [distance for _, distance in sorted(ranked) if distance > 0]
    return tuple(dict.fromkeys([*distances, *range(1, NEAREST + 1)]))[:NEAREST]


def near(sides: tuple[int, ...]) -> list[int]:
    if len(sides) == 1:
        return list(range(1, NEAR + 1))
    row = sides[-1]
    further = [row * sides[-2], row * sides[-2] - row] if len(sides) > 2 else [row + 2, row - 2]
    return [max(distance, 1) for distance in (1, row, row + 1, row - 1, 2, 2 * row, *further)]


def margin(sides: tuple[int, ...]) -> int:
    """The furthest that anything looks."""
    return max(*nearest(sides), *near(sides)) + 1


class Taps(NamedTuple):
    """Term j of the fit at i is values[i + to[j]], less the value of the reference neighbour.

    For the terms in `others` it is less values[(reference & moving) + anchor]: the reference neighbour in
    an earlier column, or a column's first value.
    """

    to: np.ndarray
    others: np.ndarray  # rows of j, moving and anchor


@functools.lru_cache(256)
def taps(sides: tuple[int, ...], earlier: int, span: int, terms: int) -> Taps:
    """The most telling first. Each of the `earlier` columns lies another `span` further on."""
    back = nearest(sides)
    ranked = [(rank, -distance, -1, 0) for rank, distance in enumerate(back[1:], 1)] + [(4, -1, 0, 0)]
    for number in range(1, earlier + 1):
        start = number * span
        ranked += [(number - 1, start, -1, start), (6 + 2 * number, start, 0, start)]
        around = [sign * distance for distance in back[:6] for sign in (-1, 1) if sign * distance != -1]
        ranked += [(2 * number * rank + 1, start + move, -1, start) for rank, move in enumerate(around, 1)]
    chosen = ([(0, -1, -1, 0)] * (CONSTANT + 1) + sorted(ranked))[:terms]
    others = [(j, moving, anchor) for j, (_, _, moving, anchor) in enumerate(chosen) if anchor or not moving]
    return Taps(np.array([to for _, to, _, _ in chosen]), np.array(others, np.int64).reshape(-1, 3))
