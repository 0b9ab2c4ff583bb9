"""A weighted least-squares prediction for every pixel, fitted to the pixels near it.

Each lane keeps the moments of regressors and target. They flow in from the west and the north-east and
decay, which weights pixels by their distance.
"""

from typing import NamedTuple

import numpy as np

from bfnzip.codecs.flows.image.design import ROLES, Design
from bfnzip.codecs.kernels import aligned, subroutine
from bfnzip.codecs.simd import LANES, Vector, absolute, clamp, load, shift_in, splat, sqrt, store, total

RIDGE = 0.7


class Fits(NamedTuple):
    orders: np.ndarray
    decays: np.ndarray
    taps: np.ndarray
    local: np.ndarray  # (role, vector of rows, moment of any fit, lane)
    above: np.ndarray  # (moment, lane) of the vector of rows before this one
    samples: np.ndarray  # (role, vector of rows, regressor or last the target, lane)
    matrix: np.ndarray


def new_fits(design: Design, height: int) -> Fits:
    orders = np.array([order for order, _ in design.fits], np.int64)
    moments, vectors, most = int((orders * (orders + 3) // 2).sum()), height // LANES + 1, int(orders.max())
    return Fits(
        orders,
        np.array([decay for _, decay in design.fits], np.float32),
        design.regressor_taps(),
        aligned(len(ROLES), vectors, moments, LANES),
        aligned(moments, LANES),
        aligned(len(ROLES), vectors, most + 1, LANES),
        aligned(len(orders), most + 5, most | 1, LANES),
    )


@subroutine
def take_in(fits: Fits, role: int, vector: int, topmost: bool) -> None:
    """Adds the last wavefront's weighted samples to the moments, and lays out each fit's equations."""
    local, samples = fits.local[role, vector], fits.samples[role, vector]
    moment, from_above = 0, splat(not topmost)
    for fit in range(len(fits.orders)):
        order, decay, matrix = fits.orders[fit], splat(fits.decays[fit]) * 0.5, fits.matrix[fit]
        for i in range(order + 1):
            factor = load(samples, (i if i < order else len(samples) - 1, 0))
            for j in range(min(i + 1, order)):
                product = factor * load(samples, (j, 0)) + 1e-7  # never decays to a denormal
                own = load(local, (moment, 0)) + product
                mixed = (own + shift_in(load(fits.above, (moment, 0)) * from_above, own)) * decay
                store(fits.above, (moment, 0), own)
                store(local, (moment, 0), mixed)
                store(matrix, (i, j, 0), mixed)
                moment += 1


@subroutine
def solve(fits: Fits, fit: int, regressors: np.ndarray) -> tuple[Vector, Vector, Vector, Vector]:
    """The predictions from all, two thirds and a third of the regressors, and the leverage.

    A Cholesky factorisation with the target's moments and the regressors as two more rows gives them all.
    """
    order, matrix = fits.orders[fit], fits.matrix[fit]
    prediction = third = two_thirds = leverage = scale = relief = splat(0)
    for j in range(order):
        relief += absolute(load(regressors, (j, 0)))
    if total(relief) == 0:  # flat ground, as in most of a screenshot
        return prediction, two_thirds, third, leverage
    for j in range(order):
        store(matrix, (order + 1, j, 0), load(regressors, (j, 0)))
        store(matrix, (j, j, 0), load(matrix, (j, j, 0)) * 1.0001 + RIDGE)
    for j in range(order):
        for i in range(j, order + 2, 4):
            a, b = load(matrix, (i, j, 0)), load(matrix, (i + 1, j, 0))
            c, d = load(matrix, (i + 2, j, 0)), load(matrix, (i + 3, j, 0))
            for k in range(j):
                pivot = load(matrix, (j, k, 0))
                a -= load(matrix, (i, k, 0)) * pivot
                b -= load(matrix, (i + 1, k, 0)) * pivot
                c -= load(matrix, (i + 2, k, 0)) * pivot
                d -= load(matrix, (i + 3, k, 0)) * pivot
            if i == j:
                scale = 1 / sqrt(clamp(a, RIDGE, 1e30))
            store(matrix, (i, j, 0), a * scale)
            store(matrix, (i + 1, j, 0), b * scale)
            store(matrix, (i + 2, j, 0), c * scale)
            store(matrix, (i + 3, j, 0), d * scale)
        whitened = load(matrix, (order + 1, j, 0))
        prediction += load(matrix, (order, j, 0)) * whitened
        leverage += whitened * whitened
        if j < order // 3:
            third = prediction
        if j < 2 * order // 3:
            two_thirds = prediction
    return prediction, two_thirds, third, leverage
