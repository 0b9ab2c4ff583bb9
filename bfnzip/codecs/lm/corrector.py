"""Corrects the language model by what the whole text has shown so far, in every lane.

Each correction is added to the logits, with a weight that starts at zero and is learnt while coding:
a temperature; how much more often each token came than was expected; and a boost for the tokens that
followed the last few tokens before. The long contexts are a match model that reaches past the window.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bfnzip.codecs.kernels import aligned, combine, exp, f32, inline, lean_kernel, log, within
from bfnzip.codecs.lm.products import largest
from bfnzip.codecs.lm.vocabulary import GROUP
from bfnzip.codecs.simd import LANES, clamp, load, splat, sqrt, store, total

ORDERS = np.array([1, 2, 3, 4, 6, 10, 16, 32])  # the contexts, in tokens
WAYS = 6  # followers that a context keeps, the latest first
MOST_SLOTS = 2**21
COUNT_LEVELS = np.array([0, 0, 1, 2, 2, 3])
KINDS = 16  # of follower: by count, by whether it is the only one, and by whether the window shows it
TEMPERATURE, FREQUENCY, BOOSTS = range(3)  # places among the weights
SLOT = np.dtype([("key", "i8"), ("tokens", "i4", WAYS), ("places", "i4", WAYS), ("counts", "u2", WAYS)])
FOLLOWER = np.dtype([("token", "i8"), ("weight", "i8"), ("gap", "f4")])
RATES = ("dense", "boost", "settling", "smoothing")


class Corrector(NamedTuple):
    window: int
    dense: float  # the learning rate of the first two weights
    boost: float  # and of the rest
    settling: float
    smoothing: float  # added to a token's observed and expected counts
    weights: np.ndarray  # then their gradients, then the sums of those squared
    table: np.ndarray
    slots: np.ndarray  # of the token in hand
    followers: np.ndarray
    observed: np.ndarray
    expected: np.ndarray
    excess: np.ndarray  # the log of their ratio
    chances: np.ndarray  # not normalised
    groups: np.ndarray  # sums of `chances`


def start(rates: Mapping[str, float], window: int, vocabulary: int, tokens: int) -> Corrector:
    return Corrector._make(
        [
            window,
            *(f32(rates[name]) for name in RATES),
            aligned(3, BOOSTS + 2 * KINDS * len(ORDERS)),
            np.zeros(min(4 * len(ORDERS) * tokens, MOST_SLOTS), SLOT),
            np.zeros(len(ORDERS), np.int64),
            np.zeros(len(ORDERS) * WAYS, FOLLOWER),
            *aligned(4, vocabulary),
            aligned(vocabulary // GROUP),
        ]
    )


@inline
def _find_followers(state: Corrector, logits: np.ndarray, tokens: np.ndarray, first: int, place: int) -> int:
    key = count = depth = 0
    for number, order in enumerate(ORDERS):
        while depth < order:
            depth += 1
            key = combine(key, tokens[place - depth] if place - depth >= first else -1)
        state.slots[number] = within(key, len(state.table))
        slot = state.table[state.slots[number]]
        if slot.key != key:
            slot.key = key
            for way in range(WAYS):
                slot.counts[way] = 0
        seen = 0
        for way in range(WAYS):
            seen += slot.counts[way]
        for way in range(WAYS):
            times: Any = np.int64(slot.counts[way])
            if times:
                shown = max(first, place - state.window) <= slot.places[way] < place
                kind = 4 * COUNT_LEVELS[min(times, len(COUNT_LEVELS) - 1)] + 2 * (times == seen) + shown
                follower = state.followers[count]
                count += 1
                follower.token, follower.weight = slot.tokens[way], BOOSTS + 2 * (KINDS * number + kind)
                # How far the context's own estimate lies above the language model's.
                gap = log(f32(times) / f32(seen + 1)) - logits[follower.token]
                follower.gap = clamp(gap, 0, 16) * f32(0.25)
    return count


@lean_kernel
def predict(state: Corrector, logits: np.ndarray, tokens: np.ndarray, first: int, place: int) -> int:
    """Fills `chances` and `groups` for `tokens[place]`, in a lane that starts at `first`.

    The logits become log probabilities. Gives the number of followers, for `learn`.
    """
    chances, weights = state.chances, state.weights[0]
    top, sums = largest(logits), splat(0)
    for i in range(0, len(logits), LANES):
        store(chances, (i,), exp(load(logits, (i,)) - top))
        sums += load(chances, (i,))
    shift, inverse = top + log(total(sums)), f32(1) / total(sums)
    for i in range(0, len(logits), LANES):
        expected, logit = load(state.expected, (i,)), clamp(load(logits, (i,)) - shift, -40, 0)
        excess = log((load(state.observed, (i,)) + state.smoothing) / (expected + state.smoothing))
        store(state.expected, (i,), expected + load(chances, (i,)) * inverse)
        store(state.excess, (i,), excess)
        store(logits, (i,), logit)
        store(chances, (i,), logit + logit * weights[TEMPERATURE] + excess * weights[FREQUENCY])
    count = _find_followers(state, logits, tokens, first, place)
    for follower in state.followers[:count]:
        chances[follower.token] += weights[follower.weight] + weights[follower.weight + 1] * follower.gap
    for group in range(len(state.groups)):
        sums = splat(0)
        for i in range(group * GROUP, (group + 1) * GROUP, LANES):
            store(chances, (i,), exp(load(chances, (i,))))
            sums += load(chances, (i,))
        state.groups[group] = total(sums)
    return count


@inline
def _put_first(slot: Any, token: int, place: int) -> None:
    way = 0
    while way < WAYS - 1 and slot.counts[way] and slot.tokens[way] != token:
        way += 1
    times = min(slot.counts[way] + 1, 60_000) if slot.tokens[way] == token else 1
    for i in range(way, 0, -1):
        slot.tokens[i], slot.places[i] = slot.tokens[i - 1], slot.places[i - 1]
        slot.counts[i] = slot.counts[i - 1]
    slot.tokens[0], slot.places[0], slot.counts[0] = token, place, times


@lean_kernel
def learn(state: Corrector, logits: np.ndarray, count: int, token: int, place: int) -> None:
    """Takes in the token that `predict` was asked about, with a step of AdaGrad."""
    chances, weights, slopes, met = state.chances, state.weights[0], state.weights[1], state.weights[2]
    sums = mean_logit = mean_excess = splat(0)
    for i in range(0, len(logits), LANES):
        chance = load(chances, (i,))
        sums += chance
        mean_logit += chance * load(logits, (i,))
        mean_excess += chance * load(state.excess, (i,))
    inverse = f32(1) / total(sums)
    slopes[TEMPERATURE] = logits[token] - total(mean_logit) * inverse
    slopes[FREQUENCY] = state.excess[token] - total(mean_excess) * inverse
    for follower in state.followers[:count]:
        error = f32(follower.token == token) - chances[follower.token] * inverse
        slopes[follower.weight] += error
        slopes[follower.weight + 1] += error * follower.gap
    for i in range(len(weights)):
        if abs(slopes[i]) > f32(1e-6):
            met[i] += slopes[i] * slopes[i]
            rate = state.boost if i >= BOOSTS else state.dense
            weights[i] += rate * slopes[i] / sqrt(met[i] + state.settling)
        slopes[i] = 0
    state.observed[token] += f32(1)
    for slot in state.slots:
        _put_first(state.table[slot], token, place)
