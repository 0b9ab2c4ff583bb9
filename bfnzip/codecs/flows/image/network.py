"""A perceptron for each role, which goes on learning by RMSprop while it codes.

Every sum runs in a fixed order, so the weights stay bit-identical between encoder and decoder.
"""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from llvmlite import binding
from numba.core import config

from bfnzip.codecs.flows.image.design import GRAY, GREEN, OUTPUTS, ROLES, Design
from bfnzip.codecs.kernels import aligned, f32, subroutine
from bfnzip.codecs.simd import (
    LANES,
    absolute,
    as_matrix,
    clamp,
    if_less,
    load,
    splat,
    spread,
    sqrt,
    store,
    total,
)

BATCH = 128  # samples gathered before a step
MEMORY = 0.998  # of squared gradients. There is no momentum, since the latest gradient is worth most.
SETTLING = 60_000  # samples after which the learning rate has fallen by a factor of sqrt(2)
QUIET = 1e-6  # smaller squared gradients make smaller steps, or weights would drift over flat regions
DULL, DULL_PERIOD = 0.25, 7  # a vector of lanes with less gradient than this counts once in so many
WEIGHTS, GRADIENTS, SQUARES = range(3)
PENDING, SEEN, STEPS = range(3)
# Only AVX-512 has the registers for two vectors of outputs at a time. The sums are the same either way.
WIDE = "+avx512f" in (
    binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
)


class Network(NamedTuple):
    widths: np.ndarray
    learning_rate: float
    period: int
    parameters: np.ndarray  # (role, WEIGHTS and so on, every layer's (input, output) matrix in a row)
    transposed: np.ndarray  # (role, the same weights as (output, input)), for the way back
    counts: np.ndarray  # (role, PENDING and so on)


class Activity(NamedTuple):
    units: np.ndarray  # (lane, every layer's outputs in a row)
    slopes: np.ndarray  # the loss's gradient by the same
    outputs: np.ndarray  # (output, lane), and then the gradient by them


def initial_weights(design: Design, weights: Mapping[str, np.ndarray]) -> np.ndarray:
    """A model file's weights as (role, layers in a row)."""
    layers = [weights[f"layers.{number}"].astype(np.float32) for number in range(len(design.widths) - 1)]
    if [layer.shape for layer in layers] != [
        (design.roles, *pair) for pair in itertools.pairwise(design.widths)
    ]:
        raise ValueError("a layer has the wrong shape")
    flat = np.concatenate([layer.reshape(design.roles, -1) for layer in layers], 1)
    if not np.isfinite(flat).all():
        raise ValueError("a weight is not finite")
    return flat[[*range(GRAY), GRAY if design.roles > GRAY else GREEN]]


def new_network(design: Design, weights: np.ndarray) -> Network:
    parameters = aligned(len(ROLES), 3, weights.shape[1])
    parameters[:, WEIGHTS] = weights
    counts = np.zeros((len(ROLES), 3), np.int64)
    rate, transposed = float(design.learning_rate), aligned(*weights.shape)
    return Network(np.array(design.widths), rate, design.learning_period, parameters, transposed, counts)


def new_activity(design: Design, span: int) -> Activity:
    units = sum(design.widths[1:]) | LANES
    return Activity(aligned(span, units), aligned(span, units), aligned(OUTPUTS, span))


SET, RECTIFY, ADD = range(3)


@subroutine
def _product(a: np.ndarray, b: np.ndarray, c: np.ndarray, mode: int) -> None:
    """c = a b, or its positive part, or c += a b. Rows come in fours, and b's and c's in whole vectors."""
    rows, depth, columns = len(c), len(b), c.shape[1]
    least, start = splat(0 if mode == RECTIFY else -1e9), 0
    while start < columns:
        pair = WIDE and columns - start >= 2 * LANES
        for i in range(0, rows, 4):
            p = q = r = s = t = u = v = w = splat(0)
            if pair:
                for k in range(depth):
                    left, right = load(b, (k, start)), load(b, (k, start + LANES))
                    e, f, g, h = (
                        spread(a, (i, k)),
                        spread(a, (i + 1, k)),
                        spread(a, (i + 2, k)),
                        spread(a, (i + 3, k)),
                    )
                    p, q, r, s = p + e * left, q + f * left, r + g * left, s + h * left
                    t, u, v, w = t + e * right, u + f * right, v + g * right, w + h * right
            else:
                for k in range(depth):
                    left = load(b, (k, start))
                    p, q = p + spread(a, (i, k)) * left, q + spread(a, (i + 1, k)) * left
                    r, s = r + spread(a, (i + 2, k)) * left, s + spread(a, (i + 3, k)) * left
            sums = (p, q, r, s, t, u, v, w)
            for n in range(8 if pair else 4):
                at = (i + (n & 3), start + (n >> 2) * LANES)
                store(c, at, clamp(sums[n] + load(c, at) if mode == ADD else sums[n], least, 1e9))
        start += 2 * LANES if pair else LANES


