"""What the earlier numbers say about the next: its scale, keys that it may repeat, and features."""

from typing import Any, NamedTuple

import numpy as np

from bfnzip.codecs.flows.tensor.base import Base
from bfnzip.codecs.flows.tensor.design import BINS, CANDIDATES, FEATURES
from bfnzip.codecs.flows.tensor.neighbours import (
    BEFORE,
    NEAR,
    NORTH,
    NORTH_EAST,
    NORTH_NORTH,
    NORTH_WEST,
    WEST,
)
from bfnzip.codecs.flows.tensor.recall import exchange, u64
from bfnzip.codecs.kernels import f32, hashed, inline, log
from bfnzip.codecs.simd import LANES, clamp, load, sqrt, store, total

# The scale is a weighted sum of these sizes, which follow the errors of the NEAR neighbours.
MEANS, COLUMN_MEAN, DISAGREEMENT, LEVEL, SLOPE = NEAR, 12, 13, 14, 15
MEAN_RATES = (1 / 4, 1 / 16, 1 / 128, 1 / 2048)
FIRST_SHARES = (0.08, 0.06, *[0.03] * 6, 0.1, 0.25, 0.15, 0.08, 0.05, 0.05, 0.02, 0.02)
SHARE_RATE = 0.004
LEAST = 2.0**-30  # of a size, which keeps float32 clear of denormals
# The candidates, after WEST and NORTH: the commonest key, the one that followed the same context, and the
# one that carries on the latest repeat.
COMMONEST, PAIRED, REPEATED = range(2, CANDIDATES)
HIT_RATES = (1 / 4, 1 / 64)

EVIDENCE = np.dtype(
    [
        ("features", "f4", FEATURES),
        ("sizes", "f4", LANES),
        ("shares", "f4", LANES),
        ("hits", "f4", (2, NEAR)),  # how often each candidate has been right, lately and for longer
        ("near", "i8", NEAR),
        ("axes", "i8"),
        ("seen", "i8"),
        ("repeat", "i8"),  # the place of the REPEATED candidate
        ("length", "i8"),  # for which it has been right
        ("level", "f8"),  # the mean distance of the location from zero
        ("padding", "f8", 3),
    ]
)
Evidence = Any


class Past(NamedTuple):
    """All but the last three start with a margin."""

    keys: np.ndarray
    values: np.ndarray  # on the line; the earlier columns' follow
    errors: np.ndarray
    contexts: np.ndarray  # hashes of the earlier columns, or empty
    holes: np.ndarray  # or empty
    column_means: np.ndarray  # of the errors, for each place in a row
    pairs: np.ndarray
    repeats: np.ndarray


@inline
def nominate(evidence: Evidence, base: Base, past: Past, i: int) -> None:
    keys, near = past.keys, evidence.near
    west, north = keys[u64(i - 1)], keys[u64(i - near[NORTH])]
    paired = exchange(
        past.pairs, past.contexts[u64(i)] if len(past.contexts) else hashed(hashed(0, west), north), i
    )
    found = exchange(past.repeats, hashed(hashed(hashed(0, keys[u64(i - 3)]), keys[u64(i - 2)]), west), i)
    otherwise = i - near[BEFORE] if (evidence.length == 0) & (evidence.axes > 2) else evidence.repeat
    evidence.repeat = found if (found > 0) & (evidence.length < 3) else otherwise
    for k, place in ((WEST, i - 1), (NORTH, i - near[NORTH]), (PAIRED, paired), (REPEATED, evidence.repeat)):
        base.candidates[k], base.values[k] = keys[u64(place)] | -(place == 0), past.values[u64(place)]


@inline
def scale_of(evidence: Evidence, past: Past, i: int, x: int, location: float, apart: float) -> float:
    sizes, near, values = evidence.sizes, evidence.near, past.values
    for k in range(NEAR):
        sizes[k] = abs(past.errors[u64(i - near[k])])
    north = values[u64(i - near[NORTH])]
    evidence.level += (abs(location) + LEAST - evidence.level) * max(1 / (evidence.seen + 1), MEAN_RATES[-1])
    sizes[COLUMN_MEAN], sizes[DISAGREEMENT] = past.column_means[u64(x)], min(abs(apart), 2.0**62) + LEAST
    sizes[LEVEL] = abs(location) / evidence.level * sizes[COLUMN_MEAN - 1] + LEAST
    sizes[SLOPE] = abs(values[u64(i - 1)] - north) + LEAST
    return float(total(load(sizes, (0,)) * load(evidence.shares, (0,))))


