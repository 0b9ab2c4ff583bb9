"""Bit histories: one byte that sums up the bits seen at a node in a context."""

import numpy as np

History = tuple[int, int, tuple[int, ...]]  # zeros, ones, and the latest bits
MOST = (40, 22, 12, 8, 6, 6)  # the limit on the larger count, by the smaller one


def _after(history: History, bit: int) -> History:
    same, other = history[:2][bit] + 1, history[:2][1 - bit]
    if other > 4:  # a surprise ages the evidence against it
        other = 4 + (other - 4) * 2 // 3
    if min(same, other) >= len(MOST):
        same, other = len(MOST), len(MOST) - 1
    elif other > same:
        other = min(other, MOST[same])
    elif same > MOST[other]:
        same, other = (same * (other - 1) // other + 1, other - 1) if other > 1 else (same - 1, other)
    kept = 3 if same + other <= 4 else 1
    return (other if bit else same, same if bit else other, (*history[2], bit)[-kept:])


def _reachable() -> list[History]:
    found: set[History] = set()
    fresh: set[History] = {(0, 0, ())}
    while fresh:
        found |= fresh
        fresh = {_after(history, bit) for history in fresh for bit in (0, 1)} - found
    return sorted(found, key=lambda history: (history[0] + history[1], history))


HISTORIES = _reachable()  # by rising count, so that a lower number is less worth keeping
_NUMBERS = {history: number for number, history in enumerate(HISTORIES)}
NEXT = np.zeros((2, 256), np.uint8)
NEXT[:, : len(HISTORIES)] = [[_NUMBERS[_after(history, bit)] for history in HISTORIES] for bit in (0, 1)]