@subroutine
def forward(network: Network, activity: Activity, role: int, features: np.ndarray, span: int) -> None:
    widths, weights = network.widths, network.parameters[role, WEIGHTS]
    inputs, start, unit = features[:, :span].T, 0, 0
    for layer in range(1, len(widths)):
        outputs = activity.units[:span, unit : unit + widths[layer]]
        matrix = as_matrix(weights[start:], widths[layer - 1], widths[layer])
        _product(inputs, matrix, outputs, RECTIFY if layer + 1 < len(widths) else SET)
        inputs, start, unit = outputs, start + matrix.size, unit + widths[layer]
    for lane in range(span):
        for output in range(OUTPUTS):
            activity.outputs[output, lane] = inputs[lane, output]


@subroutine
def is_learning(network: Network, time: int, busy: bool) -> bool:
    return network.learning_rate > 0 and (not busy or time % network.period == 0)


@subroutine
def thin_out(activity: Activity, features: np.ndarray, span: int, time: int) -> int:
    """Drops most vectors of lanes whose gradients are all tiny, as on flat ground. Gives the new span.

    The few that stay count for them all, so the gradient keeps its mean.
    """
    outputs, kept = activity.outputs, 0
    for lane in range(0, span, LANES):
        size = splat(0)
        for output in range(OUTPUTS):
            size += absolute(load(outputs, (output, lane)))
        is_dull = total(size) < DULL
        if is_dull and (time + lane // LANES) % DULL_PERIOD:
            continue
        for output in range(OUTPUTS):
            store(outputs, (output, kept), load(outputs, (output, lane)) * (DULL_PERIOD if is_dull else 1))
        if kept < lane:
            for feature in range(len(features)):
                store(features, (feature, kept), load(features, (feature, lane)))
            for row in range(LANES):
                for unit in range(0, activity.units.shape[1], LANES):
                    store(activity.units, (kept + row, unit), load(activity.units, (lane + row, unit)))
        kept += LANES
    return kept


@subroutine
def learn(
    network: Network, activity: Activity, role: int, features: np.ndarray, span: int, count: int
) -> None:
    """Adds the gradient that `activity.outputs` now holds, and takes a step if a batch is complete."""
    widths, parameters, counts = network.widths, network.parameters[role], network.counts[role]
    start, unit = parameters.shape[1], -OUTPUTS
    for layer in range(1, len(widths)):
        unit += widths[layer]
    slopes = activity.slopes[:span, unit : unit + OUTPUTS]
    for lane in range(span):
        for output in range(OUTPUTS):
            slopes[lane, output] = activity.outputs[output, lane]
    for layer in range(len(widths) - 1, 0, -1):
        before, after = widths[layer - 1], widths[layer]
        start, unit = start - before * after, unit - before
        gradients = as_matrix(parameters[GRADIENTS][start:], before, after)
        if layer == 1:
            _product(features[:, :span], slopes, gradients, ADD)
            break
        inputs, earlier = (
            activity.units[:span, unit : unit + before],
            activity.slopes[:span, unit : unit + before],
        )
        _product(inputs.T, slopes, gradients, ADD)
        transposed = as_matrix(network.transposed[role][start:], after, before)
        if counts[PENDING] == 0:
            for i in range(before):
                for j in range(after):
                    transposed[j, i] = parameters[WEIGHTS, start + i * after + j]
        _product(slopes, transposed, earlier, SET)
        for lane in range(span):
            for i in range(0, before, LANES):
                store(earlier, (lane, i), if_less(0, load(inputs, (lane, i)), load(earlier, (lane, i)), 0))
        slopes = earlier
    counts[PENDING] += count
    if counts[PENDING] >= BATCH:
        # Larger batches have less noise, and can take larger steps.
        rate = network.learning_rate * np.sqrt(counts[PENDING] / 256 / (1 + counts[SEEN] / SETTLING))
        descend(parameters, counts, rate)


@subroutine
def descend(parameters: np.ndarray, counts: np.ndarray, rate: float) -> None:
    counts[STEPS] += 1
    mean, forget = f32(1 / counts[PENDING]), f32(max(1 - MEMORY, 1 / counts[STEPS]))
    step = f32(rate * min(counts[STEPS] / 10, 1))
    for i in range(0, parameters.shape[1], LANES):
        gradient = load(parameters, (GRADIENTS, i)) * mean
        second = load(parameters, (SQUARES, i)) * (1 - forget) + (gradient * gradient + QUIET) * forget
        store(parameters, (WEIGHTS, i), load(parameters, (WEIGHTS, i)) - gradient * step / sqrt(second))
        store(parameters, (GRADIENTS, i), 0)
        store(parameters, (SQUARES, i), second)
    counts[SEEN] += counts[PENDING]
    counts[PENDING] = 0
