"""What both walks look back on: hash tables of where a context last occurred, earlier columns, and holes."""

from typing import Any

import numpy as np

from bfnzip.codecs.flows.tensor.keys import Column
from bfnzip.codecs.kernels import hashed, inline

MOST_BITS = 18
PLACE = 2**32 - 1
u64: Any = np.uint64  # as an index, it spares the test for a negative one


def new_table(count: int) -> np.ndarray:
    return np.zeros(1 << min(count.bit_length(), MOST_BITS), np.int64)


@inline
def exchange(table: np.ndarray, context: int, place: int) -> int:
    """Records `place` for a context, and gives the one before, or 0 if there is none."""
    slot, check = u64(context & len(table) - 1), context & ~PLACE
    entry, table[slot] = table[slot], check | place
    return (entry & PLACE) * (entry & ~PLACE == check)


def contexts_of(column: Column, margin: int) -> np.ndarray:
    """After a margin, a hash of the two columns before for each key. Empty if there are none."""
    contexts = np.zeros(margin + len(column.earlier[0]) if column.earlier else 0, np.int64)
    for numbers in column.earlier[:2]:
        contexts[margin:] = hashed(contexts[margin:], numbers)
    return contexts


def holes_of(column: Column, margin: int) -> np.ndarray:
    """After a margin. Empty if there are none."""
    return (
        np.zeros(0, bool) if column.holes is None else np.concatenate([np.zeros(margin, bool), column.holes])
    )
