"""The ways to code a column's keys, and the encoder's choice between them.

The two models are imported only when they are needed, so that the fast level runs without numba.
"""

import math
from dataclasses import dataclass

import numpy as np

from bfnzip.codecs.flows.tensor import planes
from bfnzip.codecs.flows.tensor.design import Design
from bfnzip.codecs.flows.tensor.keys import MOST_BINADES, SHORT, WIDEST, Column, counted_bytes, log2, sample
from bfnzip.codecs.wire import Fields, sized, varints
from bfnzip.errors import ArchiveError

PLANES, LOCATION, LOCATION_OF_KEYS, SYMBOLS = range(4)
FEW_KEYS, SOME_KEYS = 4, 256
TOO_FEW = 24  # bytes or keys, for a model to save anything
LEAST_TRIAL, TRIAL_SHARE = 4096, 16


@dataclass(frozen=True)
class Methods:
    design: Design
    level: str = "default"

    def write(self, keys: np.ndarray, column: Column) -> bytes:
        if not column.top:
            return b""
        best = varints(PLANES) + planes.encode(keys, column, "fast")
        if self.level == "fast" or min(len(best), len(keys)) < TOO_FEW:
            return sized(best)
        if column.top < WIDEST:
            if column.top >= FEW_KEYS or self.level == "best":
                best = self._smaller(best, self.location_method(keys, column), keys, column)
            if self.level == "best" or self._symbols_promise(keys, column, len(best)):
                best = self._smaller(best, SYMBOLS, keys, column)
        # zstd's higher levels gain only where it finds long repeats.
        if best[0] == PLANES and len(keys) >= SHORT and 16 * len(best) < len(keys) * column.top.bit_length():
            best = min(best, varints(PLANES) + planes.encode(keys, column, self.level), key=len)
        return sized(best)

    def read(self, fields: Fields, column: Column) -> np.ndarray:
        """Keys from 0 to the column's top, whatever the archive holds."""
        if not column.top:
            return np.zeros(math.prod(column.sides), np.int64)
        coded = Fields(fields.sized())
        method = coded.number("an array's method", PLANES, SYMBOLS)
        if method == PLANES:
            return planes.decode(coded.rest(), column)
        if column.top >= WIDEST or (method == LOCATION and not _has_line(column)):
            raise ArchiveError("damaged archive: an array's range does not suit its method")
        from bfnzip.codecs.flows.tensor import location, symbols

        if method == SYMBOLS:
            return symbols.decode(coded.rest(), column)
        return location.decode(
            coded.rest(), column if method == LOCATION else column.as_integers(), self.design
        )

    def coded(self, method: int, keys: np.ndarray, column: Column, limit: int) -> bytes | None:
        """By one of the models. None if it would take `limit` bytes."""
        from bfnzip.codecs.flows.tensor import location, symbols

        if method == SYMBOLS:
            return symbols.encode(keys, column, limit)
        return location.encode(
            keys, column if method == LOCATION else column.as_integers(), self.design, limit
        )

    def _smaller(self, best: bytes, method: int, keys: np.ndarray, column: Column) -> bytes:
        coded = self.coded(method, keys, column, len(best))
        return best if coded is None else min(best, varints(method) + coded, key=len)

    def _wins_trial(self, method: int, rival: int, keys: np.ndarray, column: Column) -> bool:
        """On whole rows from the middle."""
        count, row = max(len(keys) // TRIAL_SHARE, LEAST_TRIAL), math.prod(column.sides[1:][-1:])
        start = max(len(keys) - count, 0) // 2 // row * row
        within = slice(start, start + count)
        tried = keys[within], column.stretch(within)
        to_beat = self.coded(rival, *tried, 16 * count)
        return to_beat is None or self.coded(method, *tried, len(to_beat)) is not None

    def location_method(self, keys: np.ndarray, column: Column) -> int:
        """Floats of one sign that span many powers of two may be easier to predict by their logarithms."""
        if column.mantissa is None or not _has_line(column):
            return LOCATION_OF_KEYS
        some = np.sort(sample(keys))
        is_wide = column.origin >= 0 and some[-len(some) // 8] - some[len(some) // 8] > 2 << column.mantissa
        wins = is_wide and len(keys) >= SHORT and self._wins_trial(LOCATION_OF_KEYS, LOCATION, keys, column)
        return LOCATION_OF_KEYS if wins else LOCATION

    def _symbols_promise(self, keys: np.ndarray, column: Column, to_beat: int) -> bool:
        from bfnzip.codecs.flows.tensor.symbols import raw_bits

        if column.top < FEW_KEYS:
            return True
        if len(keys) < SHORT:
            return column.top < len(keys) // 4
        raw = raw_bits(column.top)
        counts = np.bincount((keys if column.holes is None else keys[~column.holes]) >> raw)
        counted = counted_bytes(counts[counts > 0]) + raw * int(counts.sum()) // 8
        # Floats have many bits, each as slow as the next, so a hair's gain is not worth the time.
        if counted < to_beat * (1 if column.mantissa is None else 0.995):
            return True
        # There is structure, then. If it is not that neighbours are close, contexts will find more of it.
        if not raw and column.top >= SOME_KEYS and to_beat < 0.95 * counted and _is_unordered(keys):
            return True
        is_near = column.top < SOME_KEYS or (column.mantissa is None and not raw and counted < 1.1 * to_beat)
        return is_near and (
            len(keys) <= LEAST_TRIAL or self._wins_trial(SYMBOLS, LOCATION_OF_KEYS, keys, column)
        )


def _is_unordered(keys: np.ndarray) -> bool:
    """Whether unequal neighbours are about as far apart as any two keys, as the numbers of words would be."""
    some = sample(keys[1:])
    near, far = (log2(abs(gaps[gaps != 0])) for gaps in (some - sample(keys[:-1]), some - some[::-1]))
    return bool((near.sum() + 128 * len(near)) * len(far) > far.sum() * len(near))


def _has_line(column: Column) -> bool:
    return column.mantissa is not None and column.binades <= MOST_BINADES
