"""A perceptron that reweights the base distribution's slots. Its last layer goes on learning while it codes.

Two tables of logits, learned from nothing, are added to its outputs: one row for the pattern of equal
neighbours, and one for the predicted key, which finds the values that a column favours.
"""

from typing import NamedTuple

import numpy as np

from bfnzip.codecs.flows.tensor.design import FEATURES, MOST_ACTIVE, MOST_LOGIT, SLOTS, Design
from bfnzip.codecs.kernels import aligned, exp, f32, inline
from bfnzip.codecs.simd import LANES, Vector, clamp, load, splat, spread, sqrt, store, total

PATTERNS = 256
MOST_KEY_ROWS = 4096
ROW_RATE, LEAST_ROW_RATE = 0.25, 0.001
SETTLING = 32_768  # after so many numbers, the layer learns from only one in four, to save time
GOLDEN = 0x9E3779B9  # 2^32 over the golden ratio, which picks them so that no period in the data is missed


class Network(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    hidden: np.ndarray
    rows: np.ndarray  # (PATTERNS and then a power of two for keys, slot)
    visits: np.ndarray
    learning_rate: float


def new_network(design: Design, count: int) -> Network:
    rows = PATTERNS + min(1 << (count // 8).bit_length(), MOST_KEY_ROWS)
    first, second = aligned(*design.first.shape), aligned(*design.second.shape)
    first[:], second[:] = design.first, design.second
    return Network(
        first, second, aligned(len(second)), aligned(rows, SLOTS), aligned(rows), design.learning_rate
    )


@inline
def _product(inputs: np.ndarray, count: int, matrix: np.ndarray, start: int) -> tuple[Vector, Vector]:
    """Two vectors of outputs. Even and odd inputs are summed apart, so that neither waits for the other."""
    a = b = c = d = splat(0)
    for k in range(0, count, 2):
        even, odd = spread(inputs, (k,)), spread(inputs, (k + 1,))
        a, b = a + even * load(matrix, (k, start)), b + even * load(matrix, (k, start + LANES))
        c, d = c + odd * load(matrix, (k + 1, start)), d + odd * load(matrix, (k + 1, start + LANES))
    return a + c, b + d


@inline
def reweight(network: Network, features: np.ndarray, rows: tuple[int, int], mass: np.ndarray) -> None:
    hidden = network.hidden
    for start in range(0, len(hidden), 2 * LANES):
        left, right = _product(features, FEATURES, network.first, start)
        store(hidden, (start,), clamp(left, 0, MOST_ACTIVE))
        store(hidden, (start + LANES,), clamp(right, 0, MOST_ACTIVE))
    hidden[0] = 1
    outputs = _product(hidden, len(hidden), network.second, 0)
    for half in range(2):
        at = half * LANES
        logits = outputs[half] + load(network.rows, (rows[0], at)) + load(network.rows, (rows[1], at))
        store(mass, (at,), load(mass, (at,)) * exp(clamp(logits, -MOST_LOGIT, MOST_LOGIT)))


@inline
def learn(network: Network, rows: tuple[int, int], mass: np.ndarray, truth: np.ndarray, seen: int) -> None:
    """A step up the likelihood, sum(mass * truth) / sum(mass)."""
    left, right = load(mass, (0,)), load(mass, (LANES,))
    true_left, true_right = left * load(truth, (0,)), right * load(truth, (LANES,))
    whole, true = f32(1) / total(left + right), f32(1) / (total(true_left + true_right) + f32(1e-30))
    left, right = true_left * true - left * whole, true_right * true - right * whole
    if seen < SETTLING or seen * GOLDEN >> 30 & 3 == 0:
        hidden, second, power = network.hidden, network.second, splat(0)
        for start in range(0, len(hidden), LANES):
            power += load(hidden, (start,)) * load(hidden, (start,))
        rate = f32(network.learning_rate) / (total(power) * sqrt(1 + seen / SETTLING))
        left_step, right_step = left * rate, right * rate
        for k in range(len(hidden)):
            unit = spread(hidden, (k,))
            store(second, (k, 0), load(second, (k, 0)) + unit * left_step)
            store(second, (k, LANES), load(second, (k, LANES)) + unit * right_step)
    for row in rows:
        network.visits[row] += 1
        rate = f32(LEAST_ROW_RATE) + f32(ROW_RATE) / sqrt(network.visits[row] + f32(8))
        store(network.rows, (row, 0), load(network.rows, (row, 0)) + left * rate)
        store(network.rows, (row, LANES), load(network.rows, (row, LANES)) + right * rate)
