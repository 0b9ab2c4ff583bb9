"""Colour memory: many images use few of the possible colours.

For each value in a context, a memory keeps how often it was observed and how often it was expected. The
central bins are reweighted by a learned function of the two. `design.py` lists the kinds of context.
"""

from typing import NamedTuple

import numpy as np

from bfnzip.codecs.flows.image.design import (
    ALONE,
    BLUE,
    GREEN,
    MOST_MEMORIES,
    NEIGHBOURS,
    RED,
    ROLES,
    WEST,
    Design,
    place,
)
from bfnzip.codecs.flows.image.mixture import CENTRAL, CENTRE, SLOTS, TAIL, UNIT, Mixture
from bfnzip.codecs.flows.image.network import BATCH, GRADIENTS, PENDING, STEPS, WEIGHTS, descend
from bfnzip.codecs.flows.image.wavefront import COUNT, HISTORY, TIME, TOP_ROW, Wavefront
from bfnzip.codecs.instructions import prefetch
from bfnzip.codecs.kernels import aligned, exp, inline, log, subroutine
from bfnzip.codecs.simd import LANES, clamp, if_equal, load, splat, spread, store, total

TOP = 255  # deeper images have too many colours to meet one twice
ROW = TOP + 1 + 64 + CENTRAL
ROWS = 2**13  # for each memory, in a pool that all share
CLUES = 4
PRIOR, WIDE_PRIOR = 0.3, 8
LEARNING_RATE, SETTLING = 0.05, 30  # the steps after which the rate has fallen by a factor of sqrt(2)
# Each range of the share of the expected mass that the first memory has met has weights of its own.
FAMILIARITY = np.array([0.02, 0.15, 0.4, 0.7, 0.95], np.float32)
TRIAL, REST = 30_000, 150_000  # samples: memories that gain too little in a trial rest, which saves time
SAMPLES, GAIN, COST, PASSED = range(4)
SET = CLUES * MOST_MEMORIES
HUE_PLACES = np.array([place(NEIGHBOURS.index(at)) for at in [(-1, 0), (0, -1), (1, -1)]])
BIN_NUMBERS = np.arange(TAIL, TAIL + CENTRAL, dtype=np.float32)


class Memory(NamedTuple):
    kinds: np.ndarray  # (role, memory)
    sizes: np.ndarray  # the number of each role's memories
    directory: np.ndarray  # (role, memory, context) to a row; row 0 stands for none and stays empty
    used: np.ndarray
    observed_expected: np.ndarray  # (row, 2, value)
    trust: np.ndarray  # (role, WEIGHTS and so on, clue of any memory in any set)
    slopes: np.ndarray  # (role, clue of any memory in any set, lane): gradients that are yet to be summed
    counts: np.ndarray
    least_gain: float
    trials: np.ndarray  # (role, SAMPLES and so on); a rest counts up to zero samples


class Recall(NamedTuple):
    places: np.ndarray  # (pixel, memory): the row, and where in it the central bins start
    sets: np.ndarray  # (pixel): where its weights start
    clues: np.ndarray  # (pixel, clue, bin)
    expected: np.ndarray  # (pixel, bin)
    sums: np.ndarray  # (pixel): of the reweighted table, or 0 if it was left alone


def new_memory(design: Design, pixels: int) -> Memory:
    by_role = design.memories_by_role
    sizes, weights = np.array(list(map(len, by_role))), SET * (len(FAMILIARITY) + 1)
    return Memory(
        np.array([kinds + [0] * (MOST_MEMORIES - len(kinds)) for kinds in by_role]),
        sizes,
        np.zeros((len(ROLES), sizes.max(), 2**16 + 2**9), np.int32),
        np.zeros(1, np.int64),
        aligned(int(sizes.sum()) * min(pixels, ROWS) + 1, 2, ROW),
        aligned(len(ROLES), 3, weights),
        aligned(len(ROLES), weights, LANES),
        np.zeros((len(ROLES), 3), np.int64),
        float(design.least_gain),
        np.zeros((len(ROLES), 4)),
    )


def new_recall(design: Design, span: int) -> Recall:
    memories = max(map(len, design.memories_by_role))
    places, clues = np.zeros((span, memories, 2), np.int64), aligned(span, CLUES * memories, CENTRAL)
    return Recall(places, np.zeros(span, np.int64), clues, aligned(span, CENTRAL), aligned(span))


@inline
def _context(values: np.ndarray, time: int, row: int, role: int, kind: int) -> tuple[int, int]:
    """A pixel's context, and what its value is measured from."""
    if kind == ALONE:
        return 0, 0
    now = time & HISTORY - 1
    green, red = int(values[GREEN, now, row]), int(values[RED, now, row])
    if kind > ALONE:
        then, there = time - HUE_PLACES[kind - WEST, 0] & HISTORY - 1, row - HUE_PLACES[kind - WEST, 1]
        hue = int(values[BLUE, then, there] - values[GREEN, then, there]) & TOP
        if role == GREEN:
            return hue << 8 | int(values[RED, then, there] - values[GREEN, then, there]) & TOP, 0
        return hue << 8 | (green if role == RED else red), 0
    low = green & (1 << kind) - 1
    context = (green >> kind) * (256 + (1 << kind))
    return context + (red - low + (1 << kind) if role == BLUE else 0), low + 1 - (1 << kind)


@subroutine
def is_gaining(memory: Memory, role: int) -> bool:
    return memory.trials[role, PASSED] > 0


