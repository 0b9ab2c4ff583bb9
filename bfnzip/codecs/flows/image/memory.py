"""Colour memory: many images use few of the possible colours.

For each value, given the pixel's earlier planes, a memory keeps how often it was observed and how often
it was expected. The central bins are reweighted by a learned function of the two. A memory that ignores
low bits of green holds differences from green instead, so that similar colours learn from each other.
"""

from typing import NamedTuple

import numpy as np

from bfnzip.codecs.flows.image.design import ALONE, BLUE, GRAY, GREEN, RED, ROLES, Design
from bfnzip.codecs.flows.image.mixture import CENTRAL, CENTRE, SLOTS, TAIL, UNIT, Mixture
from bfnzip.codecs.flows.image.network import BATCH, GRADIENTS, PENDING, WEIGHTS, adam
from bfnzip.codecs.flows.image.wavefront import COUNT, HISTORY, TIME, TOP_ROW, Wavefront
from bfnzip.codecs.kernels import aligned, exp, log, subroutine
from bfnzip.codecs.simd import LANES, clamp, if_equal, load, splat, spread, store, total

TOP = 255  # deeper images have too many colours to meet one twice
ROW = TOP + 1 + 64 + CENTRAL
MOST_ROWS = 2**15
CLUES = 4
PRIOR, WIDE_PRIOR = 0.3, 8
LEARNING_RATE = 0.01
BIN_NUMBERS = np.arange(TAIL, TAIL + CENTRAL, dtype=np.float32)


class Memory(NamedTuple):
    shifts: np.ndarray
    directory: np.ndarray  # (role, memory, context) to a row; row 0 stands for none and stays empty
    used: np.ndarray
    observed_expected: np.ndarray  # (row, 2, value)
    trust: np.ndarray  # (role, WEIGHTS and so on, clue of any memory)
    counts: np.ndarray


class Recall(NamedTuple):
    places: np.ndarray  # (pixel, memory): the row, and where in it the central bins start
    clues: np.ndarray  # (pixel, clue, bin)
    expected: np.ndarray  # (pixel, bin)
    sums: np.ndarray  # (pixel): of the reweighted table, or 0 if it was left alone


def new_memory(design: Design, pixels: int) -> Memory:
    memories = len(design.memories)
    return Memory(
        np.array(design.memories, np.int64),
        np.zeros((len(ROLES), memories, 2**16 + 2**9), np.uint16),
        np.zeros(1, np.int64),
        aligned(min(len(ROLES) * memories * pixels + 1, MOST_ROWS), 2, ROW),
        aligned(len(ROLES), 4, LANES),
        np.zeros((len(ROLES), 3), np.int64),
    )


def new_recall(design: Design, span: int) -> Recall:
    memories = len(design.memories)
    places = np.zeros((span, memories, 2), np.int64)
    return Recall(places, aligned(span, CLUES * memories, CENTRAL), aligned(span, CENTRAL), aligned(span))


@subroutine
def _in_use(memory: Memory, front: Wavefront, role: int) -> int:
    """Without earlier planes, all memories would be the same."""
    return (
        0 if front.top > TOP else min(len(memory.shifts), 1) if role in (GREEN, GRAY) else len(memory.shifts)
    )


@subroutine
def reweight(memory: Memory, recall: Recall, mixture: Mixture, front: Wavefront, role: int) -> None:
    memories, rows, tables = _in_use(memory, front, role), memory.observed_expected, mixture.tables
    if memories == 0:
        return
    values = front.values[:, front.now[TIME] % HISTORY, LANES + front.now[TOP_ROW] :]
    for m in range(memories):
        chained = role in (RED, BLUE) and memory.shifts[m] != ALONE
        shift = memory.shifts[m] if chained else 0
        for i in range(front.now[COUNT]):
            lane = front.lanes[i]
            green = int(values[GREEN, lane]) if chained else 0
            low = green & (1 << shift) - 1
            context = (green >> shift) * (256 + (1 << shift))
            if chained and role == BLUE:
                context += int(values[RED, lane]) - low + (1 << shift)
            if memory.directory[role, m, context] == 0 and memory.used[0] + 1 < len(rows):
                memory.used[0] += 1
                memory.directory[role, m, context] = memory.used[0]
            recall.places[i, m, 0] = memory.directory[role, m, context]
            recall.places[i, m, 1] = int(mixture.parameters[CENTRE, lane]) - low + (1 << shift)
    for i in range(front.now[COUNT]):
        recall.sums[i] = 0
        if mixture.parameters[UNIT, front.lanes[i]] > 1:
            continue
        mass = load(tables, (i, 0)) + load(tables, (i, LANES)) + load(tables, (i, SLOTS - LANES))
        for bin in range(0, CENTRAL, LANES):
            logit = splat(0)
            for m in range(memories):
                row, start = recall.places[i, m, 0], recall.places[i, m, 1] + bin
                observed, expected = load(rows, (row, 0, start)), load(rows, (row, 1, start))
                inverse = 1 / (expected + PRIOR)
                ratio = log((observed + PRIOR) * inverse)
                missed = if_equal(observed, 0, expected * inverse, 0)
                clues = (
                    ratio,
                    missed,
                    if_equal(observed, 0, 0, 1),
                    (observed - expected) / (observed + expected + WIDE_PRIOR),
                )
                for clue in range(CLUES):
                    store(recall.clues, (i, CLUES * m + clue, bin), clues[clue])
                    logit += clues[clue] * spread(memory.trust, (role, WEIGHTS, CLUES * m + clue))
            before = load(tables, (i, TAIL + bin))
            after = before * exp(clamp(logit, -9, 9))
            store(recall.expected, (i, bin), before)
            store(tables, (i, TAIL + bin), after)
            mass += after - before
        recall.sums[i] = clamp(total(mass), 1e-6, 1e6)


@subroutine
def learn(memory: Memory, recall: Recall, mixture: Mixture, front: Wavefront, role: int) -> None:
    memories, rows = _in_use(memory, front, role), memory.observed_expected
    if memories == 0:
        return
    for i in range(front.now[COUNT]):
        if recall.sums[i] == 0:
            continue
        scale = 1 / splat(recall.sums[i])
        for bin in range(0, CENTRAL, LANES):
            hit = if_equal(load(BIN_NUMBERS, (bin,)), mixture.symbols[i], 1, 0)
            expected = load(recall.expected, (i, bin))
            for m in range(memories):
                row, start = recall.places[i, m, 0], recall.places[i, m, 1] + bin
                if row:
                    store(rows, (row, 0, start), load(rows, (row, 0, start)) + hit)
                    store(rows, (row, 1, start), load(rows, (row, 1, start)) + expected)
            store(recall.expected, (i, bin), load(mixture.tables, (i, TAIL + bin)) * scale - hit)
    for clue in range(CLUES * memories):
        slope = splat(0)
        for i in range(front.now[COUNT]):
            if recall.sums[i] > 0:
                low, high = load(recall.expected, (i, 0)), load(recall.expected, (i, LANES))
                slope += low * load(recall.clues, (i, clue, 0)) + high * load(recall.clues, (i, clue, LANES))
        memory.trust[role, GRADIENTS, clue] += total(slope)
    memory.counts[role, PENDING] += front.now[COUNT]
    if memory.counts[role, PENDING] >= BATCH:
        adam(memory.trust[role], memory.counts[role], LEARNING_RATE)
