"""Turns the evidence into a distribution over nibbles, and learns from the outcome.

A vector holds the 15 nodes of the nibble's tree, so all are judged at once. Each state stands for a
logit and a confidence. A unit is a vote, from the logits, times a gate, from the confidences. The output
weighs logits and units, with weights that are the sum of a common set and one set for each selector.
training/mix_recipe.py has the same network in torch.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bfnzip.codecs.coder import lift_last
from bfnzip.codecs.instructions import leaf_products, look_up_pairs
from bfnzip.codecs.kernels import exp, f32, inline, lean_kernel, subroutine, within
from bfnzip.codecs.mixing import evidence
from bfnzip.codecs.mixing.facts import Fact
from bfnzip.codecs.mixing.state import NODES, Walk
from bfnzip.codecs.simd import Vector, clamp, if_less, load, splat, spread, sqrt, store

VOTE_LIMIT = 2
LOGIT_LIMIT = 13
SETTLED_NIBBLES = 200_000
WEIGHT_LIMIT, MEANING_LIMIT = 2, 12  # each feeds the other's steps, so without limits they can run away
# For each nibble and node: whether its path passes the node, and whether it leaves it by a 1.
_EDGES = (NODES + np.arange(NODES)[:, None, None]) >> np.arange(4)[:, None]
ON_PATH = (np.arange(NODES) == _EDGES >> 1).any(1).astype(f32)
ONE_ON_PATH = (2 * np.arange(NODES) + 1 == _EDGES).any(1).astype(f32)


@inline
def _four_sums(vectors: np.ndarray, count: int, weights: np.ndarray, first: int) -> tuple[Vector, ...]:
    a = b = c = d = splat(0)
    for i in range(count):
        vector = load(vectors, (i, 0))
        a += vector * spread(weights, (i, first))
        b += vector * spread(weights, (i, first + 1))
        c += vector * spread(weights, (i, first + 2))
        d += vector * spread(weights, (i, first + 3))
    return a, b, c, d


@inline
def _predict(shared: Any, lane: Any, selected: np.ndarray) -> Vector:
    inputs, signals, output = shared.inputs, lane.signals, shared.output
    count, byte, logit = inputs + shared.units, lane.reader.facts[Fact.LAST1], splat(0)
    for i in range(inputs):
        signal, confidence = look_up_pairs(shared.meanings[i], lane.states[i])
        store(signals, (i, 0), signal)
        store(shared.confidences, (i, 0), confidence)
        logit += signal * output[i]
    for first in range(0, shared.units, 4):
        votes = _four_sums(signals, inputs, shared.votes, first)
        gates = _four_sums(shared.confidences, inputs, shared.gates, first)
        for k in range(4):
            j = first + k
            gate = gates[k] + load(shared.node_bias, (lane.half, j, 0)) + spread(shared.byte_bias, (byte, j))
            signal = clamp(votes[k], -VOTE_LIMIT, VOTE_LIMIT) * if_less(0, gate, gate, 0)
            store(signals, (inputs + j, 0), signal)
            logit += signal * spread(output, (inputs + j,))
    store(signals, (count, 0), 1)
    for c in range(shared.hashed, shared.hashed + shared.selectors):
        row, total = lane.places[c], splat(0)
        for i in range(count + 1):
            total += load(signals, (i, 0)) * load(selected, (row, i, 0))
        logit += total
    odds = exp(0 - clamp(logit, -LOGIT_LIMIT, LOGIT_LIMIT))
    ones = 1 / (1 + odds)
    store(lane.ones, (0,), ones)
    return leaf_products(odds * ones, ones)


@inline
def _learn(shared: Any, lane: Any, selected: np.ndarray, nibble: int) -> None:
    """A step down the gradient of the log loss, at the nodes that were not well predicted."""
    inputs, signals = shared.inputs, lane.signals
    count, surprised = inputs + shared.units, False
    # The meanings' gradient leaves out the units, so it is biased. A falling rate bounds the drift.
    meaning_rate = shared.meaning_rate / (f32(1) + f32(shared.taken) * f32(1 / SETTLED_NIBBLES))
    shared.taken += 1
    for depth in range(4):
        node, bit = evidence.edge(nibble, depth)
        error = f32(bit) - lane.ones[node]
        if abs(error) > shared.threshold_rate:
            surprised = True
            step = error * shared.output_rate
            for i in range(count):
                shared.output[i] = clamp(
                    shared.output[i] + step * signals[i, node], -WEIGHT_LIMIT, WEIGHT_LIMIT
                )
            step = error * meaning_rate
            for i in range(inputs):
                meaning = shared.meanings[i, lane.states[i, node]]
                meaning[0] = clamp(meaning[0] + step * shared.output[i], -MEANING_LIMIT, MEANING_LIMIT)
    if not surprised:
        return
    errors = load(ONE_ON_PATH, (nibble, 0)) - load(lane.ones, (0,)) * load(ON_PATH, (nibble, 0))
    for c in range(shared.hashed, shared.hashed + shared.selectors):
        # As in AdaGrad, weights that have met many errors take smaller steps.
        row = lane.places[c]
        met = clamp(load(selected, (row, count + 1, 0)) + errors * errors, 0, shared.memory_rate)
        store(selected, (row, count + 1, 0), met)
        steps = errors * shared.selected_rate / sqrt(met + shared.settling_rate)
        for i in range(count + 1):
            store(selected, (row, i, 0), load(selected, (row, i, 0)) + steps * load(signals, (i, 0)))


@lean_kernel
def advances(walk: Walk, previous: np.ndarray, chances: np.ndarray) -> Iterator[int]:
    """Each `next` advances the walk by what `previous` then holds, and so spares passing the arrays again.

    It holds no reference to its arguments, so the caller must keep them alive.
    """
    while True:
        _advance(walk, previous, chances)
        lift_last(chances[0])  # for `read_one`
        yield 0


@subroutine
def _advance(walk: Walk, previous: np.ndarray, chances: np.ndarray) -> None:
    """For each step and lane in turn, takes in a nibble of `previous` and fills a row of `chances`.

    The nibbles before the very first step are ignored.
    """
    shared, (lanes, table, prior, selected, places, seen) = walk.shared[0], walk[1:]
    for first in range(0, len(previous), len(lanes)):
        # Three passes, so that what one lane has asked of memory arrives while the others work.
        for number in range(len(lanes) if shared.step else 0):
            lane, nibble = lanes[number], previous[first + number] & 15
            evidence.take_in(shared, lane, places, seen, nibble)
            _learn(shared, lane, selected, nibble)
            evidence.remember(shared, lane, table, nibble)
        for number in range(len(lanes)):
            lane = lanes[number]
            if shared.step:
                evidence.move_on(shared, lane, places, seen)
            evidence.aim(shared, lane, table, prior)
            for c in range(shared.hashed, shared.hashed + shared.selectors):
                lane.places[c] = within(lane.keys[c], len(selected))
        for number in range(len(lanes)):
            evidence.gather(shared, lanes[number], table, prior, seen)
            store(chances, (first + number, 0), _predict(shared, lanes[number], selected))
        shared.step += 1
