"""The flow's location: two weighted least-squares fits to all that has been coded, and a blend of them.

One fit has a long memory and many terms, the other a short memory and few. They are in float64, since smooth
data makes their equations ill-conditioned.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from bfnzip.codecs.flows.tensor.neighbours import TARGET
from bfnzip.codecs.instructions import I32, I64, instruction, pick, read, types
from bfnzip.codecs.kernels import inline, subroutine

TERMS, QUICK_TERMS = 32, 16
BLOCK = 8  # terms come in whole vectors of this many
BATCH = 16  # numbers that are taken in together
STEADY, QUICK = range(2)
DECAY = (0.998, 0.88)  # for each batch
STEADY_PERIOD = 16  # batches between solutions, once it has settled
BLEND_DECAY = 0.985

FIT = np.dtype(
    [
        ("rows", "f8", (BATCH, TERMS)),
        ("sums", "f8", (2, TERMS, TERMS)),  # of the products of terms; only the lower triangle is kept up
        ("weights", "f8", (2, TERMS)),
        ("seen", "i8"),
        ("agreement", "f8"),  # between the steady fit's error and how the quick fit differs from it
        ("difference", "f8"),
        ("idle", "i8"),  # a mask of the batches after which the quick fit is not solved
        ("padding", "f8", 4),
    ]
)
Fit = Any
_BLOCK = ir.VectorType(ir.DoubleType(), BLOCK)


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_BLOCK(None), number, I32(0))
    return pick(builder, first, first, [0] * BLOCK)


def _write(builder: Any, array: Any, index: Any, block: Any) -> None:
    builder.store(block, builder.bitcast(builder.gep(array, [index]), _BLOCK.as_pointer()), align=1)


@instruction(types.float64)
def _dot(builder: Any, a: Any, a_start: Any, b: Any, b_start: Any) -> Any:
    """Of TERMS numbers, summed by halves."""
    kind, size = ir.VectorType(ir.DoubleType(), TERMS), TERMS
    sums = builder.fmul(read(builder, a, a_start, kind), read(builder, b, b_start, kind))
    while size := size // 2:
        sums = builder.fadd(*(pick(builder, sums, sums, range(at, at + size)) for at in (0, size)))
    return builder.extract_element(sums, I32(0))


@instruction(types.void)
def _add_scaled(builder: Any, matrix: Any, target: Any, source: Any, factor: Any) -> None:
    """Adds a multiple of one block of a matrix to another."""
    scaled = builder.fmul(read(builder, matrix, source, _BLOCK), _spread(builder, factor))
    _write(builder, matrix, target, builder.fadd(read(builder, matrix, target, _BLOCK), scaled))


@instruction(types.void)
def _add_products(builder: Any, sums: Any, rows: Any, first: Any, start: Any) -> None:
    """Decays both fits' sums, and adds the batch, for four terms from `first` times the block at `start`."""
    # The constant keeps a decaying sum from becoming denormal.
    totals = [_BLOCK([1e-60] * BLOCK)] * 4
    for row in range(0, BATCH * TERMS, TERMS):
        block = read(builder, rows, builder.add(start, I64(row)), _BLOCK)
        for i in range(4):
            term = read(builder, rows, builder.add(first, I64(row + i)), ir.DoubleType())
            totals[i] = builder.fadd(totals[i], builder.fmul(_spread(builder, term), block))
    corner = builder.add(builder.mul(first, I64(TERMS)), start)
    for fit, decay in enumerate(DECAY):
        for i, total in enumerate(totals):
            place = builder.add(corner, I64((fit * TERMS + i) * TERMS))
            kept = builder.fmul(read(builder, sums, place, _BLOCK), _BLOCK([decay] * BLOCK))
            _write(builder, sums, place, builder.fadd(kept, total))


@inline
def predict(fit: Fit, terms: np.ndarray) -> tuple[float, float, float]:
    """The steady fit's prediction, how far the quick one is from it, and the blend. The target must be 0."""
    steady = _dot(fit.weights, STEADY * TERMS, terms, 0)
    apart = _dot(fit.weights, QUICK * TERMS, terms, 0) - steady
    return steady, apart, steady + apart * min(max((fit.agreement + 0.1) / (fit.difference + 0.2), 0), 1)


@subroutine
def _solve(fit: Fit, which: int, count: int, work: np.ndarray) -> None:
    """Eliminates the terms from the last down, which leaves the target's column as the right-hand side."""
    ridge = 1 + 1e-13 + count / (fit.seen * fit.seen * (1 + fit.seen / 256))
    for i in range(count):
        for j in range(TERMS):
            work[i, j] = fit.sums[which, i, j]
        work[i, i] = work[i, i] * ridge + 1e-20
    for k in range(count - 1, TARGET, -1):
        # A term that the others already explain is left out.
        inverse = 1 / work[k, k] if work[k, k] > 1e-14 * fit.sums[which, k, k] else 0
        work[TARGET, k] = inverse
        for i in range(TARGET + 1, k):
            factor = -work[k, i] * inverse
            for start in range(0, i + 1, BLOCK):
                _add_scaled(work, i * TERMS + start, k * TERMS + start, factor)
    for k in range(TERMS):
        fit.weights[which, k] = -1 if k == TARGET else 0
    for k in range(TARGET + 1, count):
        weight = -_dot(work, k * TERMS, fit.weights, which * TERMS) * work[TARGET, k]
        fit.weights[which, k] = weight if 1e-40 < abs(weight) < 1e40 else 0


@subroutine
def learn(
    fit: Fit, terms: np.ndarray, count: int, steady: float, apart: float, weight: float, work: np.ndarray
) -> None:
    """Takes in `count` terms, now with their target. `weight` is the inverse of the likely error."""
    apart *= weight
    fit.agreement = fit.agreement * BLEND_DECAY + (terms[TARGET] - steady) * weight * apart + 1e-30
    fit.difference = fit.difference * BLEND_DECAY + apart * apart + 1e-30
    row = fit.seen & BATCH - 1
    for j in range(TERMS):
        fit.rows[row, j] = terms[j] * weight
    fit.seen += 1
    if row == BATCH - 1:
        for first in range(0, count, 4):
            for start in range(0, first + 1, BLOCK):
                _add_products(fit.sums, fit.rows, first, start)
        batches = fit.seen // BATCH
        for which in range(2):
            if batches < STEADY_PERIOD or not batches & (fit.idle if which == QUICK else STEADY_PERIOD - 1):
                _solve(fit, which, min(count, QUICK_TERMS) if which == QUICK else count, work)
