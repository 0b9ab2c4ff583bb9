"""Products of 8-bit matrices and 16-bit rows. The sums are whole numbers, so they are exact everywhere.

A matrix is stored as (tiles, pairs, 32): a tile is 16 outputs, each with two neighbouring inputs side by
side. That is the shape of the multiply-and-add instructions of x86 and Arm.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from bfnzip.codecs.instructions import I32, instruction, pick, prefetch, read, types
from bfnzip.codecs.kernels import f32, inline, lean_kernel, subroutine
from bfnzip.codecs.simd import LANES, VECTOR, absolute, clamp, floor, if_less, load, splat, store, total

TILE = 2 * LANES
TINY = 1e-12  # keeps scales and their products clear of denormals
ROW_LIMIT = 32_000
ROW_TOTAL = 16_000_000  # of a row's magnitudes; 127 times this, with rounding, is under 2^31
AHEAD = 2048  # bytes of a matrix that are fetched early
_SUMS, _PRODUCTS = ir.VectorType(I32, LANES), ir.VectorType(I32, TILE)


@instruction(VECTOR)
def _add_products(builder: Any, sums: Any, tiles: Any, tile_at: Any, rows: Any, row_at: Any) -> Any:
    """`sums` carries int32 in the bits of a vector."""
    weights = builder.sext(read(builder, tiles, tile_at, ir.VectorType(ir.IntType(8), TILE)), _PRODUCTS)
    pair = builder.insert_element(_SUMS(None), read(builder, rows, row_at, I32), I32(0))
    pairs = builder.bitcast(pick(builder, pair, pair, [0] * LANES), ir.VectorType(ir.IntType(16), TILE))
    products = builder.mul(weights, builder.sext(pairs, _PRODUCTS))
    halves = (pick(builder, products, products, range(first, TILE, 2)) for first in (0, 1))
    return builder.bitcast(builder.add(builder.bitcast(sums, _SUMS), builder.add(*halves)), sums.type)


@instruction(VECTOR)
def _as_floats(builder: Any, sums: Any) -> Any:
    return builder.sitofp(builder.bitcast(sums, _SUMS), sums.type)


@inline
def _tile_sums(count: int, tiles: np.ndarray, tile: int, pairs: int, rows: np.ndarray, first: int) -> Any:
    """For `count` rows, 1 to 4, from `first` on."""
    a = b = c = d = splat(0)
    width = rows.shape[1]
    for pair in range(pairs):
        tile_at, row_at = (tile * tiles.shape[1] + pair) * TILE, first * width + 2 * pair
        prefetch(tiles, tile_at + AHEAD)
        a = _add_products(a, tiles, tile_at, rows, row_at)
        if count > 1:
            b = _add_products(b, tiles, tile_at, rows, row_at + width)
        if count > 2:
            c = _add_products(c, tiles, tile_at, rows, row_at + 2 * width)
        if count > 3:
            d = _add_products(d, tiles, tile_at, rows, row_at + 3 * width)
    return a, b, c, d


@inline
def largest(x: np.ndarray) -> Any:
    """Of some numbers, a multiple of 16."""
    tops = load(x, (0,))
    for i in range(LANES, len(x), LANES):
        tops = if_less(tops, load(x, (i,)), load(x, (i,)), tops)
    return _largest_lane(tops)


@instruction(types.float32)
def _largest_lane(builder: Any, x: Any) -> Any:
    for half in (8, 4, 2, 1):
        other = pick(builder, x, x, (lane ^ half for lane in range(LANES)))
        x = builder.select(builder.fcmp_ordered("<", x, other), other, x)
    return builder.extract_element(x, I32(0))


@instruction(types.void)
def _store_shorts(builder: Any, array: Any, index: Any, x: Any) -> None:
    kind = ir.VectorType(ir.IntType(16), LANES)
    place = builder.bitcast(builder.gep(array, [index]), kind.as_pointer())
    builder.store(builder.trunc(builder.fptosi(x, _SUMS), kind), place, align=2)


@subroutine
def round_row(x: np.ndarray, row: int, size: int, limit: int, rounded: np.ndarray) -> Any:
    """Rounds the first `size` numbers of a row to at most `limit`, and gives their unit."""
    tops = sums = splat(0)
    for i in range(0, size, LANES):
        magnitudes = absolute(load(x, (row, i)))
        tops, sums = if_less(tops, magnitudes, magnitudes, tops), sums + magnitudes
    unit = max(_largest_lane(tops) / f32(limit), total(sums) / f32(ROW_TOTAL), f32(TINY))
    inverse = f32(1) / unit
    for i in range(0, size, LANES):
        whole = floor(clamp(load(x, (row, i)) * inverse, -limit, limit) + 0.5)
        _store_shorts(rounded, row * rounded.shape[1] + i, whole)
    return unit


@subroutine
def multiply(
    x: np.ndarray, inputs: int, matrix: Any, outputs: int, out: np.ndarray, rounded: np.ndarray
) -> None:
    """Fills `out` with each row of `x` times `matrix`, which is tiles and the unit of each output.

    Only the first `inputs` and `outputs`, both multiples of 16, take part. `rounded` is scratch.
    """
    tiles, units = matrix
    for row in range(len(x)):
        # The row's unit waits in the place of its last sums, which are written last.
        out[row, outputs - 1] = round_row(x, row, inputs, ROW_LIMIT, rounded)
    for tile in range(outputs // LANES):
        for first in range(0, len(x), 4):
            count = min(len(x) - first, 4)
            if count == 4:  # constants, so that each case gets a loop without tests
                sums = _tile_sums(4, tiles, tile, inputs // 2, rounded, first)
            elif count == 3:
                sums = _tile_sums(3, tiles, tile, inputs // 2, rounded, first)
            elif count == 2:
                sums = _tile_sums(2, tiles, tile, inputs // 2, rounded, first)
            else:
                sums = _tile_sums(1, tiles, tile, inputs // 2, rounded, first)
            for k in range(count):
                unit = load(units, (tile * LANES,)) * out[first + k, outputs - 1]
                store(out, (first + k, tile * LANES), _as_floats(sums[k]) * unit)


@subroutine
def set_output(matrix: Any, output: int, x: np.ndarray, row: int, rounded: np.ndarray) -> None:
    """Makes a row of `x` the weights of one output."""
    tiles, units = matrix
    units[output] = round_row(x, row, 2 * tiles.shape[1], 127, rounded)
    tile, place = tiles[output // LANES], 2 * (output % LANES)
    for pair in range(len(tile)):
        tile[pair, place], tile[pair, place + 1] = rounded[row, 2 * pair], rounded[row, 2 * pair + 1]


@lean_kernel
def pack(weights: np.ndarray, matrix: Any, rounded: np.ndarray) -> None:
    """Fills `matrix` from float32 (outputs, inputs). `rounded` is scratch for one row."""
    for output in range(len(weights)):
        set_output(matrix, output, weights[output : output + 1], 0, rounded)