@subroutine
def reweight(memory: Memory, recall: Recall, mixture: Mixture, front: Wavefront, role: int) -> None:
    memories, rows, tables = memory.sizes[role], memory.observed_expected, mixture.tables
    if memories == 0 or front.top > TOP or memory.trials[role, SAMPLES] < 0:
        return
    for m in range(memories):
        for i in range(front.now[COUNT]):
            lane = front.lanes[i]
            row = LANES + front.now[TOP_ROW] + lane
            context, origin = _context(front.values, front.now[TIME], row, role, memory.kinds[role, m])
            if memory.directory[role, m, context] == 0 and memory.used[0] + 1 < len(rows):
                memory.used[0] += 1
                memory.directory[role, m, context] = memory.used[0]
            recall.places[i, m, 0] = memory.directory[role, m, context]
            recall.places[i, m, 1] = int(mixture.parameters[CENTRE, lane]) - origin
            start = recall.places[i, m, 0] * 2 * ROW + recall.places[i, m, 1]
            for line in range(0, CENTRAL + 1, LANES):
                prefetch(rows, start + line)
                prefetch(rows, start + line + ROW)
    for i in range(front.now[COUNT]):
        recall.sums[i] = 0
        if mixture.parameters[UNIT, front.lanes[i]] > 1:
            continue
        met = splat(0)
        for bin in range(0, CENTRAL, LANES):
            observed = load(rows, (recall.places[i, 0, 0], 0, recall.places[i, 0, 1] + bin))
            met += if_equal(observed, 0, 0, load(tables, (i, TAIL + bin)))
        share, first = total(met), 0
        for edge in FAMILIARITY:
            first += SET * (share > edge)
        mass = load(tables, (i, 0)) + load(tables, (i, LANES)) + load(tables, (i, SLOTS - LANES))
        for bin in range(0, CENTRAL, LANES):
            logit = splat(0)
            for m in range(memories):
                row, start = recall.places[i, m, 0], recall.places[i, m, 1] + bin
                observed, expected = load(rows, (row, 0, start)), load(rows, (row, 1, start))
                inverse = 1 / (expected + PRIOR)
                clues = (
                    log((observed + PRIOR) * inverse),
                    if_equal(observed, 0, expected * inverse, 0),
                    if_equal(observed, 0, 0, 1),
                    (observed - expected) / (observed + expected + WIDE_PRIOR),
                )
                for clue in range(CLUES):
                    store(recall.clues, (i, CLUES * m + clue, bin), clues[clue])
                    logit += clues[clue] * spread(memory.trust, (role, WEIGHTS, first + CLUES * m + clue))
            before = load(tables, (i, TAIL + bin))
            after = before * exp(clamp(logit, -9, 9))
            store(recall.expected, (i, bin), before)
            store(tables, (i, TAIL + bin), after)
            mass += after - before
        recall.sums[i], recall.sets[i] = clamp(total(mass), 1e-6, 1e6), first


@subroutine
def learn(memory: Memory, recall: Recall, mixture: Mixture, front: Wavefront, role: int) -> None:
    memories, rows, counts = memory.sizes[role], memory.observed_expected, memory.counts[role]
    trial = memory.trials[role]
    resting = trial[SAMPLES] < 0
    trial[SAMPLES] += front.now[COUNT]
    if memories == 0 or front.top > TOP or resting:
        return
    for i in range(front.now[COUNT]):
        if recall.sums[i] == 0:
            continue
        symbol = mixture.symbols[i]
        after = mixture.tables[i, symbol]
        before = recall.expected[i, symbol - TAIL] if TAIL <= symbol < TAIL + CENTRAL else after
        trial[GAIN] += log(after / (before * recall.sums[i]))
        trial[COST] -= log(before)
        scale = 1 / splat(recall.sums[i])
        for bin in range(0, CENTRAL, LANES):
            hit = if_equal(load(BIN_NUMBERS, (bin,)), symbol, 1, 0)
            expected = load(recall.expected, (i, bin))
            for m in range(memories):
                row, start = recall.places[i, m, 0], recall.places[i, m, 1] + bin
                if row:
                    store(rows, (row, 0, start), load(rows, (row, 0, start)) + hit)
                    store(rows, (row, 1, start), load(rows, (row, 1, start)) + expected)
            store(recall.expected, (i, bin), load(mixture.tables, (i, TAIL + bin)) * scale - hit)
        low, high = load(recall.expected, (i, 0)), load(recall.expected, (i, LANES))
        for clue in range(CLUES * memories):
            at = (role, recall.sets[i] + clue, 0)
            slope = low * load(recall.clues, (i, clue, 0)) + high * load(recall.clues, (i, clue, LANES))
            store(memory.slopes, at, load(memory.slopes, at) + slope)
    if trial[SAMPLES] >= TRIAL:
        trial[PASSED] = trial[GAIN] >= memory.least_gain * trial[COST]
        trial[SAMPLES] = 0 if trial[PASSED] else -REST
        trial[GAIN] = trial[COST] = 0
    counts[PENDING] += front.now[COUNT]
    if counts[PENDING] >= BATCH:
        for first in range(0, memory.slopes.shape[1], SET):
            for clue in range(first, first + CLUES * memories):
                memory.trust[role, GRADIENTS, clue] = total(load(memory.slopes, (role, clue, 0)))
                store(memory.slopes, (role, clue, 0), 0)
        descend(memory.trust[role], counts, LEARNING_RATE / np.sqrt(1 + counts[STEPS] / SETTLING))
