"""A column's values to keys and back: holes are set aside, floats made whole, and gaps closed up.

What that takes besides the keys (a mask, the holes' values, corrections, levels) is coded as further
columns of whole numbers.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bfnzip.codecs.arrays import Kind
from bfnzip.codecs.flows.tensor import floats, holes
from bfnzip.codecs.flows.tensor.floats import Bits, Fractions, Grid
from bfnzip.codecs.flows.tensor.keys import SHORT, Column, counted_bytes, log2, sample
from bfnzip.codecs.flows.tensor.methods import Methods
from bfnzip.codecs.wire import Fields, folded, unfolded, varints
from bfnzip.errors import ArchiveError

SPELLINGS = (Bits, Fractions, Grid)
STEPS, RANKS, DIFFERENCES = range(3)
CONTEXT_BITS = 40


class Spelled(NamedTuple):
    """Values as whole numbers."""

    whole: np.ndarray
    holes: np.ndarray
    spelling: Bits | Fractions | Grid | None = None  # None for integers
    corrections: np.ndarray | None = None  # of a grid


class Earlier(NamedTuple):
    """A column as later ones see it."""

    numbers: np.ndarray  # whole, of CONTEXT_BITS bits, and in proportion to its values
    holes: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, kind: Kind, mask: np.ndarray) -> "Earlier":
        numbers = floats.numbers(holes.filled(values.ravel(), mask), kind).clip(-1e100, 1e100)
        numbers -= numbers[0]
        numbers *= 2**CONTEXT_BITS / max(abs(numbers).max(), 1e-100)
        return cls(np.rint(numbers).astype(np.int64), mask)


def write(
    values: np.ndarray, kind: Kind, earlier: Sequence[Earlier], methods: Methods
) -> tuple[bytes, np.ndarray]:
    """Also gives the mask of the holes."""
    sides, values = values.shape, values.ravel()
    mask = holes.missing(values, kind)
    mask &= not mask.all()
    whole, mask, spelling, corrections = _spelled(holes.filled(values, mask), mask, kind, methods.level)
    if not isinstance(spelling, Bits | Grid) and (off := holes.off_step(whole)) is not None:
        whole = holes.filled(whole, mask := mask | off)
    has_holes = bool(mask.any())
    if spelling is None:
        coded = [varints(has_holes)]
    else:
        coded = [varints(2 * SPELLINGS.index(type(spelling)) + has_holes), spelling.to_bytes()]
    if has_holes:
        coded.append(_write_whole(mask.astype(np.int64), _mask_column(sides, earlier), methods))
        coded.append(_write_list(values.view(f"<i{values.itemsize}")[mask].astype(np.int64), methods))
    coded.append(_write_whole(whole, _main_column(sides, kind, spelling, mask, earlier), methods))
    if corrections is not None:
        coded.append(_write_list(corrections, methods))
    return b"".join(coded), mask


def _spelled(values: np.ndarray, mask: np.ndarray, kind: Kind, level: str) -> Spelled:
    """Fractions if nearly all the values are, else a grid, else fractions if most are, else bits."""
    if not kind.mantissa:
        return Spelled(values.astype(np.int64), mask)
    bits, found, misfits = Bits.of(values, kind), None, 1.0
    if _spellings(kind) == SPELLINGS:
        if fractions := Fractions.of(values, kind, bits):
            whole, fits = fractions.fitted(values, kind)
            misfits = np.count_nonzero(~fits & ~mask) / np.count_nonzero(~mask)
            if misfits < (1 / 2 if len(values) >= SHORT else 1 / 16):
                found = Spelled(holes.filled(whole, mask | ~fits), mask | ~fits, fractions)
        if misfits > 1 / 256 and level != "fast" and (on_grid := Grid.of(values, kind, bits)):
            grid, places, corrections = on_grid
            found = Spelled(places, mask, grid, corrections)
    return found or Spelled(bits.whole(values, kind), mask, bits)


def _spellings(kind: Kind) -> tuple[Any, ...]:
    """Floats of 16 bits are too coarse to hide whole numbers."""
    return SPELLINGS if kind.mantissa and kind.dtype.itemsize > 2 else SPELLINGS[:1]


def read(
    fields: Fields, sides: tuple[int, ...], kind: Kind, earlier: Sequence[Earlier], methods: Methods
) -> tuple[np.ndarray, np.ndarray]:
    """The values, and the mask of the holes."""
    form, has_holes = divmod(fields.number("an array's form", 0, 2 * len(_spellings(kind)) - 1), 2)
    spelling = SPELLINGS[form].read(fields, kind) if kind.mantissa else None
    mask = np.zeros(math.prod(sides), bool)
    if has_holes:
        mask = _read_whole(fields, _mask_column(sides, earlier), methods) != 0
        if mask.all() or not mask.any():
            raise ArchiveError("damaged archive: an array's holes do not fit it")
        set_aside = _read_list(fields, int(mask.sum()), methods)
    whole = _read_whole(fields, _main_column(sides, kind, spelling, mask, earlier), methods)
    if isinstance(spelling, Grid):
        places, ranks = np.unique(holes.filled(whole, mask), return_inverse=True)
        values = spelling.floats(places, _read_list(fields, len(places), methods), kind)[ranks]
    else:
        values = whole.astype(kind.dtype) if spelling is None else spelling.floats(whole, kind)
    if has_holes:
        values.view(f"<i{values.itemsize}")[mask] = set_aside
    return values.reshape(sides), mask


def _mask_column(sides: tuple[int, ...], earlier: Sequence[Earlier]) -> Column:
    masks = [column.holes for column in earlier if column.holes.any()]
    return Column(sides, 0, earlier=[mask.astype(np.int64) for mask in masks[:2]])


def _main_column(
    sides: tuple[int, ...], kind: Kind, spelling: Any, mask: np.ndarray, earlier: Sequence[Earlier]
) -> Column:
    mantissa = kind.mantissa - spelling.dropped if isinstance(spelling, Bits) else None
    return Column(sides, 0, mask if mask.any() else None, [column.numbers for column in earlier], mantissa)


def _write_list(whole: np.ndarray, methods: Methods) -> bytes:
    return _write_whole(whole, Column(whole.shape, 0), methods)


def _read_list(fields: Fields, count: int, methods: Methods) -> np.ndarray:
    return _read_whole(fields, Column((count,), 0), methods)


def _write_whole(whole: np.ndarray, column: Column, methods: Methods) -> bytes:
    """A row that hardly ever falls, such as of times, is coded as its differences."""
    is_row = len(column.sides) == 1 and column.mantissa is None and not column.earlier
    if is_row and methods.level != "fast" and len(whole) >= SHORT:
        steps = np.diff(whole)
        if 16 * np.count_nonzero(steps < 0) < np.count_nonzero(steps > 0):
            coded = _write_levels(steps, Column(steps.shape, 0), methods)
            return varints(DIFFERENCES, folded(int(whole[0]))) + coded
    return _write_levels(whole, column, methods)


def _read_whole(fields: Fields, column: Column, methods: Methods, most: int = DIFFERENCES) -> np.ndarray:
    """`most` is the last way of writing that is allowed here, which bounds the nesting."""
    way, count = fields.number("an array's way", STEPS, most), math.prod(column.sides)
    if way == DIFFERENCES:
        first = _read_signed(fields)
        return np.append(
            first, _read_whole(fields, Column((max(count - 1, 1),), 0), methods, RANKS)
        ).cumsum()[:count]
    top = fields.number("an array's range", 0, count if way == RANKS else 2**64 - 1)
    if way == RANKS:
        levels = _read_whole(fields, Column((top + 1,), 0), methods, STEPS)
        return levels[methods.read(fields, column.as_integers()._replace(top=top))]
    step, least = fields.number("a step", 1, 2**64 - 1), _read_signed(fields)
    keys = methods.read(fields, column._replace(top=top, origin=least))
    return (keys.view(np.uint64) * step).view(np.int64) + least


def _write_levels(whole: np.ndarray, column: Column, methods: Methods, may_rank: bool = True) -> bytes:
    """As steps up from the least, or as ranks among the levels in use."""
    least = int(whole.min())
    keys, step = (whole - least).view(np.uint64), 1
    if column.mantissa is None and (step := int(np.gcd.reduce(sample(keys)))) != 1:
        step = max(int(np.gcd.reduce(keys)), 1)
        keys = keys // step
    top = int(keys.max())

    def as_steps() -> bytes:
        stepped = column._replace(top=top, origin=least)
        return varints(STEPS, top, step, folded(least)) + methods.write(keys.view(np.int64), stepped)

    def as_ranks() -> bytes:
        ranked = column.as_integers()._replace(top=len(levels) - 1)
        table = _write_levels((levels * step).view(np.int64) + least, Column(levels.shape, 0), methods, False)
        return varints(RANKS, ranked.top) + table + methods.write(np.searchsorted(levels, keys), ranked)

    if not may_rank or methods.level == "fast" or top < 2 or len(keys) < SHORT // 2:
        return as_steps()
    levels, counts = np.unique(keys if column.holes is None else keys[~column.holes], return_counts=True)
    if _are_sparse(levels, counts):
        return as_ranks()
    coded = as_steps()
    # Where prediction gains little, a few levels with some far out are better counted by rank.
    if 2 * len(levels) < top and 64 * len(levels) < len(keys) and counted_bytes(counts) < 1.05 * len(coded):
        return min(coded, as_ranks(), key=len)
    return coded


def _read_signed(fields: Fields) -> int:
    return unfolded(fields.number("an array's number", 0, 2**64 - 1))


def _are_sparse(levels: np.ndarray, counts: np.ndarray) -> bool:
    """Whether closing the gaps saves enough, and the levels are used often enough to pay for their table."""
    gaps = np.diff(levels).astype(np.float64)
    bits = log2((np.append(gaps, gaps[-1]) + np.append(gaps[0], gaps)) / 2)
    return bool(bits @ counts > 64 * counts.sum() and bits @ np.minimum(counts, 32) > 2 * (bits + 512).sum())