@inline
def describe(
    evidence: Evidence, base: Base, past: Past, i: int, location: float, apart: float, scale: float
) -> int:
    """Fills in the features, which are all free of the data's units. Gives the pattern of equal keys."""
    features, near, keys, inverse = evidence.features, evidence.near, past.keys, 1 / scale
    store(features, (0,), log(clamp(load(evidence.sizes, (0,)) * inverse, 0, 1000) + 0.05) * 0.5)

    for k in range(CANDIDATES):
        features[LANES + k] = (base.values[k] - location) * inverse * (base.candidates[k] >= 0)
    for k in (NORTH_WEST, NORTH_EAST):
        features[LANES + 3 + k] = (past.values[u64(i - near[k])] - location) * inverse
    for k in (WEST, NORTH):
        features[LANES + 7 + k] = past.errors[u64(i - near[k])] * inverse
    features[LANES + 9], features[LANES + 10] = apart * inverse, 4 * (location - base.start) / base.width - 2
    west, north, corner = base.candidates[WEST], base.candidates[NORTH], keys[u64(i - near[NORTH_WEST])]
    agreed = (base.candidates[PAIRED] == base.candidates[REPEATED]) & (base.candidates[PAIRED] >= 0)
    equal = (
        west == north,
        north == corner,
        west == corner,
        north == keys[u64(i - near[NORTH_NORTH])],
        agreed,
    )
    pattern = (evidence.length > 0) + (evidence.length > 3) + (evidence.length > 15)
    for k in range(len(equal)):
        features[LANES + 11 + k], pattern = equal[k], 2 * pattern + equal[k]
    signed = clamp(load(features, (LANES,)), -1e4, 1e4)
    store(features, (LANES,), signed * 2 / sqrt(signed * signed + 4))

    for k in range(CANDIDATES):
        for span in range(2):
            hits = evidence.hits[span, k]
            features[2 * LANES + span * CANDIDATES + k] = (hits + f32(0.01)) / (f32(1.01) - hits)
    features[-6], features[-5], features[-4] = scale / base.spacing, scale / base.width, evidence.length + 1
    features[-3], features[-2], features[-1] = min(evidence.axes, 3) ** 3, 1 + 256 / (evidence.seen + 4), 20
    store(features, (2 * LANES,), log(clamp(load(features, (2 * LANES,)), 1e-3, 1e4)) * 0.3)
    return 2 * pattern + (base.candidates[PAIRED] >= 0)


@inline
def learn(evidence: Evidence, base: Base, past: Past, i: int, x: int, error: float, scale: float) -> None:
    sizes, size = evidence.sizes, f32(abs(error) + LEAST)
    past.errors[u64(i)] = np.copysign(size, f32(error))
    evidence.seen += 1
    # A multiplicative step on each share, up the likelihood of a Laplace distribution.
    inverse, haste = f32(1 / scale), f32(1 / (evidence.seen + 1))
    surprise = (min(size * inverse, f32(6)) - f32(1)) * min(f32(SHARE_RATE) + 8 * haste, f32(0.02))
    shares = load(evidence.shares, (0,)) * (clamp(load(sizes, (0,)) * inverse, 0, 3) * surprise + 1)
    store(evidence.shares, (0,), clamp(shares, 1e-4, 2))
    size = min(size, f32(64 * scale))  # one outlier is soon forgotten
    for k in range(len(MEAN_RATES)):
        sizes[MEANS + k] += (size - sizes[MEANS + k]) * max(f32(MEAN_RATES[k]), haste)
    rate = min(max(haste * len(past.column_means), 1 / 32), 1 / 2)
    past.column_means[u64(x)] += (size - past.column_means[u64(x)]) * rate
    for k in range(CANDIDATES):
        for span in range(2):
            hits = evidence.hits[span, k]
            evidence.hits[span, k] = hits + (base.truth[BINS + k] - hits) * f32(HIT_RATES[span]) + f32(1e-9)
    right = base.truth[BINS + REPEATED] > 0
    evidence.length = evidence.length + 1 if right else evidence.length // 8
    evidence.repeat = evidence.repeat + 1 if evidence.length else 0
